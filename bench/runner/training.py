"""The weights of a spec: found among the trained ones, or trained now."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.core import versions
from bench.core.deadline import paused
from bench.core.devices import device_name
from bench.core.digests import digest
from bench.core.errors import DoesNotApply
from bench.core.files import writing
from bench.core.progress import notice
from bench.core.source_code import is_built_in
from bench.core.storage import cache
from bench.core.storage.tensor_files import DamagedFile
from bench.data.dataset import Split
from bench.models.model import Model
from bench.models.text_model import TextModel
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.inputs import weights_file
from bench.runner.stored import spec_of
from bench.spec.parts import Copies, Stored, Trained
from bench.spec.plugins import pinned, without_deleted_settings
from bench.spec.spec import Spec, differences
from bench.threats.text.named import ANY_THREAT
from bench.threats.threat import Threat
from bench.training.checkpoint import Blueprint, Checkpoint
from bench.training.copies import Editor
from bench.training.corpus import shortened
from bench.training.defense import Defense
from bench.training.loop import fit, torch_stream, train
from bench.training.settings import TrainSettings


@dataclass(frozen=True)
class Training:
    cell: Cell
    #: Applied to the training and validation rows. The vocabulary stays that of the corpus.
    edit: Callable[[Split], Split] = lambda split: split

    @cached_property
    def blueprint(self) -> Blueprint:
        spec, inputs, source = self.cell.spec, self.cell.inputs, self.cell.trained
        model = inputs.choice("model", Model, without_deleted_settings("model", source.model))
        if isinstance(source, Stored):
            model = replace(model, stored_resources=inputs.checkpoint(spec).resources)
        defense = without_deleted_settings("defense", source.defense)
        labels = spec.system.labels or self.cell.labels
        return Blueprint(model, inputs.choice("defense", Defense, defense), labels, inputs.device)

    @cached_property
    def source(self) -> Trained:
        """With the checksums of its rows and of today's code."""
        source, model, defense = self.cell.trained, self.blueprint.model, self.blueprint.defense
        uses = {"training": True, "vectors": source.vectors, "copies": self._copies}
        stages = versions.raised_stages(*(stage for stage, is_used in uses.items() if is_used))
        choose = partial(self.cell.inputs.choice, "threat", Threat)
        return source.but(
            model=pinned(source.model, model),
            defense=pinned(source.defense, defense),
            trains_on=tuple(pinned(one, choose(one)) for one in source.trains_on),
            copies=self._copies,
            rows=self.cell.corpus.checksum,
            stages=stages | versions.raised_bases(model.plugin, defense.plugin),
        )

    @cached_property
    def _copies(self) -> Copies | None:
        if self._editor is None:
            return None
        label, members = self._source_label, self.cell.corpus.copied
        checksum = digest([dict(member.facts) for member in members], label)
        return Copies(threats=tuple(self._editor.threats), source_label=label, checksum=checksum)

    @cached_property
    def _editor(self) -> Editor | None:
        corpus, label = self.cell.corpus, self._source_label
        if not (corpus.swaps and corpus.copied):
            return None
        threat = replace(corpus.swaps, members=corpus.copied)
        flagged = None if label is None else self.cell.labels.index(label)
        return Editor(threat, self.splits[0], flagged, corpus.reads_pieces)

    @property
    def _source_label(self) -> str | None:
        # Another pair's hypothesis says something about this premise too, so it is not harmless.
        goal, has_pairs = self.cell.spec.goal, self.splits[0].premises is not None
        return None if goal is None or has_pairs else goal.source_label

    @property
    def settings(self) -> TrainSettings:
        return TrainSettings.parse(
            "train", TrainSettings.added() | self.cell.trained.train.settings
        )

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = map(self.edit, self.cell.corpus.splits)
        return shortened(training, self.settings.tokens), shortened(
            validation, self.settings.tokens
        )

    @cached_property
    def key(self) -> str:
        corpus, unused = self.cell.corpus, self.blueprint.defense.plugin.prediction_settings
        rows = [split.checksum for split in self.splits], list(corpus.source.data.labels)
        data = rows, corpus.synonyms.checksum, corpus.min_count, self.cell.spec.system.seed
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
            checkpoint = make() if make else self.train(*self.initial_vectors())
            checkpoint.write(path)
            self.state_file.unlink(missing_ok=True)
        return checkpoint

    def _require_something_to_train_on(self) -> None:
        """`any` has no substitutes, so most defenses would train as if they were none."""
        defense, threats = self.blueprint.defense, [one.name for one in self.source.trains_on]
        knows_it = defense.plugin.trains_on_anything is not Defense.trains_on_anything
        if ANY_THREAT in threats and not (knows_it or self._copies):
            raise DoesNotApply(
                f"{defense.name} cannot train on {ANY_THREAT}. Give it a table, as with "
                "--train-synonyms wordnet."
            )

    def found_through(self, records: Sequence[Record]) -> Checkpoint | None:
        """The weights of a record of this very training, whatever their file is called."""
        for record, changes in self._earlier(records):
            with suppress(DamagedFile):
                if not changes and self._fits(record, found := Checkpoint.read(_file_of(record))):
                    return found
        return None

    def why_again(self, records: Sequence[Record]) -> str | None:
        """Why the weights of the nearest earlier record of this model will not do."""
        spec = self.cell.spec
        own = (one for one in self._earlier(records) if one[0].dataset.name == spec.data.name)
        if (nearest := min(own, key=lambda one: len(one[1]), default=None)) is None:
            return None
        record, file = nearest[0], _file_of(nearest[0])
        rest = "its plugins' files have changed" if file.exists() else f"{file} is gone"
        why = "; ".join(nearest[1]) or rest
        return f"Training {spec.model_title} without the weights of record {record.id}: {why}."

    def _earlier(self, records: Sequence[Record]) -> list[tuple[Record, list[str]]]:
        """Those of its model, defense and seed, the newest first, each with how it differs."""
        now, seed, found = self.source, self.cell.spec.system.seed, []
        for record in reversed(records):
            if (record.spec.system.source.name, record.seed) == (now.name, seed):
                then = spec_of(record).system.source
                if isinstance(then, Trained) and then.defense.name == now.defense.name:
                    found.append((record, self._changes(record.spec, then)))
        return found

    def _changes(self, earlier: Spec, then: Trained) -> list[str]:
        now, (model, defense) = self.source, (self.blueprint.model, self.blueprint.defense)

        def named(source: Trained, spec: Spec, table: str | None) -> dict[str, Any]:
            own = source.named(defense.plugin.prediction_settings)
            return own | {"threat.min_count": spec.threat.min_count, "the table": str(table)[:12]}

        ours = named(now, self.cell.spec, self.cell.corpus.vocabulary.synonyms.checksum)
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
            and checkpoint.training["checksum"] == self.cell.corpus.checksum
            and checkpoint.vocabulary.checksum == self.cell.corpus.vocabulary.checksum
            and digest(checkpoint.resources) == digest(self.blueprint.model.resources)
        )

    @paused()
    def initial_vectors(self) -> tuple[Tensor, int]:
        """With the number of words that have none."""
        if (vectors := self.cell.vectors) is None:
            return torch.empty(0, 0), 0
        return vectors.load(self.cell.corpus.vocabulary, self.cell.inputs.device)

    def untrained(self, vectors: Tensor) -> Defense:
        pairs, seed = self.splits[0].premises is not None, self.cell.spec.system.seed
        defense = self.blueprint.build(vectors, self.cell.corpus.vocabulary, pairs, seed)
        with torch_stream(self.cell.inputs.device, seed, "pretrained"):
            defense.model.load_pretrained()
        encode, settings = defense.vocabulary.encode_example, defense.model.settings
        encoded = (encode(example, settings.max_tokens) for example in self.splits[0].examples)
        defense.model.choose_features(encoded, self.splits[0].classes)
        return defense

    @paused()
    def train(self, vectors: Tensor, missing: int) -> Checkpoint:
        self._require_something_to_train_on()
        words = self.cell.corpus.vocabulary
        notice(f"Training on {len(self.splits[0]):,} examples.")
        defense, seed = self.untrained(vectors), self.cell.spec.system.seed
        if isinstance(defense.model, TextModel):
            history, device = fit(defense.model, *self.splits, seed), torch.device("cpu")
        else:
            size, editor = self.settings.batch_size, self._editor
            feeds = [defense.batches(split, size, editor) for split in self.splits]
            history = train(defense, feeds[0], feeds[1], self.settings, seed, self.state_file)
            device = self.cell.inputs.device
        facts = {
            "settings": self.settings.stored(),
            "checksum": self.cell.corpus.checksum,
            "rows": len(self.splits[0]),
            "vectors_checksum": self.cell.trained.vectors and self.cell.trained.vectors.checksum,
            "vocabulary": len(words),
            "words_without_vectors": missing,
            "validation_scores": [round(score, 6) for score in history.scores],
            "best_epoch": history.best_epoch,
            "device": device_name(device),
        }
        packed = {f"model.{name}": tensor for name, tensor in defense.model.packed().items()}
        weights = {name: tensor.cpu() for name, tensor in (defense.state_dict() | packed).items()}
        shape, resources = list(vectors.shape), self.blueprint.model.resources
        pairs = defense.model.pairs
        return Checkpoint(weights, words, shape, pairs, resources, facts, history.seconds)


def _file_of(record: Record) -> Path:
    return weights_file(str(record.model.checkpoint))
