"""`bench.load`: a record's model, to predict with and to prove its answers."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.devices import choose_device
from bench.core.errors import BenchError, InputError
from bench.core.streams import derive_seed
from bench.data.dataset import Example, Split, checked_examples, sentences_of
from bench.data.source import Source
from bench.results.board import Folders
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system, purifiers_of, warn_of_changes
from bench.runner.stored import locate, with_weights
from bench.search.attack import Attack
from bench.search.evaluator import Evaluator
from bench.spec.parts import External, Ref
from bench.spec.plugins import facts_of
from bench.threats.text.named import NAMED_TABLES
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.victims.batching import Batcher
from bench.victims.purifier import Purified, Purifier, purified
from bench.victims.textattack_bridge import model_wrapper

#: The bounds that `auto` tries, and then enumeration.
PROVER = Ref(name="exact", values={"splits": 64})


class Answer(NamedTuple):
    label: str
    probability: float
    #: Whether no edit that the threat allows can change the label.
    proven: bool
    #: An allowed edit of the text that does change it, if one was found.
    counterexample: str | None


class LoadedModel:
    def __init__(self, record: Record, cell: Cell) -> None:
        self._record, self._cell, self.labels = record, cell, list(record.dataset.labels)
        self._is_users = isinstance(cell.spec.system.source, External)
        if self._is_users:
            self._purifiers: Sequence[Purifier] = wrappers_of_a_users_model(record, cell)
            warn_of_changes(cell, record.id)
        else:
            victim = self._opened.victim
            self._purifiers = victim.purifiers if isinstance(victim, Purified) else ()

    @cached_property
    def _opened(self) -> OpenSystem:
        """A user's model is fetched only when it is needed."""
        return (
            _from_the_hub(self._record, self._cell) if self._is_users else open_system(self._cell)
        )

    def predict(self, texts: Iterable[Example], seed: int | None = 0) -> Floats:
        """Probabilities, a row for each text and a column for each of `labels`.

        A randomised defense draws from `seed` and the text, so a text always gets the same row.
        Pass `seed=None` for a fresh draw on each call, which is what its robust accuracy assumes.
        """
        listed = checked_examples(texts)
        pairs = None if self._is_users else self._cell.inputs.checkpoint(self._cell.spec).pairs
        if listed and isinstance(listed[0], str) == pairs:
            takes = "(premise, hypothesis) pairs" if pairs else "single texts"
            raise InputError(f"This model takes {takes}.")
        scores, failures = Batcher(self._opened.victim).predict(listed, _seeds(listed, seed))
        for index, failure in failures.items():
            raise BenchError(f"The model failed on text {index}. {failure}")
        return np.exp(scores)

    def prove(self, texts: Iterable[Example]) -> list[Answer]:
        """For each text: the label, and whether the threat of the record can ever change it.

        With `linear`, a text of word-for-word options is either proven or has a counterexample.
        """
        threat, examples = self._threat, checked_examples(texts)
        if not examples:
            return []
        probabilities, inputs = self.predict(examples), self._cell.inputs
        with np.errstate(divide="ignore"):
            said = threat.goal.decide(np.log(probabilities)).tolist()
        *premises, sentences = zip(*map(sentences_of, examples), strict=True)
        split = Split(sentences, said, premises[0] if premises else None)
        victim, protocol = self._opened.victim, ProtocolSettings()
        evaluator = Evaluator(
            victim, None, split, self.labels, threat, protocol, 0, inputs.device, False
        )
        exact, rows = inputs.choice("attack", Attack, PROVER), range(len(split))
        answers = []
        for one in evaluator.attack_outcomes(rows, exact.plugin(exact.settings), facts_of(exact))[
            0
        ]:
            if one.error:
                raise BenchError(f"The proof of text {one.row} failed. {one.error}")
            probability = float(probabilities[one.row, said[one.row]])
            edited = evaluator.referee().with_texts(one).adversarial
            answers.append(Answer(one.label, probability, one.proof is not None, edited))
        return answers

    @cached_property
    def _threat(self) -> ThreatModel:
        """That of the record, as a proof needs it."""
        if self._is_users:
            raise InputError(
                "`prove` is for a model that bench trained. For your own, use `bench.evaluate` "
                'with attack="exact".'
            )
        spec, table = self._cell.spec, self._cell.spec.threat.table
        if not self._opened.victim.is_provable:
            raise InputError(
                f"{spec.system.defense_name} draws at random when it predicts, so nothing can be "
                "proven. Use minimax, or run the model again with --set dne.predict=mean."
            )
        threat = self._opened.threat(Cell(spec, _without_data(self._cell.inputs, self.labels)))
        if table and threat.synonyms.checksum != table.checksum:
            raise InputError(
                f"{table.name} has changed since record {self._record.id}, so a proof would "
                "be of another threat. Restore the table, or run the model again."
            )
        # A threshold decides the label. Any other goal would leave some changes unchecked.
        return replace(
            threat, goal=replace(threat.goal, source=None, target=None), max_queries=None
        )

    def purify(self, texts: Iterable[Example], seed: int | None = 0) -> list[Example]:
        """The texts as a defense such as `normalise` hands them to the model."""
        if not self._purifiers:
            raise InputError("This model's defense does not change texts. Use `predict`.")
        listed = checked_examples(texts)
        return purified(self._purifiers, listed, _seeds(listed, seed))

    def for_textattack(self) -> Any:
        """As a TextAttack `ModelWrapper`. Needs the `textattack` extra."""
        return model_wrapper(self._opened.victim)


def _seeds(examples: Sequence[Example], seed: int | None) -> Ints:
    seed = secrets.randbits(63) if seed is None else seed
    return np.array([derive_seed(seed, *sentences_of(one)) for one in examples], np.int64)


def load(id: str | Path, *, board: Folders = None, device: str = "auto") -> LoadedModel:
    """A model with its defense: from a record's id, or from the folder of `bench export`."""
    record, folder = locate(id, board)
    return LoadedModel(record, Cell(with_weights(record, folder), Inputs(choose_device(device))))


def wrappers_of_a_users_model(record: Record, cell: Cell) -> list[Purifier]:
    inputs, system, table = cell.inputs, cell.spec.system, Synonyms("", {})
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
    return purifiers_of(cell, table)


def is_on_the_hub(record: Record) -> bool:
    return bool(record.model.revision and record.model.name.startswith("hf:"))


def _from_the_hub(record: Record, cell: Cell) -> OpenSystem:
    model, spec = record.model, cell.spec
    if not is_on_the_hub(record):
        raise InputError(
            f"{model.name} is your own model, which bench does not hold. Give it the texts from "
            "`purify(texts)`."
        )
    place = f"{model.name.partition('@')[0]}@{model.revision}"
    inputs = _without_data(cell.inputs, record.dataset.labels)
    if spec.system.table.name not in NAMED_TABLES:
        inputs = inputs.with_given(synonyms=Synonyms("", {}))
    spec = spec.with_source(spec.system.source.but(place=place))
    opened = open_system(Cell(spec.but(data=spec.data.but(split="all")), inputs))
    if opened.weights != model.weights:
        raise InputError(f"{place} has other weights than record {record.id}. Use `purify(texts)`.")
    return opened


def _without_data(inputs: Inputs, labels: Sequence[str]) -> Inputs:
    """The record's data need not be at hand."""
    return inputs.with_given(data=Source.in_memory(labels, labels))
