"""The public names, arguments and flags of the installed bench, as JSON."""

import dataclasses
import inspect
from importlib.metadata import distribution

import typer

import bench
from bench.cli.app import app


def surface():
    commands = typer.main.get_command(app).commands
    points = distribution("robust-text-bench").entry_points
    plugins = {f"{p.group}:{p.name}": p.load() for p in points if p.group.startswith("bench.")}
    return {
        "names": {name: _described(getattr(bench, name)) for name in bench.__all__},
        "flags": {
            name: {p.opts[0]: _plain(p.default) for p in command.params}
            for name, command in commands.items()
        },
        "settings": {name: list(one.Settings().to_dict()) for name, one in plugins.items()},
    }


def _described(thing):
    if not inspect.isclass(thing):
        return {"()": _arguments(thing)} if inspect.isfunction(thing) else {}
    members = {}
    for base in reversed(thing.__mro__):
        if base.__module__.startswith("bench."):
            for name in (*vars(base).get("__annotations__", ()), *vars(base)):
                if name == "__init__" or not name.startswith(("_", "model_config")):
                    member = getattr(thing, name, None)
                    members[name] = (
                        _arguments(member) if callable(member) and inspect.isroutine(member) else []
                    )
    if dataclasses.is_dataclass(thing) or issubclass(thing, tuple):
        members["__init__"] = _arguments(thing)
    return members


def _arguments(function):
    """Each as `name`, `*name` if it is a keyword only, and `=` with any default."""
    return [
        "*" * (p.kind == p.KEYWORD_ONLY)
        + p.name
        + ("" if p.default is p.empty else f"={_plain(p.default)}")
        for p in inspect.signature(function).parameters.values()
        if not p.name.startswith("_")
    ]


def _plain(default):
    return repr(default) if isinstance(default, str | int | float | None) else "..."
