"""What a threat may learn of one run: the data's other texts, and how the model takes a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bench.core.progress import track
from bench.data.dataset import Example, Split
from bench.data.splits import fixed_shuffle
from bench.search.strong_words import strong_words
from bench.threats.goal import Goal
from bench.threats.threat import Scene
from bench.victims.batching import Batcher
from bench.victims.recall import recalling
from bench.victims.victim import Victim

#: Among so many rows it looks for examples to try added text on.
ROWS_TRIED = 8
#: The most characters on each side that a cheap model is asked about, to see if it reads them.
LONGEST_TRIAL = 250_000


def scene_of(
    goal: Goal, split: Split, victim: Victim | None = None, is_limited: bool = False
) -> Scene:
    """Without a victim, it has all that a referee needs. `is_limited` is by --max-queries."""
    scene = Scene(_other_texts(goal, split))
    if victim is None:
        return scene
    trials = _Trials(goal, split, victim)
    words = partial(strong_words, split, victim, is_limited or victim.multiply_adds > 0)
    return scene._replace(rankings=trials.rankings, is_cut=trials.is_cut, strong_words=words)


def _other_texts(goal: Goal, split: Split) -> list[str] | None:
    # Another pair's hypothesis says something about this premise too, so it is not harmless.
    if goal.source is None or split.premises is not None:
        return None
    rows = [row for row in fixed_shuffle(len(split)) if split.classes[row] != goal.source]
    aimed_at = [row for row in rows if split.classes[row] == goal.target]
    return [split.texts[row] for row in aimed_at or rows]


@dataclass(frozen=True)
class _Trials:
    """Added text is tried in front of an example. By itself it may look harmless and do nothing."""

    goal: Goal
    split: Split
    victim: Victim

    @recalling()
    def rankings(self, texts: Sequence[str]) -> list[list[str]]:
        each = []
        for row in self._rows:
            with track("Ranking the texts to add", len(texts)) as advance:
                examples = [self._after(text, row) for text in texts]
                scores, _ = Batcher(self.victim).predict(examples, advance=advance)
            odds = self.goal.log_odds(scores, self.split.classes[row])  # A failure sorts last.
            each.append([texts[index] for index in odds.argsort(kind="stable")])
        return each or [list(texts)]

    def is_cut(self, text: str) -> bool:
        """A function does not say so, but it then loses sight of an example inside the text."""
        if self.victim.cuts(self.split.example(0, text)):
            return True
        if self.victim.multiply_adds or len(text) > LONGEST_TRIAL or not self._rows:
            return False
        # It may keep the start of a long text, the end, or both.
        around = [self.split.example(r, f"{text} {self.split.texts[r]} {text}") for r in self._rows]
        return any(self._are_lost(self._rows, around))

    @cached_property
    def _rows(self) -> list[int]:
        """Examples that the model has right, of up to two labels. No sample's size moves them."""
        goal, classes = self.goal, self.split.classes
        rows = [r for r in fixed_shuffle(len(classes)) if goal.applies_to(classes[r])][:ROWS_TRIED]
        lost = self._are_lost(rows, [self.split.example(row) for row in rows])
        first = {
            classes[row]: row for row, one in zip(rows[::-1], lost[::-1], strict=True) if not one
        }
        return sorted(first.values(), key=rows.index)[:2]

    @recalling()
    def _are_lost(self, rows: Sequence[int], examples: Sequence[Example]) -> list[bool]:
        """One that the model fails on is not."""
        scores, failures = Batcher(self.victim).predict(examples)
        said = self.goal.decide(np.nan_to_num(scores))
        return [
            n not in failures and bool(self.goal.is_met(said[n], self.split.classes[row]))
            for n, row in enumerate(rows)
        ]

    def _after(self, text: str, row: int) -> Example:
        return self.split.example(row, f"{text} {self.split.texts[row]}")
