"""The board's rows: one model under one defense, with every attack on it, over its seeds."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

import numpy as np

from bench.core.digests import digest
from bench.records.identity import cell_key, training_of
from bench.records.metrics import edits_shown, holds_within
from bench.records.outcome import Outcome
from bench.records.record import Estimate, Record
from bench.records.statistics import are_gains, estimate, is_beyond_seeds
from bench.reports.doubts.unfit import why_unfit
from bench.reports.groups import grouped, within_threat

#: For each example of a sample, whether it counts towards a figure, or how often.
Marks = Mapping[int, float]


@dataclass(frozen=True)
class Figure:
    """One accuracy, from each seed that has it."""

    seeds: Sequence[Marks]

    @cached_property
    def by_example(self) -> dict[int, float]:
        if len(self.seeds) == 1:
            return dict(self.seeds[0])
        rows = list(self.seeds[0])
        each = [[marks.get(row, False) for row in rows] for marks in self.seeds]
        return dict(zip(rows, np.mean(each, axis=0).tolist(), strict=True))

    @cached_property
    def estimate(self) -> Estimate:
        """The mean, with the interval that one seed would have at that value."""
        size = len(self.by_example)
        return estimate(min(sum(self.by_example.values()), size), size)

    @cached_property
    def by_seed(self) -> list[float]:
        return [fmean(marks.values()) for marks in self.seeds]

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return stdev(self.by_seed) if len(self.seeds) > 1 else None

    def beats(self, other: "Figure") -> bool:
        """Beyond chance: on the examples that both have, and over the seeds."""
        return bool(next(betters_of([other, self])))


def betters_of(figures: Sequence[Figure]) -> Iterator[list[int]]:
    """For each figure, the indices of those that beat it."""
    rows = {row: None for figure in figures for row in figure.by_example}
    marks = np.array([[f.by_example.get(row, np.nan) for row in rows] for f in figures], float)
    values = np.array([figure.estimate.value for figure in figures])
    for figure, own in zip(figures, marks, strict=True):
        # Samples may differ in size. A figure that is shown as lower is never called better.
        higher = np.flatnonzero(values > figure.estimate.value)
        ahead = higher[are_gains(np.nan_to_num(marks[higher] - own))].tolist()
        yield [n for n in ahead if is_beyond_seeds(figures[n].by_seed, figure.by_seed)]


def surely_holds(outcome: Outcome, edits: int) -> bool:
    """A search that was cut off may have missed a success, or a shorter one than it found."""
    is_cut_off = outcome.stopped == "max-queries" and not outcome.proof
    return holds_within(outcome, edits) and not is_cut_off


def surely_held(attacked: Sequence[Record], rows: Iterable[int], edits: int) -> Marks:
    """Where the standard attack ran to its end, it does not matter that another was cut off."""
    standard = (o for r in attacked if r.attack and r.attack.standard for o in r.outcomes)
    ended = {outcome.row for outcome in standard if outcome.stopped != "max-queries"}
    lost = {
        o.row
        for record in attacked
        for o in record.outcomes
        if not (holds_within if o.row in ended else surely_holds)(o, edits)
    }
    return {row: row not in lost for row in rows}


def _left_open(attacked: Sequence[Record], rows: Iterable[int]) -> Marks:
    """Those that stand after a search was cut off, unless a proof or the standard attack ended."""
    cut_off, settled = set(), set()
    for record in attacked:
        is_standard = record.attack is not None and record.attack.standard
        for outcome in record.outcomes:
            if outcome.is_open:
                cut_off.add(outcome.row)
            elif is_standard or outcome.proof or not outcome.stands:
                settled.add(outcome.row)
    return {row: row in cut_off and row not in settled for row in rows}


@dataclass(frozen=True)
class Run:
    """One set of weights: its records on one sample, newest last, and those on any sample."""

    records: Sequence[Record]
    everywhere: Sequence[Record]

    @property
    def lead(self) -> Record:
        """The record that the row's id and clean accuracy come from."""
        return max(reversed(self.records), key=lambda r: bool(r.attack and r.attack.standard))

    def clean(self) -> Marks:
        return {o.row: o.prediction == o.label for o in self.lead.outcomes}

    def worst_case(self, edits: int = sys.maxsize) -> Marks | None:
        """Held against every attack, or fooled only by more than so many edits."""
        attacked = filter(within_threat, self.records)
        if not any(edits == sys.maxsize or edits in edits_shown(one) for one in attacked):
            return None
        return self.held_within(edits)

    def held_within(self, edits: int) -> Marks:
        outcomes = (o for record in filter(within_threat, self.everywhere) for o in record.outcomes)
        lost = {outcome.row for outcome in outcomes if not holds_within(outcome, edits)}
        return {outcome.row: outcome.row not in lost for outcome in self.lead.outcomes}

    def open(self) -> Marks | None:
        """The part of the worst case that no search has settled."""
        if not any(map(within_threat, self.records)):
            return None
        attacked = list(filter(within_threat, self.everywhere))
        return _left_open(attacked, (outcome.row for outcome in self.lead.outcomes))

    def false_alarms(self) -> Marks | None:
        """For each example of the other labels, whether it was given the source label, or none."""
        others = next((r.others for r in (self.lead, *self.everywhere) if r.others), None)
        if others is None:
            return None
        marks, seen = {}, Counter[str]()
        for kind in ("flagged", "passed", "unanswered"):
            for text in getattr(others, kind).split():
                seen[text] += 1  # They have no rows, and a text may repeat.
                marks[int.from_bytes(f"{text} {seen[text]}".encode())] = kind != "passed"
        return marks

    def certified(self) -> Marks | None:
        if not any("certified_accuracy" in record.metrics for record in self.records):
            return None
        return self.proven()

    def proven(self) -> Marks:
        proven = {o.row for record in self.everywhere for o in record.outcomes if o.proof}
        standing = self.worst_case() or self.clean()
        return {row: stands and row in proven for row, stands in standing.items()}


@dataclass(frozen=True)
class Standing:
    #: One for each seed, and for each attack seed.
    runs: Sequence[Run]

    @property
    def lead(self) -> Record:
        return self.runs[0].lead

    @property
    def seeds(self) -> list[list[Run]]:
        return grouped(self.runs, lambda run: run.lead.seed)

    @property
    def records(self) -> list[Record]:
        return [record for run in self.runs for record in run.records]

    def figure(self, marks: Callable[[Run], Marks | None]) -> Figure | None:
        """Attack seeds are averaged first, since they share their weights."""
        each = ([one for run in runs if (one := marks(run)) is not None] for runs in self.seeds)
        found = [Figure(draws).by_example for draws in each if draws]
        return Figure(found) if found else None

    def under(
        self,
        is_wanted: Callable[[Record], bool],
        counts: Callable[[Outcome], bool] = lambda outcome: outcome.stands,
    ) -> Figure | None:
        """Robust accuracy under an attack, or the share of its outcomes that count otherwise."""

        def held(run: Run) -> Marks | None:
            found = [record for record in run.records if record.counts and is_wanted(record)]
            return {o.row: counts(o) for o in found[-1].outcomes} if found else None

        return self.figure(held)

    @cached_property
    def _weakest(self) -> "Standing":
        """Where seeds have met different attacks: those of the attack that leaves least."""
        attacks = grouped(filter(within_threat, self.records), cell_key)
        each = ({id(record) for record in records} for records in attacks)
        parts = (
            tuple(n for n, run in enumerate(self.runs) if ids & {*map(id, run.records)})
            for ids in each
        )
        rivals = [
            Standing([self.runs[n] for n in part])
            for part in sorted({*parts}, key=len, reverse=True)
        ]
        if len(rivals) == 1:
            return rivals[0]
        return min(rivals, key=lambda one: _value(one.figure(Run.worst_case)), default=self)

    @cached_property
    def worst_case(self) -> Figure | None:
        """Never above the figure of any attack."""
        return self._weakest.figure(Run.worst_case)

    @cached_property
    def clean(self) -> Figure | None:
        return self.figure(Run.clean)

    @cached_property
    def open(self) -> Figure | None:
        return self._weakest.figure(Run.open)

    @cached_property
    def false_alarms(self) -> Figure | None:
        return self.figure(Run.false_alarms)

    @cached_property
    def unfit(self) -> str | None:
        """Why nothing can be concluded from it. One such seed spoils the mean."""
        return next(filter(None, (why_unfit(run.lead) for run in self.runs)), None)

    def within(self, edits: int) -> Figure | None:
        return self._weakest.figure(lambda run: run.worst_case(edits))

    @cached_property
    def certified(self) -> Figure | None:
        """Never above the worst case."""
        figure = self.figure(Run.certified)
        if figure and self.worst_case and _value(figure) > _value(self.worst_case):
            return self._weakest.figure(
                lambda run: run.certified() or dict.fromkeys(run.clean(), 0)
            )
        return figure

    @cached_property
    def standard(self) -> Figure | None:
        """What ranks go by: each run under its newest standard attack, with open examples lost."""
        return self.under_standard(surely_holds)

    def under_standard(self, counts: Callable[[Outcome, int], bool]) -> Figure | None:
        """The share of outcomes that count, as a mean over the numbers of edits that are shown."""

        def marks(run: Run) -> Marks | None:
            met = [
                (r.attack.settings.get("version", 0), r)
                for r in run.records
                if r.attack and r.attack.standard and r.counts
            ]
            if not met:
                return None
            record = max(reversed(met), key=lambda pair: str(pair[0]))[1]
            budgets = edits_shown(record) or [sys.maxsize]
            each = ([counts(o, n) for o in record.outcomes] for n in budgets)
            means = np.mean(list(each), axis=0).tolist()
            return dict(zip((o.row for o in record.outcomes), means, strict=True))

        return self.figure(marks)


def _value(figure: Figure | None) -> float:
    return figure.estimate.value if figure else 1


def standings(records: Sequence[Record]) -> list[Standing]:
    """Of comparable records with their outcomes. A cell's newest record replaces its older ones."""
    by_age = sorted(records, key=lambda record: record.created)
    found = []
    for entry in grouped(by_age, entry_of):
        # A model with other weights than the newest has a row of its own.
        rows: dict[tuple[object, ...], list[Run]] = {}
        for of_seed in sorted(grouped(entry, lambda r: r.seed), key=lambda those: those[0].seed):
            newest = {_repeat(record): record for record in of_seed}
            ages: Counter[tuple[int, int]] = Counter()
            for version in _versions(of_seed):
                current = [r for r in version if newest[_repeat(r)] is r]
                for sample in grouped(current, lambda r: (r.examples, r.attack_seed)):
                    size, model, drawn = sample[0].examples, sample[0].model, sample[0].attack_seed
                    # Seeds train different weights, but a ready model must be the same in each.
                    which = ages[size, drawn] if model.training else _function_of(sample[0])
                    # Pooling other draws of a randomised model would count its luck twice.
                    alike = [r for r in version if r.attack_seed == drawn or not model.randomised]
                    rows.setdefault((size, which), []).append(Run(sample, alike))
                    ages[size, drawn] += 1
        found += [Standing(runs) for runs in rows.values()]
    return found


def why_unranked(rows: Sequence[Standing]) -> list[str | None]:
    """For each row of a table, what keeps it from a rank even under the standard attack."""
    unchecked = None
    if any(row.false_alarms for row in rows):
        unchecked = "has not had its false alarms measured, as the others have"
    return [row.unfit or (None if row.false_alarms else unchecked) for row in rows]


def ranks(rows: Sequence[Standing]) -> list[int | None]:
    """One more than the models that are better beyond chance under the standard attack.

    Where false alarms are measured, better means ahead on one of the two, and behind on neither.
    """
    each = enumerate(zip(rows, why_unranked(rows), strict=True))
    ranked = {index: row.standard for index, (row, why) in each if row.standard and not why}
    ahead = _above([*ranked.values()])
    noisier = _above([alarms for index in ranked if (alarms := rows[index].false_alarms)])
    ahead |= {(quieter, louder) for louder, quieter in noisier}
    entries = [entry_of(rows[index].lead) for index in ranked]
    betters: list[set[str]] = [set() for _ in ranked]
    for one, other in ahead:
        if (other, one) not in ahead and entries[one] != entries[other]:
            betters[other].add(entries[one])
    found = {index: 1 + len(own) for index, own in zip(ranked, betters, strict=True)}
    return [found.get(index) for index in range(len(rows))]


def _above(figures: Sequence[Figure]) -> set[tuple[int, int]]:
    """The pairs of indices in which the first figure is higher beyond chance."""
    return {(one, other) for other, own in enumerate(betters_of(figures)) for one in own}


def entry_of(record: Record) -> str:
    """Equal for the same model, defense and training, whatever the seed and the attack."""
    return digest(training_of(record), record.model.versions)


def model_of(record: Record) -> str:
    """Equal for the records of one deployed model, whatever the threat and the attack."""
    model, defense = record.model, record.defense
    known_by = model.weights or model.code or model.loading or record.id
    plugins = [(one.name, one.settings) for one in (model, defense)]
    return digest(known_by, plugins, model.prompt, model.answer_words, record.dataset.labels)


def _repeat(record: Record) -> tuple[object, ...]:
    """Equal for the records of one seed that replace each other."""
    return cell_key(record), record.examples, record.attack_seed


def _versions(records: Iterable[Record]) -> list[list[Record]]:
    """Grouped by the model that they measured, the newest model first."""
    return [version[::-1] for version in grouped(reversed(list(records)), _function_of)]


def _function_of(record: Record) -> tuple[object, ...]:
    """Equal only for records of the same function from a text to a label."""
    # A function's weights cannot be seen, so only records of one run are known to share them.
    weights = record.model.weights or record.model.loading or record.id
    return weights, record.defense.checksum, *record.dataset.labels
