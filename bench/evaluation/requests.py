"""What a search may ask of the engine."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.core.arrays import Ints
from bench.text.target import Target


@dataclass(frozen=True)
class Scores:
    """Asks about candidates, (count, positions). The answer is their log-probabilities."""

    candidates: Ints


@dataclass(frozen=True)
class Fools:
    """Asks whether a candidate is a success that a search may stop at. The answer is a bool."""

    candidate: Ints


#: A search of one example: it yields requests, and returns its strongest candidate.
Steps = Generator[Scores | Fools, Any, Ints]
SearchFunction = Callable[[Target, np.random.Generator], Steps]
