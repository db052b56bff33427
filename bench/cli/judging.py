"""`bench check` and `bench verify`, which pass or fail each record."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bench.cli.options import BOARD, JSON, flag, switch
from bench.cli.output import output_diverted, print_json
from bench.core.errors import InputError
from bench.core.files import users_path, write_atomically
from bench.core.progress import notice

if TYPE_CHECKING:
    from bench.results.verdicts import Verdict


def check(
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
    from bench.results.gate import gate

    given = {"robust": min_robust, "clean": min_clean}
    floors = {
        kind: gate.parse_floor(f"--min-{kind}", v) for kind, v in given.items() if v is not None
    }
    if baseline is None and not floors:
        raise InputError("There is nothing to check. Give --baseline, --min-robust or --min-clean.")
    if not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance {tolerance} is not allowed. Give points, from 0 to 100.")
    verdicts = gate.check(Board(board), Board(baseline) if baseline else None, tolerance, floors)
    if junit:
        write_atomically(users_path(junit), as_junit(verdicts))
    if markdown:
        write_atomically(users_path(markdown), as_summary(verdicts).encode())
    _report(verdicts, as_json)


def verify(
    record_id: str | None = typer.Argument(None, metavar="[ID]", help="Default: every record."),
    rerun: bool = switch(
        "--rerun", "Attack a sample of the held examples again, and check proofs and warnings."
    ),
    sample: int = flag("N", "Of how many, for each record. Default: 20.", 20, min=1),
    require: str | None = flag(
        "STEPS", "Fail unless these were checked: texts, swaps, predictions; STEP=N for N records."
    ),
    dataset: str | None = flag("FILE", "The record's data file."),
    synonyms: str | None = flag("FILE", "The record's table."),
    model: str | None = flag("NAME", "Your own model, or bench:DIR for exported weights."),
    device: str = flag("NAME", "Default: auto.", "auto"),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Audit records against their outcomes, data, table and weights."""
    from bench.core.devices import choose_device
    from bench.results.board import Board
    from bench.results.texts import Texts
    from bench.results.verdicts import Verdict
    from bench.runner.verifying.coverage import coverage, parse_required, shortfalls
    from bench.runner.verifying.verify import Auditor

    if record_id is None and (dataset or synonyms or model):
        raise InputError("--dataset, --synonyms and --model are for one record. Give its id.")
    store, required = Board(board), {} if require is None else parse_required(require)
    filed, faults = ([store.locate(record_id)], {}) if record_id else store.scan()
    if not filed and not faults:
        raise InputError(f"There are no records in {store}. Is --board right?")
    auditor = Auditor(choose_device(device), sample * rerun, Texts(dataset), synonyms, model, board)
    with output_diverted():
        verdicts = [auditor.verify(one) for one in filed]
    verdicts += [Verdict.unreadable(path, fault) for path, fault in faults.items()]
    try:
        _report([*verdicts, *shortfalls(verdicts, required)], as_json)
    finally:
        (notice if as_json else print)(coverage(verdicts))


def _report(verdicts: "Sequence[Verdict]", as_json: bool) -> None:
    from bench.reports.verdicts import as_lines

    if as_json:
        print_json([asdict(verdict) | {"passed": not verdict.failures} for verdict in verdicts])
    else:
        print(as_lines(verdicts))
    if any(verdict.failures for verdict in verdicts):
        raise typer.Exit(1)
