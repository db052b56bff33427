"""Names for the array types in signatures, and two ways to take them apart."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Rows = TypeVar("Rows", Ints, list[Any])


def chunks(rows: Rows, size: int) -> list[Rows]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def places_of(flags: Flags) -> tuple[Ints, Ints]:
    """The rows and columns that `nonzero` gives for a matrix, several times as fast."""
    return np.divmod(flags.ravel().nonzero()[0], flags.shape[1])
