"""One victim on one split: its accuracy, and the outcomes of some examples under an attack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch

from bench.core.arrays import Ints
from bench.core.digests import digest
from bench.core.errors import UnsoundError
from bench.core.progress import track
from bench.core.registry import Choice
from bench.core.storage.journal import open_journal, peek, remembered
from bench.core.versions import stage_key
from bench.data.dataset import Split
from bench.models.proofs.relaxation import PROOF_MARGIN
from bench.results.metrics import accuracy, false_alarms_by_length, others
from bench.results.outcome import Outcome, Proof
from bench.results.record import Estimate, Others
from bench.search.attack import Attack, Evaluation
from bench.search.driver import run_search
from bench.search.engine import Engine
from bench.search.lexicon import Lexicon
from bench.search.outcome_log import OutcomeLog
from bench.search.referee import Referee
from bench.search.requests import Claim
from bench.search.scene import scene_of
from bench.spec.plugins import Facts, facts_of
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.victims.batching import Batcher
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
    _clean: dict[int, Outcome] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        is_limited = self.threat.max_queries is not None
        scene = partial(scene_of, self.threat.goal, self.split, self.victim, is_limited)
        object.__setattr__(self, "threat", self.threat.within(scene))

    def referee(self, own_threat: bool = False) -> Referee:
        return Referee(self.victim, self.split, self.labels, self.threat, self.seed, own_threat)

    def clean_outcomes(self, rows: Sequence[int]) -> list[Outcome]:
        """The model is asked about each row once."""
        if new := [row for row in rows if row not in self._clean]:
            self._clean.update(zip(new, self.referee().clean_outcomes(new), strict=True))
        return [self._clean[row] for row in rows]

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
        with open_journal(self._key_of_others(rows)) as journal:
            if journal.entries:
                found = Others.model_validate(journal.entries[0])
            else:
                found = others(self.clean_outcomes(rows), self.labels[source])
                journal.add([] if found.errors else [found.model_dump(exclude_unset=True)])
        bands = false_alarms_by_length(found, self.split, rows)
        return found.model_copy(update={"by_length": bands})

    def knows_others(self, rows: Sequence[int]) -> bool:
        key = self._key_of_others(rows)
        return bool(key and peek(key))

    def _key_of_others(self, rows: Sequence[int]) -> str | None:
        source = self.threat.goal.source
        return None if self.only_resumes else self.key("other labels", source, len(rows))

    def attack(
        self,
        rows: list[int],
        attack: Attack,
        facts: Facts,
        log: OutcomeLog,
        before: Mapping[int, Outcome],
    ) -> None:
        """The model has all these rows right. `before` is what other attacks made of them."""
        referee, name = self.referee(attack.own_threat), facts["name"]
        targets = referee.targets(rows)
        left = {target.row: target for target in targets if target.positions or attack.own_threat}
        proof: Proof | None = "enumeration" if attack.proves and self.victim.deterministic else None
        stuck = [
            Claim(t, stopped="nothing-to-swap", proof=proof if t.lists_every_edit else None)
            for t in targets
            if t.row not in left
        ]
        log.add(referee.judge(stuck, name, replay=False))
        if not left:
            return
        trial = (
            self.split.example(next(iter(left)), TRIAL_TEXTS[1]) if attack.takes_shortcuts else None
        )
        drive = partial(run_search, prunes=attack.prunes, hands_on=attack.continues)
        engine = Engine(self.victim, self.protocol, self.seed, trial, drive)
        version = facts["checksum"] if self.remembers else None
        Evaluation(
            *(name, version, left, before, engine, referee, log),
            *(self._member_outcomes, self._lexicon, self.device),
        ).carry_out(attack)

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.referee())

    def _member_outcomes(
        self, name: str, attack: Attack, rows: list[int], before: Mapping[int, Outcome]
    ) -> tuple[list[Outcome], float]:
        """Of an attack that another runs."""
        facts = facts_of(Choice(name, type(attack), attack.settings))
        # Otherwise its outcomes depend on what the members before it have left.
        is_kept = self.threat.max_queries is None and not (self.only_resumes or attack.continues)
        with OutcomeLog(self.attack_key(facts) if is_kept else None).opened() as log:
            if left := [row for row in rows if row not in log.outcomes]:
                task, done = f"Attacking with {name}", len(rows) - len(left)
                with track(task, len(rows), done) as log.advance:
                    self.attack(left, attack, facts, log, before)
        return log.finished(rows)

    def uncached(self, rows: Sequence[int], attack: Facts) -> list[int]:
        key = self.attack_key(attack)
        known = {outcome["row"] for outcome, _ in peek(key)} if key else set()
        return [row for row in rows if row not in known]

    def keep(self, attack: Facts, result: tuple[Sequence[Outcome], float]) -> None:
        """Cache outcomes that this same evaluator gave on another machine."""
        outcomes, seconds = result
        with OutcomeLog(self.attack_key(attack)).opened() as log:
            log.charge(outcomes, seconds)
            log.keep(outcomes)

    @property
    def has_bounds(self) -> bool:
        """Whether `with_proofs` applies. Under `any`, no bound over options is a proof."""
        if self.threat.allows_anything:
            return self.victim.word_sum is not None
        return self.victim.has_bounds_under(self.threat)

    def with_proofs(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Mark what the victim's bounds prove. Attacks have tried those too, as a test of them."""
        if self.threat.allows_anything:
            return list(map(self._with_edits_proven, outcomes))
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

    def _with_edits_proven(self, outcome: Outcome) -> Outcome:
        if not (word_sum := self.victim.word_sum):
            return outcome
        if outcome.error or outcome.prediction != outcome.label:
            return outcome.model_copy(update={"edits_proven": 0})
        target = self.referee().target(outcome.row)
        edits = word_sum.edits_proven(target)
        if 0 < len(outcome.swaps) <= edits:
            where = self.split.where(outcome.row)
            raise UnsoundError(f"At {where}, a text is proven against edits that fool the model")
        update: dict[str, object] = {"edits_proven": edits}
        if target.any_edits and edits >= target.any_edits.most:
            update |= {"status": "held" if outcome.stands else outcome.status, "proof": "bounds"}
        return outcome.model_copy(update=update)

    def attack_key(self, attack: Facts) -> str | None:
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
