from pathlib import Path

from rich.filesize import decimal

from bench.cli.options import JSON, flag
from bench.cli.output import output_diverted, print_json
from bench.cli.run_flags import with_run_flags
from bench.core.files import require_writable, users_path
from bench.core.storage import cache
from bench.spec.flags import Flags


@with_run_flags
def command(
    flags: Flags,
    out: Path | None = flag("DIR", "The cache to fill. Default: the one in use."),
    as_json: bool = JSON,
) -> None:
    """Fill a cache with the data, tables, vectors and models that a run needs.

    Takes the flags of `bench run`, and trains nothing. Copy the folder to a machine without a
    network, and set BENCH_CACHE to it there.
    """
    from bench.runner.prepare import prepare

    root = users_path(out) if out else cache.root()
    require_writable(root, "cache", "Name another folder with --out.")
    with output_diverted():
        files = prepare(flags, root)
    size = sum(file.stat().st_size for file in files)
    if as_json:
        print_json({"path": str(root), "files": len(files), "bytes": size})
    else:
        print(f"{root} has the {len(files)} file(s), {decimal(size)}, that this run needs.")
