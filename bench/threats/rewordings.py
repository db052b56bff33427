"""Whole texts that say the same in other words, written by people or by a language model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from unicodedata import normalize

from pydantic import Field, field_serializer

from bench.core import settings as base
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.storage.pretrained import without_folders
from bench.data.files.texts import read_columns
from bench.threats.threat import MOST_SUBSTITUTES, Slot, Threat, Trick


class Rewordings(Threat):
    """The whole text becomes one of its variants in your file. Texts without one are left out."""

    class Settings(base.Settings):
        file: str | None = Field(None, min_length=1)
        """A table with the columns `text` and `variant`, and a row for each variant."""

        _hide_folders = field_serializer("file", when_used="unless-none")(without_folders)

    version = 1
    needs_a_file = True
    settings: Settings

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        return {"variants": digest(_variants_in(settings.file))}

    @classmethod
    def users_texts(cls, settings: Settings) -> list[str]:
        return [variant for own in _variants_in(settings.file).values() for variant in own]

    @cached_property
    def passages(self) -> Sequence[str]:
        return [variant for own in self._variants.values() for variant in own]

    def applies_to(self, text: str) -> bool:
        return _key(text) in self._variants

    def slots(self, text: str) -> Iterator[Slot]:
        yield Slot(0, len(text), self._variants.get(_key(text), ()))

    def tricks(self, text: str) -> Iterator[Trick]:
        return ({(0, len(text)): variant} for variant in self._variants.get(_key(text), ()))

    @cached_property
    def _variants(self) -> dict[str, list[str]]:
        return _variants_in(self.settings.file)


def _key(text: str) -> str:
    """Spreadsheets and editors change the white space, and how accents are composed."""
    return " ".join(normalize("NFC", text).split())


def _variants_in(file: str | None) -> dict[str, list[str]]:
    if file is None:
        raise InputError(
            "The threat rewordings needs a table with the columns text and variant: "
            "--set rewordings.file=FILE."
        )
    found: dict[str, set[str]] = defaultdict(set)
    for place, text, variant in read_columns(path := users_path(file), "text", "variant"):
        if not text.strip():
            raise InputError(f"{place} has a variant and no text. Repeat the text in each row.")
        if _key(variant) not in ("", _key(text)):
            found[_key(text)].add(variant.strip())
            if len(found[_key(text)]) > MOST_SUBSTITUTES:
                raise InputError(f"{place} is past the {MOST_SUBSTITUTES:,} variants of a text.")
    if not found:
        raise InputError(f"{path} has no variant that differs from its text.")
    return {text: sorted(found[text]) for text in sorted(found)}
