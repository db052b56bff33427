"""From names to plugins, through entry points. A plugin is imported only when it is used."""

import inspect
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from typing import Any, Generic, TypeVar

from bench.core.errors import PLUGIN_PACKAGES, InputError, describe, unknown_name
from bench.core.files import users_path
from bench.core.plugin import Plugin
from bench.core.python_files import SAVED_MODELS, file_and_name, how_to_load, import_named

_KINDS = ("dataset", "model", "defense", "attack", "threat", "adapter")
GROUPS = {kind: f"bench.{kind}s" for kind in _KINDS}
#: Starts the docstring of a built-in plugin's module, if the method is from no paper.
OUR_OWN = "Our own"

P = TypeVar("P", bound=Plugin)

#: By kind and name: a user's own class, and its `py:FILE:NAME`.
_admitted: dict[tuple[str, str], tuple[type[Plugin], str]] = {}


def names(kind: str) -> list[str]:
    return sorted({point.name.lower() for point in _installed(kind)})


def built_in(kind: str) -> list[str]:
    return sorted({point.name for point in _installed(kind) if point.value in _shipped()})


def admit(kind: str, reference: str) -> str:
    """Import `py:FILE:NAME`, and give the name under which this process now knows it.

    Only a user's own request comes here, so a record can never have a file imported.
    """
    plugin, name = import_named(reference), file_and_name(reference)[1].lower()
    if name in names(kind):
        raise InputError(f"An installed {kind} is called {name} already. Rename your class.")
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise InputError(f"{reference} is no {kind}: it must derive from one of bench's bases.")
    _admitted[kind, name] = plugin, reference
    return name


def admitted_from(kind: str, name: str) -> str | None:
    """The `py:FILE:NAME` of a plugin that is not installed."""
    return _admitted[kind, name][1] if (kind, name) in _admitted else None


def load(kind: str, name: str, base: type[P]) -> type[P]:
    """`NAME:ARGUMENT` is the plugin NAME, if that declares an `argument`."""
    plugin, origin = _admitted.get((kind, name)) or _imported(kind, name)
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        origin = origin if isinstance(origin, str) else _package(origin)  # Slow, so only here.
        raise InputError(f"The {kind} {name!r} of {origin} is no subclass of {base.__name__}.")
    if ":" in name and not hasattr(plugin, "argument"):
        raise unknown_name(kind, name, names(kind))
    return plugin


def _imported(kind: str, name: str) -> tuple[Any, EntryPoint]:
    points = _points(kind, name.partition(":")[0])
    if not points:
        raise _unknown(kind, name)
    if len(points) > 1:
        packages = " and ".join(sorted(map(_package, points)))
        raise InputError(f"The packages {packages} both offer the {kind} {name!r}. Uninstall one.")
    PLUGIN_PACKAGES.add(points[0].module.partition(".")[0])
    try:
        return points[0].load(), points[0]
    except Exception as error:
        raise InputError(
            f"The {kind} {name!r} of {_package(points[0])} cannot be imported. {describe(error)}"
        ) from None


def _unknown(kind: str, name: str) -> InputError:
    """It may be a file or a model of the hub, without the prefix that says so."""
    if found := re.fullmatch(r"(.+\.py)(?::([\w.]+))?", name, re.IGNORECASE):
        own = f"py:{found[1]}:{found[2] or 'NAME'}"
        return InputError(f"Unknown {kind} {name!r}. For one in a Python file, give {own}.")
    is_file = name.lower().endswith(SAVED_MODELS) or os.path.lexists(users_path(name))
    if kind == "model" and is_file:
        return InputError(how_to_load(name))
    if kind == "model" and "/" in name:
        said = f"There is no folder {name}. For a model of the hub, give hf:OWNER/NAME."
        return InputError(f"Unknown model {name!r}. {said}")
    return unknown_name(kind, name, names(kind))


@dataclass(frozen=True)
class Choice(Generic[P]):
    """A plugin together with its settings for one cell."""

    name: str
    plugin: type[P]
    #: An instance of the plugin's own `Settings`.
    settings: Any
    #: Of a trained model: what its `resources` gave then.
    stored_resources: dict[str, Any] | None = None

    @classmethod
    def of(cls, kind: str, base: type[P], name: str, values: Mapping[str, Any] = {}) -> "Choice[P]":
        plugin, name = load(kind, name, base), name.lower()
        if inspect.isabstract(plugin):
            lacks = ", ".join(sorted(getattr(plugin, "__abstractmethods__", ())))
            raise InputError(f"The {kind} {name} does not define: {lacks}.")
        if argument := name.partition(":")[2]:
            values = {**values, getattr(plugin, "argument"): argument}  # noqa: B009
        return cls(name, plugin, plugin.Settings.parse(name, values))

    @cached_property
    def resources(self) -> dict[str, Any]:
        stored = self.stored_resources
        return self.plugin.resources(self.settings) if stored is None else stored


def catalogue() -> dict[str, list[dict[str, Any]]]:
    """Every plugin with its settings, by kind."""
    listing: dict[str, list[dict[str, Any]]] = {kind: [] for kind in GROUPS}
    for kind, plugins in listing.items():
        for name in names(kind):
            point, *rivals = _points(kind, name)
            try:
                known = _shipped().get(point.value) if not rivals else None
                entry = {"broken": None, **(known or manual(load(kind, name, Plugin)))}
            except Exception as error:
                entry = {"broken": str(error), "summary": "", "settings": []}
            plugins.append({"name": name, "package": _package(point), **entry})
    models = [model for model in listing["model"] if not model["broken"]]
    for plugin in (*listing["dataset"], *listing["defense"], *listing["attack"]):
        if not plugin["broken"]:
            plugin["models"] = [m["name"] for m in models if {*plugin["needs"]} <= {*m["offers"]}]
    return listing


@cache
def described(kind: str, name: str) -> dict[str, Any]:
    """What `plugins.json` says of a built-in plugin; of another plugin, nothing."""
    points = _points(kind, name) if kind in GROUPS else []
    return next((_shipped().get(point.value, {}) for point in points), {})


@lru_cache(1)
def _shipped() -> dict[str, Any]:
    """Importing a model or a defense imports torch, which takes seconds.

    So the package ships what `manual` says of its own plugins, and a test keeps that file true.
    """
    return dict(json.loads(files("bench").joinpath("plugins.json").read_bytes()))


def manual(plugin: type[Plugin]) -> dict[str, Any]:
    settings = plugin.Settings.manual()
    for setting in settings:
        name, special = setting["name"], plugin.dataset_defaults.items()
        setting["dataset_defaults"] = {data: own[name] for data, own in special if name in own}
        for model, own in getattr(plugin, "defaults_with", {}).items():
            if name in own:
                setting.setdefault("defaults_with", {})[model] = own[name]
    return {
        "summary": (plugin.__doc__ or "").strip().partition("\n")[0],
        **({"source": source} if (source := _source_of(plugin)) else {}),
        "settings": settings,
        "train_defaults": dict(plugin.train_defaults),
        "train_defaults_on": {
            dataset: values
            for dataset in plugin.dataset_defaults
            if (values := plugin.train_defaults_on(dataset))
        },
        "needs": sorted(plugin.needs),
        "offers": sorted(plugin.offers),
        **({"seeks_fewest": True} if getattr(plugin, "seeks_fewest", False) else {}),
        **({"added": added} if (added := plugin.Settings.added()) else {}),
    }


def _source_of(plugin: type[Plugin]) -> str:
    """The first line of its module, if that cites a paper or claims the method."""
    line = (getattr(inspect.getmodule(plugin), "__doc__", "") or "").strip().partition("\n")[0]
    return line if re.search(rf"[( ](19|20)\d\d[,)]|^{OUR_OWN}", line) else ""


def _points(kind: str, name: str) -> list[EntryPoint]:
    return [point for point in _installed(kind) if point.name.lower() == name.lower()]


def _installed(kind: str) -> Sequence[EntryPoint]:
    """Reading every package's metadata is slow, so it is done again only if a folder changed."""
    return _scanned(tuple((folder, _changed_at(folder)) for folder in sys.path))[kind]


def _changed_at(folder: str) -> int | None:
    try:
        return os.stat(folder or ".").st_mtime_ns  # noqa: PTH116 (A Path costs more than this.)
    except OSError:
        return None


@lru_cache(1)
def _scanned(folders: object) -> dict[str, Sequence[EntryPoint]]:
    points = entry_points()
    return {kind: tuple(points.select(group=group)) for kind, group in GROUPS.items()}


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
