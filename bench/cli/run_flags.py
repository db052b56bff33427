"""The flags that say what to run, which `run` and `prepare` share."""

from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from bench.cli.options import flag
from bench.spec.flags import Flags


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds them to a command, whose first argument gets them."""

    @wraps(command, assigned=("__doc__", "__name__"))
    def wrapper(**values: Any) -> None:
        own = {one.name: values.pop(one.name) for one in fields(Flags)}
        command(Flags(**{name: v for name, v in own.items() if v is not None}), **values)

    parameters = [*map(_option, fields(Flags)), *list(signature(command).parameters.values())[1:]]
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _option(one: Field[Any]) -> Parameter:
    """A flag that also takes lists or paths in Python is text here."""
    option = flag(
        one.metadata["metavar"], one.metadata["help"], None, f"--{one.name.replace('_', '-')}"
    )
    typed: Any = next((kind for kind in (int, float, bool) if one.type in (kind, kind | None)), str)
    typed = list[str] if one.name == "set" else typed
    return Parameter(
        one.name, Parameter.POSITIONAL_OR_KEYWORD, default=option, annotation=typed | None
    )
