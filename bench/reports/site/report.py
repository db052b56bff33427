"""Writes a report: one file that needs no other, and runs no script."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically
from bench.core.progress import notice
from bench.records.texts import Texts
from bench.reports.command import command_for
from bench.reports.leaderboard import warnings_of
from bench.reports.results import COMMON_SWAPS, swaps_in
from bench.reports.site import verdicts
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.rendering import plainest, rendered, with_texts

EXAMPLES = 8
#: In the head of every report, so that no other file is ever replaced.
MARK = b'<meta name="generator" content="bench report">'


def write_report(subjects: Sequence[Subject], texts: Texts, path: Path) -> Path:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--output must name an HTML file, such as report.html, and not {path}.")
    require_writable(path.parent, "report", "Name another file with --output.")
    if path.exists() and MARK not in path.read_bytes():
        raise InputError(f"{path} is not an earlier report. Name another file with --output.")
    models = [
        {
            "name": subject.name,
            "headline": verdicts.headline(subject),
            "warnings": subject.warnings,
            "not_tested": verdicts.not_tested(subject),
            "sections": [_section(finding, texts) for finding in subject.findings],
        }
        for subject in subjects
    ]
    compared = verdicts.comparisons(*subjects) if len(subjects) > 1 else []
    release = version("robust-text-bench")
    write_atomically(
        path, rendered("report.html", models=models, compared=compared, version=release)
    )
    if any(f.lead.dataset.source == "file" for subject in subjects for f in subject.findings):
        notice("The report quotes texts of your own data. Read it before you send it.")
    return path


def _section(finding: Finding, texts: Texts) -> dict[str, Any]:
    successes = finding.shortest(o for r in finding.attacked for o in with_texts(r, texts))
    examples, alone = (
        plainest(successes, EXAMPLES),
        swaps_in(o for o in successes if len(o.swaps) == 1),
    )
    if any(outcome.text is None for outcome in examples):
        notice(
            f"{finding.lead.dataset.name} is not at hand, so examples lack their texts. "
            "For a file that has moved, give --dataset."
        )
    swaps = [(swap, times, alone[swap]) for swap, times in swaps_in(successes).items()]
    records = {record.id: record for record in (*finding.run.records, *finding.attacked)}
    return {
        "finding": finding,
        "threat": (threat := verdicts.threat_words(finding.lead))[:1].upper() + threat[1:],
        "account": verdicts.account(finding),
        "swaps": sorted(swaps, key=lambda swap: (-swap[2], -swap[1], swap[0]))[:COMMON_SWAPS],
        "examples": examples,
        "warnings": list(warnings_of(list(records.values()))),
        "commands": [(record, command_for(record)) for record in records.values()],
    }
