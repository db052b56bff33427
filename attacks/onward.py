"""The short searches of `auto` on a costly model. Each goes on from where the last one ended."""

from abc import abstractmethod
from contextlib import suppress
from functools import partial
from itertools import count, islice

from numpy.random import Generator

import bench
from bench import Attack, Evaluation, Steps, Target

from .climb import Climb, Ended, Moves, passes_for
from .lexicon import guessed_harms

CHANGES_A_STEP = 12


class Onward(Attack):
    version = 1
    continues, prunes = True, False

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(partial(self._search, evaluation))

    def _search(self, evaluation: Evaluation, target: Target, rng: Generator) -> Steps:
        guide = evaluation.guide
        climb = Climb(target, rng, passes_for(guide, target), guide.gradients_at is not None)
        with suppress(Ended):
            if (start := evaluation.start(target)).any():
                yield from climb.score(start[None])
            yield from self.moves(climb, evaluation)
        return climb.strongest

    @abstractmethod
    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves: ...


class Leaps(Onward):
    """Change many words at once: by the gradient, or at random where there is none."""

    class Settings(bench.Settings):
        leaps: int
        #: Of the positions, after each gradient.
        shares: tuple[float, ...]

    settings: Settings

    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves:
        sizes = (max(1, int(share * len(climb.at))) for share in self.settings.shares)
        distinct = tuple(dict.fromkeys(sizes))
        for _ in range(self.settings.leaps):
            climb.effects = climb.rng.random(climb.effects.shape)
            if not (yield from climb.leap(distinct)) and climb.has_gradients:
                return


class Descent(Onward):
    """Score the changes that look best, each only once, and keep those that help."""

    class Settings(bench.Settings):
        #: Each scores `CHANGES_A_STEP` changes. None for as many as try them all.
        steps: int | None

    takes_shortcuts = True
    settings: Settings

    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves:
        yield from climb.score(climb.at[None])
        climb.effects = guessed_harms(evaluation, climb.target, climb.rng)
        for _ in islice(count(), self.settings.steps):
            if not (yield from climb.step((yield from climb.expected()), CHANGES_A_STEP, True)):
                return
