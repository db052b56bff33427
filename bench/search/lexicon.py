"""What the model makes of each word as a text of its own. All examples share the answers."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from bench.core.arrays import Floats
from bench.data.splits import fixed_shuffle
from bench.search.referee import Referee
from bench.threats.goal import has_no_label
from bench.threats.target import Target
from bench.victims.batching import Batcher
from bench.victims.victim import Victim

#: Of --max-queries, the most that an example spends on new words.
SHARE_OF_A_LIMIT = 1 / 3


class Lexicon:
    """Under --max-queries, an example pays for the words that none before it in the sample has.

    The sample's order is fixed, so neither its size nor the cache changes what an example knows.
    """

    def __init__(self, referee: Referee) -> None:
        self._referee = referee
        self._scores: dict[str, Floats] = {}
        #: By row, how many words had been paid for before it and after it.
        self._paid: dict[int, tuple[int, int]] = {}
        #: By word, how many were paid for before it.
        self._places: dict[str, int] = {}
        self._unpaid = self._rows_in_order()

    def odds(self, target: Target, guide: Victim) -> Floats:
        """Against the goal, (positions, choices); NaN where a word is not known."""
        words = list(chain(*target.options))
        new = [word for word in dict.fromkeys(words) if word not in self._scores]
        if self._referee.threat.max_queries is not None:
            _, end = self._paid_by(target.row)
            words = [word if self._places.get(word, end) < end else "" for word in words]
            new = [word for word in new if self._places.get(word, end) < end]
        # One example's words at a time, so that their batches do not depend on the clock.
        self._scores |= zip(new, Batcher(guide).predict(new).scores, strict=True) if new else ()
        unknown = np.full(guide.classes, np.nan)
        scores = np.array([self._scores[word] if word else unknown for word in words])
        odds = np.full(target.is_option.shape, np.nan)
        with np.errstate(invalid="ignore"):
            odds[target.is_option] = np.where(has_no_label(scores), np.nan, target.log_odds(scores))
        return odds

    def price(self, target: Target) -> int:
        """In queries. Without a limit, its texts are counted for no example."""
        if self._referee.threat.max_queries is None:
            return 0
        start, end = self._paid_by(target.row)
        return end - start

    def _paid_by(self, row: int) -> tuple[int, int]:
        most = int(SHARE_OF_A_LIMIT * (self._referee.threat.max_queries or 0))
        while row not in self._paid:
            target, start = self._referee.target(next(self._unpaid)), len(self._places)
            # A longer word tends to carry more of the meaning.
            words = chain(*sorted(target.options, key=lambda own: -len(own[0])))
            for word in [one for one in dict.fromkeys(words) if one not in self._places][:most]:
                self._places[word] = len(self._places)
            self._paid[target.row] = start, len(self._places)
        return self._paid[row]

    def _rows_in_order(self) -> Iterator[int]:
        goal, classes = self._referee.threat.goal, self._referee.split.classes
        return (row for row in fixed_shuffle(len(classes)) if goal.applies_to(classes[row]))
