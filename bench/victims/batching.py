"""Feeding a victim in batches, so that one bad text or a full memory spoils nothing else."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.core import deadline
from bench.core.arrays import Floats, Ints
from bench.core.devices import full_precision, is_out_of_memory
from bench.core.errors import describe
from bench.core.progress import notice
from bench.data.dataset import Example, sentences_of
from bench.models.proofs.relaxation import Relaxed
from bench.threats.target import Target
from bench.victims.victim import Box, Mixture, Query, Victim

# A pass that keeps its activations takes about this many times the memory.
BACKWARD_COST = 3
# The scores of so many classes take about the memory of a token.
CLASSES_A_TOKEN = 64
_LEAST = float(np.finfo(np.float32).min)


class Answers(NamedTuple):
    #: (items, classes); of no use where the item's owner failed.
    scores: Floats
    #: Why the victim failed, by the index of the text or of the query.
    failures: dict[int, str]


class Batcher:
    def __init__(self, victim: Victim) -> None:
        self.victim = victim

    def predict(
        self, examples: Sequence[Example], seeds: Ints, advance: Callable[[int], None] | None = None
    ) -> Answers:
        def score(items: Ints) -> Floats:
            return self.victim.predict([examples[item] for item in items], seeds[items])

        lengths = np.array(
            [len(" ".join(sentences_of(e)).split()) for e in examples], dtype=np.int64
        )
        lengths = lengths.clip(1, self.victim.max_tokens)
        return self._run(score, np.arange(len(examples)), lengths, advance)

    def score(self, queries: Sequence[Query]) -> Answers:
        counts = [len(query.candidates) for query in queries]
        owners = np.repeat(np.arange(len(queries)), counts)
        starts = np.cumsum(counts) - counts

        def score(items: Ints) -> Floats:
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
            return self.victim.score(parts)

        costs = np.array([self.victim.cost(query) for query in queries])
        return self._run(score, owners, costs[owners], None)

    def least_margins(self, boxes: Sequence[Box]) -> Answers:
        """For each box, a bound on the margins of its candidates."""

        def bound(items: Ints) -> Floats:
            chosen = [boxes[item] for item in items]
            with full_precision():
                bounds = self.victim.bounds(chosen)
            if bounds.shape != (len(chosen), 2, self.victim.classes):
                raise ValueError(f"the model's bounds have the shape {bounds.shape}")
            each = zip(chosen, bounds, strict=True)
            margins = [t.goal.margin(low, high, t.label) for (t, _), (low, high) in each]
            return np.array(margins).clip(_LEAST, -_LEAST)[:, None]

        lengths = np.array([self.victim.read_of(box.target) for box in boxes], dtype=np.int64)
        margins, failures = self._run(bound, np.arange(len(boxes)), lengths, None, width=1)
        return Answers(margins[:, 0], failures)

    def gradients(self, mixtures: Sequence[Mixture]) -> tuple[list[Floats], dict[int, str]]:
        found: list[Floats] = [np.empty(0)] * len(mixtures)

        def score(items: Ints) -> Floats:
            gradients = self.victim.gradients([mixtures[item] for item in items])
            for item, gradient in zip(items, gradients, strict=True):
                # A gradient only proposes, so one that is no number leaves the search blind.
                found[item] = np.nan_to_num(gradient, posinf=0, neginf=0)
            return np.zeros((len(items), 1))

        costs = [BACKWARD_COST * len(m.weights) * self.victim.read_of(m.target) for m in mixtures]
        return found, self._run(score, np.arange(len(costs)), np.array(costs), None, 1).failures

    def relaxations(
        self, requests: Sequence[tuple[Target, int]]
    ) -> tuple[list[Relaxed | None], dict[int, str]]:
        """Each request is a target that the victim can relax, and the most splits to make."""
        found: list[Relaxed | None] = [None] * len(requests)

        def bound(items: Ints) -> Floats:
            assert self.victim.relaxation
            for splits in {requests[item][1] for item in items}:
                chosen = [item for item in items if requests[item][1] == splits]
                answers = self.victim.relaxation.bound([requests[n][0] for n in chosen], splits)
                for item, answer in zip(chosen, answers, strict=True):
                    found[item] = answer
            return np.zeros((len(items), 1))

        lengths = np.array([self.victim.read_of(target) for target, _ in requests], dtype=np.int64)
        return found, self._run(bound, np.arange(len(requests)), lengths, None, 1).failures

    def _run(
        self,
        score: Callable[[Ints], Floats],
        owners: Ints,
        lengths: Ints | Floats,
        advance: Callable[[int], None] | None,
        width: int | None = None,
    ) -> Answers:
        """`width` is that of an answer, if it is not a score for each class."""
        answers = Answers(np.full((len(owners), width or self.victim.classes), np.nan), {})

        def answer(items: Ints) -> list[Ints]:
            """The parts to try again. Recursion would be a cycle, which keeps `answers` alive."""
            if answers.failures:
                items = items[~np.isin(owners[items], list(answers.failures))]
            if not len(items):
                return []
            try:
                answers.scores[items] = _checked(score(items), len(items), answers.scores.shape[1])
                return []
            except (Exception, SystemExit) as error:
                failure, too_big = describe(error), is_out_of_memory(error)
            # Outside the handler, whose traceback holds on to the batch's memory.
            if len(items) == 1:
                answers.failures[int(owners[items[0]])] = failure
                return []
            if too_big:
                self._shrink(int(max(1, lengths[items[0]]) * len(items) / 2))
            return np.array_split(items, 2)

        for batch in self.victim.batches(lengths.clip(self.victim.classes // CLASSES_A_TOKEN)):
            waiting = [batch]
            while waiting:
                deadline.check()
                waiting += reversed(answer(waiting.pop()))
            if advance:
                advance(len(batch))
        return answers

    def _shrink(self, tokens: int) -> None:
        if not self.victim.ran_out_of_memory:
            notice("The model ran out of memory; going on with smaller batches.")
        self.victim.ran_out_of_memory = True
        self.victim.batch_tokens = min(self.victim.batch_tokens, tokens)


def _checked(scores: Floats, count: int, width: int) -> Floats:
    if scores.shape != (count, width):
        raise ValueError(f"the model gave the shape {scores.shape} for {count} text(s)")
    if np.isfinite(scores).all():
        return scores
    if not np.isfinite(scores.max(-1)).all():
        raise FloatingPointError("the model gave NaN or infinity")
    # A probability of 0 is fine, but margins must stay finite.
    return np.where(np.isneginf(scores), _LEAST, scores)
