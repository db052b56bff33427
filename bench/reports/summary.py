"""A whole board on one screen."""

from collections.abc import Sequence

from rich.console import Console

from bench.records.record import Record
from bench.reports.entries import ELSEWHERE, FEWER, TABLE, entry_tables, is_entry, overview_tables
from bench.reports.groups import grouped, model_title
from bench.reports.table import LOWER, Table, mean_of, percent
from bench.reports.terminal import SHORT_ID, grid, plain

WIDTH, ROWS, BEST = 100, 14, 3
#: The room for each column of names. The figures need the rest.
NAMES = {"Data": 8, "Threat": 11, "Model": 22, "Defense": 16}
FIGURES = ("Clean", "Robust", "Certified")
MARKS = {
    FEWER: "Fewer examples.",
    LOWER: "Further attacks go lower.",
    "*": "May have seen the test texts.",
    "#": "Tables with other synonyms or limits.",
}
MORE = "More: --view entries, --view experiments, --dataset NAME, --html DIR, or bench show ID."


def print_summary(console: Console, records: Sequence[Record], latest: Record | None) -> None:
    """The records must have their outcomes."""
    console.width = min(console.width, WIDTH)
    tables = entry_tables(records) or overview_tables(records)
    each = max(1, min(BEST, ROWS // max(1, len(tables))))
    shown = zip(tables[:ROWS], _threats(tables), strict=False)
    rows = [_row(table, threat, row) for table, threat in shown for row in _best(table)[:each]]
    kind = "entries" if any(map(is_entry, records)) else "models"
    total = sum(len(table.rows) for table in tables)
    console.print(plain(f"The most robust {kind} of each table: {len(rows)} of {total}", "bold"))
    if rows:
        console.print(grid(list(rows[0]), (list(row.values()) for row in rows)))
    # A first run on mr uses a weaker table, and would seem to beat the entries.
    synonyms = f" Synonyms: {TABLE}." * (kind == "entries")
    legend = f"Accuracy in percent: with no attack, under attack, and proven.{synonyms}"
    console.print(plain(legend, "dim"))
    cells = "".join(row["N"] + row["Robust"] + row["Threat"] + row["Model"][:1] for row in rows)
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


def _row(table: Table, threat: str, row: dict[str, str]) -> dict[str, str]:
    assert table.of_record
    names = row | {"Data": table.of_record.dataset.name, "Threat": threat}
    names["Model"] = "*" * table.title.endswith(ELSEWHERE) + names["Model"].rpartition("/")[2]
    shown = {header: _cut(names[header], room) for header, room in NAMES.items()}
    shown |= {header: mean_of(row[header]) for header in FIGURES}
    return shown | {"N": row["N"], "Id": row["Id"][:SHORT_ID]}


def _cut(name: str, room: int) -> str:
    text = plain(name)
    text.truncate(room, overflow="ellipsis")
    return text.plain


def _latest(record: Record) -> str:
    clean, robust = (record.metrics.get(f"{kind}_accuracy") for kind in ("clean", "robust"))
    figures = f"clean {percent(clean, interval=False)}, robust {percent(robust, interval=False)}"
    model = f"{model_title(record)} with {record.defense.name} on {record.dataset.name}"
    return f"Latest run: {record.id}, {figures}, {model}"
