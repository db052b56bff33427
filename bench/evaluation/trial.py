"""One victim on one split: its accuracy, and each example's outcome under an attack."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from bench.core.arrays import Ints
from bench.core.digests import digest, stage_digest
from bench.core.errors import BenchError, describe
from bench.core.progress import notice, track
from bench.data.dataset import Split
from bench.evaluation.attack import Attack, Evaluation
from bench.evaluation.engine import Engine
from bench.evaluation.journal import Journal, open_journal, peek
from bench.evaluation.protocol import ProtocolSettings
from bench.evaluation.referee import Finding, Referee
from bench.models.victim import Victim
from bench.records.metrics import accuracy
from bench.records.outcome import Outcome
from bench.records.record import Estimate, PluginFacts
from bench.text.target import Target
from bench.text.threat import Threat

_CODE = (
    *("evaluation/*.py", "records/outcome.py", "core/streams.py"),
    *("text/t*.py", "text/edits.py", "text/vocabulary.py", "text/pieces.py"),
    *("models/*victim.py", "models/words.py", "models/batching.py", "models/scoring/*.py"),
    *("core/noise.py",),
)
# Bounds are computed in floats too, so a proof needs more than rounding could explain.
PROOF_MARGIN = 1e-4


@dataclass(frozen=True)
class Trial:
    victim: Victim
    #: All that determines the victim's answers. None if unknown, and then no outcome is cached.
    fingerprint: str | None
    split: Split
    labels: Sequence[str]
    threat: Threat
    protocol: ProtocolSettings
    seed: int
    #: For an attack's own models.
    device: torch.device
    #: Whether an attack may cache work that does not depend on the victim.
    remembers: bool = True

    @cached_property
    def referee(self) -> Referee:
        return Referee(self.victim, self.split, self.labels, self.threat, self.seed)

    def clean_outcomes(self, rows: Sequence[int]) -> list[Outcome]:
        with track("Predicting", len(rows)) as advance:
            return self.referee.before_attack(rows, advance)

    def predictions(self) -> tuple[Ints, str | None]:
        """The class given to each example of the split, and the first error. An error's is -1."""
        with open_journal(self.key("whole split")) as journal:
            if journal.entries:
                return np.array(journal.entries[0]), None
            outcomes = self.clean_outcomes(range(len(self.split)))
            index = {label: place for place, label in enumerate(self.labels)}
            classes = [-1 if o.prediction is None else index[o.prediction] for o in outcomes]
            error = next((f"row {o.row}: {o.error}" for o in outcomes if o.error), None)
            journal.add([] if error else [classes])
            return np.array(classes), error

    def whole_accuracy(self) -> Estimate:
        return accuracy(self.predictions()[0], self.split.classes)

    def attack_outcomes(
        self, rows: Sequence[int], attack: Attack, facts: PluginFacts
    ) -> tuple[list[Outcome], float]:
        """The outcomes in the order of `rows`, and the seconds spent on them in all runs."""
        with open_journal(self._attack_key(facts)) as journal:
            ledger = _Ledger(journal)
            missing = [row for row in rows if row not in ledger.outcomes]
            if len(missing) < len(rows):
                notice(f"{len(rows) - len(missing):,} of {len(rows):,} outcomes are cached.")
            if missing:
                self._attack(missing, len(rows), attack, facts, ledger)
        return [ledger.outcomes[row] for row in rows], sum(ledger.seconds[row] for row in rows)

    def cached(self, rows: Sequence[int], attack: PluginFacts) -> int:
        key = self._attack_key(attack)
        return len({outcome["row"] for outcome, _ in peek(key)} & set(rows)) if key else 0

    def with_proofs(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Mark what the victim's bounds prove. Attacks have tried those too, as a test of them."""
        targets = [self._target(outcome.row) for outcome in outcomes]
        worst, failures = self.referee.batcher.worst_cases(targets)
        marked = []
        for index, (outcome, target) in enumerate(zip(outcomes, targets, strict=True)):
            if index in failures and outcome.status in ("held", "correct"):
                failed = {"status": "error", "error": f"its bounds raised {failures[index]}"}
                marked.append(outcome.model_copy(update=failed))
            elif outcome.error or index in failures or target.margin(worst[index]) <= PROOF_MARGIN:
                marked.append(outcome)
            elif outcome.status in ("fooled", "wrong"):
                raise BenchError(
                    f"Row {outcome.row} is certified, yet ended as {outcome.status}. The model's "
                    "bounds are unsound, so no record is written. Please report this."
                )
            else:
                marked.append(outcome.model_copy(update={"proof": "bounds"}))
        return marked

    def _attack(
        self, rows: list[int], total: int, attack: Attack, facts: PluginFacts, ledger: "_Ledger"
    ) -> None:
        clean, name = self.clean_outcomes(rows), facts.name
        ledger.add([outcome for outcome in clean if outcome.status != "correct"])
        targets = [self._target(outcome.row) for outcome in clean if outcome.status == "correct"]
        replay = self.protocol.randomised == "published"
        stuck = [Finding(t, stopped="nothing-to-swap") for t in targets if not t.positions]
        ledger.add(self.referee.judge(stuck, name, replay))
        targets = [target for target in targets if target.positions]

        with track(f"Attacking with {name}", total, total - len(targets)) as advance:

            def submit(findings: list[Finding]) -> None:
                ledger.add(self.referee.judge(findings, name, replay))
                advance(len(findings))

            engine = Engine(self.victim, self.protocol, self.seed, self.threat.max_queries)
            version = facts.checksum if self.remembers else None
            evaluation = Evaluation(targets, engine, submit, self.device, version)
            cause = "the attack gave no verdict"
            try:
                attack.run(evaluation)
            except BenchError:
                raise
            except (Exception, SystemExit) as error:
                cause = f"the attack raised {describe(error)}"
            submit([Finding(target, error=cause) for target in evaluation.targets])

    def _target(self, row: int) -> Target:
        split = self.split
        read = self.victim.tokens_read(split.example(row))
        return Target.under(
            self.threat, row, split.texts[row], split.classes[row], read, split.premise(row)
        )

    def _attack_key(self, attack: PluginFacts) -> str | None:
        if self.fingerprint is None:
            return None
        limits = (self.threat.synonyms.checksum, self.threat.max_swaps, self.threat.max_queries)
        return self.key(attack.model_dump(), limits, self.protocol.to_dict())

    def key(self, *particulars: object) -> str | None:
        """Where to cache something about this victim on this split; None if it must not be."""
        if self.fingerprint is None:
            return None
        data = (self.split.checksum, list(self.labels))
        return digest(stage_digest(*_CODE), self.fingerprint, data, self.seed, particulars)


class _Ledger:
    """Outcomes by row, each with its share of the time."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.clock = journal, time.monotonic()
        self.outcomes = {o["row"]: Outcome.model_validate(o) for o, _ in journal.entries}
        self.seconds: dict[int, float] = {o["row"]: seconds for o, seconds in journal.entries}

    def add(self, outcomes: list[Outcome]) -> None:
        if not outcomes:
            return
        started, self.clock = self.clock, time.monotonic()
        each = round((self.clock - started) / len(outcomes), 6)
        for outcome in outcomes:
            self.outcomes[outcome.row], self.seconds[outcome.row] = outcome, each
        # An error may pass, so the next run tries that example again.
        self.journal.add([o.stored(), each] for o in outcomes if o.status != "error")
