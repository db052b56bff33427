"""SAFER (Ye, Gong and Liu, 2020): a defense with a statistical certificate."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from math import prod

from numpy.random import Generator
from pydantic import Field

import bench


class Safer(bench.Smoothing):
    """Votes over copies in which each word is a random one of the words around it in the table."""

    class Settings(bench.VoteSettings):
        size: int = Field(100, ge=1)
        """Words in a set at most."""

    def __init__(self, settings: Settings, model: bench.Model, words: bench.Vocabulary) -> None:
        super().__init__(settings, model, words)
        self.links: dict[str, set[str]] = defaultdict(set)
        for word, others in words.synonyms.entries.items():
            for other in others:
                self.links[word].add(other)
                self.links[other].add(word)
        self.set_of = cache(self.nearest)

    def copies(self, tokens: Sequence[str], count: int, rng: Generator) -> Iterable[Iterable[str]]:
        sets = [self.set_of(token) for token in tokens]
        choices = rng.integers([len(own) for own in sets] or 1, size=(count, len(sets)))
        return (map(list.__getitem__, sets, row) for row in choices.tolist())

    def covers(self, target: bench.Target) -> bool:
        """It compares each word with its options, so those must be all that the threat allows."""
        return target.is_word_for_word and not target.any_edits

    def least_share(self, target: bench.Target, share: float, edits: int) -> float:
        overlaps = [min(self.overlap(own[0], one) for one in own) for own in target.options]
        return share - (1 - prod(sorted(overlaps)[:edits]))

    def overlap(self, word: str, other: str) -> float:
        """The chance that draws for the two words can be made to agree."""
        ours, theirs = self.set_of(word), self.set_of(other)
        return len({*ours} & {*theirs}) / max(len(ours), len(theirs))

    def nearest(self, token: str) -> list[str]:
        """By steps in the table, where the paper goes by GloVe. The list grows as it is read."""
        for near in (found := [token.lower()]):
            if len(found) < self.settings.size:
                found += sorted(self.links.get(near, set()).difference(found))
        return found[: self.settings.size]
