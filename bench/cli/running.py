"""`bench run` and `bench prepare`, which take the same flags."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

import typer
from rich.filesize import decimal

from bench.cli.options import JSON, flag, switch
from bench.cli.output import output_diverted, print_json
from bench.core.errors import CellsFailed
from bench.core.files import require_writable, users_path
from bench.core.progress import notice
from bench.core.storage import cache
from bench.spec.flags import Flags


def with_flags(
    helps: Mapping[str, str] | None = None, hidden: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds a run's flags to a command, whose first argument gets them. `helps` are its own."""
    options = [_option(f, (helps or {}).get(f.name), f.name in hidden) for f in fields(Flags)]

    def added(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command, assigned=("__doc__", "__name__"))
        def wrapper(**values: Any) -> None:
            command(Flags(**{one.name: values.pop(one.name) for one in fields(Flags)}), **values)

        parameters = [*options, *list(signature(command).parameters.values())[1:]]
        wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return added


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        notice("Stopped. The same command goes on from what is cached.")
        raise typer.Exit(130) from None


def _option(one: Field[Any], help: str | None, hidden: bool) -> Parameter:
    """A flag that also takes lists or paths in Python is text here."""
    name, about, spelt = one.name, one.metadata, f"--{one.name.replace('_', '-')}"
    option = flag(about["metavar"], help or about["help"], one.default, spelt, hidden=hidden)
    typed: Any = next((kind for kind in (int, float, bool) if one.type in (kind, kind | None)), str)
    typed = list[str] if name == "set" else typed
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=option, annotation=typed | None)


@with_flags()
def run(
    flags: Flags,
    dry_run: bool = switch("--dry-run", "Only print the cells, and what is cached of each."),
    as_json: bool = JSON,
) -> None:
    """Train a model under a defense, attack it, and save the record.

    --dataset, --model, --defense, --attack, --threat, the seeds and --set take comma lists, which
    are crossed. The first five take `all`. Cells that do not exist are left out, with the reason.
    """
    if dry_run:
        _preview(flags, as_json)
        return
    from bench.reports.results import print_run
    from bench.reports.terminal import open_console
    from bench.results.board import Board

    failed = None
    try:
        with stoppable(), output_diverted():
            from bench.runner.run import carry_out

            records = carry_out(flags)
    except CellsFailed as error:
        records, failed = error.records, error
    if as_json:
        print_json([record.to_dict() for record in records])
    elif records:
        print_run(open_console(), records, Board(flags.board).flags)
    elif not failed:
        notice("This shard has no cells.")
    if failed:
        raise failed
    if any(outcome.status == "error" for record in records for outcome in record.outcomes):
        raise typer.Exit(1)


def _preview(flags: Flags, as_json: bool) -> None:
    from bench.reports.terminal import grid, open_console
    from bench.runner.prepare import preview

    with output_diverted():
        cells = list(preview(flags))
    if as_json:
        print_json(cells)
    elif cells:
        idle = {"settings"} if not any(cell["settings"] for cell in cells) else set()
        idle |= {"attack_seed"} if all(c["attack_seed"] == c["seed"] for c in cells) else set()
        idle |= {"threat"} if all(cell["threat"] == "synonyms" for cell in cells) else set()
        cells = [{k: v for k, v in cell.items() if k not in idle} for cell in cells]
        headers = [name.replace("_", " ").capitalize() for name in cells[0]]
        rows = [["-" if value is None else str(value) for value in cell.values()] for cell in cells]
        open_console().print(grid(headers, rows))


@with_flags()
def prepare(
    flags: Flags,
    out: Path | None = flag("DIR", "The cache to fill. Default: the one in use."),
    as_json: bool = JSON,
) -> None:
    """Fill a cache with the data, tables, vectors and models that a run needs.

    Takes the flags of `bench run`, and trains nothing. Copy the folder to a machine without a
    network, and set BENCH_CACHE to it there.
    """
    from bench.runner.prepare import fill_cache

    root = users_path(out) if out else cache.root()
    require_writable(root, "cache", "Name another folder with --out.")
    with output_diverted():
        files = fill_cache(flags, root)
    size = sum(file.stat().st_size for file in files)
    if as_json:
        print_json({"path": str(root), "files": len(files), "bytes": size})
    else:
        print(f"{root} has the {len(files)} file(s), {decimal(size)}, that this run needs.")
