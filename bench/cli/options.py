"""The flags that commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def flag(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


BoardOption = Annotated[
    Path | None,
    typer.Option(
        "--board",
        metavar="DIR",
        help="Where records go and come from. "
        "Default: run writes to ./leaderboards/local, and the others read ./leaderboards. "
        "@published is the board that ships with bench.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
DatasetFilter = Annotated[str | None, flag("--dataset", "NAMES", "Only these data sets.")]
ModelFilter = Annotated[str | None, flag("--model", "NAMES", "Only these models.")]
DefenseFilter = Annotated[str | None, flag("--defense", "NAMES", "Only these defenses.")]
AttackFilter = Annotated[str | None, flag("--attack", "NAMES", "Only these attacks.")]
