"""`bench.load`."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.devices import choose_device
from bench.core.errors import BenchError, InputError
from bench.core.streams import derive_seed
from bench.data.dataset import Example, checked_examples, sentences_of
from bench.data.source import Source
from bench.results.board import Folders
from bench.results.record import Record
from bench.runner.exports.proving import Answer, Prover
from bench.runner.inputs import Inputs
from bench.runner.opening import changed_wrappers, open_system, purifiers_of, warn_of_changes
from bench.runner.stored import locate, with_weights
from bench.spec.spec import External
from bench.threats.text.named import NAMED_TABLES
from bench.threats.text.synonyms import Synonyms
from bench.victims.batching import Batcher
from bench.victims.purifier import Purified, Purifier, purified
from bench.victims.textattack_bridge import model_wrapper
from bench.victims.victim import Victim


class LoadedModel:
    def __init__(
        self,
        victim: Callable[[], Victim],
        labels: Sequence[str],
        pairs: bool | None,
        purifiers: Sequence[Purifier],
        prover: Callable[[], Prover] | None = None,
    ) -> None:
        """The callables are called when first needed. `pairs` is None if it takes either."""
        self.labels, self._pairs = list(labels), pairs
        self._victim, self._purifiers = cache(victim), purifiers
        self._prover = prover and cache(prover)

    def predict(self, texts: Iterable[Example], seed: int | None = 0) -> Floats:
        """Probabilities, a row for each text and a column for each of `labels`.

        A randomised defense draws from `seed` and the text, so a text always gets the same row.
        Pass `seed=None` for a fresh draw on each call, which is what its robust accuracy assumes.
        """
        listed = checked_examples(texts)
        if listed and isinstance(listed[0], str) == self._pairs:
            takes = "(premise, hypothesis) pairs" if self._pairs else "single texts"
            raise InputError(f"This model takes {takes}.")
        scores, failures = Batcher(self._victim()).predict(listed, _seeds(listed, seed))
        for index, failure in failures.items():
            raise BenchError(f"The model failed on text {index}. {failure}")
        return np.exp(scores)

    def prove(self, texts: Iterable[Example]) -> list[Answer]:
        """For each text: the label, and whether the threat of the record can ever change it.

        With `linear`, a text of word-for-word options is either proven or has a counterexample.
        """
        if self._prover is None:
            raise InputError(
                "`prove` is for a model that bench trained. For your own, use `bench.evaluate` "
                'with attack="exact".'
            )
        prover, listed = self._prover(), checked_examples(texts)
        return prover.answers(listed, self.predict(listed))

    def purify(self, texts: Iterable[Example], seed: int | None = 0) -> list[Example]:
        """The texts as a defense such as `normalise` hands them to the model."""
        if not self._purifiers:
            raise InputError("This model's defense does not change texts. Use `predict`.")
        listed = checked_examples(texts)
        return purified(self._purifiers, listed, _seeds(listed, seed))

    def for_textattack(self) -> Any:
        """As a TextAttack `ModelWrapper`. Needs the `textattack` extra."""
        return model_wrapper(self._victim())


def _seeds(examples: Sequence[Example], seed: int | None) -> Ints:
    seed = secrets.randbits(63) if seed is None else seed
    return np.array([derive_seed(seed, *sentences_of(one)) for one in examples], np.int64)


def load(id: str | Path, *, board: Folders = None, device: str = "auto") -> LoadedModel:
    """A model with its defense: from a record's id, or from the folder of `bench export`."""
    (record, folder), inputs = locate(id, board), Inputs(choose_device(device))
    if isinstance(record.spec.system.source, External):
        wrappers = wrappers_of_a_users_model(record, inputs)
        warn_of_changes(record.id, [*changed_wrappers(record.spec.system, inputs)])
        victim = partial(_from_the_hub, record, inputs)
        return LoadedModel(victim, record.dataset.labels, None, wrappers)
    opened = open_system(spec := with_weights(record, folder), inputs)
    purifiers = opened.victim.purifiers if isinstance(opened.victim, Purified) else ()
    pairs, prover = inputs.checkpoint(spec).pairs, partial(Prover, spec, inputs, opened, record.id)
    return LoadedModel(lambda: opened.victim, opened.labels, pairs, purifiers, prover)


def wrappers_of_a_users_model(record: Record, inputs: Inputs) -> list[Purifier]:
    system, table = record.spec.system, Synonyms("", {})
    if not system.wrappers:
        raise InputError(
            f"Record {record.id} is of {record.model.name}, which bench did not train."
        )
    for ref in system.wrappers:
        if inputs.choice("defense", Purifier, ref).plugin.uses_table:
            if system.table.name not in NAMED_TABLES:
                raise InputError(
                    f"{ref.name} reads the table {system.table.name}, which record {record.id} "
                    "does not hold. Make the defense from its class, with that table."
                )
            table = inputs.table(system.table)
    return purifiers_of(record.spec, inputs, table)


def is_on_the_hub(record: Record) -> bool:
    return bool(record.model.revision and record.model.name.startswith("hf:"))


def _from_the_hub(record: Record, inputs: Inputs) -> Victim:
    model, spec = record.model, record.spec
    if not is_on_the_hub(record):
        raise InputError(
            f"{model.name} is your own model, which bench does not hold. Give it the texts from "
            "`purify(texts)`."
        )
    place, labels = f"{model.name.partition('@')[0]}@{model.revision}", record.dataset.labels
    given: dict[str, Any] = {"data": Source.in_memory(labels, labels)}
    given |= {} if spec.system.table.name in NAMED_TABLES else {"synonyms": Synonyms("", {})}
    spec = spec.with_source(spec.system.source.but(place=place)).but(
        data=spec.data.but(split="all")
    )
    opened = open_system(spec, replace(inputs, given=given))
    if opened.weights != model.weights:
        raise InputError(f"{place} has other weights than record {record.id}. Use `purify(texts)`.")
    return opened.victim
