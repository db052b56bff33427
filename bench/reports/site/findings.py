"""What a report is on: one or two models, and what each threat did to them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.reports.doubts import FALSE_ALARMS, NOT_MEASURED, OPEN, headers_beside, why_unfit
from bench.reports.entries import MAY_HAVE_SEEN, is_from_elsewhere
from bench.reports.groups import comparable_groups
from bench.reports.results import MOST_MODELS
from bench.reports.standings import ANY_EDITS, Figure, Marks, Run, has_proofs, standings
from bench.reports.table import Shown
from bench.results.board import Catalogue, with_outcomes
from bench.results.names import (
    as_one_run,
    defense_title,
    deployed_key,
    is_one_model,
    is_standard,
    model_title,
    within_threat,
)
from bench.results.record import Record

EDITS = {**{f"Up to {n}": n for n in (1, 2, 3, 5, 10)}, "Any number": ANY_EDITS}
SEVERAL_RUNS = (
    "These results come from several runs of a model whose weights bench cannot see. It counts as "
    "one model because its answers agreed wherever they could be compared."
)


class Finding(Run):
    """One model under one threat, on one sample, against every attack that it has met."""

    def __init__(self, title: str, run: Run) -> None:
        super().__init__(run.records, run.everywhere)
        self.title, self.unfit = title, why_unfit(self.lead)
        self.beside = headers_beside([self.lead, *self.attacked])
        self.bracket, alarms = self._bracket(slice(None)), self.false_alarms()
        self.bracket[FALSE_ALARMS] = Shown(NOT_MEASURED) if alarms is None else Figure(alarms).shown
        self.right, self.cut_off = (
            int(self.clean.sum()),
            int(self.open().sum()) if self.is_attacked else 0,
        )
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

    def by_edits(self) -> Iterator[tuple[str, Shown, str]]:
        """The accuracy, and the part of it that rests on searches that were cut off."""
        yield "0", self.bracket["Clean"], "-"
        for name, edits in EDITS.items():
            yield name, Figure(self.held(edits)).shown, Figure(self.open(edits)).shown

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


def subjects_of(named: Sequence[Record], catalogue: Catalogue | None = None) -> list[Subject]:
    """With their other records on the same data, so that no report hides a stronger attack."""
    models: list[Record] = []
    for record in named:
        if not _fits(record):
            raise InputError(
                f"Record {record.id} is of a probe, or of an attack with rules of its own, which a "
                f"report does not cover. `bench show {record.id}` shows it."
            )
        if not any(is_one_model(first, record) for first in models):
            models.append(record)
    names = list(map(_name, models))
    alike = zip(names, models, strict=True)
    names = [name if names.count(name) == 1 else f"{name} (record {r.id})" for name, r in alike]
    if len(models) > MOST_MODELS:
        raise InputError(
            f"A report is on one model or two, and these records are of {len(models)}: "
            f"{'; '.join(names)}. Name fewer, or rank them with `bench leaderboard`."
        )
    wanted, data = set(map(deployed_key, named)), {record.dataset.checksum for record in named}
    known = (*catalogue.published, *catalogue.own) if catalogue else ()
    filed = (f for f in known if f.record.dataset.checksum in data)
    others = with_outcomes(f for f in filed if _fits(f.record) and deployed_key(f.record) in wanted)
    for record in others:
        if not any(is_one_model(first, record) for first in models):
            notice(f"Leaving out record {record.id}: it may be of another version of the model.")
    return [_subject(*model, named, others) for model in zip(names, models, strict=True)]


def _fits(record: Record) -> bool:
    return record.attack is None or within_threat(record)


def _name(record: Record) -> str:
    defense = defense_title(record).partition(" train-synonyms=")[0]
    is_plain = defense == "orig" and record.model.training is None
    return model_title(record) if is_plain else f"{model_title(record)} with {defense}"


def _subject(name: str, first: Record, named: Sequence[Record], others: list[Record]) -> Subject:
    own = {r.id: r for r in (*others, *named) if is_one_model(first, r)}.values()
    warnings = [SEVERAL_RUNS] if len({record.model.loading for record in own}) > 1 else []
    if is_from_elsewhere(first) and first.dataset.source == "plugin":
        warnings.append(MAY_HAVE_SEEN)
    as_one = as_one_run(list(own))

    def preference(run: Run) -> tuple[object, ...]:
        is_named = any(record.id == one.id for record in run.records for one in named)
        return run.is_attacked, is_named, run.lead.examples, run.lead.created

    found = [
        Finding(title, max((run for row in standings(group) for run in row.runs), key=preference))
        for title, group in comparable_groups(as_one)
    ]
    return Subject(name, [finding for finding in found if finding.attacked] or found, warnings)
