"""Between a spec's references and the code that is installed now."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from bench.core import registry, versions
from bench.core.digests import digest
from bench.core.plugin import Plugin
from bench.core.registry import Choice, P
from bench.core.source_code import is_built_in
from bench.spec.parts import Ref

#: A plugin's name, settings and checksum, as the keys of outcomes and a record's fields have them.
Facts = dict[str, Any]
R = TypeVar("R", bound=Ref)


def choice_of(kind: str, base: type[P], ref: Ref) -> Choice[P]:
    """A setting that a record lacks was at the value from before it was added."""
    if ref.values is not None:
        return Choice.of(kind, base, ref.name, ref.values)
    added = registry.load(kind, ref.name, base).Settings.added()
    return Choice.of(kind, base, ref.name, added | ref.settings)


def without_deleted_settings(kind: str, ref: R) -> R:
    """For weights that exist, where a setting of their training no longer matters."""
    known = registry.load(kind, ref.name, Plugin).Settings.names()
    return ref.but(settings={name: v for name, v in ref.settings.items() if name in known})


def facts_of(choice: Choice[Any]) -> Facts:
    checksum = digest(versions.code_key(choice.plugin), choice.resources)
    return {"name": choice.name, "settings": choice.settings.stored(), "checksum": checksum}


def pinned(ref: R, choice: Choice[Any]) -> R:
    """With the version and the checksum of today's code."""
    is_needed = choice.resources or not is_built_in(choice.plugin)
    checksum = facts_of(choice)["checksum"] if is_needed else None
    return ref.but(version=versions.declared(choice.plugin) or 1, checksum=checksum)


def code_changes(then: Ref, now: Choice[Any], bases: Mapping[str, int]) -> Iterator[str]:
    """Why it may not predict as it did. `bases` has the versions that its bases had then."""
    for cls in now.plugin.__mro__:
        name = then.name if cls is now.plugin else cls.__name__
        old = then.version if cls is now.plugin else bases.get(name, 1)
        new = versions.declared(cls) or 1
        if not (vars(cls).get("predicts_as_version") or new) <= old <= new:
            yield from versions.version_changes({name: new}, {name: old})
    # Fetching resources may need a network, which a stored model must do without.
    owner = next(cls for cls in now.plugin.__mro__ if "resources" in vars(cls))
    is_known = now.stored_resources is not None or owner is Plugin
    is_hashed = is_known and versions.declared(now.plugin) is None
    if is_hashed and then.checksum != digest(versions.code_key(now.plugin, bases), now.resources):
        yield f"the code of {then.name} has changed"
