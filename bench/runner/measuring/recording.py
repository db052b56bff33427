"""From a cell's outcomes to its record."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from math import inf
from typing import Any

from pydantic_core import to_jsonable_python

from bench.adapters.kinds import adapter_name, is_remote
from bench.core import versions
from bench.core.plugin import Plugin
from bench.data.source import Source
from bench.evaluation.caveats import caveats, on_repeats, on_the_victim, on_training, unsteady
from bench.evaluation.probe import Probe, Report
from bench.evaluation.threat_caveats import on_the_relaxation, on_the_threat
from bench.migrations.schema_1 import upgraded
from bench.records import metrics
from bench.records import record as schema
from bench.records.cell import Cell, Part
from bench.records.environment import environment
from bench.records.goals import rows_for
from bench.records.identity import facts_of, versions_of
from bench.records.outcome import Outcome
from bench.records.record import SCHEMA_VERSION, Estimate, Record
from bench.runner.combinations import trained_under
from bench.runner.inputs import Inputs
from bench.runner.measuring.evaluators import attack_of, evaluator_of, others_of, whole_splits
from bench.runner.measuring.references import references_of
from bench.runner.opening import Opened
from bench.runner.threats import threat_facts
from bench.search.attack import Attack
from bench.victims.function import FunctionVictim
from bench.victims.purifier import Purified
from bench.victims.shortcuts import precision_of


def described(cell: Cell, inputs: Inputs, opened: Opened, outcomes: list[Outcome]) -> Record:
    """The record that a run with these outcomes would write, without a probe's figures."""
    return Recorder(cell, inputs, opened).record_of(outcomes, Report(metrics={}), 0.0)


def understood(source: Source, cell: Cell, opened: Opened) -> str | None:
    kind = "single texts" if source.split(cell.split).premises is None else "pairs of texts"
    goal, rule = cell.goal, None
    if goal and goal.threshold:
        rule = f"whether the probability of {goal.threshold_label} reaches {goal.threshold}"
    return opened.ready.understood(source.reading or kind, rule) if opened.ready else None


class Recorder:
    """Of one cell."""

    def __init__(self, cell: Cell, inputs: Inputs, opened: Opened) -> None:
        self.cell, self.inputs, self.opened, self.victim = cell, inputs, opened, opened.victim
        self.source, self.evaluator = inputs.data(cell.dataset), evaluator_of(cell, inputs, opened)
        self.choice = attack_of(cell, inputs)
        plugin = self.choice.plugin(self.choice.settings) if self.choice else None
        self.attack = plugin if isinstance(plugin, Attack) else None
        self.probe = plugin if isinstance(plugin, Probe) else None
        self.own_threat = bool(self.attack and self.attack.own_threat)

    @cached_property
    def others(self) -> schema.Others | None:
        is_costly = self.victim.multiply_adds > 0 or is_remote(self.cell.model.place)
        rows = others_of(self.cell, self.inputs, is_costly)
        return self.evaluator.others(rows) if rows else None

    def record_of(self, outcomes: list[Outcome], report: Report, seconds: float) -> Record:
        outcomes = [outcome.with_text_from(self.evaluator.split) for outcome in outcomes]
        record = self._record(outcomes, report, seconds).with_outcomes(outcomes)
        corpus = self.inputs.corpus(self.cell) if self.cell.is_on_training_data else None
        record.warnings += [*self.source.warnings, *self.opened.warnings]
        record.warnings += on_training(record, corpus)
        tables = (self.opened.synonyms, self.evaluator.threat.synonyms)
        record.warnings += [*dict.fromkeys(w for table in tables for w in table.warnings)]
        record.warnings += [*caveats(record), *report.warnings]
        record.warnings += on_the_threat(record, self.evaluator, self.opened.trained)
        record.warnings += on_the_victim(self.victim, self.attack, outcomes)
        if self.attack:
            record.warnings += self.attack.caveats(outcomes, self.victim)
            if self.attack.relaxes:
                record.warnings += on_the_relaxation(record, self.evaluator)
            record.warnings += unsteady(self.evaluator, outcomes)
        record.warnings += on_repeats(self.source, self.cell.split, corpus)
        return record.identified()

    def _figures(self, outcomes: list[Outcome]) -> dict[str, Estimate]:
        cell, evaluator, victim, attack = self.cell, self.evaluator, self.victim, self.attack
        proves = victim.is_provable and (victim.has_bounds or bool(attack and attack.proves))
        figures = metrics.of_sample(outcomes, attack is not None, proves and not self.own_threat)
        for swaps in metrics.SWAP_BUDGETS:
            if swaps > self._swaps_tried(outcomes):
                figures.pop(f"robust_within_{swaps}", None)  # So many were never tried.
        if self.others:
            figures["false_alarms"] = metrics.false_alarms(self.others)
        whole = "hard_accuracy" if cell.split == "hard" else "test_accuracy"
        if cell.split != "validation" and len(outcomes) == len(evaluator.split):
            figures[whole] = figures["clean_accuracy"]
        elif cell.split != "validation" and cell.split in whole_splits(cell):
            figures[whole] = evaluator.whole_accuracy()
        if cell.is_on_training_data:
            on_validation = replace(evaluator, split=self.source.split("validation"))
            figures["validation_accuracy"] = on_validation.whole_accuracy()
        return figures

    def _swaps_tried(self, outcomes: list[Outcome]) -> float:
        """On every example that held, and that has more words to swap."""
        if not isinstance(limit := self.cell.max_swaps, str):
            return limit or inf
        held = (self.evaluator.referee().target(o.row) for o in outcomes if o.stands)
        return min((t.max_swaps for t in held if t.max_swaps < len(t.positions)), default=inf)

    def _record(self, outcomes: list[Outcome], report: Report, seconds: float) -> Record:
        cell, source, opened, choice = self.cell, self.source, self.opened, self.choice
        defense, split = self.inputs.choice("defense", Plugin, cell.defense), self.evaluator.split
        kind = {"standard": bool(self.attack and self.attack.is_standard)}
        kind["own_threat"] = self.own_threat
        threats = [self.inputs.choice("threat", Plugin, part) for part in cell.threats]
        is_rough = self.attack and self.attack.takes_shortcuts
        stages = ["evaluation"]
        if self.probe:
            stages.append("probes")
        if self.attack and cell.max_queries is not None:
            stages.append("query limit")
        if self.attack and self.evaluator.uses_check_draws:
            stages.append("check draws")
        fields: dict[str, Any] = dict(  # noqa: C408
            schema=SCHEMA_VERSION,
            id="0",
            cell="",
            created=datetime.now(UTC),
            seed=cell.seed,
            attack_seed=cell.attack_seed,
            examples=len(outcomes),
            dataset=schema.DatasetFacts(
                name=source.name,
                settings=source.settings,
                # Of the data as it came, whatever the order of a model's columns.
                checksum=source.split(cell.split).checksum,
                left_out=split.left_out,
                split=cell.split,
                rows=len(split),
                rows_for_the_goal=self._rows_for_the_goal(),
                labels=list(opened.labels),
                source=source.kind,
                synthetic=source.traits.synthetic,
                places=split.places_of(outcome.row for outcome in outcomes),
            ),
            model=self._model(outcomes),
            defense=schema.DefenseFacts(
                **facts_of(defense) | self._stored_checksum() | opened.learnt
            ),
            attack=schema.AttackFacts(**facts_of(choice), **kind) if choice else None,
            threat=threat_facts(cell, self.evaluator, opened, outcomes),
            goal=cell.goal,
            protocol=self.evaluator.protocol.stored(),
            metrics=report.metrics | self._figures(outcomes),
            counts=metrics.count(outcomes) if self.attack else None,
            breakdown=metrics.breakdown(outcomes) if self.attack else None,
            others=self.others,
            indicators=report.indicators,
            cost=schema.Cost(
                train_seconds=round(opened.checkpoint.seconds if opened.checkpoint else 0, 2),
                attack_seconds=round(seconds, 2),
                queries=sum(outcome.queries for outcome in outcomes),
                max_time=cell.max_time,
                batch_size=cell.batch_size,
                rate=cell.rate,
            ),
            warnings=[],
            environment=environment(
                self.inputs.device, precision_of(self.victim) if is_rough else None
            ),
            quotes=metrics.quotes(outcomes) if source.traits.public else [],
            versions=versions_of([choice, *threats], stages),
            former_defaults=dict(cell.former_defaults),
            files=references_of(cell, self.inputs),
            outcomes_checksum=schema.outcomes_digest(outcomes),
        )
        return Record(**upgraded(to_jsonable_python(fields)))

    def _rows_for_the_goal(self) -> int | None:
        split = self.source.split(self.cell.split)
        rows = len(rows_for(self.cell.goal, split, self.source.data.labels))
        return None if rows == len(split) else rows

    def _stored_checksum(self) -> dict[str, str | None]:
        """A defense that predicts as when it was trained stays one defense on the board."""
        stored = self.cell.stored
        is_same = stored and stored.record.defense.name == self.cell.defense.name
        is_same = is_same and not self.opened.warnings
        return {"checksum": stored.record.defense.checksum} if stored and is_same else {}

    def _model(self, outcomes: list[Outcome]) -> schema.ModelFacts:
        cell, opened, vectors = self.cell, self.opened, self.inputs.vectors(self.cell)
        other = cell.stored.record if cell.stored and not cell.stored.on_own_data else None
        # The name is this run's: the same vectors may have been trained from under another.
        start = {"vectors": vectors and vectors.name}
        plugins = (opened.model, self.inputs.choice("defense", Plugin, cell.defense))
        own = versions_of(plugins, ["training", *["vectors"] * bool(vectors)] * cell.trains)
        if cell.stored:
            # A wrapper is no part of the stored weights: the one that ran is today's.
            then, wrapper = cell.stored.record, plugins[1]
            own = dict(then.model.versions)
            if trained_under(Part(then.defense.name)).name != then.defense.name:
                own.pop(then.defense.name, None)
            if isinstance(opened.victim, Purified):
                own |= versions.raised(wrapper.plugin, wrapper.name)
        facts: dict[str, Any] = {}
        if ready := opened.ready:
            own |= versions.raised(ready.versioned, cell.model.name)
            facts = ready.facts | {"opened_by": adapter_name(ready.adapter.request.place)}
            if isinstance(ready.victim, FunctionVictim):
                facts["score_step"] = ready.victim.score_step
                facts["score_ties"] = ready.victim.score_ties
        return schema.ModelFacts(
            **opened.model_facts(cell.model.name),
            versions=own,
            weights=opened.weights,
            checkpoint=opened.file,
            loading=opened.loading,
            **facts,
            understood=understood(self.source, cell, opened),
            adapter=cell.adapter,
            trained_on=(other.model.trained_on or other.dataset.name) if other else None,
            training=opened.checkpoint and opened.checkpoint.training | start,
            randomised=not self.victim.deterministic,
            max_tokens=self.victim.max_tokens,
            texts_cut=sum(self.victim.cuts(self.evaluator.split.example(o.row)) for o in outcomes),
        )
