"""An endpoint's scores in the cache, so that a run which goes on need not pay for them again."""

from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from bench.core.arrays import Floats
from bench.core.digests import digest
from bench.core.progress import notice
from bench.core.storage.journal import discard, open_journal
from bench.data.dataset import Example


class PaidAnswers:
    """The model behind an address can change unseen, so only its user can allow their `reuse`."""

    def __init__(self, key: str, reuse: bool) -> None:
        if not reuse:
            discard(key)
        with open_journal(key) as journal:
            self._journal = journal
        self._unused: dict[str, deque[list[float]]] = defaultdict(deque)
        for text, row in journal.entries:
            self._unused[text].append(row)
        if journal.entries:
            notice(f"Reusing up to {len(journal.entries):,} answers that the server gave before.")
        elif reuse:
            notice("No answers are kept of this model with this prompt and data. Asking afresh.")

    def add(self, texts: Sequence[Example], scores: Floats) -> None:
        """Without those that are no numbers, which may be a fault that passes."""
        each = zip(texts, scores, strict=True)
        self._journal.add(
            [digest(text), row.tolist()] for text, row in each if np.isfinite(row.max())
        )

    def take(self, text: Example) -> Floats | None:
        """Each answer stands for one call, so that no draw or check is a copy of another."""
        rows = self._unused.get(digest(text))
        return np.array(rows.popleft()) if rows else None
