"""`bench.run` and `bench.evaluate`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import Any, ParamSpec

import torch

from bench import registry
from bench.core.devices import choose_device, device_name
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import notice
from bench.data.dataset import Example
from bench.data.files.columns import Columns
from bench.models.function import Predict, as_function
from bench.records.board import Board
from bench.records.record import Record
from bench.runner.cells import (
    cross,
    expand,
    fitting_defaults,
    open_datasets,
    open_models,
)
from bench.runner.failures import CellsFailed, Failure
from bench.runner.grid import merged, read_grid
from bench.runner.job import Job
from bench.runner.measure import measure
from bench.runner.plan import Made, Planner
from bench.runner.source import Source
from bench.runner.spec import DEFAULTS, Names, Spec, SynonymSource, listed, parse_shard
from bench.runner.sweep import Overrides
from bench.runner.users_models import UsersFunction

Flags = ParamSpec("Flags")


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    #: Why some cells do not exist.
    left_out: Sequence[str]
    board: Board
    device: str
    #: A number of local workers, or a scheduler's address.
    cluster: int | str | None


def plan(
    *,
    dataset: Names | None = None,
    model: Names | None = None,
    defense: Names | None = None,
    attack: Names | None = None,
    examples: int | None = None,
    seed: int | str | Sequence[int] | None = None,
    split: str | None = None,
    synonyms: SynonymSource | None = None,
    vectors: str | Path | None = None,
    max_swaps: int | str | None = None,
    max_queries: int | None = None,
    set: Overrides | None = None,
    labels: str | Sequence[str | int] | None = None,
    name: str | None = None,
    protect: str | Path | Sequence[str] | None = None,
    text_column: str | None = None,
    premise_column: str | None = None,
    label_column: str | None = None,
    remote_code: bool | None = None,
    grid: str | Path | None = None,
    trust: bool = False,
    shard: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    board: str | Path | None = None,
) -> Plan:
    flags = {key: value for key, value in locals().items() if value is not None}
    for key in ("grid", "trust", "shard", "workers", "scheduler", "device", "board"):
        flags.pop(key, None)
    if workers is not None and (scheduler is not None or workers < 1):
        raise InputError("Give --workers a number from 1 up, or give --scheduler, but not both.")
    place, store, part = choose_device(device), Board(board), parse_shard(shard)
    store.require_writable()
    runs = [merged(run, flags) for run in read_grid(users_path(grid), trust)] if grid else [flags]
    jobs: list[Job] = []
    left_out: list[str] = []
    made: Made = {}
    for number, run_flags in enumerate(runs, 1):
        try:
            own, reasons = _jobs(run_flags, place, made)
        except InputError as error:
            raise InputError(f"{grid}, run {number}: {error}" if grid else str(error)) from None
        jobs, left_out = jobs + own, left_out + reasons
    return Plan(jobs[part], list(dict.fromkeys(left_out)), store, device, workers or scheduler)


def _jobs(
    flags: Mapping[str, Any], device: torch.device, made: Made
) -> tuple[list[Job], list[str]]:
    planner = Planner(Spec.parse(**flags), device, made)
    dataset, model, attack, labels = map(flags.get, ("dataset", "model", "attack", "labels"))
    columns = None if labels is None else listed("--labels", labels)
    models = open_models(
        DEFAULTS["model"] if model is None else model,
        columns,
        flags.get("name"),
        bool(flags.get("remote_code")),
    )
    defenses = expand("defense", flags.get("defense", DEFAULTS["defense"]))
    attacks = [] if attack is None else expand("attack", attack)
    given = flags.keys() & registry.GROUPS.keys()
    datasets = None if dataset is None else open_datasets(dataset, flags)
    has_files = any(isinstance(one, Source) for one in datasets or ())
    if flags.keys() & Columns._fields and not has_files:
        raise InputError("The --...-column flags are for a file of your own, given with --dataset.")
    chosen = fitting_defaults(
        datasets,
        None if model is None else models,
        defenses,
        attacks,
        [name.lower() for kind in given for name in listed(f"--{kind}", flags[kind])],
    )
    rows, left_out = cross(*chosen, defenses, attacks)
    return planner.jobs(rows), left_out


def _carrying_out(planner: Callable[Flags, Plan]) -> Callable[Flags, list[Record]]:
    """So that `run` has the keywords of `plan` without a second list of them."""

    @wraps(planner, assigned=())
    def run(*args: Flags.args, **flags: Flags.kwargs) -> list[Record]:
        """Train, attack, and save a record for each cell. The keywords are `bench run`'s flags.

        Raises `InputError` for bad input, before any training. If a cell fails, the others go on,
        and then a `BenchError` is raised, whose `records` are theirs.
        """
        planned, records, failures = planner(*args, **flags), [], []
        for reason in planned.left_out:
            notice(f"Left out: {reason}")
        notice(f"Device: {device_name(choose_device(planned.device))}")
        for job in planned.jobs:
            job.subject.fetch(job.seed)
        for result in _results(planned):
            if isinstance(result, Failure):
                notice(f"Failed: {result}")
                failures.append(result)
            else:
                notice(f"Saved {planned.board.save(result)}")
                records.append(result)
        if failures:
            raise CellsFailed(failures, records) from failures[0].error
        return records

    return run


def _results(planned: Plan) -> Iterator[Record | Failure]:
    if planned.cluster is None:
        return chain.from_iterable(map(measure, planned.jobs))
    from bench.runner.cluster import measure_on_cluster

    return measure_on_cluster(planned.jobs, planned.cluster, planned.device)


run = _carrying_out(plan)


def evaluate(
    predict: Predict | object,
    texts: Iterable[Example],
    labels: Iterable[object],
    *,
    attack: str | None = None,
    classes: Sequence[str | int] | None = None,
    examples: int | None = None,
    seed: int = 0,
    synonyms: SynonymSource | None = None,
    max_swaps: int | str | None = None,
    max_queries: int | None = None,
    set: Overrides | None = None,
    protect: str | Path | Sequence[str] | None = None,
    name: str | None = None,
    device: str = "auto",
) -> Record:
    """Attack any function from a list of texts to a row of probabilities or logits for each.

    A text may be a (premise, hypothesis) pair. `labels` are the true labels, and `classes` is the
    label of each output column; left out, it is the labels in sorted order. All texts are used
    unless `examples` says otherwise. `device` is for an attack's own model. Nothing is written.
    """
    function = as_function(predict, "`predict`")
    source = Source.in_memory(texts, labels)
    spec = Spec.parse(
        examples=len(source.split("all")) if examples is None else examples,
        seed=seed,
        synonyms=synonyms,
        max_swaps=max_swaps,
        max_queries=max_queries,
        set=set,
        protect=protect,
    )
    attacks = [] if attack is None else expand("attack", attack)
    if len(attacks) > 1 or len(spec.seeds) > 1 or any(len(a.values) > 1 for a in spec.sweep.axes):
        raise InputError(
            "`evaluate` returns one record, so it takes one attack, one seed and no sweep."
        )
    model = UsersFunction(
        name or str(getattr(predict, "__name__", type(predict).__name__)),
        None if classes is None else listed("`classes`", classes),
        function,
    )
    rows, _ = cross([source], [model], [DEFAULTS["defense"]], attacks)
    (job,) = Planner(spec, choose_device(device)).jobs(rows)
    (result,) = measure(job)
    if isinstance(result, Failure):
        raise result.error
    return result
