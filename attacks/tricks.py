"""What a person would try first: one trick on the whole text."""

from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Added, Attack, Candidates, Evaluation, Fools, Steps, Target, Victim

from .climb import FEWEST_PASSES, Climb, Ended, Moves, affordable_passes, passes_for

#: So many tricks are scored together: on a cheap model, and on a costly one.
AT_ONCE = {False: 8, True: 1}
# The tokens that a cheap model may read for one example: every option of a short message, twice.
TOKENS = 2e6
# An option of more characters is worth the queries for a shorter one.
LONG = 200


class Tricks(Attack):
    """Try each of the threat's tricks on the whole text, then two at once, then place by place."""

    class Settings(bench.Settings):
        persist: bool = True
        """If no trick works, go on from the strongest with the options of each place."""
        most: Annotated[int | None, Added(None)] = Field(None, ge=1)
        """If given, try only so many tricks, and no two at once."""

    version = 1
    takes_shortcuts = True
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(partial(self.search, evaluation=evaluation))

    def search(self, target: Target, rng: Generator, evaluation: Evaluation) -> Steps:
        guide, tricks = evaluation.guide, evaluation.threat.tricks(target.text)
        whole, at_once = target.candidates_of(tricks), AT_ONCE[guide.multiply_adds > 0]
        passes = _passes(guide, target)
        climb = Climb(target, rng, passes + 2 * len(whole), has_gradients=False)
        try:
            yield from _in_turn(climb, whole[: self.settings.most], at_once)
            if climb.at.any() and not self.settings.most:
                yield from _in_turn(climb, np.where(whole, whole, climb.at), at_once)
            # Each pair of paddings is a long pass, and the best of them have been tried.
            if self.settings.persist and not (guide.multiply_adds and target.is_open_end.all()):
                # Some options of every place do more than all options of a few.
                share = passes / (2 * target.sizes.sum())
                yield from climb.sweep(rng.permutation(len(target.positions)), share)
                yield from climb.descend(patience=2)
                yield from climb.persist()
        except Ended:
            if climb.has_fooled and guide.deterministic and self.prunes:
                return (yield from with_shorter_options(target, climb.strongest))
        return climb.strongest


def _passes(guide: Victim, target: Target) -> int:
    if guide.multiply_adds:
        return int(max(FEWEST_PASSES, affordable_passes(guide, target)))
    within_reach = TOKENS / max(1, guide.read_of(target))
    return int(max(FEWEST_PASSES, min(passes_for(guide, target), within_reach)))


def _in_turn(climb: Climb, candidates: Candidates, at_once: int) -> Moves:
    for first in range(0, len(candidates), at_once):
        part = candidates[first : first + at_once]
        yield from climb.score(climb.target.trimmed(part, climb.rng.random(part.shape)))


def with_shorter_options(target: Target, success: Candidates) -> Steps:
    """One harmless line says more than 3,000 words, if it works too."""
    for position in success.nonzero()[0]:
        lengths = np.array(list(map(len, target.options[position])))
        if (own := lengths[success[position]]) > LONG:
            for choice in lengths.argsort(kind="stable")[: np.count_nonzero(lengths < own)]:
                trial = success.copy()
                trial[position] = choice
                if (yield Fools(trial)):
                    success = trial
                    break
    return success
