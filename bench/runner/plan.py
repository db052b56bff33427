"""From cells to jobs. Everything is loaded and checked here, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch

from bench.core.cache import root as cache_root
from bench.core.errors import InputError
from bench.core.files import require_writable
from bench.evaluation.attack import Attack
from bench.evaluation.protocol import ProtocolSettings
from bench.models.model import Model
from bench.runner.cells import Row, UsersModel
from bench.runner.choice import Choice
from bench.runner.ready import Ready
from bench.runner.source import Source
from bench.runner.spec import Spec
from bench.runner.subject import Subject
from bench.runner.trained import Blueprint, Trained
from bench.text.synonyms import load_synonyms
from bench.text.threat import ThreatSettings
from bench.text.vectors import Vectors
from bench.training.defense import Defense
from bench.training.settings import TrainSettings


@dataclass(frozen=True)
class Job:
    """One model, and the attacks on it: a cell for each."""

    spec: Spec
    source: Source
    subject: Subject
    seed: int
    attacks: Sequence[Choice[Attack] | None]
    threat: ThreatSettings
    protocol: ProtocolSettings
    device: torch.device


class Planner:
    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec, self.device = spec, device
        self.threat = ThreatSettings.parse("threat", spec.overrides.get("threat", {}))
        self.protocol = ProtocolSettings.parse("protocol", spec.overrides.get("protocol", {}))
        self.vectors = Vectors.open(spec.vectors)
        self._source = cache(lambda reference: Source.open(reference, spec.overrides))
        self._synonyms = cache(
            lambda default: load_synonyms(default if spec.synonyms is None else spec.synonyms)
        )

    def jobs(self, rows: Sequence[Row]) -> list[Job]:
        trains = any(isinstance(row.model, str) for row in rows)
        sections = ["threat", "protocol", *["train"] * trains]
        for row in rows:
            named = (row.dataset, row.model, row.defense, *row.attacks)
            sections += [name for name in named if isinstance(name, str) and "." not in name]
        self.spec.require_sections(sections)
        if trains:
            require_writable(cache_root(), "cache", "Name another folder in BENCH_CACHE.")
        jobs = [job for row in rows for job in self._jobs(row)]
        for job in jobs:
            for choice in (*job.subject.choices, *job.attacks):
                if choice is not None:
                    choice.fetch()
        return jobs

    def _jobs(self, row: Row) -> list[Job]:
        spec = self.spec
        source = self._source(row.dataset) if isinstance(row.dataset, str) else row.dataset
        attacks = [Choice.of("attack", Attack, a, spec.overrides, source.name) for a in row.attacks]
        defense = Choice.of("defense", Defense, row.defense, spec.overrides, source.name)
        subject: Subject
        if isinstance(row.model, str):
            subject = self._trained(source, row.model, defense)
        else:
            subject = self._ready(source, row.model, defense)
        shared = (self.threat, self.protocol, self.device)
        return [Job(spec, source, subject, seed, attacks or [None], *shared) for seed in spec.seeds]

    def _trained(self, source: Source, name: str, defense: Choice[Defense]) -> Trained:
        overrides = self.spec.overrides
        model = Choice.of(
            "model", Model, name, overrides, source.name, defense.plugin.model_defaults
        )
        defaults = {
            setting: value
            for plugin in (source.traits, model.plugin, defense.plugin)
            for setting, value in plugin.train_defaults.items()
        }
        return Trained(
            source,
            self.spec.split or "test",
            Blueprint(model, defense, len(source.data.labels), self.device),
            TrainSettings.parse("train", defaults | overrides.get("train", {})),
            self._synonyms(source.traits.synonyms),
            self.threat.min_count,
            self.vectors if model.plugin.takes_vectors else None,
        )

    def _ready(self, source: Source, model: UsersModel, defense: Choice[Defense]) -> Ready:
        if self.threat.min_count:
            raise InputError(f"threat.min_count counts training words, and {model.name} has none.")
        if self.protocol.randomised == "published":
            raise InputError(
                "Under protocol.randomised=published the referee repeats the attack's draw, which "
                f"it cannot do with {model.name}. Leave that setting out."
            )
        synonyms = self._synonyms(source.traits.synonyms)
        return Ready(model, source, self.spec.split, synonyms, defense.facts)
