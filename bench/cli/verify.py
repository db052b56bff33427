from typing import Annotated

import typer

from bench.cli.options import BoardOption, JsonOption, flag
from bench.cli.output import output_diverted, report_verdicts
from bench.core.errors import InputError


def command(
    record_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Default: every record on the board.")
    ] = None,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Attack a sample of the held examples again.")
    ] = False,
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="Of how many, for each record.")
    ] = 20,
    dataset: Annotated[str | None, flag("--dataset", "FILE", "The record's data file.")] = None,
    synonyms: Annotated[str | None, flag("--synonyms", "FILE", "The record's table.")] = None,
    model: Annotated[
        str | None, flag("--model", "NAME", "Your own model, or bench:DIR for exported weights.")
    ] = None,
    device: Annotated[str, flag("--device", "NAME", "Default: auto.")] = "auto",
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Audit records against their outcomes, data, table and weights."""
    from bench.audit.verdicts import Verdict
    from bench.audit.verify import Auditor
    from bench.core.devices import choose_device
    from bench.records.board import Board
    from bench.records.texts import Texts

    if record_id is None and (dataset or synonyms or model):
        raise InputError("--dataset, --synonyms and --model are for one record. Give its id.")
    store = Board(board)
    filed, faults = ([store.locate(record_id)], {}) if record_id else store.scan()
    if not filed and not faults:
        raise InputError(f"There are no records in {store.read_folder}. Is --board right?")
    auditor = Auditor(choose_device(device), sample * rerun, Texts(dataset), synonyms, model)
    with output_diverted():
        verdicts = [auditor.verify(one) for one in filed]
    verdicts += [Verdict.unreadable(path, fault) for path, fault in faults.items()]
    report_verdicts(verdicts, as_json)
