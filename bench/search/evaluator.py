"""One victim on one split: its accuracy, and each example's outcome under an attack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

import numpy as np
import torch

from bench.core.arrays import Ints
from bench.core.deadline import limited_to, seconds_left
from bench.core.digests import digest
from bench.core.errors import UnsoundError
from bench.core.progress import notice, track
from bench.core.registry import Choice
from bench.core.storage.journal import discard, open_journal, peek, remembered
from bench.core.versions import stage_key
from bench.data.dataset import Split
from bench.models.proofs.relaxation import PROOF_MARGIN
from bench.results.metrics import accuracy, false_alarms_by_length, others
from bench.results.outcome import Outcome, Proof
from bench.results.record import Estimate, Others
from bench.search.attack import Attack, Evaluation
from bench.search.engine import Engine
from bench.search.outcome_log import OutcomeLog, store
from bench.search.pacing import in_parts, older_objects_frozen
from bench.search.referee import Referee
from bench.search.requests import Claim
from bench.search.scene import scene_of
from bench.spec.plugins import Facts, facts_of
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.victims.batching import Batcher
from bench.victims.columns import misordered
from bench.victims.transformer import TRIAL_TEXTS
from bench.victims.victim import Box, Victim


@dataclass(frozen=True)
class Evaluator:
    victim: Victim
    #: All that determines the victim's answers. None if unknown, and then no outcome is cached.
    fingerprint: str | None
    split: Split
    labels: Sequence[str]
    threat: ThreatModel
    protocol: ProtocolSettings
    seed: int
    #: For an attack's own models.
    device: torch.device
    #: Whether an attack may cache work that does not depend on the victim.
    remembers: bool = True
    #: Whether the fingerprint is only good for going on with a run that did not finish.
    only_resumes: bool = False

    def __post_init__(self) -> None:
        scene = partial(scene_of, self.threat.goal, self.split, self.victim)
        object.__setattr__(self, "threat", self.threat.within(scene))

    def referee(self, own_threat: bool = False) -> Referee:
        return Referee(self.victim, self.split, self.labels, self.threat, self.seed, own_threat)

    def predictions(self) -> tuple[Ints, str | None]:
        """The class given to each example of the split, and the first error. An error's is -1."""
        with open_journal(self.key("whole split")) as journal:
            if journal.entries:
                return np.array(journal.entries[0]), None
            outcomes = self.referee().clean_outcomes(range(len(self.split)))
            index = {label: place for place, label in enumerate(self.labels)}
            classes = [-1 if o.prediction is None else index[o.prediction] for o in outcomes]
            errors = (f"{self.split.where(o.row)}: {o.error}" for o in outcomes if o.error)
            error = next(errors, None)
            journal.add([] if error else [classes])
            return np.array(classes), error

    @property
    def is_predicted(self) -> bool:
        key = self.key("whole split")
        return bool(key and peek(key))

    def keep_predictions(self, predictions: tuple[Ints, str | None]) -> None:
        """Cache those that this same evaluator gave on another machine."""
        if predictions[1] is None:
            remembered(self.key("whole split"), predictions[0].tolist)

    def whole_accuracy(self) -> Estimate:
        return accuracy(self.predictions()[0], self.split.classes)

    def others(self, rows: Sequence[int]) -> Others:
        """What the model says, with no attack, of these rows of other labels than the source."""
        source = self.threat.goal.source
        assert source is not None
        key = None if self.only_resumes else self.key("other labels", source, len(rows))
        with open_journal(key) as journal:
            if journal.entries:
                found = Others.model_validate(journal.entries[0])
            else:
                found = others(self.referee().clean_outcomes(rows), self.labels[source])
                journal.add([] if found.errors else [found.model_dump(exclude_unset=True)])
        bands = false_alarms_by_length(found, self.split, rows)
        return found.model_copy(update={"by_length": bands})

    def attack_outcomes(
        self, rows: Sequence[int], attack: Attack, facts: Facts, max_time: float | None = None
    ) -> tuple[list[Outcome], float]:
        """The outcomes in the order of `rows`, and the seconds spent on them in all runs.

        After `max_time` seconds, it gives those of the first rows that have one.
        """
        if self.only_resumes:
            self._keep_what_is_confirmed(attack, facts)
        with open_journal(self._attack_key(facts)) as journal:
            log, name = OutcomeLog(journal), facts["name"]
            if cached := sum(row in log.outcomes for row in rows):
                notice(f"{cached:,} of {len(rows):,} outcomes of {name} are cached.")
            try:
                if cached < len(rows):
                    with limited_to(max_time), older_objects_frozen():
                        self._attack_sample(rows, attack, facts, log)
            except KeyboardInterrupt:
                so_far = log.figure_so_far(rows)
                notice(f"\nInterrupted {name} on {len(rows):,} examples: {so_far}.")
                raise
        outcomes, seconds = log.finished(rows)
        # Only here: what one member leaves open, the next may yet decide.
        final = [o.model_copy(update={"status": "open"}) if o.is_open else o for o in outcomes]
        return final, seconds

    def _attack_sample(
        self, sample: Sequence[int], attack: Attack, facts: Facts, log: OutcomeLog
    ) -> None:
        rows = [row for row in sample if row not in log.outcomes]
        # A slow model could spend all of --max-time on the clean texts of the whole sample.
        if not (is_timed := seconds_left() < inf):
            rows = self._right_ones(rows, log, is_whole=len(rows) == len(sample))
        task, done = f"Attacking with {facts['name']}", len(sample) - len(rows)
        with track(task, len(sample), done, partial(log.figure_so_far, sample)) as log.advance:
            for part in in_parts(rows, self.victim, attack):
                right = self._right_ones(part, log) if is_timed else part
                self._attack(right, attack, facts, log, spent={})

    def _right_ones(self, rows: list[int], log: OutcomeLog, is_whole: bool = False) -> list[int]:
        """The others go to the log as they are."""
        clean = self.referee().clean_outcomes(rows)
        # The rows that a cache lacks are no fair sample: after a suite, all are misclassified.
        if is_whole and self.threat.goal.tests_the_order:
            answers = ((outcome.prediction, outcome.label) for outcome in clean)
            if warning := misordered(answers, self.labels):
                notice(warning)
        log.add([outcome for outcome in clean if outcome.status != "correct"])
        return [outcome.row for outcome in clean if outcome.status == "correct"]

    def _member_outcomes(
        self, name: str, attack: Attack, spent: Mapping[int, int]
    ) -> tuple[list[Outcome], float]:
        """Of an attack that another runs, on the rows that have spent these queries."""
        facts = facts_of(Choice(name, type(attack), attack.settings))
        # Under a limit, its outcomes depend on what the members before it have left.
        is_kept = self.threat.max_queries is None and not self.only_resumes
        with open_journal(self._attack_key(facts) if is_kept else None) as journal:
            log = OutcomeLog(journal)
            if rows := [row for row in spent if row not in log.outcomes]:
                task, done = f"Attacking with {name}", len(spent) - len(rows)
                with track(task, len(spent), done) as log.advance:
                    self._attack(rows, attack, facts, log, spent)
        return log.finished(spent)

    def _attack(
        self,
        rows: list[int],
        attack: Attack,
        facts: Facts,
        log: OutcomeLog,
        spent: Mapping[int, int],
    ) -> None:
        """The model has all these rows right."""
        referee, name = self.referee(attack.own_threat), facts["name"]
        targets = referee.targets(rows)
        left = {target.row: target for target in targets if target.positions or attack.own_threat}
        proof: Proof | None = "enumeration" if attack.proves and self.victim.deterministic else None
        stuck = [
            Claim(t, stopped="nothing-to-swap", proof=None if t.is_open_ended else proof)
            for t in targets
            if t.row not in left
        ]
        log.add(referee.judge(stuck, name, replay=False))
        if not left:
            return
        trial = (
            self.split.example(next(iter(left)), TRIAL_TEXTS[1]) if attack.takes_shortcuts else None
        )
        engine = Engine(self.victim, self.protocol, self.seed, trial)
        version = facts["checksum"] if self.remembers else None
        Evaluation(
            name, version, left, spent, engine, referee, log, self._member_outcomes, self.device
        ).carry_out(attack)

    def _keep_what_is_confirmed(self, attack: Attack, facts: Facts) -> None:
        """The model behind an address may have changed since a run on it broke off.

        That an example was lost can be asked again. That it stood cannot, short of a new search.
        """
        if not (entries := peek(key) if (key := self._attack_key(facts)) else []):
            return
        timed = ((Outcome.model_validate(stored), seconds) for stored, seconds in entries)
        lost = [(outcome, seconds) for outcome, seconds in timed if not outcome.stands]
        if not all(self.referee(attack.own_threat).confirms([outcome for outcome, _ in lost])):
            notice("The model answers otherwise than in the run that broke off. Starting afresh.")
            lost = []
        self.forget(facts)
        with open_journal(key) as journal:
            store(journal, lost)

    def uncached(self, rows: Sequence[int], attack: Facts) -> list[int]:
        key = self._attack_key(attack)
        known = {outcome["row"] for outcome, _ in peek(key)} if key else set()
        return [row for row in rows if row not in known]

    def forget(self, attack: Facts) -> None:
        if key := self._attack_key(attack):
            discard(key)

    def keep(self, attack: Facts, result: tuple[Sequence[Outcome], float]) -> None:
        """Cache outcomes that this same evaluator gave on another machine."""
        outcomes, seconds = result
        with open_journal(self._attack_key(attack)) as journal:
            store(journal, [(outcome, seconds / len(outcomes)) for outcome in outcomes])

    def with_proofs(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Mark what the victim's bounds prove. Attacks have tried those too, as a test of them."""
        targets = self.referee().targets([outcome.row for outcome in outcomes])
        boxes = [Box.whole(target) for target in targets if self.victim.can_bound(target)]
        margins, failures = Batcher(self.victim).least_margins(boxes)
        marked = {outcome.row: outcome for outcome in outcomes}
        for index, box in enumerate(boxes):
            outcome = marked[row := box.target.row]
            # Under a target, bounds may rule that class out where the model says a third.
            is_moot = outcome.status == "wrong" and self.threat.goal.target is not None
            if index in failures and (outcome.stands or outcome.status == "correct"):
                update = {"status": "error", "error": f"its bounds raised {failures[index]}"}
            elif outcome.error or is_moot or index in failures or margins[index] <= PROOF_MARGIN:
                continue
            elif outcome.status in ("fooled", "wrong"):
                where, ending = self.split.where(row), outcome.status
                raise UnsoundError(f"At {where}, a text is certified, yet ended as {ending}")
            else:
                status = "held" if outcome.stands else outcome.status
                update = {"status": status, "proof": outcome.proof or "bounds"}
            marked[row] = outcome.model_copy(update=update)
        return list(marked.values())

    def _attack_key(self, attack: Facts) -> str | None:
        threat = self.threat
        swaps = threat.synonyms.checksum, [dict(member.facts) for member in threat.members]
        limits = threat.max_swaps, threat.max_queries, sorted(threat.protected)
        stages = {"query limit": threat.max_queries, "check draws": self.uses_check_draws}
        used = [stage_key(stage) for stage, is_used in stages.items() if is_used]
        source = [threat.goal.source] if threat.adds_any_text else []  # It picks the added texts.
        return self.key(attack, swaps, limits, self.protocol.stored(), used, *source)

    @property
    def uses_check_draws(self) -> bool:
        return not self.victim.deterministic and self.protocol.randomised != "published"

    def key(self, *what: object) -> str | None:
        """Where to cache something about this victim on this split; None if it must not be."""
        if self.fingerprint is None:
            return None
        aim = self.threat.goal.threshold, self.threat.goal.target
        data = self.split.checksum, list(self.labels)
        return digest(stage_key("evaluation"), self.fingerprint, data, self.seed, aim, what)
