from pathlib import Path

from bench.cli.options import BOARD, JSON, flag, only, switch
from bench.cli.output import print_json
from bench.core.errors import InputError, unknown_name
from bench.core.files import users_path
from bench.core.progress import notice

FORMATS = ("table", "markdown", "latex", "csv", "json")


def command(
    layout: str | None = flag("NAME", f"{', '.join(FORMATS)}. Default: table.", None, "--format"),
    html: Path | None = flag("DIR", "Write a static site there."),
    papers: bool = switch("--papers", "Add the papers' own figures, marked as published."),
    each: bool = switch("--records", "A row for each record, with its id and intervals."),
    dataset: str | None = only("data sets"),
    model: str | None = only("models"),
    defense: str | None = only("defenses"),
    attack: str | None = only("attacks"),
    threat: str | None = only("threats"),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Show the board: a table for each data set and threat model. csv and json list the records."""
    from bench.records.board import PUBLISHED, Board
    from bench.reports import rows
    from bench.reports.formats import as_csv, as_latex, as_markdown
    from bench.reports.groups import selected
    from bench.reports.leaderboard import LEGEND, leaderboard_tables
    from bench.reports.terminal import open_console, plain, print_table

    if html and layout:
        raise InputError("--html and --format ask for different things. Keep one.")
    layout = (layout or ("json" if as_json else "table")).lower()
    if layout not in FORMATS:
        raise unknown_name("format", layout, FORMATS)
    if as_json and layout != "json":
        raise InputError(f"--json and --format {layout} ask for different things. Keep one.")
    lists_records = not html and (each or layout in ("csv", "json"))
    if papers and lists_records:
        raise InputError("--papers adds rows to the tables, and not to a list of records.")
    store = Board(board)
    everything = store.records() if lists_records else store.whole_records()
    if not everything:
        notice(
            f"There are no records in {store} yet. Make one with `bench run`, or see "
            f"ours with --board {PUBLISHED}."
        )
    filters = {"dataset": dataset, "model": model, "defense": defense, "attack": attack}
    records = selected(everything, filters | {"threat": threat})
    latest = everything[-1] if everything and layout == "table" and not store.is_published else None
    if latest and not html and all(record is not latest for record in records):
        notice(f"The filters leave out the latest run; `bench show {latest.id}` shows it.")

    if html:
        from bench.reports.site.pages import write_site

        page = write_site(records, users_path(html), papers)
        print_json(str(page)) if as_json else print(page)
    elif layout == "json":
        print_json([record.to_dict() for record in records])
    elif layout == "csv":
        print(as_csv(records), end="")
    else:
        legend = rows.LEGEND if each else LEGEND
        tables = rows.tables(records) if each else leaderboard_tables(records, papers, latest)
        if layout != "table":
            print((as_latex if layout == "latex" else as_markdown)(tables, legend), end="")
        elif tables:
            console = open_console()
            for table in tables:
                print_table(console, table)
            console.print(plain(legend, "dim"))
