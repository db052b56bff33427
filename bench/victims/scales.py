"""What a model's numbers are, and how coarse. Both are told from a sample of its answers."""

from typing import Literal, get_args

import numpy as np
from scipy.special import expit

from bench.core.arrays import Floats
from bench.core.errors import InputError

Scale = Literal["probabilities", "logits", "signed", "percent"]
SCALES: tuple[Scale, ...] = get_args(Scale)
#: Of the scales that have a range, the number that stands for certainty.
CERTAIN: dict[Scale, int] = {"probabilities": 1, "percent": 100}
# Of float32.
NOISE = 1e-5
SUM_TOLERANCE = 0.02
# Of scores that are never negative.
LARGEST_LOGIT = 20
# By which a regression on 0 and 1 may miss them.
OVERSHOOT = 0.3
#: The coarsest first. A model that gives only labels has the first.
STEPS = (1, 0.5, 0.25, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001)
# Logits with two decimals or fewer count as the finest step.
LOGIT_STEP = 0.01


class Doubt(InputError):
    """Two readings fit the answers so far, and would give different verdicts."""


def doubt(numbers: Floats, readings: str, *scales: Scale) -> Doubt:
    return Doubt(
        f"The model's numbers run from {numbers.min():g} to {numbers.max():g}, so they may be "
        f"{readings}, and the verdicts depend on which. Say what they are with "
        f"{' or '.join(f'--scores {scale}' for scale in scales)}."
    )


def out_of_range(numbers: Floats, scale: Scale) -> Floats:
    """NaN and infinity are faults of one text, and are left out."""
    numbers = numbers[np.isfinite(numbers)]
    shares = as_chances(numbers, scale)
    return numbers[(shares < -NOISE) | (shares > 1 + NOISE)]


def fits(numbers: Floats, scale: Scale) -> bool:
    return not len(out_of_range(numbers, scale))


def as_chances(numbers: Floats, scale: Scale) -> Floats:
    """Each by itself."""
    return np.asarray(numbers / CERTAIN[scale] if scale in CERTAIN else expit(numbers))


def is_any_below_half(numbers: Floats, scale: Scale) -> bool:
    return bool((as_chances(numbers, scale) < 0.5).any())


def sum_gap(chances: Floats) -> float:
    """The most by which a row misses 1."""
    return float(np.fmax.reduce(np.abs(chances.sum(-1) - 1), initial=0))


def rounding_slack(chances: Floats) -> float:
    """By how much a distribution may miss 1, if it is rounded as these rows are."""
    step = next((s for s in (0.1, 0.01) if np.allclose(chances, s * np.round(chances / s))), 0)
    return max(SUM_TOLERANCE, min(0.25, chances.shape[-1] * step / 2)) + NOISE


def has_reference(rows: Floats) -> bool:
    """As the logits [0, s] do, which pass for probabilities while s is about 1."""
    return rows.shape[1] == 2 and not rows.any(0).all()


def scale_of_one(numbers: Floats, sees_both_classes: bool) -> Scale:
    """Of one number a text."""
    if fits(numbers, "probabilities"):
        return "probabilities"
    if numbers.min() >= 0:
        raise doubt(numbers, "percentages or signed scores", "percent", "signed", "logits")
    if numbers.max() <= 0 and np.ptp(numbers) and sees_both_classes:
        raise Doubt(
            "The model's one number is never above 0, for texts of either label. If it is the "
            "logarithm of a probability, return the probability. Otherwise say what it is with "
            "--scores signed or --scores logits."
        )
    for certain in CERTAIN.values():
        if _nearly_fit(numbers / certain):
            raise Doubt(
                f"The model's numbers run from {numbers.min():g} to {numbers.max():g}, so it may "
                f"decide at 0 or at {certain / 2:g}. If at 0, give --scores signed. If not, clip "
                f"them to between 0 and {certain}, and raise an error for a text that has no score."
            )
    return "signed"


def _nearly_fit(shares: Floats) -> bool:
    """As a regression's do, which overshoot, or probabilities beside a mark such as -1."""
    inside, below = np.unique(shares[shares >= 0]), np.unique(shares[shares < 0])
    if len(inside) < 3 or not 0.5 < inside.max() <= 1 + 2 * OVERSHOOT:
        return False
    return bool(shares.min() >= -OVERSHOOT or (len(below) == 1 and inside.max() <= 1))


def scale_of_distributions(rows: Floats) -> Scale | None:
    """If each row shares certainty out among the classes."""
    for scale, certain in CERTAIN.items():
        if fits(rows, scale) and sum_gap(rows / certain) <= rounding_slack(rows / certain):
            return scale
    return None


def scale_of_classes(rows: Floats) -> Scale:
    """Of a number for each of several classes that exclude each other, where its size matters."""
    if (scale := scale_of_distributions(rows)) and not has_reference(rows):
        return scale
    if fits(rows, "probabilities"):
        raise doubt(rows, "probabilities that do not sum to 1 or logits", "probabilities", "logits")
    # A column that never moves is the reference of logits. Counts and points all move.
    if rows.min() >= 0 and (rows.max() > LARGEST_LOGIT or np.ptp(rows, axis=0).all()):
        raise doubt(rows, "shares or logits", "percent", "logits")
    if rows.max() <= 0 and any(sum_gap(base**rows) < NOISE for base in (2.0, 10.0)):
        raise Doubt("The model seems to give logarithms to base 2 or 10. Return probabilities.")
    return "logits"


def scale_of_labels(rows: Floats) -> Scale:
    """Of a number for each of several labels, of which any may apply."""
    if fits(rows, "probabilities"):
        return "probabilities"
    if rows.min() >= 0:
        raise doubt(rows, "percentages or logits", "percent", "logits")
    return "logits"


def score_step(scores: Floats) -> float:
    """The step to which most of these rows of log-probabilities are rounded; 0 if there is none."""
    with np.errstate(divide="ignore", invalid="ignore"):
        for step in STEPS:
            if _mostly_equal(np.log(step * np.round(np.exp(scores) / step)), scores):
                return step
        logits = scores - scores.max(-1, keepdims=True)
        return STEPS[-1] if _mostly_equal(LOGIT_STEP * np.round(logits / LOGIT_STEP), logits) else 0


def share_tied(scores: Floats) -> float:
    """Of these rows, those that repeat an earlier one."""
    return round(1 - len(np.unique(scores.round(5), axis=0)) / len(scores), 4)


def _mostly_equal(rows: Floats, others: Floats) -> bool:
    return bool(np.isclose(rows, others, rtol=0, atol=NOISE).all(-1).mean() > 0.5)
