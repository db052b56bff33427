"""A whole board on one screen."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console

from bench.reports.columns import FEW_EDITS
from bench.reports.doubts import FALSE_ALARMS, OPEN, words_beside
from bench.reports.entries import TABLE, flagged_label, is_entry, may_have_seen
from bench.reports.filters import of_filters
from bench.reports.leaderboard import ELSEWHERE, UNFIT, entry_tables, overview_tables
from bench.reports.table import FEWER, LOWER, Table, mean_of, percent
from bench.reports.terminal import SHORT_ID, grid, plain
from bench.results.names import grouped, is_standard, limits_of, model_title, threat_settings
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
    "?": "Cannot be compared: --view all says why.",
}
MORE = "More: --view entries, --view experiments, --dataset NAME, --html DIR, or bench show ID."


def print_summary(console: Console, records: Sequence[Record], latest: Record | None) -> None:
    pointer = _to_the_filters(records)
    console.width = min(console.width, WIDTH)
    tables = entry_tables(records) or overview_tables(records)
    headers = {"Certified", *(header for table in tables[:ROWS] for header in table.headers)}
    figures = [one for one in FIGURES if one in headers]
    shown, threats = _fitting(tables)
    rows = list(_best_rows(shown, threats, figures))
    total = sum(len(table.rows) for table in tables)
    kind = "entries" if any(map(is_entry, records)) else "models"
    console.print(plain(f"The most robust {kind} of each table: {len(rows)} of {total}", "bold"))
    if rows:
        console.print(grid(list(rows[0]), (list(row.values()) for row in rows)))
    # A first run on mr uses a weaker table, and would seem to beat the entries.
    synonyms = f" Synonyms: {TABLE}." if kind == "entries" else ""
    cells = "".join(row["N"] + row["Robust"] + row["Threat"] + row["Model"][:2] for row in rows)
    legends = (
        f"Accuracy in %: with no attack, under attack, proven for that threat only.{synonyms}",
        " ".join(f"{header}: {MEANINGS[header]}" for header in figures if header in MEANINGS),
        " ".join(f"{mark} {means}" for mark, means in MARKS.items() if mark in cells),
        *(f"#{n} {threat}" for n, threat in enumerate(threats.values(), 1)),
    )
    for legend in filter(None, legends):
        console.print(plain(legend, "dim"))
    if latest:
        console.print(plain(_latest(latest)), no_wrap=True, overflow="ellipsis")
    if pointer:
        console.print(plain(pointer))
    console.print(plain(MORE))


def _to_the_filters(records: Sequence[Record]) -> str:
    each = [f"{flagged_label(r)} in {r.dataset.name}" for r in of_filters(records)]
    if not each:
        return ""
    which = _cut(", ".join(dict.fromkeys(each)), 24)
    return f"Filters ({which}), under each threat and with their false alarms: --view filters"


def _fitting(tables: Sequence[Table]) -> tuple[list[Table], dict[Table, str]]:
    """Those that there is room for. Where a threat's name says too little, a line says all."""

    def key(table: Table) -> tuple[object, ...]:
        record = table.records[0]
        return record.dataset.name, record.threat.name, table.title.endswith(ELSEWHERE)

    shown: list[Table] = []
    threats: dict[Table, str] = {}
    times = Counter(map(key, tables))
    for table in tables:
        record = table.records[0]
        is_narrowed = record.goal or threat_settings(record) or limits_of(record)
        is_marked = bool(is_narrowed) or times[key(table)] > 1
        if len(shown) + len(threats) + is_marked >= ROWS:
            break
        shown.append(table)
        if is_marked:
            threats[table] = table.title
    return shown, threats


def _best_rows(
    tables: Sequence[Table], threats: dict[Table, str], figures: Sequence[str]
) -> Iterator[dict[str, str]]:
    for table in tables:
        data, threat = table.records[0].dataset.name, table.records[0].threat.name
        if table in threats:
            threat = f"#{list(threats).index(table) + 1} {threat}"
        # These columns do not show the training, so a model and defense has one row.
        each = zip(table.by_header(), table.row_records, strict=True)
        alike = grouped(each, lambda pair: (pair[0]["Model"], pair[0]["Defense"]))
        for (row, own), *_ in alike[: max(1, min(BEST, (ROWS - len(threats)) // len(tables)))]:
            is_unfit = row.get("Rank") == "?" or row["Model"].endswith(UNFIT)
            marks = "?" if is_unfit or not any(map(is_standard, own)) else ""
            marks += "*" if may_have_seen(own[0]) else ""
            model, stack = marks + model_title(own[0]).rpartition("/")[2], row["Defense"].split()[0]
            # Under `any`, the column of its limit stands for that of all proofs.
            row.setdefault("Certified", row[table.ranked_by])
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
