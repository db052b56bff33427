from typing import Annotated

import typer

from bench.cli.options import BoardOption, JsonOption, print_json
from bench.core.errors import InputError, unknown_name
from bench.core.progress import notice

FORMATS = ("table", "markdown", "csv", "json")


def command(
    layout: Annotated[
        str | None, typer.Option("--format", metavar="|".join(FORMATS), help="Default: table.")
    ] = None,
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the records on the board. Only comparable ones share a table."""
    from bench.records.board import Board
    from bench.reports.formats import as_csv, as_markdown
    from bench.reports.terminal import open_console, print_board

    layout = (layout or ("json" if as_json else "table")).lower()
    if layout not in FORMATS:
        raise unknown_name("format", layout, FORMATS)
    if as_json and layout != "json":
        raise InputError(f"--json and --format {layout} ask for different things. Keep one.")
    store = Board(board)
    records = store.records()
    if not records:
        notice(f"There are no records in {store.read_folder} yet. Make one with `bench run`.")
    if layout == "json":
        print_json([record.to_dict() for record in records])
    elif layout != "table":
        print((as_csv if layout == "csv" else as_markdown)(records), end="")
    elif records:
        print_board(open_console(), records)
