"""`bench.load`: the defended model of a record, for use."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.core.arrays import Floats
from bench.core.devices import choose_device
from bench.core.errors import BenchError, InputError
from bench.core.files import is_bare_name, users_path
from bench.core.streams import derive_seed
from bench.core.tensor_files import DamagedFile, read_tensors
from bench.data.dataset import Example, checked_examples, sentences_of
from bench.evaluation.choice import Choice
from bench.models.batching import Batcher
from bench.models.model import Model
from bench.models.purifier import Purified, Purifier
from bench.models.textattack_bridge import model_wrapper
from bench.models.victim import Victim
from bench.records.board import Board, DamagedRecord, read_record
from bench.records.record import Record
from bench.runner.cells import is_purifier
from bench.runner.spec import DEFAULTS
from bench.runner.trained import Blueprint, checkpoint_file
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense

#: The files of an exported model. The record is not named .json, so that no board reads it.
WEIGHTS, RECORD = "bench.safetensors", "bench.record"


class LoadedModel:
    def __init__(self, victim: Victim, labels: Sequence[str], pairs: bool) -> None:
        self.labels, self._pairs = list(labels), pairs
        self._batcher = Batcher(victim)

    def predict(self, texts: Iterable[Example], seed: int | None = 0) -> Floats:
        """Probabilities, a row for each text and a column for each of `labels`.

        A randomised defense draws from `seed` and the text, so a text always gets the same row.
        Pass `seed=None` for a fresh draw on each call, which is what its robust accuracy assumes.
        """
        listed = checked_examples(texts)
        if listed and isinstance(listed[0], str) == self._pairs:
            takes = "(premise, hypothesis) pairs" if self._pairs else "single texts"
            raise InputError(f"This model takes {takes}.")
        seed = secrets.randbits(63) if seed is None else seed
        seeds = np.array(
            [derive_seed(seed, *sentences_of(text)) for text in listed], dtype=np.int64
        )
        scores, failures = self._batcher.predict(listed, seeds)
        for index, failure in failures.items():
            raise BenchError(f"The model failed on text {index}. {failure}")
        return np.exp(scores)

    def for_textattack(self) -> Any:
        """As a TextAttack `ModelWrapper`. Needs the `textattack` extra."""
        return model_wrapper(self._batcher.victim)


def load(id: str | Path, *, board: str | Path | None = None, device: str = "auto") -> LoadedModel:
    """A model with its defense: from a record's id, or from the folder of `bench export`."""
    folder = users_path(id)
    if (folder / WEIGHTS).exists() or not is_bare_name(id):
        record = _exported_record(folder)
        victim, checkpoint = restore(record, choose_device(device), folder / WEIGHTS)
    else:
        record = Board(board).locate(str(id)).record
        victim, checkpoint = restore(record, choose_device(device))
    return LoadedModel(victim, record.dataset.labels, checkpoint.pairs)


def restore(
    record: Record, device: torch.device, file: Path | None = None
) -> tuple[Victim, Checkpoint]:
    checkpoint = checkpoint_of(record, file)
    return deployed(record, rebuilt(record, checkpoint, device), checkpoint), checkpoint


def deployed(record: Record, defense: Defense, checkpoint: Checkpoint) -> Victim:
    """Behind its purifier, if it has one."""
    name, victim = record.defense.name, defense.victim()
    if not is_purifier(name):
        return victim
    choice = Choice.of("defense", Purifier, name, {name: record.defense.settings})
    return Purified(victim, choice.plugin(choice.settings, checkpoint.vocabulary.synonyms))


def checkpoint_of(record: Record, file: Path | None = None) -> Checkpoint:
    model = record.model
    if model.checkpoint is None:
        raise InputError(f"Record {record.id} is of {model.name}, which bench did not train.")
    if file is not None:
        # First, since reading a damaged entry of the cache removes it, and this file is the user's.
        try:
            read_tensors(file)
        except DamagedFile as error:
            raise InputError(f"{file} is missing or damaged ({error}). Export it again.") from None
    checkpoint = Checkpoint.read(file or checkpoint_file(model.checkpoint))
    if checkpoint is None or checkpoint.checksum != model.weights:
        raise InputError(
            f"The weights of record {record.id} are not in {file or 'the cache'}. Set BENCH_CACHE "
            "to the cache that has them, or run the cell again and use the new record."
        )
    return checkpoint


def rebuilt(record: Record, checkpoint: Checkpoint, device: torch.device) -> Defense:
    """As it was trained, which leaves out a purifier."""
    model, defense = record.model, record.defense
    plugin, under = (
        model.adapter or model.name,
        DEFAULTS["defense"] if is_purifier(defense.name) else defense.name,
    )
    blueprint = Blueprint(
        Choice.of("model", Model, plugin, {plugin: model.settings}),
        Choice.of("defense", Defense, under, {defense.name: defense.settings}),
        record.dataset.labels,
        device,
    )
    return blueprint.restore(checkpoint)


def _exported_record(folder: Path) -> Record:
    try:
        return read_record(folder / RECORD)
    except DamagedRecord as fault:
        raise InputError(
            f"{folder} is no folder from `bench export`: of {RECORD}, {fault}."
        ) from None
