"""Flags that take lists. A list for a setting of --set is a sweep, and sweeps are crossed."""

import csv
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from math import prod
from typing import Any

from bench.core import registry
from bench.core.errors import InputError, shortened, unknown_name
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.core.registry import P
from bench.threats.text.named import USUAL_THREAT

Overrides = Mapping[str, Any] | Sequence[str]
MAX_VARIANTS = 10_000


def listed(flag: str, value: object) -> list[str]:
    """The items of a comma list or a sequence; none, of a flag that was left out."""
    given = value if isinstance(value, Iterable) else [value]
    items = _comma_list(value) if isinstance(value, str) else [_spelt(item) for item in given]
    if not any(items):
        raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
    return [] if value is None else list(filter(None, items))


def _spelt(item: object) -> str:
    return shortened(item) if isinstance(item, int) else str(item).strip()


def _comma_list(text: str) -> list[str]:
    """Its items; a path or an address with a comma in it is one item."""
    items = [text] if "," in text and os.path.exists(text) else text.split(",")  # noqa: PTH110
    if "://" in text:
        from bench.victims.adapters.kinds import model_list  # It imports torch.

        items = model_list(items)
    return [item.strip() for item in items if item.strip()]


def labels_of(given: object, flag: str = "--labels") -> list[str]:
    """Of --labels, where one with a comma stands in double quotes, as in CSV."""
    if isinstance(given, str) and '"' in given:
        given = [*chain(*csv.reader(given.splitlines(), skipinitialspace=True))]
    return listed(flag, given)


def labels_text(labels: Iterable[str]) -> str:
    """What `labels_of` reads back."""
    quoted = ('"' + one.replace('"', '""') + '"' if {*one} & {*',"'} else one for one in labels)
    return ",".join(quoted)


def parts_of(joined: str) -> list[str]:
    """Of A+B. A `+` inside a path divides nothing."""
    return re.split(r"\s*\+\s*(?=py:|[\w-]+\s*(?:\+|$))", joined.strip(), flags=re.IGNORECASE)


def expand(kind: str, names: object) -> list[str]:
    """The names of a flag, each once, with `all` spelt out. Paths keep their letter case."""
    expanded: list[str] = []
    for name in listed(f"--{kind}", names):
        lower = name.lower()
        if lower == "all":
            expanded += usable(kind, Plugin)
        elif is_python(name) and kind in ("defense", "attack", "threat"):
            expanded.append(registry.admit(kind, name))
        else:
            expanded.append(lower if lower.partition(":")[0] in registry.names(kind) else name)
    return list(dict.fromkeys(expanded))


def unions_of(threats: object) -> list[tuple[str, ...]]:
    """Of --threat: for each of its items, the names in alphabetical order."""
    unions: list[tuple[str, ...]] = []
    for given in listed("--threat", threats) or [USUAL_THREAT]:
        names = expand("threat", parts := parts_of(given))
        unions += [tuple(sorted(names))] if len(parts) > 1 else [(name,) for name in names]
    return list(dict.fromkeys(unions))


def usable(kind: str, base: type[P]) -> dict[str, type[P]]:
    """The plugins that load, and need no argument and no file."""
    plugins = {}
    for name in registry.names(kind):
        try:
            plugins[name] = registry.load(kind, name, base)
        except InputError as error:
            notice(f"Left out: {error}")
    return {
        name: plugin
        for name, plugin in plugins.items()
        if not (hasattr(plugin, "argument") or getattr(plugin, "needs_a_file", False))
    }


class Sweep:
    def __init__(self, overrides: Overrides) -> None:
        #: Settings that move in step, and their values.
        self._axes: dict[tuple[str, ...], list[Any]] = {}
        for key, value in _pairs(overrides):
            names, values = tuple(name.strip().lower() for name in key.split(",")), _values(value)
            if not (values and all(all(name.rpartition(".")) for name in names)):
                raise InputError(f"--set {key} must read SECTION.NAME=VALUE, as train.epochs=5.")
            if self._axes.get(names) != values and any({*names} & {*one} for one in self._axes):
                raise InputError(
                    f"--set {key} is given twice, with different values. Keep one, or give a "
                    "comma list of values to sweep them."
                )
            self._axes[names] = values
        #: The settings that have several values.
        self.swept = [n for names, values in self._axes.items() if len(values) > 1 for n in names]

    def require_sections(self, known: Collection[str], hint: str) -> None:
        """A setting of something that is not in the run would be ignored, so it is an error."""
        for name in (name for names in self._axes for name in names):
            if section_of(name) not in known:
                choice = unknown_name("section", section_of(name), known)
                raise InputError(f"--set {name} applies to nothing in this run. {choice}{hint}")

    def count(self, sections: Collection[str]) -> int:
        return prod(map(len, self._touching(sections).values()))

    def assignments(self, sections: Collection[str]) -> Iterator[dict[str, Any]]:
        """Every combination of the values that touch these sections."""
        axes = self._touching(sections)
        for values in product(*axes.values()):
            yield {name: value for names, value in zip(axes, values, strict=True) for name in names}

    def _touching(self, sections: Collection[str]) -> dict[tuple[str, ...], list[Any]]:
        axes = {k: v for k, v in self._axes.items() if any(section_of(n) in sections for n in k)}
        if prod(map(len, axes.values())) > MAX_VARIANTS:
            raise InputError(f"--set crosses over {MAX_VARIANTS:,} variants. Give fewer.")
        return axes


def section_of(setting: str) -> str:
    return setting.rpartition(".")[0]


def as_mapping(overrides: Overrides) -> dict[str, Any]:
    Sweep(overrides)  # A mapping could not show a setting that is given twice.
    return {key.strip().lower(): value for key, value in _pairs(overrides)}


def _pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    items = [overrides] if isinstance(overrides, str) else overrides
    return [(key, value) for key, _, value in (item.partition("=") for item in items)]


def _values(value: Any) -> list[Any]:
    if isinstance(value, str):
        return _comma_list(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]
