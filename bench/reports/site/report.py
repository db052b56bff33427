"""Writes a report: one file that needs no other."""

import shlex
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically
from bench.core.progress import notice
from bench.reports.doubts import headers_beside
from bench.reports.results import COMMON_SWAPS, alarms_by_length
from bench.reports.site import caveats, verdicts
from bench.reports.site.comparison import Comparison
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.rendering import is_withheld, plainest, rendered
from bench.reports.site.wording import in_words
from bench.reports.swaps import weak_words
from bench.results.board import Board
from bench.results.names import data_title, grouped
from bench.results.texts import Texts

EXAMPLES = 8
#: Beside the most used words, so many of those that fool most by themselves.
STRONGEST_WORDS = 5
#: In the head of every report, so that no other file is ever replaced.
MARK = b'<meta name="generator" content="bench report">'


class Scan(NamedTuple):
    """What a scan knows beyond its records."""

    untested: Sequence[str]
    advice: str
    #: That tries the advice.
    command: str


def require_a_place_for_a_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--output must name an HTML file, such as report.html, and not {path}.")
    require_writable(path.parent, "report", "Name another file with --output.")
    if path.exists() and MARK not in path.read_bytes():
        raise InputError(f"{path} is not an earlier report. Name another file with --output.")


def write_report(
    subjects: Sequence[Subject],
    texts: Texts,
    path: Path,
    board: Board | None = None,
    scan: Scan | None = None,
) -> Path:
    """`board` has the records, unless they are only in memory."""
    require_a_place_for_a_report(path)
    findings = [finding for subject in subjects for finding in subject.findings]
    script = rendered("copy.js")
    page = rendered(
        "report.html",
        models=subjects,
        names=in_words(subject.name for subject in subjects),
        data=in_words(data_title(finding.lead) for finding in findings),
        opening=verdicts.opening_of(subjects, scan.untested if scan else ()),
        scan=scan,
        contests=Comparison(subjects).contests,
        beside=headers_beside(record for one in findings for record in one.sources),
        warnings=caveats.warnings_on(subjects),
        limits=caveats.limits_on(subjects),
        next_command=caveats.next_command,
        sections={finding: _section(finding, texts, board) for finding in findings},
        version=version("robust-text-bench"),
        script=script.decode(),
        script_hash=b64encode(sha256(script).digest()).decode(),
    )
    write_atomically(path, page)
    if any(f.lead.dataset.source != "plugin" for f in findings):
        notice("The report quotes texts of your own data. Read it before you send it.")
    elif any(is_withheld(finding.lead) for finding in findings):
        notice("The report quotes texts that may hold personal data. Read it before you send it.")
    return path


def _section(finding: Finding, texts: Texts, board: Board | None) -> dict[str, Any]:
    records = finding.sources
    fooled = (o for r in finding.attacked for o in r.outcomes[: finding.lead.examples] if o.swaps)
    shortest = [min(own, key=lambda o: len(o.swaps)) for own in grouped(fooled, lambda o: o.row)]
    examples, words = plainest(records, shortest, texts, EXAMPLES), weak_words(shortest)
    if any(outcome.text is None for _, outcome in examples):
        data, remedy = finding.lead.dataset, "For a file that has moved, give --dataset."
        if data.source == "memory":
            remedy = "Save it as a file for --dataset, or call `report` on the results in Python."
        notice(f"{data.name} is not at hand, so examples lack their texts. {remedy}")
    strongest = sorted((one for one in words if one.alone), key=lambda one: -one.alone)
    shown = {*words[:COMMON_SWAPS], *strongest[:STRONGEST_WORDS]}
    moved = f" --dataset {shlex.quote(texts.dataset)}" if texts.dataset else ""
    return {
        "account": verdicts.account(finding),
        "swaps": [one for one in words if one in shown],
        "examples": examples,
        "fooled": len(shortest),
        "exports": [
            f"bench show {record.id} --format csv{board.flags}{moved}"
            for record in finding.attacked
            if board and record.each["edits"].any()
        ],
        "bands": next(filter(None, map(alarms_by_length, (finding.lead, *records))), []),
    }
