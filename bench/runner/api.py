"""`bench.run` and `bench.evaluate`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import ParamSpec

from bench.core.devices import choose_device, device_name
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Example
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
from bench.runner.measure import measure
from bench.runner.plan import Job, Planner
from bench.runner.source import Source
from bench.runner.spec import DEFAULTS, Names, Spec, SynonymSource, listed
from bench.runner.sweep import Overrides
from bench.runner.users_models import UsersFunction

Flags = ParamSpec("Flags")


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    #: Why some cells do not exist.
    left_out: Sequence[str]
    board: Board


def plan(
    *,
    dataset: Names | None = None,
    model: Names | None = None,
    defense: Names = DEFAULTS["defense"],
    attack: Names | None = None,
    examples: int | None = None,
    seed: int | str | Sequence[int] = 0,
    split: str | None = None,
    synonyms: SynonymSource | None = None,
    vectors: str | Path = DEFAULTS["vectors"],
    max_swaps: int | str | None = None,
    max_queries: int | None = None,
    set: Overrides | None = None,
    labels: str | Sequence[str | int] | None = None,
    name: str | None = None,
    device: str = "auto",
    board: str | Path | None = None,
) -> Plan:
    spec = Spec.parse(
        examples=examples,
        seed=seed,
        split=split,
        synonyms=synonyms,
        vectors=vectors,
        max_swaps=max_swaps,
        max_queries=max_queries,
        overrides=set,
    )
    planner, store = Planner(spec, choose_device(device)), Board(board)
    store.require_writable()
    columns = None if labels is None else listed("--labels", labels)
    models = open_models(DEFAULTS["model"] if model is None else model, columns, name)
    defenses = expand("defense", defense)
    attacks = [] if attack is None else expand("attack", attack)
    flags = {"--dataset": dataset, "--model": model, "--defense": defense, "--attack": attack}
    named = [n.lower() for flag, names in flags.items() if names for n in listed(flag, names)]
    chosen = fitting_defaults(
        None if dataset is None else open_datasets(dataset),
        None if model is None else models,
        defenses,
        attacks,
        named,
    )
    rows, left_out = cross(*chosen, defenses, attacks)
    return Plan(planner.jobs(rows), left_out, store)


def _carrying_out(planner: Callable[Flags, Plan]) -> Callable[Flags, list[Record]]:
    """So that `run` has the keywords of `plan` without a second list of them."""

    @wraps(planner, assigned=())
    def run(*args: Flags.args, **flags: Flags.kwargs) -> list[Record]:
        """Train, attack, and save a record for each cell. The keywords are `bench run`'s flags.

        Raises `InputError` for bad input, before any training.
        """
        planned, records = planner(*args, **flags), []
        for reason in planned.left_out:
            notice(f"Left out: {reason}")
        notice(f"Device: {device_name(planned.jobs[0].device)}")
        for job in planned.jobs:
            job.subject.fetch(job.seed)
        for job in planned.jobs:
            for record in measure(job):
                notice(f"Saved {planned.board.save(record)}")
                records.append(record)
        return records

    return run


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
        overrides=set,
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
    (record,) = measure(job)
    return record
