"""Two models side by side: the figures on what both have met, and the verdict that they bear."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from bench.reports.builder import cell_beside
from bench.reports.doubts import FALSE_ALARMS, OPEN, headers_beside, why_unfit
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.verdicts import threat_words
from bench.reports.standings import Figure, Marks, Run, beating
from bench.reports.table import Table, as_cells, percent
from bench.results.metrics import SWAP_BUDGETS, edits_shown
from bench.results.names import grouped, is_standard, names_of, spelt
from bench.results.record import Record

Pair = tuple[Finding, Finding]


class Contest:
    """One measure of both models, on the examples that both have."""

    def __init__(self, measure: str, opening: str, marks: Sequence[Marks]) -> None:
        #: Its name in the table, and how a sentence on it starts.
        self.measure, self.opening = measure, opening
        self.examples = marks[0].index.intersection(marks[1].index)
        self.figures = [self.on(own) for own in marks]
        #: Which of the two is ahead beyond chance, and why such a gap may have no leader.
        self.leader, self.doubt = next((ahead for ahead, _ in beating(self.figures)), None), ""
        #: Under attack: the part of each figure that is open.
        self.open: list[Figure] = []

    def on(self, marks: Marks) -> Figure:
        return Figure(marks[self.examples])

    def doubt_unless(self, leads: Mapping[str, tuple[Marks, Marks]]) -> None:
        """For each doubt, the leader's marks and the other's, if it went against the leader."""
        each = (
            why for why, (one, other) in leads.items() if not self.on(one).beats(self.on(other))
        )
        if doubt := next(each, None):
            self.leader, self.doubt = None, doubt

    def told(self, names: Sequence[str], verb: str) -> str:
        shown = [f"{percent(figure.estimate, False)}%" for figure in self.figures]
        on_these = f"on the same {len(self.examples):,} examples"
        if (ahead := self.leader) is not None:
            gap = f"{shown[ahead]} against {shown[1 - ahead]} {on_these}"
            return f"{self.opening}: {names[ahead]} {verb}, with {gap}. That is beyond chance."
        gap = f"{shown[0]} for {names[0]} against {shown[1]} for {names[1]}, {on_these}"
        if self.doubt:
            return f"{self.opening}: no verdict. {gap}, rests on {self.doubt}."
        return f"{self.opening}: no clear difference. {gap}, could be chance."

    def rows(self, says_open: bool) -> Iterator[list[str]]:
        for name, figures in {
            self.measure: self.figures,
            "Open, of that": says_open and self.open,
        }.items():
            if figures:
                yield [
                    name,
                    str(len(self.examples)),
                    *(percent(f.estimate, False) for f in figures),
                ]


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
    contests, beside = [clean, *attacked], headers_beside(finding.lead for finding in pair)
    # A filter catches more by flagging more, so that alone does not make it better.
    is_unchecked = FALSE_ALARMS in beside and alarms is None

    def is_disputed(contest: Contest) -> bool:
        if (ahead := contest.leader) is None:
            return False
        rivals = [] if contest is clean else attacked
        is_behind = any(one.figures[ahead].value < one.figures[1 - ahead].value for one in rivals)
        return is_behind or (alarms is not None and alarms.leader == 1 - ahead)

    said = [
        contest.told(names, "is ahead" if is_unchecked or is_disputed(contest) else "is better")
        for contest in contests
    ]
    if not runs:
        said.append(f"{under}: they have met no attack in common, so there is no verdict.")
    rows = [row for one in (*contests, alarms) if one for row in one.rows(OPEN in beside)]
    if alarms:
        said.append(alarms.told(names, "raises fewer"))
    elif is_unchecked:
        said.append(
            f"{under}: false alarms were not measured on both, so neither is called better."
        )
        rows.append(
            [FALSE_ALARMS, "-", *(cell_beside(FALSE_ALARMS, f.bracket[FALSE_ALARMS]) for f in pair)]
        )
    if any(map(is_disputed, contests)) or {0, 1} <= {contest.leader for contest in contests}:
        said.append(f"{under}, the measures disagree: neither model is ahead on all of them.")
    return said, Table(pair[0].title, as_cells(["Measure", "N", *names], rows), [])


def _clean(names: Sequence[str], pair: Pair) -> Contest:
    lead = pair[0].lead
    source = lead.goal and lead.goal.source_label
    data = f"the examples of {source} in {lead.dataset.name}" if source else lead.dataset.name
    contest = Contest("Clean", f"With no attack, on {data}", [finding.clean for finding in pair])
    if (ahead := contest.leader) is not None:
        other, each = pair[1 - ahead], pair[1 - ahead].lead.each
        at_best = other.clean + ((each["status"] == b"e") & (each["prediction"] < 0))
        contest.doubt_unless({f"errors of {names[1 - ahead]}": (pair[ahead].clean, at_best)})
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
        contest.open = [contest.on(run.open_part(*budgets)) for run in runs]
        if (ahead := contest.leader) is not None:
            ours, theirs, other = runs[ahead].floor(*budgets), runs[1 - ahead], names[1 - ahead]
            at_best = theirs.held(*budgets, excused=b"e")
            under_all = Run(runs[ahead].records, pair[ahead].attacked).floor(*budgets)
            unshared = f"examples that {names[ahead]} lost to attacks that only it has met"
            leads = {
                f"open examples of {names[ahead]}": (ours, theirs.held(*budgets)),
                f"errors of {other}": (ours, at_best),
                unshared: (under_all, at_best),
            }
            contest.doubt_unless(leads)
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
