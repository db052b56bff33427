"""`bench show`, `bench report` and `bench export`, which take records by their ids."""

import sys
from pathlib import Path

import typer

from bench.cli.options import BOARD, JSON, flag
from bench.cli.output import print_json
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import notice
from bench.spec.flags import one_of
from bench.spec.lists import listed


def show(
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
    from bench.reports.swaps import MARK_MEANS, lacks_texts
    from bench.reports.terminal import open_console, print_tables
    from bench.results.board import Board
    from bench.results.names import is_probe

    store, console = Board(board), open_console()
    record, *others = records = [store.find(name) for name in listed("ID", record_id)]
    layout = one_of("format", layout, ("csv", "jsonl"))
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
        if count := sum(map(lacks_texts, record.outcomes)):
            notice(f"{count:,} of them are not the texts that fooled the model. {MARK_MEANS}")
        # As bytes, so that no line break is translated and any terminal's encoding will do.
        text = adversarial_examples(record, layout)
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    elif as_json:
        print_json([o.to_dict() | {"place": record.where(o.row)} for o in record.outcomes])
    else:
        print_record(console, record, limit)


def report(
    ids: list[str] | None = typer.Argument(
        None, metavar="[ID]...", help="A record of each model. Default: the latest run."
    ),
    output: Path = flag("FILE.html", "Default: report.html.", Path("report.html")),
    dataset: str | None = flag("FILE", "The records' data file, if it has moved."),
    board: list[Path] | None = BOARD,
) -> None:
    """Write one page on a model, or on several compared, to send to a reviewer.

    It covers every record of those models on the same data.
    """
    from bench.reports.site.findings import subjects_of
    from bench.reports.site.report import write_report
    from bench.results.board import Board, Catalogue
    from bench.results.texts import Texts

    catalogue = Catalogue(store := Board(board))
    names = [name for given in ids or () for name in listed("ID", given)]
    names = names or [filed.record.id for filed in catalogue.own[-1:]]
    if not names:
        raise InputError(f"There are no records in {store} yet. Make one with `bench run`.")
    subjects = subjects_of([catalogue.locate(name).whole() for name in names], catalogue)
    print(write_report(subjects, Texts(dataset), users_path(output), store))


def export(
    record_id: str = typer.Argument(metavar="ID", help="A record's id, or its start."),
    folder: Path = typer.Argument(metavar="DIR", help="A new folder."),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Write a record's defense, and its model if bench trained it, to a folder for bench.load."""
    from bench.results.board import Board
    from bench.runner.exports.folder import export as write_folder

    folder = users_path(folder)
    notes = write_folder(record := Board(board).locate(record_id).record, folder)
    for note in notes:
        notice(note)
    if as_json:
        print_json({"path": str(folder), "notes": notes})
    else:
        also = f", or with --model bench:{folder}" if record.model.checkpoint else ""
        print(f"Open it with bench.load({str(folder)!r}){also}.")
