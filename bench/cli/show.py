from typing import Annotated

import typer

from bench.cli.options import BoardOption, JsonOption, print_json
from bench.core.errors import InputError


def command(
    record_id: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="A record's id, or its start. Of probes, a comma list too."
        ),
    ],
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Examples to print. --json prints all.")
    ] = 10,
    dataset: Annotated[
        str | None, typer.Option(metavar="FILE", help="The record's data file, if it has moved.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a probe: this label's words only.")
    ] = None,
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a record's figures, settings, and adversarial examples or indicator words."""
    from bench.records.board import Board
    from bench.reports.groups import is_probe
    from bench.reports.indicators import indicator_tables
    from bench.reports.results import print_record
    from bench.reports.terminal import open_console, print_board, print_table
    from bench.runner.spec import listed

    store, console = Board(board), open_console()
    record, *others = records = [store.find(name) for name in listed("ID", record_id)]
    if as_json and (others or label):
        raise InputError(
            "--json prints one record's outcomes. Indicator words are in the record itself: "
            "see `bench leaderboard --json`."
        )
    if others or label or (is_probe(record) and not as_json):
        words = indicator_tables(records, label) if others or label or record.indicators else []
        if others:
            print_board(console, records)
        else:
            print_record(console, record, limit)
            console.print()
        for table in words:
            print_table(console, table)
        return

    from bench.runner.texts import with_texts

    try:
        record = with_texts(record, dataset)
    except InputError:
        if not as_json:  # The figures and the swaps need no texts.
            print_record(console, record, limit)
        raise
    if as_json:
        print_json([outcome.to_dict() for outcome in record.outcomes])
    else:
        print_record(console, record, limit)
