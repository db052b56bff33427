"""The standard ensemble. An example holds only if it holds against every member."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from pydantic import Field

import bench
from bench import Attack, Evaluation, Outcome, Victim

from .broad import Broad
from .exact import Exact
from .fewest import Fewest
from .frugal import Frugal
from .ga import Genetic
from .gradient import GradientAscent
from .label_only import LabelOnly
from .lazy import Lazy
from .pwws import Pwws
from .random_swaps import RandomSwaps
from .tricks import Tricks

#: Raise it with any change to the members, their order or their settings.
VERSION = 2
# An enumeration this small is worth its passes on a costly model.
COSTLY_BUDGET = Exact.costly_defaults["budget"]
SPLITS = 64
_SEARCHES = (Broad, Fewest, Frugal, Lazy, Pwws, GradientAscent, Genetic, RandomSwaps, LabelOnly)
# Fewer late successes than these are to be expected of any search.
FEW_EXAMPLES, FEW_IN_ALL = 2, 0.02


class Auto(Attack):
    """The standard ensemble: every attack that applies, the cheapest first, with proofs."""

    class Settings(bench.Settings):
        version: int = Field(VERSION, ge=VERSION, le=VERSION)
        """Of the suite, so that each record says which members it had."""

    # Its results change with any member's.
    version = 1 + sum(member.version - 1 for member in (Exact, Tricks, *_SEARCHES))
    proves = is_standard = has_members = takes_shortcuts = relaxes = True
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        threat = evaluation.threat
        usual = sparing_members if evaluation.victim.multiply_adds else members
        # A union gets all that each of its parts would get alone.
        suites = [members_for_tricks] if threat.members_with_tricks else []
        if threat.members_with_tricks < max(1, len(threat.members)):
            suites.append(usual)
        for name, member in chain.from_iterable(suite(evaluation) for suite in suites):
            evaluation.attack(name, member)
        for target in evaluation.targets:
            evaluation.judge(target, None)

    def caveats(self, outcomes: Sequence[Outcome], victim: Victim) -> list[str]:
        """A member sees only what the earlier ones left, so its successes are their misses."""
        broken = Counter(outcome.broken_by for outcome in outcomes)
        few, said = max(FEW_EXAMPLES, FEW_IN_ALL * len(outcomes)), []
        late = sum(broken[name] for name in ("exact", "ga", "random", "label-only"))
        if victim.gradients_at and late > max(few, (broken["gradient"] + broken["frugal"]) / 2):
            said.append(
                f"Black-box attacks fooled {late:,} example(s) that the white-box one could not. "
                "The model may mask its gradients, and a better attack may go lower."
            )
        if (blind := broken["random"] + broken["label-only"]) > few:
            said.append(
                f"Random swaps, or labels alone, fooled {blind:,} example(s) that the searches "
                "could not. The model's scores may mislead, and a better attack may go lower."
            )
        return said


def members(evaluation: Evaluation) -> Iterator[tuple[str, Attack]]:
    """A member with its default settings shares its outcomes with runs of its own."""
    victim = evaluation.victim
    if relaxes := victim.relaxation is not None:
        yield "relaxation", Exact(Exact.Settings(budget=0, splits=SPLITS))  # Bounds alone.
    elif victim.has_bounds_under(evaluation.threat) and victim.deterministic:
        yield "exact", Exact(Exact.Settings(budget=0))  # Bounds alone: one pass an example.
    yield from _openers(evaluation, Exact.Settings().budget)
    yield "pwws", Pwws(Pwws.Settings())
    if evaluation.guide.gradients_at:
        yield "gradient", GradientAscent(GradientAscent.Settings())
    pair = [("exact", Exact(Exact.Settings())), ("ga", Genetic(Genetic.Settings()))]
    # Under a limit on queries, an enumeration that cannot finish would leave `ga` none.
    yield from pair if evaluation.threat.max_queries is None else reversed(pair)
    yield "random", RandomSwaps(RandomSwaps.Settings())
    yield "label-only", LabelOnly(LabelOnly.Settings(only_without_scores=True))
    if relaxes:
        # Last, since its candidate swaps nearly every word, and the others may find fewer.
        yield "relaxation", Exact(Exact.Settings(budget=1, splits=SPLITS))


def sparing_members(evaluation: Evaluation) -> Iterator[tuple[str, Attack]]:
    """For a costly model."""
    yield from _openers(evaluation, COSTLY_BUDGET)
    if has_gradients := evaluation.guide.gradients_at:
        yield "frugal", Frugal(Frugal.Settings(leaps=3, persist=True))
    else:
        yield "lazy", Lazy(Lazy.Settings())
    yield "exact", Exact(Exact.Settings(budget=COSTLY_BUDGET))
    # With scores, only to show whether they mislead.
    yield (
        "random",
        RandomSwaps(RandomSwaps.Settings(tries=32 if evaluation.victim.has_scores else 128)),
    )
    if not has_gradients:
        settings = LabelOnly.Settings(rounds=12, trials=32, only_without_scores=True)
        yield "label-only", LabelOnly(settings)


def members_for_tricks(evaluation: Evaluation) -> Iterator[tuple[str, Attack]]:
    """For a threat with so many options, or so long ones, that `ga` would take minutes a text."""
    victim, threat = evaluation.victim, evaluation.threat
    budget = COSTLY_BUDGET if victim.multiply_adds else Exact.Settings().budget
    if (has_bounds := victim.has_bounds_under(threat)) and victim.deterministic:
        yield "exact", Exact(Exact.Settings(budget=0))  # Bounds alone.
    if threat.max_queries is not None:  # All options of one word could take every query.
        yield "tricks", Tricks(Tricks.Settings(persist=False))
        yield from _openers(evaluation, budget)
    elif threat.edits_first or threat.max_swaps is not None:
        yield "fewest", Fewest(Fewest.Settings())
    yield "tricks", Tricks(Tricks.Settings())
    if has_bounds or not threat.adds_any_text:
        yield "exact", Exact(Exact.Settings(budget=budget, whole=not has_bounds))
    # With scores, only to show whether they mislead. Padded texts are too long to pay for that.
    if not (victim.multiply_adds and victim.has_scores and threat.adds_any_text):
        yield "random", RandomSwaps(RandomSwaps.Settings(tries=32 if victim.has_scores else 128))
    if not victim.has_scores:
        yield "label-only", LabelOnly(LabelOnly.Settings(only_without_scores=True))


def _openers(evaluation: Evaluation, budget: int) -> Iterator[tuple[str, Attack]]:
    if evaluation.threat.max_queries is not None:
        # The other members change one word at a time, and any of them could spend all the queries.
        if evaluation.victim.deterministic:
            yield "exact", Exact(Exact.Settings(budget=budget, whole=True))
        yield "broad", Broad(Broad.Settings())
    elif evaluation.threat.edits_first:
        # The others stop at a success of any length, which would flatter the figures by edits.
        yield "fewest", Fewest(Fewest.Settings())
