"""Sweeps: cells of one model, defense and attack that differ in their settings."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from bench.records.identity import cell_key, settings_of
from bench.records.record import Record
from bench.reports.groups import arena, grouped, one_a_seed, spelt, varying

CRITERION = "validation_accuracy"


def families(records: Iterable[Record]) -> list[list[Record]]:
    def key(record: Record) -> tuple[str | None, ...]:
        attack = record.attack.name if record.attack else None
        return record.dataset.name, arena(record), record.model.name, record.defense.name, attack

    return grouped(records, key)


def mean_over_seeds(records: Sequence[Record], metric: str) -> float:
    return fmean(record.metrics[metric].value for record in one_a_seed(records))


def chosen_cells(records: Iterable[Record]) -> set[str]:
    """Of each sweep, the cell with the best validation accuracy. No test figure has a say."""
    chosen = set()
    for family in families(record for record in records if CRITERION in record.metrics):
        for rivals in grouped(family, lambda r: r.attack and spelt(r.attack.settings)):
            if varying(rivals):
                rivals.sort(key=lambda record: spelt(settings_of(record)))
                best = max(grouped(rivals, cell_key), key=lambda c: mean_over_seeds(c, CRITERION))
                chosen.add(cell_key(best[0]))
    return chosen


def ordered(values: Iterable[Any]) -> list[Any]:
    """Numbers by size, and then all else by its spelling."""
    return sorted(
        values, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, str(v))
    )
