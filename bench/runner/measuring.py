"""From cells to records: each model is opened once, and attacked as each of its cells says."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

import numpy as np

from bench.core.deadline import paused
from bench.core.errors import BenchError, describe, users_line
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.opening import OpenSystem, open_system
from bench.runner.probing import run_probe
from bench.runner.recording import Recorder, understood
from bench.runner.timing import share_the_time
from bench.search.attack import Search
from bench.search.attack_run import AttackRun
from bench.search.certifiers import ROUNDING
from bench.search.pacing import prediction_rate
from bench.search.probe import Report
from bench.search.votes import with_certificates
from bench.spec.plugins import facts_of
from bench.victims.adapters.users_model import UsersModel
from bench.victims.batching import Batcher
from bench.victims.function import PROBE_TEXTS
from bench.victims.function_victim import FunctionVictim
from bench.victims.victim import Victim, layers

ERRORS_SHOWN = 3
#: False alarms are counted on so many texts, whatever the time.
LEAST_OTHERS = 20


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
    """Each cell's record, as soon as it is done. Under --max-time they come last."""
    timed: list[_Measurement] = []
    try:
        for cells in models:
            yield from _measure_model(cells, timed)
        if timed:
            seconds = sum(one.cell.spec.sample.max_time or 0 for one in timed)
            share_the_time(timed, timed[0].cell.inputs.started + seconds, seconds)
    except KeyboardInterrupt:
        yield from (one.record(timed) for one in timed if one.reached)
        raise
    yield from (one.record(timed) for one in timed)
    _forget_endpoints(timed)


def _measure_model(
    cells: Sequence[Cell], timed: list["_Measurement"]
) -> Iterator[Record | Failure]:
    first, rows, asked = cells[0], cells[0].sample(), cells[0].spec.sample

    def say(text: str) -> None:
        """Once, though a scan opens its model for each table."""
        first.inputs.once(f"said of {first.spec.model_title} {first.spec.swept}", notice, text)

    for said in (f"Model: {first.spec.model_title}", *first.data.warnings):
        say(said)
    if asked.is_asked and len(rows) < asked.examples:
        say(f"There are only {len(rows):,} examples, not {asked.examples:,}; using all of them.")
    try:
        opened = open_system(first)
        _require_steady(opened.victim, first.split.take(rows[:PROBE_TEXTS]))
    except Exception as error:
        yield from (Failure(cell, error) for cell in cells)
        return
    if isinstance(opened.model, UsersModel):
        say(f"Understood: it {understood(first.data, first.spec, opened.model)}.")
    first.data.remember_place(first.split.checksum)
    done = []
    for cell in cells:
        try:
            one = _Measurement(cell, opened, rows)
        except Exception as error:
            yield Failure(cell, error)
            continue
        if cell.spec.sample.max_time:
            timed.append(one)
            continue
        with paused():  # In a grid, other runs may be on the clock.
            one.finish()
            record = one.record()
        done.append(one)
        yield record
    _forget_endpoints(done)


def _forget_endpoints(measured: Sequence["_Measurement"]) -> None:
    """The model behind an address may change unseen, so only a broken run keeps its outcomes."""
    for one in measured:
        if one.run and one.opened.resumes_by and not one.opened.trouble:
            one.run.forget()


class _Measurement:
    """Of one cell, at one go or in the steps of `Timed`. `rows` are its whole sample."""

    def __init__(self, cell: Cell, opened: OpenSystem, rows: list[int]) -> None:
        self.cell, self.opened, self.rows = cell, opened, rows
        self.recorder = Recorder(cell, opened)
        self.run: AttackRun | None = None
        self.error: Exception | None = None
        self._alarms_counted = 0
        evaluator = self.recorder.evaluator
        with paused():  # They belong to its training, and are cached with it.
            for name in cell.whole_splits() if cell.spec.sample.max_time else ():
                replace(evaluator, split=cell.data.split(name)).predictions()
        self._begin()

    def _begin(self) -> None:
        self._was_provable = self.opened.victim.is_provable
        if (attack := self.recorder.attack) and (choice := self.cell.attack):
            self.run = AttackRun(self.recorder.evaluator, self.rows, attack, facts_of(choice))

    def finish(self) -> None:
        while self.round:
            self._step(AttackRun.finish)

    def predict(self, count: int) -> None:
        self._step(lambda run: run.predict(count))

    def count_alarms(self, count: int) -> None:
        evaluator, rows = self.recorder.evaluator, self.recorder.other_rows
        if evaluator.knows_others(rows):
            count = len(rows)
        else:
            self._step(lambda _: evaluator.clean_outcomes(rows[:count]))
        self._alarms_counted = count

    def attack_the_first(self, count: int) -> None:
        def step(run: AttackRun) -> None:
            run.predict(count)
            if self.recorder.evaluator.threat.reads_context:  # Its record asks, of wrong ones too.
                for row in self.rows[:count]:
                    self.recorder.unmerged_target(self.cell.split.texts[row])
            if not run.finished:
                first = {*self.rows[:count]}
                run.advance([row for row in run.waiting if row in first])

        self._step(step)

    def go_on(self, count: int) -> None:
        def step(run: AttackRun) -> None:
            run.predict(len(self.rows))
            run.advance(run.waiting[:count])

        self._step(step)

    @property
    def other_rows(self) -> int:
        return len(self.recorder.other_rows)

    @property
    def round(self) -> tuple[int, int] | None:
        if self.error or not self.run or self.run.is_over:
            return None
        return self.run.finished, len(self.run.waiting)

    @property
    def seconds_to_redraw(self) -> float:
        if self.opened.victim.deterministic or not self.run:
            return 0
        return self.run.seconds_a_pass * len(self.rows)

    @property
    def reached(self) -> int:
        """The examples that its record could have."""
        return 0 if self.error or not self.run else len(self.run.result()[0])

    def _step(self, step: Callable[[AttackRun], object]) -> None:
        if self.error or not self.run:
            return
        try:
            step(self.run)
            self._begin_again_if_random(self.run)
        except Exception as error:
            self.error = error

    def _begin_again_if_random(self, run: AttackRun) -> None:
        """The engine saw each flip itself, so a function that now denies one is random after all,
        and its searches stopped at luck."""
        attack, victim = self.recorder.attack, self.opened.victim
        *_, model = layers(victim)
        if not (isinstance(model, FunctionVictim) and self._was_provable and attack):
            return
        if (isinstance(attack, Search) or attack.proves) and run.has_a_denied_flip:
            model.treat_as_randomised()
        if not victim.is_provable:
            run.forget()
            self._begin()

    def record(self, timed: Sequence["_Measurement"] = ()) -> Record | Failure:
        """Cut to the examples that all those of `timed` with its sample have reached."""
        alike = (one for one in timed if one.rows == self.rows and one.cell.data is self.cell.data)
        try:
            if self.run and timed:
                self._begin_again_if_random(self.run)  # Another cell may have found that out.
            if self.error:
                raise self.error
            return self._record(min(filter(None, (one.reached for one in alike)), default=None))
        except Exception as error:
            return Failure(self.cell, error)

    def _record(self, reached: int | None) -> Record:
        recorder, victim, rows = self.recorder, self.opened.victim, self.rows
        evaluator, report, seconds = recorder.evaluator, Report(metrics={}), 0.0
        if self.run:
            outcomes, seconds = self._attacked(self.run, reached)
            if self.cell.spec.sample.max_time:
                recorder.other_rows = recorder.other_rows[: max(LEAST_OTHERS, self._alarms_counted)]
            recorder = recorder.at_effort(self.run.effort) if self.run.effort else recorder
        else:
            outcomes = evaluator.clean_outcomes(rows)
        if recorder.probe and self.cell.attack:
            facts = facts_of(self.cell.attack)
            report, seconds = run_probe(self.cell, evaluator, recorder.probe, facts)
        if evaluator.has_bounds and not recorder.own_threat:
            outcomes = evaluator.with_proofs(outcomes)
        if not recorder.own_threat:
            outcomes = with_certificates(evaluator, outcomes)
        for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
            notice(f"The example at {evaluator.split.where(failed.row)} failed: {failed.error}")
        record = recorder.record_of(outcomes, report, seconds)
        _require_possible(record, report)
        if recorder.trained:
            record.cost.texts_a_second = prediction_rate(
                victim, self.cell.split.take(rows).examples
            )
        if len(outcomes) < len(rows):
            said = f"--max-time ended the attack after {len(outcomes):,} of {len(rows):,} examples."
            record.warnings.append(said)
            record.cost.examples_left = len(rows) - len(outcomes)
        return record

    def _attacked(self, run: AttackRun, reached: int | None) -> tuple[list[Outcome], float]:
        if not run.is_over and (why := self.opened.trouble):
            raise BenchError(
                f"The server was failing when --max-time ran out, since {why}. Once it is back, "
                "the same command goes on from the finished examples."
            )
        outcomes, seconds = run.result()
        if not outcomes:
            raise BenchError(
                "No example was finished within --max-time, which includes loading. Give it more, "
                "or limit each example with --max-queries."
            )
        return outcomes[:reached], seconds * len(outcomes[:reached]) / len(outcomes)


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
