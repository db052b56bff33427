"""Finding a model that bench has trained, and what `--model bench:ID|DIR` fixes of a spec."""

from contextlib import suppress
from pathlib import Path

from bench.core import registry
from bench.core.errors import InputError
from bench.core.files import is_bare_name, users_path
from bench.core.plugin import Plugin
from bench.results.board import Board, DamagedRecord, Folders, read_record
from bench.results.record import Record
from bench.results.texts import Texts, place_of
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs, is_wrapper
from bench.runner.threats import table_of
from bench.spec.flags import RECORD, STORED, WEIGHTS, Flags
from bench.spec.parts import NO_DEFENSE, DataSpec, Ref, Stored, Trained, Wrapper
from bench.spec.plugins import choice_of
from bench.spec.spec import Spec
from bench.victims.columns import by_name, match_columns


def locate(name: str | Path, board: Folders) -> tuple[Record, str | None]:
    """The record, and its folder if it was exported."""
    folder = users_path(name)
    if not any((folder / file).exists() for file in (WEIGHTS, RECORD)) and is_bare_name(name):
        return Board(board).locate(str(name)).record, None
    try:
        return read_record(folder / RECORD), str(folder)
    except DamagedRecord as fault:
        raise InputError(f"{folder} is no folder from `bench export`: {RECORD}: {fault}.") from None


def named_by(reference: str, board: Folders) -> tuple[Record, str | None]:
    """`bench:ID|DIR`. A run's board may be new, so an id is looked for on the usual one too."""
    if not (name := reference[len(STORED) :]):
        raise InputError(f"{reference!r} needs a record's id or a folder, as {STORED}9b61c04d058b.")
    if board is not None:
        with suppress(InputError):
            return locate(name, board)
    return locate(name, None)


def spec_of(record: Record) -> Spec:
    """An older record may give a user's wrapper as the defense, which only the plugin can tell."""
    spec, source = record.spec, record.spec.system.source
    with suppress(InputError):  # A plugin that is not installed shows when it is needed.
        if isinstance(source, Trained) and is_wrapper(source.defense.name):
            wrapper = Wrapper(**dict(source.defense), words=tuple(record.defense.words))
            source = source.but(defense=Ref(name=NO_DEFENSE))
            return spec.but(system=spec.system.but(source=source, wrappers=(wrapper,)))
    return spec


def with_weights(record: Record, folder: str | None = None) -> Spec:
    """Its spec, where a model that bench trained is not trained again."""
    spec, model = spec_of(record), record.model
    if not isinstance(source := spec.system.source, Trained):
        return spec
    if not (model.checkpoint and model.weights):
        raise InputError(f"Record {record.id} does not say where its weights are.")
    found = {"checkpoint": model.checkpoint, "weights": model.weights, "place": folder}
    stored = Stored.model_validate(dict(source) | found | {"kind": "stored", "record": record.id})
    return spec.with_source(stored)


def draft_of(record: Record, folder: str | None, usual: Spec, flags: Flags, inputs: Inputs) -> Spec:
    """`usual` has what the flags ask of any model."""
    own = with_weights(record, folder)
    words, system = inputs.checkpoint(own).vocabulary, own.system
    for defense in system.defenses:
        try:
            registry.load("defense", defense.name, Plugin)
        except InputError as error:
            raise InputError(f"{error} If it is from a file, add --defense py:FILE:NAME.") from None
    if flags.vectors is not None:
        raise InputError(f"{STORED}{record.id} has its vectors already. Leave --vectors out.")
    files = record.files
    origin = files.get("train-synonyms" if own.has_two_tables else "synonyms")
    system = system.but(table=system.table.but(origin=origin))
    table = own.threat.table.but(origin=files.get("synonyms")) if own.threat.table else system.table
    if flags.synonyms is not None:
        loaded = inputs.table(table := table_of(flags.synonyms))
        known = loaded.restricted_to(set(words.words)) if own.threat.min_count else loaded
        if known.checksum == words.synonyms.checksum:
            table = system.table.but(origin=table.place)
        elif system.trains_beyond_a_table and loaded.name == system.table.name:
            system = system.but(table=system.table.but(place=table.place))
    source = system.source.but(trained_on=record.model.trained_on or record.dataset.name)
    if isinstance(source, Stored) and source.vectors:
        source = source.but(vectors=source.vectors.but(origin=files.get("vectors")))
    threat = usual.threat.but(table=table, settings=own.threat.settings)
    return usual.but(system=system.but(source=source), threat=threat)


def data_of(record: Record, inputs: Inputs) -> DataSpec:
    """That of the record, where it is now."""
    data = record.spec.data.but(checksum=None)
    if data.kind == "plugin":
        return data.but(values=choice_of("dataset", Plugin, data).settings.to_dict())
    for place in (f"./{data.name}", place_of(record)):
        with suppress(InputError):
            found = data.but(place=place, settings=Texts(place).source(record).settings)
            if (source := inputs.data(found)).split(data.split).checksum == record.dataset.checksum:
                return found.but(name=source.name, kind=source.kind)
    raise InputError(f"{data.name} is gone, or changed since record {record.id}. Give --dataset.")


def on_its_data(cell: Cell, stored: Stored, given: list[str]) -> Spec:
    """With its outputs matched to the data's labels. `given` is --labels."""
    spec, data, labels = cell.spec, cell.data, cell.labels
    columns, name = spec.system.labels or (), STORED + stored.record
    names, _ = match_columns(labels, given or by_name(labels, columns), len(columns))
    spec = spec.but(system=spec.system.but(labels=tuple(names)))
    if cell.corpus.checksum == stored.rows:
        if names != labels:
            raise InputError(f"{name} was trained on these labels. Leave --labels out.")
        return spec.with_source(stored.but(trained_on=None))
    if data.name == stored.trained_on and data.whole:
        raise InputError(
            f"{data.name} has changed since {name} was trained on it, so its test rows can no "
            "longer be told from training rows. Put unseen examples in a file of another name."
        )
    return spec
