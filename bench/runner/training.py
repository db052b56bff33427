"""The weights of a spec: found among the trained ones, or trained now."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.core import versions
from bench.core.devices import device_name
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.files import writing
from bench.core.progress import notice
from bench.core.source_code import is_built_in
from bench.core.storage import cache
from bench.core.storage.tensor_files import DamagedFile
from bench.data.dataset import Split
from bench.models.model import Model
from bench.results.record import Record
from bench.runner.combinations import is_wrapper
from bench.runner.inputs import Inputs, weights_file
from bench.spec.plugins import pinned, without_deleted_settings
from bench.spec.spec import NO_DEFENSE, Ref, Spec, Stored, Trained, differences
from bench.threats.threat import Threat
from bench.training.checkpoint import Blueprint, Checkpoint
from bench.training.corpus import Corpus
from bench.training.defense import Defense
from bench.training.loop import torch_stream, train
from bench.training.settings import TrainSettings


@dataclass(frozen=True)
class Training:
    spec: Spec
    inputs: Inputs
    #: Applied to the training and validation rows. The vocabulary stays that of the corpus.
    edit: Callable[[Split], Split] = lambda split: split

    @property
    def _asked(self) -> Trained:
        source = self.spec.system.source
        assert isinstance(source, Trained)
        return source

    @cached_property
    def blueprint(self) -> Blueprint:
        spec, inputs, source = self.spec, self.inputs, self._asked
        model = inputs.choice("model", Model, without_deleted_settings("model", source.model))
        if isinstance(source, Stored):
            model = replace(model, stored_resources=inputs.checkpoint(spec).resources)
        defense = without_deleted_settings("defense", source.defense)
        labels = spec.system.labels or inputs.data(spec.data).data.labels
        return Blueprint(model, inputs.choice("defense", Defense, defense), labels, inputs.device)

    @cached_property
    def source(self) -> Trained:
        """With the checksums of its rows and of today's code."""
        source, model, defense = self._asked, self.blueprint.model, self.blueprint.defense
        stages = versions.raised_stages("training", *(["vectors"] if source.vectors else []))
        threats = (
            pinned(one, self.inputs.choice("threat", Threat, one)) for one in source.trains_on
        )
        return source.but(
            model=pinned(source.model, model),
            defense=pinned(source.defense, defense),
            trains_on=tuple(threats),
            rows=self.corpus.checksum,
            stages=stages | versions.raised_bases(model.plugin, defense.plugin),
        )

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus(self.spec)

    @property
    def settings(self) -> TrainSettings:
        return TrainSettings.parse("train", TrainSettings.added() | self._asked.train.settings)

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = map(self.edit, self.corpus.splits)
        return training, validation

    @cached_property
    def key(self) -> str:
        corpus, unused = self.corpus, self.blueprint.defense.plugin.prediction_settings
        rows = [split.checksum for split in self.splits], list(corpus.source.data.labels)
        data = rows, corpus.synonyms.checksum, corpus.min_count, self.spec.system.seed
        return digest(self.source.identity(unused), data)[: cache.KEY_LENGTH]

    @property
    def file(self) -> Path:
        return weights_file(self.key)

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

    def found_through(self, records: Sequence[Record]) -> Checkpoint | None:
        """The weights of a record of this very training, whatever their file is called."""
        for record, changes in self._earlier(records):
            with suppress(DamagedFile):
                if not changes and self._fits(record, found := Checkpoint.read(_file_of(record))):
                    return found
        return None

    def why_again(self, records: Sequence[Record]) -> str | None:
        """Why the weights of the nearest earlier record of this model will not do."""
        own = (one for one in self._earlier(records) if one[0].dataset.name == self.spec.data.name)
        if (nearest := min(own, key=lambda one: len(one[1]), default=None)) is None:
            return None
        record, file = nearest[0], _file_of(nearest[0])
        rest = "its plugins' files have changed" if file.exists() else f"{file} is gone"
        why = "; ".join(nearest[1]) or rest
        return f"Training {self.spec.model_title} without the weights of record {record.id}: {why}."

    def _earlier(self, records: Sequence[Record]) -> list[tuple[Record, list[str]]]:
        """Those of its model, defense and seed, the newest first, each with how it differs."""
        now, found = self.source, []
        for record in reversed(records):
            then, is_alike = record.spec.system.source, record.seed == self.spec.system.seed
            is_alike &= then.name == now.name
            if not (is_alike and isinstance(then, Trained)):
                continue
            with suppress(InputError):  # An older record may give a user's wrapper as the defense.
                if is_wrapper(then.defense.name):
                    then = then.but(defense=Ref(name=NO_DEFENSE))
            if then.defense.name == now.defense.name:
                found.append((record, self._changes(record.spec, then)))
        return found

    def _changes(self, earlier: Spec, then: Trained) -> list[str]:
        now, (model, defense) = self.source, (self.blueprint.model, self.blueprint.defense)

        def named(source: Trained, spec: Spec, table: str | None) -> dict[str, Any]:
            own = source.named(defense.plugin.prediction_settings)
            return own | {"threat.min_count": spec.threat.min_count, "the table": str(table)[:12]}

        ours = named(now, self.spec, self.corpus.vocabulary.synonyms.checksum)
        changes = differences(ours, named(then, earlier, earlier.system.table.checksum))
        if raised := versions.version_changes(now.versions, then.versions):
            return changes + raised
        each = ((model, now.model, then.model), (defense, now.defense, then.defense))
        edited = (
            a.name for c, a, b in each if not is_built_in(c.plugin) and a.checksum != b.checksum
        )
        return changes + [f"the code of {name} has changed" for name in edited]

    def _fits(self, record: Record, checkpoint: Checkpoint) -> bool:
        return (
            checkpoint.checksum == record.model.weights
            and checkpoint.training["checksum"] == self.corpus.checksum
            and checkpoint.vocabulary.checksum == self.corpus.vocabulary.checksum
            and digest(checkpoint.resources) == digest(self.blueprint.model.resources)
        )

    def initial_vectors(self) -> tuple[Tensor, int]:
        if (vectors := self.inputs.vectors(self._asked)) is None:
            return torch.empty(0, 0), 0
        return vectors.load(self.corpus.vocabulary, self.inputs.device)

    def untrained(self, vectors: Tensor) -> Defense:
        pairs, seed = self.splits[0].premises is not None, self.spec.system.seed
        defense = self.blueprint.build(vectors, self.corpus.vocabulary, pairs, seed)
        with torch_stream(self.inputs.device, seed, "pretrained"):
            defense.model.load_pretrained()
        encode, read = defense.vocabulary.encode_example, defense.model.settings.max_tokens
        defense.model.choose_features(encode(one, read) for one in self.splits[0].examples)
        return defense

    def _train(self) -> Checkpoint:
        words, (vectors, missing) = self.corpus.vocabulary, self.initial_vectors()
        notice(f"Training on {len(self.splits[0]):,} examples.")
        defense, seed = self.untrained(vectors), self.spec.system.seed
        feeds = [defense.batches(split, self.settings.batch_size) for split in self.splits]
        history = train(defense, feeds[0], feeds[1], self.settings, seed, self.state_file)
        facts = {
            "settings": self.settings.stored(),
            "checksum": self.corpus.checksum,
            "rows": len(self.splits[0]),
            "vectors_checksum": self._asked.vectors and self._asked.vectors.checksum,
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


def _file_of(record: Record) -> Path:
    return weights_file(str(record.model.checkpoint))
