"""Running the cells of one model."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

import numpy as np

from bench.core.errors import BenchError, describe, users_line
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.evaluation.pacing import prediction_rate
from bench.evaluation.probe import Report
from bench.evaluation.referee import NOT_FOOLED
from bench.records.cell import Cell
from bench.records.identity import Facts, facts_of
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.runner.inputs import Inputs
from bench.runner.measuring.evaluators import attack_of, evaluator_of, sample_of
from bench.runner.measuring.probing import run_probe
from bench.runner.measuring.recording import Recorder, understood
from bench.runner.opening import open_victim
from bench.search.attack import Attack, Search
from bench.search.trials import ROUNDING
from bench.victims.batching import Batcher
from bench.victims.function import PROBE_TEXTS, FunctionVictim
from bench.victims.victim import Victim


class Failure(NamedTuple):
    cell: str
    error: BaseException

    def __str__(self) -> str:
        if isinstance(self.error, BenchError):
            return f"{self.cell}: {self.error}"
        frames = [] if users_line(self.error) else extract_tb(self.error.__traceback__)
        place = "".join(f" (in {Path(f.filename).name}, line {f.lineno})" for f in frames[-1:])
        return f"{self.cell}: {describe(self.error)}{place}"


ERRORS_SHOWN = 3


def measure(cells: Sequence[Cell], inputs: Inputs) -> Iterator[Record | Failure]:
    """Each cell's record, as soon as it is done."""
    first = cells[0]
    source, rows = inputs.data(first.dataset), sample_of(first, inputs)
    notice(f"Model: {first.model_title}")
    for warning in source.warnings:
        notice(warning)
    if first.examples and len(rows) < first.examples:
        notice(f"There are only {len(rows):,} examples, not {first.examples:,}; using all of them.")
    try:
        opened = open_victim(first, inputs)
        _require_steady(opened.victim, source.split(first.split).take(rows[:PROBE_TEXTS]))
    except Exception as error:
        yield from (Failure(str(cell), error) for cell in cells)
        return
    if opened.ready:
        notice(f"Understood: it {understood(source, first, opened)}.")
    source.remember_place(source.split(first.split).checksum)
    for cell in cells:
        try:
            yield _run(Recorder(cell, inputs, opened), rows)
        except Exception as error:
            yield Failure(str(cell), error)
    # The model behind an address may change unseen, so only a broken run keeps its outcomes.
    if opened.resumes_by and opened.ready and not opened.ready.trouble:
        for cell in cells:
            if attack := attack_of(cell, inputs):
                evaluator_of(cell, inputs, opened).forget(facts_of(attack))


def _require_steady(victim: Victim, sample: Split) -> None:
    """A plugin that draws, yet says that it is deterministic, would be proven for one draw."""
    if victim.deterministic and victim.seeded:
        seeds = (np.full(len(sample), seed) for seed in (0, 1))
        one, other = (Batcher(victim).predict(sample.examples, each).scores for each in seeds)
        if (np.abs(one - other) > ROUNDING).any():
            raise BenchError(
                "The model's answers change with the seed, but its defense says that it is "
                "deterministic. Set `deterministic = False` in the plugin."
            )


def _run(recorder: Recorder, rows: list[int]) -> Record:
    evaluator, victim, report, seconds = (
        recorder.evaluator,
        recorder.victim,
        Report(metrics={}),
        0.0,
    )
    if recorder.attack and recorder.choice:
        outcomes, seconds = _attack(recorder, rows, recorder.attack, facts_of(recorder.choice))
    else:
        outcomes = evaluator.referee().clean_outcomes(rows)
    if recorder.probe and recorder.choice:
        facts = facts_of(recorder.choice)
        report, seconds = run_probe(
            recorder.cell, recorder.inputs, evaluator, recorder.probe, facts
        )
    if victim.has_bounds and victim.deterministic and not recorder.own_threat:
        outcomes = evaluator.with_proofs(outcomes)
    for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
        notice(f"The example at {evaluator.split.where(failed.row)} failed: {failed.error}")
    record = recorder.record_of(outcomes, report, seconds)
    if recorder.opened.trained:
        record.cost.texts_a_second = prediction_rate(victim, evaluator.split.take(rows).examples)
    if len(outcomes) < len(rows):
        said = f"--max-time ended the attack after {len(outcomes):,} of {len(rows):,} examples."
        record.warnings.append(said)
        record.cost.examples_left = len(rows) - len(outcomes)
    return record


def _attack(
    recorder: Recorder, rows: list[int], attack: Attack, facts: Facts
) -> tuple[list[Outcome], float]:
    evaluator, max_time, started = recorder.evaluator, recorder.cell.max_time, time.monotonic()
    outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts, max_time=max_time)
    # The engine saw each of these flips itself, so a function that now denies one is random
    # after all, and its searches stopped at luck.
    is_checked = isinstance(attack, Search) or attack.proves
    denied = is_checked and any(outcome.refused == NOT_FOOLED for outcome in outcomes)
    if denied and isinstance(recorder.victim, FunctionVictim) and recorder.victim.is_provable:
        recorder.victim.treat_as_randomised()
        evaluator.forget(facts)
        left = max_time and max_time - (time.monotonic() - started)
        outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts, max_time=left)
    if (
        len(outcomes) < len(rows)
        and recorder.opened.ready
        and (why := recorder.opened.ready.trouble)
    ):
        raise BenchError(
            f"The server was failing when --max-time ran out, since {why}. Once it is back, "
            "the same command goes on from the finished examples."
        )
    if not outcomes:
        raise BenchError(
            f"No example was finished in {max_time:.3g} s. Give --max-time more, or limit each "
            "example with --max-queries."
        )
    return outcomes, seconds
