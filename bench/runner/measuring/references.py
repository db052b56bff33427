"""A cell's files, spelt so that the command that repeats it finds them."""

import os
from collections.abc import Iterable, Iterator

from bench import registry
from bench.adapters.hub import Classifier
from bench.adapters.kinds import is_remote
from bench.core.files import from_here, users_path
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.records.cell import Cell, Part
from bench.runner.flags import Flags
from bench.runner.inputs import Inputs
from bench.runner.stored import PREFIX as STORED
from bench.text.named import NAMED_TABLES, NAMED_VECTORS


def note_files(flags: Flags, cells: Iterable[Cell], inputs: Inputs) -> None:
    """Those of which a cell has only the content."""
    for cell in cells:
        for flag, content in _contents(cell):
            if _is_file(path := getattr(flags, flag)):
                _noted(inputs)[flag, content] = from_here(path)


def references_of(cell: Cell, inputs: Inputs) -> dict[str, str]:
    """By flag or setting, and only for those that name a file or a folder of the user's."""
    tables = {"synonyms": cell.synonyms, "train-synonyms": cell.train_synonyms}
    paths = {
        **{flag: one for flag, one in tables.items() if str(one).lower() not in NAMED_TABLES},
        "vectors": None if str(cell.vectors).lower() in NAMED_VECTORS else cell.vectors,
        "dataset": inputs.data(cell.dataset).path,
    }
    found = {flag: from_here(str(path)) for flag, path in paths.items() if _is_file(path)}
    found |= {key[0]: _noted(inputs)[key] for key in _contents(cell) if key in _noted(inputs)}
    if model := _model(cell):
        found["model"] = model
    plugins: dict[str, list[Part | None]] = {
        "defense": [cell.defense],
        "attack": [cell.attack],
        "threat": [*cell.threats],
    }
    for kind, parts in plugins.items():
        own = {part.name: registry.admitted_from(kind, part.name) for part in parts if part}
        if any(own.values()):
            found[kind] = "+".join(_python(one) if one else name for name, one in own.items())
    for part in filter(
        None, (None if cell.adapter else cell.model, cell.defense, cell.attack, *cell.threats)
    ):
        for name, value in part.settings.items():
            if _is_file(value) and users_path(value).is_absolute():
                found[f"{part.name}.{name}"] = from_here(value)
    return found


def _contents(cell: Cell) -> Iterator[tuple[str, str]]:
    if cell.prompt is not None:
        yield "prompt", cell.prompt
    if cell.protected:
        yield "protect", " ".join(cell.protected)


def _noted(inputs: Inputs) -> dict[tuple[str, str], str]:
    return inputs.once("noted files", dict)


def _is_file(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and os.path.lexists(os.path.expanduser(given))  # noqa: PTH111


def _python(reference: str) -> str:
    file, name = file_and_name(reference)
    return f"{PREFIX}{from_here(file)}:{name}"


def _model(cell: Cell) -> str | None:
    if cell.stored and cell.stored.file:
        return STORED + from_here(users_path(cell.stored.file).parent)
    if cell.adapter and not cell.stored and _is_file(folder := cell.model.settings["encoder"]):
        return Classifier.prefix + from_here(folder)
    if not (place := cell.model.place) or place == PREFIX or is_remote(place):
        return None
    if is_python(place):
        return _python(place)
    if _is_file(place):
        return from_here(place)
    prefix, _, folder = place.partition(":")
    return f"{prefix}:{from_here(folder)}" if _is_file(folder) else None
