"""A whole board on one screen."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from bench.reports.doubts import FALSE_ALARMS, OPEN, words_beside
from bench.reports.entries import TABLE, is_entry
from bench.reports.leaderboard import ELSEWHERE, FEW_EDITS, FEWER, entry_tables, overview_tables
from bench.reports.table import LOWER, Table, mean_of, percent
from bench.reports.terminal import SHORT_ID, grid, plain
from bench.results.names import grouped, model_title
from bench.results.record import Record

WIDTH, ROWS, BEST = 100, 14, 3
FIGURES = ("Clean", FEW_EDITS, "Robust", "Certified", OPEN, FALSE_ALARMS)
#: Of the columns that only some tables have. They leave less room for the model's name.
MEANINGS = {
    FEW_EDITS: "the mean within 1, 2 and 3 edits, which less its open part sets the order.",
    OPEN: "counted as robust, but the search was cut off.",
    FALSE_ALARMS: "other labels' examples that it flags.",
}
MARKS = {
    FEWER: "Fewer examples.",
    LOWER: "Further attacks go lower.",
    "*": "May have seen the test texts.",
    "?": "No rank: --view all says why.",
    "#": "Tables with other synonyms or limits.",
}
MORE = "More: --view entries, --view experiments, --dataset NAME, --html DIR, or bench show ID."


def print_summary(console: Console, records: Sequence[Record], latest: Record | None) -> None:
    console.width = min(console.width, WIDTH)
    tables = entry_tables(records, ranked=False) or overview_tables(records, ranked=False)
    figures = [one for one in FIGURES if any(one in table.headers for table in tables[:ROWS])]
    rows, total = list(_best_rows(tables, figures)), sum(len(table.rows) for table in tables)
    kind = "entries" if any(map(is_entry, records)) else "models"
    console.print(plain(f"The most robust {kind} of each table: {len(rows)} of {total}", "bold"))
    if rows:
        console.print(grid(list(rows[0]), (list(row.values()) for row in rows)))
    # A first run on mr uses a weaker table, and would seem to beat the entries.
    synonyms = f" Synonyms: {TABLE}." if kind == "entries" else ""
    cells = "".join(row["N"] + row["Robust"] + row["Threat"] + row["Model"][:2] for row in rows)
    legends = (
        f"Accuracy in percent: with no attack, under attack, and proven.{synonyms}",
        " ".join(f"{header}: {MEANINGS[header]}" for header in figures if header in MEANINGS),
        " ".join(f"{mark} {means}" for mark, means in MARKS.items() if mark in cells),
    )
    for legend in filter(None, legends):
        console.print(plain(legend, "dim"))
    if latest:
        console.print(plain(_latest(latest)), no_wrap=True, overflow="ellipsis")
    console.print(plain(MORE))


def _best_rows(tables: Sequence[Table], figures: Sequence[str]) -> Iterator[dict[str, str]]:
    firsts = [(table.records[0], table.title.endswith(ELSEWHERE)) for table in tables]
    keys = [(record.dataset.name, record.threat.name, marked) for record, marked in firsts]
    for n, (table, key) in enumerate(zip(tables[:ROWS], keys, strict=False)):
        data, threat, is_from_elsewhere = key
        if keys.count(key) > 1:  # These columns would not tell the tables apart.
            threat = f"#{keys[: n + 1].count(key)} {threat}"
        # Nor do they show the training, so a model and defense has one row.
        alike = grouped(table.by_header(), lambda row: (row["Model"], row["Defense"]))
        for row, *_ in alike[: max(1, min(BEST, ROWS // len(tables)))]:
            marks = ("?" if row["Rank"] == "?" else "") + ("*" if is_from_elsewhere else "")
            model, stack = marks + row["Model"].rpartition("/")[2], row["Defense"].split()[0]
            yield {
                "Data": _cut(data, 8),
                "Threat": _cut(threat, 11),
                "Model": _cut(model, 18 if MEANINGS.keys() & figures else 22),
                "Defense": _cut(row["Defense"], max(16, len(stack) + 1) if "+" in stack else 16),
                **{header: mean_of(row.get(header, "-")) for header in figures},
                "N": row["N"],
                "Id": row["Id"][:SHORT_ID],
            }


def _cut(name: str, room: int) -> str:
    text = plain(name)
    text.truncate(room, overflow="ellipsis")
    return text.plain


def _latest(record: Record) -> str:
    clean, robust = (record.metrics.get(f"{kind}_accuracy") for kind in ("clean", "robust"))
    figures = f"clean {percent(clean, interval=False)}, robust {percent(robust, interval=False)}"
    model = f"{model_title(record)} with {record.defense.name} on {record.dataset.name}"
    return ", ".join([f"Latest run: {record.id}", figures, *words_beside([record]), model])
