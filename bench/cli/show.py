import sys
from pathlib import Path

import typer

from bench.cli.options import BOARD, JSON, flag
from bench.cli.output import print_json
from bench.core.errors import InputError, unknown_name
from bench.core.progress import notice


def command(
    record_id: str = typer.Argument(metavar="ID", help="An id or its start; of probes, a list."),
    limit: int = flag("N", "Examples to print. Default: 10. --json prints all.", 10, min=0),
    dataset: str | None = flag("FILE", "The record's data file, if it has moved."),
    label: str | None = flag("NAME", "Of a probe: this label's words only."),
    layout: str | None = flag("csv|jsonl", "Print all adversarial examples.", None, "--format"),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Show a record's figures, settings, and adversarial examples or indicator words."""
    from bench.reports.formats import adversarial_examples
    from bench.reports.indicators import indicator_tables
    from bench.reports.results import print_board, print_record
    from bench.reports.terminal import open_console, print_tables
    from bench.results.board import Board
    from bench.results.names import is_probe
    from bench.spec.lists import listed

    store, console = Board(board), open_console()
    record, *others = records = [store.find(name) for name in listed("ID", record_id)]
    if layout and layout.lower() not in ("csv", "jsonl"):
        raise unknown_name("format", layout, ("csv", "jsonl"))
    if layout and (as_json or others or label or not record.counts):
        raise InputError("--format exports the examples of one attacked record, without --json.")
    if as_json and (others or label):
        raise InputError(
            "--json prints one record's outcomes. Indicator words are in the record itself: "
            "see `bench leaderboard --json`."
        )
    if others or label or (is_probe(record) and not as_json):
        words = [*indicator_tables(records, label)] if others or label or record.indicators else []
        if others:
            print_board(console, records)
        else:
            print_record(console, record, limit)
            console.print()
        print_tables(console, words)
        return

    from bench.results.texts import Texts

    try:
        record = Texts(dataset).restore(record)
    except InputError:
        if not (as_json or layout):  # The figures and the swaps need no texts.
            print_record(console, record, limit)
        raise
    if layout:
        notice(
            f"These come from the {record.dataset.split!r} rows that the model is measured on. "
            "Training on them spoils that measurement, and any gate that rests on it."
        )
        # As bytes, so that no line break is translated and any terminal's encoding will do.
        text = adversarial_examples(record, layout.lower())
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    elif as_json:
        print_json([o.to_dict() | {"place": record.where(o.row)} for o in record.outcomes])
    else:
        print_record(console, record, limit)
