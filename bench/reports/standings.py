"""The board's rows: one model under one defense, with every attack on it, over its seeds."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from statistics import stdev
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.core import registry
from bench.reports.columns import UNKNOWN
from bench.reports.doubts import FALSE_ALARMS, NOT_MEASURED, OPEN, why_unfit
from bench.reports.groups import contest_of
from bench.reports.table import Shown, percent
from bench.results.metrics import edits_shown
from bench.results.names import grouped, is_standard, within_threat
from bench.results.record import Record
from bench.results.statistics import are_gains, estimate, is_beyond_seeds

#: For each example, whether it counts towards a figure, or how often. Comparable samples are the
#: starts of one shuffle, so an example's position names it.
Marks = NDArray[Any]
ANY_EDITS = sys.maxsize


class Figure:
    """One accuracy, from each seed that has it."""

    def __init__(self, *seeds: "Marks | pd.Series[float]") -> None:
        self.by_example = _mean(seeds)
        self.by_seed = [float(marks.mean()) for marks in seeds]
        #: The mean, with the interval that one seed would have at that value.
        self.estimate = estimate(round(float(self.by_example.sum()), 9), len(self.by_example))
        self.value, self.shown = self.estimate.value, percent(self.estimate, interval=False)

    def beats(self, other: "Figure") -> bool:
        """Beyond chance: on the examples that both have, and over the seeds."""
        return (0, 1) in beating([self, other])


def _mean(each: Sequence[Any]) -> Any:
    return sum(each, 0.0) / len(each)


def beating(figures: Sequence[Figure]) -> Iterator[tuple[int, int]]:
    """The pairs of indices in which the first figure is higher beyond chance."""
    marks = pd.DataFrame({n: pd.Series(f.by_example) for n, f in enumerate(figures)}).to_numpy().T
    values = np.array([figure.value for figure in figures])
    for behind, figure in enumerate(figures):
        # Samples may differ in size. A figure that is shown as lower is never called better.
        higher = np.flatnonzero(values > figure.value)
        for ahead in higher[are_gains(np.nan_to_num(marks[higher] - marks[behind]))].tolist():
            if is_beyond_seeds(figures[ahead].by_seed, figure.by_seed):
                yield ahead, behind


class Run:
    """One set of weights: its records on one sample, newest last, and those on any sample."""

    def __init__(self, records: Sequence[Record], everywhere: Sequence[Record] = ()) -> None:
        self.records, self.everywhere = records, everywhere or records
        #: The record that the row's id and clean accuracy come from.
        self.lead = max(reversed(records), key=is_standard)
        self.attacked = list(filter(within_threat, self.everywhere))
        self.is_attacked = any(map(within_threat, records))
        self.edits_measured = {n for r in records if within_threat(r) for n in edits_shown(r)}
        self.clean: Marks = self.lead.each["right"]
        self.has_proof = self.anywhere(self.everywhere, lambda each: each["proven"])

    def anywhere(self, records: Iterable[Record], test: Callable[[Marks], Marks]) -> Marks:
        """For each example of the sample, whether it passes the test in any of the records."""
        found = np.zeros(self.lead.examples, bool)
        for record in records:
            found[: record.examples] |= test(record.each[: len(found)])
        return found

    def held(self, *budgets: int, excused: bytes = b"") -> Marks:
        """Against every attack, as the mean over these numbers of edits, or with any number.

        An example with the status `excused` is not lost.
        """

        def holds(n: int) -> Marks:
            return ~self.anywhere(
                self.attacked, lambda e: ~e["stands"] & (e["edits"] <= n) & (e["status"] != excused)
            )

        return np.asarray(_mean([holds(n) for n in budgets or [ANY_EDITS]]))

    def open(self, *budgets: int) -> Marks:
        return self.held(*budgets) * self._unsettled

    def is_known_within(self, edits: int) -> bool:
        """Not if that accuracy counts a success of more edits, which no search has shortened."""
        return bool((self.open(edits) == self.open()).all())

    def is_shown_within(self, edits: int) -> bool:
        """A table's column for so many edits also needs an attack that looked for so few."""
        if edits in self.edits_measured and not any(map(_seeks_fewest, self.attacked)):
            return bool((self.held(edits) == self.held()).all()) and self.is_known_within(edits)
        return self.is_known_within(edits)

    def floor(self, *budgets: int) -> Marks:
        """With open examples lost."""
        return self.held(*budgets) * ~self._unsettled

    @cached_property
    def _unsettled(self) -> Marks:
        """A search that was cut off may have missed a success, or a shorter one than it found.

        That does not matter if there is a proof, or if the standard attack ran to its end.
        """
        ended = self.anywhere(filter(is_standard, self.attacked), lambda e: ~e["cut_off"])
        return self.anywhere(self.attacked, lambda e: e["cut_off"]) & ~(ended | self.has_proof)

    def proven(self) -> Marks:
        return (self.held() if self.is_attacked else self.clean) * self.has_proof

    def false_alarms(self) -> "pd.Series[float] | None":
        """For each example of the other labels, whether it was given the source label, or none."""
        others = next((r.others for r in (self.lead, *self.everywhere) if r.others), None)
        if others is None:
            return None
        marks, seen = {}, Counter[str]()
        for kind in ("flagged", "passed", "unanswered"):
            for text in getattr(others, kind).split():
                seen[text] += 1  # They have no positions, and a text may repeat.
                marks[f"{text} {seen[text]}"] = kind != "passed"
        return pd.Series(marks, dtype=float)


def _seeks_fewest(record: Record) -> bool:
    traits = registry.described("attack", record.attack.name) if record.attack else {}
    return is_standard(record) or "seeks_fewest" in traits


def over_seeds(runs: Iterable[Run], marks: Callable[[Run], Any]) -> Figure | None:
    """Of the runs that have marks. Attack seeds are averaged first, since they share weights."""
    found = [(run.lead.seed, one) for run in runs if (one := marks(run)) is not None]
    seeds = [_mean([one for _, one in own]) for own in grouped(found, lambda pair: pair[0])]
    return Figure(*seeds) if seeds else None


class Standing:
    """`runs` has one for each seed, and for each attack seed."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.lead, self.seeds = runs, runs[0].lead, {run.lead.seed for run in runs}
        self.records = [record for run in runs for record in run.records]
        #: Why nothing can be concluded from it. One such seed spoils the mean.
        self.unfit = next(filter(None, (why_unfit(run.lead) for run in runs)), None)
        self.clean = over_seeds(runs, lambda run: run.clean)
        self.false_alarms = over_seeds(runs, Run.false_alarms)
        self.standard = self.under_standard(Run.floor)
        # Seeds may have met different attacks. The worst case is over those that met the strongest.
        met = [(r.spec.cell_key, run) for run in runs for r in run.records if within_threat(r)]
        rivals = {tuple(run for _, run in own): None for own in grouped(met, lambda pair: pair[0])}
        held = {own: over_seeds(own, Run.held) for own in rivals}
        self._weakest = min(held, key=lambda own: (value_of(held[own]), -len(own)), default=())
        self.worst_case = held.get(self._weakest)
        self.open = over_seeds(self._weakest, Run.open)
        self.certified = over_seeds((run for run in runs if has_proofs(run.records)), Run.proven)
        if self.worst_case and value_of(self.certified) > self.worst_case.value:
            self.certified = over_seeds(self._weakest, Run.proven)

    @property
    def merit(self) -> float:
        """What ranks go by."""
        return value_of(self.certified if is_judged_by_proofs(self.lead) else self.standard)

    def within(self, edits: int) -> Shown:
        runs = [run for run in self._weakest if edits in run.edits_measured]
        if not all(run.is_shown_within(edits) for run in runs):
            return Shown(UNKNOWN)
        return self.cell(over_seeds(runs, lambda run: run.held(edits)))

    def under_standard(self, measure: Callable[..., Marks]) -> Figure | None:
        """Each run under its newest standard attack, over the numbers of edits that are shown."""

        def marks(run: Run) -> Marks | None:
            met = [record for record in run.records if is_standard(record) and record.counts]
            met.sort(key=lambda r: str(r.attack and r.attack.settings.get("version", 0)))
            return measure(Run(met[-1:]), *edits_shown(met[-1])) if met else None

        return over_seeds(self.runs, marks)

    def under(self, is_wanted: Callable[[Record], bool], field: str = "stands") -> Figure | None:
        """Robust accuracy under an attack, or the share of its examples with another mark."""

        def marks(run: Run) -> Marks | None:
            found = [record for record in run.records if record.counts and is_wanted(record)]
            return found[-1].each[field] if found else None

        return over_seeds(self.runs, marks)

    def cell(self, figure: Figure | None, cut_off: Figure | None = None) -> Shown:
        """One of its figures: with its spread, any seeds that it lacks, and the part `cut_off`."""
        if figure is None:
            return Shown("-")
        seeds = len(figure.by_seed)
        more = f" ± {100 * stdev(figure.by_seed):.1f}" if seeds > 1 else ""
        if seeds < len(self.seeds):
            more += f" ({seeds} of {len(self.seeds)} seeds)"
        if cut_off and cut_off.value:
            more += f" ({cut_off.shown} open)"
        return figure.shown.followed_by(more)

    def beside(self) -> dict[str, Shown]:
        alarms = self.cell(self.false_alarms) if self.false_alarms else Shown(NOT_MEASURED)
        return {OPEN: self.cell(self.open), FALSE_ALARMS: alarms}

    def words_beside(self, headers: Iterable[str]) -> list[str]:
        return [f"{header.lower()} {self.beside()[header]}" for header in headers]


def has_proofs(records: Iterable[Record]) -> bool:
    return any("certified_accuracy" in record.metrics for record in records)


def is_judged_by_proofs(record: Record) -> bool:
    """No attack can try every edit of `any`, so there only a proof says much."""
    return record.threat.name == "any"


def value_of(figure: Figure | None) -> float:
    return figure.value if figure else 0


def standings(records: Iterable[Record], shown: Callable[[Record], bool] = bool) -> list[Standing]:
    """Records that are not `shown` count only towards the worst case."""
    by_age = sorted(records, key=lambda record: record.created)
    models = grouped(by_age, lambda record: (contest_of(record), record.spec.model_key))
    return [Standing(runs) for own in models for runs in _rows(own, shown)]


def _rows(by_age: list[Record], shown: Callable[[Record], bool]) -> Iterable[list[Run]]:
    """A cell's newest record replaces its older ones. Older weights have a row of their own."""
    newest = {(r.spec.cell_key, r.seed, r.attack_seed, r.examples): r for r in by_age}
    rows, age = defaultdict(list), Counter[tuple[int, ...]]()
    newest_first = grouped(reversed(by_age), lambda record: (record.seed, _weights(record)))
    for same in sorted((own[::-1] for own in newest_first), key=lambda own: own[0].seed):
        current = (record for record in same if any(record is one for one in newest.values()))
        for own in grouped(current, lambda record: (record.attack_seed, record.examples)):
            first, drawn = own[0], own[0].attack_seed
            age[place := (first.seed, drawn, first.examples)] += 1
            # Seeds train different weights, but a ready model must be the same in each.
            which = age[place] if first.model.training else _weights(first)
            # Pooling other draws of a randomised model would count its luck twice.
            alike = [r for r in same if r.attack_seed == drawn or not r.model.randomised]
            if wanted := list(filter(shown, own)):
                rows[first.examples, which].append(Run(wanted, alike))
    return rows.values()


def _weights(record: Record) -> tuple[str, ...]:
    """A function's cannot be seen, so only records of one run are known to share them."""
    return record.model.weights or record.model.loading or record.id, *record.dataset.labels


def ranks(figures: Sequence[float], examples: int) -> list[int]:
    """One more than the number of figures above each one's 95% interval, as both are printed.

    Nothing but the figures has a say. A test on each row's own seeds or sample would rank a row
    higher for having fewer, since doubt makes it harder to beat.
    """

    def printed(share: float) -> float:
        return float(f"{100 * share:.1f}")

    shown = list(map(printed, figures))
    reach = [printed(estimate(one / 100 * examples, examples).high) for one in shown]
    return [1 + sum(other > high for other in shown) for high in reach]
