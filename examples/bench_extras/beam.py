"""An attack."""

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench


class Beam(bench.Search):
    """Beam search: keep the few most harmful candidates, and give each one more swap."""

    class Settings(bench.Settings):
        width: int = Field(3, ge=1)
        """Candidates that are kept."""

    def search(self, target: bench.Target, rng: Generator) -> bench.Steps:
        beam = target.original[None]
        strongest, least_margin = target.original, np.inf
        for _ in range(target.max_swaps):
            candidates = bench.Edits.joined(*map(target.single_swaps, beam))
            margins = target.margin((yield bench.Scores(candidates)))
            beam = candidates[margins.argsort(kind="stable")[: self.settings.width]]
            if margins.min() < least_margin:
                strongest, least_margin = beam[0], margins.min()
                if (yield bench.Fools(strongest)):
                    break
        return strongest
