"""One example under attack, as a choice at each position that can be swapped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.core.arrays import Flags, Floats, Ints
from bench.data.dataset import Example
from bench.text.threat import Threat
from bench.text.tokens import Swap, Token, apply_swaps, tokenize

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
    tokens: list[Token]
    #: For each position, its index in `tokens`.
    positions: list[int]
    options: list[list[str]]
    max_swaps: int
    #: Of a sentence pair. It is never edited.
    premise: str | None = None
    #: Substitutes that `narrowed` took away; None if it was never narrowed.
    removed: int | None = None

    @classmethod
    def under(
        cls,
        threat: Threat,
        row: int,
        text: str,
        label: int,
        max_tokens: int | None = None,
        premise: str | None = None,
    ) -> "Target":
        tokens = tokenize(text)
        options = {
            index: [token.text, *substitutes]
            for index, token in enumerate(tokens[:max_tokens])
            if (substitutes := threat.substitutes(token.text))
        }
        limit = min(threat.swap_limit(text), len(options))
        return cls(row, text, label, tokens, list(options), list(options.values()), limit, premise)

    def narrowed(self, keep: Sequence[Sequence[bool]]) -> "Target":
        """With only some substitutes: `keep` has a flag for each, by position."""
        kept = {
            index: [original, *(s for s, stays in zip(others, flags, strict=True) if stays)]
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
            removed=(self.removed or 0) + sum(not stays for flags in keep for stays in flags),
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
        return np.array([len(options) for options in self.options], dtype=np.int64)

    def substitutions(self, bases: Ints, positions: Ints) -> tuple[Ints, Ints]:
        """Each of `bases` with every substitute at its position, and the base of each result."""
        counts = self.sizes[positions] - 1
        source = np.repeat(np.arange(len(positions)), counts)
        results = np.arange(len(source))
        candidates = np.broadcast_to(bases, (len(positions), len(self.positions)))[source]
        candidates[results, positions[source]] = results - (counts.cumsum() - counts)[source] + 1
        return candidates, source

    @staticmethod
    def least_of_each(values: Floats, source: Ints) -> Ints:
        """For each base of `substitutions`, the index of its result with the least value."""
        order = np.lexsort((values, source))
        return order[np.unique(source[order], return_index=True)[1]]

    def single_swaps(self, base: Ints) -> Ints:
        """Every candidate with one swap more than `base`; none once it has `max_swaps`."""
        room = np.count_nonzero(base) < self.max_swaps
        return self.substitutions(base, np.flatnonzero((base == 0) & room))[0]

    def blanks(self) -> Ints:
        """The original with each position blanked in turn."""
        return np.diag(np.full(len(self.positions), BLANK, dtype=CHOICE))

    def swaps(self, candidate: Ints) -> list[Swap]:
        swaps = []
        for position in np.flatnonzero(candidate):
            choice = candidate[position]
            new = BLANK_TEXT if choice == BLANK else self.options[position][choice]
            swaps.append(Swap(*self.tokens[self.positions[position]], new))
        return swaps

    def render(self, candidate: Ints) -> str:
        return apply_swaps(self.text, self.swaps(candidate))

    def is_wrong(self, scores: Floats) -> Flags:
        return np.asarray(scores.argmax(-1) != self.label)

    def margin(self, scores: Floats) -> Floats:
        """How far the true class is ahead of the next; below 0, the model is wrong."""
        return np.asarray(scores[..., self.label] - self._others(scores).max(-1))

    def log_odds(self, scores: Floats) -> Floats:
        """Ranks as the true class's probability does, but never saturates."""
        return np.asarray(scores[..., self.label] - self.log_error(scores))

    def log_error(self, scores: Floats) -> Floats:
        """The logarithm of the probability off the true class."""
        return np.asarray(np.logaddexp.reduce(self._others(scores), axis=-1))

    def _others(self, scores: Floats) -> Floats:
        return np.delete(scores, self.label, axis=-1)
