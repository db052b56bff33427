from typing import Annotated

import typer

from bench.cli.options import BoardOption, JsonOption, print_json
from bench.core.errors import InputError


def command(
    record_id: Annotated[
        str, typer.Argument(metavar="ID", help="A record's id, or its first few characters.")
    ],
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Examples to print. --json prints all.")
    ] = 10,
    dataset: Annotated[
        str | None, typer.Option(metavar="FILE", help="The record's data file, if it has moved.")
    ] = None,
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a record's figures, settings and adversarial examples."""
    from bench.records.board import Board
    from bench.reports.results import print_record
    from bench.reports.terminal import open_console
    from bench.runner.texts import with_texts

    record = Board(board).find(record_id)
    try:
        record = with_texts(record, dataset)
    except InputError:
        if not as_json:  # The figures and the swaps need no texts.
            print_record(open_console(), record, limit)
        raise
    if as_json:
        print_json([outcome.to_dict() for outcome in record.outcomes])
    else:
        print_record(open_console(), record, limit)
