"""The pace of a run. It takes its sample in parts, and so soon has a figure for the first ones."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf

import numpy as np

from bench.core.deadline import seconds_left
from bench.data.dataset import Example
from bench.search.attack import Attack
from bench.search.engine import MAX_SEARCHES, searches_at_once
from bench.victims.batching import Batcher
from bench.victims.victim import Victim
from bench.victims.word_victim import WordVictim

# Parts double in size. Smaller ones give a figure sooner, and larger ones fill batches better.
FIRST_PART, FIRST_ON_A_SMALL_MODEL = 4, 64
# Each part reads the journals again, so a large sample has larger parts.
MOST_PARTS = 32
TIMED_SECONDS = 0.1
# Under --max-time, an unfinished part is lost, so none should take more of the time left.
SHARE_OF_TIME_LEFT = 0.3


def in_parts(rows: list[int], victim: Victim, attack: Attack) -> Iterator[list[int]]:
    """Only under --max-time do their sizes depend on the clock."""
    is_timed, is_slow = seconds_left() < inf, searches_at_once(victim) < MAX_SEARCHES
    if not (is_timed or attack.has_members):
        yield rows  # A lone search ends its examples about in order.
        return
    largest = max(searches_at_once(victim) * (1 if is_slow else 2), len(rows) // MOST_PARTS)
    size = FIRST_ON_A_SMALL_MODEL if isinstance(victim, WordVictim) and not is_slow else FIRST_PART
    size, done, started = 1 if is_timed else size, 0, time.monotonic()
    while done < len(rows):
        yield rows[done : done + size]
        done += size
        fitting = SHARE_OF_TIME_LEFT * seconds_left() * done / (time.monotonic() - started + 1e-9)
        size = max(1, int(min(2 * size, largest, fitting)))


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
