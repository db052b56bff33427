"""The standard ensemble. An example holds only if it holds against every member."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from pydantic import Field

from bench import Attack, Evaluation, Outcome, Round, Suite, ThreatModel, Victim

from . import quick
from .broad import Broad
from .exact import Exact
from .fewest import Fewest
from .frugal import Frugal
from .ga import Genetic
from .gradient import GradientAscent
from .label_only import LabelOnly
from .lazy import Lazy
from .lexicon import Lexicon
from .onward import Onward
from .pwws import Pwws
from .random_swaps import RandomSwaps
from .shorter import Bisect, wants_the_fewest
from .strong_words import StrongWords
from .tricks import Tricks

#: Raise it with any change to the members, their order or their settings.
VERSION, WITH_QUICK_ROUNDS = 2, 3
# An enumeration this small is worth its passes on a costly model.
COSTLY_BUDGET = Exact.costly_defaults["budget"]
SPLITS = 64
_SEARCHES = (Broad, Fewest, Frugal, Lazy, Pwws, GradientAscent, Genetic, RandomSwaps, LabelOnly)
# Fewer late successes than these are to be expected of any search.
FEW_EXAMPLES, FEW_IN_ALL = 2, 0.02

Members = Iterator[tuple[str, Attack]]
Stage = Callable[[Evaluation], Members]


class Auto(Suite):
    """The standard ensemble: every attack that applies, the cheapest first, with proofs."""

    class Settings(Suite.Settings):
        version: int = Field(VERSION, ge=VERSION, le=WITH_QUICK_ROUNDS)
        """Of the suite, so that each record says which members it had. 3 is 2 with quick rounds
        before it, and the default on a costly model."""

    # Its results change with any member's.
    version = 1 + sum(
        one.version - 1 for one in (Exact, Tricks, Lexicon, Onward, Bisect, StrongWords, *_SEARCHES)
    )
    costly_defaults = {"version": WITH_QUICK_ROUNDS}
    proves = is_standard = takes_shortcuts = relaxes = True
    settings: Settings

    def rounds(self, victim: Victim, threat: ThreatModel) -> list[Round]:
        if threat.allows_anything:
            return [Round(AIMS[stage], stage) for stage in (_anything, _after_anything)]
        # A union gets all that each of its parts would get alone.
        stages: list[Stage] = [_tricks, _after_tricks] if threat.members_with_tricks else []
        if threat.members_with_tricks < max(1, len(threat.members)):
            stages += (
                [_sparing, _after_sparing] if victim.multiply_adds else [_greedy, _wide, _last]
            )
        # Under a limit on queries, `broad` makes more of them than the quick rounds would.
        if threat.max_queries is None and self.settings.version == WITH_QUICK_ROUNDS:
            return quick.around(
                lambda evaluation: chain(*(one(evaluation) for one in stages)), threat
            )
        return [Round(AIMS[stage], stage) for stage in stages]

    def caveats(self, outcomes: Sequence[Outcome], victim: Victim) -> list[str]:
        """A member sees only what the earlier ones left, so its successes are their misses."""
        broken = Counter(outcome.broken_by for outcome in outcomes)
        few, said = max(FEW_EXAMPLES, FEW_IN_ALL * len(outcomes)), []
        late = sum(broken[name] for name in ("exact", "ga", "random", "label-only"))
        guided = ("gradient", "frugal", "lexicon", "descent", "strong-words")
        early = sum(broken[name] for name in guided)
        if victim.gradients_at and late > max(few, early / 2):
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


def _greedy(evaluation: Evaluation) -> Members:
    """A member with its default settings shares its outcomes with runs of its own."""
    victim = evaluation.victim
    if victim.relaxation is not None:
        yield "relaxation", Exact(Exact.Settings(budget=0, splits=SPLITS))  # Bounds alone.
    elif victim.has_bounds_under(evaluation.threat) and victim.deterministic:
        yield "exact", Exact(Exact.Settings(budget=0))  # Bounds alone: one pass an example.
    yield from _openers(evaluation)
    yield "pwws", Pwws(Pwws.Settings())
    if evaluation.guide.gradients_at:
        yield "gradient", GradientAscent(GradientAscent.Settings())


def _wide(evaluation: Evaluation) -> Members:
    pair = [("exact", Exact(Exact.Settings())), ("ga", Genetic(Genetic.Settings()))]
    # Under a limit on queries, an enumeration that cannot finish would leave `ga` none.
    yield from pair if evaluation.threat.max_queries is None else reversed(pair)


def _last(evaluation: Evaluation) -> Members:
    yield "random", RandomSwaps(RandomSwaps.Settings())
    yield "label-only", LabelOnly(LabelOnly.Settings(only_without_scores=True))
    if evaluation.victim.relaxation is not None:
        # Last, since its candidate swaps nearly every word, and the others may find fewer.
        yield "relaxation", Exact(Exact.Settings(budget=1, splits=SPLITS))


def _sparing(evaluation: Evaluation) -> Members:
    """For a costly model."""
    yield from _openers(evaluation)
    if evaluation.guide.gradients_at:
        yield "frugal", Frugal(Frugal.Settings(leaps=3, persist=True))
    else:
        yield "lazy", Lazy(Lazy.Settings())


def _after_sparing(evaluation: Evaluation) -> Members:
    yield "exact", Exact(Exact.Settings(budget=COSTLY_BUDGET))
    # With scores, only to show whether they mislead.
    yield (
        "random",
        RandomSwaps(RandomSwaps.Settings(tries=32 if evaluation.victim.has_scores else 128)),
    )
    if not evaluation.guide.gradients_at:
        settings = LabelOnly.Settings(rounds=12, trials=32, only_without_scores=True)
        yield "label-only", LabelOnly(settings)


def _tricks(evaluation: Evaluation) -> Members:
    """For a threat with so many options, or so long ones, that `ga` would take minutes a text."""
    victim, threat = evaluation.victim, evaluation.threat
    if victim.has_bounds_under(threat) and victim.deterministic:
        yield "exact", Exact(Exact.Settings(budget=0))  # Bounds alone.
    if threat.max_queries is not None:  # All options of one word could take every query.
        yield "tricks", Tricks(Tricks.Settings(persist=False))
        yield from _openers(evaluation)
    elif wants_the_fewest(evaluation):
        yield "fewest", Fewest(Fewest.Settings())
    yield "tricks", Tricks(Tricks.Settings())


def _after_tricks(evaluation: Evaluation) -> Members:
    victim, threat = evaluation.victim, evaluation.threat
    if (has_bounds := victim.has_bounds_under(threat)) or not threat.adds_any_text:
        yield "exact", Exact(Exact.Settings(budget=_budget(victim), whole=not has_bounds))
    # With scores, only to show whether they mislead. Padded texts are too long to pay for that.
    if not (victim.multiply_adds and victim.has_scores and threat.adds_any_text):
        yield "random", RandomSwaps(RandomSwaps.Settings(tries=32 if victim.has_scores else 128))
    if not victim.has_scores:
        yield "label-only", LabelOnly(LabelOnly.Settings(only_without_scores=True))


def _anything(evaluation: Evaluation) -> Members:
    if evaluation.victim.word_sum:
        yield "weights", Exact(Exact.Settings(budget=0))  # They give the proof, or the worst text.
    yield "strong-words", StrongWords(StrongWords.Settings())


def _after_anything(evaluation: Evaluation) -> Members:
    has_scores = evaluation.victim.has_scores
    yield "random", RandomSwaps(RandomSwaps.Settings(tries=32 if has_scores else 128))
    if not has_scores:
        yield "label-only", LabelOnly(LabelOnly.Settings(only_without_scores=True))


def _budget(victim: Victim) -> int:
    return COSTLY_BUDGET if victim.multiply_adds else Exact.Settings().budget


def _openers(evaluation: Evaluation) -> Members:
    if evaluation.threat.max_queries is not None:
        # The other members change one word at a time, and any of them could spend all the queries.
        if evaluation.victim.deterministic:
            yield "exact", Exact(Exact.Settings(budget=_budget(evaluation.victim), whole=True))
        yield "broad", Broad(Broad.Settings())
    elif evaluation.threat.edits_first:
        # The others stop at a success of any length, which would flatter the figures by edits.
        yield "fewest", Fewest(Fewest.Settings())


AIMS: dict[Stage, str] = {
    _tricks: "try the tricks",
    _greedy: "search greedily",
    _sparing: "search",
    _anything: "put in the strongest words",
    _wide: "search widely",
    **dict.fromkeys(
        (_after_tricks, _after_sparing, _after_anything, _last), "check what the searches left"
    ),
}
