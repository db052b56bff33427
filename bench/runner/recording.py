"""From a spec's outcomes to its record."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from math import inf

from bench.core import versions
from bench.data.source import Source
from bench.results import metrics
from bench.results import record as schema
from bench.results.environment import environment
from bench.results.outcome import Outcome
from bench.results.record import SCHEMA_VERSION, Estimate, Record
from bench.results.votes import median_edits_certified, vote_figures
from bench.runner.cell import Cell
from bench.runner.opening import OpenSystem, TrainedModel, defense_facts
from bench.runner.references import references_of
from bench.search.attack import Attack
from bench.search.caveats import caveats, on_repeats, on_the_measuring, on_training
from bench.search.probe import Probe, Report
from bench.search.votes import on_the_certificates
from bench.spec.parts import External, Stored, Trained
from bench.spec.plugins import Facts, facts_of, pinned
from bench.spec.spec import Spec
from bench.threats.target import Target
from bench.threats.text.tokens import is_word
from bench.threats.threat import Threat
from bench.victims.adapters.users_model import UsersModel
from bench.victims.function_victim import FunctionVictim
from bench.victims.shortcuts import precision_of
from bench.victims.vote import Vote


def understood(source: Source, spec: Spec, model: UsersModel) -> str:
    kind = "single texts" if source.split(spec.data.split).premises is None else "pairs of texts"
    goal, rule = spec.goal, None
    if goal and goal.threshold:
        rule = f"whether the probability of {goal.threshold_label} reaches {goal.threshold}"
    return model.understood(source.reading or kind, rule)


class Recorder:
    """Of one spec."""

    def __init__(self, cell: Cell, opened: OpenSystem) -> None:
        self.cell, self.spec, self.inputs, self.source = cell, cell.spec, cell.inputs, cell.data
        self.opened, self.victim = opened, opened.victim
        self.evaluator, self.choice = opened.evaluator(cell), cell.attack
        plugin = self.choice.plugin(self.choice.settings) if self.choice else None
        self.attack = plugin if isinstance(plugin, Attack) else None
        self.probe = plugin if isinstance(plugin, Probe) else None
        self.own_threat = bool(self.attack and self.attack.own_threat)
        self.is_standard = bool(self.attack and self.attack.is_standard)
        self.trained = opened.model if isinstance(opened.model, TrainedModel) else None
        #: Those on which false alarms are counted. Under --max-time, it may have to take fewer.
        self.other_rows = self._all_others = cell.others(
            self.victim.multiply_adds > 0 or cell.is_on_a_server
        )

    @cached_property
    def others(self) -> schema.Others | None:
        return self.evaluator.others(self.other_rows) if self.other_rows else None

    def at_effort(self, effort: int) -> "Recorder":
        """Of the same run, had its attack been asked for only so many rounds."""
        ref, less, twin = self.spec.attack, {"effort": effort}, copy(self)
        assert ref
        ref = ref.but(settings=ref.settings | less, values=(ref.values or {}) | less)
        twin.spec = self.spec.but(attack=ref)
        twin.choice = replace(self.cell, spec=twin.spec).attack
        return twin

    def unmerged_target(self, text: str) -> Target:
        """All that the threat allows, whatever the model makes of it."""
        return Target.under(self.evaluator.threat, 0, text, 0, self._tokens_read)

    @property
    def _tokens_read(self) -> int | None:
        """Asking what fits is slow, so the unread end of a text is left out then."""
        return self.victim.max_tokens if self.evaluator.threat.reads_context else None

    def record_of(
        self, outcomes: list[Outcome], report: Report | None = None, seconds: float = 0
    ) -> Record:
        """`report` is a probe's."""
        outcomes = list(map(self.evaluator.referee().with_texts, outcomes))
        record = self._record(outcomes, report := report or Report(metrics={}), seconds)
        record = record.with_outcomes(outcomes)
        record.warnings += self._warnings(record, report)
        return record.identified()

    def _warnings(self, record: Record, report: Report) -> Iterator[str]:
        corpus = self.cell.corpus if self.spec.is_on_training_data else None
        yield from (*self.source.warnings, *self.opened.warnings, *on_training(record, corpus))
        tables = (self.opened.synonyms, self.evaluator.threat.synonyms)
        yield from dict.fromkeys(warning for table in tables for warning in table.warnings)
        if left_out := len(self.cell.rows(of_any_threat=True)) - len(self.cell.rows()):
            yield f"{left_out:,} text(s) are left out: {record.threat.name} has no edit of them."
        if (counted := len(self.other_rows)) < len(self._all_others):
            yield f"--max-time left time to count false alarms on only {counted:,} texts."
        yield from (*caveats(record), *report.warnings)
        defense = self.trained.defense if self.trained else None
        yield from on_the_measuring(record, self.evaluator, self.attack, defense)
        yield from on_the_certificates(record, self.evaluator)
        yield from on_repeats(self.source, self.spec.data.split, corpus)

    def _figures(self, outcomes: list[Outcome]) -> dict[str, Estimate]:
        split, evaluator, attack = self.spec.data.split, self.evaluator, self.attack
        proves = self.victim.is_provable and (evaluator.has_bounds or (attack and attack.proves))
        figures = metrics.of_sample(outcomes, bool(attack), bool(proves) and not self.own_threat)
        for swaps in metrics.SWAP_BUDGETS:
            if swaps > self._swaps_tried(outcomes):
                figures.pop(f"robust_within_{swaps}", None)  # So many were never tried.
        figures |= vote_figures(outcomes, evaluator.threat.allows_anything)
        if self.others:
            figures["false_alarms"] = metrics.false_alarms(self.others)
        whole = "hard_accuracy" if split == "hard" else "test_accuracy"
        if split != "validation" and len(outcomes) == len(evaluator.split):
            figures[whole] = figures["clean_accuracy"]
        elif split != "validation" and split in self.cell.whole_splits():
            figures[whole] = evaluator.whole_accuracy()
        if self.spec.is_on_training_data and "validation" in self.cell.whole_splits():
            on_validation = replace(evaluator, split=self.source.split("validation"))
            figures["validation_accuracy"] = on_validation.whole_accuracy()
        return figures

    def _swaps_tried(self, outcomes: list[Outcome]) -> float:
        """On every example that held, and that has more words to swap."""
        threat = self.evaluator.threat
        if threat.members_with_tricks and not (threat.edits_first or threat.max_swaps):
            return 0  # A search that starts from a whole trick does not look for few edits.
        if not isinstance(limit := self.spec.threat.max_swaps, str):
            return limit or inf
        held = (self.evaluator.referee().target(o.row) for o in outcomes if o.stands)
        return min((t.max_swaps for t in held if t.max_swaps < len(t.positions)), default=inf)

    def _pinned(self, examples: int) -> Spec:
        """With the checksum of each of its inputs."""
        spec, system, table = self.spec, self.opened.system, self.evaluator.threat.synonyms
        if isinstance(source := system.source, Trained):
            source = source.but(trains_on=spec.system.trains_on)
            # This run's goal and threat settings need not be those that its copies were drawn by.
            if isinstance(source, Stored) and source.trained_on is None and not source.copies:
                source = source.as_trained()  # The same run, whichever way its weights came.
        members = [pinned(m, self.inputs.choice("threat", Threat, m)) for m in spec.threat.members]
        used = spec.threat.table and spec.threat.table.but(name=table.name, checksum=table.checksum)
        data = spec.data.but(kind=self.source.kind, settings=self.source.settings)
        return spec.but(
            # Of the data as it came, whatever the order of a model's columns.
            data=data.but(checksum=self.cell.split.checksum),
            system=system.but(source=source),
            threat=spec.threat.but(members=tuple(members), table=used),
            attack=spec.attack and self.choice and pinned(spec.attack, self.choice),
            sample=spec.sample.but(examples=examples),
        )

    def _record(self, outcomes: list[Outcome], report: Report, seconds: float) -> Record:
        spec, source, split = self._pinned(len(outcomes)), self.source, self.evaluator.split
        given = schema.fields_from(spec)
        kind = {"standard": self.is_standard, "own_threat": self.own_threat}
        is_rough = self.attack and self.attack.takes_shortcuts
        rows = len(self.cell.rows())
        return Record(
            schema=SCHEMA_VERSION,
            id="0",
            cell="",
            created=datetime.now(UTC),
            spec=Spec.model_validate(spec.model_dump()),  # Without its paths and addresses.
            **given["record"],
            dataset=schema.RecordedData(
                **given["dataset"],
                left_out=split.left_out,
                rows=len(split),
                rows_for_the_goal=None if rows == len(split) else rows,
                synthetic=source.traits.synthetic,
                places=split.places_of(outcome.row for outcome in outcomes),
            ),
            model=self._model(spec, outcomes, given["model"]),
            defense=schema.RecordedDefense(**defense_facts(spec.system, self.inputs)),
            attack=self.choice and schema.RecordedAttack(**facts_of(self.choice), **kind),
            threat=self._threat(spec, outcomes, given["threat"]),
            metrics=report.metrics | self._figures(outcomes),
            median_edits_proven=metrics.median_edits_proven(outcomes),
            vote=self._vote(outcomes),
            counts=metrics.count(outcomes) if self.attack else None,
            breakdown=metrics.breakdown(outcomes) if self.attack else None,
            others=self.others,
            guidance=self._guidance(outcomes),
            indicators=report.indicators,
            cost=schema.Cost(
                train_seconds=round(self.trained.checkpoint.seconds if self.trained else 0, 2),
                attack_seconds=round(seconds, 2),
                queries=sum(outcome.queries for outcome in outcomes),
                max_time=spec.sample.max_time,
                batch_size=getattr(spec.system.source, "batch_size", None),
                rate=getattr(spec.system.source, "rate", None),
            ),
            warnings=[],
            environment=environment(
                self.inputs.device, precision_of(self.victim) if is_rough else None
            ),
            quotes=metrics.quotes(outcomes) if source.traits.public else [],
            versions=self._versions(),
            files=references_of(self.cell),
            outcomes_checksum=schema.outcomes_digest(outcomes),
        )

    def _vote(self, outcomes: Sequence[Outcome]) -> schema.RecordedVote | None:
        if not isinstance(self.victim, Vote) or not any(outcome.vote for outcome in outcomes):
            return None
        return schema.RecordedVote(
            **self.victim.settings.model_dump(include={"confidence", "draws", "copies"}),
            median_edits=median_edits_certified(outcomes, self.evaluator.threat.allows_anything),
        )

    def _guidance(self, outcomes: Sequence[Outcome]) -> schema.Guidance:
        model, attack, victim = self.opened.model, self.attack, self.victim
        needs_scores = bool(attack and attack.follows_scores and not attack.has_members)
        is_blind = needs_scores and not victim.has_scores
        return schema.Guidance(
            has_gradients=isinstance(model, UsersModel) and bool(model.victim.gradients_at),
            lacks_scores=is_blind and any(o.stands and o.queries for o in outcomes),
            # The standard attack has no other caveat.
            misleads=bool(attack and self.is_standard and attack.caveats(outcomes, victim)),
        )

    def _versions(self) -> dict[str, int]:
        """Of all that measured."""
        stages = ["evaluation"]
        if self.probe:
            stages.append("probes")
        if self.attack and self.spec.threat.max_queries is not None:
            stages.append("query limit")
        if self.attack and self.evaluator.uses_check_draws:
            stages.append("check draws")
        found = versions.raised_stages(*stages)
        threats = (self.inputs.choice("threat", Threat, one) for one in self.spec.threat.members)
        for choice in filter(None, (self.choice, *threats)):
            found |= versions.raised(choice.plugin, choice.name)
        return found

    def _model(self, spec: Spec, outcomes: list[Outcome], given: Facts) -> schema.RecordedModel:
        source, model = spec.system.source, self.opened.model
        facts: Facts = {"checkpoint": None, "training": None}
        if isinstance(source, External) and isinstance(model, UsersModel):
            facts |= model.facts | {"opened_by": source.adapter.name}
            facts["understood"] = understood(self.source, spec, model)
            if isinstance(model.victim, FunctionVictim):
                facts["score_step"] = model.victim.score_step
                facts["score_ties"] = model.victim.score_ties
        elif isinstance(source, Trained) and isinstance(model, TrainedModel):
            # The name is this run's: the same vectors may have been trained from under another.
            start = {"vectors": source.vectors and source.vectors.name}
            facts = {"checkpoint": model.file, "training": model.checkpoint.training | start}
        return schema.RecordedModel(
            **self.opened.model_facts | facts | given,
            weights=self.opened.weights,
            loading=self.opened.loading,
            randomised=not self.victim.deterministic,
            max_tokens=self.victim.max_tokens,
            texts_cut=sum(self.victim.cuts(self.evaluator.split.example(o.row)) for o in outcomes),
        )

    def _threat(self, spec: Spec, outcomes: list[Outcome], given: Facts) -> schema.RecordedThreat:
        threat, own, words, sizes = self.evaluator.threat, spec.system.table, 0, []
        reached = 0
        for text in (outcome.text or "" for outcome in outcomes):
            target = self.unmerged_target(text)
            words += (own_words := sum(map(is_word, target.tokens.texts[: self._tokens_read])))
            sizes += (target.sizes - 1).tolist()
            is_all = target.is_open_ended or (0, len(text)) in target.slot_spans
            reached += own_words if is_all else len(target.sizes)
        mean = (
            sum(sizes) / max(1, len(sizes)) if threat.members else threat.synonyms.mean_substitutes
        )
        return schema.RecordedThreat(
            **given,
            plugins=[schema.RecordedPlugin(**member.facts) for member in threat.members],
            edits_first=threat.edits_first,
            train_synonyms=own.name if spec.has_two_tables else None,
            train_checksum=own.checksum if spec.trained_on else None,
            mean_substitutes=round(mean, 4),
            swappable_share=round(min(1, reached / max(1, words)), 4),
        )
