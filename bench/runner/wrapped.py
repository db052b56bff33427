"""A model behind a purifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.data.dataset import Split
from bench.evaluation.choice import Choice
from bench.models.purifier import Purified, Purifier
from bench.runner.subject import Prepared, Subject


@dataclass(frozen=True)
class Wrapped(Subject):
    inner: Subject
    purifier: Choice[Purifier]
    split_name: str

    @property
    def names(self) -> tuple[str, str]:
        return self.inner.names[0], self.purifier.name

    @property
    def choices(self) -> Sequence[Choice[Any]]:
        return *self.inner.choices, self.purifier

    @property
    def core(self) -> Subject:
        return self.inner

    def cached(self, seed: int) -> tuple[str | None, Prepared | None]:
        state, prepared = self.inner.cached(seed)
        return state, prepared and self._wrapped(prepared)

    def renumbered(self, split: Split) -> Split:
        return self.inner.renumbered(split)

    def fetch(self, seed: int) -> None:
        self.inner.fetch(seed)

    def prepare(self, seed: int) -> Prepared:
        return self._wrapped(self.inner.prepare(seed))

    def _wrapped(self, prepared: Prepared) -> Prepared:
        purifier = self.purifier.plugin(self.purifier.settings, prepared.synonyms)
        victim = Purified(prepared.victim, purifier)
        return replace(prepared, victim=victim, defense=self.purifier.facts)
