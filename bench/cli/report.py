from pathlib import Path

import typer

from bench.cli.options import BOARD, flag
from bench.core.errors import InputError
from bench.core.files import users_path


def command(
    ids: list[str] | None = typer.Argument(
        None, metavar="[ID]...", help="Records of one model, or of two. Default: the latest run."
    ),
    output: Path = flag("FILE.html", "Default: report.html.", Path("report.html")),
    dataset: str | None = flag("FILE", "The records' data file, if it has moved."),
    board: list[Path] | None = BOARD,
) -> None:
    """Write one page on a model, or on two compared, to send to a reviewer.

    It covers every record of those models on the same data.
    """
    from bench.reports.site.findings import subjects_of
    from bench.reports.site.report import write_report
    from bench.results.board import Board, Catalogue
    from bench.results.texts import Texts
    from bench.spec.lists import listed

    catalogue = Catalogue(store := Board(board))
    names = [name for given in ids or () for name in listed("ID", given)]
    names = names or [filed.record.id for filed in catalogue.own[-1:]]
    if not names:
        raise InputError(f"There are no records in {store} yet. Make one with `bench run`.")
    subjects = subjects_of([catalogue.locate(name).whole() for name in names], catalogue)
    print(write_report(subjects, Texts(dataset), users_path(output)))
