from pathlib import Path

from bench.cli.options import BOARD, JSON, flag, only, switch
from bench.cli.output import print_json
from bench.core.errors import InputError, unknown_name
from bench.core.files import users_path
from bench.core.progress import notice

FORMATS = ("table", "markdown", "latex", "csv", "json")
VIEWS = ("summary", "entries", "experiments", "all")
#: A board of so few records needs no summary.
FEW_RECORDS = 8
RANKED_ANEW = "Ranks are among the rows that pass the filters, and not on the whole board."


def command(
    view: str | None = flag("NAME", f"{', '.join(VIEWS)}. A long board opens with its summary."),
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
    """Show the board: a table for each data set and threat model. csv and json list the records.

    Entries follow one fixed protocol, and are the figures to cite. All else is an experiment.
    """
    from bench.reports import entries, leaderboard, rows
    from bench.reports.formats import as_csv, as_latex, as_markdown
    from bench.reports.groups import selected, with_marks
    from bench.reports.summary import print_summary
    from bench.reports.terminal import open_console, print_tables
    from bench.results.board import PUBLISHED, Board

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
    if view is not None and (view := view.lower()) not in VIEWS:
        raise unknown_name("view", view, VIEWS)
    if view and html:
        raise InputError("The site has a page for each view. Leave --view out.")
    if view == "summary" and (layout != "table" or each):
        raise InputError("The summary is for the terminal. Use --view entries, or leave it out.")
    if papers and view in ("summary", "entries"):
        raise InputError("The papers' figures stand beside the experiments. Leave --view out.")
    store = Board(board)
    filed = store.readable()
    everything = [one.record for one in filed]
    if not everything:
        notice(
            f"There are no records in {store} yet. Make one with `bench run`, or see "
            f"ours with --board {PUBLISHED}."
        )
    filters = {"dataset": dataset, "model": model, "defense": defense, "attack": attack}
    records = selected(everything, filters | {"threat": threat})
    if view is None and layout == "table" and not (html or each or papers):
        if len(records) > FEW_RECORDS and not any([*filters.values(), threat]):
            view = "summary"
        elif len(records) > FEW_RECORDS and any(map(entries.is_entry, records)):
            view = "entries"
            notice("These are the entries. --view experiments shows the other records.")
    if view == "entries" and records and not any(map(entries.is_entry, records)):
        notice("None of these records is an entry. `bench show ID` says why.")
    if view == "experiments":
        records = entries.experiments(records)
    elif view == "summary":
        records = list(filter(entries.is_entry, records)) or records
    elif view == "entries":
        own = filter(entries.is_entry, records)
        records = list(own) if lists_records else entries.about_entries(records)
    latest = everything[-1] if everything and layout == "table" and not store.is_published else None
    if latest and not html and view != "summary" and all(r is not latest for r in records):
        show = f"bench show {latest.id}{store.flags}"
        notice(f"This view leaves out the latest run; `{show}` shows it.")

    if not (lists_records or html):
        records = with_marks(records)
    is_ranked_anew = bool(model or defense) and not lists_records
    if is_ranked_anew and html:
        notice(RANKED_ANEW)
    if html:
        from bench.reports.site.pages import write_site

        wanted = {record.id for record in records}
        page = write_site(
            [one for one in filed if one.record.id in wanted], users_path(html), papers
        )
        print_json(str(page)) if as_json else print(page)
    elif layout == "json":
        print_json([record.to_dict() for record in records])
    elif layout == "csv":
        print(as_csv(records), end="")
    elif view == "summary":
        print_summary(open_console(), records, latest)
    else:
        if each:
            tables, legend = rows.tables(records), rows.LEGEND
        elif view == "entries":
            tables, legend = leaderboard.entry_tables(records), leaderboard.ENTRIES_LEGEND
        else:
            tables, legend = (
                leaderboard.leaderboard_tables(records, papers, latest),
                leaderboard.LEGEND,
            )
        if is_ranked_anew:
            legend += f" {RANKED_ANEW}"
        if layout != "table":
            print((as_latex if layout == "latex" else as_markdown)(tables, legend), end="")
        elif tables:
            print_tables(open_console(), tables, legend)
