"""Two models side by side: the figures on what both have met, and the verdict that they bear."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from bench.records.metrics import SWAP_BUDGETS, edits_shown, holds_within
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.reports.doubts.beside import FALSE_ALARMS, OPEN, cell_beside, headers_beside
from bench.reports.doubts.unfit import why_unfit
from bench.reports.groups import arena, grouped, spelt
from bench.reports.site.findings import Finding, Subject, on, open_part
from bench.reports.site.verdicts import threat_words
from bench.reports.standings import Figure, Marks, surely_held
from bench.reports.table import Table, percent

Pair = tuple[Finding, Finding]
ANY_EDITS = (sys.maxsize,)
SIDES = ((0, 1), (1, 0))


@dataclass(frozen=True)
class Contest:
    """One measure of both models, on the same examples."""

    #: Its name in the table, and how a sentence on it starts.
    measure: str
    opening: str
    figures: Sequence[Figure]
    #: Which of the two is ahead beyond chance.
    leader: int | None
    #: Why a gap that is beyond chance has no leader.
    doubt: str = ""
    #: Under attack: the figures with open examples lost.
    floors: Sequence[Figure] = ()

    def told(self, names: Sequence[str], verb: str) -> str:
        shown = [f"{percent(figure.estimate, False)}%" for figure in self.figures]
        on_these = f"on the same {len(self.figures[0].by_example):,} examples"
        if self.leader is not None:
            gap = f"{shown[self.leader]} against {shown[1 - self.leader]} {on_these}"
            return (
                f"{self.opening}: {names[self.leader]} {verb}, with {gap}. That is beyond chance."
            )
        gap = f"{shown[0]} for {names[0]} against {shown[1]} for {names[1]}, {on_these}"
        if self.doubt:
            return f"{self.opening}: no verdict. {gap}, rests on {self.doubt}."
        return f"{self.opening}: no clear difference. {gap}, could be chance."

    def rows(self, says_open: bool) -> Iterator[list[str]]:
        size = str(len(self.figures[0].by_example))
        yield [self.measure, size, *(percent(one.estimate, False) for one in self.figures)]
        if says_open and self.floors:
            shares = map(open_part, self.figures, self.floors)
            yield ["Open, of that", size, *(percent(share, False) for share in shares)]

    def is_against(self, leader: int | None) -> bool:
        """Whether its figures, as they are shown, put that model behind."""
        values = [figure.estimate.value for figure in self.figures]
        return leader is not None and values[leader] < values[1 - leader]


def shared_findings(one: Subject, other: Subject) -> list[Pair]:
    pairs = product(one.findings, other.findings)
    return [pair for pair in pairs if arena(pair[0].lead) == arena(pair[1].lead)]


def comparison(one: Subject, other: Subject) -> tuple[list[str], list[Table]]:
    """The verdict's sentences, and the tables that hold their figures."""
    if not (pairs := shared_findings(one, other)):
        tests = ("; ".join(finding.title for finding in each.findings) for each in (one, other))
        apart = "They cannot be compared. One was measured on {}, and the other on {}."
        return [apart.format(*tests)], []
    said, tables = [], []
    for pair in pairs:
        sentences, table = _compared((one.name, other.name), pair)
        said += sentences
        tables += [table] if table else []
    for side, subject in enumerate((one, other)):
        shared = {pair[side].title for pair in pairs}
        said += [
            f"Not compared: only {subject.name} was measured on {finding.title}."
            for finding in subject.findings
            if finding.title not in shared
        ]
    return list(dict.fromkeys(said)), tables


def _compared(names: Sequence[str], pair: Pair) -> tuple[list[str], Table | None]:
    lead, alike = pair[0].lead, _attacked_alike(*pair)
    under, sides = f"Under {threat_words(lead)}", list(zip(*alike, strict=True))
    judged = [
        [finding.lead, *(alike[0][side : side + 1] if alike else ())]
        for side, finding in enumerate(pair)
    ]
    reasons = {
        f"{name} {why}": None
        for name, records in zip(names, judged, strict=True)
        if (why := next(filter(None, map(why_unfit, records)), None))
    }
    if reasons:
        return [f"{under}: no comparison, because {', and '.join(reasons)}."], None

    clean = _clean(names, pair)
    attacked = list(_under_attack(names, pair, sides, under)) if alike else []
    contests, beside = [clean, *attacked], headers_beside(finding.lead for finding in pair)
    alarms = _false_alarms(pair, under)
    # A filter catches more by flagging more, so that alone does not make it better.
    is_unchecked = FALSE_ALARMS in beside and alarms is None

    def is_disputed(contest: Contest) -> bool:
        is_outweighed = alarms is not None and {alarms.leader, contest.leader} == {0, 1}
        rivals = [] if contest is clean else attacked
        return is_outweighed or any(other.is_against(contest.leader) for other in rivals)

    said = [
        contest.told(names, "is ahead" if is_unchecked or is_disputed(contest) else "is better")
        for contest in contests
    ]
    if not alike:
        said.append(f"{under}: they have met no attack in common, so there is no verdict.")
    rows = [row for contest in contests for row in contest.rows(says_open=OPEN in beside)]
    if alarms:
        said.append(alarms.told(names, "raises fewer"))
        rows += alarms.rows(says_open=False)
    elif is_unchecked:
        said.append(
            f"{under}: false alarms were not measured on both, so neither is called better."
        )
        cells = (cell_beside(FALSE_ALARMS, finding.bracket[FALSE_ALARMS]) for finding in pair)
        rows.append([FALSE_ALARMS, "-", *cells])
    if any(map(is_disputed, contests)) or {0, 1} <= {contest.leader for contest in contests}:
        said.append(f"{under}, the measures disagree: neither model is ahead on all of them.")
    return said, Table(pair[0].title, ["Measure", "N", *names], rows)


def _clean(names: Sequence[str], pair: Pair) -> Contest:
    lead, marks = pair[0].lead, [finding.run.clean() for finding in pair]
    rows = [row for row in marks[0] if row in marks[1]]
    figures = [on(rows, own) for own in marks]
    source = lead.goal and lead.goal.source_label
    data = f"the examples of {source} in {lead.dataset.name}" if source else lead.dataset.name
    named = ("Clean", f"With no attack, on {data}", figures)
    for ahead, behind in SIDES:
        if figures[ahead].beats(figures[behind]):
            each = pair[behind].lead.outcomes
            at_best = {
                o.row: marks[behind][o.row] or (bool(o.error) and not o.prediction) for o in each
            }
            if not figures[ahead].beats(on(rows, at_best)):
                return Contest(*named, None, f"errors of {names[behind]}")
            return Contest(*named, ahead)
    return Contest(*named, None)


def _under_attack(
    names: Sequence[str], pair: Pair, sides: Sequence[Sequence[Record]], under: str
) -> Iterator[Contest]:
    """With any number of edits and with few, the threat's headline first."""
    best = [records[0] for records in sides]
    in_both = {outcome.row for outcome in best[1].outcomes}
    rows = [outcome.row for outcome in best[0].outcomes if outcome.row in in_both]
    by = f"by {' and '.join(dict.fromkeys(r.attack.name for r in sides[0] if r.attack))}"
    measures: list[tuple[str, str, Sequence[int]]] = [
        (f"Robust, {by}", f"{under}, {by}", ANY_EDITS)
    ]
    few = [n for n in SWAP_BUDGETS if all(f"robust_within_{n}" in r.metrics for r in best)]
    # Most other attacks do not look for few edits.
    if few and (edits_shown(best[0]) or (best[0].attack and best[0].attack.standard)):
        within = f"within {', '.join(map(str, few))} edit(s)"
        measure = (f"Mean {within}, {by}", f"{under}, {by}, as the mean {within}", few)
        measures.insert(0 if edits_shown(best[0]) else 1, measure)
    for name, opening, budgets in measures:
        figures = [_held(records, rows, budgets) for records in sides]
        floors = [_surely_held(records, rows, budgets) for records in sides]
        leader, doubt = None, ""
        for ahead, behind in SIDES:
            if figures[ahead].beats(figures[behind]):
                sure = floors[ahead]
                at_best = _held(sides[behind], rows, budgets, _holds_or_fails)
                doubts = {
                    f"open examples of {names[ahead]}": (sure, figures[behind]),
                    f"errors of {names[behind]}": (sure, at_best),
                    f"examples that {names[ahead]} lost to attacks that only it has met": (
                        _surely_held(pair[ahead].attacked, rows, budgets),
                        at_best,
                    ),
                }
                doubt = next((why for why, (a, b) in doubts.items() if not a.beats(b)), "")
                leader = None if doubt else ahead
        yield Contest(name, opening, figures, leader, doubt, floors)


def _false_alarms(pair: Pair, under: str) -> Contest | None:
    ours, theirs = (finding.run.false_alarms() for finding in pair)
    if not (ours and theirs and (rows := [row for row in ours if row in theirs])):
        return None
    figures = [on(rows, own) for own in (ours, theirs)]
    leader = next((fewer for fewer, more in SIDES if figures[more].beats(figures[fewer])), None)
    return Contest(FALSE_ALARMS, f"{under}, on false alarms", figures, leader)


def _attacked_alike(one: Finding, other: Finding) -> list[tuple[Record, Record]]:
    """A record of each under every attack that both have met.

    The first pair sets the sample: the standard attack if possible, on the most examples.
    """

    def merit(pair: tuple[Record, Record]) -> tuple[bool, bool, int]:
        is_standard = bool(pair[0].attack and pair[0].attack.standard)
        return not any(map(why_unfit, pair)), is_standard, min(r.examples for r in pair)

    pairs = product(reversed(one.attacked), reversed(other.attacked))
    alike = [pair for pair in pairs if _attack_of(pair[0]) == _attack_of(pair[1])]
    best = [max(own, key=merit) for own in grouped(alike, lambda pair: _attack_of(pair[0]))]
    best.sort(key=merit, reverse=True)
    return [pair for pair in best if merit(pair)[2] >= merit(best[0])[2]]


def _attack_of(record: Record) -> str:
    assert record.attack
    return f"{record.attack.name} {spelt(record.attack.settings)}"


def _holds_or_fails(outcome: Outcome, edits: int) -> bool:
    return outcome.status == "error" or holds_within(outcome, edits)


def _held(
    records: Sequence[Record],
    rows: Sequence[int],
    budgets: Sequence[int],
    holds: Callable[[Outcome, int], bool] = holds_within,
) -> Figure:
    """Against all of their attacks, as the mean over these numbers of edits."""
    lost = [{o.row for r in records for o in r.outcomes if not holds(o, n)} for n in budgets]
    marks: Marks = {row: fmean(row not in own for own in lost) for row in rows}
    return Figure([marks])


def _surely_held(records: Sequence[Record], rows: Sequence[int], budgets: Sequence[int]) -> Figure:
    return Figure([Figure([surely_held(records, rows, n) for n in budgets]).by_example])
