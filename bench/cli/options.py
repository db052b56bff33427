"""How a command declares a flag, and the flags that commands share."""

from typing import Any

import typer

from bench.runner.flags import FLAGS


def flag(metavar: str | None, help: str, default: object = None, *name: str, **limits: Any) -> Any:
    """Named after its parameter, unless `name` says otherwise."""
    return typer.Option(default, *name, metavar=metavar, help=help, show_default=False, **limits)


def switch(name: str, help: str) -> Any:
    return flag(None, help, False, name)


def only(kind: str) -> Any:
    return flag("NAMES", f"Only these {kind}.")


BOARD = flag("DIR", FLAGS["board"].help)
JSON = switch("--json", "Print only JSON on standard output.")
