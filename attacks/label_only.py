"""A search that reads only the predicted label."""

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Candidates, Fools, Scores, Search, Steps, Target

from .sampling import heaviest, random_candidates

BLANK = -1
# The blanked share moves towards where this share of trials flips: there a label tells most.
AIM, PACE, MOST_BLANKED = 0.4, 0.6, 0.9
# Of each round, the trials that are real candidates.
REAL_SHARE = 0.25


class LabelOnly(Search):
    """Blank words until labels flip, learn which swaps go with the flips, and try those."""

    class Settings(bench.Settings):
        rounds: int = Field(30, ge=1)
        """Rounds of trials, after all single swaps."""
        trials: int = Field(128, ge=4, le=100_000)
        """Texts in a round."""
        only_without_scores: bool = False
        """Give up at once if the model's scores tell more than its labels."""

    version = 1
    follows_scores = False
    settings: Settings

    def search(self, target: Target, rng: Generator) -> Steps:
        settings, singles = self.settings, target.single_swaps(target.original)
        scores = yield Scores(singles)
        flips = target.is_wrong(scores)
        if flips.any() and (yield Fools(singles[flips.argmax()])):
            return singles[flips.argmax()]
        if settings.only_without_scores and len(np.unique(target.margin(scores[~flips]))) > 1:
            return target.original

        # How much more often than their round the trials with each option have flipped.
        harm, blanked = np.zeros(target.is_option.shape), 0.0
        real, positions = int(REAL_SHARE * settings.trials), np.arange(len(target.positions))
        for _ in range(settings.rounds):
            trials: Candidates = random_candidates(target, settings.trials, rng)
            if harm.any():
                trials = heaviest(target, harm + rng.gumbel(size=(settings.trials, *harm.shape)))
                trials[0] = heaviest(target, harm)
            shown = trials.copy()
            shown[real:][rng.random(shown[real:].shape) < blanked] = BLANK
            flips = target.is_wrong((yield Scores(shown)))
            for flipped in shown[flips & (shown != BLANK).all(1)][:1]:
                if (yield Fools(flipped)):
                    return flipped  # type: ignore[no-any-return]
            shown, flips = shown[real:], flips[real:]
            surprise = (flips - flips.mean()) / max(1, np.sqrt(flips.sum() * (1 - flips.mean())))
            np.add.at(harm, (positions, shown.clip(min=0)), surprise[:, None] * (shown != BLANK))
            blanked = float(np.clip(blanked + PACE * (AIM - flips.mean()), 0, MOST_BLANKED))
        return heaviest(target, harm)
