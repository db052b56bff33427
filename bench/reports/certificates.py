"""The columns of certificates beside `Certified`: against so many edits, and by a vote.

A vote certifies only with a confidence, so it has columns of its own, and never counts as a proof.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from bench.reports.table import Shown, percent
from bench.results.metrics import CERTIFIED_WITHIN
from bench.results.names import grouped
from bench.results.record import Record
from bench.results.statistics import estimate

PROVEN_AT = {edits: f"Certified at {edits}" for edits in CERTIFIED_WITHIN}
MEDIAN = "Median"
#: By header.
METRICS = {PROVEN_AT[edits]: name for edits, name in CERTIFIED_WITHIN.items()}
MEANINGS: dict[str, str] = {
    **dict.fromkeys(PROVEN_AT.values(), "proven against so many edits of any kind."),
    MEDIAN: "the number of edits that half of all examples are proven against.",
}


def figures_of(record: Record) -> dict[str, float]:
    """By header, in the order of `MEANINGS`."""
    found = {h: record.metrics[m].value for h, m in METRICS.items() if m in record.metrics}
    medians = {MEDIAN: record.median_edits_proven}
    return found | {header: edits for header, edits in medians.items() if edits is not None}


def headers_for(records: Iterable[Record]) -> list[str]:
    found = {header for record in records for header in figures_of(record)}
    return [header for header in MEANINGS if header in found]


def cells_of(records: Sequence[Record]) -> dict[str, Shown]:
    """Of one model: the mean over its seeds, or `-` if it has no such certificate."""
    cells = dict.fromkeys(MEANINGS, Shown("-"))
    for header in headers_for(records):
        having = (record for record in records if header in figures_of(record))
        seeds = grouped(having, lambda record: record.seed)
        values = [fmean(figures_of(record)[header] for record in own) for own in seeds]
        mean = fmean(values)
        if header not in METRICS:
            cells[header] = Shown(f"{round(mean, 1):g}", mean)
        elif len(values) > 1:
            cells[header] = Shown(f"{100 * mean:.1f} ± {100 * stdev(values):.1f}", mean)
        else:
            cells[header] = percent(
                estimate(mean * records[0].examples, records[0].examples), False
            )
    return cells
