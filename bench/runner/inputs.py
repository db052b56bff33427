"""What specs name, loaded: data, tables, vectors, plugins and stored weights."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from bench.core import deadline, registry
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.plugin import Plugin
from bench.core.registry import Choice, P
from bench.core.storage import cache
from bench.core.storage.shipped import shipped_weights
from bench.core.storage.tensor_files import DamagedFile
from bench.data.source import Source, traits_of
from bench.spec.flags import WEIGHTS
from bench.spec.parts import DataSpec, Ref, Resource, Stored
from bench.spec.plugins import choice_of, facts_of
from bench.spec.spec import Spec
from bench.threats.text.named import USUAL_THREAT
from bench.threats.text.synonyms import Synonyms, load_synonyms
from bench.threats.threat import Threat
from bench.threats.threat_model import Member
from bench.training.checkpoint import Checkpoint
from bench.victims.adapters.python import function_named
from bench.victims.function import Function
from bench.victims.wrapping import WrappingDefense

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    """Each is loaded once for all the specs of a run."""

    device: torch.device
    #: By kind, what is handed over and so not loaded: a caller's texts, or what a worker is sent.
    given: dict[str, Any] = field(default_factory=dict)
    #: When the run began, for --max-time.
    started: float = field(default_factory=deadline.start_of_a_run)
    _loaded: dict[str, Any] = field(default_factory=dict)

    def once(self, kind: str, load: Callable[..., T], *names: object) -> T:
        """`load(*names)`."""
        if kind not in self.given and (key := repr((kind, names))) not in self._loaded:
            self._loaded[key] = load(*names)
        found: T = self.given[kind] if kind in self.given else self._loaded[key]
        return found

    def with_given(self, **more: Any) -> "Inputs":
        return replace(self, given=self.given | more)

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

    def members(self, refs: Sequence[Ref], table: Synonyms) -> list[Member]:
        """Of a threat model, which needs none for a table alone. Each may hold models."""

        def made(ref: Ref, _: str) -> Member:
            choice = self.choice("threat", Threat, ref)
            return Member(choice.plugin(choice.settings, table, str(self.device)), facts_of(choice))

        if [ref.name for ref in refs] == [USUAL_THREAT]:
            return []
        return [self.once("member", made, ref, table.checksum) for ref in refs]

    def checkpoint(self, spec: Spec) -> Checkpoint:
        """Of a stored model."""
        if not isinstance(source := spec.system.source, Stored):
            raise InputError(f"That record is of {source.name}, which bench did not train.")
        names = source.checkpoint, source.weights, source.place
        return self.once("checkpoint", lambda *_: _read(source, spec.system.table), *names)


def is_wrapper(defense: str) -> bool:
    return issubclass(registry.load("defense", defense, Plugin), WrappingDefense)


def weights_file(checkpoint: str, folder: str | None = None) -> Path:
    if folder:
        return users_path(folder) / WEIGHTS
    return cache.entry("models", checkpoint, ".safetensors")


def _read(stored: Stored, table: Resource) -> Checkpoint:
    if not stored.place and (shipped := shipped_weights(stored.checkpoint)):
        with suppress(DamagedFile):
            # It ships without a table, and one that trained under `any` never had one.
            if (checkpoint := Checkpoint.read(shipped)).checksum != stored.weights:
                checkpoint = checkpoint.with_table(load_synonyms(table.name))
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
