"""From a job to its records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from bench.core.digests import digest
from bench.core.progress import notice
from bench.data.splits import evaluation_sample
from bench.evaluation.attack import AnyAttack, Attack, Search
from bench.evaluation.choice import Choice
from bench.evaluation.probe import Probe, Report
from bench.evaluation.referee import NOT_FOOLED
from bench.evaluation.trial import Trial
from bench.models.function import FunctionVictim
from bench.records import metrics
from bench.records.outcome import Outcome
from bench.records.record import (
    SCHEMA_VERSION,
    AttackFacts,
    Cost,
    DatasetFacts,
    ModelFacts,
    PluginFacts,
    Quote,
    Record,
    ThreatFacts,
    outcomes_digest,
)
from bench.runner.caveats import caveats, unsteady
from bench.runner.environment import environment
from bench.runner.failures import Failure
from bench.runner.plan import Job
from bench.runner.probing import run_probe
from bench.runner.subject import Prepared
from bench.text.threat import Threat
from bench.text.tokens import is_word, token_texts

QUOTES, MAX_QUOTE_LENGTH = 3, 200
ERRORS_SHOWN = 3


def measure(job: Job) -> Iterator[Record | Failure]:
    """A record for each of the job's cells, as soon as it is done."""
    source, wanted, rows = job.source, job.spec.examples, sample_of(job)
    notice(f"Model: {job}")
    for warning in source.warnings:
        notice(warning)
    if wanted and len(rows) < wanted:
        notice(f"There are only {len(rows):,} examples, not {wanted:,}; using all of them.")
    try:
        prepared = job.subject.prepare(job.seed)
    except Exception as error:
        yield from job.failures(error)
        return
    trial = trial_of(job, prepared)
    source.remember_place(source.split(job.subject.split_name).checksum)
    for choice in job.cells:
        try:
            yield _cell(job, prepared, trial, choice, rows)
        except Exception as error:
            yield from job.failures(error, [choice])


def _cell(
    job: Job, prepared: Prepared, trial: Trial, choice: Choice[AnyAttack] | None, rows: list[int]
) -> Record:
    attack, victim = choice and choice.plugin(choice.settings), prepared.victim
    report, seconds = Report(metrics={}), 0.0
    if choice and isinstance(attack, Attack):
        outcomes, seconds = _attack(trial, rows, attack, choice.facts)
        report.warnings += [*attack.caveats(outcomes, victim), *unsteady(trial, outcomes)]
    else:
        outcomes = trial.clean_outcomes(rows)
    if choice and isinstance(attack, Probe):
        report, seconds = run_probe(job, trial, attack, choice.facts)
    if victim.has_bounds and victim.deterministic and not getattr(attack, "own_threat", False):
        outcomes = trial.with_proofs(outcomes)
    outcomes = [outcome.with_text_from(prepared.split) for outcome in outcomes]
    for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
        notice(f"Row {failed.row} failed: {failed.error}")
    return _record(job, prepared, trial, choice, outcomes, report, seconds)


def sample_of(job: Job) -> list[int]:
    split = job.source.split(job.subject.split_name)
    return evaluation_sample(split, job.spec.examples or job.source.traits.examples)


def trial_of(job: Job, prepared: Prepared) -> Trial:
    plugins = (prepared.model.model_dump(), prepared.defense.model_dump())
    return Trial(
        prepared.victim,
        prepared.weights and digest(prepared.weights, plugins),
        prepared.split,
        prepared.labels,
        Threat(prepared.synonyms, job.spec.max_swaps, job.spec.max_queries, job.spec.protected),
        job.protocol,
        job.seed,
        job.device,
        remembers=job.source.kind != "memory",
    )


def _attack(
    trial: Trial, rows: list[int], attack: Attack, facts: PluginFacts
) -> tuple[list[Outcome], float]:
    victim = trial.victim
    outcomes, seconds = trial.attack_outcomes(rows, attack, facts)
    # The engine saw each of these flips itself, so a function that now denies one is random after
    # all, and its searches stopped at luck.
    denied = (isinstance(attack, Search) or attack.proves) and any(
        o.refused == NOT_FOOLED for o in outcomes
    )
    if denied and isinstance(victim, FunctionVictim) and victim.deterministic:
        victim.treat_as_randomised()
        return trial.attack_outcomes(rows, attack, facts)
    return outcomes, seconds


def _record(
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
    if split_name != "validation":
        if len(outcomes) == len(split):
            figures["test_accuracy"] = figures["clean_accuracy"]
        elif prepared.is_cheap:
            figures["test_accuracy"] = trial.whole_accuracy()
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
