"""A model that bench trains under a defense, or takes from the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.core import cache
from bench.core.devices import device_name
from bench.core.digests import digest, stage_digest
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.data.splits import hold_out
from bench.models.model import Model, Task
from bench.records.record import TrainingFacts
from bench.runner.choice import Choice
from bench.runner.source import Source
from bench.runner.subject import Prepared, Subject
from bench.text.synonyms import Synonyms
from bench.text.vectors import Vectors
from bench.text.vocabulary import RESERVED, Vocabulary
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.training.loop import torch_stream, train
from bench.training.settings import TrainSettings

_CODE = (
    *("training/*.py", "core/streams.py", "models/intervals.py", "models/words.py"),
    *("text/tokens.py", "text/vocabulary.py", "text/pieces.py"),
)


def checkpoint_file(key: str) -> Path:
    return cache.entry("models", key, ".safetensors")


@dataclass(frozen=True)
class Blueprint:
    model: Choice[Model]
    defense: Choice[Defense]
    classes: int
    device: torch.device

    def build(
        self,
        vectors: Tensor,
        words: Vocabulary,
        pairs: bool,
        resources: Mapping[str, Any],
        seed: int,
    ) -> Defense:
        model, defense = self.model, self.defense
        vocabulary = model.plugin.vocabulary_for(words, resources)
        width = defense.plugin.width(defense.settings, vectors.shape[1])
        task = Task(self.classes, pairs, vocabulary, vectors, width, resources)
        # Built on the CPU, so that a seed gives the same first weights on every device.
        with torch_stream(torch.device("cpu"), seed, "first weights"), torch.device("cpu"):
            built = defense.plugin(defense.settings, model.plugin(model.settings, task), vocabulary)
        return built.to(self.device)

    def restore(self, checkpoint: Checkpoint) -> Defense:
        vectors = torch.zeros(checkpoint.vectors_shape, device="cpu")
        shape = (checkpoint.vocabulary, checkpoint.pairs, checkpoint.resources)
        defense = self.build(vectors, *shape, seed=0)
        defense.load_state_dict(checkpoint.weights)
        return defense.eval()


@dataclass(frozen=True)
class Trained(Subject):
    source: Source
    split_name: str
    blueprint: Blueprint
    settings: TrainSettings
    synonyms: Synonyms
    min_count: int
    #: None for a model that brings its own.
    vectors: Vectors | None

    def __post_init__(self) -> None:
        self.source.require_trainable()
        self.source.split(self.split_name)
        if self.min_count and len(self.vocabulary) < len(RESERVED) + 2:
            raise InputError(f"threat.min_count={self.min_count} leaves no words. Lower it.")

    @property
    def names(self) -> tuple[str, str]:
        return self.blueprint.model.name, self.blueprint.defense.name

    @property
    def choices(self) -> Sequence[Choice[Any]]:
        return self.blueprint.model, self.blueprint.defense

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = self.source.train_and_validation
        rows = self.settings.rows
        return (training if rows is None else hold_out(training, rows)[0]), validation

    @cached_property
    def vocabulary(self) -> Vocabulary:
        texts = [*self.splits[0].texts, *(self.splits[0].premises or ())]
        return Vocabulary.of_training(texts, self.synonyms, self.min_count)

    def cached(self, seed: int) -> tuple[str, Prepared | None]:
        key = self._key(seed)
        if checkpoint := Checkpoint.read(checkpoint_file(key)):
            return "yes", self._prepared(checkpoint, key)
        return "partly" if _state_file(key).exists() else "no", None

    def fetch(self, seed: int) -> None:
        if self.vectors and not checkpoint_file(self._key(seed)).exists():
            self.vectors.load(self.vocabulary, self.blueprint.device)

    def prepare(self, seed: int) -> Prepared:
        key = self._key(seed)
        path = checkpoint_file(key)
        with cache.locked(path):
            checkpoint = Checkpoint.read(path)
            if checkpoint is None:
                checkpoint = self._train(seed, _state_file(key))
                checkpoint.write(path)
                _state_file(key).unlink(missing_ok=True)
            else:
                notice(f"Using cached weights, trained on {checkpoint.training['device']}.")
        return self._prepared(checkpoint, key)

    def _prepared(self, checkpoint: Checkpoint, key: str) -> Prepared:
        # Names are this run's: the same table or vectors may have been cached under others.
        facts = TrainingFacts(**checkpoint.training, vectors=self.vectors and self.vectors.name)
        return Prepared(
            self.blueprint.restore(checkpoint).victim(),
            self.split_name,
            self.source.split(self.split_name),
            self.source.data.labels,
            replace(self.synonyms, entries=checkpoint.vocabulary.synonyms.entries),
            self.blueprint.model.facts,
            self.blueprint.defense.facts,
            self._warnings(facts),
            weights=checkpoint.checksum,
            checkpoint=key,
            train_seconds=checkpoint.seconds,
            training=facts,
            is_cheap=self.vectors is not None,
        )

    def _key(self, seed: int) -> str:
        """A hash of all that determines the weights."""
        defense = self.blueprint.defense.facts.model_dump()
        for name in self.blueprint.defense.plugin.prediction_settings:
            del defense["settings"][name]
        return digest(
            stage_digest(*_CODE),
            [split.checksum for split in self.splits],
            self.blueprint.classes,
            (self.synonyms.checksum, self.min_count, self.vectors and self.vectors.version),
            (self.blueprint.model.facts.model_dump(), defense),
            (self.settings.to_dict(), seed),
        )[: cache.KEY_LENGTH]

    def _train(self, seed: int, state_file: Path) -> Checkpoint:
        blueprint, words, training = self.blueprint, self.vocabulary, self.splits[0]
        vectors, missing = torch.empty(0, 0), 0
        if self.vectors:
            vectors, missing = self.vectors.load(words, blueprint.device)
        notice(f"Training on {len(training):,} examples.")
        pairs, resources = training.premises is not None, blueprint.model.resources
        defense = blueprint.build(vectors, words, pairs, resources, seed)
        with torch_stream(blueprint.device, seed, "pretrained"):
            defense.model.load_pretrained()
        history = train(defense, self.splits, self.settings, seed, state_file)
        facts = {
            "settings": self.settings.to_dict(),
            "checksum": digest([split.checksum for split in self.splits]),
            "rows": len(training),
            "vectors_checksum": self.vectors and self.vectors.checksum,
            "vocabulary": len(words),
            "words_without_vectors": missing,
            "validation_scores": [round(score, 6) for score in history.scores],
            "best_epoch": history.best_epoch,
            "device": device_name(blueprint.device),
        }
        weights = {name: tensor.cpu() for name, tensor in defense.state_dict().items()}
        shape = list(vectors.shape)
        return Checkpoint(weights, words, shape, pairs, resources, facts, history.seconds)

    def _warnings(self, facts: TrainingFacts) -> list[str]:
        warnings = list(self.source.data.training_warnings)
        if facts.rows < (self.settings.rows or 0):
            warnings.append(f"There are only {facts.rows:,} training rows, fewer than train.rows.")
        if missing := facts.words_without_vectors:
            warnings.append(
                f"{facts.vectors} lacks {missing:,} of the vocabulary's {facts.vocabulary:,} "
                "words, which start from small random vectors."
            )
        seen = set(self.splits[0].examples)
        if repeated := sum(one in seen for one in self.source.split(self.split_name).examples):
            warnings.append(f"{repeated:,} {self.split_name} text(s) are also training texts.")
        return warnings


def _state_file(key: str) -> Path:
    return cache.entry("training", key, ".safetensors")
