"""What a scan found: one table, the worst threat, the defense to try, and one report."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from bench.core.files import users_path
from bench.reports.advice import advice_for, hides_a_query
from bench.reports.columns import UNKNOWN
from bench.reports.doubts import FALSE_ALARMS, OPEN
from bench.reports.notebook import Results
from bench.reports.results import print_example
from bench.reports.site.caveats import warnings_on
from bench.reports.site.findings import Finding, Subject, subjects_of
from bench.reports.site.report import Scan, require_a_place_for_a_report, write_report
from bench.reports.site.verdicts import opening_of, worst_of
from bench.reports.site.wording import THREATS, in_words, threats_in
from bench.reports.standings import Figure
from bench.reports.table import Shown, Table, percent
from bench.reports.terminal import grid, plain
from bench.results.board import Board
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
    ending: Scan
    board: Board

    @property
    def verdict(self) -> list[str]:
        """In paragraphs: the page's opening, and the advice."""
        opening = opening_of([self.subject], self.ending.untested)
        said = (opening.headline, " ".join(opening.figures), opening.untested, self.ending.advice)
        return list(filter(None, said))

    @property
    def command(self) -> str:
        return self.ending.command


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
        f"No result for {in_words(title for title, _ in own)}. {own[0][1]}"
        for own in grouped(scanner.untested.items(), lambda pair: pair[1])
    ]
    subject = subject._replace(findings=[*findings.values()], warnings=[*gaps, *subject.warnings])
    table = _table(subject, scanner.titles, findings)
    figures = "".join(cell for row in table.rows for cell in row[1:])
    shown = {*table.headers, *(sign for sign in (AT_MOST, UNKNOWN) if sign in figures)}
    legend = " ".join([LEGEND, *(f"{h}: {means}" for h, means in MEANINGS.items() if h in shown)])
    # The opening names a threat that has no record at all, but cannot know of a second table.
    parts = (title.removesuffix(")").partition(" (") for title in scanner.untested)
    met, advice, command = threats_in(records), list[str](), ""
    untested = [f"{THREATS[name]} ({swaps} table)" for name, _, swaps in parts if name in met]
    if worst := worst_of(subject.findings):
        advice, flags = advice_for([finding.lead for finding in worst], scanner)
        command = spelt(flags) if flags else ""
        if flags and hides_a_query(flags):
            advice.append("Put back the query of your address: it may hold a secret.")
    ending, board = Scan(untested, " ".join(advice), command), Board(scanner.flags.board)
    return Summary(subject, table, legend, _examples(findings), ending, board)


def _table(subject: Subject, titles: Sequence[str], findings: Mapping[str, Finding]) -> Table:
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
    title = f"{subject.name}: {', '.join(about)}"
    return Table(title, ["Threat", *headers], cells, warnings_on([subject]))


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


def _examples(findings: Mapping[str, Finding]) -> list[tuple[str, Record, Outcome]]:
    """The plainest success of each of the threats that fooled most."""
    ranked = sorted(findings, key=lambda title: -findings[title].fooled())
    found = []
    for title in ranked:
        record = findings[title].lead
        if fooled := [outcome for outcome in record.outcomes if outcome.swaps]:
            plainest = min(fooled, key=lambda o: (len(o.swaps), len(o.adversarial or "")))
            found.append((title, record, plainest))
    return found[:EXAMPLES]


def report_path(given: str | Path | None) -> Path:
    """Checked, so that no scan is run for nothing. Left out, it is a name that no file has."""
    free = (Path(f"scan{f'-{n}' if n > 1 else ''}.html") for n in count(1))
    path = next(one for one in free if not lexists(one)) if given is None else users_path(given)
    require_a_place_for_a_report(path)
    return path


def write_scans_report(summary: Summary, given: str | Path | None) -> Path:
    path = report_path(given)
    return write_report([summary.subject], Texts(), path, summary.board, summary.ending)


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
    headline, *rest = summary.verdict
    console.print(plain(headline, "bold"), *map(plain, rest), sep="\n")
    if summary.command:
        console.print(plain("To try it:"), plain(f"  {summary.command}"), sep="\n", soft_wrap=True)
