"""What cells name, loaded: data, tables, vectors, plugins and stored weights."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from bench import registry
from bench.adapters.python import function_named
from bench.core.devices import has_bfloat16
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.data.source import Source
from bench.models.model import Model
from bench.records.cell import Cell, Part, Stored
from bench.records.identity import facts_of
from bench.registry import Choice, P
from bench.storage import cache
from bench.storage.shipped import shipped_weights
from bench.storage.tensor_files import DamagedFile
from bench.text.synonyms import Synonyms, load_synonyms
from bench.text.vectors import Vectors
from bench.threats.threat import Threat
from bench.threats.threat_model import Member, ThreatModel
from bench.training.checkpoint import Checkpoint
from bench.training.corpus import Corpus
from bench.victims.function import Function

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    """Each is loaded once for all the cells of a run."""

    device: torch.device
    #: By kind, what is handed over and so not loaded: a caller's texts, or what a worker is sent.
    given: dict[str, Any] = field(default_factory=dict)
    #: Whether training will have bfloat16, if it is not on `device`.
    ask_for_bfloat16: Callable[[], bool] | None = None
    _loaded: dict[str, Any] = field(default_factory=dict)

    def once(self, kind: str, load: Callable[..., T], *names: object) -> T:
        """`load(*names)`."""
        if kind not in self.given and (key := repr((kind, names))) not in self._loaded:
            self._loaded[key] = load(*names)
        found: T = self.given[kind] if kind in self.given else self._loaded[key]
        return found

    def trains_in_bfloat16(self) -> bool:
        return self.ask_for_bfloat16() if self.ask_for_bfloat16 else has_bfloat16(self.device)

    def data(self, part: Part) -> Source:
        return self.once("data", Source.open, part.place or part.name, part.settings)

    def choice(self, kind: str, base: type[P], part: Part) -> Choice[P]:
        return self.once(kind, Choice.of, kind, base, part.name, {part.name: part.settings})

    def function(self, reference: str) -> Function:
        """Its file runs once, whatever the data."""
        return self.once("function", function_named, reference)

    def synonyms(self, cell: Cell) -> Synonyms:
        """The table that its model and its defense are given."""
        if cell.stored:
            table = self.checkpoint(cell.stored).vocabulary.synonyms
            return replace(table, name=str(cell.own_table))
        return self.once("synonyms", load_synonyms, cell.own_table)

    def attack_table(self, cell: Cell) -> Synonyms | None:
        """None if it is the model's own, or if the threat needs none."""
        plugins = [self.choice("threat", Threat, part).plugin for part in cell.threats]
        is_needed = not plugins or any(plugin.uses_table for plugin in plugins)
        if is_needed and (cell.train_synonyms is not None or cell.trains_beyond_a_table):
            return self.once("attack table", load_synonyms, cell.synonyms)
        return None

    def members(self, parts: Sequence[Part], table: Synonyms) -> list[Member]:
        """Of a threat model. Each is made once, since it may hold models."""

        def made(choice: Choice[Threat]) -> Member:
            return Member(choice.plugin(choice.settings, table, str(self.device)), facts_of(choice))

        choices = ((part, self.choice("threat", Threat, part)) for part in parts)
        return [
            self.once("member", lambda *_, one=choice: made(one), part, table.checksum)
            for part, choice in choices
        ]

    def corpus(self, cell: Cell) -> Corpus:
        source, table = self.data(cell.dataset), self.synonyms(cell)
        corpus = Corpus(source, (cell.train or {})["rows"], table, cell.threat["min_count"])
        names: tuple[object, ...] = (cell.dataset, table.name, id(table.entries))
        if cell.trains and cell.trains_beyond_a_table:
            swaps = ThreatModel(table, members=self.members(cell.train_threats, table))
            pieces = registry.load("model", cell.adapter or cell.model.name, Model).is_transformer()
            corpus = replace(corpus, swaps=swaps, reads_pieces=pieces)
            names += (cell.train_threats, pieces)
        return self.once("corpus", lambda *_: corpus, *names, corpus.rows, corpus.min_count)

    def vectors(self, cell: Cell) -> Vectors | None:
        training = cell.stored and cell.stored.record.model.training
        if training and training.vectors_checksum:  # Its file may be gone, and is seldom needed.
            return Vectors(str(cell.vectors), Path(str(cell.vectors)), training.vectors_checksum)
        return self.once("vectors", Vectors.open, cell.vectors) if cell.vectors else None

    def checkpoint(self, stored: Stored) -> Checkpoint:
        return self.once("checkpoint", lambda *_: _read(stored), stored.record.id, stored.file)


def weights_file(stored: Stored) -> Path:
    key = str(stored.record.model.checkpoint)
    return users_path(stored.file or cache.entry("models", key, ".safetensors"))


def _read(stored: Stored) -> Checkpoint:
    record, model = stored.record, stored.record.model
    if model.checkpoint is None:
        raise InputError(f"Record {record.id} is of {model.name}, which bench did not train.")
    if not stored.file and (shipped := shipped_weights(model.checkpoint)):
        with suppress(DamagedFile):
            table = load_synonyms(record.threat.train_synonyms or record.threat.synonyms)
            if (checkpoint := Checkpoint.read(shipped).with_table(table)).checksum == model.weights:
                return checkpoint
    try:
        if (checkpoint := Checkpoint.read(path := weights_file(stored))).checksum == model.weights:
            return checkpoint
    except DamagedFile as error:
        if stored.file or path.exists():
            remedy = "Export it again" if stored.file else "Restore it, or run the cell again"
            raise InputError(f"{path} is missing or damaged ({error}). {remedy}.") from None
    raise InputError(
        f"The weights of record {record.id} are not in {path.parent}. If they were exported, name "
        "that folder. Otherwise set BENCH_WEIGHTS to the folder that `bench cache` shows where "
        "they were trained, or run the cell again and use the new record."
    )
