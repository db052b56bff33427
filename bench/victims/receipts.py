"""What a function has said during one batch, so that halving the batch repeats no call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from bench.core.arrays import Floats
from bench.data.dataset import Example

#: A text, with the seed of its draw.
Key = tuple[Example, int]


class Receipts:
    def __init__(self) -> None:
        #: Until some part of the batch has failed, a text that comes twice is asked twice.
        self.are_needed = False
        self._scores: dict[object, dict[Key, Floats]] = defaultdict(dict)
        #: Each call that failed, under its model and its first text.
        self._failures: dict[tuple[object, Key], tuple[Counter[Key], BaseException]] = {}

    def note_scores(self, model: object, call: Sequence[Key], scores: Floats) -> None:
        self._scores[model].update(zip(call, scores, strict=True))

    def note_failure(self, model: object, call: Sequence[Key], error: BaseException) -> None:
        self._failures[model, call[0]] = Counter(call), error

    def recall(self, model: object, keys: Sequence[Key]) -> list[Floats | None]:
        """The scores that are known. If these hold all of a call that failed, raises as it did."""
        if not self.are_needed:
            return [None] * len(keys)
        for key in (asked := Counter(keys)):
            call, error = self._failures.get((model, key), (Counter(), None))
            if error is not None and all(asked[one] >= count for one, count in call.items()):
                raise error
        return list(map(self._scores[model].get, keys))


# It reaches the model through any wrapper, and through the batches that a wrapper makes.
_kept: ContextVar[Receipts | None] = ContextVar("receipts", default=None)


@contextmanager
def receipts_kept() -> Iterator[Receipts]:
    """Until the outermost such block ends."""
    token = _kept.set(receipts := _kept.get() or Receipts())
    try:
        yield receipts
    finally:
        _kept.reset(token)
