"""Models that bench has trained: `bench.load`, `bench export` and `--model bench:ID|DIR`."""

import json
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import registry
from bench.core.arrays import Floats
from bench.core.devices import choose_device
from bench.core.errors import BenchError, InputError
from bench.core.files import is_bare_name, require_writable, users_path, write_atomically, writing
from bench.core.plugin import Plugin
from bench.core.streams import derive_seed
from bench.data.dataset import Example, checked_examples, sentences_of
from bench.models.model import Model
from bench.records.board import Board, DamagedRecord, Folders, read_record
from bench.records.cell import Cell, Part, Stored
from bench.records.record import Record
from bench.records.texts import Texts, place_of
from bench.runner.combinations import Option
from bench.runner.flags import Flags
from bench.runner.inputs import Inputs
from bench.runner.opening import Opened, open_victim
from bench.text.synonyms import load_synonyms
from bench.victims.batching import Batcher
from bench.victims.columns import by_name, match_columns
from bench.victims.textattack_bridge import model_wrapper
from bench.victims.victim import Victim
from bench.victims.word_victim import WordVictim

PREFIX = "bench:"
#: The files of an exported model. The record is not named .json, so that no board reads it.
WEIGHTS, RECORD, HUB_FOLDER = "bench.safetensors", "bench.record", "huggingface"
LOSS = (
    "{folder} holds the network alone. It lacks what {defense} does when it predicts, such as an "
    "ensemble of random draws, so the record's figures hold only under bench.load."
)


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
        seeds = np.array([derive_seed(seed, *sentences_of(text)) for text in listed], np.int64)
        scores, failures = self._batcher.predict(listed, seeds)
        for index, failure in failures.items():
            raise BenchError(f"The model failed on text {index}. {failure}")
        return np.exp(scores)

    def for_textattack(self) -> Any:
        """As a TextAttack `ModelWrapper`. Needs the `textattack` extra."""
        return model_wrapper(self._batcher.victim)


def load(id: str | Path, *, board: Folders = None, device: str = "auto") -> LoadedModel:
    """A model with its defense: from a record's id, or from the folder of `bench export`."""
    stored, inputs = locate(id, board), Inputs(choose_device(device))
    opened = _opened(stored, inputs)
    return LoadedModel(opened.victim, opened.labels, inputs.checkpoint(stored).pairs)


def export(record: Record, folder: Path) -> list[str]:
    """A folder that opens on another machine. Gives notes for the user."""
    require_writable(folder, "folder", "Name another.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder, so that nothing is lost.")
    opened, notes = _opened(Stored(record), Inputs(torch.device("cpu"))), []
    assert opened.trained and opened.checkpoint
    if save := getattr(opened.trained.model, "save_for_hub", None):
        with writing(folder):
            save(folder / HUB_FOLDER)
        notes.append(f"{folder / HUB_FOLDER} has it in the format of the Hugging Face hub.")
        if type(opened.victim) is not WordVictim or opened.victim.vectors is not None:
            notes.append(LOSS.format(folder=HUB_FOLDER, defense=record.defense.name))
            write_atomically(folder / HUB_FOLDER / "README.md", f"{notes[-1]}\n".encode())
    opened.checkpoint.write(folder / WEIGHTS)
    write_atomically(folder / RECORD, json.dumps(record.to_dict(), indent=2).encode())
    return notes


def is_stored(reference: str) -> bool:
    return reference.lower().startswith(PREFIX)


def locate(name: str | Path, board: Folders) -> Stored:
    folder = users_path(name)
    if not (folder / WEIGHTS).exists() and is_bare_name(name):
        return Stored(Board(board).locate(str(name)).record)
    try:
        return Stored(read_record(folder / RECORD), str(folder / WEIGHTS))
    except DamagedRecord as fault:
        raise InputError(f"{folder} is no folder from `bench export`: {RECORD}: {fault}.") from None


def named_by(reference: str, board: Folders) -> Stored:
    """`bench:ID|DIR`. A run's board may be new, so an id is looked for on the usual one too."""
    if not (name := reference[len(PREFIX) :]):
        raise InputError(f"{reference!r} needs a record's id or a folder, as {PREFIX}9b61c04d058b.")
    if board is not None:
        with suppress(InputError):
            return locate(name, board)
    return locate(name, None)


def options(
    reference: str, flags: Flags, inputs: Inputs, datasets: list[Option]
) -> tuple[Option, list[Option], str]:
    """The model; the data, which by default is its record's; and its defense."""
    stored = named_by(reference, flags.board)
    record, unfit = stored.record, "texts" if inputs.checkpoint(stored).pairs else "pairs"
    try:
        registry.load("defense", record.defense.name, Plugin)
    except InputError as error:
        raise InputError(f"{error} If it is from a file, add --defense py:FILE:NAME.") from None
    offers = registry.load("model", record.model.adapter or record.model.name, Model).offers
    model = Option(Part(reference), offers - {unfit}, stored)
    return model, datasets or [_data_of(record, inputs)], record.defense.name


def _data_of(record: Record, inputs: Inputs) -> Option:
    data, facts = Cell.of(record).dataset, record.dataset
    if facts.source == "plugin":
        return Option.of("dataset", data.name)._replace(part=data)
    for place in (f"./{data.name}", place_of(record)):
        with suppress(InputError):
            part = data._replace(place=place, settings=Texts(place).source(record).settings)
            if inputs.data(part).split(facts.split).checksum == facts.checksum:
                return Option.loaded(part, inputs)
    raise InputError(f"{data.name} is gone, or changed since record {record.id}. Give --dataset.")


def completed(cell: Cell, stored: Stored, flags: Flags, inputs: Inputs) -> Cell:
    """The cell that the flags gave, with all that the stored model fixes."""
    own, name = Cell.of(stored.record, stored.file), cell.model.name
    words, training = inputs.checkpoint(stored).vocabulary, stored.record.model.training
    if flags.vectors is not None:
        raise InputError(f"{name} has its vectors already. Leave --vectors out.")
    if flags.synonyms is not None:
        table = load_synonyms(flags.synonyms)
        known = table.restricted_to(set(words.words)) if own.threat["min_count"] else table
        if known.checksum != words.synonyms.checksum:
            raise InputError(
                f"{name} knows the words of the table {own.synonyms}, which it was trained with, "
                f"and {table.name} is another. Leave --synonyms out, or train a model with it."
            )
    labels, columns = inputs.data(cell.dataset).data.labels, stored.record.dataset.labels
    names, _ = match_columns(labels, cell.labels or by_name(labels, columns), len(columns))
    fixed = ("model", "defense", "train", "threat", "synonyms", "vectors", "adapter")
    cell = replace(cell, labels=names, stored=stored, **{f: getattr(own, f) for f in fixed})
    source, record = inputs.data(cell.dataset), stored.record
    is_own = training is not None and inputs.corpus(cell).checksum == training.checksum
    if is_own and names != [*labels]:
        raise InputError(f"{name} was trained on these labels. Leave --labels out.")
    is_namesake = source.name == (record.model.trained_on or record.dataset.name)
    if is_namesake and source.whole and not is_own:
        raise InputError(
            f"{source.name} has changed since {name} was trained on it, so its test rows can no "
            "longer be told from training rows. Put unseen examples in a file of another name."
        )
    return replace(cell, stored=stored._replace(on_own_data=is_own))


def _opened(stored: Stored, inputs: Inputs) -> Opened:
    inputs.checkpoint(stored)  # So that a model that bench did not train is refused.
    return open_victim(Cell.of(stored.record, stored.file), inputs)
