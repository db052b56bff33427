"""A run: planning its specs, measuring each model's, and saving their records."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

import numpy as np

from bench.core import registry
from bench.core.devices import device_name
from bench.core.errors import (
    BenchError,
    CellsFailed,
    DoesNotApply,
    InputError,
    describe,
    shortened,
    users_line,
)
from bench.core.progress import notice
from bench.core.python_files import PREFIX
from bench.core.storage.hub_branches import steady_branches
from bench.data.dataset import Split
from bench.results.board import Board
from bench.results.marks import marked
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.runner.evaluators import attack_of, evaluator_of, sample_of
from bench.runner.flags import Flags
from bench.runner.inputs import Inputs
from bench.runner.opening import open_system
from bench.runner.plan import Plan, plan
from bench.runner.probing import run_probe
from bench.runner.recording import Recorder, understood
from bench.runner.stored import is_stored
from bench.runner.sweep import listed
from bench.runner.training import Training
from bench.search.attack import Attack, Search
from bench.search.certifiers import ROUNDING
from bench.search.pacing import prediction_rate
from bench.search.probe import Report
from bench.search.referee import NOT_FOOLED
from bench.spec.plugins import Facts, facts_of
from bench.spec.spec import Spec
from bench.victims.adapters.kinds import adapter_of
from bench.victims.adapters.users_model import UsersModel
from bench.victims.batching import Batcher
from bench.victims.function import PROBE_TEXTS, FunctionVictim
from bench.victims.victim import Victim, layers

ERRORS_SHOWN = 3


class Failure(NamedTuple):
    cell: str
    error: BaseException

    def __str__(self) -> str:
        if isinstance(self.error, BenchError):
            return f"{self.cell}: {self.error}"
        frames = [] if users_line(self.error) else extract_tb(self.error.__traceback__)
        place = "".join(f" (in {Path(f.filename).name}, line {f.lineno})" for f in frames[-1:])
        return f"{self.cell}: {describe(self.error)}{place}"


@steady_branches()
def carry_out(flags: Flags) -> list[Record]:
    board = Board(flags.board)
    board.require_writable()
    which = ("grid", "shard", "name", "model", "dataset", "defense", "attack", "threat", "seed")
    given = {name: value for name, value in flags.given().items() if name in which}
    # Not a DataFrame, whose texts must stay off the board.
    spelt = {n: v for n, v in given.items() if isinstance(v, str | Path | list | tuple | range)}
    spelt |= {n: shortened(v) for n, v in given.items() if isinstance(v, int)}
    run = " ".join(f"--{name} {spelt[name]}" for name in which if name in spelt)
    run = re.sub(r"(?<=://)\S*@|\?\S*", "", run)  # An address may hold a secret.
    with marked(board, run, *_named_in(flags)):
        return _carry_out(flags, board)


def _named_in(flags: Flags) -> tuple[list[str] | None, list[str] | None]:
    """The models and defenses of its records, as far as can be told with nothing loaded."""
    models = defenses = None
    with suppress(InputError):
        if flags.defense and "all" not in (named := listed("--defense", flags.defense)):
            is_plain = not any(PREFIX in name or "+" in name for name in named)
            defenses = [name.lower() for name in named] if is_plain else None
        known = registry.names("model")
        asked = listed("--model", flags.model or known)
        if flags.name:
            models = [flags.name]
        elif (flags.model or not flags.grid) and not any(map(is_stored, asked)):
            models = [
                r.lower() if r.lower() in known else adapter_of(r).board_name(r) for r in asked
            ]
    return models, defenses


def _carry_out(flags: Flags, board: Board) -> list[Record]:
    planned, records, failures = plan(flags, may_call=True), [], []
    for reason in planned.left_out:
        notice(f"Left out: {reason}")
    there = f" here, and --device {flags.device} on the workers" if flags.scheduler else ""
    notice(f"Device: {device_name(planned.inputs.device)}{there}")
    _get_ready_to_train(planned, board)
    for result in _results(planned, flags):
        if isinstance(result, Record):
            notice(f"Saved {board.save(result)}")
            records.append(result)
        elif isinstance(result.error, DoesNotApply) and result.cell in planned.optional:
            notice(f"Left out: {result}")
        else:
            notice(f"Failed: {result}")
            failures.append(result)
    if failures:
        raise CellsFailed(failures, records) from failures[0].error
    return records


def _get_ready_to_train(planned: Plan, board: Board) -> None:
    """Looks for weights through the board, and fetches vectors, before any training."""
    earlier = cache(board.written)
    for spec, *_ in planned.models:
        if not spec.trains or (training := Training(spec, planned.inputs)).file.exists():
            continue
        if found := training.found_through(earlier()):
            found.write(training.file)
            continue
        vectors = planned.inputs.vectors(training.source)
        if vectors and not vectors.entry(training.corpus.vocabulary).exists():
            training.initial_vectors()
        if why := training.why_again(earlier()):
            notice(why)


def _results(planned: Plan, flags: Flags) -> Iterator[Record | Failure]:
    if (cluster := flags.workers or flags.scheduler) is None:
        yield from measure(planned.models, planned.inputs)
        return
    from bench.runner.cluster.client import cached_by_workers

    for specs, error in cached_by_workers(planned.models, planned.inputs, cluster, flags.device):
        if error:
            yield from (Failure(str(spec), error) for spec in specs)
        else:
            yield from measure([specs], planned.inputs)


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
            return Failure(str(self.recorder.spec), error)

    def _record(self, outcomes: list[Outcome]) -> Record:
        recorder, rows = self.recorder, self.rows
        share = len(outcomes) / len(self.outcomes) if recorder.attack else 1
        record = recorder.record_of(outcomes, self.report, share * self.seconds)
        _require_possible(record, self.report)
        if recorder.trained:
            examples = recorder.evaluator.split.take(rows).examples
            record.cost.texts_a_second = prediction_rate(recorder.victim, examples)
        if len(outcomes) < len(rows):
            said = f"--max-time ended the attack after {len(outcomes):,} of {len(rows):,} examples."
            record.warnings.append(said)
            record.cost.examples_left = len(rows) - len(outcomes)
        return record


def measure(models: Iterable[Sequence[Spec]], inputs: Inputs) -> Iterator[Record | Failure]:
    """Each cell's record, as soon as it is done.

    Under --max-time they come last, cut to the examples that the slowest cell reached.
    """
    timed: list[_Measured] = []

    def reached(recorder: Recorder, rows: list[int]) -> int:
        alike = (o for o in timed if o.rows == rows and o.recorder.source is recorder.source)
        counts = [len(one.outcomes) for one in alike] if recorder.spec.sample.max_time else []
        return min(counts, default=len(rows))

    interruption = None
    try:
        for one in chain.from_iterable(_measured(specs, inputs, reached) for specs in models):
            if isinstance(one, _Measured) and one.recorder.spec.sample.max_time:
                timed.append(one)
            else:
                yield one if isinstance(one, Failure) else one.record()
    except KeyboardInterrupt as error:
        interruption = error
    yield from (one.record(reached(one.recorder, one.rows)) for one in timed)
    if interruption:
        raise interruption


def _measured(
    specs: Sequence[Spec], inputs: Inputs, reached: Callable[[Recorder, list[int]], int]
) -> Iterator[_Measured | Failure]:
    first = specs[0]
    source, rows = inputs.data(first.data), sample_of(first, inputs)
    notice(f"Model: {first.model_title}")
    for warning in source.warnings:
        notice(warning)
    if first.sample.is_asked and len(rows) < (asked := first.sample.examples):
        notice(f"There are only {len(rows):,} examples, not {asked:,}; using all of them.")
    try:
        opened = open_system(first, inputs)
        _require_steady(opened.victim, source.split(first.data.split).take(rows[:PROBE_TEXTS]))
    except Exception as error:
        yield from (Failure(str(spec), error) for spec in specs)
        return
    if isinstance(opened.model, UsersModel):
        notice(f"Understood: it {understood(source, first, opened.model)}.")
    source.remember_place(source.split(first.data.split).checksum)
    for spec in specs:
        try:
            recorder = Recorder(spec, inputs, opened)
            yield _Measured(recorder, rows, *_run(recorder, rows[: reached(recorder, rows)]))
        except Exception as error:
            yield Failure(str(spec), error)
    # The model behind an address may change unseen, so only a broken run keeps its outcomes.
    if opened.resumes_by and not opened.trouble:
        for spec in specs:
            if attack := attack_of(spec, inputs):
                evaluator_of(spec, inputs, opened).forget(facts_of(attack))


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
    evaluator, victim = recorder.evaluator, recorder.victim
    report, seconds = Report(metrics={}), 0.0
    if recorder.attack and recorder.choice:
        outcomes, seconds = _attack(recorder, rows, recorder.attack, facts_of(recorder.choice))
    else:
        outcomes = evaluator.referee().clean_outcomes(rows)
    if recorder.probe and recorder.choice:
        facts = facts_of(recorder.choice)
        report, seconds = run_probe(
            recorder.spec, recorder.inputs, evaluator, recorder.probe, facts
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
    evaluator, max_time, started = (
        recorder.evaluator,
        recorder.spec.sample.max_time,
        time.monotonic(),
    )
    outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts, max_time=max_time)
    # The engine saw each of these flips itself, so a function that now denies one is random
    # after all, and its searches stopped at luck.
    is_checked = isinstance(attack, Search) or attack.proves
    denied = is_checked and any(outcome.refused == NOT_FOOLED for outcome in outcomes)
    *_, model = layers(recorder.victim)
    if denied and isinstance(model, FunctionVictim) and recorder.victim.is_provable:
        model.treat_as_randomised()
        evaluator.forget(facts)
        left = max_time and max_time - (time.monotonic() - started)
        outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts, max_time=left)
    if len(outcomes) < len(rows) and (why := recorder.opened.trouble):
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
