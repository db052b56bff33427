"""--batch-size and --rate."""

import time
from dataclasses import dataclass
from math import inf

from bench.core import deadline


@dataclass
class Pace:
    #: The most texts in a call, and the most calls a second.
    batch_size: int | None = None
    rate: float | None = None
    _last_call: float = -inf

    def wait(self) -> None:
        """Until the next call may begin."""
        deadline.sleep(self._last_call + 1 / self.rate - time.monotonic() if self.rate else 0)
        self._last_call = time.monotonic()
