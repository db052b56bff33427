from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.storage.pretrained import folder_digest, model_folder, revision_of, without_folders
from bench.victims.adapters.adapter import Adapter
from bench.victims.hub_victim import HubVictim


class FromTheHub(Adapter):
    """A model on the Hugging Face hub, or in a folder."""

    prefix: ClassVar[str]

    @classmethod
    def hub_place(cls, place: str) -> str:
        """Its name on the hub, or its folder."""
        if place.lower() == cls.prefix:
            raise InputError(
                f"{place!r} must have the form {cls.prefix}OWNER/NAME, or name a folder."
            )
        return place[len(cls.prefix) :] if place.lower().startswith(cls.prefix) else place

    @classmethod
    def board_name(cls, place: str) -> str:
        local = users_path(name := cls.hub_place(place))
        return cls.prefix + (local.resolve().name if local.is_dir() else without_folders(name))

    @classmethod
    def is_costly(cls, settings: Any) -> bool:
        return True

    @cached_property
    def folder(self) -> Path:
        return model_folder(self.hub_place(self.request.place), with_code=self.request.remote_code)

    @property
    def revision(self) -> str | None:
        return revision_of(self.hub_place(self.request.place), self.folder)

    def fingerprint(self) -> str:
        return folder_digest(self.folder, self.request.remote_code)


class Classifier(FromTheHub):
    """hf:OWNER/NAME or a folder, a Hugging Face sequence classifier."""

    prefix = "hf:"
    offers = Adapter.offers | {"gradients", "training"}

    def open(self) -> HubVictim:
        request = self.request
        return HubVictim(self.folder, request.device, request.remote_code)
