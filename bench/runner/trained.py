"""A model that bench trains under a defense, or takes from the cache."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from bench.core import cache
from bench.core.devices import device_name
from bench.core.digests import digest, stage_digest
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.data.splits import hold_out
from bench.models.model import Model
from bench.records.record import TrainingFacts
from bench.runner.choice import Choice
from bench.runner.source import Source
from bench.runner.subject import Prepared, Subject
from bench.text.synonyms import Synonyms
from bench.text.vectors import load_vectors, vectors_version
from bench.text.vocabulary import RESERVED, Vocabulary
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.training.loop import torch_stream, train
from bench.training.settings import TrainSettings

_CODE = ("training/*.py", "text/tokens.py", "text/vocabulary.py", "core/streams.py")


def checkpoint_file(key: str) -> Path:
    return cache.entry("models", key, ".safetensors")


@dataclass(frozen=True)
class Blueprint:
    model: Choice[Model]
    defense: Choice[Defense]
    classes: int
    device: torch.device

    def build(self, vectors: Tensor, vocabulary: Vocabulary, seed: int) -> Defense:
        # Built on the CPU, so that a seed gives the same first weights on every device.
        with torch_stream(torch.device("cpu"), seed, "first weights"), torch.device("cpu"):
            model = self.model.plugin(self.model.settings, vectors, self.classes)
            defense = self.defense.plugin(self.defense.settings, model, vocabulary)
        return defense.to(self.device)

    def restore(self, checkpoint: Checkpoint) -> Defense:
        defense = self.build(checkpoint.vectors, checkpoint.vocabulary, seed=0)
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
    vectors: str

    def __post_init__(self) -> None:
        self.source.require_trainable()
        if self.min_count and len(self.vocabulary) < len(RESERVED) + 2:
            raise InputError(f"threat.min_count={self.min_count} leaves no words. Lower it.")

    @property
    def title(self) -> str:
        return f"{self.blueprint.model.name} with {self.blueprint.defense.name}"

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = self.source.train_and_validation
        rows = self.settings.rows
        return (training if rows is None else hold_out(training, rows)[0]), validation

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of_training(self.splits[0].texts, self.synonyms, self.min_count)

    def prepare(self, seed: int) -> Prepared:
        key = self._key(seed)
        path = checkpoint_file(key)
        with cache.locked(path):
            checkpoint = Checkpoint.read(path)
            if checkpoint is None:
                state_file = cache.entry("training", key, ".safetensors")
                checkpoint = self._train(seed, state_file)
                checkpoint.write(path)
                state_file.unlink(missing_ok=True)
            else:
                notice(f"Using cached weights, trained on {checkpoint.training['device']}.")
        training = dict(checkpoint.training)
        return Prepared(
            self.blueprint.restore(checkpoint).victim(),
            self.split_name,
            self.source.split(self.split_name),
            self.source.data.labels,
            checkpoint.vocabulary.synonyms,
            self.blueprint.model.facts,
            self.blueprint.defense.facts,
            self._warnings(),
            weights=checkpoint.checksum,
            checkpoint=key,
            train_seconds=training.pop("seconds"),
            training=TrainingFacts(**training),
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
            (self.synonyms.checksum, self.min_count, vectors_version(self.vectors)),
            (self.blueprint.model.facts.model_dump(), defense),
            (self.settings.to_dict(), seed),
        )[: cache.KEY_LENGTH]

    def _train(self, seed: int, state_file: Path) -> Checkpoint:
        device = self.blueprint.device
        vectors = load_vectors(self.vectors, self.vocabulary, device)
        notice(f"Training on {len(self.splits[0]):,} examples.")
        defense = self.blueprint.build(vectors, self.vocabulary, seed)
        history = train(defense, self.splits, self.settings, seed, state_file)
        facts = TrainingFacts(
            settings=self.settings.to_dict(),
            checksum=digest([split.checksum for split in self.splits]),
            rows=len(self.splits[0]),
            vectors=self.vectors,
            vocabulary=len(self.vocabulary),
            validation_scores=[round(score, 6) for score in history.scores],
            best_epoch=history.best_epoch,
            device=device_name(device),
        )
        weights = {name: tensor.cpu() for name, tensor in defense.state_dict().items()}
        training = {**facts.model_dump(), "seconds": history.seconds}
        return Checkpoint(weights, self.vocabulary, training)

    def _warnings(self) -> list[str]:
        warnings = list(self.source.data.training_warnings)
        seen = set(self.splits[0].texts)
        if repeated := sum(text in seen for text in self.source.split(self.split_name).texts):
            warnings.append(f"{repeated:,} {self.split_name} text(s) are also training texts.")
        return warnings
