"""What a scan found: one table, the worst threat, the defense to try, and one report."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from bench.core.files import users_path
from bench.reports.advice import advice_for, hides_a_query
from bench.reports.columns import UNKNOWN
from bench.reports.doubts import FALSE_ALARMS, FEWEST_EXAMPLES, OPEN, doubts_on
from bench.reports.notebook import Results
from bench.reports.results import print_example
from bench.reports.site.findings import Finding, Subject, subjects_of
from bench.reports.site.report import require_a_place_for_a_report, write_report
from bench.reports.standings import Figure
from bench.reports.table import Shown, Table, percent
from bench.reports.terminal import grid, plain
from bench.results.metrics import SWAP_BUDGETS, edits_shown
from bench.results.names import data_title, grouped, limits_of
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.results.texts import Texts
from bench.runner.scanning import Scanner, title_of
from bench.spec.flags import Flags

WIDTH, TITLE_WIDTH, EXAMPLES = 100, 23, 2
EDITS, SEARCH, NOT_TESTED = "1/2/3 edits", "Search", "not tested"
AT_MOST = "≤"
#: Warnings that the columns give already. Repeated for each threat, they would bury the others.
_IN_THE_TABLE = re.compile(r"example\(s\) are open: |search for fewer edits")
LEGEND = (
    "Percent of the examples that are right: with no attack, under attack (with its 95% interval), "
    "and proven so for that threat alone."
)
MEANINGS = {
    OPEN: "counted as robust, but the search was cut off.",
    AT_MOST: "more --max-time or --max-queries may lower it.",
    EDITS: "right if at most so many words may change.",
    UNKNOWN: "the search for fewer edits was cut off.",
    FALSE_ALARMS: "the other labels' examples that it flags.",
}


class Summary(NamedTuple):
    """All that is shown of a scan."""

    subject: Subject
    table: Table
    legend: str
    #: Each with the title of its threat.
    examples: list[tuple[str, Record, Outcome]]
    verdict: list[str]
    #: That tries the defense.
    command: str | None


class ScanResults(Results):
    """The records of a scan. They show as its table, verdict and advice."""

    def __init__(
        self, records: Sequence[Record], summary: Summary, untested: Mapping[str, str]
    ) -> None:
        super().__init__(records)
        #: By its title, why a threat has no record.
        self.untested, self._summary = dict(untested), summary

    def report(self, path: str | Path = "report.html") -> Path:
        """Write the scan's page, which also names the threats that were not tested."""
        return write_scans_report(self._summary, path)

    def _tables(self) -> list[Table]:
        return [self._summary.table]

    def _closing(self) -> list[str]:
        summary = self._summary
        to_try = [f"To try it: {summary.command}"] if summary.command else []
        return [summary.legend, *summary.verdict, *to_try]


def summary_of(
    scanner: Scanner, records: Sequence[Record], spelt: Callable[[Flags], str]
) -> Summary:
    """`spelt` gives a scan as its reader would type it."""
    (subject,) = subjects_of(records)
    by_title = {title_of(finding.lead.spec): finding for finding in subject.findings}
    findings = {title: by_title[title] for title in scanner.titles if title in by_title}
    gaps = [
        f"Not tested: {_listed([title for title, _ in own])}. {own[0][1]}"
        for own in grouped(scanner.untested.items(), lambda pair: pair[1])
    ]
    table = _table(subject, scanner.titles, findings, [*gaps, *_warnings(subject, findings)])
    worst, verdict = worst_of(findings, [*scanner.untested])
    command = None
    if worst:
        advice = advice_for([findings[title].lead for title in worst], scanner)
        verdict.append(" ".join(advice.sentences))
        if advice.flags and hides_a_query(advice.flags):
            verdict.append("Put back the query of your address: it may hold a secret.")
        command = spelt(advice.flags) if advice.flags else None
    figures = "".join(cell for row in table.rows for cell in row[1:])
    shown = {*table.headers, *(sign for sign in (AT_MOST, UNKNOWN) if sign in figures)}
    legend = " ".join([LEGEND, *(f"{h}: {means}" for h, means in MEANINGS.items() if h in shown)])
    subject = subject._replace(warnings=[*gaps, *subject.warnings])
    return Summary(subject, table, legend, _examples(findings, worst), verdict, command)


def _table(
    subject: Subject, titles: Sequence[str], findings: Mapping[str, Finding], notes: Sequence[str]
) -> Table:
    rows = [_row(findings[title]) if title in findings else {} for title in titles]
    headers = ["Clean", "Robust", OPEN, EDITS, "Certified", FALSE_ALARMS, SEARCH]
    headers = [header for header in headers if any(header in row for row in rows)]
    cells = [
        [title, *((row or {"Robust": NOT_TESTED}).get(header, "-") for header in headers)]
        for title, row in zip(titles, rows, strict=True)
    ]
    lead = next(iter(findings.values())).lead
    goal = (f"{flag.replace('-', ' ')} {value}" for flag, value in lead.spec.goal_flags().items())
    about = [f"{lead.examples:,} examples of {data_title(lead)}", *goal, *limits_of(lead)]
    return Table(f"{subject.name}: {', '.join(about)}", ["Threat", *headers], cells, notes)


def _row(finding: Finding) -> dict[str, str]:
    row: dict[str, str] = {name: finding.bracket[name] for name in ("Clean", OPEN, "Certified")}
    robust = percent(Figure(finding.held()).estimate)
    row |= {"Robust": AT_MOST + robust if finding.cut_off else robust, SEARCH: _search(finding)}
    if measured := edits_shown(finding.lead):
        row[EDITS] = "/".join(_within(finding, n) if n in measured else "-" for n in SWAP_BUDGETS)
    if FALSE_ALARMS in finding.beside:
        row[FALSE_ALARMS] = finding.bracket[FALSE_ALARMS]
    return row


def _within(finding: Finding, edits: int) -> str:
    if not finding.is_known_within(edits):
        return UNKNOWN
    share = Figure(finding.held(edits)).value
    return Shown(str(min(round(100 * share), 100 if share == 1 else 99)), share)


def _search(finding: Finding) -> str:
    """How far it got."""
    lead = finding.lead
    if finding.failed:
        return "errors"
    if not finding.open(0).any():
        return "whole"
    effort = lead.attack and lead.attack.settings.get("effort")
    return f"round {effort}" if effort else "cut off"


def _warnings(subject: Subject, findings: Mapping[str, Finding]) -> Iterator[str]:
    """Each once. One that is not on all threats names those that it is on."""
    yield from subject.warnings
    each = [(title, text) for title, one in findings.items() for text in doubts_on(one.lead)]
    each = [(title, text) for title, text in each if not _IN_THE_TABLE.search(text)]
    for own in grouped(each, lambda pair: pair[1]):
        titles, text = [title for title, _ in own], own[0][1]
        yield text if len(titles) == len(findings) else f"Under {_listed(titles)}: {text}"


def worst_of(
    findings: Mapping[str, Finding], untested: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The threats that changed the largest share of the right answers, and the verdict."""
    unfit = {title: why for title, one in findings.items() if (why := _why_no_verdict(one))}
    fit = {title: one for title, one in findings.items() if title not in unfit}
    doubts = []
    for own in grouped(unfit.items(), lambda pair: pair[1]):
        under = f" under {_listed([title for title, _ in own])}" if len(own) < len(findings) else ""
        doubts.append(f"No verdict{under}: the model {own[0][1]}.")
    if not fit:
        return [], [" ".join(doubts)]
    lost = {title: one.fooled() / one.right for title, one in fit.items()}
    most = max(lost.values())
    worst = [title for title in fit if most and lost[title] == most]
    others = {title: one for title, one in fit.items() if title not in worst}
    if worst:
        first = fit[worst[0]]
        head, each = ("threats", "each ") if len(worst) > 1 else ("threat", "")
        said = [
            f"Worst {head}: {_listed(worst)}, which {each}changed {first.fooled():,} of the "
            f"{first.right:,} right answers."
        ]
        held = Figure(first.held())
        if near := [
            t for t, one in others.items() if lost[t] and not Figure(one.held()).beats(held)
        ]:
            said.append(f"The gap to {_listed(near)} is within chance.")
    else:
        said = [f"No right answer was changed by {_listed([*fit], 'or')}."]
        said.append("That says nothing of any other threat.")
    may_be = "may be worse" if worst else "may yet fool it"
    unsettled = [t for t, f in others.items() if (f.fooled() + f.cut_off) / f.right > most]
    if unsettled:
        said.append(f"The search was cut off under {_listed(unsettled)}, which {may_be}.")
    if failed := [title for title, one in fit.items() if one.failed]:
        said.append(f"Under {_listed(failed)}, some examples ended in an error, and count as lost.")
    if untested:
        said.append(f"Not tested, and so {may_be}: {_listed(untested)}.")
    return worst, [" ".join([*said, *doubts])]


def _why_no_verdict(finding: Finding) -> str | None:
    if finding.unfit or finding.right >= FEWEST_EXAMPLES:
        return finding.unfit
    return f"is right on only {finding.right} example(s), which is too few to conclude"


def _examples(
    findings: Mapping[str, Finding], worst: Sequence[str]
) -> list[tuple[str, Record, Outcome]]:
    """The plainest success of each of the threats that fooled most."""
    ranked = sorted(findings, key=lambda title: (title not in worst, -findings[title].fooled()))
    found = []
    for title in ranked:
        record = findings[title].lead
        if fooled := [outcome for outcome in record.outcomes if outcome.swaps]:
            plainest = min(fooled, key=lambda o: (len(o.swaps), len(o.adversarial or "")))
            found.append((title, record, plainest))
    return found[:EXAMPLES]


def _listed(names: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def report_path(given: str | Path | None) -> Path:
    """Checked, so that no scan is run for nothing. Left out, it is a name that no file has."""
    free = (Path(f"scan{f'-{n}' if n > 1 else ''}.html") for n in count(1))
    path = next(one for one in free if not lexists(one)) if given is None else users_path(given)
    require_a_place_for_a_report(path)
    return path


def write_scans_report(summary: Summary, given: str | Path | None) -> Path:
    return write_report([summary.subject], Texts(), report_path(given))


def print_scan(console: Console, summary: Summary, report: Path | None) -> None:
    console.width, table = min(console.width, WIDTH), summary.table
    console.print("", plain(table.title, "bold"), sep="\n")
    shown = grid(table.headers, table.rows)
    shown.columns[0].max_width = TITLE_WIDTH
    if FALSE_ALARMS in table.headers:  # On two lines.
        shown.columns[table.headers.index(FALSE_ALARMS)].max_width = len("alarms")
    console.print(shown, plain(summary.legend, "dim"))
    for note in table.notes:
        console.print(plain(f"Note: {note}", "yellow"))
    for title, record, outcome in summary.examples:
        console.print("", plain(f"{title} (record {record.id})", "bold"), sep="\n")
        print_example(console, record, outcome)
    console.print()
    if report:
        console.print(plain(f"A page to send: {report}"), soft_wrap=True)
    for paragraph, style in zip(summary.verdict, ("bold", "", ""), strict=False):
        console.print(plain(paragraph, style))
    if summary.command:
        console.print(plain("To try it:"), plain(f"  {summary.command}"), sep="\n", soft_wrap=True)
