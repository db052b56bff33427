"""Edits by anything. No list holds them, so its options serve attacks, and prove nothing."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple, Self

from bench.core import settings as base
from bench.threats.text.tokens import Tokens, is_word
from bench.threats.threat import Scene, Slot, Threat

#: Offered beside the model's strongest words: one that says nothing, and one that no model knows.
PLAIN_WORDS = ("the", "qzx")


class AnyEdits(NamedTuple):
    """What the threat allows on one text."""

    most: int
    only_replaces: bool


class Anything(Threat):
    """A few tokens replaced, inserted or deleted, by anything: 3, unless --max-swaps is given."""

    class Settings(base.Settings):
        edits: Literal["all", "replace"] = "all"
        """With `replace`, no token is inserted or deleted."""

    version = 1
    edits_first = True
    settings: Settings
    scene = Scene()

    @property
    def only_replaces(self) -> bool:
        return self.settings.edits == "replace"

    def within(self, scene: Scene) -> Self:
        placed = type(self)(self.settings, self.synonyms, self.device)
        placed.scene = scene
        return placed

    def slots(self, text: str) -> Iterator[Slot]:
        """In the order of the text. Spaces keep an edit from joining two tokens into one."""
        words, before, after, between = self._spellings
        for start, end, token in Tokens(text):
            is_apart = not text[start - 1 : start].strip()
            stands_alone = is_word(token) or (is_apart and not text[end : end + 1].strip())
            options = words if stands_alone else between
            if token in words:
                options = tuple(one for one in options if one.strip() != token)
            if not self.only_replaces:
                yield Slot(start, start, before if is_apart else between)
                options = ("" if stands_alone else " ", *options)
            yield Slot(start, end, options)
        if not self.only_replaces:
            yield Slot(len(text), len(text), after)

    @cached_property
    def _spellings(self) -> list[tuple[str, ...]]:
        words = dict.fromkeys([*self.scene.strong_words(), *PLAIN_WORDS])
        return [tuple(map(form.format, words)) for form in ("{}", "{} ", " {}", " {} ")]
