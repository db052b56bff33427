"""Narrowing a board by names."""

from collections.abc import Callable, Mapping, Sequence

from bench.core.errors import InputError, unknown_name
from bench.records.record import Record
from bench.runner.sweep import listed

_NAMES: dict[str, Callable[[Record], str]] = {
    "dataset": lambda record: record.dataset.name,
    "model": lambda record: record.model.name,
    "defense": lambda record: record.defense.name,
    "attack": lambda record: record.attack.name if record.attack else "none",
}


def selected(records: Sequence[Record], filters: Mapping[str, str | None]) -> list[Record]:
    """`filters` has a comma list, or None, for each kind of plugin."""
    kept = list(records)
    for kind, names in filters.items():
        if names is not None and records:
            known = {_NAMES[kind](record).lower() for record in records}
            wanted = {name.lower() for name in listed(f"--{kind}", names)}
            for name in sorted(wanted - known - {"all"}):
                raise unknown_name(f"{kind} on this board", name, known)
            kept = [r for r in kept if {"all", _NAMES[kind](r).lower()} & wanted]
    if records and not kept:
        raise InputError("No record on this board passes all of those filters. Give fewer.")
    return kept
