"""How coarse a model's probabilities are. Rounded ones hide from a search what each swap does."""

import numpy as np

from bench.core.arrays import Floats

#: The coarsest first. A model that gives only labels has the first.
STEPS = (1, 0.5, 0.25, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001)
# Logits with two decimals or fewer count as the finest step.
LOGIT_STEP = 0.01
# Of float32.
NOISE = 1e-5


def score_step(scores: Floats) -> float:
    """The step to which most of these rows of log-probabilities are rounded; 0 if there is none."""
    with np.errstate(divide="ignore", invalid="ignore"):
        for step in STEPS:
            if _mostly_equal(np.log(step * np.round(np.exp(scores) / step)), scores):
                return step
        logits = scores - scores.max(-1, keepdims=True)
        return STEPS[-1] if _mostly_equal(LOGIT_STEP * np.round(logits / LOGIT_STEP), logits) else 0


def _mostly_equal(rows: Floats, others: Floats) -> bool:
    return bool(np.isclose(rows, others, rtol=0, atol=NOISE).all(-1).mean() > 0.5)
