"""The quick rounds of `auto`, which give a costly model a figure long before its full search."""

from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import TypeVar

from bench import Attack, Evaluation, Round, Target, ThreatModel

from .climb import FEWEST_PASSES, GRADIENT_PASSES
from .exact import Exact
from .lexicon import Lexicon, suits_a_lexicon
from .onward import CHANGES_A_STEP, Descent, Leaps
from .shorter import FRESH_PASSES, Bisect, Shortest
from .tricks import Tricks

A = TypeVar("A", bound=Attack)
Members = Iterator[tuple[str, Attack]]

# Padding's first five are its shortest and its longest, on each side.
FIRST_TRICKS = 5
# So few candidates cost less than the searches that their proof saves.
TINY_BUDGET = 16
BRIEF_STEPS, FURTHER_STEPS, LONG_STEPS = 1, 3, 10
PASSES_A_STEP = CHANGES_A_STEP + GRADIENT_PASSES + 1


def around(
    full_search: Callable[[Evaluation], Iterable[tuple[str, Attack]]], threat: ThreatModel
) -> list[Round]:
    """The full search starts afresh, so the quick rounds can only add to what it finds."""
    bisect, shortest = Bisect(Bisect.Settings()), Shortest(Shortest.Settings())
    most = LONG_STEPS * PASSES_A_STEP if threat.edits_first else inf
    descent = Round("try single changes", _fifth, lambda one: min(most, _substitutes(one)))
    return [
        Round("try the likeliest attack", _first, lambda _: 3),
        Round("search briefly", _second, lambda _: BRIEF_STEPS * PASSES_A_STEP),
        Round("search further", _third, lambda _: FURTHER_STEPS * PASSES_A_STEP),
        Round("halve the edits", lambda _: [("bisect", bisect)], lambda _: 5, shortens=True),
        *([] if threat.members_with_tricks else [descent]),
        Round("search in full", full_search, lambda one: FEWEST_PASSES + _substitutes(one)),
        Round(
            "find the fewest edits",
            lambda _: [("shortest", shortest)],
            lambda one: FRESH_PASSES + len(one.positions) / 2,
            shortens=True,
        ),
    ]


def _first(evaluation: Evaluation) -> Members:
    if _has_a_lexicon(evaluation):
        yield "lexicon", _handing_on(Lexicon(Lexicon.Settings()))
    elif evaluation.threat.members_with_tricks:
        yield "tricks", _handing_on(Tricks(Tricks.Settings(persist=False, most=FIRST_TRICKS)))
    else:
        yield "frugal", Leaps(Leaps.Settings(leaps=1, shares=(1 / 3, 1)))


def _second(evaluation: Evaluation) -> Members:
    if evaluation.threat.members_with_tricks:
        yield "tricks", _handing_on(Tricks(Tricks.Settings(persist=False, most=3 * FIRST_TRICKS)))
    elif _has_a_lexicon(evaluation):
        yield from _enumeration(evaluation, TINY_BUDGET)
        yield "descent", Descent(Descent.Settings(steps=BRIEF_STEPS))
    else:
        yield "frugal", Leaps(Leaps.Settings(leaps=2, shares=(1 / 10, 1 / 3)))


def _third(evaluation: Evaluation) -> Members:
    if evaluation.threat.members_with_tricks:
        yield "tricks", _handing_on(Tricks(Tricks.Settings(persist=False)))
    elif _has_a_lexicon(evaluation):
        yield "descent", Descent(Descent.Settings(steps=FURTHER_STEPS))
    else:
        yield "frugal", Leaps(Leaps.Settings(leaps=4, shares=(0, 1 / 30, 1 / 10, 1 / 3)))


def _fifth(evaluation: Evaluation) -> Members:
    steps = None if _has_a_lexicon(evaluation) else LONG_STEPS
    yield "descent", Descent(Descent.Settings(steps=steps))
    yield from _enumeration(evaluation, Exact.costly_defaults["budget"])


def _enumeration(evaluation: Evaluation, budget: int) -> Members:
    if evaluation.victim.deterministic:
        yield "exact", Exact(Exact.Settings(budget=budget, whole=True))


def _has_a_lexicon(evaluation: Evaluation) -> bool:
    return all(suits_a_lexicon(evaluation, target) for target in evaluation.targets)


def _handing_on(attack: A) -> A:
    """With its successes as it finds them. A later round shortens them."""
    attack.continues, attack.prunes, attack.takes_shortcuts = True, False, False
    return attack


def _substitutes(target: Target) -> float:
    return float((target.sizes - 1).sum())
