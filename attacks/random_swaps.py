"""The baseline that every search should beat."""

from numpy.random import Generator
from pydantic import Field

import bench
from bench import Candidates, Fools, Scores, Search, Steps, Target

from .sampling import random_candidates

AT_ONCE = 64


class RandomSwaps(Search):
    """Try random candidates, and learn nothing from them."""

    class Settings(bench.Settings):
        tries: int = Field(128, ge=1)
        """Candidates for each example."""

    version = 1
    follows_scores = False
    settings: Settings

    def search(self, target: Target, rng: Generator) -> Steps:
        strongest: Candidates = target.original
        least_margin = float("inf")
        for done in range(0, self.settings.tries, AT_ONCE):
            candidates = random_candidates(target, min(AT_ONCE, self.settings.tries - done), rng)
            margins = target.margin((yield Scores(candidates)))
            if margins.min() < least_margin:
                strongest, least_margin = candidates[margins.argmin()], margins.min()
                if (yield Fools(strongest)):
                    break
        return strongest
