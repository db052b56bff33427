"""`bench.load`: the defended model of a record, for use."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bench.core.arrays import Floats
from bench.core.devices import choose_device
from bench.core.errors import BenchError, InputError
from bench.core.streams import derive_seed
from bench.data.dataset import Example, checked_examples, sentences_of
from bench.evaluation.choice import Choice
from bench.models.batching import Batcher
from bench.models.model import Model
from bench.models.victim import Victim
from bench.records.board import Board
from bench.runner.trained import Blueprint, checkpoint_file
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense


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


def load(id: str, *, board: str | Path | None = None, device: str = "auto") -> LoadedModel:
    """The model that the record `id` measured, with its defense, from the cache."""
    record = Board(board).find(id)
    model, defense = record.model, record.defense
    if model.checkpoint is None:
        raise InputError(f"Record {record.id} is of {model.name}, which bench did not train.")
    checkpoint = Checkpoint.read(checkpoint_file(model.checkpoint))
    if checkpoint is None or checkpoint.checksum != model.weights:
        raise InputError(
            f"The weights of record {record.id} are not in the cache. Set BENCH_CACHE to the "
            "cache that has them, or run the cell again and load the new record."
        )
    blueprint = Blueprint(
        Choice.of("model", Model, model.name, {model.name: model.settings}),
        Choice.of("defense", Defense, defense.name, {defense.name: defense.settings}),
        record.dataset.labels,
        choose_device(device),
    )
    return LoadedModel(
        blueprint.restore(checkpoint).victim(), record.dataset.labels, checkpoint.pairs
    )
