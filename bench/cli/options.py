"""How a command declares a flag, and the flags that commands share."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from bench.core.errors import InputError


def flag(metavar: str | None, help: str, default: object = None, *name: str, **limits: Any) -> Any:
    """Named after its parameter, unless `name` says otherwise."""
    return typer.Option(default, *name, metavar=metavar, help=help, show_default=False, **limits)


def switch(name: str, help: str) -> Any:
    return flag(None, help, False, name)


def only(kind: str) -> Any:
    return flag("NAMES", f"Only these {kind}.")


class Command(TyperCommand):
    """Refuses a flag that is given twice, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, seen = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(seen).items():
            if times > 1 and not option.multiple:
                raise InputError(
                    f"{option.opts[-1]} is given {times} times. Give it once; where it takes "
                    "several values, put commas between them."
                )
        return super().parse_args(ctx, args)


BOARD = flag(
    "DIR", "Default: ./leaderboards. @published is the board that ships with bench. Repeatable."
)
JSON = switch("--json", "Print only JSON on standard output.")
