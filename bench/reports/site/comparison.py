"""Two models side by side: the figures on what both have met, and the verdict that they bear."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import pandas as pd

from bench.reports.doubts import FALSE_ALARMS, OPEN, headers_beside, why_unfit
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.verdicts import threat_words
from bench.reports.standings import Figure, Marks, Run, beating
from bench.reports.table import Table
from bench.results.metrics import SWAP_BUDGETS, edits_shown
from bench.results.names import grouped, is_standard, names_of, spelt
from bench.results.record import Record

Pair = tuple[Finding, Finding]


class Contest:
    """One measure of both models, on the examples that both have."""

    def __init__(self, measure: str, opening: str, marks: Sequence[Any]) -> None:
        """`measure` is its name in the table, and `opening` starts a sentence on it."""
        self.examples = pd.Series(marks[0]).index.intersection(pd.Series(marks[1]).index)
        self.opening, self.figures = opening, list(map(self.on, marks))
        self.rows = [self.row(measure, marks)]
        #: Which of the two is ahead beyond chance, and why such a gap may have no leader.
        self.leader, self.doubt = next((ahead for ahead, _ in beating(self.figures)), None), ""

    def on(self, marks: Marks) -> Figure:
        return Figure(pd.Series(marks)[self.examples])

    def row(self, name: str, marks: Sequence[Marks]) -> list[str]:
        return [name, str(len(self.examples)), *(self.on(own).shown for own in marks)]

    def doubt_unless(self, why: str, leader: Marks, other: Marks) -> None:
        """The gap must hold with these marks, in which that doubt went against the leader."""
        if not (self.doubt or self.on(leader).beats(self.on(other))):
            self.leader, self.doubt = None, why

    def told(self, names: Sequence[str], verb: str) -> str:
        shown = [f"{figure.shown}%" for figure in self.figures]
        on_these = f"on the same {len(self.examples):,} examples"
        if (ahead := self.leader) is not None:
            gap = f"{shown[ahead]} against {shown[1 - ahead]} {on_these}"
            return f"{self.opening}: {names[ahead]} {verb}, with {gap}. That is beyond chance."
        gap = f"{shown[0]} for {names[0]} against {shown[1]} for {names[1]}, {on_these}"
        if self.doubt:
            return f"{self.opening}: no verdict. {gap}, rests on {self.doubt}."
        return f"{self.opening}: no clear difference. {gap}, could be chance."


def shared_findings(one: Subject, other: Subject) -> list[Pair]:
    pairs = product(one.findings, other.findings)
    return [(a, b) for a, b in pairs if a.lead.spec.contest_key == b.lead.spec.contest_key]


def comparison(one: Subject, other: Subject) -> tuple[list[str], list[Table]]:
    """The verdict's sentences, and the tables that hold their figures."""
    if not (pairs := shared_findings(one, other)):
        tests = ("; ".join(finding.title for finding in each.findings) for each in (one, other))
        apart = "They cannot be compared. One was measured on {}, and the other on {}."
        return [apart.format(*tests)], []
    each = [_compared((one.name, other.name), pair) for pair in pairs]
    said = [sentence for sentences, _ in each for sentence in sentences]
    said += [
        f"Not compared: only {subject.name} was measured on {finding.title}."
        for subject, shared in zip((one, other), zip(*pairs, strict=True), strict=True)
        for finding in subject.findings
        if finding not in shared
    ]
    return list(dict.fromkeys(said)), [table for _, table in each if table]


def _compared(names: Sequence[str], pair: Pair) -> tuple[list[str], Table | None]:
    under, runs = f"Under {threat_words(pair[0].lead)}", _attacked_alike(*pair)
    reasons = [
        f"{name} {why}"
        for name, finding, run in zip(names, pair, runs or pair, strict=True)
        if (why := finding.unfit or why_unfit(run.lead))
    ]
    if reasons:
        return [f"{under}: no comparison, because {', and '.join(reasons)}."], None

    clean, alarms = _clean(names, pair), _false_alarms(pair, under)
    attacked = list(_under_attack(names, pair, runs, under)) if runs else []
    contests = [clean, *attacked]
    # A filter catches more by flagging more, so that alone does not make it better.
    is_unchecked = FALSE_ALARMS in pair[0].beside and alarms is None

    def is_disputed(contest: Contest) -> bool:
        if (ahead := contest.leader) is None:
            return False
        rivals = [] if contest is clean else attacked
        is_behind = any(one.figures[ahead].value < one.figures[1 - ahead].value for one in rivals)
        return is_behind or (alarms is not None and alarms.leader == 1 - ahead)

    verbs = ("is ahead" if is_unchecked or is_disputed(one) else "is better" for one in contests)
    said = [contest.told(names, verb) for contest, verb in zip(contests, verbs, strict=True)]
    if not runs:
        said.append(f"{under}: they have met no attack in common, so there is no verdict.")
    rows = [row for one in (*contests, alarms) if one for row in one.rows]
    if alarms:
        said.append(alarms.told(names, "raises fewer"))
    elif is_unchecked:
        why = "false alarms were not measured on both, so neither is called better"
        said.append(f"{under}: {why}.")
        rows.append([FALSE_ALARMS, "-", *(finding.bracket[FALSE_ALARMS] for finding in pair)])
    if any(map(is_disputed, contests)) or {0, 1} <= {contest.leader for contest in contests}:
        said.append(f"{under}, the measures disagree: neither model is ahead on all of them.")
    return said, Table(pair[0].title, ["Measure", "N", *names], rows)


def _clean(names: Sequence[str], pair: Pair) -> Contest:
    lead = pair[0].lead
    source = lead.goal and lead.goal.source_label
    data = f"the examples of {source} in {lead.dataset.name}" if source else lead.dataset.name
    contest = Contest("Clean", f"With no attack, on {data}", [finding.clean for finding in pair])
    if (ahead := contest.leader) is not None:
        other, each = pair[1 - ahead], pair[1 - ahead].lead.each
        at_best = other.clean + ((each["status"] == b"e") & (each["prediction"] < 0))
        contest.doubt_unless(f"errors of {names[1 - ahead]}", pair[ahead].clean, at_best)
    return contest


def _under_attack(
    names: Sequence[str], pair: Pair, runs: Sequence[Run], under: str
) -> Iterator[Contest]:
    """With any number of edits and with few, the threat's headline first."""
    lead, attacks = runs[0].lead, (names_of(record)["attack"] for record in runs[0].attacked)
    by = f"by {' and '.join(dict.fromkeys(attacks))}"
    measures: list[tuple[str, str, list[int]]] = [(f"Robust, {by}", f"{under}, {by}", [])]
    few = [n for n in SWAP_BUDGETS if all(f"robust_within_{n}" in r.lead.metrics for r in runs)]
    # Most other attacks do not look for few edits.
    if few and (edits_shown(lead) or is_standard(lead)):
        within = f"within {', '.join(map(str, few))} edit(s)"
        measure = (f"Mean {within}, {by}", f"{under}, {by}, as the mean {within}", few)
        measures.insert(0 if edits_shown(lead) else 1, measure)
    for name, opening, budgets in measures:
        contest = Contest(name, opening, [run.held(*budgets) for run in runs])
        if OPEN in headers_beside(finding.lead for finding in pair):
            contest.rows.append(contest.row("Open, of that", [run.open(*budgets) for run in runs]))
        if (ahead := contest.leader) is not None:
            ours, theirs, other = runs[ahead].floor(*budgets), runs[1 - ahead], names[1 - ahead]
            at_best = theirs.held(*budgets, excused=b"e")
            under_all = Run(runs[ahead].records, pair[ahead].attacked).floor(*budgets)
            unshared = f"examples that {names[ahead]} lost to attacks that only it has met"
            contest.doubt_unless(f"open examples of {names[ahead]}", ours, theirs.held(*budgets))
            contest.doubt_unless(f"errors of {other}", ours, at_best)
            contest.doubt_unless(unshared, under_all, at_best)
        yield contest


def _false_alarms(pair: Pair, under: str) -> Contest | None:
    ours, theirs = (finding.false_alarms() for finding in pair)
    if ours is None or theirs is None or not ours.index.isin(theirs.index).any():
        return None
    contest = Contest(FALSE_ALARMS, f"{under}, on false alarms", [ours, theirs])
    contest.leader = None if contest.leader is None else 1 - contest.leader  # Fewer are better.
    return contest


def _attacked_alike(one: Finding, other: Finding) -> list[Run]:
    """Each model under every attack that both have met.

    One attack sets the sample: the standard one if possible, on the most examples.
    """

    def merit(pair: tuple[Record, Record]) -> tuple[bool, bool, int]:
        return not any(map(why_unfit, pair)), is_standard(pair[0]), min(r.examples for r in pair)

    def attack(record: Record) -> str:
        return f"{record.attack.name} {spelt(record.attack.settings)}" if record.attack else ""

    pairs = product(reversed(one.attacked), reversed(other.attacked))
    alike = grouped((p for p in pairs if attack(p[0]) == attack(p[1])), lambda p: attack(p[0]))
    best = sorted((max(own, key=merit) for own in alike), key=merit, reverse=True)
    sides = zip(*(pair for pair in best if merit(pair)[2] >= merit(best[0])[2]), strict=True)
    return [Run(records[:1], records) for records in sides]
