"""The board's rows: one model under one defense, with every attack on it, over its seeds."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from statistics import stdev
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.reports.doubts import why_unfit
from bench.reports.frame import SEED, frame
from bench.results.metrics import edits_shown
from bench.results.names import grouped, is_standard, within_threat
from bench.results.record import Record
from bench.results.statistics import are_gains, estimate, is_beyond_seeds

#: For each example, whether it counts towards a figure, or how often. Comparable samples are the
#: starts of one shuffle, so an example's position names it.
Marks: TypeAlias = "pd.Series[float]"
ANY_EDITS = sys.maxsize


class Figure:
    """One accuracy, from each seed that has it."""

    def __init__(self, *seeds: Marks) -> None:
        self.by_example = _mean(seeds)
        self.by_seed = [float(marks.to_numpy().mean()) for marks in seeds]
        #: The mean, with the interval that one seed would have at that value.
        self.estimate = estimate(round(float(self.by_example.sum()), 9), len(self.by_example))
        self.value = self.estimate.value
        self.spread = stdev(self.by_seed) if len(seeds) > 1 else None

    def beats(self, other: "Figure") -> bool:
        """Beyond chance: on the examples that both have, and over the seeds."""
        return (0, 1) in beating([self, other])


def _mean(each: Sequence[Marks]) -> Marks:
    return each[0] if len(each) == 1 else sum(each[1:], each[0]) / len(each)


def beating(figures: Sequence[Figure]) -> Iterator[tuple[int, int]]:
    """The pairs of indices in which the first figure is higher beyond chance."""
    marks = pd.DataFrame(dict(enumerate(figure.by_example for figure in figures))).to_numpy().T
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
        self.clean: Marks = pd.Series(self.lead.each["right"], dtype=float)

    def anywhere(
        self, records: Iterable[Record], test: Callable[[np.ndarray], np.ndarray]
    ) -> NDArray[np.bool_]:
        """For each example of the sample, whether it passes the test in any of the records."""
        found = np.zeros(self.lead.examples, bool)
        for record in records:
            found[: record.examples] |= test(record.each[: len(found)])
        return found

    def held(self, *budgets: int, excused: bytes = b"") -> Marks:
        """Against every attack, as the mean over these numbers of edits, or with any number.

        An example with the status `excused` is not lost.
        """

        def holds(n: int) -> NDArray[np.bool_]:
            return ~self.anywhere(
                self.attacked, lambda e: ~e["stands"] & (e["edits"] <= n) & (e["status"] != excused)
            )

        each = [holds(n) for n in budgets or [ANY_EDITS]]
        share: NDArray[np.float64] = np.mean(each, axis=0)
        return pd.Series(share)

    def open_part(self, *budgets: int) -> Marks:
        return self.held(*budgets) * self.unsettled

    def floor(self, *budgets: int) -> Marks:
        """With open examples lost."""
        return self.held(*budgets) * ~self.unsettled

    @cached_property
    def unsettled(self) -> NDArray[np.bool_]:
        """A search that was cut off may have missed a success, or a shorter one than it found.

        That does not matter if there is a proof, or if the standard attack ran to its end.
        """
        ended = self.anywhere(filter(is_standard, self.attacked), lambda e: ~e["cut_off"])
        return self.anywhere(self.attacked, lambda e: e["cut_off"]) & ~(ended | self.has_proof)

    @property
    def has_proof(self) -> NDArray[np.bool_]:
        return self.anywhere(self.everywhere, lambda each: each["proven"])

    def worst_case(self, edits: int = ANY_EDITS) -> "Marks | None":
        """None if no attack on this sample has measured it."""
        attacked = filter(within_threat, self.records)
        is_measured = any(edits in (ANY_EDITS, *edits_shown(record)) for record in attacked)
        return self.held(edits) if is_measured else None

    def open(self) -> "Marks | None":
        return self.open_part() if self.is_attacked else None

    def proven(self) -> Marks:
        return (self.held() if self.is_attacked else self.clean) * self.has_proof

    def certified(self) -> "Marks | None":
        is_measured = any("certified_accuracy" in record.metrics for record in self.records)
        return self.proven() if is_measured else None

    def false_alarms(self) -> "Marks | None":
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


def over_seeds(runs: Sequence[Run], marks: Callable[[Run], "Marks | None"]) -> Figure | None:
    """Attack seeds are averaged first, since they share their weights."""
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
        self.clean = over_seeds(runs, attrgetter("clean"))
        #: What ranks go by.
        self.standard = self.under_standard(Run.floor)
        self.false_alarms = over_seeds(runs, Run.false_alarms)
        # Seeds may have met different attacks. The worst case is over those that met the strongest.
        met = [(r.spec.cell_key, run) for run in runs for r in run.records if within_threat(r)]
        rivals = {tuple(run for _, run in own): None for own in grouped(met, lambda pair: pair[0])}
        figures = {own: over_seeds(own, Run.worst_case) for own in rivals}
        self._weakest = min(
            figures, key=lambda own: (value_of(figures[own]), -len(own)), default=()
        )
        self.worst_case = figures.get(self._weakest)
        self.open = over_seeds(self._weakest, Run.open)
        self.certified = over_seeds(runs, Run.certified)
        if self.worst_case and value_of(self.certified) > self.worst_case.value:
            self.certified = over_seeds(self._weakest, Run.proven)

    def within(self, edits: int) -> Figure | None:
        return over_seeds(self._weakest, lambda run: run.worst_case(edits))

    def under_standard(self, measure: Callable[..., Marks]) -> Figure | None:
        """Each run under its newest standard attack, over the numbers of edits that are shown."""

        def marks(run: Run) -> "Marks | None":
            met = [record for record in run.records if is_standard(record) and record.counts]
            met.sort(key=lambda r: str(r.attack and r.attack.settings.get("version", 0)))
            return measure(Run(met[-1:]), *edits_shown(met[-1])) if met else None

        return over_seeds(self.runs, marks)

    def under(self, is_wanted: Callable[[Record], bool], field: str = "stands") -> Figure | None:
        """Robust accuracy under an attack, or the share of its examples with another mark."""

        def marks(run: Run) -> "Marks | None":
            found = [record for record in run.records if record.counts and is_wanted(record)]
            return pd.Series(found[-1].each[field], dtype=float) if found else None

        return over_seeds(self.runs, marks)


def value_of(figure: Figure | None) -> float:
    return figure.value if figure else 0


def standings(records: Iterable[Record], shown: Callable[[Record], bool] = bool) -> list[Standing]:
    """A cell's newest record replaces its older ones. Older weights have a row of their own.

    Records that are not `shown` count only towards the worst case.
    """
    model, by_age = ["contest", "model"], sorted(records, key=lambda record: record.created)
    found = frame(by_age, *model, "weights", "cell", *SEED, "examples")
    found["first"] = found.groupby(model, sort=False).ngroup()
    # For each set of weights, the place of its newest record, counted from the end.
    found["age"] = range(len(found), 0, -1)
    found["age"] = found.groupby([*model, "seed", "weights"])["age"].transform("min")
    everywhere = found.groupby("age")["record"].agg(list).to_dict()

    found = found.drop_duplicates([*model, "cell", *SEED, "examples"], keep="last")
    found = found.sort_values(["first", "seed", "age"], kind="stable")
    # Seeds train different weights, but a ready model must be the same in each.
    nth = found.groupby([*model, *SEED, "examples"])["age"].rank("dense").astype(str)
    is_trained = [bool(record.model.training) for record in found["record"]]
    found["which"] = np.where(is_trained, nth, found["weights"])
    found["row"] = found.groupby([*model, "examples", "which"]).ngroup()

    rows: dict[object, list[Run]] = {}
    runs = found.groupby(["row", "age", "attack_seed"], sort=False)["record"]
    for (row, age, drawn), own in runs:
        # Pooling other draws of a randomised model would count its luck twice.
        alike = [r for r in everywhere[age] if r.attack_seed == drawn or not r.model.randomised]
        if current := list(filter(shown, own)):
            rows.setdefault(row, []).append(Run(current, alike))
    return list(map(Standing, rows.values()))


def why_unranked(row: Standing, table: Sequence[Standing]) -> str | None:
    """What keeps it from a rank even under the standard attack."""
    if not row.false_alarms and any(other.false_alarms for other in table):
        return row.unfit or "has not had its false alarms measured, as the others have"
    return row.unfit


def ranks(rows: Sequence[Standing]) -> list[int | None]:
    """One more than the models that are better beyond chance under the standard attack.

    Where false alarms are measured, better means ahead on one of the two, and behind on neither.
    """
    ranked = {row: row.standard for row in rows if row.standard and not why_unranked(row, rows)}
    noisier = beating([row.false_alarms for row in ranked if row.false_alarms])
    ahead = {*beating([*ranked.values()]), *((quieter, louder) for louder, quieter in noisier)}
    models = [row.lead.spec.model_key for row in ranked]
    betters = {(b, models[a]) for a, b in ahead if (b, a) not in ahead and models[a] != models[b]}
    beaten = Counter(behind for behind, _ in betters)
    found = {row: 1 + beaten[index] for index, row in enumerate(ranked)}
    return [found.get(row) for row in rows]
