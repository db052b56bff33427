"""The weights of a cell: found among the trained ones, or trained now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from bench.core.devices import device_name
from bench.core.files import writing
from bench.core.progress import notice
from bench.core.versions import Key
from bench.data.dataset import Split
from bench.models.model import Model
from bench.records import identity
from bench.records.cell import Cell, Part, Stored
from bench.records.record import Record
from bench.runner.combinations import trained_under
from bench.runner.inputs import Inputs, weights_file
from bench.storage import cache
from bench.storage.tensor_files import DamagedFile
from bench.training.checkpoint import Blueprint, Checkpoint
from bench.training.corpus import Corpus
from bench.training.defense import Defense
from bench.training.loop import torch_stream, train
from bench.training.settings import TrainSettings


@dataclass(frozen=True)
class Training:
    cell: Cell
    inputs: Inputs
    #: Applied to the training and validation rows. The vocabulary stays that of the corpus.
    edit: Callable[[Split], Split] = lambda split: split

    @cached_property
    def blueprint(self) -> Blueprint:
        cell, inputs = self.cell, self.inputs
        plugin = Part(cell.adapter or cell.model.name, cell.model.settings)
        model = inputs.choice("model", Model, plugin)
        if cell.stored:
            model = replace(model, stored_resources=inputs.checkpoint(cell.stored).resources)
        defense = trained_under(cell.defense)
        labels = cell.labels or inputs.data(cell.dataset).data.labels
        return Blueprint(model, inputs.choice("defense", Defense, defense), labels, inputs.device)

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus(self.cell)

    @property
    def settings(self) -> TrainSettings:
        return TrainSettings.parse("train", self.cell.train or {})

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = map(self.edit, self.corpus.splits)
        return training, validation

    @cached_property
    def key(self) -> Key:
        vectors, plugins = self.inputs.vectors(self.cell), self.blueprint
        start = (self.corpus, self.splits, vectors.key if vectors else None)
        return identity.weights_key(*start, plugins, self.settings, self.cell.seed)

    @property
    def file(self) -> Path:
        return cache.entry("models", self.key, ".safetensors")

    @property
    def state_file(self) -> Path:
        return cache.entry("training", self.key, ".safetensors")

    def checkpoint(self, make: Callable[[], Checkpoint] | None = None) -> Checkpoint:
        """The stored one. If there is none, it is trained or taken from `make`, and stored."""
        with cache.locked(path := self.file):
            try:
                checkpoint = Checkpoint.read(path)
                notice(f"Using cached weights, trained on {checkpoint.training['device']}.")
                return checkpoint
            except DamagedFile as fault:
                if path.exists():
                    with writing(path):
                        aside = path.replace(path.with_suffix(".damaged"))
                    notice(f"{path} is damaged ({fault}). It is kept as {aside.name}.")
            checkpoint = (make or self._train)()
            checkpoint.write(path)
            self.state_file.unlink(missing_ok=True)
        return checkpoint

    def why_again(self, records: Sequence[Record]) -> str | None:
        """Why the weights of the nearest earlier record of this model will not do."""
        cell, corpus, vectors = self.cell, self.corpus, self.inputs.vectors(self.cell)
        model, defense = self.blueprint.model, self.blueprint.defense
        sections = {choice.name: choice.settings.to_dict() for choice in (model, defense)}
        for name in defense.plugin.prediction_settings:
            del sections[defense.name][name]
        now = identity.flat(sections | {"train": self.settings.to_dict(), "threat": cell.threat})
        start = (vectors.name, vectors.checksum) if vectors else (None, None)
        now |= identity.trained_from(corpus.checksum, *start)
        swaps = [part.name for part in cell.train_threats]
        now["the table"] = f"{corpus.vocabulary.synonyms.checksum[:12]}{_of(swaps)}"

        def changes(record: Record) -> list[str]:
            then = {name: v for name, v in identity.cell_of(record).items() if name in now}
            threat = record.threat
            table = (threat.train_checksum or threat.synonyms_checksum)[:12]
            then["the table"] = table + _of(threat.train_threats)
            code = identity.code_changes(record, (model, defense), "vectors", "training")
            return [*identity.differences(now, then), *code]

        names = (cell.dataset.name, cell.model.name, defense.name)
        own = [r for r in records if names == (r.dataset.name, r.model.name, r.defense.name)]
        trained = [r for r in reversed(own) if r.model.checkpoint and r.seed == cell.seed]
        if not trained:
            return None
        nearest = min(trained, key=lambda record: len(changes(record)))
        file = weights_file(Stored(nearest))
        rest = "its plugins' files have changed" if file.exists() else f"{file} is gone"
        why = "; ".join(changes(nearest)) or rest
        return f"Training {cell.model_title} without the weights of record {nearest.id}: {why}."

    def initial_vectors(self) -> tuple[Tensor, int]:
        if (vectors := self.inputs.vectors(self.cell)) is None:
            return torch.empty(0, 0), 0
        return vectors.load(self.corpus.vocabulary, self.inputs.device)

    def untrained(self, vectors: Tensor) -> Defense:
        pairs, seed = self.splits[0].premises is not None, self.cell.seed
        defense = self.blueprint.build(vectors, self.corpus.vocabulary, pairs, seed)
        with torch_stream(self.inputs.device, seed, "pretrained"):
            defense.model.load_pretrained()
        encode, read = defense.vocabulary.encode_example, defense.model.settings.max_tokens
        defense.model.choose_features(encode(one, read) for one in self.splits[0].examples)
        return defense

    def _train(self) -> Checkpoint:
        words, (vectors, missing) = self.corpus.vocabulary, self.initial_vectors()
        notice(f"Training on {len(self.splits[0]):,} examples.")
        defense, source = self.untrained(vectors), self.inputs.vectors(self.cell)
        feeds = [defense.batches(split, self.settings.batch_size) for split in self.splits]
        history = train(defense, feeds[0], feeds[1], self.settings, self.cell.seed, self.state_file)
        facts = {
            "settings": self.settings.stored(),
            "checksum": self.corpus.checksum,
            "rows": len(self.splits[0]),
            "vectors_checksum": source and source.checksum,
            "vocabulary": len(words),
            "words_without_vectors": missing,
            "validation_scores": [round(score, 6) for score in history.scores],
            "best_epoch": history.best_epoch,
            "device": device_name(self.inputs.device),
        }
        weights = {name: tensor.cpu() for name, tensor in defense.state_dict().items()}
        shape, resources = list(vectors.shape), self.blueprint.model.resources
        pairs = defense.model.pairs
        return Checkpoint(weights, words, shape, pairs, resources, facts, history.seconds)


def _of(threats: Sequence[str]) -> str:
    """For a table that is more than synonyms, what a defense trained on."""
    return f" (of {'+'.join(threats)})" if {*threats} - {"synonyms"} else ""
