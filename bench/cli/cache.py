from typing import Annotated

import typer
from rich.filesize import decimal

from bench.cli.options import BoardOption, JsonOption
from bench.cli.output import print_json
from bench.core import cache
from bench.core.errors import InputError
from bench.core.progress import notice


def command(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove entries, but none that a run is building.")
    ] = False,
    older_than: Annotated[
        float | None,
        typer.Option(min=0, metavar="DAYS", help="Prune only the entries unused for this long."),
    ] = None,
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the size of the cache, or prune it. Records are not in it."""
    from bench.reports.terminal import grid, open_console, plain

    if older_than is not None and not prune:
        raise InputError("--older-than goes with --prune.")
    removed = cache.prune(older_than or 0) if prune else []
    freed = sum(entry.size for entry in removed)
    if prune:
        notice(f"Removed {len(removed):,} file(s), {decimal(freed)}.")
    entries = cache.entries()
    sizes = {kind: [e.size for e in entries if e.kind == kind] for kind in cache.KINDS}
    total = sum(entry.size for entry in entries)
    if as_json:
        kinds = {kind: {"entries": len(each), "bytes": sum(each)} for kind, each in sizes.items()}
        print_json({"path": str(cache.root()), "bytes": total, "freed": freed, "kinds": kinds})
        return
    rows = [(k, str(len(each)), decimal(sum(each)), cache.KINDS[k]) for k, each in sizes.items()]
    console = open_console()
    console.print(plain(f"{cache.root()}: {decimal(total)}", "bold"), soft_wrap=True)
    console.print(grid(("Kind", "Entries", "Size", "Holds"), rows))
