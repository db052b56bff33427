"""What a search asks of the engine, and who answers it."""

from collections.abc import Generator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from bench.core.arrays import Floats
from bench.threats.target import Target
from bench.victims.batching import BACKWARD_COST, Batcher
from bench.victims.victim import Query

T = TypeVar("T")


class Work(NamedTuple):
    """`scores` and `gradients` are of the model that guides the search; the rest of the real one.

    `item` is a `Query`; for `gradients` a `Mixture`, for `bounds` boxes, for `plain` examples.
    """

    kind: Literal["scores", "draws", "gradients", "bounds", "plain"]
    target: Target
    item: Any


#: Yields work, is sent its answer, and ends with a result.
Asking = Generator[Work, Floats, T]


class Dispatcher:
    def __init__(self, real: Batcher, guide: Batcher) -> None:
        self.real, self.guide = real, guide

    def tokens(self, work: Work) -> float:
        """How much of a round it takes."""
        victim = self.guide.victim
        if isinstance(work.item, Query):
            return len(work.item.seeds) * victim.cost(work.item)
        count = (
            BACKWARD_COST * len(work.item.weights) if work.kind == "gradients" else len(work.item)
        )
        return count * victim.read_of(work.target)

    def answer(self, works: Sequence[Work]) -> tuple[list[Floats], dict[int, str]]:
        """An answer to each of these works of one kind, and why any failed."""
        kind, items = works[0].kind, [work.item for work in works]
        if kind == "gradients":
            return self.guide.gradients(items)
        if kind in ("scores", "draws"):
            scores, failures = (self.guide if kind == "scores" else self.real).score(items)
            ends = np.cumsum([len(query.seeds) for query in items]).tolist()
        else:
            flat = [one for item in items for one in item]
            if kind == "bounds":
                scores, failures = self.real.worst_cases(flat)
            else:
                # Other seeds than a search's, so that a model that does draw is found out.
                scores, failures = self.real.predict(flat, np.ones(len(flat), dtype=np.int64))
            ends = np.cumsum(list(map(len, items))).tolist()
            failures = {int(np.searchsorted(ends, n, "right")): why for n, why in failures.items()}
        # Copies, or one search's rows would keep the whole round's scores alive.
        spans = zip([0, *ends], ends, strict=False)
        return [scores[start:end].copy() for start, end in spans], failures
