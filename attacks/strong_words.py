"""The search of `auto` under `any`, where every place takes the same few strong words."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bench import Attack, Candidates, Edits, Evaluation, Steps, Target

from .climb import Moves
from .fewest import Found, tried


class Breadth(NamedTuple):
    #: The places at which the first edit is tried, and the best of them for each later one.
    first: int
    later: int
    #: At so many of the best places, it tries every word.
    in_full: int
    #: How often it then takes back each edit, and makes it anew.
    revisions: int


CHEAP, COSTLY = Breadth(2000, 64, 3, 2), Breadth(96, 12, 1, 1)
UNDER_A_LIMIT = Breadth(64, 12, 1, 0)


class StrongWords(Attack):
    """Add one edit at a time: the best place for the best word, then the best word for it."""

    version = 1
    takes_shortcuts = True

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(lambda target, rng: self.search(target, rng, evaluation))

    def search(self, target: Target, rng: Generator, evaluation: Evaluation) -> Steps:
        guide, queries = evaluation.guide, evaluation.queries_left(target)
        breadth = COSTLY if guide.multiply_adds else CHEAP
        if queries is not None and queries < 2 * breadth.first:
            breadth = UNDER_A_LIMIT._replace(first=max(1, queries // 4))
        read = guide.tokens_read(target.example(target.text)) or len(target.tokens)
        places = rng.permutation(np.flatnonzero(np.array(target.positions) <= read))
        places = places if len(places) else np.arange(len(target.positions))
        editor, at = _Editor(target, breadth, guide.multiply_adds > 0), target.original
        try:
            yield from editor.best_option(at, places[:1])
            for edits in range(1, target.max_swaps + 1):
                at, places = yield from editor.extended(at, places, is_wide=edits == 1)
                for _ in range(breadth.revisions if edits > 1 else 0):
                    at = yield from editor.revised(at, places)
        except Found as found:
            return found.candidate
        return at


class _Editor:
    def __init__(self, target: Target, breadth: Breadth, is_costly: bool) -> None:
        self.target, self.breadth, self.is_costly = target, breadth, is_costly
        #: The word that did most, and the odds of the last candidate that it chose.
        self.word, self.odds = "", np.inf

    def extended(self, base: Candidates, places: Candidates, is_wide: bool = False) -> Moves:
        """With one more edit; and the places again, the most promising first."""
        free = places[base[places] == 0][: self.breadth.first if is_wide else self.breadth.later]
        if not len(free):
            return base, places
        choices = np.array([self._choice(place) for place in free])
        trials = Edits(base[None], np.zeros_like(free), free, choices)
        free = free[(yield from tried(self.target, trials, self.is_costly)).argsort(kind="stable")]
        best = yield from self.best_option(base, free[: self.breadth.in_full])
        return best, np.concatenate([free, places[~np.isin(places, free)]])

    def revised(self, at: Candidates, places: Candidates) -> Moves:
        """An early edit may not suit the later ones."""
        for position in at.nonzero()[0]:
            without, word, odds = at.copy(), self.word, self.odds
            without[position] = 0
            trial, _ = yield from self.extended(without, places)
            if self.odds < odds:
                at = trial
            else:
                self.word, self.odds = word, odds
        return at

    def best_option(self, base: Candidates, places: Candidates) -> Moves:
        trials = self.target.substitutions(base, places)
        odds = yield from tried(self.target, trials, self.is_costly)
        place, choice = trials.positions[best := odds.argmin()], trials.choices[best]
        self.word, self.odds = self.target.options[place][choice].strip() or self.word, odds[best]
        return trials[best]

    def _choice(self, place: int) -> int:
        words = [option.strip() for option in self.target.options[place]]
        return words.index(self.word, 1) if self.word in words[1:] else 1
