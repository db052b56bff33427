"""Random candidates within the limit on swaps."""

import numpy as np
from numpy.random import Generator

from bench import Candidates, Target

from .climb import Array


def random_candidates(target: Target, count: int, rng: Generator) -> Candidates:
    """Each position takes any of its options alike."""
    drawn = rng.integers(target.sizes, size=(count, len(target.sizes)))
    return target.trimmed(drawn, rng.random(drawn.shape))


def heaviest(target: Target, weights: Array) -> Candidates:
    """Each position's heaviest option; over the limit, only the swaps that lead by most."""
    weights = np.where(target.is_option, weights, -np.inf)
    return target.trimmed(weights.argmax(-1), weights[..., 0] - weights.max(-1))
