"""From cells to jobs. Everything is loaded and checked here, before any training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch

from bench.core.cache import root as cache_root
from bench.core.devices import has_bfloat16
from bench.core.errors import InputError
from bench.core.files import require_writable
from bench.core.plugin import Plugin
from bench.data.dataset import Dataset
from bench.evaluation.attack import AnyAttack
from bench.evaluation.choice import Choice, P
from bench.evaluation.probe import Probe
from bench.evaluation.protocol import ProtocolSettings
from bench.models.model import Model
from bench.models.purifier import Purifier
from bench.runner.cells import Row, is_purifier
from bench.runner.corpus import Corpus
from bench.runner.job import Job
from bench.runner.ready import Ready, by_name, match_columns
from bench.runner.source import Source
from bench.runner.spec import DEFAULTS, Spec
from bench.runner.subject import Subject
from bench.runner.sweep import Assignment
from bench.runner.trained import Blueprint, Trained
from bench.runner.users_models import HubClassifier, UsersModel
from bench.runner.wrapped import Wrapped
from bench.text.synonyms import Synonyms, load_synonyms
from bench.text.threat import ThreatSettings
from bench.text.vectors import Vectors
from bench.training.defense import Defense
from bench.training.settings import TrainSettings

#: The model plugin that trains a user's transformer.
TRANSFORMER = "bert"

T = TypeVar("T")
Made = dict[tuple[object, ...], Any]


class Planner:
    def __init__(self, spec: Spec, device: torch.device, made: Made | None = None) -> None:
        """The planners of one grid share `made`."""
        self.spec, self.device, self._made = spec, device, {} if made is None else made
        self.vectors = self._once(lambda: Vectors.open(spec.vectors), "vectors", spec.vectors)

    def jobs(self, rows: Sequence[Row]) -> list[Job]:
        trains = any(row.trains for row in rows)
        self.spec.sweep.require_sections(name for row in rows for name in sections_of(row))
        if trains:
            require_writable(cache_root(), "cache", "Name another folder in BENCH_CACHE.")
        jobs = {
            id(job): job
            for row in rows
            for assignment in self.spec.sweep.assignments(sections_of(row))
            for job in self._jobs(row, assignment)
        }
        for job in jobs.values():
            for choice in (*job.subject.choices, *job.attacks):
                _ = choice.resources  # So that a missing one shows before any long work.
                if issubclass(choice.plugin, Probe) and choice.plugin.reads_hard(choice.settings):
                    _ = job.subject.split_name == "test" and job.source.hard
        return list(jobs.values())

    def _once(self, make: Callable[[], T], *key: object) -> T:
        """What cells have in common is one object, so it is loaded once and compared by `id`."""
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def _choice(
        self,
        kind: str,
        base: type[P],
        name: str,
        values: Assignment,
        source: Source,
        wishes: Mapping[str, Any] = {},
    ) -> Choice[P]:
        choice = Choice.of(kind, base, name, values, source.name, wishes)
        return self._once(lambda: choice, kind, choice.name, repr(choice.settings))

    def _jobs(self, row: Row, values: Assignment) -> list[Job]:
        source = self._source(row.dataset, values)
        threat = ThreatSettings.parse("threat", values.get("threat", {}))
        protocol = ProtocolSettings.parse("protocol", values.get("protocol", {}))
        attacks = [self._choice("attack", AnyAttack, name, values, source) for name in row.attacks]
        purifies = is_purifier(row.defense)
        under = DEFAULTS["defense"] if purifies else row.defense
        subject: Subject
        undefended = None
        if isinstance(row.model, str):
            subject = self._trained(source, row.model, under, values, threat)
            undefended = self._trained(source, row.model, DEFAULTS["defense"], values, threat)
        elif row.trains:
            subject = self._hardened(source, row.model, under, values, threat)
        else:
            defense = self._choice("defense", Defense, under, values, source)
            subject = self._ready(source, row.model, defense, threat, protocol)
        if purifies:
            purifier = self._choice("defense", Purifier, row.defense, values, source)
            wrapped = Wrapped(subject, purifier, subject.split_name)
            subject = self._once(lambda: wrapped, id(subject), id(purifier))
        jobs = []
        for seed in self.spec.seeds:
            job = Job(self.spec, source, subject, undefended, seed, threat, protocol, self.device)
            job = self._once(lambda: job, "job", id(self.spec), id(subject), seed, protocol)  # noqa: B023
            job.attacks.extend(a for a in attacks if a not in job.attacks)
            jobs.append(job)
        return jobs

    def _source(self, dataset: str | Source, values: Assignment) -> Source:
        if isinstance(dataset, Source):
            return dataset
        settings = Choice.of("dataset", Dataset, dataset, values).settings
        return self._once(
            lambda: Source.open(dataset, values.get(dataset, {})), "source", dataset, repr(settings)
        )

    def _synonyms(self, source: Source) -> Synonyms:
        usual, asked = source.traits.synonyms, self.spec.synonyms
        table = usual if asked is None else asked
        return self._once(lambda: load_synonyms(table), "table", str(table))

    def _trained(
        self, source: Source, name: str, under: str, values: Assignment, threat: ThreatSettings
    ) -> Trained:
        defense = self._choice("defense", Defense, under, values, source)
        model = self._choice("model", Model, name, values, source, defense.plugin.model_defaults)
        layers = train_defaults(source.name, source.traits, model.plugin, defense.plugin)
        if model.plugin.gains_from_bfloat16 and has_bfloat16(self.device):
            layers.insert(0, {"precision": "bfloat16"})
        settings = TrainSettings.layered([*layers, values.get("train", {})])
        if settings.precision != "float32" and not model.plugin.gains_from_bfloat16:
            raise InputError(
                f"train.precision={settings.precision} is for transformers. {name} is too small "
                "to gain from it, and bounds need float32. Leave the setting out."
            )
        corpus = self._once(
            lambda: Corpus(source, settings.rows, self._synonyms(source), threat.min_count),
            *("corpus", id(source), id(self._synonyms(source)), settings.rows, threat),
        )
        trained = Trained(
            corpus,
            self.spec.split or "test",
            Blueprint(model, defense, source.data.labels, self.device),
            settings,
            self.vectors if model.plugin.takes_vectors else None,
        )
        parts = (corpus, model, defense, self.vectors)
        return self._once(lambda: trained, *map(id, parts), settings, trained.split_name)

    def _hardened(
        self,
        source: Source,
        model: UsersModel,
        under: str,
        values: Assignment,
        threat: ThreatSettings,
    ) -> Trained:
        """A user's transformer, trained on from its own weights and head."""
        assert isinstance(model, HubClassifier)
        own = model.own_labels()
        columns = model.columns or by_name(source.data.labels, own)
        head = " ".join(map(str, match_columns(source.data.labels, columns, len(own))[1]))
        settings = values.get(TRANSFORMER, {}) | {"encoder": model.place, "head": head}
        trained = self._trained(
            source, TRANSFORMER, under, values | {TRANSFORMER: settings}, threat
        )
        return self._once(lambda: replace(trained, title=model.name), id(trained), model.name)

    def _ready(
        self,
        source: Source,
        model: UsersModel,
        defense: Choice[Defense],
        threat: ThreatSettings,
        protocol: ProtocolSettings,
    ) -> Ready:
        if threat.min_count:
            raise InputError(f"threat.min_count counts training words, and {model.name} has none.")
        if protocol.randomised == "published":
            raise InputError(
                "Under protocol.randomised=published the referee repeats the attack's draw, which "
                f"it cannot do with {model.name}. Leave that setting out."
            )
        return self._once(
            lambda: Ready(
                model, source, self.spec.split, self._synonyms(source), defense.facts, self.device
            ),
            *("ready", id(self.spec), id(source), id(model), id(defense)),
        )


def train_defaults(dataset: str, *plugins: type[Plugin]) -> list[Mapping[str, Any]]:
    """In layers, of which each overrides those before it."""
    return [layer for p in plugins for layer in (p.train_defaults, p.train_defaults_on(dataset))]


def sections_of(row: Row) -> list[str]:
    """Those of --set that apply to it."""
    hardens = row.trains and not isinstance(row.model, str)
    return [*row.sections, "threat", "protocol", *["train"] * row.trains, *[TRANSFORMER] * hardens]
