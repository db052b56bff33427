"""A model that bench trains under a defense, or takes from the cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.core import cache
from bench.core.devices import device_name
from bench.core.digests import digest, stage_digest
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.evaluation.choice import Choice
from bench.models.model import Model, Task
from bench.models.victim import Victim
from bench.records.record import TrainingFacts
from bench.runner.corpus import Corpus
from bench.runner.subject import Prepared, Subject
from bench.text.vectors import Vectors
from bench.text.vocabulary import Vocabulary
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.training.loop import torch_stream, train
from bench.training.settings import TrainSettings

_CODE = (
    *(
        "training/*.py",
        "core/streams.py",
        "core/noise.py",
        "models/intervals.py",
        "models/lstm.py",
        "models/words.py",
    ),
    *("text/tokens.py", "text/vocabulary.py", "text/pieces.py"),
)


def checkpoint_file(key: str) -> Path:
    return cache.entry("models", key, ".safetensors")


@dataclass(frozen=True)
class Blueprint:
    model: Choice[Model]
    defense: Choice[Defense]
    labels: Sequence[str]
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
        task = Task(self.labels, pairs, vocabulary, vectors, width, resources)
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
    corpus: Corpus
    split_name: str
    blueprint: Blueprint
    settings: TrainSettings
    #: None for a model that brings its own.
    vectors: Vectors | None
    #: Applied to the training and validation rows. The vocabulary stays that of the corpus.
    edit: Callable[[Split], Split] = lambda split: split
    #: The name of the user's model that it starts from, if it does.
    title: str | None = None

    def __post_init__(self) -> None:
        self.corpus.source.split(self.split_name)
        defense = self.blueprint.defense
        defense.plugin.check(defense.settings, self.blueprint.labels)

    @property
    def names(self) -> tuple[str, str]:
        return self.title or self.blueprint.model.name, self.blueprint.defense.name

    @property
    def choices(self) -> Sequence[Choice[Any]]:
        return self.blueprint.model, self.blueprint.defense

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = map(self.edit, self.corpus.splits)
        return training, validation

    def cached(self, seed: int) -> tuple[str, Prepared | None]:
        key = self.key(seed)
        if checkpoint := Checkpoint.read(checkpoint_file(key)):
            return "yes", self.prepared(checkpoint, key)
        return "partly" if _state_file(key).exists() else "no", None

    def fetch(self, seed: int) -> None:
        if self.vectors and not checkpoint_file(self.key(seed)).exists():
            self.vectors.fetch(self.corpus.vocabulary, self.blueprint.device)

    def prepare(self, seed: int) -> Prepared:
        return self.prepared(self.checkpoint(seed), self.key(seed))

    def checkpoint(self, seed: int) -> Checkpoint:
        key = self.key(seed)
        path = checkpoint_file(key)
        with cache.locked(path):
            checkpoint = Checkpoint.read(path)
            if checkpoint is None:
                checkpoint = self._train(seed, _state_file(key))
                checkpoint.write(path)
                _state_file(key).unlink(missing_ok=True)
            else:
                notice(f"Using cached weights, trained on {checkpoint.training['device']}.")
        return checkpoint

    def untrained(self, seed: int) -> Victim:
        return self.start(self.initial_vectors()[0], seed).eval().victim()

    def key(self, seed: int) -> str:
        """A hash of all that determines the weights."""
        corpus, defense = self.corpus, self.blueprint.defense.facts.model_dump()
        for name in self.blueprint.defense.plugin.prediction_settings:
            del defense["settings"][name]
        return digest(
            stage_digest(*_CODE),
            (corpus.checksum, [split.checksum for split in self.splits]),
            list(self.blueprint.labels),
            (corpus.synonyms.checksum, corpus.min_count, self.vectors and self.vectors.version),
            (self.blueprint.model.facts.model_dump(), defense),
            (self.settings.to_dict(), seed),
        )[: cache.KEY_LENGTH]

    def prepared(self, checkpoint: Checkpoint, key: str) -> Prepared:
        # Names are this run's: the same table or vectors may have been cached under others.
        facts = TrainingFacts(**checkpoint.training, vectors=self.vectors and self.vectors.name)
        return Prepared(
            self.blueprint.restore(checkpoint).victim(),
            self.corpus.source.split(self.split_name),
            self.blueprint.labels,
            replace(self.corpus.synonyms, entries=checkpoint.vocabulary.synonyms.entries),
            self.blueprint.model.facts.model_copy(update={"name": self.names[0]}),
            self.blueprint.defense.facts,
            self._warnings(facts),
            weights=checkpoint.checksum,
            checkpoint=key,
            adapter=self.title and self.blueprint.model.name,
            train_seconds=checkpoint.seconds,
            training=facts,
            is_cheap=self.vectors is not None,
        )

    def initial_vectors(self) -> tuple[Tensor, int]:
        if self.vectors is None:
            return torch.empty(0, 0), 0
        return self.vectors.load(self.corpus.vocabulary, self.blueprint.device)

    def start(self, vectors: Tensor, seed: int) -> Defense:
        blueprint, pairs = self.blueprint, self.splits[0].premises is not None
        resources = blueprint.model.resources
        defense = blueprint.build(vectors, self.corpus.vocabulary, pairs, resources, seed)
        with torch_stream(blueprint.device, seed, "pretrained"):
            defense.model.load_pretrained()
        return defense

    def _train(self, seed: int, state_file: Path) -> Checkpoint:
        words, (vectors, missing) = self.corpus.vocabulary, self.initial_vectors()
        notice(f"Training on {len(self.splits[0]):,} examples.")
        defense = self.start(vectors, seed)
        training, validation = (defense.batches(s, self.settings.batch_size) for s in self.splits)
        history = train(defense, training, validation, self.settings, seed, state_file)
        facts = {
            "settings": self.settings.to_dict(),
            "checksum": self.corpus.checksum,
            "rows": len(self.splits[0]),
            "vectors_checksum": self.vectors and self.vectors.checksum,
            "vocabulary": len(words),
            "words_without_vectors": missing,
            "validation_scores": [round(score, 6) for score in history.scores],
            "best_epoch": history.best_epoch,
            "device": device_name(self.blueprint.device),
        }
        weights = {name: tensor.cpu() for name, tensor in defense.state_dict().items()}
        shape, resources = list(vectors.shape), self.blueprint.model.resources
        return Checkpoint(
            weights, words, shape, defense.model.pairs, resources, facts, history.seconds
        )

    def _warnings(self, facts: TrainingFacts) -> list[str]:
        source = self.corpus.source
        warnings = list(source.data.training_warnings)
        if facts.rows < (self.settings.rows or 0):
            warnings.append(f"There are only {facts.rows:,} training rows, fewer than train.rows.")
        if missing := facts.words_without_vectors:
            warnings.append(
                f"{facts.vectors} lacks {missing:,} of the vocabulary's {facts.vocabulary:,} "
                "words, which start from small random vectors."
            )
        seen = set(self.splits[0].examples)
        if repeated := sum(one in seen for one in source.split(self.split_name).examples):
            warnings.append(f"{repeated:,} {self.split_name} text(s) are also training texts.")
        return warnings


def _state_file(key: str) -> Path:
    return cache.entry("training", key, ".safetensors")
