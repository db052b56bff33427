"""The pace of a run. It takes its sample in parts, and so soon has a figure for the first ones."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bench.data.dataset import Example
from bench.search.engine import MAX_SEARCHES, searches_at_once
from bench.victims.batching import Batcher
from bench.victims.victim import Victim

# Parts double in size. Smaller ones give a figure sooner, and larger ones fill batches better.
FIRST_PART_IF_SLOW, FIRST_PART = 4, 64
# Each part reads the journals again, so a large sample has larger parts.
MOST_PARTS = 32
TIMED_SECONDS = 0.1


def in_parts(rows: list[int], victim: Victim) -> Iterator[list[int]]:
    is_slow = searches_at_once(victim) < MAX_SEARCHES
    largest = max(searches_at_once(victim) * (1 if is_slow else 2), len(rows) // MOST_PARTS)
    size, done = FIRST_PART_IF_SLOW if is_slow else FIRST_PART, 0
    while done < len(rows):
        yield rows[done : done + size]
        done, size = done + size, min(2 * size, largest)


@contextmanager
def older_objects_frozen() -> Iterator[None]:
    """Or each full collection walks all of torch and the vocabulary, for a quarter second."""
    if gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def prediction_rate(victim: Victim, examples: Sequence[Example]) -> float:
    """Texts a second, on as many of these as take a moment."""
    count = 1
    while True:
        some, started = examples[:count], time.perf_counter()
        Batcher(victim).predict(some, np.zeros(len(some), dtype=np.int64))
        seconds = time.perf_counter() - started
        # The first call also pays for whatever the model sets up.
        if count > 1 and (count >= len(examples) or seconds > TIMED_SECONDS):
            return float(f"{len(some) / seconds:.3g}")
        count *= 4
