"""`bench verify`: a record against its outcomes, its data, its table and its model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import torch

from bench.core import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.data.splits import fixed_shuffle
from bench.results import metrics
from bench.results.board import Board, Filed, Folders
from bench.results.goals import applies_to, labels_named, rows_for
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.results.texts import Texts
from bench.results.verdicts import Verdict, failing_rows
from bench.runner.evaluators import evaluator_of
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system
from bench.runner.recording import Recorder
from bench.runner.stored import is_stored, named_by, with_weights
from bench.runner.verifying import rerun
from bench.runner.verifying.contradictions import OtherAttacks
from bench.search.attack import Attack
from bench.search.evaluator import Evaluator
from bench.spec.defaults import changed_settings
from bench.spec.plugins import choice_of, without_deleted_settings
from bench.spec.spec import External, Spec, differences, flat
from bench.threats.text.named import NAMED_TABLES
from bench.threats.text.synonyms import Synonyms, load_synonyms
from bench.threats.threat_model import OutsideThreatModel, ThreatModel
from bench.victims.adapters.kinds import adapter_name

NOT_THE_SAMPLE = "Its examples are not the evaluation sample."


@dataclass(frozen=True)
class Auditor:
    device: torch.device
    #: Held examples to attack again.
    rerun: int = 0
    texts: Texts = field(default_factory=Texts)
    synonyms: str | None = None
    #: As --model names it.
    model: str | None = None
    board: Folders = None

    @cached_property
    def _inputs(self) -> Inputs:
        """For threats, whose models serve all records."""
        return Inputs(self.device)

    def verify(self, filed: Filed) -> Verdict:
        """Reading the record has checked its schema, and that its content gives its id."""
        verdict = Verdict.on(filed.record)
        try:
            record = filed.whole()
        except InputError as error:
            verdict.failures.append(str(error))
            return verdict
        verdict.failures += _inconsistencies(record)
        verdict.failures += _against_the_spec(record)
        if filed.record.each.tobytes() != record.each.tobytes():
            verdict.failures.append("Its per_example does not follow from its outcomes.")
        checked, unchecked = verdict.checked, verdict.unchecked
        checked += ["schema", "metrics"]

        def step(name: str, check: Callable[[Record], Iterator[str]]) -> None:
            try:
                verdict.failures += check(record)
                checked.append(name)
            except InputError as error:
                unchecked[name] = str(error)

        opened = cache(lambda: self._opened(record))

        def evaluator() -> Evaluator:
            return replace(evaluator_of(*opened()), fingerprint=None)

        def predictions(record: Record) -> Iterator[str]:
            faults = [*_against_the_model(self.texts.restore(record), evaluator())]
            if faults and (changes := opened()[2].warnings):  # Then they show nothing.
                raise InputError(changes[0])
            yield from faults

        def anew(record: Record) -> Iterator[str]:
            if not record.counts:
                yield from rerun.unattacked_proofs(record, evaluator())
            yield from rerun.against_a_new_record(
                record, Recorder(*opened()).record_of(record.outcomes), verdict
            )

        if record.counts:
            step("the attack's kind", _against_the_plugin)
        if record.model.weights and any(outcome.proof for outcome in record.outcomes):
            step("proofs against the board's attacks", self._other_attacks.against)
        step("texts", self._against_the_data)
        if record.counts:
            step("swaps", self._against_the_threat)
        if verdict.failures:
            return verdict
        step("predictions", predictions)
        if record.counts and self.rerun:
            step(
                "held examples",
                lambda one: rerun.attack_again(one, evaluator(), self.rerun, verdict),
            )
        elif record.counts and record.counts.held:
            unchecked["held examples"] = "Only --rerun can show that they hold."
        derived = {*metrics.of_sample(record.outcomes, True, True)}
        if self.rerun:
            step("warnings and other facts", anew)
            derived |= {"test_accuracy", "validation_accuracy", "false_alarms"}
            if unchecked.keys() & {"held examples", "warnings and other facts"}:
                verdict.failures.append("--rerun was asked for, and could not be done.")
        else:
            unchecked["warnings"] = "Only --rerun can show that none is missing."
        if others := record.metrics.keys() - derived:
            unchecked[", ".join(sorted(others))] = "They do not follow from the outcomes."
        verdict.notes.append(f"Checked: {', '.join(checked)}.")
        verdict.notes += [f"Not checked: {name}. {why}" for name, why in unchecked.items()]
        verdict.notes += _not_installed(record)
        verdict.notes += _no_longer_offered(record) if self.rerun else []
        return verdict

    @cached_property
    def _other_attacks(self) -> OtherAttacks:
        return OtherAttacks(Board(self.board).scan()[0])

    def _against_the_data(self, record: Record) -> Iterator[str]:
        source = self.texts.source(record)
        split = source.split(record.dataset.split)
        if split.checksum != record.dataset.checksum:
            yield f"{source.name} here is not the data that the record names: its checksum differs."
            return
        rows = [outcome.row for outcome in record.outcomes if outcome.row < len(split)]
        true = {row: (split.text_hash(row), source.data.labels[split.classes[row]]) for row in rows}
        other = [o for o in record.outcomes if true.get(o.row) != (o.text_hash, o.label)]
        yield from failing_rows(record, "have another text or label than the data", other)
        if record.goal and rows != rows_for(record.goal, split, source.data.labels)[: len(rows)]:
            yield NOT_THE_SAMPLE

    def _table(self, record: Record) -> Synonyms:
        threat = record.threat
        if self.synonyms is None and threat.synonyms not in NAMED_TABLES:
            raise InputError(f"Give the table {threat.synonyms} with --synonyms.")
        return self._inputs.once("table", load_synonyms, self.synonyms or threat.synonyms)

    def _against_the_threat(self, record: Record) -> Iterator[str]:
        if record.attack and record.attack.own_threat:
            raise InputError("The attack has a threat model of its own.")
        facts = record.threat
        table = self._table(record) if facts.uses_table else Synonyms(facts.synonyms, {})
        # With threat.min_count the record's table is a part of this one.
        is_whole = facts.uses_table and not facts.settings.get("min_count")
        if is_whole and table.checksum != facts.synonyms_checksum:
            yield f"The record's table is not {table.name}: its checksum differs."
        members = self._inputs.members(record.spec.threat.members, table)
        threat = ThreatModel(
            table, facts.max_swaps, None, frozenset(facts.protected), members=members
        )
        if (threat.name, threat.uses_table, threat.edits_first) != (
            facts.name,
            facts.uses_table,
            facts.edits_first,
        ):
            yield f"It is wrong about what the threat {facts.name} is."
        try:
            outcomes = self.texts.restore(record).outcomes
        except InputError:
            if threat.has_slots:  # Only the text says which spans it offers.
                raise
            outcomes = record.outcomes
        outside = [outcome for outcome in outcomes if not _is_allowed(outcome, threat)]
        yield from failing_rows(record, "have swaps that the threat model does not allow", outside)

    def _opened(self, record: Record) -> tuple[Spec, Inputs, OpenSystem]:
        given: dict[str, object] = {"data": self.texts.source(record)}
        spec = with_weights(record)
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
                given["synonyms"] = self._table(record)
        elif self.model and is_stored(self.model):
            other, folder = named_by(self.model, self.board)
            found = {"checkpoint": other.model.checkpoint, "weights": other.model.weights}
            source = source.but(**found, record=other.id, place=folder)
        elif self.model:
            notice("--model is not used: bench trained this record's model, and has its weights.")
        if spec.threat.table and spec.trained_on:
            given["attack table"] = self._table(record)
        spec = spec.with_source(source)
        # A named data set's training rows may be more or fewer here, with the same test rows.
        if spec.is_on_training_data and spec.data.kind == "plugin":
            rows = inputs.checkpoint(spec).training["checksum"]
            name = None if inputs.corpus(spec).checksum == rows else spec.data.name
            spec = spec.with_source(source.but(trained_on=name))
        if (opened := open_system(spec, inputs)).weights != record.model.weights:
            raise InputError("--model has other weights than the record.")
        return spec, inputs, opened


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


def _no_longer_offered(record: Record) -> Iterator[str]:
    made_by = record.environment
    release = made_by.versions.get("robust-text-bench")
    release = f"{release} (commit {made_by.commit[:7]})" if made_by.commit else release
    for kind, ref in record.spec.refs():
        try:
            if described := registry.described(kind, ref.name):
                choice_of(kind, Plugin, ref)
                if kind == "threat" and described.get("version", 1) != ref.version:
                    yield f"{ref.name} now allows other edits. Release {release} repeats it."
        except InputError:
            changed = (
                one for one in changed_settings(record.spec) if one.startswith(f"{ref.name}.")
            )
            settings = ", ".join(f"{name}={record.spec.settings()[name]}" for name in changed)
            yield f"{ref.name} can no longer run with {settings}. Release {release} repeats it."


def _against_the_spec(record: Record) -> Iterator[str]:
    """The board groups by the spec and shows the other fields, so the two must agree."""
    data, threat, spec = record.dataset, record.threat, record.spec
    shown: dict[str, object] = {
        "--dataset": data.name,
        "--split": data.split,
        "the labels": data.labels,
    }
    shown |= {"the data": data.checksum[:12], "--protect": threat.protected}
    shown |= {"--model": record.model.name, "--defense": record.defense.name}
    shown |= {"--threat": threat.name, "--attack": record.attack and record.attack.name}
    shown |= {"--max-swaps": threat.max_swaps, "--max-queries": threat.max_queries}
    shown |= {"--seed": record.seed, "--attack-seed": record.attack_seed, "the goal": record.goal}
    shown["the table"] = threat.synonyms_checksum[:12] if threat.uses_table else None
    named = spec.named() | {"the goal": spec.goal}
    shown |= flat({"protocol": record.protocol, "threat": threat.settings})
    shown |= flat({one.name: one.settings for one in (record.attack, *threat.plugins) if one})
    if found := differences({name: named.get(name) for name in shown}, shown):
        yield f"Its spec contradicts its other fields: {'; '.join(found)}."


def _inconsistencies(record: Record) -> Iterator[str]:
    outcomes, attacked = record.outcomes, record.counts is not None
    rows, order = [outcome.row for outcome in outcomes], fixed_shuffle(record.dataset.rows)
    # Which rows a goal passes over shows only in the data.
    order = list(filter({*rows}.__contains__, order)) if record.goal else order
    if rows != order[: record.examples] or not all(
        applies_to(record.goal, o.label) for o in outcomes
    ):
        yield NOT_THE_SAMPLE
    if unknown := {*labels_named(record.goal)} - {*record.dataset.labels}:
        yield f"Its goal names {min(unknown)!r}, which is none of its labels."
    if not outcomes:
        return
    for name, figure in metrics.of_sample(outcomes, attacked, True).items():
        if record.metrics.get(name, figure) != figure:
            yield f"Its {name} does not follow from its outcomes, which give {figure.value:.4f}."
    if record.counts:
        unstated = {"open"} if record.counts.open is None else set()
        stated, found = (
            one.model_dump(exclude=unstated) for one in (record.counts, metrics.count(outcomes))
        )
        if stated != found:
            yield "Its counts do not follow from its outcomes."
    if record.metrics.get("false_alarms") != (
        record.others and metrics.false_alarms(record.others)
    ):
        yield "Its false alarms do not follow from its examples of the other labels."
    if record.breakdown:
        sides = (metrics.breakdown(outcomes), record.breakdown)
        if len({side.model_dump_json(exclude={"mean_swap_share"}) for side in sides}) > 1:
            yield "Its breakdown does not follow from its outcomes."
    yield from failing_rows(
        record, "contradict themselves", [o for o in outcomes if not _is_coherent(o, record)]
    )


def _against_the_plugin(record: Record) -> Iterator[str]:
    assert record.attack is not None
    try:
        plugin = registry.load("attack", record.attack.name, Attack)
    except InputError:
        if not record.attack.standard:
            raise
        plugin = Attack
    said = record.attack.standard, record.attack.own_threat
    if (plugin.is_standard, plugin.own_threat) != said:
        yield f"It is wrong about whether {record.attack.name} is standard, or has its own threat."


def _is_coherent(outcome: Outcome, record: Record) -> bool:
    status, limit = outcome.status, record.threat.max_queries
    if status == "error":
        return True
    said, target = outcome.adversarial_prediction, record.goal and record.goal.target_label
    if outcome.prediction != outcome.label:
        before_attack = "no-label" if outcome.prediction is None else "wrong"
        expected = [] if outcome.swaps else [before_attack]
    elif not outcome.swaps:
        is_told_apart = outcome.is_open and record.counts and record.counts.open is not None
        expected = ["open"] if is_told_apart else ["held", "correct"]
    elif said is None:
        expected = ["no-label"]
    else:
        expected = ["fooled"] if said != outcome.label and target in (None, said) else []
    return (
        status in expected
        and not (outcome.proof and outcome.no_label)
        and (not outcome.proof or (status in ("held", "correct") and not record.model.randomised))
        and (limit is None or not outcome.swaps or outcome.queries <= limit)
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


def _against_the_model(record: Record, evaluator: Evaluator) -> Iterator[str]:
    """With the draws that the referee took, where the model is randomised."""
    if not evaluator.victim.deterministic and not evaluator.victim.seeded:
        raise InputError("The model's draws cannot be repeated.")
    referee = evaluator.referee(own_threat=bool(record.attack and record.attack.own_threat))
    known = [
        outcome
        for outcome in record.outcomes
        if outcome.prediction is not None or outcome.status == "no-label"
    ]
    denied = [o for o, holds in zip(known, referee.confirms(known), strict=True) if not holds]
    said = "get another prediction, or have an adversarial text that does not fool the model"
    yield from failing_rows(record, said, denied)
