"""A search for successes of one, two or three edits."""

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Attack, Candidates, Edits, Evaluation, Fools, Scores, Steps, Target, Victim

from .climb import Array, Moves

MOST_EDITS, FEWEST_SINGLES = 3, 8
#: Single edits to score; then the best candidates to extend, each by so many of the best edits.
CHEAP, COSTLY = (10**9, 16, 256), (600, 4, 16)
# On a costly model, so many candidates at a time, since the first success ends the search.
AT_ONCE = 16


class Found(Exception):
    def __init__(self, candidate: Candidates) -> None:
        self.candidate = candidate


class Fewest(Attack):
    """Try every single edit, and then the best ones in twos and threes. It goes no further."""

    class Settings(bench.Settings):
        share: float = Field(0.5, gt=0, le=1)
        """Of --max-queries, the most that single edits may take before twos and threes."""

    version = 1
    takes_shortcuts = seeks_fewest = True
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(
            lambda target, rng: self.search(
                target, rng, evaluation.guide, evaluation.queries_left(target)
            )
        )

    def search(self, target: Target, rng: Generator, guide: Victim, queries: int | None) -> Steps:
        is_costly = guide.multiply_adds > 0
        singles, beam, edits = COSTLY if is_costly else CHEAP
        first = singles if queries is None else min(singles, int(self.settings.share * queries))
        try:
            # What the first share leaves undone comes after it: only the limit may cut this short.
            for most in sorted({first, singles}):
                odds = yield from _single_edits(target, rng, max(FEWEST_SINGLES, most), is_costly)
                strongest = yield from _joined(target, odds, beam, edits, is_costly)
                if most >= (target.sizes - 1).sum():
                    break
        except Found as found:
            return found.candidate
        return strongest


def _single_edits(target: Target, rng: Generator, most: int, is_costly: bool) -> Moves:
    """The odds after each, (positions, choices); infinite for those not scored."""
    singles = target.single_swaps(target.original)
    odds = np.full(target.is_option.shape, np.inf)
    order = np.arange(len(singles))
    if is_costly or len(singles) > most:
        # One edit of each word says which words to try first.
        probes = rng.permutation(target.least_of_each(rng.random(len(singles)), singles.positions))
        probes = probes[: most // 2]
        by_word = np.full(len(target.positions), np.inf)
        by_word[singles.positions[probes]] = yield from tried(target, singles[probes], is_costly)
        order = np.lexsort((by_word[singles.positions], ~np.isin(order, probes)))[:most]
    found = yield from tried(target, singles.take(order), is_costly)
    odds[singles.positions[order], singles.choices[order]] = found
    return odds


def _joined(target: Target, odds: Array, beam: int, edits: int, is_costly: bool) -> Steps:
    """A beam search over the best single edits."""
    # Each word's best comes before any word's third best, or one word would fill the list.
    rank = odds.argsort(1, kind="stable").argsort(1) // max(2, edits // 16)
    ranked = np.lexsort((odds.ravel(), np.where(odds < np.inf, rank, np.inf).ravel()))
    positions, choices = np.unravel_index(ranked[: min(edits, np.isfinite(odds).sum())], odds.shape)
    bases = np.zeros((min(beam, len(positions)), len(odds)), dtype=target.original.dtype)
    bases[np.arange(len(bases)), positions[:beam]] = choices[:beam]
    for _ in range(1, min(MOST_EDITS, target.max_swaps)):
        source, edit = (bases[:, positions] == 0).nonzero()
        if not len(source):
            break
        trials = bases[source]
        trials[np.arange(len(trials)), positions[edit]] = choices[edit]
        found = yield from tried(target, trials, is_costly)
        best = trials[found.argsort(kind="stable")[: MOST_EDITS * beam]]
        bases = np.array([*{trial.tobytes(): trial for trial in best}.values()][:beam])
    return bases[0]  # type: ignore[no-any-return]


def tried(target: Target, candidates: Candidates | Edits, is_costly: bool) -> Moves:
    """Their odds, if none of them fools the model."""
    edits, odds = Edits.of(candidates), []
    step = AT_ONCE if is_costly else len(edits)
    for first in range(0, len(edits), step):
        scores = yield Scores(part := edits.take(slice(first, first + step)))
        if (yield Fools(strongest := part[target.margin(scores).argmin()])):
            raise Found(strongest)
        odds.append(target.log_odds(scores))
    return np.concatenate(odds)
