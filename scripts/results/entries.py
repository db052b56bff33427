"""The models that the shipped grids name, each with its records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.core.plugin import Plugin
from bench.evaluation.choice import Choice
from bench.models.model import Model
from bench.records.record import Estimate, Record
from bench.reports.groups import grouped, is_probe, settings_of, spelt
from bench.reports.standings import Figure, Standing, standings
from bench.runner.cells import Row, cross
from bench.runner.grid import read_grid
from bench.runner.plan import sections_of, train_defaults
from bench.runner.source import traits_of
from bench.runner.spec import HARNESS_SETTINGS, Spec
from bench.runner.sweep import Assignment
from bench.training.defense import Defense
from bench.training.settings import TrainSettings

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
    #: With their outcomes, oldest first.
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
    def missing(self) -> list[str | None]:
        done = {record.attack and record.attack.name for record in self.shown}
        return [attack for attack in self.attacks if attack not in done]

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
        spec = Spec.parse(**flags)
        rows, _ = cross(flags["dataset"], flags["model"], flags["defense"], flags.get("attack", []))
        spec.sweep.require_sections(name for row in rows for name in sections_of(row))
        for row in rows:
            for values in spec.sweep.assignments(sections_of(row)):
                settings, usual = _settings(row, values), _settings(row, {})
                changed = {
                    name: value
                    for name, value in settings.items()
                    if value != usual[name] and name.startswith(f"{row.defense}.")
                }
                names = (str(row.dataset), str(row.model), row.defense)
                own = [
                    record
                    for record in records
                    if _is_of(record, row, spec, values) and _has(record, settings, usual)
                ]
                settings |= {f"run.{name}": flags[name] for name in _FLAGS if name in flags}
                settings |= {
                    f"{a}.{n}": v for a in row.attacks for n, v in values.get(a, {}).items()
                }
                yield Entry(grid.stem, *names, _attacks(row), settings, changed, own)


def _attacks(row: Row) -> Sequence[str | None]:
    return [*row.attacks] or [None]


def _settings(row: Row, values: Assignment) -> dict[str, Any]:
    dataset = str(row.dataset)
    defense = Choice.of("defense", Defense, row.defense, values, dataset)
    model = Choice.of(
        "model", Model, str(row.model), values, dataset, defense.plugin.model_defaults
    )
    layers = train_defaults(dataset, traits_of(dataset), model.plugin, defense.plugin)
    sections = {model.name: model.settings, defense.name: defense.settings}
    sections["train"] = TrainSettings.layered([*layers, values.get("train", {})])
    for name in ("threat", "protocol"):
        sections[name] = HARNESS_SETTINGS[name].parse(name, values.get(name, {}))
    return {f"{s}.{name}": v for s, own in sections.items() for name, v in own.to_dict().items()}


def _has(record: Record, settings: Mapping[str, Any], usual: Mapping[str, Any]) -> bool:
    # A setting that is newer than the record was at its default. The device chooses the precision.
    own = {**usual, **settings_of(record), "train.precision": settings["train.precision"]}
    return all(own[name] == value for name, value in settings.items())


def _is_of(record: Record, row: Row, spec: Spec, values: Assignment) -> bool:
    data, threat, training = record.dataset, record.threat, record.model.training
    attack = record.attack and record.attack.name
    names = (data.name, record.model.name, record.defense.name)
    if names != (row.dataset, row.model, row.defense) or attack not in _attacks(row):
        return False
    traits = traits_of(data.name)
    if record.attack:
        wanted = Choice.of("attack", Plugin, record.attack.name, values, data.name).settings
        if record.attack.settings != wanted.to_dict():
            return False
    return (
        (data.split, record.examples) == (spec.split or "test", spec.examples or traits.examples)
        and record.seed in spec.seeds
        and (threat.synonyms, threat.max_swaps)
        == (spec.synonyms or traits.synonyms, spec.max_swaps)
        and (threat.max_queries, threat.protected) == (spec.max_queries, sorted(spec.protected))
        and training is not None
        and training.vectors in (spec.vectors, None)
    )
