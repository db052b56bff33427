"""Models side by side: their figures on what all have met, and which gaps are beyond doubt."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from bench.reports.doubts import FALSE_ALARMS, why_unfit
from bench.reports.site.findings import Finding, Subject, most_edits
from bench.reports.site.wording import ANY, in_words
from bench.reports.standings import Figure, Marks, Run
from bench.results.metrics import SWAP_BUDGETS, edits_shown
from bench.results.names import grouped, is_standard, names_of, spelt
from bench.results.record import Record

CHANCE, BEYOND_CHANCE = "could be chance", "is beyond chance"
#: For a model and its rival: each thing that may explain a gap, with their marks without it.
Doubts = Callable[[str, str], Iterable[tuple[str, Marks, Marks]]]


class Contest:
    """One measure of each model, by its name, on the texts that all have."""

    def __init__(
        self, title: str, marks: Mapping[str, Any], doubts: Doubts | None = None, note: str = ""
    ) -> None:
        self.title, self.note, self._doubts = title, note, doubts
        self.texts = reduce(pd.Index.intersection, (pd.Series(m).index for m in marks.values()))
        self.figures = {name: self.on(own) for name, own in marks.items()}
        #: Of each figure, the part that rests on searches that were cut off.
        self.cut_off: dict[str, Figure] = {}
        self._sign = -1 if title == FALSE_ALARMS else 1
        self.order = sorted(marks, key=lambda name: -self._sign * self.figures[name].value)
        self.first, *others = self.order
        #: The best model that the first is not clearly ahead of, or else the second.
        self.rival = next((name for name in others if not self.beats(self.first, name)), others[0])
        self.margin = abs(self.points(self.first, self.rival))
        self.worth = self.judged(self.first, self.rival)
        self.leader = self.first if self.worth == BEYOND_CHANCE else None

    def on(self, marks: Any) -> Figure:
        return Figure(pd.Series(marks)[self.texts])

    def beats(self, ahead: str, behind: str) -> bool:
        is_ahead = self.order.index(ahead) < self.order.index(behind)
        return is_ahead and self.judged(ahead, behind) == BEYOND_CHANCE

    def judged(self, *pair: str) -> str:
        """What the gap between two models is worth: the rest of a sentence on it."""
        ahead, behind = sorted(pair, key=self.order.index)
        higher, lower = (self.figures[name] for name in (ahead, behind)[:: self._sign])
        if not higher.beats(lower):
            return CHANCE
        for why, ours, theirs in self._doubts(ahead, behind) if self._doubts else ():
            if not self.on(ours).beats(self.on(theirs)):
                return f"may be due to {why}"
        return BEYOND_CHANCE

    def points(self, name: str, rival: str) -> float:
        """Between the figures as they are shown, so that a reader's subtraction agrees."""
        return float(self.figures[name].shown) - float(self.figures[rival].shown)


class Trial:
    """Every model under one threat."""

    def __init__(self, findings: Mapping[str, Finding]) -> None:
        self.findings, first = findings, next(iter(findings.values()))
        self.threat, self.lead, self.sample = first.threat, first.lead, first.sample
        self._runs = _attacked_alike(findings)
        leads = ((name, self._runs.get(name, one).lead) for name, one in findings.items())
        whys = ((name, findings[name].unfit or why_unfit(lead)) for name, lead in leads)
        self.unfit = [f"{name} {why}" for name, why in whys if why]
        self.is_filter = FALSE_ALARMS in first.beside
        clean = {name: one.clean for name, one in findings.items()}
        self.clean = Contest("Right on ordinary text", clean, self._errors)
        self.alarms = _false_alarms(findings)
        #: By what they are under. The threat's own headline comes first.
        self.attacked = dict(self._under_attack()) if self._runs and not self.unfit else {}
        led = [under for under, contest in self.attacked.items() if contest.leader]
        #: The one that the verdict quotes.
        self.deciding = next(iter(led or self.attacked), "")
        leader = self.attacked[self.deciding].leader if led else None
        each = (contest.figures for contest in self.attacked.values())
        self.is_disputed = leader is not None and any(
            own[leader].value < other.value for own in each for other in own.values()
        )
        self.winner = None if self.is_disputed else leader
        self.is_cut_off = any(f.value for c in self.attacked.values() for f in c.cut_off.values())

    def _errors(self, ahead: str, behind: str) -> Iterator[tuple[str, Marks, Marks]]:
        each = self.findings[behind].lead.each
        at_best = each["right"] + ((each["status"] == b"e") & (each["prediction"] < 0))
        yield f"errors of {behind}", self.findings[ahead].clean, at_best

    def _under_attack(self) -> Iterator[tuple[str, Contest]]:
        runs, first = self._runs.values(), next(iter(self._runs.values()))
        attacks = in_words(names_of(record)["attack"] for record in first.attacked)
        measures: list[tuple[str, list[int], str]] = [(self.threat, [], "")]
        few = [n for n in SWAP_BUDGETS if all(f"robust_within_{n}" in r.lead.metrics for r in runs)]
        # Under a low limit, all edits are few. Under `any`, the proofs are for its limit.
        differs = any(not np.array_equal(run.held(*few), run.held()) for run in runs)
        adds = (
            differs and most_edits(self.lead) > max(SWAP_BUDGETS) and self.lead.threat.name != ANY
        )
        # Most other attacks do not look for few edits, and that search may have been cut off.
        is_known = edits_shown(first.lead) or is_standard(first.lead)
        if adds and is_known and all(run.is_known_within(1) for run in runs):
            mean = f" The mean over limits of {in_words(map(str, few))} edits."
            under = f"{self.threat} with {few[0]} to {few[-1]} edits a text"
            measures.insert(0 if edits_shown(first.lead) else 1, (under, few, mean))
        for under, budgets, more in measures:
            held = {name: run.held(*budgets) for name, run in self._runs.items()}
            doubts, note = partial(self._doubts, budgets), f"Attack: {attacks}.{more}"
            contest = Contest(f"Right under {under}", held, doubts, note)
            contest.cut_off = {n: contest.on(run.open(*budgets)) for n, run in self._runs.items()}
            yield under, contest

    def _doubts(
        self, budgets: list[int], ahead: str, behind: str
    ) -> Iterator[tuple[str, Marks, Marks]]:
        ours, theirs = self._runs[ahead], self._runs[behind]
        floor, at_best = ours.floor(*budgets), theirs.held(*budgets, excused=b"e")
        yield f"searches on {ahead} that were cut off", floor, theirs.held(*budgets)
        yield f"errors of {behind}", floor, at_best
        under_all = Run(ours.records, self.findings[ahead].attacked).floor(*budgets)
        yield f"a weak attack, since another does more harm to {ahead}", under_all, at_best
        if self.lead.threat.name == ANY:
            proven = self.findings[ahead].proven()
            yield f"edits that no attack tried, since little is proven of {ahead}", proven, at_best


class Comparison:
    """Of the models whose figures mean something, under the threats that all of those have met."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self.models = [one for one in subjects if not all(f.unfit for f in one.findings)]
        each = [(one.name, finding) for one in self.models for finding in one.findings]
        tests = map(dict, grouped(each, lambda pair: pair[1].lead.spec.contest_key))
        self.trials: list[Trial] = []
        #: For each threat that only some have met, their findings.
        self.unshared: list[dict[str, Finding]] = []
        for findings in tests if len(self.models) > 1 else ():
            if len(findings) == len(self.models):
                self.trials.append(Trial(findings))
            else:
                self.unshared.append(findings)
        fit = [trial for trial in self.trials if not trial.unfit]
        alike = grouped(fit, lambda trial: trial.sample)
        #: With no attack the threat makes no difference, so the largest sample speaks for all.
        self.unattacked = [max(own, key=lambda one: len(one.clean.texts)) for own in alike]
        self.contests = [contest for trial in fit for contest in trial.attacked.values()]
        for trial in self.unattacked:
            for contest in filter(None, (trial.clean, trial.alarms)):
                contest.note = f"As in the test of {trial.threat}." if alike[1:] else ""
                self.contests.append(contest)


def _false_alarms(findings: Mapping[str, Finding]) -> Contest | None:
    marks = {name: own for name, one in findings.items() if (own := one.false_alarms()) is not None}
    if len(marks) < len(findings) or not set.intersection(*({*m.index} for m in marks.values())):
        return None
    return Contest(FALSE_ALARMS, marks)


def _attacked_alike(findings: Mapping[str, Finding]) -> dict[str, Run]:
    """Each model under every attack that all have met.

    One attack sets the sample: the standard one if possible, on the most examples.
    """

    def merit(records: Iterable[Record]) -> tuple[bool, bool, int]:
        own = list(records)
        return not any(map(why_unfit, own)), is_standard(own[0]), min(r.examples for r in own)

    def attack(record: Record) -> str:
        return f"{record.attack.name} {spelt(record.attack.settings)}" if record.attack else ""

    each = [(name, record) for name, one in findings.items() for record in one.attacked]
    each.sort(key=lambda pair: merit(pair[1:]))  # Of a model's records, a dict keeps the last.
    met = map(dict, grouped(each, lambda pair: attack(pair[1])))
    shared = [own for own in met if len(own) == len(findings)]
    shared.sort(key=lambda own: merit(own.values()), reverse=True)
    kept = [own for own in shared if merit(own.values())[2] >= merit(shared[0].values())[2]]
    return {name: Run([kept[0][name]], [own[name] for own in kept]) for name in findings if kept}
