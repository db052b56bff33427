from pathlib import Path

import typer

from bench.cli.options import BOARD, JSON
from bench.cli.output import print_json
from bench.core.files import users_path
from bench.core.progress import notice


def command(
    record_id: str = typer.Argument(metavar="ID", help="A record's id, or its start."),
    folder: Path = typer.Argument(metavar="DIR", help="A new folder."),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Write a record's defense, and its model if bench trained it, to a folder for bench.load."""
    from bench.results.board import Board
    from bench.runner.exports.folder import export

    folder = users_path(folder)
    notes = export(record := Board(board).locate(record_id).record, folder)
    for note in notes:
        notice(note)
    if as_json:
        print_json({"path": str(folder), "notes": notes})
    else:
        also = f", or with --model bench:{folder}" if record.model.checkpoint else ""
        print(f"Open it with bench.load({str(folder)!r}){also}.")
