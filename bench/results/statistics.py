"""Intervals and paired tests. scipy is slow to import, so that waits until a test is close."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import product
from math import floor, log, sqrt
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

from bench.results.record import Estimate

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
#: With up to so many differences, every way to flip their signs is tried.
_MOST_ENUMERATED = 12
#: Marks are means of a few zeros and ones. A difference below this is rounding.
_DIGITS = 9
# In standard deviations of a sum whose signs are random. Above the first, Hoeffding's inequality
# already puts p below the significance. Below the second, only an enumeration can.
_SURELY, _HARDLY = sqrt(2 * log(2 / SIGNIFICANCE)), 1.85


def estimate(successes: float, trials: int) -> Estimate:
    """With Wilson's 95% interval."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    low, high = (round(min(1.0, max(0.0, end)), 6) for end in (centre - reach, centre + reach))
    return Estimate(value=successes / trials, low=low, high=high)


def lower_bound(successes: int, trials: int, confidence: float) -> float:
    """Clopper and Pearson's, on one side. It is rounded down."""
    from scipy import special

    if not successes:
        return 0.0
    return floor(1e6 * special.betaincinv(successes, trials - successes + 1, 1 - confidence)) / 1e6


def paired_p_value(differences: Iterable[float]) -> float:
    """The two-sided permutation test that their mean is 0. On right and wrong, it is McNemar's.

    It draws nothing at random. Many differences of unequal size take the test's normal limit.
    """
    rounded = np.round(np.fromiter(differences, float), _DIGITS)
    return _p_value(tuple(np.sort(rounded[rounded != 0]).tolist()))


@lru_cache(maxsize=4096)
def _p_value(differences: tuple[float, ...]) -> float:
    if not differences:
        return 1.0
    from scipy import special  # scipy.stats takes five times as long to import.

    values, sizes = np.array(differences), np.abs(differences)
    if sizes.min() == sizes.max():
        fewer = min(int((values > 0).sum()), int((values < 0).sum()))
        return min(1.0, 2 * float(special.bdtr(fewer, len(values), 0.5)))
    if len(values) <= _MOST_ENUMERATED:
        sums = np.array(list(product((1, -1), repeat=len(values)))) @ values
        # Rounded, so that equal sums tie. The first has no sign flipped.
        reach = np.abs(sums).round(_DIGITS - 3)
        return float((reach >= reach[0]).mean())
    # The sum moves in steps. Without this correction for continuity, p would be too small.
    step = np.diff(np.unique(sizes), prepend=0).min()
    distance = max(0, abs(values.sum()) - step)
    return float(2 * special.ndtr(-distance / np.linalg.norm(values)))


def are_gains(differences: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each row, whether its mean is above 0 by `paired_p_value`. Clear cases skip the test."""
    rounded = differences.round(_DIGITS)
    sums, spreads = rounded.sum(1), np.sqrt(np.square(rounded).sum(1))
    counts = np.count_nonzero(rounded, axis=1)
    gains: NDArray[np.bool_] = sums > _SURELY * spreads
    is_possible = (counts > log(2 / SIGNIFICANCE, 2)) & (
        sums > np.where(counts > _MOST_ENUMERATED, _HARDLY, 0) * spreads
    )
    for row in np.flatnonzero(is_possible & ~gains):
        gains[row] = paired_p_value(rounded[row]) < SIGNIFICANCE
    return gains


def is_beyond_seeds(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether our mean is above theirs by more than seeds explain: Student's t-test, at 5%.

    Two single seeds show no spread, and then nothing speaks against it.
    """
    if not (freedom := len(ours) + len(theirs) - 2):
        return True
    means = [fmean(side) for side in (ours, theirs)]
    squares = sum(
        (v - mean) ** 2 for side, mean in zip((ours, theirs), means, strict=True) for v in side
    )
    error = sqrt(squares / freedom * (1 / len(ours) + 1 / len(theirs)))
    return means[0] - means[1] > _t_quantile(freedom) * error


@cache
def _t_quantile(freedom: int) -> float:
    from scipy import special

    return float(special.stdtrit(freedom, 1 - SIGNIFICANCE / 2))
