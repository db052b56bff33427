"""Probability Weighted Word Saliency (Ren et al., 2019, ACL P19-1103)."""

from fractions import Fraction

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Fools, Scores, Search, Steps, Target


class Pwws(Search):
    """Greedy: swap words in the order of their saliency times their best substitute's harm."""

    class Settings(bench.Settings):
        max_share: float = Field(0.15, gt=0, le=1)
        """Stop after swapping this share of the tokens, rounded down, but at least one."""

    settings: Settings

    def search(self, target: Target, rng: Generator) -> Steps:
        positions = np.arange(len(target.positions))
        swaps = target.substitutions(target.original, positions)
        (original,) = yield Scores(target.original[None])
        # Swaps before blanks, so that a tight --max-queries is spent on real candidates.
        swapped = yield Scores(swaps)
        blanked = yield Scores(target.blanks())

        # A fall in the true class's probability, as a rise in the others': exact even near 1.
        error = np.exp(target.log_error(original))
        saliency = np.exp(target.log_error(blanked)) - error
        odds = target.log_odds(swapped)
        best = target.least_of_each(odds, swaps.positions)
        harm = np.exp(target.log_error(swapped[best])) - error
        priority = np.exp(saliency) / np.exp(saliency).sum() * harm
        order = np.lexsort((odds[best], -priority))

        share = int(Fraction(str(self.settings.max_share)) * len(target.tokens))
        candidate = strongest = target.original
        least_margin = np.inf
        for position in order[: min(max(1, share), target.max_swaps)]:
            candidate = candidate.copy()
            candidate[position] = swaps.choices[best[position]]
            (score,) = yield Scores(candidate[None])
            margin = float(target.margin(score))
            if margin <= 0 and (yield Fools(candidate)):
                return candidate
            if margin < least_margin:
                strongest, least_margin = candidate, margin
        return strongest
