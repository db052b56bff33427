"""The models that the shipped grids name, each with its records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from bench.core import registry
from bench.reports.standings import Figure, Standing, standings
from bench.results.names import grouped, is_probe, spelt
from bench.results.record import Estimate, Record
from bench.runner.inputs import Inputs
from bench.runner.plan import Planner
from bench.spec.flags import Flags
from bench.spec.grid import read_grid
from bench.spec.spec import Spec, differing

#: On figures from an earlier version of their defense.
EARLIER_MARK = " ‡"
_FLAGS = ("examples", "split", "synonyms", "vectors", "max_swaps", "max_queries", "protect")


@dataclass(frozen=True)
class Entry:
    """One model under one defense, as a grid asks for it."""

    grid: str
    dataset: str
    model: str
    defense: str
    #: None stands for a cell without an attack.
    attacks: Sequence[str | None]
    #: Every setting of the model and its training, and what the grid says of the attacks.
    settings: Mapping[str, Any]
    #: Those of the defense that are not at their defaults.
    changed: Mapping[str, Any]
    #: Oldest first.
    records: Sequence[Record]

    @cached_property
    def standing(self) -> Standing | None:
        """Of the newest weights only, so that no row mixes two models."""
        found = standings([record for record in self.records if not is_probe(record)])
        return max(found, key=lambda one: max(r.created for r in one.records), default=None)

    @cached_property
    def shown(self) -> list[Record]:
        probes = [record for record in self.records if is_probe(record)]
        return [*(self.standing.records if self.standing else ()), *probes[-1:]]

    @property
    def mark(self) -> str:
        return EARLIER_MARK if any(map(_is_earlier, self.shown)) else ""

    def under(self, attack: str) -> Figure | None:
        if self.standing is None:
            return None
        return self.standing.under(lambda r: r.attack is not None and r.attack.name == attack)

    def metric(self, name: str) -> Estimate | None:
        return next((r.metrics[name] for r in reversed(self.shown) if name in r.metrics), None)

    def measured(self, measure: str) -> Estimate | None:
        """By the name that `published.csv` gives it. Clean accuracy is on the most examples."""
        if measure == "clean":
            return self.metric("test_accuracy") or self.metric("clean_accuracy")
        figure = self.under(measure)
        return figure.estimate if figure else self.metric(f"{measure}_accuracy")


def read_entries(grids: Iterable[Path], records: Sequence[Record]) -> list[Entry]:
    """Reads no data set, so it works on any machine."""
    entries = [entry for grid in grids for entry in _entries(grid, records)]
    same = grouped(
        entries, lambda e: (e.grid, e.dataset, e.model, e.defense, spelt({**e.settings}))
    )
    return list(map(_joined, same))


def _joined(parts: Sequence[Entry]) -> Entry:
    attacks = dict.fromkeys(attack for part in parts for attack in part.attacks)
    records = {record.id: record for part in parts for record in part.records}
    by_age = sorted(records.values(), key=lambda record: record.created)
    return replace(parts[0], attacks=list(attacks), records=by_age)


def _entries(grid: Path, records: Sequence[Record]) -> Iterator[Entry]:
    for flags in read_grid(grid, trust=False):
        planner = Planner(Flags(**flags), Inputs(torch.device("cpu")))
        for specs in planner.specs():
            first, attacks = specs[0], [one.attack.name if one.attack else None for one in specs]
            data, model = first.data.name, first.system.source.name
            settings, defense = first.but(attack=None).settings(), first.system.defense_name
            changed = {n: settings[n] for n in settings if n in _of_the_defense(first)}
            own = [record for record in records if any(_is_of(record, one) for one in specs)]
            settings |= {f"run.{name}": flags[name] for name in _FLAGS if name in flags}
            settings |= {n: v for n, v in flags["set"].items() if n.partition(".")[0] in attacks}
            yield Entry(grid.stem, data, model, defense, attacks, settings, changed, own)


def _of_the_defense(spec: Spec) -> set[str]:
    return {f"{one.name}.{name}" for one in spec.system.defenses for name in one.chosen}


def _is_earlier(record: Record) -> bool:
    now = registry.described("defense", name := record.defense.name).get("version", 1)
    return bool(record.model.versions.get(name, 1) < now)


def _is_of(record: Record, spec: Spec) -> bool:
    """`spec` is planned, so it has no checksums."""
    found = record.spec
    if (found.model_title, found.sample.examples) != (spec.model_title, spec.sample.examples):
        return False
    ours, theirs = spec.named(), found.named()
    # The device chooses the precision, and any version of auto answers.
    free = {
        "train.precision",
        "auto.version",
        *(name for name in theirs if name.startswith("the ")),
    }
    # The same command gave other defaults before its defense was corrected.
    if _is_earlier(record):
        free |= {*spec.settings(), *found.settings()} - spec.chosen() - found.chosen()
    return free.issuperset(differing(ours, theirs))
