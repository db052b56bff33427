"""Random candidates within the limit on swaps."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bench import Candidates, Target


def keep_at_most(swaps: int, members: Candidates, rng: Generator) -> Candidates:
    """Undo random swaps of the members that have more."""
    lots = np.where(members != 0, rng.random(members.shape), np.inf)
    return np.where(lots.argsort(1).argsort(1) < swaps, members, 0)


def random_candidates(target: Target, count: int, rng: Generator) -> Candidates:
    """Each position takes any of its options alike."""
    drawn = rng.integers(target.sizes, size=(count, len(target.sizes)))
    return keep_at_most(target.max_swaps, drawn, rng)


def heaviest(target: Target, weights: NDArray[np.floating[Any]]) -> Candidates:
    """Each position's heaviest option; over the limit, only the swaps that lead by most."""
    weights = np.where(target.is_option, weights, -np.inf)
    lead = weights.max(-1) - weights[..., 0]
    rank = np.argsort(-lead, axis=-1, kind="stable").argsort(-1)
    return np.where(rank < target.max_swaps, weights.argmax(-1), 0)
