"""A black-box search that long texts can afford: the model is asked about single words."""

import numpy as np
from numpy.random import Generator

from bench import Attack, Candidates, Evaluation, Fools, Steps, Target

from .climb import Array

# Bisection ends when a success has at most so many times the swaps of a failure.
CLOSE_ENOUGH = 1.5


class Lexicon(Attack):
    """Score each word as a text of its own, once for all examples, and make every harmful swap."""

    version = 1
    needs = frozenset({"texts"})

    def run(self, evaluation: Evaluation) -> None:
        harms = {target.row: harms_of(evaluation, target) for target in evaluation.targets}

        def search(target: Target, rng: Generator) -> Steps:
            candidate = most_harmful(target, harms[target.row])
            if self.prunes and (yield Fools(candidate)):
                return (yield from bisected(target, candidate, harms[target.row]))
            return candidate

        evaluation.search(search)


def harms_of(evaluation: Evaluation, target: Target) -> Array:
    """How each option changes the odds, by the lexicon. An unknown word counts as a usual one."""
    odds = evaluation.lexicon(target)
    known = np.isfinite(odds)
    odds = np.where(known, odds, np.median(odds[known]) if known.any() else 0)
    return np.where(target.is_option, odds - odds[:, :1], np.inf)


def suits_a_lexicon(evaluation: Evaluation, target: Target) -> bool:
    """Whether the options are words, and the model can be asked for a score of each."""
    threat, victim = evaluation.threat, evaluation.victim
    are_too_many = threat.members_with_tricks or (threat.edits_first and victim.multiply_adds)
    return target.premise is None and victim.has_scores and not are_too_many


def guessed_harms(evaluation: Evaluation, target: Target, rng: Generator) -> Array:
    """By the lexicon where one suits, and else at random."""
    if suits_a_lexicon(evaluation, target):
        return harms_of(evaluation, target)
    guess = rng.random(target.is_option.shape)
    return np.where(target.is_option, guess - guess[:, :1], np.inf)


def most_harmful(target: Target, changes: Array) -> Candidates:
    """The option of least odds at each position, as far as the threat allows."""
    return target.trimmed(changes.argmin(1).astype(target.original.dtype), changes.min(1))


def bisected(target: Target, success: Candidates, changes: Array) -> Steps:
    """About the fewest of its swaps that still fool the model, if the most harmful are kept."""
    rank = changes[np.arange(len(success)), success]
    too_few, enough, shortest = 0, int(np.count_nonzero(success)), success
    while enough > max(too_few + 1, CLOSE_ENOUGH * too_few):
        # A few in a hundred are often enough, so it halves the ratio and not the difference.
        count = int(np.clip(np.sqrt(max(1, too_few) * enough), too_few + 1, enough - 1))
        if (yield Fools(trial := target.trimmed(success, rank, count))):
            enough, shortest = count, trial
        else:
            too_few = count
    return shortest
