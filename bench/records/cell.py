"""A cell: one model under one defense and one attack, on one sample, as plain values.

It is what flags and grids expand to, what a worker is sent, and what a record reads back as.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bench import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.records.goals import labels_named
from bench.records.identity import sections_of
from bench.records.record import Record
from bench.spec.spec import GoalSpec
from bench.text.named import USUAL_THREAT


class Part(NamedTuple):
    """A cell's data set, model, defense or attack."""

    name: str
    #: Of a plugin; of a user's file, the names of its columns.
    settings: Mapping[str, Any] = {}
    #: Of a user's data or model, which is no plugin: its path, or its name with a prefix.
    place: str | None = None


class Stored(NamedTuple):
    """Weights that are used as they are."""

    #: The record that describes them.
    record: Record
    #: In an exported folder; None for the folder of trained weights.
    file: str | None = None
    #: Whether the cell's data is the one that they were trained on.
    on_own_data: bool = False


@dataclass(frozen=True, kw_only=True)
class Cell:
    dataset: Part
    model: Part
    defense: Part
    attack: Part | None = None
    #: The settings of these sections of --set. `train` is None for a user's ready model.
    train: Mapping[str, Any] | None = None
    threat: Mapping[str, Any]
    protocol: Mapping[str, Any]
    split: str
    #: None for the data set's own number.
    examples: int | None
    seed: int = 0
    attack_seed: int = 0
    #: A name, a path, or the table itself.
    synonyms: str | Mapping[str, Sequence[str]]
    #: The parts of the threat; none for `synonyms` alone.
    threats: Sequence[Part] = ()
    #: The defense's table, if it is not `synonyms`.
    train_synonyms: str | Mapping[str, Sequence[str]] | None = None
    #: What the defense trains on; none if that and the threat are both just a table.
    train_threats: Sequence[Part] = ()
    #: None for a model that brings its own.
    vectors: str | None = None
    max_swaps: int | str | None
    max_queries: int | None
    protected: Sequence[str]
    #: The label of each of the model's outputs, if it is not left to be found.
    labels: Sequence[str] | None = None
    #: What the model's numbers are, if that is not left to be found.
    scores: str | None = None
    remote_code: bool = False
    goal: GoalSpec | None = None
    #: The labels of the goal as the user typed them, which may be the model's own.
    about: Sequence[str] = ()
    #: The content of --prompt.
    prompt: str | None = None
    batch_size: int | None = None
    rate: float | None = None
    #: Its share of --max-time, in seconds.
    max_time: float | None = None
    #: Of a user's model that bench trains on: the model plugin that holds it.
    adapter: str | None = None
    stored: Stored | None = None
    #: For a probe's baselines: the same model without a defense.
    undefended: "Cell | None" = None
    #: Its value of each setting that the run sweeps.
    swept: str = ""
    #: For each setting that was left at its default, the defaults of earlier releases.
    former_defaults: Mapping[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, record: Record, file: str | None = None) -> "Cell":
        """`file` has its weights, if they were exported."""
        data, model, threat = record.dataset, record.model, record.threat
        sections = sections_of(record)

        def part(kind: str, name: str, plugin: str | None = None) -> Part:
            settings = sections[plugin or name]
            with suppress(InputError):  # That shows when the plugin is needed.
                settings = registry.load(kind, plugin or name, Plugin).Settings.added() | settings
            return Part(name, settings)

        answers = zip(data.labels, model.answer_words or (), strict=False)
        output = [] if model.training else [model.settings.get("output")]
        is_plugin = data.source == "plugin"
        return cls(
            dataset=part("dataset", data.name) if is_plugin else Part(data.name, data.settings),
            model=part("model", model.name, model.adapter)
            if model.training
            else Part(model.name, model.settings),
            defense=part("defense", record.defense.name),
            attack=part("attack", record.attack.name) if record.attack else None,
            train=sections.get("train"),
            threat=sections["threat"],
            protocol=sections["protocol"],
            split=data.split,
            examples=record.examples,
            seed=record.seed,
            attack_seed=record.attack_seed,
            synonyms=threat.synonyms,
            threats=[part("threat", plugin.name) for plugin in threat.plugins],
            train_synonyms=threat.train_synonyms,
            train_threats=list(map(Part, threat.train_threats)),
            vectors=model.training.vectors if model.training else None,
            max_swaps=threat.max_swaps,
            max_queries=threat.max_queries,
            protected=threat.protected,
            labels=[f"{label}={word}" for label, word in answers] or data.labels,
            scores=model.scores,
            goal=record.goal,
            about=[*filter(None, output), *labels_named(record.goal)],
            prompt=model.prompt,
            adapter=model.adapter,
            stored=Stored(record, file) if model.checkpoint else None,
        )

    @property
    def own_table(self) -> str | Mapping[str, Sequence[str]]:
        """The one that its model and its defense are given."""
        return self.synonyms if self.train_synonyms is None else self.train_synonyms

    @property
    def trains_beyond_a_table(self) -> bool:
        return any(part.name != USUAL_THREAT for part in self.train_threats)

    @property
    def threat_name(self) -> str:
        return "+".join(part.name for part in self.threats) or USUAL_THREAT

    @property
    def trains(self) -> bool:
        return self.train is not None and self.stored is None

    @property
    def is_on_training_data(self) -> bool:
        """Whether its data has the rows that its model was trained and validated on."""
        return self.stored.on_own_data if self.stored else self.trains

    @property
    def model_title(self) -> str:
        model = f"{self.model.name} with {self.defense.name}"
        return f"{model}, on {self.dataset.name}, seed {self.seed}"

    def __str__(self) -> str:
        seed = f"attack seed {self.attack_seed}" * (self.attack_seed != self.seed)
        attack, threat = (
            self.attack.name if self.attack else "",
            self.threat_name * bool(self.threats),
        )
        parts = (self.model_title, attack, threat, seed, self.swept)
        return ", ".join(filter(None, parts))
