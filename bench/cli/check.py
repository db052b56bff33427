from math import isfinite
from pathlib import Path

from bench.cli.options import BOARD, JSON, flag
from bench.cli.output import report_verdicts
from bench.core.errors import InputError
from bench.core.files import users_path, write_atomically


def command(
    baseline: Path | None = flag("DIR", "The records to compare with."),
    tolerance: float = flag("POINTS", "How far an accuracy may fall. Default: 1.", 1.0),
    min_robust: str | None = flag("ACCURACY", "A floor for every cell: 60% or 0.6."),
    min_clean: str | None = flag("ACCURACY", "The same."),
    junit: Path | None = flag("FILE", "Write JUnit XML."),
    markdown: Path | None = flag("FILE", "Write a summary."),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Exit with 1 if accuracy fell from a baseline's, or is below a floor."""
    from bench.reports.verdicts import as_junit, as_summary
    from bench.results.board import Board
    from bench.results.gate.gate import check, parse_floor

    given = {"robust": min_robust, "clean": min_clean}
    floors = {kind: parse_floor(f"--min-{kind}", v) for kind, v in given.items() if v is not None}
    if baseline is None and not floors:
        raise InputError("There is nothing to check. Give --baseline, --min-robust or --min-clean.")
    if not isfinite(tolerance) or not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance {tolerance} is not allowed. Give points, from 0 to 100.")
    verdicts = check(Board(board), Board(baseline) if baseline else None, tolerance, floors)
    if junit:
        write_atomically(users_path(junit), as_junit(verdicts))
    if markdown:
        write_atomically(users_path(markdown), as_summary(verdicts).encode())
    report_verdicts(verdicts, as_json)
