"""What stands beside an accuracy wherever it is shown: the open share, and false alarms."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from bench.records.record import Estimate, Record
from bench.records.statistics import estimate
from bench.reports.table import Shown, percent

OPEN, FALSE_ALARMS = "Open", "False alarms"
NOT_MEASURED = "not measured"
MEANINGS = {
    OPEN: "the share of examples whose search a limit cut off. Accuracy under attack counts them "
    "as right, so it may be that much too high. Ranks count them as lost.",
    FALSE_ALARMS: "the share of the other labels' examples that are given the source label or "
    "no label, with no attack. They are not measured if the data has no other label, or if an "
    "earlier release made the record.",
}


def headers_beside(records: Iterable[Record]) -> list[str]:
    """Without a limit, no example can be open."""
    needed = set()
    for record in records:
        if record.counts and (record.threat.max_queries or record.open_examples):
            needed.add(OPEN)
        if record.goal and record.goal.source_label is not None:
            needed.add(FALSE_ALARMS)
    return [header for header in MEANINGS if header in needed]


def notes_beside(headers: Iterable[str]) -> list[str]:
    return [f"{header}: {MEANINGS[header]}" for header in headers]


def cell_beside(header: str, figure: Estimate | None, interval: bool = False) -> Shown:
    if figure is None and header == FALSE_ALARMS:
        return Shown(NOT_MEASURED)
    return percent(figure, interval and header == FALSE_ALARMS)


def figures_beside(record: Record) -> dict[str, Estimate | None]:
    open_share = estimate(record.open_examples, record.examples) if record.counts else None
    return {OPEN: open_share, FALSE_ALARMS: record.metrics.get("false_alarms")}


def words_beside(records: Sequence[Record]) -> list[str]:
    """For where there are no columns. Of several seeds, the mean."""
    words = []
    for header in headers_beside(records):
        shares = [figure.value for r in records if (figure := figures_beside(r)[header])]
        words.append(f"{header.lower()} {f'{100 * fmean(shares):.1f}' if shares else NOT_MEASURED}")
    return words
