"""Noticing that a model's columns are in another order than they are read in."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.records.outcome import Outcome

# Another order must be right on this much more of the sample.
LEAST_GAIN = 0.25


def misordered(outcomes: Sequence[Outcome], labels: Sequence[str]) -> str | None:
    """A warning, if reading the columns in another order would be far more accurate."""
    known = [(o.prediction, o.label) for o in outcomes if o.prediction is not None]
    seen = sorted({label for pair in known for label in pair}, key=list(labels).index)
    if len({prediction for prediction, _ in known}) < 2:
        return None
    index, confusion = {label: n for n, label in enumerate(seen)}, np.zeros((len(seen),) * 2)
    for prediction, label in known:
        confusion[index[prediction], index[label]] += 1 / len(known)
    rows, columns = linear_sum_assignment(confusion, maximize=True)
    now, best = confusion.trace(), confusion[rows, columns].sum()
    if best - now < max(LEAST_GAIN, 1.5 / np.sqrt(len(known))):
        return None
    order = ",".join(seen[columns[index[label]]] if label in index else label for label in labels)
    return (
        f"The order of the model's columns looks wrong: it is right on {now:.0%} of the clean "
        f"texts, and would be on {best:.0%} with --labels {order}."
    )
