"""A white-box search for costly models."""

from contextlib import suppress
from functools import partial

from numpy.random import Generator
from pydantic import Field

import bench
from bench import Attack, Evaluation, Steps, Target, Victim

from .climb import Climb, Ended, passes_for

#: A leap tries so many of the gradient's best changes at once.
JOINED = (2, 4, 8)


class Frugal(Attack):
    """Few passes through a transformer: follow the gradient by several swaps at a time."""

    class Settings(bench.Settings):
        leaps: int = Field(2, ge=1)
        """Gradients at most, each followed by up to three candidates."""
        persist: bool = False
        """Go on with single swaps and mutations, for longer the nearer the boundary is."""

    version = 1
    needs = frozenset({"gradients"})
    takes_shortcuts = True
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        if evaluation.guide.gradients_at is None:
            raise bench.InputError("This model gives no gradients. Use --attack lazy or auto.")
        evaluation.search(partial(self.search, guide=evaluation.guide))

    def search(self, target: Target, rng: Generator, guide: Victim) -> Steps:
        climb = Climb(target, rng, passes_for(guide, target), has_gradients=True)
        with suppress(Ended):
            for _ in range(self.settings.leaps):
                if not (yield from climb.leap(JOINED)):
                    break
            if self.settings.persist:
                yield from climb.descend(patience=2)
                # Every option is scored once, so a gradient that misleads hides nothing.
                yield from climb.sweep(rng.permutation(len(target.positions)))
                yield from climb.descend(patience=1)
                yield from climb.persist()
        return climb.strongest
