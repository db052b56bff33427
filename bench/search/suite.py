"""An attack that is made of others, and goes over the whole sample in rounds of growing effort."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bench.core import settings as base
from bench.results.outcome import Outcome
from bench.search.attack import Attack, Evaluation
from bench.threats.target import Target
from bench.threats.threat_model import ThreatModel
from bench.victims.victim import Victim

#: Attacks, each with the name that its successes get.
Members = Iterable[tuple[str, Attack]]


@dataclass(frozen=True)
class Round(Attack):
    #: What it does, to follow "to".
    aim: str
    members: Callable[[Evaluation], Members]
    #: About what it spends on an example, in passes of the original text.
    passes: Callable[[Target], float] | None = None
    #: Whether it gets the successes that searches handed on, and not the examples that stand.
    shortens: bool = False

    proves = has_members = True

    def takes(self, outcome: Outcome) -> bool:
        if self.shortens:
            return outcome.may_be_shortened
        return outcome.stands and not outcome.proof and outcome.stopped != "nothing-to-swap"

    def run(self, evaluation: Evaluation) -> None:
        for name, member in self.members(evaluation):
            evaluation.attack(name, member)
        for target in evaluation.targets:
            evaluation.judge(target, None)


class Suite(Attack):
    class Settings(base.Settings):
        effort: Annotated[int | None, base.Added(None)] = Field(None, ge=1)
        """The rounds to run; left out, all. What stands after fewer is open."""

    has_members = True
    settings: Settings

    @abstractmethod
    def rounds(self, victim: Victim, threat: ThreatModel) -> Sequence[Round]:
        """The cheapest strong attempt first."""

    def run(self, evaluation: Evaluation) -> None:
        """As a member of another attack. By itself, it is taken round by round by `AttackRun`."""
        rounds = self.rounds(evaluation.victim, evaluation.threat)[: self.settings.effort]
        each = (one.members(evaluation) for one in rounds if not one.shortens)
        Round("", lambda _: (member for members in each for member in members)).run(evaluation)
