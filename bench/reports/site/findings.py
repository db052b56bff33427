"""What a report is on: its models, and what each threat did to them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.reports.columns import UNKNOWN
from bench.reports.doubts import (
    FALSE_ALARMS,
    FEWEST_EXAMPLES,
    NOT_MEASURED,
    OPEN,
    headers_beside,
    why_unfit,
)
from bench.reports.entries import MAY_HAVE_SEEN, may_have_seen
from bench.reports.groups import comparable_groups
from bench.reports.site.wording import counted, model_names, threat_words
from bench.reports.standings import ANY_EDITS, Figure, Marks, Run, has_proofs, standings
from bench.reports.table import Shown, percent
from bench.results.board import Catalogue, with_outcomes
from bench.results.metrics import CERTIFIED_WITHIN
from bench.results.names import as_one_run, deployed_key, is_one_model, is_standard, within_threat
from bench.results.record import Record

#: Under the threat `any`, by the start of their metrics' names: the figures for so many edits.
CERTIFICATES = {"Certified": "certified_within_", "By vote": "vote_certified_within_"}
SEVERAL_RUNS = (
    "These results come from several runs of a model whose weights bench cannot see. It counts as "
    "one model because its answers agreed wherever they could be compared."
)


def most_edits(record: Record) -> int:
    limit = record.threat.max_swaps
    return limit if isinstance(limit, int) else ANY_EDITS


class Finding(Run):
    """One model under one threat, on one sample, against every attack that it has met."""

    def __init__(self, title: str, run: Run, peers: Sequence[Record]) -> None:
        super().__init__(run.records, run.everywhere)
        self.title, self.threat = title, threat_words(self.lead, peers)
        data = self.lead.dataset
        #: Equal for findings whose texts are the starts of one shuffle.
        self.sample = data.checksum, data.rows_for_the_goal, str(self.lead.goal)
        #: Each record that its figures come from.
        self.sources = list({one.id: one for one in (*self.records, *self.attacked)}.values())
        self.beside = headers_beside([self.lead, *self.attacked])
        self.bracket, alarms = self._bracket(slice(None)), self.false_alarms()
        self.bracket[FALSE_ALARMS] = Shown(NOT_MEASURED) if alarms is None else Figure(alarms).shown
        self.right = int(self.clean.sum())
        self.cut_off = int(self.open().sum()) if self.is_attacked else 0
        #: Why nothing follows from it: the rest of a sentence that starts with the model's name.
        self.unfit = why_unfit(self.lead)
        if not self.unfit and self.right < FEWEST_EXAMPLES:
            few = counted(self.right, "text")
            self.unfit = f"is right on only {few}, which is too few to conclude"
        #: The right answers that no attack changed, but whose attack ended in an error.
        self.failed = int((self.clean > self.held()).sum()) - self.fooled()
        met = max((record.examples for record in self.attacked if is_standard(record)), default=0)
        self.without_standard = max(0, self.lead.examples - met)

    def fooled(self, edits: int = ANY_EDITS) -> int:
        """Of the right answers, those that so many edits were enough to change."""
        fell = self.anywhere(self.attacked, lambda e: (e["edits"] > 0) & (e["edits"] <= edits))
        return int(self.clean[fell].sum())

    def by_class(self) -> dict[str, tuple[int, dict[str, Shown]]]:
        codes = self.lead.each["label"]
        each = sorted((name, n) for n, name in enumerate(self.lead.dataset.labels) if n in codes)
        return {name: (int((codes == n).sum()), self._bracket(codes == n)) for name, n in each}

    def by_edits(self) -> Iterator[tuple[str, dict[str, Shown]]]:
        """For each number of edits of which anything is known. No attack went past the limit."""
        metrics, most = self.lead.metrics, most_edits(self.lead)
        known = {h: start for h, start in CERTIFICATES.items() if f"{start}1" in metrics}
        names = {n: f"Up to {n}" for n in CERTIFIED_WITHIN} | {most: f"Up to {most}"}
        names[ANY_EDITS] = "All that are allowed" if self.lead.threat.max_swaps else "Any number"
        for edits in sorted({*CERTIFIED_WITHIN, most}):
            row = {h: percent(metrics.get(f"{start}{edits}"), False) for h, start in known.items()}
            marks = {"Robust": self.held(edits), OPEN: self.open(edits)}
            row |= {h: Figure(m).shown if edits <= most else Shown("-") for h, m in marks.items()}
            if edits <= most and not self.is_known_within(edits):
                row |= dict.fromkeys(marks, Shown(UNKNOWN))
            if edits <= most or known:
                yield names[edits], row

    def _bracket(self, examples: Marks | slice) -> dict[str, Shown]:
        each = {"Clean": self.clean}
        each |= {"Robust": self.held(), OPEN: self.open()} if self.is_attacked else {}
        each |= {"Certified": self.proven()} if has_proofs(self.everywhere) else {}
        unmeasured = dict.fromkeys(("Robust", OPEN, "Certified"), Shown("-"))
        return unmeasured | {name: Figure(marks[examples]).shown for name, marks in each.items()}


class Subject(NamedTuple):
    name: str
    findings: Sequence[Finding]
    #: On the model, where those of the records are on one result.
    warnings: Sequence[str]
    #: Of its first record.
    measured: datetime


def subjects_of(named: Sequence[Record], catalogue: Catalogue | None = None) -> list[Subject]:
    """Oldest first. With their other records on the same data, so none hides a stronger attack."""
    models: list[Record] = []
    for record in named:
        if not _fits(record):
            raise InputError(
                f"Record {record.id} is of a probe, or of an attack with rules of its own, which a "
                f"report does not cover. `bench show {record.id}` shows it."
            )
        if not any(is_one_model(first, record) for first in models):
            models.append(record)
    wanted, data = set(map(deployed_key, named)), {record.dataset.checksum for record in named}
    known = (*catalogue.published, *catalogue.own) if catalogue else ()
    filed = (f for f in known if f.record.dataset.checksum in data)
    others = with_outcomes(f for f in filed if _fits(f.record) and deployed_key(f.record) in wanted)
    for record in others:
        if not any(is_one_model(first, record) for first in models):
            notice(f"Leaving out record {record.id}: it may be of another version of the model.")
    by_age = sorted({r.id: r for r in (*others, *named)}.values(), key=lambda r: r.created)
    each = [[record for record in by_age if is_one_model(one, record)] for one in models]
    each.sort(key=lambda own: own[0].created)
    names, peers = model_names([own[0] for own in each]), [r for own in each for r in own]
    return [_subject(name, own, named, peers) for name, own in zip(names, each, strict=True)]


def _fits(record: Record) -> bool:
    return record.attack is None or within_threat(record)


def _subject(name: str, own: list[Record], named: Sequence[Record], peers: list[Record]) -> Subject:
    warnings = [SEVERAL_RUNS] if len({record.model.loading for record in own}) > 1 else []
    if may_have_seen(own[0]):
        warnings.append(MAY_HAVE_SEEN)

    def preference(run: Run) -> tuple[object, ...]:
        is_named = any(record.id == one.id for record in run.records for one in named)
        return run.is_attacked, is_named, run.lead.examples, run.lead.created

    found = []
    for title, group in comparable_groups(as_one_run(own)):
        runs = (run for row in standings(group) for run in row.runs)
        found.append(Finding(title, max(runs, key=preference), peers))
    attacked = [finding for finding in found if finding.attacked]
    return Subject(name, attacked or found, warnings, own[0].created)
