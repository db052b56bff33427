"""A cell's outcomes, and all that is known of it, as a record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from bench.evaluation.attack import AnyAttack, Attack
from bench.evaluation.choice import Choice
from bench.evaluation.probe import Report
from bench.evaluation.trial import Trial
from bench.records import metrics
from bench.records.outcome import Outcome
from bench.records.record import (
    SCHEMA_VERSION,
    AttackFacts,
    Cost,
    DatasetFacts,
    ModelFacts,
    Quote,
    Record,
    ThreatFacts,
    outcomes_digest,
)
from bench.runner.caveats import caveats
from bench.runner.environment import environment
from bench.runner.job import Job
from bench.runner.subject import Prepared
from bench.text.tokens import is_word, token_texts

QUOTES, MAX_QUOTE_LENGTH = 3, 200


def record_of(
    job: Job,
    prepared: Prepared,
    trial: Trial,
    attack: Choice[AnyAttack] | None,
    outcomes: list[Outcome],
    report: Report,
    attack_seconds: float,
) -> Record:
    source, split, victim = job.source, prepared.split, prepared.victim
    tokens = Counter(token for o in outcomes for token in token_texts(split.texts[o.row]))
    words = sum(count for token, count in tokens.items() if is_word(token))
    swappable = sum(count for token, count in tokens.items() if trial.threat.substitutes(token))

    plugin = attack.plugin if attack and issubclass(attack.plugin, Attack) else None
    split_name = job.subject.split_name

    certified = victim.deterministic and (victim.has_bounds or bool(plugin and plugin.proves))
    own_threat = bool(plugin and plugin.own_threat)
    figures = metrics.of_sample(outcomes, plugin is not None, certified and not own_threat)
    for swaps in metrics.SWAP_BUDGETS:
        if isinstance(limit := trial.threat.max_swaps, int) and swaps > limit:
            figures.pop(f"robust_within_{swaps}", None)  # So many were never tried.
    if split_name != "validation":
        whole = "hard_accuracy" if split_name == "hard" else "test_accuracy"
        if len(outcomes) == len(split):
            figures[whole] = figures["clean_accuracy"]
        elif prepared.is_cheap:
            figures[whole] = trial.whole_accuracy()
    if prepared.training:
        on_validation = replace(trial, split=source.split("validation"))
        figures["validation_accuracy"] = on_validation.whole_accuracy()

    record = Record(
        schema=SCHEMA_VERSION,
        id="0",
        cell="",
        created=datetime.now(UTC),
        seed=job.seed,
        examples=len(outcomes),
        dataset=DatasetFacts(
            name=source.name,
            settings=source.settings,
            # Of the data as it came, whatever the order of a model's columns.
            checksum=source.split(split_name).checksum,
            left_out=split.left_out,
            split=split_name,
            rows=len(split),
            labels=list(prepared.labels),
            source=source.kind,
            synthetic=source.traits.synthetic,
        ),
        model=ModelFacts(
            **prepared.model.model_dump(),
            weights=prepared.weights,
            checkpoint=prepared.checkpoint,
            loading=prepared.loading,
            adapter=prepared.adapter,
            training=prepared.training,
            randomised=not victim.deterministic,
            max_tokens=victim.max_tokens,
            texts_cut=sum(victim.cuts(split.example(outcome.row)) for outcome in outcomes),
        ),
        defense=prepared.defense,
        attack=AttackFacts(
            **attack.facts.model_dump(),
            standard=bool(plugin and plugin.is_standard),
            own_threat=own_threat,
        )
        if attack
        else None,
        threat=ThreatFacts(
            synonyms=prepared.synonyms.name,
            synonyms_checksum=prepared.synonyms.checksum,
            mean_substitutes=round(prepared.synonyms.mean_substitutes, 4),
            swappable_share=round(swappable / max(1, words), 4),
            max_swaps=trial.threat.max_swaps,
            max_queries=trial.threat.max_queries,
            protected=sorted(trial.threat.protected),
            settings=job.threat.to_dict(),
        ),
        protocol=job.protocol.to_dict(),
        metrics=report.metrics | figures,
        counts=metrics.count(outcomes) if plugin else None,
        breakdown=metrics.breakdown(outcomes) if plugin else None,
        indicators=report.indicators,
        cost=Cost(
            train_seconds=round(prepared.train_seconds, 2),
            attack_seconds=round(attack_seconds, 2),
            queries=sum(outcome.queries for outcome in outcomes),
        ),
        warnings=[],
        environment=environment(job.device),
        quotes=_quotes(outcomes) if source.traits.public else [],
        outcomes_checksum=outcomes_digest(outcomes),
    ).with_outcomes(outcomes)
    record.warnings = [
        *source.warnings,
        *prepared.warnings,
        *prepared.synonyms.warnings,
        *caveats(record),
        *report.warnings,
    ]
    return record.identified()


def _quotes(outcomes: Sequence[Outcome]) -> list[Quote]:
    quotes = [
        Quote(row=o.row, label=o.label, premise=o.premise, text=o.text, adversarial=o.adversarial)
        for o in outcomes
        if o.text and o.adversarial and len(o.text + (o.premise or "")) <= MAX_QUOTE_LENGTH
    ]
    return quotes[:QUOTES]
