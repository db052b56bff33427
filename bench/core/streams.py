"""Random streams. Each use has its own, so that no draw depends on what ran before it."""

import numpy as np

from bench.core.digests import digest


def derive_seed(*purpose: int | str) -> int:
    return int(digest(*purpose)[:15], 16)


def stream(*purpose: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*purpose))
