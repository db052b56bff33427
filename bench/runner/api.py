"""`bench.run` and `bench.evaluate`."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from inspect import signature
from itertools import chain
from operator import mul
from pathlib import Path
from typing import Any, ParamSpec

from torch import cuda

from bench import registry
from bench.adapters.kinds import adapter_of, is_remote, require_a_clear_key
from bench.adapters.python import Python
from bench.adapters.ready import REMOTE_CHECKS
from bench.core.devices import choose_device, device_name
from bench.core.errors import CellsFailed, DoesNotApply, InputError, shortened
from bench.core.files import require_writable, users_path
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import PREFIX
from bench.data.dataset import Example
from bench.data.frames import referred_to
from bench.data.source import Source
from bench.evaluation.probe import Probe
from bench.records.board import Board
from bench.records.cell import Cell, Part
from bench.records.goals import spelt_as
from bench.records.marks import marked
from bench.records.record import Record
from bench.runner.combinations import Option, cross
from bench.runner.flags import DEFAULTS, FLAGS, Flags, parse_shard
from bench.runner.grid import merged, read_grid
from bench.runner.inputs import Inputs
from bench.runner.measuring.evaluators import attack_of, others_of, sample_of
from bench.runner.measuring.references import note_files
from bench.runner.measuring.running import Failure, measure, measure_all
from bench.runner.opening import adapter_for, open_victim
from bench.runner.plan import Planner
from bench.runner.stored import is_stored
from bench.runner.sweep import listed
from bench.runner.training import Training
from bench.storage import cache
from bench.storage.hub_branches import steady_branches
from bench.victims.function import Predict, as_function

Keywords = ParamSpec("Keywords")
MAX_CELLS = 100_000


@dataclass(frozen=True)
class Plan:
    #: The cells of each model.
    models: Sequence[Sequence[Cell]]
    #: Why some cells do not exist.
    left_out: Sequence[str]
    inputs: Inputs
    #: The names of those that only `--defense all` asked for.
    optional: Collection[str] = ()


def plan(flags: Flags, may_call: bool = False) -> Plan:
    """Everything is loaded and checked here, so that bad input shows before any training.

    An endpoint is tried only if it `may_call`.
    """
    if flags.workers is not None and (flags.scheduler is not None or flags.workers < 1):
        raise InputError("Give --workers a number from 1 up, or give --scheduler, but not both.")
    inputs, shard, grid = _inputs(flags), parse_shard(flags.shard), flags.grid
    Board(flags.board).require_writable()
    runs = read_grid(users_path(grid), flags.trust) if grid else []
    each = [Flags(**merged(run, flags.given())) for run in runs] or [flags]
    crossed, count = [], 0
    for number, one in enumerate(each, 1):
        with _in_run(grid, number):
            rows, reasons = (planner := Planner(one, inputs)).rows()
            crossed.append((planner, rows, reasons))
            if (count := count + planner.count(rows)) > MAX_CELLS:
                raise InputError(f"That makes over {MAX_CELLS:,} cells, the limit. Ask for fewer.")
    require_a_clear_key(row.model.place for _, rows, _ in crossed for row in rows)
    models: list[list[Cell]] = []
    optional: set[str] = set()
    for number, (planner, rows, reasons) in enumerate(crossed, 1):
        with _in_run(grid, number):
            own = planner.cells(rows, reasons)
            if planner.max_time and (flags.workers or flags.scheduler):
                raise InputError("--max-time does not work on a cluster. Leave one of them out.")
            note_files(planner.flags, chain(*own), inputs)
            _state_the_budgets([*chain(*own)], inputs)
            models += [[_checked(cell, inputs, may_call) for cell in cells] for cells in own]
            named = {n.lower() for n in listed("--defense", planner.flags.defense or "orig")}
            if "all" in named:
                optional |= {str(cell) for cell in chain(*own) if cell.defense.name not in named}
    left_out = [reason for *_, reasons in crossed for reason in reasons]
    return Plan(models[shard], list(dict.fromkeys(left_out)), inputs, optional)


def _inputs(flags: Flags) -> Inputs:
    if flags.scheduler is None:
        return Inputs(choose_device(flags.device))
    from bench.runner.cluster.client import workers_have_bfloat16

    # --device is for the workers. This may be a login node, which has none of their GPUs.
    is_lacking = str(flags.device).strip().lower().startswith("cuda") and not cuda.is_available()
    ask = once(partial(workers_have_bfloat16, flags.scheduler, flags.device))
    return Inputs(choose_device("cpu" if is_lacking else flags.device), ask_for_bfloat16=ask)


@contextmanager
def _in_run(grid: object, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{grid}, run {number}: {error}" if grid else str(error)) from None


def _state_the_budgets(cells: Sequence[Cell], inputs: Inputs) -> None:
    """Before the first call to any endpoint."""
    for name in dict.fromkeys(c.model.name for c in cells if is_remote(c.model.place)):
        own = [_before_any_call(cell, inputs) for cell in cells if cell.model.name == name]
        sizes = [len(sample_of(cell, inputs)) for cell in own]
        # The referee asks about each original text, and about each success.
        each = [(cell.max_queries or 0) * bool(cell.attack) + 3 for cell in own]
        others = sum(len(others_of(cell, inputs, is_costly=True)) for cell in own)
        most = REMOTE_CHECKS + others + sum(map(mul, sizes, each))
        notice(
            f"Budget: {name} gets up to about {most:,} texts. That is {own[0].max_queries:,} "
            f"queries in each attack on each of {max(sizes):,} examples, and some checks. "
            "--max-queries and --examples change it."
            if own[0].attack
            else f"Budget: {name} gets up to about {most:,} texts."
        )


def _before_any_call(cell: Cell, inputs: Inputs) -> Cell:
    """Without its goal, if that names a label which only the endpoint could know."""
    with suppress(InputError):
        labels = inputs.data(cell.dataset).data.labels
        return replace(cell, goal=cell.goal and spelt_as(cell.goal, labels))
    return replace(cell, goal=None)


def _checked(cell: Cell, inputs: Inputs, may_call: bool = True) -> Cell:
    """With the labels of its goal in the data's spelling."""
    source, attack = inputs.data(cell.dataset), attack_of(cell, inputs)
    choices: list[Any] = [inputs.choice("defense", Plugin, cell.defense), attack]
    choices += [inputs.choice("threat", Plugin, part) for part in cell.threats]
    inputs.attack_table(cell)
    if cell.trains:
        inputs.once("folders", _require_folders)
        inputs.corpus(cell).require_trainable()
        blueprint = Training(cell, inputs).blueprint
        blueprint.defense.plugin.check(blueprint.defense.settings, blueprint.labels)
        choices.append(blueprint.model)
    source.split(cell.split)
    names = own = cell.labels or source.data.labels
    if cell.train is None and is_remote(cell.model.place) and not may_call:
        adapter_for(cell, inputs)
        if cell.goal and not (cell := _before_any_call(cell, inputs)).goal:
            notice("The goal's labels are not all the data's. Only a real run can check them.")
    elif cell.train is None and (ready := open_victim(cell, inputs).ready):
        names, own = ready.labels, ready.own_labels
    if cell.goal:
        cell = replace(cell, goal=(goal := spelt_as(cell.goal, names, own)))
        if may_call and not sample_of(cell, inputs):
            flags = " ".join(f"--{flag} {value}" for flag, value in goal.flags().items())
            raise InputError(f"{source.name} has no example to attack under {flags}.")
    for choice in filter(None, choices):
        _ = choice.resources
    if attack and issubclass(attack.plugin, Probe) and attack.plugin.reads_hard(attack.settings):
        _ = cell.split == "test" and source.hard
    return cell


def _require_folders() -> None:
    require_writable(cache.root(), "cache", "Name another folder in BENCH_CACHE.")
    require_writable(cache.weights_root(), "weights to", "Name a folder in BENCH_WEIGHTS.")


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
            defenses = None if PREFIX in "".join(named) else [name.lower() for name in named]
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
    there = f" here, and --device {flags.device} on the workers" * bool(flags.scheduler)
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
    """Fetches the vectors, so that a fault there shows before any training."""
    earlier = once(board.written)
    for cell, *_ in planned.models:
        if cell.trains and not (training := Training(cell, planned.inputs)).file.exists():
            vectors = planned.inputs.vectors(cell)
            if vectors and not vectors.entry(training.corpus.vocabulary).exists():
                training.initial_vectors()
            if why := training.why_again(earlier()):
                notice(why)


def _results(planned: Plan, flags: Flags) -> Iterator[Record | Failure]:
    if (cluster := flags.workers or flags.scheduler) is None:
        return measure_all(planned.models, planned.inputs)
    from bench.runner.cluster.client import measure_on_cluster

    return measure_on_cluster(planned.models, planned.inputs, cluster, flags.device)


def _require_named(models: object) -> None:
    for model in models if isinstance(models, list | tuple) else [models]:
        if callable(model) or hasattr(model, "predict"):
            raise InputError(
                f"`model` takes a name such as 'py:model.py:predict', not a {type(model).__name__}."
                " To attack this one as it is, call bench.evaluate(model, texts, labels)."
            )


def _taking(flags_of: Callable[Keywords, Flags]) -> Callable[Keywords, list[Record]]:
    def run(*args: Keywords.args, **keywords: Keywords.kwargs) -> list[Record]:
        """Train, attack, and save a record for each cell. The keywords are `bench run`'s flags.

        `dataset` may also be a DataFrame, or a dict with one for each split.

        Raises `InputError` for bad input, before any training. If a cell fails, the others go on,
        and then a `BenchError` is raised, whose `records` are theirs.
        """
        flags = flags_of(*args, **keywords)
        _require_named(flags.model)
        with referred_to(flags.dataset) as dataset:
            return carry_out(replace(flags, dataset=dataset))

    vars(run)["__signature__"] = signature(flags_of).replace(return_annotation=list[Record])
    return run


run = _taking(Flags)


def evaluate(
    predict: Predict | object,
    texts: Iterable[Example],
    labels: Iterable[object],
    *,
    classes: Sequence[str | int] | None = None,
    seed: int = 0,
    **keywords: Any,
) -> Record:
    """Attack any function from a list of texts to a row of probabilities or logits for each.

    A text may be a (premise, hypothesis) pair. `labels` are the true labels, and `classes` is the
    label of each output column; left out, it is the labels in sorted order. All texts are used
    unless `examples` says otherwise. `device` is for an attack's own model. Nothing is written.
    """
    signature(evaluate).bind(predict, texts, labels, **keywords)
    function, source = as_function(predict, "`predict`"), Source.in_memory(texts, labels)
    keywords["labels"] = None if classes is None else listed("`classes`", classes)
    if keywords.get("examples") is None:
        keywords["examples"] = len(source.split("all"))
    flags = Flags(seed=seed, **keywords)
    inputs = Inputs(choose_device(flags.device), {"data": source, "function": function})
    name = flags.name or str(getattr(predict, "__name__", type(predict).__name__))
    planner, model = Planner(flags, inputs), Option(Part(name, {}, PREFIX), Python.offers)
    data = Option.loaded(Part(source.name, {}, source.name), inputs)
    rows = cross([data], [model], [DEFAULTS["defense"]], planner.attacks)
    cells = [*chain(*planner.cells(*rows))]
    if len(cells) > 1 or len(planner.attacks) > 1:
        raise InputError(
            "`evaluate` gives one record: it takes one attack, threat and seed, and no sweep."
        )
    with steady_branches():
        (result,) = measure([_checked(cells[0], inputs)], inputs)
    if isinstance(result, Failure):
        raise result.error
    return result


*_own, _ = signature(evaluate).parameters.values()
_shared = [one for name, one in signature(Flags).parameters.items() if FLAGS[name].evaluate]
vars(evaluate)["__signature__"] = signature(evaluate).replace(parameters=[*_own, *_shared])
