"""A white-box attack: ascent on mixtures of each position's options, then single swaps."""

from functools import partial

import numpy as np
from numpy.random import Generator
from pydantic import Field
from scipy.special import softmax

import bench
from bench import Attack, Candidates, Evaluation, Fools, Gradient, Scores, Steps, Target

from .climb import Array
from .sampling import heaviest, random_candidates

BISECTIONS = 20


class GradientAscent(Attack):
    """Ascend the loss over mixtures of options, round, and improve by single swaps."""

    class Settings(bench.Settings):
        restarts: int = Field(3, ge=1, le=1000)
        """Searches of an example; the first starts from even mixtures, the others at random."""
        steps: int = Field(8, ge=0)
        """Steps of each ascent. A transformer has no mixtures, and takes none."""
        step_size: float = Field(1.5, gt=0, le=1e3)
        """How far a step moves the logits of a position's weights."""
        proposals: int = Field(24, ge=1)
        """Swaps that the gradient proposes at a time, each then scored exactly."""
        rounds: int = Field(30, ge=1)
        """Rounds of proposals at most, after each ascent."""

    version = 1
    needs = frozenset({"gradients"})
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        if evaluation.guide.gradients_at is None:
            raise bench.InputError("This model gives no gradients. Use --attack auto.")
        evaluation.search(partial(self.search, relaxes=evaluation.guide.gradients_at == "mixtures"))

    def search(self, target: Target, rng: Generator, relaxes: bool) -> Steps:
        strongest, least_margin, seen = target.original, np.inf, set()
        for restart in range(self.settings.restarts):
            if relaxes:
                start = yield from self.ascend(target, rng, spread=2.0 if restart else 0.0)
            else:
                start = random_candidates(target, 1, rng)[0] if restart else target.original
            if start.tobytes() in seen:
                continue
            seen.add(start.tobytes())
            candidate = yield from self.improve(target, start)
            if (yield Fools(candidate)):
                return candidate
            (margin,) = target.margin((yield Scores(candidate[None])))
            if margin < least_margin:
                strongest, least_margin = candidate, margin
        return strongest

    def ascend(self, target: Target, rng: Generator, spread: float) -> Steps:
        """Exponentiated gradient steps, and then each position's heaviest option."""
        logits = np.where(
            target.is_option, spread * rng.normal(size=target.is_option.shape), -np.inf
        )
        for _ in range(self.settings.steps):
            (slopes,) = yield Gradient(within_limit(target, logits)[None])
            slopes = np.where(target.is_option, slopes - slopes[:, :1], 0)
            # Without a limit every position may move alike. Under one, they compete for the swaps.
            axis = 1 if target.max_swaps == len(target.positions) else None
            reach = np.ptp(slopes, axis=axis, keepdims=True)
            logits -= self.settings.step_size * slopes / np.where(reach > 0, reach, 1)
        return heaviest(target, logits).astype(target.original.dtype)

    def improve(self, target: Target, candidate: Candidates) -> Steps:
        """Take the best of the proposed changes while that lowers the log-odds."""
        (odds,) = target.log_odds((yield Scores(candidate[None])))
        for _ in range(self.settings.rounds):
            if (yield Fools(candidate)):
                break
            one_hot = np.arange(target.is_option.shape[1]) == candidate[:, None]
            (slopes,) = yield Gradient(one_hot[None].astype(np.float64))
            trials = proposals(target, candidate, slopes, self.settings.proposals)
            found = target.log_odds((yield Scores(trials)))
            if found.min() >= odds:
                break
            candidate, odds = trials[found.argmin()], found.min()
        return candidate


def within_limit(target: Target, logits: Array) -> Array:
    """The weights, leaning to the original words until at most `max_swaps` is off them."""

    def weights(lean: float) -> Array:
        return np.asarray(softmax(logits + lean * (np.arange(logits.shape[1]) == 0), axis=1))

    low, high = 0.0, 0.0
    if (1 - weights(0)[:, 0]).sum() > target.max_swaps:
        high = float(np.ptp(logits[target.is_option]) + np.log(target.sizes.sum()))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_over = (1 - weights(middle)[:, 0]).sum() > target.max_swaps
            low, high = (middle, high) if is_over else (low, middle)
    return weights(high)


def proposals(target: Target, candidate: Candidates, slopes: Array, count: int) -> Candidates:
    """The single changes that hurt most to first order, and the best two, four, ... together."""
    every = np.arange(len(candidate))
    change = np.where(target.is_option, slopes - slopes[every, candidate][:, None], np.inf)
    change[every, candidate] = np.inf
    ranked = change.argsort(axis=None, kind="stable")[: min(count, int((target.sizes - 1).sum()))]
    positions, choices = np.unravel_index(ranked, change.shape)
    trials = np.tile(candidate, (len(ranked), 1))
    trials[np.arange(len(ranked)), positions] = choices

    harmful = change.min(1).argsort(kind="stable")[: np.count_nonzero(change.min(1) < 0)]
    together = np.tile(candidate, (max(0, len(harmful).bit_length() - 1), 1))
    for power, trial in enumerate(together, 1):
        trial[harmful[: 2**power]] = change.argmin(1)[harmful[: 2**power]]
    trials = np.vstack([trials, together])
    # Over the limit, the old swaps that do least give way to the new ones.
    return target.trimmed(trials, np.where(trials != candidate, -np.inf, -change[:, 0]))
