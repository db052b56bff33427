"""A black-box search for costly models."""

from contextlib import suppress

import numpy as np
from numpy.random import Generator

from bench import Attack, Evaluation, Scores, Steps, Target

from .climb import Climb, Ended, passes_for


class Lazy(Attack):
    """Few queries without gradients: salient words first, then rescore only what looks best."""

    version = 1
    takes_shortcuts = True

    def run(self, evaluation: Evaluation) -> None:
        def search(target: Target, rng: Generator) -> Steps:
            climb = Climb(target, rng, passes_for(evaluation.guide, target), has_gradients=False)
            order, queries = rng.permutation(len(target.positions)), evaluation.queries_left(target)
            # Under a tight limit, every query goes to a real candidate.
            if len(order) > 1 and (queries is None or queries > 3 * len(order)):
                order = np.argsort(target.log_odds((yield Scores(target.blanks()))), kind="stable")
            with suppress(Ended):
                yield from climb.sweep(order)
                yield from climb.descend(patience=2)
                yield from climb.persist()
            return climb.strongest

        evaluation.search(search)
