"""The short searches of `auto` on a costly model. Each goes on from where the last one ended."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import bench
from bench import Attack, Candidates, Evaluation, Excerpts, Steps, Target

from .climb import Climb, Ended, Moves, passes_for
from .lexicon import harms_of, most_harmful

#: At a position, the substitutes that are tried in their context: the lexicon's best.
IN_CONTEXT = 3


class Onward(Attack):
    version = 1
    continues, prunes = True, False

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(partial(self._search, evaluation))

    def _search(self, evaluation: Evaluation, target: Target, rng: Generator) -> Steps:
        guide = evaluation.guide
        climb = Climb(target, rng, passes_for(guide, target), guide.gradients_at is not None)
        with suppress(Ended):
            if (start := evaluation.start(target)).any():
                yield from climb.score(start[None])
            yield from self.moves(climb, evaluation)
        return climb.strongest

    @abstractmethod
    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves: ...


class Leaps(Onward):
    """Change many words at once: by the gradient, or at random where there is none."""

    class Settings(bench.Settings):
        leaps: int
        #: Of the positions, after each gradient.
        shares: tuple[float, ...]

    settings: Settings

    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves:
        sizes = (max(1, int(share * len(climb.at))) for share in self.settings.shares)
        distinct = tuple(dict.fromkeys(sizes))
        for _ in range(self.settings.leaps):
            climb.effects = climb.rng.random(climb.effects.shape)
            if not (yield from climb.leap(distinct)) and climb.has_gradients:
                return


class InContext(Onward):
    """Score the options of each word between its neighbours, which is a small part of a text."""

    class Settings(bench.Settings):
        #: The tokens on either side. What each reach finds is added to what the others found.
        reaches: tuple[int, ...]

    takes_shortcuts = True
    settings: Settings

    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves:
        target = climb.target
        harms = harms_of(evaluation, target)
        harms[:, 0] = -np.inf
        tried = target.is_option & (harms.argsort(1, kind="stable").argsort(1) <= IN_CONTEXT)
        odds, at = np.where(tried, 0.0, np.inf), climb.at
        for reach in self.settings.reaches:
            scores = yield Excerpts(list(_excerpts(target, at, tried, reach)))
            odds[tried] += np.nan_to_num(target.log_odds(scores), posinf=0, neginf=0)
            at = most_harmful(target, odds - odds[:, :1])
            yield from climb.score(at[None])


class Sweep(Onward):
    """Give each word in turn its best option in the whole text, the most telling words first."""

    takes_shortcuts = True

    def moves(self, climb: Climb, evaluation: Evaluation) -> Moves:
        harms = np.where(climb.target.is_option, harms_of(evaluation, climb.target), 0)
        yield from climb.sweep(np.argsort(-np.ptp(harms, axis=1), kind="stable"))


def _excerpts(target: Target, at: Candidates, tried: NDArray[np.bool], reach: int) -> Iterator[str]:
    text = target.render(at)
    tokens = bench.Tokens(text)
    for (start, end), options, own in zip(target.spans_in(at), target.options, tried, strict=True):
        first = tokens[max(0, tokens.index_at(start) - reach)].start
        last = tokens[min(len(tokens) - 1, tokens.index_at(max(start, end - 1)) + reach)].end
        for choice in own.nonzero()[0]:
            yield text[first:start] + options[choice] + text[end:last]
