"""Models that a user brings: a Python function, or a Hugging Face classifier."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import ClassVar, NamedTuple

import torch

from bench.core.digests import class_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.pretrained import folder_digest, from_pretrained, model_folder, without_folders
from bench.core.python_files import PREFIX, file_and_name, import_named
from bench.data.dataset import Example
from bench.data.labelled import label_key
from bench.models.function import Function, FunctionVictim, as_function
from bench.models.hub_victim import HubVictim
from bench.models.victim import Victim

HUB_PREFIX = "hf:"


class Opened(NamedTuple):
    victim: Victim
    #: What the model itself calls its classes, if it says.
    labels: Sequence[str] | None = None
    #: Checksums of the adapter's code and of the weights, where those can be seen.
    code: str | None = None
    weights: str | None = None


@dataclass(frozen=True)
class UsersModel(ABC):
    name: str
    #: The label of each output column, if the user gave them.
    columns: Sequence[str] | None

    offers: ClassVar[frozenset[str]] = frozenset({"texts", "pairs"})

    @abstractmethod
    def open(
        self, trial_run: Sequence[Example], labels: Sequence[str], device: torch.device
    ) -> Opened: ...


@dataclass(frozen=True)
class UsersFunction(UsersModel):
    function: Function

    def open(
        self, trial_run: Sequence[Example], labels: Sequence[str], device: torch.device
    ) -> Opened:
        call, own, gives_labels = self.function
        numbers = ["0", "1"] if {*labels} < {"0", "1"} else None
        labels = own or self.columns or numbers or labels
        victim = FunctionVictim(call, trial_run, labels, gives_labels)
        named = (
            victim.columns
            if {*map(label_key, labels)} <= {*map(label_key, victim.columns or ())}
            else None
        )
        return Opened(victim, labels if victim.gives_labels else own or named)


@dataclass(frozen=True)
class HubClassifier(UsersModel):
    #: Its name on the hub, or its folder.
    place: str
    run_code: bool

    offers = UsersModel.offers | {"gradients", "training"}

    @property
    def folder(self) -> Path:
        return model_folder(self.place, with_code=self.run_code)

    def own_labels(self) -> list[str]:
        config = from_pretrained("Config", self.folder)
        return [str(config.id2label[index]) for index in range(config.num_labels)]

    def open(
        self, trial_run: Sequence[Example], labels: Sequence[str], device: torch.device
    ) -> Opened:
        victim = HubVictim(self.folder, device, self.run_code)
        return Opened(victim, victim.labels, class_digest(HubVictim), folder_digest(self.folder))


def is_users(reference: str) -> bool:
    """`reference` is no plugin's name."""
    return reference.lower().startswith((PREFIX, HUB_PREFIX)) or users_path(reference).is_dir()


def board_name(reference: str) -> str:
    """Without folders, which a record must not hold."""
    if reference.lower().startswith(PREFIX):
        file, function = file_and_name(reference)
        return f"{PREFIX}{PureWindowsPath(file).name}:{function}"
    place = _place(reference)
    local = users_path(place)
    return HUB_PREFIX + (local.resolve().name if local.is_dir() else without_folders(place))


def users_model(
    reference: str, name: str, columns: Sequence[str] | None, run_code: bool = False
) -> UsersModel:
    if reference.lower().startswith(PREFIX):
        return UsersFunction(name, columns, as_function(import_named(reference), reference))
    if not _place(reference):
        raise InputError(f"{reference!r} must have the form hf:OWNER/NAME, or name a folder.")
    return HubClassifier(name, columns, _place(reference), run_code)


def _place(reference: str) -> str:
    return reference[len(HUB_PREFIX) :] if reference.lower().startswith(HUB_PREFIX) else reference
