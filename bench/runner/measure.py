"""From a job to its records."""

from collections.abc import Iterator

import numpy as np

from bench.core.digests import digest
from bench.core.errors import BenchError
from bench.core.progress import notice
from bench.data.splits import evaluation_sample
from bench.evaluation.attack import AnyAttack, Attack, Search
from bench.evaluation.choice import Choice
from bench.evaluation.probe import Probe, Report
from bench.evaluation.prover import ROUNDING
from bench.evaluation.referee import NOT_FOOLED
from bench.evaluation.trial import Trial
from bench.models.batching import Batcher
from bench.models.function import PROBE_TEXTS, FunctionVictim
from bench.records.outcome import Outcome
from bench.records.record import (
    PluginFacts,
    Record,
)
from bench.runner.caveats import unsteady
from bench.runner.failures import Failure
from bench.runner.job import Job
from bench.runner.probing import run_probe
from bench.runner.recording import record_of
from bench.runner.subject import Prepared
from bench.text.threat import Threat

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
        _require_steady(prepared, rows)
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


def _require_steady(prepared: Prepared, rows: list[int]) -> None:
    """A plugin that draws, yet says that it is deterministic, would be proven for one draw."""
    if prepared.victim.deterministic and prepared.victim.seeded:
        examples, batcher = (
            prepared.split.take(rows[:PROBE_TEXTS]).examples,
            Batcher(prepared.victim),
        )
        one, other = (batcher.predict(examples, np.full(len(examples), n)).scores for n in (0, 1))
        if (np.abs(one - other) > ROUNDING).any():
            raise BenchError(
                "The model's answers change with the seed, but its defense says that it is "
                "deterministic. Set `deterministic = False` in the plugin."
            )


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
    return record_of(job, prepared, trial, choice, outcomes, report, seconds)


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
