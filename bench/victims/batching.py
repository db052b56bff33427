"""Feeding a victim in batches, so that one bad text or a full memory spoils nothing else."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bench.core import deadline
from bench.core.arrays import Floats, Ints
from bench.core.devices import full_precision, is_out_of_memory
from bench.core.errors import describe
from bench.core.progress import notice
from bench.data.dataset import Example, sentences_of
from bench.models.proofs.relaxation import Relaxed
from bench.threats.target import Target
from bench.victims.receipts import receipts_kept
from bench.victims.victim import Box, Mixture, Query, Victim

# A pass that keeps its activations takes about this many times the memory.
BACKWARD_COST = 3
# The scores of so many classes take about the memory of a token.
CLASSES_A_TOKEN = 64
_LEAST = float(np.finfo(np.float32).min)
#: Why the victim failed, by the index of the text or of the request.
Failures = dict[int, str]


class Answers(NamedTuple):
    #: (items, classes); of no use where the item's owner failed.
    scores: Floats
    failures: Failures


class Batcher:
    def __init__(self, victim: Victim) -> None:
        self.victim = victim

    def predict(
        self,
        examples: Sequence[Example],
        seeds: Ints | int = 0,
        advance: Callable[[int], None] | None = None,
        owners: Ints | None = None,
    ) -> Answers:
        seed_of = np.broadcast_to(seeds, len(examples))
        scores = np.full((len(examples), self.victim.classes), np.nan)

        def score(items: Ints) -> None:
            found = self.victim.predict([examples[item] for item in items], seed_of[items])
            scores[items] = _checked(found, len(items), self.victim.classes)

        words = word_counts(examples).clip(1, self.victim.max_tokens)
        return Answers(scores, self.run(score, words, owners, advance))

    def score(self, queries: Sequence[Query]) -> Answers:
        counts = [len(query.candidates) for query in queries]
        owners = np.repeat(np.arange(len(queries)), counts)
        starts = np.cumsum(counts) - counts
        scores = np.full((len(owners), self.victim.classes), np.nan)

        def score(items: Ints) -> None:
            # Items of one cost stay in order, so each query's are one run of its candidates.
            parts, owned = [], owners[items]
            cuts = [0, *(np.flatnonzero(owned[1:] != owned[:-1]) + 1).tolist(), len(items)]
            for first, end in pairwise(cuts):
                query = queries[owned[first]]
                if end - first < len(query.seeds):
                    start = items[first] - starts[owned[first]]
                    rows = slice(start, start + end - first)
                    query = Query(query.target, query.candidates.take(rows), query.seeds[rows])
                parts.append(query)
            scores[items] = _checked(self.victim.score(parts), len(items), self.victim.classes)

        costs = np.array([self.victim.cost(query) for query in queries])
        return Answers(scores, self.run(score, costs[owners], owners))

    def least_margins(self, boxes: Sequence[Box]) -> Answers:
        """For each box, a bound on the margins of its candidates."""
        least = np.full((len(boxes), 1), np.nan)

        def bound(items: Ints) -> None:
            chosen = [boxes[item] for item in items]
            with full_precision():
                bounds = self.victim.bounds(chosen)
            if bounds.shape != (len(chosen), 2, self.victim.classes):
                raise ValueError(f"the model's bounds have the shape {bounds.shape}")
            each = zip(chosen, bounds, strict=True)
            margins = [[t.goal.margin(low, high, t.label)] for (t, _), (low, high) in each]
            least[items] = _checked(np.clip(margins, _LEAST, -_LEAST), len(items), 1)

        failures = self.run(bound, [self.victim.read_of(box.target) for box in boxes])
        return Answers(least[:, 0], failures)

    def gradients(self, mixtures: Sequence[Mixture]) -> tuple[list[Floats], Failures]:
        found: list[Floats] = [np.empty(0)] * len(mixtures)

        def find(items: Ints) -> None:
            gradients = self.victim.gradients([mixtures[item] for item in items])
            for item, gradient in zip(items, gradients, strict=True):
                # A gradient only proposes, so one that is no number leaves the search blind.
                found[item] = np.nan_to_num(gradient, posinf=0, neginf=0)

        costs = [BACKWARD_COST * len(m.weights) * self.victim.read_of(m.target) for m in mixtures]
        return found, self.run(find, costs)

    def relaxations(
        self, requests: Sequence[tuple[Target, int]]
    ) -> tuple[list[Relaxed | None], Failures]:
        """Each request is a target that the victim can relax, and the most splits to make."""
        found: list[Relaxed | None] = [None] * len(requests)

        def bound(items: Ints) -> None:
            assert self.victim.relaxation
            for splits in {requests[item][1] for item in items}:
                chosen = [item for item in items if requests[item][1] == splits]
                answers = self.victim.relaxation.bound([requests[n][0] for n in chosen], splits)
                for item, answer in zip(chosen, answers, strict=True):
                    found[item] = answer

        return found, self.run(bound, [self.victim.read_of(target) for target, _ in requests])

    def run(
        self,
        work: Callable[[Ints], None],
        tokens: ArrayLike,
        owners: Ints | None = None,
        advance: Callable[[int], None] | None = None,
    ) -> Failures:
        """`work` on the indices of items of so many tokens. A batch that fails is halved, down to
        the item at fault, and the other items of its owner are then left out. A function is
        not asked again what it has answered on the way."""
        victim, usual_size, failures = self.victim, self.victim.batch_tokens, Failures()
        lengths = np.asarray(tokens)
        owners = np.arange(len(lengths)) if owners is None else owners
        for batch in victim.batches(lengths.clip(victim.classes // CLASSES_A_TOKEN)):
            with receipts_kept() as receipts:
                waiting = [batch]
                while waiting:
                    deadline.check()
                    items = waiting.pop()
                    if failures:
                        items = items[~np.isin(owners[items], list(failures))]
                    try:
                        if len(items):
                            work(items)
                    except (Exception, SystemExit) as error:
                        receipts.are_needed = True
                        if len(items) == 1:
                            failures[int(owners[items[0]])] = describe(error)
                            continue
                        if is_out_of_memory(error):
                            half = int(max(1, lengths[items[0]]) * len(items) / 2)
                            victim.batch_tokens = min(victim.batch_tokens, half)
                        waiting += reversed(np.array_split(items, 2))
            if advance:
                advance(len(batch))
        if victim.batch_tokens < usual_size:
            notice("The model ran out of memory; going on with smaller batches.")
        return failures


def word_counts(examples: Sequence[Example]) -> Ints:
    return np.array([len(" ".join(sentences_of(one)).split()) for one in examples], np.int64)


def _checked(scores: Floats, count: int, width: int) -> Floats:
    if scores.shape != (count, width):
        raise ValueError(f"the model gave the shape {scores.shape} for {count} text(s)")
    if np.isfinite(scores).all():
        return scores
    if not np.isfinite(scores.max(-1)).all():
        raise FloatingPointError("the model gave NaN or infinity")
    # A probability of 0 is fine, but margins must stay finite.
    return np.where(np.isneginf(scores), _LEAST, scores)
