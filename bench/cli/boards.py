"""`bench leaderboard` and `bench plot`, which show a whole board."""

import re
from itertools import product
from pathlib import Path

import typer

from bench.cli.options import BOARD, JSON, flag, only, switch
from bench.cli.output import print_json
from bench.core.errors import InputError
from bench.core.files import require_writable, users_path, write_atomically
from bench.core.progress import notice
from bench.spec.flags import one_of

FORMATS = ("table", "markdown", "latex", "csv", "json")
VIEWS = ("summary", "entries", "filters", "experiments", "all")
#: A board of so few records needs no summary.
FEW_RECORDS = 8
RANKED_ANEW = "Ranks are among the rows that pass the filters, and not on the whole board."


def leaderboard(
    view: str | None = flag("NAME", f"{', '.join(VIEWS)}. A long board opens with its summary."),
    layout: str | None = flag("NAME", f"{', '.join(FORMATS)}. Default: table.", None, "--format"),
    html: Path | None = flag("DIR", "Write a static site there."),
    repository: str | None = flag("URL", "With --html: link to bench's source and manual there."),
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
    --view filters sets the runs with --source-label side by side, with a column for each threat.
    """
    from bench.reports import entries, rows
    from bench.reports import filters as flagging
    from bench.reports import leaderboard as boards
    from bench.reports.formats import as_csv, as_latex, as_markdown, filters_as_csv
    from bench.reports.groups import selected, with_marks
    from bench.reports.summary import print_summary
    from bench.reports.terminal import open_console, print_tables
    from bench.results.board import PUBLISHED, Board

    if html and layout:
        raise InputError("--html and --format ask for different things. Keep one.")
    if repository and not (html and re.fullmatch(r"https?://[\w.:/~%+@-]+", repository)):
        raise InputError(
            "--repository goes with --html, and takes an address such as https://HOST/PATH."
        )
    layout = one_of("format", layout, FORMATS) or ("json" if as_json else "table")
    view = one_of("view", view, VIEWS)
    if as_json and layout != "json":
        raise InputError(f"--json and --format {layout} ask for different things. Keep one.")
    is_flat = layout == "json" or (layout == "csv" and view != "filters")
    lists_records = not html and (each or is_flat)
    if papers and lists_records:
        raise InputError("--papers adds rows to the tables, and not to a list of records.")
    if view and html:
        raise InputError("The site has a page for each view. Leave --view out.")
    if view == "summary" and (layout != "table" or each):
        raise InputError("The summary is for the terminal. Use --view entries, or leave it out.")
    if papers and view in ("summary", "entries", "filters"):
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
        if len(flagging.of_filters(records)) == len(records) > FEW_RECORDS:
            view = "filters"
        elif len(records) > FEW_RECORDS and not any([*filters.values(), threat]):
            view = "summary"
        elif len(records) > FEW_RECORDS and any(map(entries.is_entry, records)):
            view = "entries"
            notice("These are the entries. --view experiments shows the other records.")
    if view == "entries" and records and not any(map(entries.is_entry, records)):
        notice("None of these records is an entry. `bench show ID` says why.")
    if view == "experiments":
        records = entries.experiments(records)
    elif view == "filters":
        if not (records := flagging.of_filters(records)) and everything:
            notice("None of these records is of a filter. Run one with --source-label LABEL.")
    elif view == "entries":
        own = filter(entries.is_entry, records)
        records = list(own) if lists_records else entries.about_entries(records)
    latest = everything[-1] if everything and layout == "table" and not store.is_published else None
    if latest and not html and view != "summary" and all(r is not latest for r in records):
        show = f"bench show {latest.id}{store.flags}"
        notice(f"This view leaves out the latest run; `{show}` shows it.")

    if not (lists_records or html):
        records = with_marks(records)
    is_ranked_anew = bool(model or defense) and not lists_records and (html or view == "entries")
    if is_ranked_anew and html:
        notice(RANKED_ANEW)
    if html:
        from bench.reports.site.pages import write_site

        wanted = {record.id for record in records}
        shown = [one for one in filed if one.record.id in wanted]
        page = write_site(shown, users_path(html), papers, repository or "")
        print_json(str(page)) if as_json else print(page)
    elif layout == "json":
        print_json([record.to_dict() for record in records])
    elif layout == "csv":
        print((as_csv if lists_records else filters_as_csv)(records), end="")
    elif view == "summary":
        print_summary(open_console(), records, latest)
    else:
        if each:
            tables, legend = rows.tables(records), rows.LEGEND
        elif view == "filters":
            tables, legend = flagging.filter_tables(records), flagging.LEGEND
        elif view == "entries":
            tables, legend = boards.entry_tables(records), boards.ENTRIES_LEGEND
        else:
            tables, legend = boards.leaderboard_tables(records, papers, latest), boards.LEGEND
        if is_ranked_anew:
            legend += f" {RANKED_ANEW}"
        if layout != "table":
            print((as_latex if layout == "latex" else as_markdown)(tables, legend), end="")
        elif tables:
            console = open_console()
            if view == "filters" and not each:
                tables = [part for one in tables for part in flagging.in_parts(one, console.width)]
            elif flagging.of_filters(records):
                legend += " Each filter under each threat: --view filters."
            print_tables(console, tables, legend)


def plot(
    kind: str | None = typer.Argument(None, help="trade-off, swaps, heatmap or bias."),
    out: Path = flag("DIR", "Default: ./plots.", Path("plots")),
    metric: str | None = flag("NAME", "Of a heat map. Default: validation_accuracy."),
    x: str | None = flag("SETTING", "Across a heat map."),
    y: str | None = flag("SETTING", "Up a heat map."),
    dataset: str | None = only("data sets"),
    model: str | None = only("models"),
    defense: str | None = only("defenses"),
    attack: str | None = only("attacks"),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Draw the board's records, as PNG and SVG: every kind, or one. Prints the files' paths."""
    from bench.reports.groups import selected, with_marks
    from bench.reports.plots.gallery import KINDS, pictures
    from bench.results.board import Board

    kind, out = kind and kind.lower(), users_path(out)
    if metric or x or y:
        if kind not in (None, "heatmap"):
            raise InputError("--metric, --x and --y are for heat maps: `bench plot heatmap`.")
        kind = "heatmap"
    if x and y and x.lower() == y.lower():
        raise InputError("--x and --y name the same setting. Give two different ones.")
    require_writable(out, "folder", "Name another with --out.")
    store = Board(board)
    filters = {"dataset": dataset, "model": model, "defense": defense, "attack": attack}
    drawn = pictures(with_marks(selected(store.records(), filters)), kind, metric=metric, x=x, y=y)
    if not drawn:
        needs = KINDS[kind] if kind else " ".join(KINDS.values())
        raise InputError(f"There is nothing to draw in {store}. {needs}")
    paths = []
    for picture, suffix in product(drawn, ("png", "svg")):
        write_atomically(path := out / f"{picture.name}.{suffix}", picture.rendered(suffix))
        paths.append(str(path))
    if as_json:
        print_json(paths)
    else:
        print(*paths, sep="\n")
