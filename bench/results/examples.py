"""A few numbers for each example. A record holds them, so that a summary parses no outcomes."""

import base64
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bench.results.outcome import Outcome

Examples = NDArray[np.void]
EXAMPLE = np.dtype(
    [
        ("status", "S1"),  # The first letter of the outcome's, but `o` for any that is open.
        *((name, "<i2") for name in ("label", "prediction")),  # Among the record's, or -1.
        ("edits", "<u4"),
        *((name, "?") for name in ("right", "stands", "proven", "open", "cut_off")),
    ]
)


def summarised(outcomes: Sequence[Outcome], labels: Sequence[str]) -> Examples:
    index: dict[str | None, int] = {label: place for place, label in enumerate(labels)}
    rows = [
        (
            *("o" if o.is_open else o.status[0], index.get(o.label, -1)),
            *(index.get(o.prediction, -1), len(o.swaps), o.prediction == o.label, o.stands),
            *(o.proof is not None, o.is_open, o.is_cut_off),
        )
        for o in outcomes
    ]
    return np.array(rows, EXAMPLE)


def packed(examples: Examples) -> str:
    return base64.b64encode(zlib.compress(examples.tobytes(), 9)).decode()


def unpacked(text: str, most: int) -> Examples:
    """Raises ValueError or zlib.error if it is damaged."""
    content = zlib.decompressobj().decompress(base64.b64decode(text), most * EXAMPLE.itemsize)
    return np.frombuffer(content, EXAMPLE)
