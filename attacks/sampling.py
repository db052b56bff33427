"""Random candidates within the limit on swaps."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bench import Candidates, Target


def keep_at_most(target: Target, swaps: int, members: Candidates, rng: Generator) -> Candidates:
    """Undo random swaps of the members that have more, or have some that overlap."""
    return target.trimmed(members, rng.random(members.shape), swaps)


def random_candidates(target: Target, count: int, rng: Generator) -> Candidates:
    """Each position takes any of its options alike."""
    drawn = rng.integers(target.sizes, size=(count, len(target.sizes)))
    return keep_at_most(target, target.max_swaps, drawn, rng)


def heaviest(target: Target, weights: NDArray[np.floating[Any]]) -> Candidates:
    """Each position's heaviest option; over the limit, only the swaps that lead by most."""
    weights = np.where(target.is_option, weights, -np.inf)
    return target.trimmed(weights.argmax(-1), weights[..., 0] - weights.max(-1))
