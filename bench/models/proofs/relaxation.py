"""Proof by relaxation, for models that were not trained to be proven. See docs/methods.md."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch

from bench.core.arrays import Ints
from bench.core.devices import full_precision
from bench.models.proofs.lattices import Lattice
from bench.models.proofs.relaxed_batch import Problem, Region, RelaxedBatch
from bench.models.proofs.window_sums import WindowSum
from bench.threats.goal import Goal
from bench.threats.target import CHOICE, Target
from bench.threats.text.vocabulary import EncodedTarget

# Bounds are computed in floats too, so a proof needs more than rounding could explain.
PROOF_MARGIN = 1e-4
# Up the gradient: on the whole example, and on each half after a split.
FIRST_STEPS, LATER_STEPS = 15, 5
# An example's splits in one round, times its differences of logits.
SPLITS_AT_ONCE = 4
# In floats. A batch is closed at the first, and an example past the second is left alone.
BATCH_SIZE, MOST_FOR_ONE = 2**24, 2**27


class Relaxed(NamedTuple):
    #: No candidate's margin is below it.
    bound: float
    #: Of the candidates that attained a bound, the strongest. It may have too many swaps.
    candidate: Ints
    margin: float
    #: How many of them it took to meet the goal, or else how many there were.
    tried: int
    #: For rounding, in a difference of two logits.
    allowance: float

    def is_borne_out(self, margin: float) -> bool:
        """By the model's own margin at the candidate."""
        return (
            margin >= self.bound and abs(margin - self.margin) <= 2 * self.allowance + PROOF_MARGIN
        )


@dataclass(frozen=True)
class Relaxation:
    model: WindowSum
    #: None for a target whose candidates are not the original's ids with some replaced.
    encode: Callable[[Target], EncodedTarget | None]

    def covers(self, target: Target) -> bool:
        lattice = self._lattice(target)
        return lattice is not None and self._size(lattice, target.goal) <= MOST_FOR_ONE

    def bound(self, targets: Sequence[Target], splits: int) -> list[Relaxed]:
        """It leaves a target once it is proven, or a candidate shows that it cannot be."""
        found = []
        with torch.no_grad(), full_precision():
            for batch in self._batches(targets):
                problems = [problem for _, problem in batch]
                bounds = _Search(problems, self.model, batch[0][0].goal).run(splits)
                for (target, problem), bound in zip(batch, bounds, strict=True):
                    # A position past the model's reach keeps its word.
                    places = self._encoded(target).places.clip(max=len(problem.strongest))
                    choices = np.append(problem.strongest, 0)[places]
                    candidate = choices.astype(CHOICE)
                    facts = problem.least_margin, problem.tried, float(problem.slack.max())
                    found.append(Relaxed(bound, candidate, *facts))
        return found

    def _batches(self, targets: Sequence[Target]) -> Iterator[list[tuple[Target, Problem]]]:
        batch: list[tuple[Target, Problem]] = []
        size = 0.0
        for target in targets:
            if batch and (size > BATCH_SIZE or target.goal != batch[0][0].goal):
                yield batch
                batch, size = [], 0.0
            lattice = self._lattice(target)
            assert lattice
            table = self.model.table(self._encoded(target), lattice)
            batch.append((target, Problem(target.label, lattice, table)))
            size += self._size(lattice, target.goal)
        yield from [batch] if batch else []

    def _encoded(self, target: Target) -> EncodedTarget:
        encoded = self.encode(target)
        assert encoded
        return encoded

    def _lattice(self, target: Target) -> Lattice | None:
        if (encoded := self.encode(target)) is None or not len(encoded.sentences[-1]):
            return None
        sizes = np.ones_like(encoded.sentences[-1])
        is_read = encoded.places < len(sizes)
        sizes[encoded.places[is_read]] = target.sizes[is_read]
        if target.max_swaps < is_read.sum():
            counting = Lattice(sizes, self.model.width, target.max_swaps)
            if self._size(counting, target.goal) <= MOST_FOR_ONE:
                return counting
        # A bound on any number of swaps holds under a limit too.
        return Lattice(sizes, self.model.width, None)

    def _size(self, lattice: Lattice, goal: Goal) -> float:
        """About the most floats that are held for an example at once."""
        *hidden, classes = (len(layer.bias) for layer in self.model.layers)
        bounds = max(2 * SPLITS_AT_ONCE, 2 * len(goal.sides) * (classes - 1))
        bounds = max([bounds, *(2 * width for width in hidden[1:])])
        for_an_edge = sum(self.model.layers[0].weight.shape) + bounds + 6 * (lattice.limit or 1)
        return lattice.edges * (for_an_edge + 4 * lattice.width) + 8 * bounds * sum(hidden, classes)


class _Search:
    """Bounds each example whole, and then splits its worst regions on the sign of a unit."""

    def __init__(self, problems: list[Problem], model: WindowSum, goal: Goal) -> None:
        self.layers, self.goal = model.layers, goal
        self._batch = RelaxedBatch(problems, model.layers, goal)
        wholes = self._batch.whole_regions()
        #: Each problem's regions, which hold all its candidates, the worst first.
        self.regions = {problem: [one] for problem, one in zip(problems, wholes, strict=True)}

    def run(self, splits: int) -> list[float]:
        # Most examples are decided before any step.
        for steps in (0, FIRST_STEPS):
            self._tighten({one: self.regions[one] for one in self._undecided()}, steps, 1)
        at_once = max(1, SPLITS_AT_ONCE // self._batch.differences.shape[1])
        while halves := {
            problem: [half for one in worst for half in _halves(one)]
            for problem in self._undecided()
            if (worst := self._to_split(self.regions[problem], splits)[:at_once])
        }:
            self._tighten(halves, LATER_STEPS, 2)
        return [regions[0].margin for regions in self.regions.values()]

    def _undecided(self) -> list[Problem]:
        return [
            problem
            for problem, (worst, *_) in self.regions.items()
            if worst.margin <= PROOF_MARGIN < problem.least_margin
        ]

    def _to_split(self, regions: list[Region], splits: int) -> list[Region]:
        """None, if the splits that are left cannot decide them all."""
        unproven = [one for one in regions if one.margin <= PROOF_MARGIN]
        can_finish = len(regions) - 1 + len(unproven) <= splits
        return unproven if can_finish and all(one.loosest is not None for one in unproven) else []

    def _tighten(self, regions: dict[Problem, list[Region]], steps: int, each: int) -> None:
        """`each` of these regions take the place of one of the problem's worst."""
        if not regions:
            return
        if list(regions) != self._batch.problems:
            self._batch = RelaxedBatch(list(regions), self.layers, self.goal)
        tightened = self._batch.tightened(list(regions.values()), steps)
        for problem, new in zip(regions, tightened, strict=True):
            kept = self.regions[problem][len(new) // each :]
            self.regions[problem] = sorted(kept + new, key=attrgetter("margin"))


def _halves(region: Region) -> Iterator[Region]:
    for sign in (1, -1):
        signs = region.signs.clone()
        signs[region.loosest] = sign
        yield region._replace(signs=signs)
