"""A search that makes the most of few queries: each one changes many words."""

from contextlib import suppress
from copy import deepcopy

import numpy as np
from numpy.random import Generator

from bench import Attack, Candidates, Evaluation, Fools, Scores, Steps, Target

from .climb import NOTABLE, Array, Climb, Ended, Moves, passes_for
from .fewest import Fewest
from .frugal import JOINED
from .gradient import GradientAscent
from .random_swaps import RandomSwaps
from .sampling import heaviest
from .surrogate import Surrogate

# A round has an eighth of the queries so far, within these.
SMALLEST_ROUND, LARGEST_ROUND = 4, 32
# It gives up after as many queries without a gain as there are options, or these if that is more.
LEAST_PATIENCE = 128
# The queries without a gain after which a success is short enough.
SHORTENING_PATIENCE = 48
# The odds that stand for a probability of 1.
SURE = 40.0


class Broad(Attack):
    """Change all words at once, learn from each answer which changes hurt, and shorten last."""

    version = 1
    takes_shortcuts = True

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(lambda target, rng: _Attempts(evaluation, target, rng).search())


class _Attempts:
    def __init__(self, evaluation: Evaluation, target: Target, rng: Generator) -> None:
        self.evaluation, self.target, self.rng = evaluation, target, rng
        self.surrogate = Surrogate(target, rng)
        self.strongest, self.least_odds = target.original, np.inf
        #: The shortest so far.
        self.success: Candidates | None = None
        self.has_varied = False
        self._tried: set[bytes] = set()

    def search(self) -> Steps:
        target, evaluation = self.target, self.evaluation
        blind = RandomSwaps(RandomSwaps.Settings()).search(target, deepcopy(self.rng))
        changed = self.rng.integers(1, target.sizes, (SMALLEST_ROUND, len(target.sizes)))
        first = target.trimmed(changed, self.rng.random(changed.shape))
        yield from self._try(np.vstack([first, target.original]))
        if self.success is None and not self.has_varied:  # The model gives only labels.
            yield from self._try((yield from blind)[None])
        if self.success is None and evaluation.guide.gradients_at:
            yield from self._try((yield from self._by_gradients())[None])
        yield from self._find()
        if self.success is None:
            return self.strongest
        if not evaluation.guide.deterministic:  # A success could not be shown again.
            return self.success
        yield from self._shorten()
        if self._swaps > 1:
            left = evaluation.queries_left(target)
            left = left and left - len(self._tried)
            few = Fewest(Fewest.Settings()).search(target, self.rng, evaluation.guide, left)
            yield from self._try((yield from few)[None])
        return self.success

    @property
    def _swaps(self) -> int:
        """Of the success; without one, more than any may have."""
        success = self.success
        return self.target.max_swaps + 1 if success is None else int(np.count_nonzero(success))

    def _by_gradients(self) -> Steps:
        target, guide = self.target, self.evaluation.guide
        if guide.gradients_at == "mixtures":
            ascent = GradientAscent(GradientAscent.Settings(restarts=1))
            return (yield from ascent.search(target, self.rng, relaxes=True))
        climb = Climb(target, self.rng, passes_for(guide, target), has_gradients=True)
        with suppress(Ended):
            while (yield from climb.leap(JOINED)):
                pass
        return climb.strongest

    def _find(self) -> Moves:
        idle, options = 0, int(self.target.sizes.sum())
        while self.success is None and idle < max(
            LEAST_PATIENCE, options if self.has_varied else 0
        ):
            before = self.least_odds
            effects = self._effects()
            drawn = heaviest(self.target, -effects).astype(self.strongest.dtype)
            # Once the guesses settle, what no sum explains is found beside the strongest text.
            is_old = np.array([one.tobytes() in self._tried for one in drawn])
            is_old[-1] = self.has_varied
            drawn[is_old] = self._neighbours(effects[is_old])
            yield from self._try(drawn)
            has_gained = self.least_odds < before - NOTABLE * abs(before)
            idle = 0 if has_gained else idle + len(effects)

    def _neighbours(self, effects: Array) -> Candidates:
        """Of the strongest candidate: each undoes one swap, or makes the likeliest other there."""
        target, rng, rows = self.target, self.rng, np.arange(len(effects))
        at = rng.integers(len(target.positions), size=len(rows))
        own = np.where(target.is_option[at], effects[rows, at], np.inf)
        own[:, 0] = np.where(rng.random(len(rows)) < 0.5, -np.inf, np.finfo(own.dtype).max)
        own[rows, self.strongest[at]] = np.inf
        near = np.tile(self.strongest, (len(rows), 1))
        near[rows, at] = own.argmin(1)
        return target.trimmed(near, rng.random(near.shape))

    def _shorten(self) -> Moves:
        idle = 0
        while (before := self._swaps) > 1 and idle < SHORTENING_PATIENCE:
            assert self.success is not None
            effects = np.where(self.target.is_option, self._effects(), np.inf)
            choices = effects.argmin(-1)
            # Half of the round only undoes swaps of the success, which needs no scores to go well.
            choices[1::2] = self.success
            harm = np.take_along_axis(effects, choices[..., None], -1)[..., 0]
            choices = self.target.without_overlaps(choices, harm)
            rank = np.where(choices != 0, harm, np.inf).argsort(1, kind="stable").argsort(1)
            sizes = (before * (1 - 0.75 * self.rng.random(len(effects)) ** 2)).clip(1, before - 1)
            yield from self._try(np.where(rank < sizes.astype(int)[:, None], choices, 0))
            idle = 0 if self._swaps < before else idle + len(effects)

    def _effects(self) -> Array:
        size = int(np.clip(len(self._tried) // 8, SMALLEST_ROUND, LARGEST_ROUND))
        boldness = np.linspace(0, 1, size)
        return self.surrogate.effects(boldness if self.has_varied else np.ones(size))

    def _try(self, candidates: Candidates) -> Moves:
        target = self.target
        new = {one.tobytes(): one for one in candidates.astype(target.original.dtype)}
        new = {key: one for key, one in new.items() if key not in self._tried}
        if not new:
            return
        self._tried.update(new)
        scores = yield Scores(candidates := np.array(list(new.values())))
        odds = np.nan_to_num(target.log_odds(scores), posinf=SURE, neginf=-SURE)
        self.surrogate.learn(candidates, odds)
        self.has_varied |= len({*odds.tolist(), self.least_odds} - {np.inf}) > 1
        if odds.min() < self.least_odds:
            self.strongest, self.least_odds = candidates[odds.argmin()], odds.min()
        flipped = candidates[target.margin(scores) <= 0]
        for candidate in sorted(flipped, key=np.count_nonzero):
            if np.count_nonzero(candidate) < self._swaps and (yield Fools(candidate)):
                self.success = candidate
