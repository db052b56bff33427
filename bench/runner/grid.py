"""Grid files: the flags of several runs, in TOML."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from bench.core.errors import InputError, unknown_name
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.data.files.decoding import read_users_file
from bench.runner.combinations import parts_of
from bench.runner.flags import FLAGS
from bench.runner.inputs import WEIGHTS
from bench.runner.stored import PREFIX as STORED
from bench.runner.stored import is_stored
from bench.runner.sweep import as_mapping, listed
from bench.victims.adapters.kinds import adapter_of, is_remote
from bench.victims.adapters.prompted import Prompted

MAX_DEPTH = 10
_PLUGINS, _JOINED = ("dataset", "model", "attack"), ("defense", "threat")
_KEYS: dict[str, Any] = {name: (f.grid | None, None) for name, f in FLAGS.items() if f.grid}
_Run = create_model("Run", __config__=ConfigDict(extra="forbid", strict=True), **_KEYS)
#: Its own flags are shared by its runs. Without any, it is one run.
_Grid: Any = create_model("Grid", __base__=_Run, format=(Literal[1], 1), run=(list[_Run], []))


def read_grid(path: Path, trust: bool) -> list[dict[str, Any]]:
    """The keywords of each run."""
    text = read_users_file(path, "grid file")
    try:
        content = _with_underscores(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        hint = " It has a non-breaking space; type an ordinary one." if "\xa0" in text else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
    except ValueError:
        raise InputError(f"{path} has a number of thousands of digits. Shorten it.") from None
    except RecursionError:
        content = None
    if content is None or _is_too_deep(content):
        raise InputError(f"{path} nests over {MAX_DEPTH} deep, which no flag needs. Flatten it.")
    if not content:
        raise InputError(f"{path} is empty. Give it the flags of a run, such as attack = 'auto'.")
    if isinstance(content.get("run"), list):
        if not content["run"] or not all(isinstance(run, dict) for run in content["run"]):
            raise InputError(f"In {path}, each run must be a table that starts with [[run]].")
        content["run"] = [_with_underscores(run) for run in content["run"]]
    try:
        grid: Any = _Grid.model_validate(content)
    except ValidationError as error:
        raise _fault(path, error) from None
    runs = [merged(_flags(grid, path), _flags(run, path)) for run in grid.run or [_Run()]]
    named = [name for run in runs for kind in _PLUGINS for name in run.get(kind, ())]
    joined = [one for run in runs for kind in _JOINED for one in run.get(kind, ())]
    named += [part for one in joined for part in parts_of(one)]
    code = list(filter(is_python, named))
    if code and not trust:
        raise InputError(
            f"{path} names Python code, which would run with your rights: "
            f"{', '.join(dict.fromkeys(code))}. Read it, and then pass --trust."
        )
    servers = [name for run in runs for name in run.get("model", ()) if is_remote(name)]
    if servers and not trust:
        names = dict.fromkeys(adapter_of(name).board_name(name) for name in servers)
        raise InputError(
            f"{path} names a server, which would get your texts and your key: {', '.join(names)}. "
            "If you mean that, pass --trust."
        )
    return runs


def merged(usual: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` wins, and in `set` it wins setting by setting."""
    settings = {**as_mapping(usual.get("set", {})), **as_mapping(own.get("set", {}))}
    return {**usual, **own, "set": settings}


def _is_too_deep(content: object) -> bool:
    level = [content]
    for _ in range(MAX_DEPTH):
        nested = (
            one.values() if isinstance(one, dict) else one
            for one in level
            if isinstance(one, dict | list)
        )
        level = [item for items in nested for item in items]
    return bool(level)


def _with_underscores(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    renamed = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(renamed) < len(table):
        raise InputError("A grid has one key twice, in two spellings. Keep one.")
    return renamed


def _fault(path: Path, error: ValidationError) -> InputError:
    fault = error.errors()[0]
    where, place = str(path), fault["loc"]
    if place[0] == "run" and len(place) > 2:
        where, place = f"{path}, run {int(place[1]) + 1}", place[2:]
    if fault["type"] == "extra_forbidden":
        return InputError(f"{where}: {unknown_name('key', str(place[0]), _Grid.model_fields)}")
    if place[0] == "format":
        return InputError(f"{path} has format {fault['input']!r}. Upgrade bench to read it.")
    return InputError(f"{where}: {place[0]} = {fault['input']!r} is not allowed. {fault['msg']}.")


def _flags(run: BaseModel, path: Path) -> dict[str, Any]:
    flags = run.model_dump(exclude_none=True, include=set(_KEYS))
    flags["set"] = dict(_flattened(flags.get("set", {})))
    for kind in flags.keys() & _PLUGINS:
        flags[kind] = [_beside(path, name) for name in listed(f"{path}: {kind}", flags[kind])]
    for name in flags.keys() & {"synonyms", "vectors", "protect", "prompt"}:
        flags[name] = _beside(path, flags[name])
    for kind in flags.keys() & _JOINED:
        flags[kind] = [_each_beside(path, one) for one in listed(f"{path}: {kind}", flags[kind])]
    if "train_synonyms" in flags:
        flags["train_synonyms"] = _each_beside(path, flags["train_synonyms"])
    return flags


def _each_beside(grid: Path, union: str) -> str:
    return "+".join(_beside(grid, part) for part in parts_of(union))


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `train.epochs = 5` as a table inside a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _beside(grid: Path, name: str) -> str:
    """A path is relative to the grid file. A bare word is a name, and never a path."""
    if is_python(name):
        file, function = file_and_name(name)
        return f"{PREFIX}{_beside(grid, file)}:{function}"
    if is_stored(name):
        place = name[len(STORED) :]
        folder = grid.parent.absolute() / place
        return STORED + (str(folder) if (folder / WEIGHTS).exists() else _beside(grid, place))
    if name.lower().startswith(f"{Prompted.prefix}."):
        return Prompted.prefix + _beside(grid, name[len(Prompted.prefix) :])
    is_path = ":" not in name and not name.startswith("~") and ("." in name or "/" in name)
    return f"{grid.parent.absolute() / name}" if is_path else name
