"""Intervals and paired tests. Written out, because the quick commands must not import scipy."""

from collections.abc import Iterable, Sequence
from functools import cache
from math import sqrt
from statistics import fmean

from bench.records.record import Estimate

SIGNIFICANCE = 0.05
# The normal distribution's 97.5% quantile.
_Z = 1.959963984540054
# The same of Student's t, for 1 to 4 degrees of freedom. Beyond, a series in 1/n is within 0.2%.
_T = (12.706, 4.303, 3.182, 2.776)


def estimate(successes: float, trials: int) -> Estimate:
    """With Wilson's 95% interval."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    low, high = (round(min(1.0, max(0.0, end)), 6) for end in (centre - reach, centre + reach))
    return Estimate(value=successes / trials, low=low, high=high)


def paired_p_value(differences: Iterable[float]) -> float:
    """The exact two-sided sign test; on right and wrong, it is McNemar's."""
    signs = [difference > 0 for difference in differences if difference]
    return sign_test(sum(signs), len(signs) - sum(signs))


@cache
def sign_test(wins: int, losses: int) -> float:
    tail, ways = 0, 1
    for count in range(min(wins, losses) + 1):
        tail, ways = tail + ways, ways * (wins + losses - count) // (count + 1)
    return min(1.0, 2 * tail / (1 << (wins + losses)))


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
    quantile = _T[freedom - 1] if freedom <= len(_T) else _Z + 2.37 / freedom + 3.4 / freedom**2
    return means[0] - means[1] > quantile * error
