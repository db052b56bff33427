"""The rounds of `auto` that look for fewer edits, where a short search has fooled the model."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from bench import Attack, Evaluation, Fools, Gradient, Steps, Target

from .climb import Climb, Ended, Moves
from .fewest import MOST_EDITS, Fewest
from .lexicon import bisected, guessed_harms, suits_a_lexicon
from .tricks import with_shorter_options

#: For a fresh search from the original text, where `fewest` would cost too much.
FRESH_PASSES = 16


def wants_the_fewest(evaluation: Evaluation) -> bool:
    """Whether the figures depend on the shortest success, and single edits are worth trying."""
    threat = evaluation.threat
    return threat.edits_first or bool(threat.members_with_tricks and threat.max_swaps is not None)


class Bisect(Attack):
    """Keep the most harmful swaps, in a few passes."""

    version = 1
    continues, prunes = True, False

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(partial(self.search, evaluation))

    def search(self, evaluation: Evaluation, target: Target, rng: Generator) -> Steps:
        success = yield from with_shorter_options(target, evaluation.start(target))
        return (yield from bisected(target, success, (yield from _harms(evaluation, target, rng))))


class Shortest(Bisect):
    """Search anew for a few edits. Then the engine undoes each swap that is not needed."""

    prunes = takes_shortcuts = True

    def search(self, evaluation: Evaluation, target: Target, rng: Generator) -> Steps:
        success = evaluation.start(target)
        most = min(MOST_EDITS, int(np.count_nonzero(success)) - 1)
        if not most:
            return success
        fewer = replace(target, max_swaps=most)
        if wants_the_fewest(evaluation):
            found = yield from Fewest(Fewest.Settings()).search(fewer, rng, evaluation.guide, None)
        else:
            climb = Climb(fewer, rng, FRESH_PASSES, has_gradients=False)
            climb.effects = yield from _harms(evaluation, target, rng)
            with suppress(Ended):
                yield from climb.descend(patience=1)
            found = climb.strongest
        return found if (yield Fools(found)) else success


def _harms(evaluation: Evaluation, target: Target, rng: Generator) -> Moves:
    """A guess at how each option changes the odds of the original text."""
    guess = guessed_harms(evaluation, target, rng)
    is_blind = not (suits_a_lexicon(evaluation, target) or evaluation.threat.members_with_tricks)
    if is_blind and evaluation.guide.gradients_at:
        at_the_original = np.zeros_like(guess)
        at_the_original[:, 0] = 1
        (slopes,) = yield Gradient(at_the_original[None])
        return np.where(target.is_option, slopes - slopes[:, :1], np.inf)
    return guess
