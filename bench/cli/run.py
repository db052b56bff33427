import typer

from bench.cli.options import JSON, switch
from bench.cli.output import output_diverted, print_json
from bench.cli.run_flags import with_run_flags
from bench.core.errors import CellsFailed
from bench.core.progress import notice
from bench.spec.flags import Flags


@with_run_flags
def command(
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
        from bench.runner.run import carry_out

        with output_diverted():
            records = carry_out(flags)
    except KeyboardInterrupt:
        notice("Stopped. The same command goes on from what is cached.")
        raise typer.Exit(130) from None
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
    from bench.results.board import Board
    from bench.runner.plan import plan
    from bench.runner.prepare import preview

    (board := Board(flags.board)).require_writable()
    with output_diverted():
        cells = list(preview(planned := plan(flags), board.written()))
    for reason in planned.left_out:
        notice(f"Left out: {reason}")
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
