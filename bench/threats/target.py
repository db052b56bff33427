"""One example under attack, as a choice at each position that can be swapped."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from bench.core.arrays import Flags, Floats, Ints
from bench.data.dataset import Example
from bench.text.edits import Edits
from bench.text.tokens import Swap, Tokens, apply_swaps, is_word
from bench.threats.goal import Goal
from bench.threats.threat_model import ThreatModel

#: In a query, the choice that makes a word unknown to the model.
BLANK = -1
BLANK_TEXT = "[UNK]"
CHOICE = np.int16
#: One candidate, (positions,), or several, (count, positions).
Candidates = Ints


@dataclass(frozen=True, eq=False)
class Target:
    """An example, and the options at each of its positions: the original word, then substitutes.

    A position is a token that has substitutes and that the model reads. A candidate is an array
    with the index of one option for each position, so the original is all zeros. Scores are
    log-probabilities, with the classes on the last axis.
    """

    row: int
    text: str
    label: int
    tokens: Tokens
    #: For each position, its index in `tokens`.
    positions: list[int]
    options: list[tuple[str, ...]]
    max_swaps: int
    #: Of a sentence pair. It is never edited.
    premise: str | None = None
    #: Substitutes that `narrowed` took away; None if it was never narrowed.
    removed: int | None = None
    goal: Goal = field(default_factory=Goal)

    @classmethod
    def under(
        cls,
        threat: ThreatModel,
        row: int,
        text: str,
        label: int,
        max_tokens: int | None = None,
        premise: str | None = None,
    ) -> "Target":
        tokens = Tokens(text)
        each = threat.options_in(tokens, max_tokens)
        positions = [index for index, words in enumerate(each) if len(words) > 1]
        options = [each[p] for p in positions]
        limit = min(threat.swap_limit(tokens), len(positions))
        return cls(row, text, label, tokens, positions, options, limit, premise, goal=threat.goal)

    def narrowed(self, keep: Sequence[Sequence[bool]]) -> "Target":
        """With only some substitutes: `keep` has a flag for each, by position."""
        removed = sum(not stays for flags in keep for stays in flags)
        return replace(self.keeping(keep), removed=(self.removed or 0) + removed)

    def keeping(self, keep: Sequence[Sequence[bool]]) -> "Target":
        """The same, for substitutes whose loss changes nothing."""
        kept = {
            index: (original, *(s for s, stays in zip(others, flags, strict=True) if stays))
            for index, (original, *others), flags in zip(
                self.positions, self.options, keep, strict=True
            )
            if any(flags)
        }
        return replace(
            self,
            positions=list(kept),
            options=list(kept.values()),
            max_swaps=min(self.max_swaps, len(kept)),
        )

    def example(self, text: str) -> Example:
        """What the model takes, with `text` in place of the original."""
        return text if self.premise is None else (self.premise, text)

    @property
    def original(self) -> Ints:
        return np.zeros(len(self.positions), dtype=CHOICE)

    @cached_property
    def sizes(self) -> Ints:
        """The number of options at each position."""
        return np.fromiter(map(len, self.options), np.int64, len(self.options))

    @cached_property
    def is_word_for_word(self) -> bool:
        """Whether each option is one word, so that no candidate moves a token."""
        return all(map(_are_words, self.options))

    @cached_property
    def is_option(self) -> Flags:
        """(positions, choices): which choices a position has."""
        return np.arange(self.sizes.max(initial=1)) < self.sizes[:, None]

    def substitutions(self, bases: Ints, positions: Ints) -> Edits:
        """Every substitute at each of `positions`: in one base, or in a base for each."""
        counts = self.sizes[positions] - 1
        group = np.repeat(np.arange(len(positions)), counts)
        choices = np.arange(1, len(group) + 1) - (counts.cumsum() - counts)[group]
        source = group if bases.ndim == 2 else np.zeros_like(group)
        return Edits(np.atleast_2d(bases), source, positions[group], choices)

    @staticmethod
    def least_of_each(values: Floats, groups: Ints) -> Ints:
        """For each of the sorted `groups`, the index of its least value; of equals, the first."""
        if not len(groups):
            return groups
        is_first = np.concatenate([[True], groups[1:] != groups[:-1]])
        starts = is_first.nonzero()[0]
        is_least = values == np.minimum.reduceat(values, starts)[is_first.cumsum() - 1]
        least = is_least.nonzero()[0]
        return np.asarray(least[least.searchsorted(starts)])

    def single_swaps(self, base: Ints) -> Edits:
        """Every candidate with one swap more than `base`; none once it has `max_swaps`."""
        room = np.count_nonzero(base) < self.max_swaps
        return self.substitutions(base, np.flatnonzero((base == 0) & room))

    def blanks(self) -> Edits:
        """The original with each position blanked in turn."""
        positions = np.arange(len(self.positions))
        blanks = np.full_like(positions, BLANK)
        return Edits(self.original[None], np.zeros_like(positions), positions, blanks)

    def swaps(self, candidate: Ints, blank: str = BLANK_TEXT) -> list[Swap]:
        swaps = []
        for position in candidate.nonzero()[0].tolist():
            choice = candidate[position]
            new = blank if choice == BLANK else self.options[position][choice]
            swaps.append(Swap(*self.tokens[self.positions[position]], new))
        return swaps

    def render(self, candidate: Ints, blank: str = BLANK_TEXT) -> str:
        return apply_swaps(self.text, self.swaps(candidate, blank))

    def spans(self, candidate: Ints) -> list[tuple[int, int]]:
        """Where each position's option stands in the rendered text."""
        spans, shift = [], 0
        for index, options, choice in zip(self.positions, self.options, candidate, strict=True):
            start, size = self.tokens[index].start + shift, len(options[choice])
            spans.append((start, start + size))
            shift += size - len(options[0])
        return spans

    def is_wrong(self, scores: Floats) -> Flags:
        """Whether these scores meet the goal: by default, that the model is wrong."""
        return self.goal.is_met(self.goal.decide(scores), self.label)

    def margin(self, scores: Floats) -> Floats:
        """How far the goal is: by default, the true class's lead. Below 0, it is met."""
        return self.goal.margin(scores, scores, self.label)

    def log_odds(self, scores: Floats) -> Floats:
        """The odds against the goal. They rank as its probability does, but never saturate."""
        return self.goal.log_odds(scores, self.label)

    def log_error(self, scores: Floats) -> Floats:
        """The logarithm of the goal's probability: by default, all that is off the true class."""
        return self.goal.log_chance(scores, self.label)


@lru_cache(2**15)
def _are_words(options: tuple[str, ...]) -> bool:
    return all(map(is_word, options))
