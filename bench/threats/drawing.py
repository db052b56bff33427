"""Edited texts at random, as training takes them."""

import numpy as np
from numpy.random import Generator

from bench.core.arrays import Ints
from bench.threats.target import Target
from bench.threats.threat_model import ThreatModel


def drawn(threat: ThreatModel, target: Target, count: int, rng: Generator) -> Ints:
    """Candidates that are not the original, (count, positions). The target needs a position.

    Attackers change a few places, or use one trick all over. Where the threat has tricks, half of
    the candidates are one. The others change a share of the places, from one to all.
    """
    shape, ranks = (count, len(target.sizes)), rng.random((count, len(target.sizes)))
    is_changed = ranks <= np.maximum(rng.random((count, 1)), ranks.min(1, keepdims=True))
    candidates = (rng.integers(1, target.sizes, shape) * is_changed).astype(target.original.dtype)
    if len(tricks := target.candidates_of(threat.tricks(target.text))):
        is_trick = rng.random(count) < 0.5
        candidates[is_trick] = tricks[rng.integers(len(tricks), size=is_trick.sum())]
    return target.trimmed(candidates, ranks)
