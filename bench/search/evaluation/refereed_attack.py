"""One attack on one victim: its claims pass the referee, and become outcomes in a journal."""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import TypeVar

import torch

from bench.core import deadline
from bench.core.digests import digest
from bench.core.errors import BenchError, describe
from bench.core.progress import notice, track
from bench.core.registry import Choice
from bench.core.storage.journal import Journal, remembered
from bench.results.outcome import Outcome, Proof
from bench.search.attack import Attack, Evaluation
from bench.search.engine import Engine
from bench.search.evaluation.pacing import figure_so_far, in_parts
from bench.search.evaluation.referee import Referee
from bench.search.requests import Claim
from bench.spec.plugins import Facts, facts_of
from bench.threats.threat_model import ProtocolSettings
from bench.victims.columns import misordered
from bench.victims.transformer import TRIAL_TEXTS

T = TypeVar("T")


@contextmanager
def _older_objects_frozen() -> Iterator[None]:
    """Or each full collection walks all of torch and the vocabulary, for a quarter second."""
    if gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@dataclass
class RefereedAttack:
    name: str
    referee: Referee
    protocol: ProtocolSettings
    device: torch.device
    journal: Journal
    #: Of the attack; None if it may cache no work of its own.
    version: str | None
    #: The queries that each row used before this attack.
    spent: Mapping[int, int]
    #: Gives the outcomes of another attack on some rows, and its seconds.
    run_member: Callable[[list[int], Attack, Facts, Mapping[int, int]], tuple[list[Outcome], float]]

    def __post_init__(self) -> None:
        self.victim, self.threat = self.referee.victim, self.referee.threat
        entries = self.journal.entries
        self.outcomes = {o["row"]: Outcome.model_validate(o) for o, _ in entries}
        #: Each row's share of the time.
        self.seconds = defaultdict(float, {o["row"]: seconds for o, seconds in entries})
        #: The outcomes of the attacks that this one has run on a row.
        self._earlier: dict[int, list[Outcome]] = defaultdict(list)
        self._clock = time.monotonic()
        self._advance: Callable[[int], None] = lambda steps: None

    @_older_objects_frozen()
    def attack(
        self, rows: list[int], sample: Sequence[int], attack: Attack, is_member: bool
    ) -> None:
        """`rows` are those of the sample without an outcome. A member is given only right ones."""
        so_far = None if is_member else partial(figure_so_far, sample, self.outcomes)
        # A slow model could spend all of --max-time on the clean texts of the whole sample.
        is_timed = not is_member and deadline.seconds_left() < inf
        if not (is_member or is_timed):
            rows = self._right_ones(rows, is_whole=len(rows) == len(sample))
        task, done = f"Attacking with {self.name}", len(sample) - len(rows)
        with track(task, len(sample), done, so_far) as self._advance:
            for part in [rows] if is_member else in_parts(rows, self.victim, attack):
                self._attack_part(self._right_ones(part) if is_timed else part, attack)

    def _right_ones(self, rows: list[int], is_whole: bool = False) -> list[int]:
        """The others have their outcome already."""
        clean = self.referee.clean_outcomes(rows)
        # The rows that a cache lacks are no fair sample: after a suite, all are misclassified.
        answers = ((outcome.prediction, outcome.label) for outcome in clean)
        if (
            is_whole
            and self.threat.goal.tests_the_order
            and (warning := misordered(answers, self.referee.labels))
        ):
            notice(warning)
        self._record([outcome for outcome in clean if outcome.status != "correct"])
        return [outcome.row for outcome in clean if outcome.status == "correct"]

    def _attack_part(self, rows: list[int], attack: Attack) -> None:
        targets = self.referee.targets(rows)
        proof: Proof | None = "enumeration" if attack.proves and self.victim.deterministic else None
        stuck = [target for target in targets if not (target.positions or attack.own_threat)]
        self.submit([Claim(t, stopped="nothing-to-swap", proof=proof) for t in stuck])
        if not (targets := [target for target in targets if target.positions or attack.own_threat]):
            return
        trial = targets[0].example(TRIAL_TEXTS[1]) if attack.takes_shortcuts else None
        engine = Engine(self.victim, self.protocol, self.referee.seed, self._queries_left, trial)
        evaluation, cause = Evaluation(targets, engine, self), "the attack gave no verdict"
        try:
            attack.run(evaluation)
        except BenchError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"the attack raised {describe(error)}"
        self.submit([Claim(target, error=cause) for target in evaluation.targets])

    def submit(self, claims: list[Claim]) -> list[int]:
        replay = self.protocol.randomised == "published"
        checked = [f if not f.proof or self._covers(f) else _unproven(f) for f in claims]
        self._record(self.referee.judge(checked, self.name, replay))
        return [claim.target.row for claim in claims]

    def delegate(self, rows: list[int], name: str, attack: Attack) -> list[int]:
        facts = facts_of(Choice(name, type(attack), attack.settings))
        spent = {row: self._queries_used(row) for row in rows}
        outcomes, seconds = self.run_member(rows, attack, facts, spent)
        # Its time counts as it was measured, also if its outcomes came from the cache.
        self._clock, decided = time.monotonic(), []
        for outcome in outcomes:
            self.seconds[outcome.row] += seconds / len(rows)
            if not outcome.stands or outcome.proof:
                decided.append(outcome)
            else:
                self._earlier[outcome.row].append(outcome)
        self._record(decided)
        return [outcome.row for outcome in decided]

    def remembered(self, work: Callable[[], T], *about: object) -> T:
        return remembered(self.version and digest(self.version, *about), work)

    def _covers(self, claim: Claim) -> bool:
        """Whether a proof about the attack's target is one about the example."""
        given, whole = claim.target, self.referee.target(claim.target.row)
        if not self.victim.is_provable:
            return False
        may_lack_positions = whole.is_token_by_token and not self.victim.reads_fixed_tokens
        if may_lack_positions and self.victim.cuts(whole.example(whole.text)):
            return False
        fields = (
            "text",
            "premise",
            "label",
            "positions",
            "slot_spans",
            "options",
            "max_swaps",
            "goal",
        )
        return all(getattr(given, name) == getattr(whole, name) for name in fields)

    def _queries_used(self, row: int) -> int:
        return self.spent.get(row, 0) + sum(o.queries for o in self._earlier.get(row, ()))

    def _queries_left(self, row: int) -> int | None:
        limit = self.threat.max_queries
        return None if limit is None else limit - self._queries_used(row)

    def _record(self, outcomes: list[Outcome]) -> None:
        if not outcomes:
            return
        outcomes = [_after(outcome, self._earlier.pop(outcome.row, [])) for outcome in outcomes]
        started, self._clock = self._clock, time.monotonic()
        for outcome in outcomes:
            self.outcomes[outcome.row] = outcome
            self.seconds[outcome.row] += (self._clock - started) / len(outcomes)
        add_outcomes(self.journal, [(outcome, self.seconds[outcome.row]) for outcome in outcomes])
        self._advance(len(outcomes))


def add_outcomes(journal: Journal, timed: list[tuple[Outcome, float]]) -> None:
    # An error may pass, so the next run tries that example again.
    journal.add([o.stored(), round(seconds, 6)] for o, seconds in timed if o.status != "error")


def _unproven(claim: Claim) -> Claim:
    stopped = "undecided" if claim.stopped == "proven" else claim.stopped
    return claim._replace(proof=None, stopped=stopped)


def _after(outcome: Outcome, earlier: list[Outcome]) -> Outcome:
    """With what the attacks before it spent on the example, and any limit or refusal they met."""
    if not earlier:
        return outcome
    update: dict[str, object] = {
        count: sum(getattr(one, count) for one in (*earlier, outcome))
        for count in ("queries", "no_label")
    }
    if outcome.status == "held":
        if not outcome.proof and any(one.stopped == "max-queries" for one in earlier):
            update["stopped"] = "max-queries"
        if refused := next((one.refused for one in earlier if one.refused), None):
            # A model that flipped for a search and not for the referee may not repeat itself.
            update |= {"claimed": True, "refused": refused, "proof": None}
            update |= {"stopped": "undecided"} if outcome.proof else {}
    return outcome.model_copy(update=update)
