"""Grid files: the flags of several runs, in TOML."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bench.core.errors import InputError, unknown_name
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.data.files.decoding import read_users_file
from bench.spec.flags import STORED, WEIGHTS, Flags, is_stored
from bench.spec.lists import as_mapping, listed, parts_of
from bench.victims.adapters.kinds import adapter_of, is_remote
from bench.victims.adapters.prompted import Prompted

MAX_DEPTH = 10
_PLUGINS, _JOINED = ("dataset", "model", "attack"), ("defense", "threat")
#: These define no cell, so only the command line may give them.
_NO_KEYS = ("remote_code", "grid", "trust", "shard", "workers", "scheduler", "device", "board")
_TYPES: dict[str, Any] = {one.name: one.type for one in fields(Flags) if one.name not in _NO_KEYS}
_KEYS = {key: TypeAdapter(kind) for key, kind in (_TYPES | {"set": dict[str, Any]}).items()}


def read_grid(path: Path, trust: bool) -> list[dict[str, Any]]:
    """The keywords of each run. Those at the top are shared; without a [[run]], they are one."""
    top = _with_underscores(_content(path))
    if (version := top.pop("format", 1)) != 1:
        raise InputError(f"{path} has format {version!r}. Upgrade bench to read it.")
    tables = top.pop("run", [{}])
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise InputError(f"In {path}, each run must be a table that starts with [[run]].")
    shared = _flags(top, path, str(path))
    runs = [merged(shared, _flags(t, path, f"{path}, run {n}")) for n, t in enumerate(tables, 1)]
    if not trust:
        _require_harmless(runs, path)
    return runs


def merged(usual: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` wins, and in `set` it wins setting by setting."""
    settings = {**as_mapping(usual.get("set", {})), **as_mapping(own.get("set", {}))}
    return {**usual, **own, "set": settings}


def _content(path: Path) -> dict[str, Any]:
    text = read_users_file(path, "grid file")
    try:
        content = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " It has a non-breaking space; type an ordinary one." if "\xa0" in text else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
    except ValueError:
        raise InputError(f"{path} has a number of thousands of digits. Shorten it.") from None
    except RecursionError:
        content = None
    if content is None or _is_deeper(content, MAX_DEPTH):
        raise InputError(f"{path} nests over {MAX_DEPTH} deep, which no flag needs. Flatten it.")
    if not content:
        raise InputError(f"{path} is empty. Give it the flags of a run, such as attack = 'auto'.")
    return content


def _is_deeper(value: object, levels: int) -> bool:
    items = [*value.values()] if isinstance(value, dict) else value
    return not levels or (isinstance(items, list) and any(_is_deeper(i, levels - 1) for i in items))


def _with_underscores(table: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(renamed) < len(table):
        raise InputError("A grid has one key twice, in two spellings. Keep one.")
    return renamed


def _flags(table: Mapping[str, Any], path: Path, where: str) -> dict[str, Any]:
    flags = _with_underscores(table)
    for key, value in flags.items():
        if key not in _KEYS:
            raise InputError(f"{where}: {unknown_name('key', key, [*_KEYS, 'format', 'run'])}")
        try:
            _KEYS[key].validate_python(value, strict=True)
        except ValidationError as error:
            why = error.errors()[0]["msg"]
            raise InputError(f"{where}: {key} = {value!r} is not allowed. {why}.") from None
        if key in _PLUGINS or key in _JOINED:
            beside = _beside if key in _PLUGINS else _each_beside
            flags[key] = [beside(path, name) for name in listed(f"{path}: {key}", value)]
        elif key in ("synonyms", "vectors", "protect", "prompt") and isinstance(value, str):
            flags[key] = _beside(path, value)
        elif key == "train_synonyms" and isinstance(value, str):
            flags[key] = _each_beside(path, value)
    return flags | {"set": dict(_flattened(flags.get("set", {})))}


def _require_harmless(runs: Sequence[Mapping[str, Any]], path: Path) -> None:
    named = [name for run in runs for kind in _PLUGINS for name in run.get(kind, ())]
    joined = [one for run in runs for kind in _JOINED for one in run.get(kind, ())]
    named += [part for one in joined for part in parts_of(one)]
    if code := dict.fromkeys(filter(is_python, named)):
        raise InputError(
            f"{path} names Python code, which would run with your rights: {', '.join(code)}. "
            "Read it, and then pass --trust."
        )
    servers = [name for run in runs for name in run.get("model", ()) if is_remote(name)]
    if names := dict.fromkeys(adapter_of(name).board_name(name) for name in servers):
        raise InputError(
            f"{path} names a server, which would get your texts and your key: {', '.join(names)}. "
            "If you mean that, pass --trust."
        )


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
