"""A run: planning its cells, having them measured, and saving their records."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

from bench.core import registry
from bench.core.devices import device_name
from bench.core.errors import CellsFailed, DoesNotApply, InputError, shortened
from bench.core.held import TOKEN
from bench.core.progress import notice
from bench.core.python_files import PREFIX
from bench.core.storage.hub_branches import steady_branches
from bench.results.board import Board
from bench.results.marks import marked
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.measuring import Failure, measure
from bench.runner.plan import own_device, plan
from bench.runner.training import Training
from bench.spec.flags import Flags, is_stored
from bench.spec.lists import listed
from bench.victims.adapters.kinds import adapter_of


@steady_branches()
def carry_out(flags: Flags, planned: Callable[[], list[list[Cell]]] | None = None) -> list[Record]:
    """`planned` gives its cells, where they are not just those of the flags."""
    board, records, failures = Board(flags.board), [], []
    board.require_writable()
    with marking(board, flags):
        models = planned() if planned else plan(flags, may_call=True)
        there = f" here, and --device {flags.device} on the workers" if flags.scheduler else ""
        notice(f"Device: {device_name(own_device(flags))}{there}")
        _get_ready_to_train(models, board)
        for result in _results(models, flags):
            if isinstance(result, Record):
                notice(f"Saved {board.save(result)}")
                records.append(result)
            elif isinstance(result.error, DoesNotApply) and result.cell.is_optional:
                notice(f"Left out: {result}")
            else:
                notice(f"Failed: {result}")
                failures.append(result)
        if failures:
            raise CellsFailed(failures, records) from failures[0].error
    return records


def marking(board: Board, flags: Flags) -> AbstractContextManager[None]:
    """Around a run, so that if it gives no record, an older one cannot pass for it."""
    return marked(board, _command_of(flags), *_named_in(flags))


def _get_ready_to_train(models: list[list[Cell]], board: Board) -> None:
    """Looks for weights through the board, and fetches vectors, before any training."""
    earlier = cache(board.written)
    for cell, *_ in models:
        if not cell.spec.trains or (training := Training(cell)).file.exists():
            continue
        if found := training.found_through(earlier()):
            found.write(training.file)
            continue
        if cell.vectors and not cell.vectors.entry(cell.corpus.vocabulary).exists():
            training.initial_vectors()
        if why := training.why_again(earlier()):
            notice(why)


def _results(models: list[list[Cell]], flags: Flags) -> Iterator[Record | Failure]:
    if (cluster := flags.workers or flags.scheduler) is None:
        yield from measure(models)
        return
    from bench.runner.cluster.client import cached_by_workers

    for cells, error in cached_by_workers(models, cluster, flags.device):
        yield from (Failure(cell, error) for cell in cells) if error else measure([cells])


def _command_of(flags: Flags) -> str:
    """Enough to tell it from others. Not a DataFrame, whose texts must stay off the board."""
    words = []
    for name in (
        "grid",
        "shard",
        "name",
        "model",
        "dataset",
        "defense",
        "attack",
        "threat",
        "seed",
    ):
        if isinstance(value := getattr(flags, name), int | str | Path | list | tuple | range):
            words.append(f"--{name} {shortened(value) if isinstance(value, int) else value}")
    # An address may hold a secret.
    return re.sub(rf"(?<=://)\S*@|\?\S*|{TOKEN}(?=memory)", "", " ".join(words))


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
