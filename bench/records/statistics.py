"""Intervals and paired tests. Written out, because the quick commands must not import scipy."""

from collections.abc import Iterable
from math import comb, sqrt

from bench.records.record import Estimate

SIGNIFICANCE = 0.05
# The normal distribution's 97.5% quantile.
_Z = 1.959963984540054


def estimate(successes: float, trials: int) -> Estimate:
    """With Wilson's 95% interval."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    low, high = (round(min(1.0, max(0.0, end)), 6) for end in (centre - reach, centre + reach))
    return Estimate(value=successes / trials, low=low, high=high)


def paired_p_value(differences: Iterable[float]) -> float:
    """The exact two-sided sign test; on right and wrong, it is McNemar's."""
    signs = [difference > 0 for difference in differences if difference]
    fewer = min(sum(signs), len(signs) - sum(signs))
    tail = sum(comb(len(signs), count) for count in range(fewer + 1))
    return min(1.0, 2 * tail / (1 << len(signs)))
