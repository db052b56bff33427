"""Writes a report: one file that needs no other, and runs no script."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically
from bench.core.progress import notice
from bench.reports.doubts import headers_beside, unfit_note, warnings_of
from bench.reports.results import COMMON_SWAPS, alarms_by_length
from bench.reports.site import verdicts
from bench.reports.site.comparison import comparison, shared_findings
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.rendering import is_withheld, plainest, rendered
from bench.reports.swaps import weak_words
from bench.results.names import grouped
from bench.results.texts import Texts

EXAMPLES = 8
#: Beside the most used words, so many of those that fool most by themselves.
STRONGEST_WORDS = 5
#: In the head of every report, so that no other file is ever replaced.
MARK = b'<meta name="generator" content="bench report">'


def require_a_place_for_a_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--output must name an HTML file, such as report.html, and not {path}.")
    require_writable(path.parent, "report", "Name another file with --output.")
    if path.exists() and MARK not in path.read_bytes():
        raise InputError(f"{path} is not an earlier report. Name another file with --output.")


def write_report(subjects: Sequence[Subject], texts: Texts, path: Path) -> Path:
    require_a_place_for_a_report(path)
    compared, tables = comparison(*subjects) if len(subjects) > 1 else ([], [])
    pairs = shared_findings(*subjects) if len(subjects) > 1 else []
    findings = [finding for subject in subjects for finding in subject.findings]
    page = rendered(
        "report.html",
        models=subjects,
        sections={finding: _section(finding, texts) for finding in findings},
        shared=[one for pair in pairs if all(f.attacked for f in pair) for one in pair],
        verdicts=verdicts,
        compared=compared,
        tables=tables,
        beside=headers_beside(r for one in findings for r in (one.lead, *one.attacked)),
        version=version("robust-text-bench"),
    )
    write_atomically(path, page)
    if any(f.lead.dataset.source != "plugin" for f in findings):
        notice("The report quotes texts of your own data. Read it before you send it.")
    elif any(is_withheld(finding.lead) for finding in findings):
        notice("The report quotes texts that may hold personal data. Read it before you send it.")
    return path


def _section(finding: Finding, texts: Texts) -> dict[str, Any]:
    records = list({record.id: record for record in (*finding.records, *finding.attacked)}.values())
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
    return {
        "threat": (threat := verdicts.threat_words(finding.lead))[:1].upper() + threat[1:],
        "swaps": [one for one in words if one in shown],
        "examples": examples,
        "bands": next(filter(None, map(alarms_by_length, (finding.lead, *records))), []),
        "warnings": [*filter(None, [unfit_note(finding.unfit)]), *warnings_of(records)],
        "records": records,
    }
