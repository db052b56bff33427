"""Running the cells of one model."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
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


class _Measured(NamedTuple):
    recorder: Recorder
    #: The whole sample. Under --max-time, only its first rows have outcomes.
    rows: list[int]
    outcomes: list[Outcome]
    report: Report
    seconds: float

    def record(self, most: int | None = None) -> Record | Failure:
        try:
            return self._record(self.outcomes[:most])
        except Exception as error:
            return Failure(str(self.recorder.cell), error)

    def _record(self, outcomes: list[Outcome]) -> Record:
        recorder, rows = self.recorder, self.rows
        share = len(outcomes) / len(self.outcomes) if recorder.attack else 1
        record = recorder.record_of(outcomes, self.report, share * self.seconds)
        _require_possible(record, self.report)
        if recorder.opened.trained:
            examples = recorder.evaluator.split.take(rows).examples
            record.cost.texts_a_second = prediction_rate(recorder.victim, examples)
        if len(outcomes) < len(rows):
            said = f"--max-time ended the attack after {len(outcomes):,} of {len(rows):,} examples."
            record.warnings.append(said)
            record.cost.examples_left = len(rows) - len(outcomes)
        return record


def measure(cells: Sequence[Cell], inputs: Inputs) -> Iterator[Record | Failure]:
    """Of one model."""
    return measure_all([cells], inputs)


def measure_all(models: Iterable[Sequence[Cell]], inputs: Inputs) -> Iterator[Record | Failure]:
    """Each cell's record, as soon as it is done.

    Under --max-time they come last, cut to the examples that the slowest cell reached.
    """
    timed: list[_Measured] = []

    def reached(recorder: Recorder, rows: list[int]) -> int:
        alike = (o for o in timed if o.rows == rows and o.recorder.source is recorder.source)
        counts = [len(one.outcomes) for one in alike] if recorder.cell.max_time else []
        return min(counts, default=len(rows))

    interruption = None
    try:
        for one in chain.from_iterable(_measured(cells, inputs, reached) for cells in models):
            if isinstance(one, _Measured) and one.recorder.cell.max_time:
                timed.append(one)
            else:
                yield one if isinstance(one, Failure) else one.record()
    except KeyboardInterrupt as error:
        interruption = error
    yield from (one.record(reached(one.recorder, one.rows)) for one in timed)
    if interruption:
        raise interruption


def _measured(
    cells: Sequence[Cell], inputs: Inputs, reached: Callable[[Recorder, list[int]], int]
) -> Iterator[_Measured | Failure]:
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
            recorder = Recorder(cell, inputs, opened)
            yield _Measured(recorder, rows, *_run(recorder, rows[: reached(recorder, rows)]))
        except Exception as error:
            yield Failure(str(cell), error)
    # The model behind an address may change unseen, so only a broken run keeps its outcomes.
    if opened.resumes_by and opened.ready and not opened.ready.trouble:
        for cell in cells:
            if attack := attack_of(cell, inputs):
                evaluator_of(cell, inputs, opened).forget(facts_of(attack))


def _require_steady(victim: Victim, sample: Split) -> None:
    """A plugin that draws, yet says that it is deterministic, would be proven for one draw."""
    if victim.has_bounds and not victim.deterministic:
        raise BenchError(
            "The model is randomised and says that it has bounds, but bounds prove nothing about "
            "a model that draws. Set `has_bounds = False` in the plugin, or make it deterministic."
        )
    if victim.deterministic and victim.seeded:
        seeds = (np.full(len(sample), seed) for seed in (0, 1))
        one, other = (Batcher(victim).predict(sample.examples, each).scores for each in seeds)
        if (np.abs(one - other) > ROUNDING).any():
            raise BenchError(
                "The model's answers change with the seed, but its defense says that it is "
                "deterministic. Set `deterministic = False` in the plugin."
            )


def _run(recorder: Recorder, rows: list[int]) -> tuple[list[Outcome], Report, float]:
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
    if victim.has_bounds and not recorder.own_threat:
        outcomes = evaluator.with_proofs(outcomes)
    for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
        notice(f"The example at {evaluator.split.where(failed.row)} failed: {failed.error}")
    return outcomes, report, seconds


def _require_possible(record: Record, report: Report) -> None:
    clean = record.metrics["clean_accuracy"].value
    for name in report.metrics:
        is_of_right_answers = name.startswith(("certified", "robust"))
        if is_of_right_answers and (value := record.metrics[name].value) > clean + 1e-9:
            raise BenchError(
                f"The probe reports {name} of {100 * value:.1f}, above the clean accuracy of "
                f"{100 * clean:.1f}. An example that the model gets wrong cannot count towards it. "
                "If the probe measures the whole split, give --examples all its rows."
            )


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
