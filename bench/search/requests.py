"""What a search may ask of the engine, and what it finds."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.results.outcome import Proof, Stop
from bench.threats.target import BLANK, CHOICE, Target
from bench.threats.text.edits import Edits

T = TypeVar("T")
_NO_SUCH_OPTION = "a candidate chooses an option that its position does not have"


@dataclass(frozen=True)
class Scores:
    """Asks about candidates, (count, positions). The answer is their log-probabilities."""

    candidates: Ints | Edits


@dataclass(frozen=True)
class Fools:
    """Asks whether a candidate is a success that a search may stop at. The answer is a bool."""

    candidate: Ints


@dataclass(frozen=True)
class Gradient:
    """Asks about points that weigh each position's options, (count, positions, choices).

    The answer has that shape: how the odds against the goal change with each weight. Each point
    counts as a query. Where a model has no mixtures, its heaviest option stands for each position.
    """

    weights: Floats


@dataclass(frozen=True)
class Decide:
    """Asks the engine to try every candidate, if that fits the budget of queries.

    The answer is the strongest one that it saw. If none fools the model, the example is proven.
    """

    budget: int
    #: If given, the relaxation comes first, where the model has one, with up to so many splits.
    splits: int | None = None
    #: Whether to try none unless all fit both the budget and the queries that are left.
    whole: bool = False


#: A search of one example: it yields requests, and returns its strongest candidate.
Steps = Generator[Scores | Fools | Gradient | Decide, Any, Ints]
SearchFunction = Callable[[Target, np.random.Generator], Steps]


class Work(NamedTuple):
    """`scores` and `gradients` are of the model that guides the search; the rest of the real one.

    `item` is a `Query`; for `gradients` a `Mixture`, for `bounds` boxes, for `plain` examples;
    for `relaxation`, one target with its splits.
    """

    kind: Literal["scores", "draws", "gradients", "bounds", "relaxation", "plain"]
    target: Target
    item: Any


#: Yields work, is sent its answer, and ends with a result.
Asking = Generator[Work, Floats, T]


class Claim(NamedTuple):
    """An attack's last word on one example."""

    target: Target
    #: The text for the referee to try; None to concede.
    text: str | None = None
    queries: int = 0
    stopped: Stop = "finished"
    #: False for a text that is worth a try, but that the attack does not vouch for.
    claimed: bool = True
    #: Under the published protocol, the seed of the draw that the search saw flip.
    draw: int | None = None
    error: str | None = None
    #: The success before it was pruned, to try if the pruned one fails.
    unpruned: str | None = None
    proof: Proof | None = None
    #: Candidates that the model answered with no label.
    no_label: int = 0
    #: For a later search to go on from.
    candidate: tuple[int, ...] | None = None


def checked(target: Target, candidate: object) -> Ints:
    """One candidate without blanks, as a copy that the search cannot change."""
    return target.without_overlaps(_in_range(target, np.asarray(candidate)[None], lowest=0)[0])


def checked_edits(target: Target, candidates: object) -> Edits:
    if not isinstance(candidates, Edits):
        return Edits.of(target.without_overlaps(_in_range(target, np.asarray(candidates), BLANK)))
    bases = _in_range(target, candidates.bases, lowest=BLANK)
    source, positions, choices = candidates.source, candidates.positions, candidates.choices
    if len(source) and not (
        source.min() >= 0 <= positions.min()
        and source.max() < len(bases)
        and ((choices >= BLANK) & (choices < target.sizes[positions])).all()
    ):
        raise ValueError(_NO_SUCH_OPTION)
    edits = Edits(bases, source, positions, choices)
    return Edits.of(target.without_overlaps(edits[:])) if target.overlaps else edits


def _in_range(target: Target, array: Ints, lowest: int) -> Ints:
    if array.ndim != 2 or array.shape[1] != len(target.sizes) or array.dtype.kind not in "iu":
        raise ValueError(f"a candidate of this example is an array of {len(target.sizes)} integers")
    if array.size and (array.min() < lowest or (array.max(0) >= target.sizes).any()):
        raise ValueError(_NO_SUCH_OPTION)
    return array.astype(CHOICE)
