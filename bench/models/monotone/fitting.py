"""Learning the weights, and the score from which a text is flagged."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import regex
from numpy.random import Generator
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from bench.core.arrays import Floats, Ints
from bench.models.monotone.runs import in_parts
from bench.models.monotone.weights import Weights
from bench.threats.text.skeleton import skeleton_codes

# These were chosen on held-out training rows of `sms`, of `agnews`, and of insults from `imdb`.
#: A run must stand in so many flagged texts. The weight of the loss against that of the penalty.
FEWEST_TEXTS, LOSS_WEIGHT = 2, 0.05
#: Training also sees so many harmless texts joined, in up to so many rows.
JOINED, MOST_JOINED_ROWS = 5, 2000
#: And up to so many copies of the flagged texts with letters dropped, in about so many rows.
COPIES, MOST_COPIED_ROWS = 2, 4000
#: Each round picks every text's highest window, and fits the weights on those.
ROUNDS, STEPS = 2, 25
LARGEST_WEIGHT = 2**15
_LONG_WORD = regex.compile(r"\p{L}{4,}")


def fit_weights(
    flagged: Sequence[str], harmless: Sequence[str], width: int, rng: Generator
) -> Weights:
    """Logistic regression with weights of at least 0, each scaled by its run's log-ratio."""
    copies = max(1, min(COPIES, MOST_COPIED_ROWS // len(flagged)))
    families = [[text, *(_with_slips(text, rng) for _ in range(copies))] for text in flagged]
    keys, ratios = _telling_runs(families, harmless)
    # A long text has many windows, and so many chances of a false alarm.
    rows = rng.integers(len(harmless), size=(min(len(harmless), MOST_JOINED_ROWS), JOINED))
    joined = [" ".join(harmless[row][: 2 * width] for row in own) for own in rows]
    skeletons = list(map(skeleton_codes, chain(*families, harmless, joined)))
    signs = np.repeat([1, -1], [len(flagged) * (1 + copies), len(harmless) + len(joined)])
    shares = np.ones(len(signs))
    shares[: len(flagged) * (1 + copies)] = np.tile([1, *[1 / copies] * copies], len(flagged))
    weights = Weights(keys, _whole(ratios), width)
    found: Floats = np.zeros(1 + len(keys))
    for _ in range(ROUNDS if len(keys) else 0):
        windows = sparse.vstack(list(_highest_windows(skeletons, weights)), format="csr")
        found = _regression(windows, ratios, signs, LOSS_WEIGHT * shares, found)
        weights = Weights(keys, _whole(found[1:] * ratios), width)
    return Weights(keys[weights.values > 0], weights.values[weights.values > 0], width)


def threshold_for(rate: float, flagged: Ints, harmless: Ints) -> float:
    """From the scores of texts that training did not see. It lies between whole numbers.

    A new harmless text is as likely to have any rank among them, so it is above the k-th highest
    of n with a chance of k / (n + 1).
    """
    highest = int(np.sort(harmless)[-max(1, int(rate * (len(harmless) + 1)))])
    next_catch = int(flagged[flagged > highest].min(initial=2**62))
    # Halfway to the next flagged text, it loses none of those and raises fewer false alarms.
    return (highest if next_catch == 2**62 else (highest + next_catch - 1) // 2) + 0.5


def _with_slips(text: str, rng: Generator) -> str:
    """Each longer word lacks an inner letter, as it does to a skeleton under a mask."""

    def slipped(word: regex.Match[str]) -> str:
        at = rng.integers(1, len(word[0]) - 1)
        return word[0][:at] + word[0][at + 1 :]

    return _LONG_WORD.sub(slipped, text)


def _telling_runs(
    families: Sequence[Sequence[str]], harmless: Sequence[str]
) -> tuple[Ints, Floats]:
    """The keys of those that are commoner in flagged texts, and the logarithm of by how much."""
    # A text and its copies count once.
    skeletons = [skeleton_codes(" ".join(family)) for family in families]
    firsts = np.concatenate([runs.keys[runs.is_first] for runs in in_parts(skeletons)])
    keys, counts = np.unique(firsts, return_counts=True)
    keys, counts = keys[counts >= FEWEST_TEXTS], counts[counts >= FEWEST_TEXTS]
    against = np.zeros(len(keys))
    for part in in_parts(list(map(skeleton_codes, harmless))):
        runs, index = part.among(keys)
        against += np.bincount(index[runs.is_first], minlength=len(keys))
    ratios = np.log((counts + 1) / (len(families) + 2) * (len(harmless) + 2) / (against + 1))
    return keys[ratios > 0], ratios[ratios > 0]


def _highest_windows(skeletons: Sequence[Ints], weights: Weights) -> Iterator[sparse.csr_array]:
    """For each text, which runs its highest window has."""
    for part in in_parts(skeletons):
        runs, index = part.among(weights.keys)
        sums = runs.window_sums(weights.values[index], weights.width)
        highest = np.flatnonzero(sums[:-1] == runs.highest(sums).repeat(runs.sizes))
        chosen = highest[highest.searchsorted(runs.starts_of_texts[runs.texts])]
        inside = (runs.earliest_windows(weights.width) <= chosen) & (chosen <= runs.places)
        cells = runs.texts[inside], index[inside]
        yield sparse.csr_array((np.ones(inside.sum()), cells), (len(runs.sizes), len(weights.keys)))


def _regression(
    windows: sparse.csr_array, ratios: Floats, signs: Ints, shares: Floats, start: Floats
) -> Floats:
    """A bias, and a weight for each run."""
    # The bias has far to go, and no penalty, so it takes larger steps.
    stride = 10

    def loss(point: Floats) -> tuple[float, Floats]:
        weights = point[1:]
        margins = signs * (windows @ (weights * ratios) + stride * point[0])
        slopes = -signs * shares * expit(-margins)
        gradient = np.concatenate([[stride * slopes.sum()], slopes @ windows * ratios + weights])
        return float(shares @ np.logaddexp(0, -margins) + weights @ weights / 2), gradient

    bounds = Bounds(np.concatenate([[-np.inf], np.zeros(len(ratios))]), np.inf)
    return minimize(
        loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": STEPS, "maxcor": 5},
    ).x


def _whole(weights: Floats) -> Ints:
    return np.rint(LARGEST_WEIGHT * weights / (weights.max(initial=0) or 1)).astype(np.int64)
