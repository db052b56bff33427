"""What a person would try first: one trick on the whole text."""

from functools import partial

import numpy as np
from numpy.random import Generator

import bench
from bench import Attack, Candidates, Evaluation, Steps, Target

from .climb import Climb, Ended, Moves, passes_for
from .fewest import COSTLY, Fewest

#: So many tricks are scored together: on a cheap model, and on a costly one.
AT_ONCE = {False: 8, True: 2}


class Tricks(Attack):
    """Try each of the threat's tricks on the whole text, then two at once, then place by place."""

    class Settings(bench.Settings):
        persist: bool = True
        """If no trick works, go on from the strongest with every option of each place."""

    version = 1
    takes_shortcuts = True
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(partial(self.search, evaluation=evaluation))

    def search(self, target: Target, rng: Generator, evaluation: Evaluation) -> Steps:
        guide, tricks = evaluation.guide, evaluation.threat.tricks(target.text)
        whole, is_costly = target.candidates_of(tricks), guide.multiply_adds > 0
        climb = Climb(target, rng, passes_for(guide, target), has_gradients=False)
        try:
            yield from _in_turn(climb, whole, AT_ONCE[is_costly])
            if climb.at.any():
                yield from _in_turn(climb, np.where(whole, whole, climb.at), AT_ONCE[is_costly])
            if self.settings.persist:
                yield from climb.sweep(rng.permutation(len(target.positions)))
                yield from climb.descend(patience=2)
                yield from climb.persist()
        except Ended:
            if climb.has_fooled and np.count_nonzero(climb.strongest) > 1 and not is_costly:
                # A trick changes every word. The engine keeps any shorter success that it sees.
                few = Fewest(Fewest.Settings(), COSTLY)
                yield from few.search(target, rng, guide, evaluation.queries_left(target))
        return climb.strongest


def _in_turn(climb: Climb, candidates: Candidates, at_once: int) -> Moves:
    for first in range(0, len(candidates), at_once):
        part = candidates[first : first + at_once]
        yield from climb.score(climb.target.trimmed(part, climb.rng.random(part.shape)))
