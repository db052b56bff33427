"""What a report is on: one or two models, and what each threat did to them."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.records.board import Catalogue, with_outcomes
from bench.records.identity import answered_on
from bench.records.outcome import Outcome
from bench.records.record import Estimate, Record
from bench.reports import rows
from bench.reports.doubts.beside import FALSE_ALARMS, OPEN, headers_beside
from bench.reports.doubts.unfit import why_unfit
from bench.reports.entries import MAY_HAVE_SEEN, is_from_elsewhere
from bench.reports.groups import (
    comparable_groups,
    grouped,
    is_probe,
    model_title,
    within_threat,
)
from bench.reports.results import MOST_MODELS
from bench.reports.standings import Figure, Marks, Run, model_of, standings, surely_held

EDITS = (1, 2, 3, 5, 10)
SEVERAL_RUNS = (
    "These results come from several runs of a model whose weights bench cannot see. It counts as "
    "one model because its answers agreed wherever they could be compared."
)


@dataclass(frozen=True)
class Finding:
    """One model under one threat, on one sample, against every attack that it has met."""

    title: str
    run: Run

    @property
    def lead(self) -> Record:
        return self.run.lead

    @property
    def attacked(self) -> list[Record]:
        return list(filter(within_threat, self.run.everywhere))

    @cached_property
    def bracket(self) -> dict[str, Estimate | None]:
        alarms = self.run.false_alarms()
        beside = {FALSE_ALARMS: Figure([alarms]).estimate if alarms else None}
        return self._bracket(self.run.clean()) | beside

    @property
    def beside(self) -> list[str]:
        return headers_beside([self.lead, *self.attacked])

    @cached_property
    def unfit(self) -> str | None:
        return why_unfit(self.lead)

    @property
    def open(self) -> int:
        return int(sum((self.run.open() or {}).values()))

    @property
    def right(self) -> int:
        return int(sum(self.run.clean().values()))

    def fooled(self, edits: int = sys.maxsize) -> int:
        """Of the right answers, those that so many edits were enough to change."""
        clean, outcomes = self.run.clean(), (o for r in self.attacked for o in r.outcomes)
        return sum(bool(clean[o.row]) and len(o.swaps) <= edits for o in self.shortest(outcomes))

    @property
    def failed(self) -> int:
        """The right answers that no attack changed, but whose attack ended in an error."""
        held = self.run.held_within(sys.maxsize)
        lost = sum(bool(is_right) and not held[row] for row, is_right in self.run.clean().items())
        return lost - self.fooled()

    @property
    def without_standard(self) -> int:
        """The examples of the sample that the standard attack has not met."""
        records = (record for record in self.attacked if record.attack and record.attack.standard)
        return len(self.run.clean().keys() - {o.row for r in records for o in r.outcomes})

    def by_class(self) -> dict[str, tuple[int, dict[str, Estimate | None]]]:
        members = defaultdict(list)
        for outcome in self.lead.outcomes:
            members[outcome.label].append(outcome.row)
        return {label: (len(own), self._bracket(own)) for label, own in sorted(members.items())}

    def by_edits(self) -> dict[str, tuple[Estimate, Estimate | None]]:
        """The accuracy, and the part of it that rests on searches that were cut off."""
        clean = self.run.clean()
        found: dict[str, tuple[Estimate, Estimate | None]] = {"0": (Figure([clean]).estimate, None)}
        for name, n in {**{f"Up to {n}": n for n in EDITS}, "Any number": sys.maxsize}.items():
            held = Figure([self.run.held_within(n)])
            found[name] = (
                held.estimate,
                open_part(held, Figure([surely_held(self.attacked, clean, n)])),
            )
        return found

    def shortest(self, outcomes: Iterable[Outcome]) -> list[Outcome]:
        """For each fooled example of the sample, the success with the fewest swaps."""
        sample = self.run.clean()
        fooled = (o for o in outcomes if o.swaps and o.row in sample)
        return [min(own, key=lambda o: len(o.swaps)) for own in grouped(fooled, lambda o: o.row)]

    def _bracket(self, examples: Iterable[int]) -> dict[str, Estimate | None]:
        wanted, run = list(examples), self.run
        has_proofs = any("certified_accuracy" in record.metrics for record in run.everywhere)
        each = {"Clean": run.clean(), "Robust": run.worst_case(), OPEN: run.open()}
        each["Certified"] = run.proven() if has_proofs else None
        return {name: on(wanted, own).estimate if own else None for name, own in each.items()}


@dataclass(frozen=True)
class Subject:
    name: str
    findings: Sequence[Finding]
    #: On the model, where those of the records are on one result.
    warnings: Sequence[str]


def on(examples: Iterable[int], marks: Marks) -> Figure:
    return Figure([{row: marks[row] for row in examples}])


def open_part(figure: Figure, floor: Figure) -> Estimate:
    each = figure.by_example.items()
    return Figure([{row: mark - floor.by_example[row] for row, mark in each}]).estimate


def subjects_of(named: Sequence[Record], catalogue: Catalogue) -> list[Subject]:
    """With their other records on the same data, so that no report hides a stronger attack."""
    for record in named:
        if not _fits(record):
            raise InputError(
                f"Record {record.id} is of a probe, or of an attack with rules of its own, which a "
                f"report does not cover. `bench show {record.id}` shows it."
            )
    models: list[list[Record]] = []
    for record in named:
        if alike := [own for own in models if _is_one_model(own[0], record)]:
            alike[0].append(record)
        else:
            models.append([record])
    names = _names([own[0] for own in models])
    if len(models) > MOST_MODELS:
        raise InputError(
            f"A report is on one model or two, and these records are of {len(models)}: "
            f"{'; '.join(names)}. Name fewer, or rank them with `bench leaderboard`."
        )
    wanted, data = set(map(model_of, named)), {record.dataset.checksum for record in named}
    filed = [*catalogue.published, *catalogue.own]
    on_the_data = (one for one in filed if one.record.dataset.checksum in data)
    others = with_outcomes(
        f for f in on_the_data if _fits(f.record) and model_of(f.record) in wanted
    )
    for record in others:
        if not any(_is_one_model(own[0], record) for own in models):
            notice(f"Leaving out record {record.id}: it may be of another version of the model.")
    return [_subject(name, own, others) for name, own in zip(names, models, strict=True)]


def _is_one_model(one: Record, other: Record) -> bool:
    """A function's weights cannot be seen, so across runs its answers must stand for them."""
    ours, theirs = one.model, other.model
    if model_of(one) != model_of(other):
        return False
    if ours.weights or ours.loading == theirs.loading:
        return True
    if ours.answers is None or theirs.answers is None:
        return False
    if answered_on(one) == answered_on(other) and ours.answers != theirs.answers:
        return False
    if (one.dataset.checksum, one.goal) != (other.dataset.checksum, other.goal):
        return True
    said = {o.row: o.prediction for o in one.outcomes if o.prediction}
    return all(
        said.get(o.row, o.prediction) == o.prediction for o in other.outcomes if o.prediction
    )


def _subject(name: str, named: Sequence[Record], others: Sequence[Record]) -> Subject:
    first = named[0]
    own = {r.id: r for r in (*others, *named) if _is_one_model(first, r)}.values()
    warnings = [SEVERAL_RUNS] * (len({record.model.loading for record in own}) > 1)
    warnings += [MAY_HAVE_SEEN] * (is_from_elsewhere(first) and first.dataset.source == "plugin")
    # Their attacks count together, as those of one run do.
    mark = {"loading": first.model.loading}
    as_one = [r.model_copy(update={"model": r.model.model_copy(update=mark)}) for r in own]
    return Subject(name, _findings(as_one, {record.id for record in named}), warnings)


def _fits(record: Record) -> bool:
    return not is_probe(record) and (record.attack is None or within_threat(record))


def _names(records: Sequence[Record]) -> list[str]:
    def name(record: Record) -> str:
        defense = rows.defense_and_rest(record, [], "")[0].partition(" train-synonyms=")[0]
        is_plain = defense == "orig" and record.model.training is None
        return model_title(record) + f" with {defense}" * (not is_plain)

    names = list(map(name, records))
    each = zip(names, records, strict=True)
    return [one + f" (record {record.id})" * (names.count(one) > 1) for one, record in each]


def _findings(records: Sequence[Record], named: set[str]) -> list[Finding]:
    def preference(run: Run) -> tuple[object, ...]:
        is_named = any(record.id in named for record in run.records)
        return run.worst_case() is not None, is_named, run.lead.examples, run.lead.created

    found = [
        Finding(title, max((run for row in standings(group) for run in row.runs), key=preference))
        for title, group in comparable_groups(records)
    ]
    return [finding for finding in found if finding.attacked] or found
