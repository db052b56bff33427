"""What specs name, loaded: data, tables, vectors, plugins and stored weights."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from bench.core import registry
from bench.core.devices import has_bfloat16
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.registry import Choice, P
from bench.core.storage import cache
from bench.core.storage.shipped import shipped_weights
from bench.core.storage.tensor_files import DamagedFile
from bench.data.source import Source, traits_of
from bench.models.model import Model
from bench.spec.plugins import choice_of, facts_of
from bench.spec.spec import DataSpec, Ref, Resource, Spec, Stored, Trained
from bench.threats.text.named import USUAL_THREAT
from bench.threats.text.synonyms import Synonyms, load_synonyms
from bench.threats.text.vectors import Vectors
from bench.threats.threat import Threat
from bench.threats.threat_model import Member, ThreatModel
from bench.training.checkpoint import Checkpoint
from bench.training.corpus import Corpus
from bench.victims.adapters.python import function_named
from bench.victims.function import Function

T = TypeVar("T")
#: In an exported folder.
WEIGHTS = "bench.safetensors"


@dataclass(frozen=True)
class Inputs:
    """Each is loaded once for all the specs of a run."""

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

    def data(self, data: DataSpec) -> Source:
        settings = data.settings if data.values is None else data.values
        return self.once("data", Source.open, data.place or data.name, settings)

    def traits(self, data: DataSpec) -> frozenset[str]:
        """Only its content says whether a user's data has pairs. Named data is not loaded."""
        if data.kind == "plugin":
            return traits_of(data.name).needs
        return frozenset({"texts" if self.data(data).data.test.premises is None else "pairs"})

    def choice(self, kind: str, base: type[P], ref: Ref) -> Choice[P]:
        names = base, ref.name, ref.settings, ref.values
        return self.once(f"{kind} plugin", lambda *_: choice_of(kind, base, ref), *names)

    def function(self, reference: str) -> Function:
        """Its file runs once, whatever the data."""
        return self.once("function", function_named, reference)

    def table(self, table: Resource) -> Synonyms:
        return self.once("synonyms", load_synonyms, table.reference)

    def synonyms(self, spec: Spec) -> Synonyms:
        """The table that its model and its defenses are given."""
        if isinstance(spec.system.source, Stored):
            return replace(self.checkpoint(spec).vocabulary.synonyms, name=spec.system.table.name)
        return self.table(spec.system.table)

    def attack_table(self, spec: Spec) -> Synonyms | None:
        """None if it is the model's own, or if the threat needs none."""
        if spec.threat.table and (spec.has_two_tables or spec.system.trains_beyond_a_table):
            return self.once("attack table", load_synonyms, spec.threat.table.reference)
        return None

    def members(self, refs: Sequence[Ref], table: Synonyms) -> list[Member]:
        """Of a threat model, which needs none for a table alone. Each may hold models."""

        def made(ref: Ref, _: str) -> Member:
            choice = self.choice("threat", Threat, ref)
            return Member(choice.plugin(choice.settings, table, str(self.device)), facts_of(choice))

        if [ref.name for ref in refs] == [USUAL_THREAT]:
            return []
        return [self.once("member", made, ref, table.checksum) for ref in refs]

    def corpus(self, spec: Spec) -> Corpus:
        data, table, source = self.data(spec.data), self.synonyms(spec), spec.system.source
        assert isinstance(source, Trained)
        corpus = Corpus(data, source.train.settings["rows"], table, spec.threat.min_count)
        names: tuple[object, ...] = (id(data), table.name, id(table.entries))
        if spec.trains and spec.system.trains_beyond_a_table:
            swaps = ThreatModel(table, members=self.members(source.trains_on, table))
            pieces = registry.load("model", source.model.name, Model).is_transformer()
            corpus = replace(corpus, swaps=swaps, reads_pieces=pieces)
            names += (source.trains_on, pieces)
        return self.once("corpus", lambda *_: corpus, *names, corpus.rows, corpus.min_count)

    def vectors(self, source: Trained) -> Vectors | None:
        if (vectors := source.vectors) is None:
            return None
        if isinstance(source, Stored) and vectors.checksum:  # Its file may be gone.
            return Vectors(vectors.name, Path(vectors.name), vectors.checksum)
        return self.once("vectors", Vectors.open, vectors.reference)

    def checkpoint(self, spec: Spec) -> Checkpoint:
        """Of a stored model."""
        if not isinstance(source := spec.system.source, Stored):
            raise InputError(f"That record is of {source.name}, which bench did not train.")
        names = source.checkpoint, source.weights, source.place
        return self.once("checkpoint", lambda *_: _read(source, spec.system.table), *names)


def weights_file(checkpoint: str, folder: str | None = None) -> Path:
    if folder:
        return users_path(folder) / WEIGHTS
    return cache.entry("models", checkpoint, ".safetensors")


def _read(stored: Stored, table: Resource) -> Checkpoint:
    if not stored.place and (shipped := shipped_weights(stored.checkpoint)):
        with suppress(DamagedFile):
            checkpoint = Checkpoint.read(shipped).with_table(load_synonyms(table.name))
            if checkpoint.checksum == stored.weights:
                return checkpoint
    path = weights_file(stored.checkpoint, stored.place)
    try:
        if (checkpoint := Checkpoint.read(path)).checksum == stored.weights:
            return checkpoint
    except DamagedFile as error:
        if stored.place or path.exists():
            remedy = "Export it again" if stored.place else "Restore it, or run the cell again"
            raise InputError(f"{path} is missing or damaged ({error}). {remedy}.") from None
    raise InputError(
        f"The weights of record {stored.record} are not in {path.parent}. If they were exported, "
        "name that folder. Otherwise set BENCH_WEIGHTS to the folder that `bench cache` shows "
        "where they were trained, or run the cell again and use the new record."
    )
