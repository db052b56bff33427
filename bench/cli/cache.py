from pathlib import Path

from rich.filesize import decimal

from bench.cli.options import BOARD, JSON, flag, switch
from bench.cli.output import print_json
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.core.storage import cache as store


def cache(
    prune: bool = switch("--prune", "Empty the cache. Trained weights stay."),
    older_than: float | None = flag("DAYS", "Prune only what was unused for this long.", min=0),
    weights: bool = switch("--weights", "Prune the trained weights, and not the cache."),
    board: Path | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Show the size of the cache and of the trained weights, or prune. Records are in neither."""
    from bench.reports.terminal import grid, open_console, plain

    if (older_than is not None or weights) and not prune:
        raise InputError(f"{'--weights' if weights else '--older-than'} goes with --prune.")
    pruned = store.WEIGHTS if weights else store.DISPOSABLE
    removed = store.prune(older_than or 0, pruned) if prune else []
    freed = sum(entry.size for entry in removed)
    if prune:
        kept = "" if weights else " Trained weights stay; --prune --weights removes those."
        notice(f"Removed {len(removed):,} file(s), {decimal(freed)}.{kept}")
    entries = store.entries()
    sizes = {kind: [e.size for e in entries if e.kind == kind] for kind in store.KINDS}
    if as_json:
        kinds = {kind: {"entries": len(each), "bytes": sum(each)} for kind, each in sizes.items()}
        places = {"path": str(store.root()), "weights": str(store.weights_root())}
        print_json(places | {"bytes": sum(e.size for e in entries), "freed": freed, "kinds": kinds})
        return
    rows = [(k, str(len(each)), decimal(sum(each)), store.KINDS[k]) for k, each in sizes.items()]
    console = open_console()
    for title, place in {"Cache": store.root(), "Weights": store.weights_root()}.items():
        console.print(plain(f"{title}: {place}", "bold"), soft_wrap=True)
    console.print(grid(("Kind", "Entries", "Size", "Holds"), rows))
