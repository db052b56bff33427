from pathlib import Path

import typer

from bench.cli.options import BOARD, JSON, flag, switch
from bench.cli.output import output_diverted, report_verdicts
from bench.core.errors import InputError
from bench.core.progress import notice


def command(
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
        report_verdicts([*verdicts, *shortfalls(verdicts, required)], as_json)
    finally:
        (notice if as_json else print)(coverage(verdicts))
