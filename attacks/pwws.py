"""Probability Weighted Word Saliency (Ren et al., 2019, ACL P19-1103)."""

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Edits, Fools, Scores, Search, Steps, Target

STEPS_AT_ONCE = 8


class Pwws(Search):
    """Greedy: swap words in the order of their saliency times their best substitute's harm."""

    class Settings(bench.Settings):
        max_share: float = Field(0.15, gt=0, le=1)
        """Stop after swapping this share of the tokens, rounded down, but at least one."""

    version = 1
    settings: Settings

    def search(self, target: Target, rng: Generator) -> Steps:
        positions = np.arange(len(target.positions))
        swaps = target.substitutions(target.original, positions)
        # Swaps before blanks, so that a tight --max-queries is spent on real candidates.
        scores = yield Scores(Edits.joined(target.original[None], swaps, target.blanks()))
        original, swapped, blanked = scores[0], scores[1 : 1 + len(swaps)], scores[1 + len(swaps) :]

        # A fall in the true class's probability, as a rise in the others': exact even near 1.
        error = np.exp(target.log_error(original))
        saliency = np.exp(target.log_error(blanked)) - error
        odds = target.log_odds(swapped)
        best = target.least_of_each(odds, swaps.positions)
        harm = np.exp(target.log_error(swapped[best])) - error
        priority = np.exp(saliency) / np.exp(saliency).sum() * harm
        order = np.lexsort((odds[best], -priority))

        share = int(len(target.tokens) * self.settings.max_share + 1e-9)
        order = order[target.without_overlaps(np.ones_like(order), order.argsort())[order] > 0]
        order = order[: min(max(1, share), target.max_swaps)]
        # Row n has the first n + 1 swaps.
        steps = np.zeros((len(order), len(positions)), dtype=target.original.dtype)
        steps[:, order] = np.tri(len(order), dtype=steps.dtype) * swaps.choices[best[order]]
        margins = np.empty(0)
        while (done := len(margins)) < len(steps):
            # A few at once, which costs few spare queries and saves most rounds.
            scores = yield Scores(steps[done : done + max(STEPS_AT_ONCE, done)])
            margins = np.concatenate([margins, target.margin(scores)])
            for step in done + np.flatnonzero(margins[done:] <= 0):
                if (yield Fools(steps[step])):
                    return steps[step]  # type: ignore[no-any-return]
        return steps[margins.argmin()]  # type: ignore[no-any-return]
