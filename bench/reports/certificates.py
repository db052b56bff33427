"""The columns of certificates beside `Certified`: against so many edits, and by a vote.

A vote certifies only with a confidence, so it has columns of its own, and never counts as a proof.
"""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, stdev

from bench.reports.table import Shown, percent
from bench.results.metrics import CERTIFIED_WITHIN
from bench.results.names import grouped
from bench.results.record import Record
from bench.results.statistics import estimate
from bench.results.votes import VOTE_ABSTAINED, VOTE_CERTIFIED, VOTE_CERTIFIED_WITHIN

PROVEN_AT = {edits: f"Certified at {edits}" for edits in CERTIFIED_WITHIN}
MEDIAN = "Median"
BY_VOTE, MEDIAN_BY_VOTE, ABSTAINS = "By vote", "Median by vote", "Abstains"
VOTED_AT = {edits: f"{BY_VOTE} at {edits}" for edits in VOTE_CERTIFIED_WITHIN}
#: By header.
METRICS = {
    **{PROVEN_AT[edits]: name for edits, name in CERTIFIED_WITHIN.items()},
    BY_VOTE: VOTE_CERTIFIED,
    **{VOTED_AT[edits]: name for edits, name in VOTE_CERTIFIED_WITHIN.items()},
    ABSTAINS: VOTE_ABSTAINED,
}
_NO_PROOF = "by a vote over random copies. That holds with a confidence, and is no proof."
MEANINGS: dict[str, str] = {
    **dict.fromkeys(PROVEN_AT.values(), "proven against so many of the threat's edits."),
    MEDIAN: "the number of edits that half of all examples are proven against.",
    BY_VOTE: f"certified against the threat in the table's title {_NO_PROOF}",
    **dict.fromkeys(
        VOTED_AT.values(), f"certified against so many of the threat's edits {_NO_PROOF}"
    ),
    MEDIAN_BY_VOTE: "the number of edits that a vote certifies half of all examples against.",
    ABSTAINS: "the vote was too close to certify anything.",
}


def figures_of(record: Record) -> dict[str, float]:
    """By header."""
    found = {h: record.metrics[m].value for h, m in METRICS.items() if m in record.metrics}
    if any(n == record.threat.max_swaps and h in found for n, h in VOTED_AT.items()):
        del found[BY_VOTE]  # The column for its limit says the same.
    medians = {MEDIAN: record.median_edits_proven}
    medians[MEDIAN_BY_VOTE] = record.vote.median_edits if record.vote else None
    return found | {header: edits for header, edits in medians.items() if edits is not None}


def notes_on(records: Iterable[Record]) -> Iterator[str]:
    for vote in (record.vote for record in records if record.vote):
        yield (
            f"Each certificate by vote holds with {100 * vote.confidence:.10g}% confidence, and "
            f"takes {vote.passes:,} passes of the model."
        )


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
