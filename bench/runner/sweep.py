"""Lists of values. One for a setting of --set is a sweep, and sweeps are crossed."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from typing import Any

from bench.core.errors import InputError, shortened, unknown_name

Overrides = Mapping[str, Any] | Sequence[str]
#: One value for each setting: {section: {setting: value}}.
Assignment = dict[str, dict[str, Any]]

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Axis:
    """Settings that take these values in step."""

    settings: list[tuple[str, str]]
    values: list[Any]


@dataclass(frozen=True)
class Sweep:
    axes: list[Axis]

    @classmethod
    def parse(cls, overrides: Overrides) -> "Sweep":
        axes: list[Axis] = []
        for key, value in _pairs(overrides):
            names = [name.strip().lower().rpartition(".") for name in key.split(",")]
            axis = Axis([(section, name) for section, _, name in names], _values(value))
            if not (axis.values and all(map(all, axis.settings))):
                raise InputError(f"--set {key} must read SECTION.NAME=VALUE, as train.epochs=5.")
            if any(other != axis and {*other.settings} & {*axis.settings} for other in axes):
                raise InputError(
                    f"--set {key} is given twice, with different values. Keep one, or give a "
                    "comma list of values to sweep them."
                )
            if axis not in axes:
                axes.append(axis)
        return cls(axes)

    def require_sections(self, known: Iterable[str], hint: str) -> None:
        """A setting of something that is not in the run would be ignored, so it is an error."""
        sections = sorted(set(known))
        for section, name in (setting for axis in self.axes for setting in axis.settings):
            if section not in sections:
                choice = f"{unknown_name('section', section, sections)}{hint}"
                raise InputError(f"--set {section}.{name} applies to nothing in this run. {choice}")

    def swept(self) -> list[str]:
        """The settings that have several values."""
        return [".".join(one) for a in self.axes if len(a.values) > 1 for one in a.settings]

    def count(self, sections: Collection[str]) -> int:
        if (count := prod(len(axis.values) for axis in self._touching(sections))) > MAX_VARIANTS:
            raise InputError(f"--set crosses over {MAX_VARIANTS:,} variants. Give fewer.")
        return count

    def _touching(self, sections: Collection[str]) -> list[Axis]:
        return [axis for axis in self.axes if any(s in sections for s, _ in axis.settings)]

    def assignments(self, sections: Collection[str]) -> list[Assignment]:
        """Every combination of the values that touch these sections."""
        axes = self._touching(sections)
        assignments: list[Assignment] = []
        for values in islice(product(*(axis.values for axis in axes)), self.count(sections)):
            assignment: Assignment = defaultdict(dict)
            for axis, value in zip(axes, values, strict=True):
                for section, name in axis.settings:
                    assignment[section][name] = value
            assignments.append(dict(assignment))
        return assignments


def as_mapping(overrides: Overrides) -> dict[str, Any]:
    Sweep.parse(overrides)  # A mapping could not show a setting that is given twice.
    return {key.strip().lower(): value for key, value in _pairs(overrides)}


def _pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    items = [overrides] if isinstance(overrides, str) else overrides
    return [(key, value) for key, _, value in (item.partition("=") for item in items)]


def listed(flag: str, value: object) -> list[str]:
    """The items of a comma list or a sequence."""
    given = value if isinstance(value, Iterable) else [value]
    items = _comma_list(value) if isinstance(value, str) else [_spelt(item) for item in given]
    if not any(items):
        raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
    return list(filter(None, items))


def _spelt(item: object) -> str:
    return shortened(item) if isinstance(item, int) else str(item).strip()


def _comma_list(text: str) -> list[str]:
    """Its items; a path or an address with a comma in it is one item."""
    items = [text] if "," in text and os.path.exists(text) else text.split(",")  # noqa: PTH110
    if "://" in text:
        from bench.victims.adapters.kinds import model_list  # It imports torch.

        items = model_list(items)
    return [item.strip() for item in items if item.strip()]


def _values(value: Any) -> list[Any]:
    if isinstance(value, str):
        return _comma_list(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]
