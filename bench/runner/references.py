"""A spec's files, spelt so that the command that repeats it finds them."""

import os

from bench.core import registry
from bench.core.files import from_here, users_path
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.runner.cell import Cell
from bench.spec.flags import STORED
from bench.spec.parts import External, Stored, Trained
from bench.threats.text.named import NAMED_TABLES, NAMED_VECTORS
from bench.victims.adapters.hub import Classifier
from bench.victims.adapters.in_memory import is_in_memory
from bench.victims.adapters.kinds import is_remote


def references_of(cell: Cell) -> dict[str, str]:
    """By flag or setting, and only for those that name a file or a folder of the user's."""
    spec, system, source = cell.spec, cell.spec.system, cell.spec.system.source
    resources = {"synonyms": spec.threat.table or system.table}
    if spec.has_two_tables:
        resources["train-synonyms"] = system.table
    if isinstance(source, Trained) and source.vectors:
        resources["vectors"] = source.vectors
    paths = {
        flag: one.origin or one.reference
        for flag, one in resources.items()
        if str(one.reference).lower() not in (NAMED_VECTORS if flag == "vectors" else NAMED_TABLES)
    }
    paths |= {"dataset": cell.data.path, **spec.paths}
    found = {flag: from_here(path) for flag, path in paths.items() if _is_file(path)}
    if model := _model(source):
        found["model"] = model
    for kind in ("defense", "attack", "threat"):
        own = {r.name: registry.admitted_from(kind, r.name) for k, r in spec.refs() if k == kind}
        if kind == "threat":  # Without those that are only trained on.
            own = {member.name: own[member.name] for member in spec.threat.members}
        if any(own.values()):
            found[kind] = "+".join(_python(one) if one else name for name, one in own.items())
    for kind, ref in spec.refs():
        for name, value in (ref.values or {}).items():
            is_named_already = kind == "model" and source.place
            if _is_file(value) and users_path(value).is_absolute() and not is_named_already:
                found[f"{ref.name}.{name}"] = from_here(value)
    return found


def _is_file(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and os.path.lexists(users_path(os.fspath(given)))


def _python(reference: str) -> str:
    file, name = file_and_name(reference)
    return f"{PREFIX}{from_here(file)}:{name}"


def _model(source: Trained | External) -> str | None:
    if not (place := source.place) or is_in_memory(place):
        return None
    if isinstance(source, Stored):
        return STORED + from_here(place)
    if isinstance(source, Trained):
        place = Classifier.prefix + Classifier.hub_place(place)
    if is_python(place):
        return _python(place)
    if _is_file(place):
        return from_here(place)
    prefix, _, folder = place.partition(":")
    return f"{prefix}:{from_here(folder)}" if _is_file(folder) and not is_remote(place) else None
