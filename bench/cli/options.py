"""The flags that every command has."""

import json
from pathlib import Path
from typing import Annotated

import typer

BoardOption = Annotated[
    Path | None,
    typer.Option(
        "--board",
        metavar="DIR",
        help="Where records go and come from. "
        "Default: run writes to ./leaderboards/local, and the others read ./leaderboards.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
