"""`bench scan`."""

from pathlib import Path

import typer

from bench.cli.options import JSON, flag
from bench.cli.output import output_diverted, print_json
from bench.cli.running import stoppable, with_flags
from bench.core.progress import notice
from bench.spec.flags import NOT_IN_A_SCAN, SCAN_EXAMPLES, SCAN_TIME, Flags

_HELP = {
    "dataset": "A file of labelled texts, or a data set.",
    "model": "py:FILE:NAME, hf:OWNER/NAME, a folder, prompt:OWNER/NAME, http://HOST, chat:URL, "
    "bench:ID|DIR, or the name of one to train.",
    "examples": f"Sample size. Default: {SCAN_EXAMPLES}.",
    "max_time": f"For all threats together. Default: {SCAN_TIME}.",
    "synonyms": "The table for strict. Default: both wordnet and counter-fitted.",
    "train_synonyms": "What the defense trains on: a table, a threat, or A+B. Default: a table.",
    "set": "A setting from `bench list`. Repeatable.",
}


@with_flags(_HELP, hidden=NOT_IN_A_SCAN)
def scan(
    flags: Flags,
    output: Path | None = flag("FILE.html", "The report. Default: a new file, as scan.html."),
    as_json: bool = JSON,
) -> None:
    """Test one model under the standard threats: one table, one report, and a defense to try.

    It runs the attack auto under strict, typos, lookalikes, disguise and padding, on the same
    examples, and saves the records. For a filter, give --source-label.
    """
    from bench.reports.advice import as_command
    from bench.reports.scan import print_scan, report_path, summary_of, write_scans_report
    from bench.reports.terminal import open_console
    from bench.runner.scanning import Scanner

    scanner, report = Scanner(flags), None
    report_path(output)
    with stoppable(), output_diverted():
        summary = summary_of(scanner, records := scanner.records(), as_command)
    try:
        report = write_scans_report(summary, output)
    finally:  # A full disk must not cost the figures.
        if as_json:
            notice("\n".join([*summary.verdict, *filter(None, [summary.command])]))
            if report:
                notice(f"A page to send: {report}")
            print_json([record.to_dict() for record in records])
        else:
            print_scan(open_console(), summary, report)
    if scanner.failed:
        raise scanner.failed
    if any(outcome.status == "error" for record in records for outcome in record.outcomes):
        raise typer.Exit(1)
