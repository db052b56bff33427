"""`bench verify`: a record against its data, its threat and its model."""

import gc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter

import torch

from bench.core import registry
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.results import metrics
from bench.results.board import Board, Filed, Folders
from bench.results.goals import goal_of
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.results.texts import Texts, threats_with_their_files
from bench.results.verdicts import Verdict, failing_rows
from bench.results.votes import VOTE_SHARES
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system
from bench.runner.recording import Recorder
from bench.runner.stored import named_by, with_weights
from bench.runner.verifying import consistency, rerun, votes
from bench.search.attack import Attack
from bench.search.evaluator import Evaluator
from bench.search.pacing import older_objects_frozen
from bench.search.scene import scene_of
from bench.spec.flags import is_stored
from bench.spec.parts import External
from bench.spec.plugins import without_deleted_settings
from bench.spec.spec import Spec
from bench.threats.text.named import NAMED_TABLES
from bench.threats.text.synonyms import Synonyms, load_synonyms
from bench.threats.threat_model import OutsideThreatModel, ThreatModel
from bench.victims.adapters.kinds import adapter_name


@dataclass(frozen=True)
class Auditor:
    """What the command was given, and what it loads once for all records."""

    device: torch.device
    #: Held examples to attack again.
    rerun: int = 0
    texts: Texts = field(default_factory=Texts)
    synonyms: str | None = None
    #: As --model names it.
    model: str | None = None
    board: Folders = None
    _threats: dict[str, ThreatModel] = field(default_factory=dict, init=False)

    def verify(self, filed: Filed) -> Verdict:
        """Reading the record has checked its schema, and that its content gives its id."""
        verdict = Verdict.on(filed.record)
        with older_objects_frozen():
            try:
                record = filed.whole()
                if filed.record.each.tobytes() != record.each.tobytes():
                    verdict.failures.append("Its per_example does not follow from its outcomes.")
            except InputError as error:
                verdict.failures.append(str(error))
            else:
                _Audit(self, record, verdict).run()
            gc.collect()  # Or the next record's audit would freeze this one's model.
        return verdict

    @cached_property
    def other_attacks(self) -> consistency.OtherAttacks:
        return consistency.OtherAttacks(filed.record for filed in Board(self.board).scan()[0])

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.device)

    def table(self, record: Record) -> Synonyms:
        threat = record.threat
        if self.synonyms is None and threat.synonyms not in NAMED_TABLES:
            raise InputError(f"Give the table {threat.synonyms} with --synonyms.")
        return self._inputs.once("table", load_synonyms, self.synonyms or threat.synonyms)

    def threat(self, record: Record) -> ThreatModel:
        """Records share one, because it remembers the options of each word that it has met."""
        facts, refs = record.threat, threats_with_their_files(record)
        table = self.table(record) if facts.uses_table else Synonyms(facts.synonyms, {})
        swaps, words = facts.max_swaps, facts.protected
        key = digest(table.name, table.checksum, [ref.identity for ref in refs], swaps, words)
        if key not in self._threats:
            members = self._inputs.members(refs, table)
            self._threats[key] = ThreatModel(table, swaps, None, frozenset(words), members=members)
        return self._threats[key]

    def open(self, record: Record) -> tuple[Cell, OpenSystem]:
        given: dict[str, object] = {"data": self.texts.source(record)}
        spec = with_weights(record).but(threat=_with_threats_files(record).threat)
        source, inputs = spec.system.source, Inputs(self.device, given)
        if isinstance(source, External):
            if self.model is None or is_stored(self.model):
                raise InputError("bench did not train this model. Give it with --model.")
            if (name := adapter_name(self.model)) is None:
                raise InputError(
                    f"--model {self.model} is no folder, and has no prefix such as hf:."
                )
            adapter = without_deleted_settings("adapter", source.adapter.but(name=name))
            source = source.but(place=self.model, adapter=adapter)
            if not spec.has_two_tables:
                given["synonyms"] = self.table(record)
        elif self.model and is_stored(self.model):
            other, folder = named_by(self.model, self.board)
            found = {"checkpoint": other.model.checkpoint, "weights": other.model.weights}
            source = source.but(**found, record=other.id, place=folder)
        elif self.model:
            notice("--model is not used: bench trained this record's model, and has its weights.")
        if spec.threat.table and spec.trained_on:
            given["attack_table"] = self.table(record)
        spec = spec.with_source(source)
        # A named data set's training rows may be more or fewer here, with the same test rows.
        if spec.is_on_training_data and spec.data.kind == "plugin":
            rows = inputs.checkpoint(spec).training["checksum"]
            name = None if Cell(spec, inputs).corpus.checksum == rows else spec.data.name
            spec = spec.with_source(source.but(trained_on=name))
        if (opened := open_system(cell := Cell(spec, inputs))).weights != record.model.weights:
            raise InputError("--model has other weights than the record.")
        return cell, opened


@dataclass(frozen=True)
class _Audit:
    """Of one record. A check yields its faults, and raises an InputError if it cannot be made."""

    auditor: Auditor
    record: Record
    verdict: Verdict

    def run(self) -> None:
        record, verdict, unchecked = self.record, self.verdict, self.verdict.unchecked
        self._step("schema", consistency.against_its_spec(record))
        self._step("metrics", consistency.against_its_outcomes(record))
        if votes.has_certificates(record):
            self._step("figures by vote", votes.against_its_outcomes(record))
        if record.counts:
            self._step("the attack's kind", self._attacks_kind())
        if record.model.weights and any(outcome.proof for outcome in record.outcomes):
            others = self.auditor.other_attacks
            self._step("proofs against the board's attacks", others.against_proofs_of(record))
        self._step("texts", self._texts())
        if record.counts:
            self._step("swaps", self._swaps())
        if verdict.failures:
            return
        self._step("predictions", self._predictions())
        derived = {*metrics.of_sample(record.outcomes, True, True)}
        if record.vote:
            self._step("certificates", self._certificates())
            derived |= VOTE_SHARES.keys()
        if self.auditor.rerun:
            if record.counts:
                self._step("held examples", self._held_examples())
            self._step("warnings and other facts", self._other_facts())
            derived |= {"test_accuracy", "validation_accuracy", "false_alarms"}
            if unchecked.keys() & {"held examples", "certificates", "warnings and other facts"}:
                verdict.failures.append("--rerun was asked for, and could not be done.")
        else:
            if record.counts and record.counts.held:
                unchecked["held examples"] = "Only --rerun can show that they hold."
            if record.vote:
                unchecked["votes"] = "Only --rerun counts them again."
            unchecked["warnings"] = "Only --rerun can show that none is missing."
        if figures := record.metrics.keys() - derived:
            unchecked[", ".join(sorted(figures))] = "They do not follow from the outcomes."
        verdict.notes.append(f"Checked: {', '.join(verdict.checked)}.")
        verdict.notes += [f"Not checked: {name}. {why}" for name, why in unchecked.items()]
        verdict.notes += _not_installed(record)
        verdict.notes += rerun.no_longer_offered(record) if self.auditor.rerun else []

    def _step(self, name: str, faults: Iterable[str]) -> None:
        try:
            self.verdict.failures += faults
            self.verdict.checked.append(name)
        except InputError as error:
            self.verdict.unchecked[name] = str(error)

    def _attacks_kind(self) -> Iterator[str]:
        attack = self.record.attack
        assert attack
        try:
            plugin = registry.load("attack", attack.name, Attack)
        except InputError:
            if not attack.standard:
                raise
            plugin = Attack
        if (plugin.is_standard, plugin.own_threat) != (attack.standard, attack.own_threat):
            yield f"It is wrong about whether {attack.name} is standard, or has its own threat."

    def _texts(self) -> Iterator[str]:
        record, source = self.record, self.auditor.texts.source(self.record)
        split, labels = source.split(record.dataset.split), source.data.labels
        if split.checksum != record.dataset.checksum:
            yield f"{source.name} here is not the data that the record names: its checksum differs."
            return
        rows = [outcome.row for outcome in record.outcomes if outcome.row < len(split)]
        true = {row: (split.text_hash(row), labels[split.classes[row]]) for row in rows}
        other = [o for o in record.outcomes if true.get(o.row) != (o.text_hash, o.label)]
        yield from failing_rows(record, "have another text or label than the data", other)
        if record.goal or record.dataset.rows_for_the_goal:
            cell = Cell(_with_threats_files(record), Inputs(self.auditor.device, {"data": source}))
            if rows != cell.rows()[: len(rows)]:
                yield consistency.NOT_THE_SAMPLE
            if (others := record.others) and others.by_length:
                counted = cell.others(is_costly=False)[: others.examples]
                if others.by_length != metrics.false_alarms_by_length(others, split, counted):
                    yield "Its false alarms by length do not follow from the data's texts."

    def _swaps(self) -> Iterator[str]:
        record, facts = self.record, self.record.threat
        if record.attack and record.attack.own_threat:
            raise InputError("The attack has a threat model of its own.")
        threat = self.auditor.threat(record)
        # With threat.min_count the record's table is a part of this one.
        is_whole = facts.uses_table and not facts.settings.get("min_count")
        if is_whole and threat.synonyms.checksum != facts.synonyms_checksum:
            yield f"The record's table is not {threat.synonyms.name}: its checksum differs."
        traits = attrgetter("name", "uses_table", "edits_first")
        if traits(threat) != traits(facts):
            yield f"It is wrong about what the threat {facts.name} is."
        edited = record.with_outcomes([outcome for outcome in record.outcomes if outcome.swaps])
        try:
            edited = self.auditor.texts.restore(edited)
        except InputError:
            if threat.has_slots:  # Only the text says which spans it offers.
                raise
        if threat.adds_any_text:
            source = self.auditor.texts.source(record)
            goal, split = (
                goal_of(record.goal, source.data.labels, False),
                source.split(record.dataset.split),
            )
            threat = threat.within(partial(scene_of, goal, split))
        outside = [outcome for outcome in edited.outcomes if not _is_allowed(outcome, threat)]
        yield from failing_rows(record, "have swaps that the threat model does not allow", outside)

    @cached_property
    def _opened(self) -> tuple[Cell, OpenSystem]:
        return self.auditor.open(self.record)

    def _evaluator(self) -> Evaluator:
        """It takes nothing from the cache."""
        cell, opened = self._opened
        return replace(opened.evaluator(cell), fingerprint=None)

    def _predictions(self) -> Iterator[str]:
        """With the draws that the referee took, where the model is randomised."""
        evaluator, record = self._evaluator(), self.auditor.texts.restore(self.record)
        if not evaluator.victim.deterministic and not evaluator.victim.seeded:
            raise InputError("The model's draws cannot be repeated.")
        referee = evaluator.referee(own_threat=bool(record.attack and record.attack.own_threat))
        known = [o for o in record.outcomes if o.prediction is not None or o.status == "no-label"]
        denied = [o for o, holds in zip(known, referee.confirms(known), strict=True) if not holds]
        if denied and (changes := self._opened[1].warnings):  # Then they show nothing.
            raise InputError(changes[0])
        said = "get another prediction, or have an adversarial text that does not fool the model"
        yield from failing_rows(record, said, denied)

    def _certificates(self) -> Iterator[str]:
        yield from votes.against_the_model(self.record, self._evaluator(), self.auditor.rerun)

    def _held_examples(self) -> Iterator[str]:
        size = self.auditor.rerun
        yield from rerun.attack_again(self.record, self._evaluator(), size, self.verdict)

    def _other_facts(self) -> Iterator[str]:
        if not self.record.counts:
            unproven = rerun.unfounded(self.record, self._evaluator(), searches=False)
            yield from failing_rows(self.record, rerun.NOT_PROVEN, unproven)
        recorder, others = Recorder(*self._opened), self.record.others
        if others and self.record.cost.max_time:
            recorder.other_rows = recorder.other_rows[: others.examples]
        new = recorder.record_of(self.record.outcomes)
        yield from rerun.against_a_new_record(self.record, new, self.verdict)


def _with_threats_files(record: Record) -> Spec:
    members = tuple(threats_with_their_files(record))
    return record.spec.but(threat=record.spec.threat.but(members=members))


def _not_installed(record: Record) -> Iterator[str]:
    for kind, ref in record.spec.refs():
        try:
            if kind in ("defense", "attack", "threat"):
                registry.load(kind, ref.name, Plugin)
        except InputError:
            yield (
                f"The {kind} {ref.name} cannot be loaded. verify runs no plugin from a file, so "
                "to check all of this record, install it through an entry point."
            )


def _is_allowed(outcome: Outcome, threat: ThreatModel) -> bool:
    if not threat.has_slots and any(s.new not in threat.substitutes(s.old) for s in outcome.swaps):
        return False
    if outcome.text is None or outcome.adversarial is None:
        return not isinstance(threat.max_swaps, int) or len(outcome.swaps) <= threat.max_swaps
    try:
        return threat.swaps_between(outcome.text, outcome.adversarial) == outcome.swaps
    except OutsideThreatModel:
        return False
