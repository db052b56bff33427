"""From a job to its records."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from bench.core.digests import digest
from bench.core.progress import notice
from bench.data.splits import evaluation_sample
from bench.evaluation.attack import Attack, Search
from bench.evaluation.referee import NOT_FOOLED
from bench.evaluation.trial import Trial
from bench.models.function import FunctionVictim
from bench.records import metrics
from bench.records.outcome import Outcome
from bench.records.record import (
    SCHEMA_VERSION,
    Cost,
    DatasetFacts,
    ModelFacts,
    Quote,
    Record,
    ThreatFacts,
    outcomes_digest,
)
from bench.runner.caveats import caveats
from bench.runner.choice import Choice
from bench.runner.environment import environment
from bench.runner.plan import Job
from bench.runner.subject import Prepared
from bench.text.threat import Threat
from bench.text.tokens import is_word, tokenize

QUOTES, MAX_QUOTE_LENGTH = 3, 200
ERRORS_SHOWN = 3


def measure(job: Job) -> Iterator[Record]:
    """A record for each of the job's attacks, as soon as it is done."""
    source, wanted, rows = job.source, job.spec.examples, sample_of(job)
    notice(f"Model: {' with '.join(job.subject.names)}, on {source.name}, seed {job.seed}")
    for warning in source.warnings:
        notice(warning)
    if wanted and len(rows) < wanted:
        notice(f"There are only {len(rows):,} examples, not {wanted:,}; using all of them.")
    prepared = job.subject.prepare(job.seed)
    trial = trial_of(job, prepared)
    source.remember_place(source.split(prepared.split_name).checksum)
    for attack in job.attacks:
        outcomes, seconds = (
            _attack(trial, rows, attack) if attack else (trial.clean_outcomes(rows), 0)
        )
        if prepared.victim.has_bounds:
            outcomes = trial.with_proofs(outcomes)
        outcomes = [outcome.with_text_from(prepared.split) for outcome in outcomes]
        for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
            notice(f"Row {failed.row} failed: {failed.error}")
        yield _record(job, prepared, trial, attack, outcomes, seconds)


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
        Threat(prepared.synonyms, job.spec.max_swaps, job.spec.max_queries),
        job.protocol,
        job.seed,
        job.device,
        remembers=job.source.kind != "memory",
    )


def _attack(trial: Trial, rows: list[int], choice: Choice[Attack]) -> tuple[list[Outcome], float]:
    attack, victim = choice.plugin(choice.settings), trial.victim
    outcomes, seconds = trial.attack_outcomes(rows, attack, choice.facts)
    # The engine saw each of these flips itself, so a function that now denies one is random after
    # all, and its searches stopped at luck.
    denied = isinstance(attack, Search) and any(o.refused == NOT_FOOLED for o in outcomes)
    if denied and isinstance(victim, FunctionVictim) and victim.deterministic:
        victim.treat_as_randomised()
        return trial.attack_outcomes(rows, attack, choice.facts)
    return outcomes, seconds


def _record(
    job: Job,
    prepared: Prepared,
    trial: Trial,
    attack: Choice[Attack] | None,
    outcomes: list[Outcome],
    attack_seconds: float,
) -> Record:
    source, split, victim = job.source, prepared.split, prepared.victim
    tokens = [tokenize(split.texts[outcome.row]) for outcome in outcomes]
    words = [token.text for text in tokens for token in text if is_word(token.text)]
    swappable = sum(bool(trial.threat.substitutes(word)) for word in words)

    figures = {"clean_accuracy": metrics.clean_accuracy(outcomes)}
    if attack:
        figures["robust_accuracy"] = metrics.robust_accuracy(outcomes)
    if victim.has_bounds:
        figures["certified_accuracy"] = metrics.certified_accuracy(outcomes)
    if removed := metrics.substitutes_removed(outcomes):
        figures["substitutes_removed"] = removed
    if prepared.split_name != "validation":
        if len(outcomes) == len(split):
            figures["test_accuracy"] = figures["clean_accuracy"]
        elif prepared.is_cheap:
            figures["test_accuracy"] = metrics.estimate(trial.correct_in_whole_split(), len(split))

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
            checksum=source.split(prepared.split_name).checksum,
            left_out=split.left_out,
            split=prepared.split_name,
            rows=len(split),
            labels=list(prepared.labels),
            source=source.kind,
        ),
        model=ModelFacts(
            **prepared.model.model_dump(),
            weights=prepared.weights,
            checkpoint=prepared.checkpoint,
            training=prepared.training,
            randomised=not victim.deterministic,
            max_tokens=victim.max_tokens,
            texts_cut=sum(victim.cuts(split.example(outcome.row)) for outcome in outcomes),
        ),
        defense=prepared.defense,
        attack=attack.facts if attack else None,
        threat=ThreatFacts(
            synonyms=prepared.synonyms.name,
            synonyms_checksum=prepared.synonyms.checksum,
            mean_substitutes=round(prepared.synonyms.mean_substitutes, 4),
            swappable_share=round(swappable / max(1, len(words)), 4),
            max_swaps=trial.threat.max_swaps,
            max_queries=trial.threat.max_queries,
            settings=job.threat.to_dict(),
        ),
        protocol=job.protocol.to_dict(),
        metrics=figures,
        counts=metrics.count(outcomes) if attack else None,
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
    ]
    return record.identified()


def _quotes(outcomes: Sequence[Outcome]) -> list[Quote]:
    quotes = [
        Quote(row=o.row, label=o.label, premise=o.premise, text=o.text, adversarial=o.adversarial)
        for o in outcomes
        if o.text and o.adversarial and len(o.text + (o.premise or "")) <= MAX_QUOTE_LENGTH
    ]
    return quotes[:QUOTES]
