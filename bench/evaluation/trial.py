"""One victim on one split: its accuracy, and each example's outcome under an attack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from bench.core.arrays import Ints
from bench.core.digests import digest, stage_digest
from bench.core.errors import BenchError
from bench.core.progress import notice, track
from bench.data.dataset import Split
from bench.evaluation.attack import Attack
from bench.evaluation.hearing import Hearing, add_outcomes
from bench.evaluation.journal import open_journal, peek, remembered
from bench.evaluation.protocol import ProtocolSettings
from bench.evaluation.prover import PROOF_MARGIN
from bench.evaluation.referee import Referee
from bench.models.victim import Box, Victim
from bench.records.metrics import accuracy
from bench.records.outcome import Outcome
from bench.records.record import Estimate, PluginFacts
from bench.text.target import Target
from bench.text.threat import Threat

_CODE = (
    *("evaluation/*.py", "records/outcome.py", "core/streams.py", "core/noise.py"),
    *("text/t*.py", "text/e*.py", "text/vocabulary.py", "text/pieces.py"),
    *("models/*victim.py", "models/words.py", "models/batching.py"),
    *("models/gradients.py", "models/intervals.py", "models/lstm.py", "models/scoring/*.py"),
)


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
    #: Whether the referee takes any edit, for an attack with a threat model of its own.
    own_threat: bool = False

    @cached_property
    def referee(self) -> Referee:
        return Referee(
            self.victim, self.split, self.labels, self.threat, self.seed, self.own_threat
        )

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

    @property
    def is_predicted(self) -> bool:
        key = self.key("whole split")
        return bool(key and peek(key))

    def keep_predictions(self, classes: Ints) -> None:
        """Cache those that this same trial gave on another machine."""
        remembered(self.key("whole split"), classes.tolist)

    def whole_accuracy(self) -> Estimate:
        return accuracy(self.predictions()[0], self.split.classes)

    def attack_outcomes(
        self,
        rows: Sequence[int],
        attack: Attack,
        facts: PluginFacts,
        spent: Mapping[int, int] | None = None,
    ) -> tuple[list[Outcome], float]:
        """The outcomes in the order of `rows`, and the seconds spent on them in all runs.

        `spent` is given for a member of an ensemble: the queries that each row has used so far.
        """
        shares_a_limit = spent is not None and self.threat.max_queries is not None
        with open_journal(None if shares_a_limit else self._attack_key(facts)) as journal:
            trial = replace(self, own_threat=True) if attack.own_threat else self
            hearing = Hearing(trial, journal, facts, spent or {})
            missing = [row for row in rows if row not in hearing.outcomes]
            if len(missing) < len(rows):
                cached = len(rows) - len(missing)
                notice(f"{cached:,} of {len(rows):,} outcomes of {facts.name} are cached.")
            if missing:
                hearing.hold(missing, len(rows), attack, known_right=spent is not None)
        return [hearing.outcomes[row] for row in rows], sum(hearing.seconds[row] for row in rows)

    def uncached(self, rows: Sequence[int], attack: PluginFacts) -> list[int]:
        key = self._attack_key(attack)
        known = {outcome["row"] for outcome, _ in peek(key)} if key else set()
        return [row for row in rows if row not in known]

    def keep(self, attack: PluginFacts, outcomes: Sequence[Outcome], seconds: float) -> None:
        """Cache outcomes that this same trial gave on another machine."""
        with open_journal(self._attack_key(attack)) as journal:
            add_outcomes(journal, [(outcome, seconds / len(outcomes)) for outcome in outcomes])

    def with_proofs(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Mark what the victim's bounds prove. Attacks have tried those too, as a test of them."""
        targets = [self.target(outcome.row) for outcome in outcomes]
        worst, failures = self.referee.batcher.worst_cases(list(map(Box.whole, targets)))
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
                marked.append(outcome.model_copy(update={"proof": outcome.proof or "bounds"}))
        return marked

    def target(self, row: int) -> Target:
        split = self.split
        read = self.victim.tokens_read(split.example(row))
        return Target.under(
            self.threat, row, split.texts[row], split.classes[row], read, split.premise(row)
        )

    def _attack_key(self, attack: PluginFacts) -> str | None:
        if self.fingerprint is None:
            return None
        limits = (self.threat.synonyms.checksum, self.threat.max_swaps, self.threat.max_queries)
        return self.key(
            attack.model_dump(), limits, sorted(self.threat.protected), self.protocol.to_dict()
        )

    def key(self, *particulars: object) -> str | None:
        """Where to cache something about this victim on this split; None if it must not be."""
        if self.fingerprint is None:
            return None
        data = (self.split.checksum, list(self.labels))
        return digest(stage_digest(*_CODE), self.fingerprint, data, self.seed, particulars)
