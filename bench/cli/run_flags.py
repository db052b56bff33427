"""The flags that say what to run, which `run` and `prepare` share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from bench.cli.options import flag
from bench.runner.flags import FLAGS, Flags


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds them to a command, whose first argument gets them."""

    @wraps(command, assigned=("__doc__", "__name__"))
    def wrapper(**values: Any) -> None:
        given = {name: value for name in FLAGS if (value := values.pop(name)) is not None}
        command(Flags(**given), **values)

    parameters = [*map(_option, FLAGS), *list(signature(command).parameters.values())[1:]]
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _option(name: str) -> Parameter:
    metavar, help, typed, *_ = FLAGS[name]
    option = flag(metavar, help, None, f"--{name.replace('_', '-')}")
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=option, annotation=typed | None)
