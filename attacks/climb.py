"""What the searches for costly models share: a climb on one example, which counts each pass."""

from collections.abc import Generator as Generating
from itertools import count
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bench import Candidates, Fools, Gradient, Scores, Target, Victim

Array = NDArray[np.floating[Any]]
Moves = Generating[Any, Any, Any]

# The multiply-adds that a stubborn example may take: 1,000 passes of a sentence through DistilBERT.
WORK = 1e12
FEWEST_PASSES, MOST_PASSES = 400, 3000
GRADIENT_PASSES = 2
FEWEST_SWEPT = 4
# A step scores this many changes, at most two of them at one position.
PROPOSALS, AT_A_POSITION = 6, 2
# Of the odds: a smaller fall is no progress.
NOTABLE = 0.02
# The passes come to about so many generations, each of new candidates out of more that are drawn.
GENERATIONS, DRAWN_FOR_EACH, GENERATIONS_A_STEP = 128, 4, 4
# The share of the positions that a mutant draws anew. It grows while too few mutants are new.
MUTATED, HEATING = 0.35, 1.3
# Of its passes: what an example gets however far it is from the boundary.
LEAST_PATIENCE = 1 / 16


class Ended(Exception):
    """The model is fooled, or the passes are spent."""


def affordable_passes(victim: Victim, target: Target) -> float:
    return min(WORK / max(1, victim.multiply_adds * victim.read_of(target)), MOST_PASSES)


def passes_for(victim: Victim, target: Target) -> int:
    """More, the cheaper a pass is, and enough to try every option. No clock enters it."""
    return int(max(affordable_passes(victim, target), FEWEST_PASSES, 2 * target.sizes.sum()))


class Climb:
    """Moves from candidate to candidate, to lower the odds against the goal."""

    def __init__(self, target: Target, rng: Generator, passes: int, has_gradients: bool) -> None:
        self.target, self.rng, self.passes, self.has_gradients = target, rng, passes, has_gradients
        self.at, self.odds = target.original, np.inf
        self.strongest, self.least_margin = target.original, np.inf
        self.spent, self.has_fooled = 0, False
        #: How each option changed the odds against the original word, when it was last scored.
        self.effects = np.where(target.is_option, 0.0, np.inf)
        #: The changes that a step has scored alone.
        self._tried = np.zeros_like(target.is_option)
        self._known: set[bytes] = set()
        self._slopes: dict[bytes, Array] = {}

    def score(self, trials: Candidates) -> Moves:
        """Their odds. It moves to the best, if that is a gain."""
        if self.spent >= self.passes:
            raise Ended
        trials = trials.astype(self.at.dtype)
        scores = yield Scores(trials)
        odds, margins = self.target.log_odds(scores), self.target.margin(scores)
        fresh = {trial.tobytes() for trial in trials} - self._known
        self._known |= fresh
        self.spent += len(fresh)
        if margins.min() <= self.least_margin:
            self.strongest, self.least_margin = trials[margins.argmin()], margins.min()
            self.has_fooled = yield Fools(self.strongest)
            if self.has_fooled:
                raise Ended
        if odds.min() < self.odds:
            self.at, self.odds = trials[odds.argmin()], odds.min()
        return odds

    def expected(self) -> Moves:
        """How each option should change the odds from here: by the gradient, or as it last did."""
        if not self.has_gradients:
            return self._against_here(self.effects)
        if (key := self.at.tobytes()) not in self._slopes:
            one_hot = np.arange(self.effects.shape[1]) == self.at[:, None]
            (slopes,) = yield Gradient(one_hot[None].astype(np.float64))
            self._slopes, self.spent = {key: slopes}, self.spent + GRADIENT_PASSES
        return self._against_here(self._slopes[key])

    def leap(self, sizes: tuple[int, ...]) -> Moves:
        """Makes so many of the best-looking changes at once. Says whether it gained."""
        changes, before = (yield from self.expected()), self.odds
        best = changes.min(1)
        ranked = best.argsort(kind="stable")[
            : min(np.count_nonzero(best < 0), self.target.max_swaps)
        ]
        choices = changes.argmin(1)[ranked]
        for trial in [self._changed(ranked[:n], choices[:n], changes[:, 0]) for n in sizes]:
            yield from self.score(trial[None])
        return self.odds < before

    def descend(self, patience: int) -> Moves:
        """Takes steps until so many have made no progress."""
        while patience:
            before = self.odds
            yield from self.step((yield from self.expected()))
            patience -= not self.odds < before - NOTABLE * abs(before)

    def sweep(self, positions: Candidates, share: float = 1) -> Moves:
        """Gives each of them in turn its best option, out of a `share` that is drawn at random."""
        for position in positions[:, None]:
            worth = self._against_here(self.effects)[:, 0]
            options = np.arange(size := self.target.sizes[position[0]])
            if (count := max(FEWEST_SWEPT, int(share * size))) < size:
                options = np.append(0, self.rng.permutation(options[1:])[: count - 1])
            trials = [self._changed(position, option, worth) for option in options[:, None]]
            odds = yield from self.score(np.array(trials))
            self.effects[position[0], options] = odds - odds[0]

    def persist(self) -> Moves:
        """Mutates and descends, for longer the nearer it has come to the boundary."""
        target = self.target
        if prod(sizes := target.sizes.tolist()) <= LEAST_PATIENCE * self.passes:
            every = np.indices(sizes).reshape(len(sizes), -1).T
            yield from self.score(every[np.count_nonzero(every, axis=1) <= target.max_swaps])
            return
        (whole,) = target.margin((yield Scores(target.original[None])))
        idle, heat, size = 0, 1.0, max(8, self.passes // GENERATIONS)
        for generation in count(1):
            # A share of the way, so that the scale of the logits does not matter.
            gone = np.clip(1 - self.least_margin / whole, 0, 1) if whole > 0 else 1
            if idle >= self.passes * max(gone**3, LEAST_PATIENCE):
                return
            before, drawn = self.least_margin, self._mutants(DRAWN_FOR_EACH * size, heat)
            new = {key: one for one in drawn if (key := one.tobytes()) not in self._known}
            heat *= HEATING if len(new) < size else 1
            if new:
                yield from self.score(np.array(list(new.values())[:size]))
            if not generation % GENERATIONS_A_STEP:
                yield from self.descend(1)
            has_gained = self.least_margin < before - NOTABLE * abs(whole)
            idle, heat = (0, 1.0) if has_gained else (idle + size, heat)

    def step(self, changes: Array, most: int = PROPOSALS, fresh: bool = False) -> Moves:
        """Scores the new candidates that look best, and then the helpful changes together.

        With `fresh`, no change that an earlier step has tried. Says whether any was left.
        """
        worth, base, odds = changes[:, 0], self.at, self.odds
        trials: dict[tuple[int, int], Candidates] = {}
        taken = np.zeros(len(base), dtype=np.int64)
        for flat in changes.argsort(axis=None, kind="stable")[: self.target.sizes.sum()].tolist():
            position, choice = divmod(flat, changes.shape[1])
            is_stale = fresh and (self._tried[position, choice] or choice == base[position])
            if taken[position] < AT_A_POSITION and len(trials) < most and not is_stale:
                trial = self._changed(np.array([position]), np.array([choice]), worth)
                if trial.tobytes() not in self._known:
                    trials[position, choice] = trial
                    taken[position] += 1
        if not trials:
            return False
        found = yield from self.score(np.array(list(trials.values())))
        positions, choices = np.array(list(trials)).T
        self._tried[positions, choices] = True
        self.effects[positions, choices] = self.effects[positions, base[positions]] + found - odds
        helpful = found.argsort(kind="stable")[: np.count_nonzero(found < odds)]
        each = helpful[np.unique(positions[helpful], return_index=True)[1]]
        if len(each) > 1:
            yield from self.score(self._changed(positions[each], choices[each], worth)[None])
        return True

    def _mutants(self, size: int, heat: float) -> Candidates:
        """Options that hurt before are drawn more often."""
        changes, rng = self._against_here(self.effects), self.rng
        usual = np.median(np.abs(changes[self.target.is_option])) or 1
        drawn = (rng.gumbel(size=(size, *changes.shape)) - changes / (heat * usual)).argmax(-1)
        is_drawn = rng.random(drawn.shape) < heat * max(MUTATED, 3 / len(self.at))
        mutants = np.where(is_drawn, drawn, self.at).astype(self.at.dtype)
        return self.target.trimmed(mutants, rng.random(mutants.shape))

    def _against_here(self, effects: Array) -> Array:
        own = np.take_along_axis(effects, self.at[:, None].astype(np.int64), 1)
        return np.where(self.target.is_option, effects - own, np.inf)

    def _changed(self, positions: Candidates, choices: Candidates, worth: Array) -> Candidates:
        """Here, with these changes. Old swaps give way to them, those of least `worth` first."""
        trial = self.at.copy()
        trial[positions] = choices
        rank = -worth
        rank[positions] = -np.inf
        return self.target.trimmed(trial, rank)
