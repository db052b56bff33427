"""Names for the array types in signatures, and a shortcut that the scorers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def places_of(flags: Flags) -> tuple[Ints, Ints]:
    """The rows and columns that `nonzero` gives for a matrix, several times as fast."""
    return np.divmod(flags.ravel().nonzero()[0], flags.shape[1])
