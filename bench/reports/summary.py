"""A whole board on one screen."""

from collections.abc import Sequence

from rich.console import Console

from bench.records.record import Record
from bench.reports.doubts.beside import FALSE_ALARMS, NOT_MEASURED, OPEN, words_beside
from bench.reports.entries import ELSEWHERE, FEWER, TABLE, entry_tables, is_entry, overview_tables
from bench.reports.groups import grouped, model_title
from bench.reports.leaderboard import FEW_EDITS
from bench.reports.table import LOWER, Table, mean_of, percent
from bench.reports.terminal import SHORT_ID, grid, plain

WIDTH, ROWS, BEST = 100, 14, 3
#: The room for each column of names. The figures need the rest.
NAMES = {"Data": 8, "Threat": 11, "Model": 22, "Defense": 16}
FIGURES = ("Clean", FEW_EDITS, "Robust", "Certified", OPEN, FALSE_ALARMS)
#: Of the columns that only some tables have. They leave less room for the model's name.
MEANINGS = {
    FEW_EDITS: "the mean within 1, 2 and 3 edits, which less its open part sets the order.",
    OPEN: "counted as robust, but the search was cut off.",
    FALSE_ALARMS: "other labels' examples that it flags.",
}
NARROW_MODEL = 18
MARKS = {
    FEWER: "Fewer examples.",
    LOWER: "Further attacks go lower.",
    "*": "May have seen the test texts.",
    "?": "No rank: --view all says why.",
    "#": "Tables with other synonyms or limits.",
}
MORE = "More: --view entries, --view experiments, --dataset NAME, --html DIR, or bench show ID."


def print_summary(console: Console, records: Sequence[Record], latest: Record | None) -> None:
    """The records must have their outcomes."""
    console.width = min(console.width, WIDTH)
    tables = entry_tables(records, ranked=False) or overview_tables(records, ranked=False)
    each = max(1, min(BEST, ROWS // max(1, len(tables))))
    shown = zip(tables[:ROWS], _threats(tables), strict=False)
    figures = [one for one in FIGURES if any(one in table.headers for table in tables[:ROWS])]
    rows = [
        _row(table, threat, row, figures) for table, threat in shown for row in _best(table)[:each]
    ]
    kind = "entries" if any(map(is_entry, records)) else "models"
    total = sum(len(table.rows) for table in tables)
    console.print(plain(f"The most robust {kind} of each table: {len(rows)} of {total}", "bold"))
    if rows:
        console.print(grid(list(rows[0]), (list(row.values()) for row in rows)))
    # A first run on mr uses a weaker table, and would seem to beat the entries.
    synonyms = f" Synonyms: {TABLE}." * (kind == "entries")
    legend = f"Accuracy in percent: with no attack, under attack, and proven.{synonyms}"
    console.print(plain(legend, "dim"))
    if more := [f"{header}: {MEANINGS[header]}" for header in figures if header in MEANINGS]:
        console.print(plain(" ".join(more), "dim"))
    cells = "".join(row["N"] + row["Robust"] + row["Threat"] + row["Model"][:2] for row in rows)
    if marks := " ".join(f"{mark} {means}" for mark, means in MARKS.items() if mark in cells):
        console.print(plain(marks, "dim"))
    if latest:
        console.print(plain(_latest(latest)), no_wrap=True, overflow="ellipsis")
    console.print(plain(MORE))


def _best(table: Table) -> list[dict[str, str]]:
    """One row for each model and defense, since these columns do not show the training."""
    return [own[0] for own in grouped(table.by_header(), lambda r: (r["Model"], r["Defense"]))]


def _threats(tables: Sequence[Table]) -> list[str]:
    """Tables that these columns would not tell apart get a number."""
    records = [table.of_record for table in tables if table.of_record]
    each = zip(records, tables, strict=True)
    keys = [(r.dataset.name, r.threat.name, table.title.endswith(ELSEWHERE)) for r, table in each]
    numbers = (
        f"#{keys[: n + 1].count(key)} " * (keys.count(key) > 1) for n, key in enumerate(keys)
    )
    return [number + key[1] for number, key in zip(numbers, keys, strict=True)]


def _row(table: Table, threat: str, row: dict[str, str], figures: Sequence[str]) -> dict[str, str]:
    assert table.of_record
    names = row | {"Data": table.of_record.dataset.name, "Threat": threat}
    names["Model"] = "*" * table.title.endswith(ELSEWHERE) + names["Model"].rpartition("/")[2]
    if row["Rank"] == "?":
        names["Model"] = f"?{names['Model']}"
    rooms = NAMES | {"Model": NARROW_MODEL} if MEANINGS.keys() & figures else NAMES
    shown = {header: _cut(names[header], room) for header, room in rooms.items()}
    for header in figures:
        cell = row.get(header, "")
        shown[header] = cell if cell == NOT_MEASURED else mean_of(cell)
    return shown | {"N": row["N"], "Id": row["Id"][:SHORT_ID]}


def _cut(name: str, room: int) -> str:
    text = plain(name)
    text.truncate(room, overflow="ellipsis")
    return text.plain


def _latest(record: Record) -> str:
    clean, robust = (record.metrics.get(f"{kind}_accuracy") for kind in ("clean", "robust"))
    figures = f"clean {percent(clean, interval=False)}, robust {percent(robust, interval=False)}"
    model = f"{model_title(record)} with {record.defense.name} on {record.dataset.name}"
    return ", ".join([f"Latest run: {record.id}", figures, *words_beside([record]), model])
