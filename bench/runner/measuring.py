"""From cells to records: each model is opened once, and attacked as each of its cells says."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

import numpy as np

from bench.core.errors import BenchError, describe, users_line
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.opening import OpenSystem, open_system
from bench.runner.probing import run_probe
from bench.runner.recording import Recorder, understood
from bench.search.attack import Attack, Search
from bench.search.certifiers import ROUNDING
from bench.search.pacing import prediction_rate
from bench.search.probe import Report
from bench.search.referee import NOT_FOOLED
from bench.spec.plugins import Facts, facts_of
from bench.victims.adapters.users_model import UsersModel
from bench.victims.batching import Batcher
from bench.victims.function import PROBE_TEXTS
from bench.victims.function_victim import FunctionVictim
from bench.victims.victim import Victim, layers

ERRORS_SHOWN = 3


class Failure(NamedTuple):
    cell: Cell
    error: BaseException

    def __str__(self) -> str:
        if isinstance(self.error, BenchError):
            return f"{self.cell.spec}: {self.error}"
        frames = [] if users_line(self.error) else extract_tb(self.error.__traceback__)
        place = "".join(f" (in {Path(f.filename).name}, line {f.lineno})" for f in frames[-1:])
        return f"{self.cell.spec}: {describe(self.error)}{place}"


def measure(models: Iterable[Sequence[Cell]]) -> Iterator[Record | Failure]:
    """Each cell's record, as soon as it is done.

    Under --max-time they come last, cut to the examples that the slowest cell reached.
    """
    timed: list[_Measurement] = []
    try:
        for cells in models:
            yield from _measure_model(cells, timed)
    except KeyboardInterrupt:
        yield from (one.record(timed) for one in timed)
        raise
    yield from (one.record(timed) for one in timed)


def _measure_model(
    cells: Sequence[Cell], timed: list["_Measurement"]
) -> Iterator[Record | Failure]:
    first, rows, asked = cells[0], cells[0].sample(), cells[0].spec.sample
    for said in (f"Model: {first.spec.model_title}", *first.data.warnings):
        notice(said)
    if asked.is_asked and len(rows) < asked.examples:
        notice(f"There are only {len(rows):,} examples, not {asked.examples:,}; using all of them.")
    try:
        opened = open_system(first)
        _require_steady(opened.victim, first.split.take(rows[:PROBE_TEXTS]))
    except Exception as error:
        yield from (Failure(cell, error) for cell in cells)
        return
    if isinstance(opened.model, UsersModel):
        notice(f"Understood: it {understood(first.data, first.spec, opened.model)}.")
    first.data.remember_place(first.split.checksum)
    for cell in cells:
        try:
            done = _Measurement(cell, opened, rows, timed)
        except Exception as error:
            yield Failure(cell, error)
            continue
        if cell.spec.sample.max_time:
            timed.append(done)
        else:
            yield done.record(timed)
    # The model behind an address may change unseen, so only a broken run keeps its outcomes.
    for cell in cells:
        if cell.attack and opened.resumes_by and not opened.trouble:
            opened.evaluator(cell).forget(facts_of(cell.attack))


class _Measurement:
    """Of one cell. `rows` are its whole sample. Under --max-time, only the first get outcomes."""

    def __init__(
        self, cell: Cell, opened: OpenSystem, rows: list[int], timed: Sequence["_Measurement"]
    ) -> None:
        self.cell, self.opened, self.rows = cell, opened, rows
        self.recorder = recorder = Recorder(cell, opened)
        self.report, self.seconds, evaluator = Report(metrics={}), 0.0, recorder.evaluator
        rows, facts = rows[: self._reached(timed)], facts_of(cell.attack) if cell.attack else {}
        if recorder.attack:
            outcomes, self.seconds = self._attack(rows, recorder.attack, facts)
        else:
            outcomes = evaluator.referee().clean_outcomes(rows)
        if recorder.probe:
            self.report, self.seconds = run_probe(cell, evaluator, recorder.probe, facts)
        if opened.victim.has_bounds_under(evaluator.threat) and not recorder.own_threat:
            outcomes = evaluator.with_proofs(outcomes)
        for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
            notice(f"The example at {evaluator.split.where(failed.row)} failed: {failed.error}")
        self.outcomes: list[Outcome] = outcomes

    def _reached(self, timed: Sequence["_Measurement"]) -> int | None:
        """The examples that all cells of its sample have finished under --max-time."""
        alike = (one for one in timed if one.rows == self.rows and one.cell.data is self.cell.data)
        counts = [len(one.outcomes) for one in alike] if self.cell.spec.sample.max_time else []
        return min(counts, default=None)

    def _attack(self, rows: list[int], attack: Attack, facts: Facts) -> tuple[list[Outcome], float]:
        evaluator, victim = self.recorder.evaluator, self.opened.victim
        max_time, started = self.cell.spec.sample.max_time, time.monotonic()
        outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts, max_time=max_time)
        # The engine saw each of these flips itself, so a function that now denies one is random
        # after all, and its searches stopped at luck.
        is_checked = isinstance(attack, Search) or attack.proves
        denied = is_checked and any(outcome.refused == NOT_FOOLED for outcome in outcomes)
        *_, model = layers(victim)
        if denied and isinstance(model, FunctionVictim) and victim.is_provable:
            model.treat_as_randomised()
            evaluator.forget(facts)
            left = max_time and max_time - (time.monotonic() - started)
            outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts, max_time=left)
        if len(outcomes) < len(rows) and (why := self.opened.trouble):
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

    def record(self, timed: Sequence["_Measurement"]) -> Record | Failure:
        recorder, rows, outcomes = self.recorder, self.rows, self.outcomes[: self._reached(timed)]
        share = len(outcomes) / len(self.outcomes) if recorder.attack else 1
        try:
            record = recorder.record_of(outcomes, self.report, share * self.seconds)
            _require_possible(record, self.report)
            if recorder.trained:
                examples = self.cell.split.take(rows).examples
                record.cost.texts_a_second = prediction_rate(self.opened.victim, examples)
        except Exception as error:
            return Failure(self.cell, error)
        if len(outcomes) < len(rows):
            said = f"--max-time ended the attack after {len(outcomes):,} of {len(rows):,} examples."
            record.warnings.append(said)
            record.cost.examples_left = len(rows) - len(outcomes)
        return record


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
