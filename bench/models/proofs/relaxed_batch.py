"""Bounds on the logits of a few examples, over all their candidates, tightened together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

from bench.core import deadline
from bench.core.arrays import Floats, Ints
from bench.core.devices import to_device
from bench.models.proofs.lattices import Lattice, Lattices, Paths
from bench.models.proofs.linear_bounds import Line, Units, line_below
from bench.models.proofs.window_sums import SOFTMAX_ROUNDING, Layer, Table
from bench.threats.goal import Goal

UNBOUNDED = 1e30
# Adam's, for slopes and multipliers alike. The rate falls with each step.
RATE, RATE_DECAY, MOMENTUM, SQUARES = 0.25, 0.9, 0.7, 0.9
# A multiplier is a share of this much of the weight of its whole layer.
PULL_SCALE = 0.1


class Region(NamedTuple):
    """The candidates at which some ReLUs' inputs have given signs, and what is known of them."""

    #: (units,): 1, -1, or 0 for either.
    signs: Tensor
    #: (differences,): the least that each difference of logits can be.
    bounds: Tensor
    #: (2, differences, units): the slopes and the multipliers, for the next try to start from.
    tuning: Tensor
    margin: float = -UNBOUNDED
    #: The unit to split on; None if all have one sign.
    loosest: int | None = None


@dataclass(eq=False)
class Problem:
    """One example. `RelaxedBatch` fills in its ranges, and keeps the strongest candidate."""

    label: int
    lattice: Lattice
    table: Table
    #: (3, units): the least and the greatest input of each ReLU, and its allowance for rounding.
    ranges: Tensor = field(init=False)
    #: (differences,): the allowance of each.
    slack: Tensor = field(init=False)
    #: An option for each token.
    strongest: Ints = field(init=False)
    least_margin: float = np.inf
    #: The candidates that were run through the layers, until one met the goal.
    tried: int = 0


class RelaxedBatch:
    def __init__(self, problems: Sequence[Problem], layers: Sequence[Layer], goal: Goal) -> None:
        self.problems, self.layers, self.goal = problems, layers[1:], goal
        self.device, self.classes = layers[0].weight.device, len(layers[-1].bias)
        self.widths = [len(layer.bias) for layer in layers[:-1]]
        self.lattices = Lattices([problem.lattice for problem in problems], self.device)
        self.constants = torch.stack([problem.table.constant for problem in problems])[:, None]
        self.labels = np.array([problem.label for problem in problems])
        self.pivots = np.array([goal.pivot(problem.label) for problem in problems])
        # Each class but the pivot.
        self.others = np.arange(self.classes - 1) + (
            np.arange(self.classes - 1) >= self.pivots[:, None]
        )
        leads = np.zeros((*self.others.shape, self.classes), dtype=np.float32)
        np.put_along_axis(leads, self.others[..., None], 1, axis=2)
        leads[np.arange(len(problems)), :, self.pivots] = -1
        #: (examples, differences, classes)
        self.differences = to_device(np.hstack([side * leads for side in goal.sides]), self.device)

    def whole_regions(self) -> list[Region]:
        """Finds the ranges of each problem. Those of the first layer are exact."""
        rows = torch.cat([problem.table.rows for problem in self.problems])
        errors = [torch.stack([problem.table.error for problem in self.problems])[:, None]]
        units: list[Units] = []
        for depth, width in enumerate(self.widths):
            if depth:
                each = torch.eye(width, device=self.device)
                line = line_below(torch.cat([each, -each])[None], self.layers[:depth], units)
                least = self.lattices.least(self._costs(line.weights))
                least += line.constant + (line.weights * self.constants).sum(-1)
                low, high = least[:, None, :width], -least[:, None, width:]
            else:
                low = self.constants + self.lattices.least(rows)[:, None]
                high = self.constants - self.lattices.least(rows.neg_())[:, None]
            units.append(Units.between(low, high))
            errors.append(self.layers[depth].error(high.maximum(-low), errors[-1]))
        nothing = self.constants[..., :0]
        low, high, slopes, error = (
            torch.cat([nothing, *parts], -1)
            for parts in (
                [one.low for one in units],
                [one.high for one in units],
                [one.slopes for one in units],
                errors[:-1],
            )
        )
        # Once for the model's own rounding, and once for ours.
        slack = 2 * (self.differences.abs() * errors[-1]).sum(-1)
        slack += SOFTMAX_ROUNDING * log(self.classes)
        tuning = torch.stack([slopes, 0 * slopes], 1).expand(-1, -1, slack.shape[1], -1)
        for problem, ranges, its in zip(
            self.problems, torch.cat([low, high, error], 1), slack, strict=True
        ):
            problem.ranges, problem.slack = ranges, its
        starts = zip(0 * slopes[:, 0], torch.full_like(slack, -UNBOUNDED), tuning, strict=True)
        return [Region(*start) for start in starts]

    def tightened(self, regions: Sequence[Sequence[Region]], steps: int) -> list[list[Region]]:
        """Some regions of each problem, after so many steps up the gradient of their bounds."""
        most, count = max(map(len, regions)), self.differences.shape[1]
        rows = [[*own, *[own[0]] * (most - len(own))] for own in regions]
        signs = torch.stack([torch.stack([one.signs for one in row]) for row in rows])
        best = torch.stack([torch.cat([one.bounds for one in row]) for row in rows])
        tuning = torch.stack([torch.cat([one.tuning for one in row], 1) for row in rows], 1)
        signs, kept = signs.repeat_interleave(count, dim=1), tuning.clone()
        mean, squares, gaps = torch.zeros_like(tuning), torch.zeros_like(tuning), 0 * signs
        for step in range(steps + 1):
            deadline.check()
            with torch.set_grad_enabled(step < steps):
                bounds, looseness = self._bounds(signs, tuning.requires_grad_(), most)
                total = bounds.sum()
            is_better = bounds.detach() > best
            best = torch.where(is_better, bounds.detach(), best)
            kept = torch.where(is_better[..., None], tuning.detach(), kept)
            gaps += looseness
            if not total.requires_grad:
                break
            gradient = torch.autograd.grad(total, tuning)[0]
            mean.lerp_(gradient, 1 - MOMENTUM), squares.lerp_(gradient**2, 1 - SQUARES)
            spread = (squares / (1 - SQUARES ** (step + 1))).sqrt() + 1e-30
            move = RATE * RATE_DECAY**step * mean / (1 - MOMENTUM ** (step + 1)) / spread
            tuning = (tuning.detach() + move).nan_to_num_().clamp_(min=0)
            tuning[0].clamp_(max=1)
        best, kept = best.view(-1, most, count), torch.unflatten(kept, 2, (most, count))
        margins = self._margins_within(best.cpu().numpy().astype(np.float64))
        loosest = self._loosest(torch.unflatten(gaps, 1, (most, count)), best)
        return [
            [
                Region(one.signs, best[n, k], kept[:, n, k], float(margins[n, k]), loosest[n][k])
                for k, one in enumerate(own)
            ]
            for n, own in enumerate(regions)
        ]

    def _bounds(self, signs: Tensor, tuning: Tensor, regions: int) -> tuple[Tensor, Tensor]:
        """Of each difference in each region, and how much each unit's line loses."""
        low, high, errors = torch.stack([one.ranges for one in self.problems], 1)[:, :, None]
        low, high = low.where(signs <= 0, 0), high.where(signs >= 0, 0)
        pulls = signs * tuning[1] * self._pull_scales.repeat(1, regions, 1)
        parts = (one.split(self.widths, -1) for one in (low, high, tuning[0], pulls))
        units = [Units(*each) for each in zip(*parts, strict=True)] if self.widths else []
        line = line_below(self.differences.repeat(1, regions, 1), self.layers, units)
        with torch.no_grad():
            paths = self.lattices.cheapest(self._costs(line.weights))
            inputs = self._through_layers(paths)
            looseness = _looseness(line, units, inputs) if units else signs
        slack = torch.stack([one.slack for one in self.problems]).repeat(1, regions)
        slack = slack + 2 * (pulls.abs() * errors).sum(-1)
        bounds = (line.weights * inputs[0]).sum(-1) + line.constant - slack
        return bounds.nan_to_num(-UNBOUNDED, -UNBOUNDED, -UNBOUNDED), looseness

    @cached_property
    def _pull_scales(self) -> Tensor:
        weights, scales = self.differences, [self.differences[..., :0]]
        for layer in reversed(self.layers):
            weights = weights @ layer.weight
            scales.append(PULL_SCALE * weights.abs().sum(-1, keepdim=True).expand_as(weights))
        return torch.cat(scales[::-1], -1)

    def _costs(self, weights: Tensor) -> Tensor:
        each = zip(self.problems, weights, strict=True)
        return torch.cat([problem.table.rows @ its.T for problem, its in each])

    def _through_layers(self, paths: Paths) -> list[Tensor]:
        """Each layer's output at these candidates. Each problem keeps the strongest."""
        sums, first_edge, firsts = [], 0, self.lattices.first_windows[1:].tolist()
        for problem, edges in zip(self.problems, paths.edges.tensor_split(firsts), strict=True):
            sums.append(embedding_bag(edges.T - first_edge, problem.table.rows, mode="sum"))
            first_edge += len(problem.table.rows)
        outputs = [self.constants + torch.stack(sums)]
        for layer in self.layers:
            outputs.append(linear(outputs[-1].relu(), *layer))
        logits = outputs[-1].cpu().numpy().astype(np.float64)
        margins = np.nan_to_num(self._margins(logits, logits), nan=UNBOUNDED)
        choices = np.split(paths.choices.cpu().numpy(), firsts)
        for problem, its, found in zip(self.problems, choices, margins, strict=True):
            # Several bounds may be attained by one candidate, which then has one margin.
            problem.tried += len({*found.tolist()}) * (problem.least_margin >= 0)
            if found[column := found.argmin()] < problem.least_margin:
                problem.least_margin = float(found[column])
                problem.strongest = its[problem.lattice.width - 1 :, column]
        return outputs

    def _margins_within(self, bounds: Floats) -> Floats:
        """From bounds on the differences, (examples, regions, differences)."""
        shape = (*bounds.shape[:2], self.classes)
        scores = {side: np.full(shape, -side * UNBOUNDED) for side in (1, -1)}
        sides = self.goal.sides
        for side, its in zip(sides, np.split(bounds, len(sides), axis=2), strict=True):
            np.put_along_axis(scores[side], self.others[:, None], side * its, axis=2)
        for each in scores.values():
            each[np.arange(len(each)), :, self.pivots] = 0
        return self._margins(scores[1], scores[-1])

    def _margins(self, low: Floats, high: Floats) -> Floats:
        margins = np.empty(low.shape[:2])
        for label in np.unique(self.labels).tolist():
            rows = self.labels == label
            margins[rows] = self.goal.margin(low[rows], high[rows], label)
        return margins

    def _loosest(self, gaps: Tensor, bounds: Tensor) -> list[list[int | None]]:
        """The lower a difference's bound, the more its gaps count."""
        gaps = (gaps * (-bounds).softmax(-1)[..., None]).sum(2)
        # In front, a stand-in for no unit, which any loose one beats.
        units = torch.cat([gaps.new_zeros(*gaps.shape[:2], 1), gaps.nan_to_num()], -1).argmax(-1)
        return [[unit - 1 if unit else None for unit in row] for row in units.tolist()]


def _looseness(line: Line, units: Sequence[Units], inputs: Sequence[Tensor]) -> Tensor:
    """How far each unit's line is from its ReLU at the candidate, and a little of its worst."""
    gaps = []
    for relus, weights, at in zip(units, line.on_outputs, inputs, strict=False):
        above, heights = relus.chords()
        lines = torch.where(weights >= 0, relus.slopes * at, above * at + heights)
        gaps.append(relus.is_loose * weights.abs() * ((lines - at.relu()).abs() + heights / 10))
    return torch.cat(gaps, -1)
