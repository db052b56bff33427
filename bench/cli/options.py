"""The flags that commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bench.runner.flags import BOARD_HELP


def flag(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


BoardOption = Annotated[Path | None, flag("--board", "DIR", BOARD_HELP)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
DatasetFilter = Annotated[str | None, flag("--dataset", "NAMES", "Only these data sets.")]
ModelFilter = Annotated[str | None, flag("--model", "NAMES", "Only these models.")]
DefenseFilter = Annotated[str | None, flag("--defense", "NAMES", "Only these defenses.")]
AttackFilter = Annotated[str | None, flag("--attack", "NAMES", "Only these attacks.")]
