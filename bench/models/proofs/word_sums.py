"""The worst that edits by anything can do to a model that adds up a weight for each word.

Edits take some tokens out of the model's view, and put some in. A replacement does both. So for
each pair of those two counts, the worst text loses the best tokens and gains the worst word.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Flags, Floats, Ints
from bench.models.proofs.relaxation import PROOF_MARGIN
from bench.models.proofs.window_sums import LAYER_ROUNDING, TOKEN_ROUNDING
from bench.threats.target import Target
from bench.threats.text.tokens import Swap, apply_swaps
from bench.threats.text.vocabulary import PADDING, UNKNOWN, Vocabulary

#: It looks at so many edits, and then at more if those are all proven. No count passes the last.
EDITS_TRIED = (16, 64, 256)
#: Of the classes, so many get a worst text of their own.
CLOSEST_RIVALS = 4
UNKNOWN_WORDS = ("qzx", "qzxqzx", "\u25a1")


class WordWeights(NamedTuple):
    """The logits are `bias`, plus for each sentence the rows of its words times its `share`."""

    #: (words, sentences, classes). Of a pair, the premise comes first.
    table: Tensor
    bias: Tensor
    #: From a sentence's number of tokens. It is positive.
    share: Callable[[Tensor], Tensor]
    #: If the weights are bounded, and every share is 1: the most that a word adds to a lead.
    bound: Tensor | None = None


class _Reading(NamedTuple):
    """An example, with each logit measured from that of the goal's pivot."""

    #: (tokens, classes), also of the tokens that edits could bring into view.
    terms: Floats
    is_editable: Flags
    #: Of the bias and the premise.
    constant: Floats
    #: How far rounding may move that.
    error: float
    pivot: int


@dataclass(frozen=True)
class WordSum:
    """Its proofs are exact, except under a target label or a threshold among three or more classes.

    There each class is bounded by itself, which is sound, but may prove too little.
    """

    weights: WordWeights
    vocabulary: Vocabulary
    max_tokens: int
    _extremes: dict[int, Ints] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        table, bias = (one.detach().cpu() for one in self.weights[:2])
        object.__setattr__(self, "weights", self.weights._replace(table=table, bias=bias))

    def edits_proven(self, target: Target) -> int:
        """The most edits with which no text meets the goal, whatever the target's own limit."""
        for edits in EDITS_TRIED:
            reading, counts = self._read(target, edits), _counts(target, edits)
            low, high = (side * self._least(reading, side, *counts) for side in (1, -1))
            is_possible = np.isfinite(low[:, 0])
            low, high, sizes = low[is_possible], high[is_possible], counts.max(0)[is_possible]
            margins = target.goal.margin(low, high, target.label)
            if len(failing := sizes[~(margins > PROOF_MARGIN)]):
                return max(0, int(failing.min()) - 1)
        return EDITS_TRIED[-1]

    def worst_texts(self, target: Target, edits: int) -> list[str]:
        """Within so many edits: those that move each of the closest classes furthest."""
        edits = min(edits, EDITS_TRIED[-1])
        reading, counts = self._read(target, edits), _counts(target, edits)
        texts = []
        for side in target.goal.sides:
            least = self._least(reading, side, *counts)
            order = (side * least.min(0)).argsort(kind="stable")[::-1]
            for rival in order[order != reading.pivot][:CLOSEST_RIVALS].tolist():
                removed, added = counts[:, least[:, rival].argmin()].tolist()
                swaps = self._swaps(target, reading, side, rival, removed, added)
                texts.append(apply_swaps(target.text, sorted(swaps)))
        return [text for text in dict.fromkeys(texts) if text != target.text]

    def strong_words(self, count: int) -> list[str]:
        """For each class, so many of those that speak for it most."""
        table = self._table[UNKNOWN + 1 :]
        best = (table.mean(1, keepdims=True) - table).argsort(0, kind="stable")[:count]
        return [self.vocabulary.words[UNKNOWN + 1 + word] for word in best.ravel()]

    @property
    def _table(self) -> Floats:
        """Of the sentence that is edited."""
        return self.weights.table[:, -1].numpy()

    @cached_property
    def _heaviest(self) -> float:
        return float(np.abs(self._table).max())

    def _share(self, tokens: Ints) -> Floats:
        return self.weights.share(torch.from_numpy(tokens.astype(np.float64))).numpy()

    def _read(self, target: Target, edits: int) -> _Reading:
        constant = self.weights.bias.double().numpy()
        error = LAYER_ROUNDING * float(np.abs(constant).max())
        if target.premise is not None:
            ids = self.vocabulary.encode(target.premise, self.max_tokens)
            rows = self.weights.table[:, 0].numpy()[ids] * self._share(np.array([len(ids)]))
            constant = constant + rows.sum(0)
            error += float(_rounding(len(ids))) * _size(rows)
        terms = self._table[self.vocabulary.encode(target.text, self.max_tokens + edits)]
        spans = set(target.spans)
        editable = [span in spans for span in target.tokens.spans(range(len(terms)))]
        terms, pivot = terms.astype(np.float64), target.goal.pivot(target.label)
        return _Reading(terms, np.array(editable, bool), constant - constant[pivot], error, pivot)

    def _worst_words(self, pivot: int, side: int) -> Ints:
        """For each class, the id that lowers `side` times its lead over the pivot most."""
        if pivot not in self._extremes:
            table = self._table[PADDING + 1 :].astype(np.float64)
            leads = table - table[:, pivot, None]
            self._extremes[pivot] = PADDING + 1 + np.stack([leads.argmin(0), leads.argmax(0)])
        return np.asarray(self._extremes[pivot][int(side < 0)])

    def _in_view(self, reading: _Reading, removed: Ints | int, added: Ints | int) -> Ints:
        """How far into the original the model then reads."""
        return np.asarray(np.minimum(len(reading.terms), self.max_tokens + removed - added))

    def _least(self, reading: _Reading, side: int, removed: Ints, added: Ints) -> Floats:
        """Of `side` times each lead, for each pair of counts. Infinite where no text has it."""
        terms, pivot = reading.terms, reading.pivot
        leads = side * (terms - terms[:, pivot, None])
        reach = self._in_view(reading, removed, added)
        sums = np.full((len(reach), terms.shape[1]), np.inf)
        for read in np.unique(reach[reach >= 0]).tolist():
            best_first = -np.sort(-leads[:read][reading.is_editable[:read]], axis=0)
            lost = np.vstack([np.zeros(terms.shape[1]), best_first.cumsum(0)])
            cells = (reach == read) & (removed < len(lost))
            sums[cells] = leads[:read].sum(0) - lost[removed[cells]]
        worst = self._table[self._worst_words(pivot, side)].astype(np.float64)
        sums += added[:, None] * side * (worst.diagonal() - worst[:, pivot])
        tokens = (reach - removed + added).clip(min=0)
        sizes = _size(terms) + added * self._heaviest
        errors = 2 * (reading.error + _rounding(tokens) * sizes * (share := self._share(tokens)))
        is_rival = np.arange(terms.shape[1]) != pivot
        return np.asarray(
            side * reading.constant + share[:, None] * sums - errors[:, None] * is_rival
        )

    def _swaps(
        self, target: Target, reading: _Reading, side: int, rival: int, removed: int, added: int
    ) -> Iterator[Swap]:
        terms = reading.terms[: self._in_view(reading, removed, added)]
        order = (side * (terms[:, reading.pivot] - terms[:, rival])).argsort(kind="stable")
        taken = (target.tokens[n] for n in order[reading.is_editable[order]][:removed].tolist())
        word = self._spelling(int(self._worst_words(reading.pivot, side)[rival]))
        for token, new in zip_longest(taken, [word] * added):
            start, end, old = token or (0, 0, "")
            # Without a space, what now stands side by side might be read as one token.
            left, right = target.text[start - 1 : start], target.text[end : end + 1]
            before = " " if left.strip() else ""
            after = " " if right.strip() or not token else ""
            yield Swap(start, end, old, f"{before}{new}{after}" if new else before or after)

    def _spelling(self, word: int) -> str:
        unknown = (one for one in UNKNOWN_WORDS if self.vocabulary.id_of(one) == UNKNOWN)
        return next(unknown, "") if word == UNKNOWN else self.vocabulary.words[word]


def _counts(target: Target, edits: int) -> Ints:
    """(2, pairs): the tokens that so many edits can remove and add, the fewest edits first."""
    assert target.any_edits
    removed, added = counts = np.indices((edits + 1, edits + 1)).reshape(2, -1)
    counts = counts[:, removed == added] if target.any_edits.only_replaces else counts
    return np.asarray(counts[:, counts.max(0).argsort(kind="stable")])


def _size(rows: Floats) -> float:
    return float(np.abs(rows).sum(0).max())


def _rounding(tokens: Ints | int) -> Floats | float:
    """Of a sum of so many terms, as a share of their sizes."""
    return LAYER_ROUNDING + TOKEN_ROUNDING * tokens
