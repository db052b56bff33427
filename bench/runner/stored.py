"""Finding a model that bench has trained, and the cells of `--model bench:ID|DIR`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import registry
from bench.core.errors import InputError
from bench.core.files import is_bare_name, users_path
from bench.core.plugin import Plugin
from bench.models.model import Model
from bench.records.board import Board, DamagedRecord, Folders, read_record
from bench.records.cell import Cell, Part, Stored
from bench.records.record import Record
from bench.records.texts import Texts, place_of
from bench.registry import Choice
from bench.runner.combinations import Option, trained_under
from bench.runner.flags import Flags
from bench.runner.inputs import Inputs
from bench.text.synonyms import load_synonyms
from bench.text.vocabulary import Vocabulary
from bench.victims.columns import by_name, match_columns

PREFIX = "bench:"
#: The files of an exported model. The record is not named .json, so that no board reads it.
WEIGHTS, RECORD = "bench.safetensors", "bench.record"


def is_stored(reference: str) -> bool:
    return reference.lower().startswith(PREFIX)


def locate(name: str | Path, board: Folders) -> Stored:
    folder = users_path(name)
    if not any((folder / file).exists() for file in (WEIGHTS, RECORD)) and is_bare_name(name):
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
        own = _attacked_with(flags.synonyms, own, words)
    labels, columns = inputs.data(cell.dataset).data.labels, stored.record.dataset.labels
    names, _ = match_columns(labels, cell.labels or by_name(labels, columns), len(columns))
    fixed: tuple[str, ...] = ("model", "defense", "train", "threat", "vectors", "adapter")
    fixed += ("synonyms", "train_synonyms", "train_threats")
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


def can_take(own: str, other: str) -> bool:
    """Undefended weights serve any wrapper too."""
    return trained_under(Part(own)).name == trained_under(Part(other)).name


def changeable(defense: str) -> tuple[str, ...]:
    """Those of its settings that trained weights do not fix."""
    return getattr(registry.load("defense", defense, Plugin), "prediction_settings", ())


def predicting_otherwise(cell: Cell, asked: Mapping[str, Any]) -> Choice[Plugin]:
    """The defense of a stored model's cell, with these settings."""
    name, own = cell.defense.name, cell.defense.settings
    defense = Choice.of("defense", Plugin, name, {name: {**own, **asked}})
    if fixed := sorted(asked.keys() - {*changeable(name)}):
        free = ", ".join(f"{name}.{setting}" for setting in changeable(name))
        raise InputError(
            f"The settings of a bench: model are fixed, {name}.{fixed[0]} among them. "
            f"Only these can change: {free}."
        )
    return defense


def _attacked_with(
    given: str | Path | Mapping[str, Sequence[str]], own: Cell, words: Vocabulary
) -> Cell:
    """`own` is the cell of a stored model, and `words` its vocabulary."""
    table = load_synonyms(given)
    known = table.restricted_to(set(words.words)) if own.threat["min_count"] else table
    if known.checksum == words.synonyms.checksum:
        return replace(own, synonyms=own.own_table, train_synonyms=None)
    is_same = own.trains_beyond_a_table and table.name == own.own_table
    other = given if isinstance(given, Mapping) else str(given)
    return replace(own, synonyms=other, train_synonyms=None if is_same else own.own_table)
