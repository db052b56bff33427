"""Logarithms of Gamma variates, whose softmax is a draw from a Dirichlet distribution."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy.special import gammaincinv
from torch import Tensor

from bench import uniform

QUANTILE_BITS = 16


def quantile_table(concentrations: Sequence[float]) -> Tensor:
    """For each a, the quantiles of log Gamma(a + 1), end to end."""
    return torch.cat([_quantiles(concentration) for concentration in concentrations])


def log_gamma(bits: Tensor, kinds: Tensor, concentrations: Tensor, table: Tensor) -> Tensor:
    """Gamma(a) is Gamma(a + 1)·U^(1/a), whose logarithm does not underflow when a is small.

    The first factor is a random quantile. Rejection sampling would loop, and make a GPU wait.
    """
    quantiles = (bits >> 32) & (2**QUANTILE_BITS - 1)
    first = table.index_select(0, quantiles.add_(kinds, alpha=2**QUANTILE_BITS))
    return first.addcdiv_(uniform(bits).log_(), concentrations.index_select(0, kinds))


@cache
def _quantiles(concentration: float) -> Tensor:
    levels = (np.arange(2**QUANTILE_BITS) + 0.5) / 2**QUANTILE_BITS
    return torch.from_numpy(np.log(gammaincinv(concentration + 1, levels)).astype(np.float32))
