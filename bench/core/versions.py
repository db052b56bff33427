"""The versions of plugins and of the harness's stages, as they enter a key."""

from collections.abc import Mapping

from bench.core.digests import digest
from bench.core.python_files import module_name
from bench.core.source_code import is_built_in, source_digest

#: Raise one with any change to its results. A plugin's base is a part of the stage that runs it.
STAGES = {"vectors": 1, "training": 1, "evaluation": 1, "probes": 1}
# These two are part of a result only under --max-queries, and on a randomised model.
STAGES |= {"query limit": 2, "check draws": 2}
# And this one only where a defense trains on edited copies of its texts.
STAGES |= {"copies": 1}


def stage_key(stage: str) -> str:
    return digest(stage, STAGES[stage])


def raised_stages(*stages: str) -> dict[str, int]:
    """Those that are not at version 1."""
    return {f"the {stage} stage": STAGES[stage] for stage in stages if STAGES[stage] != 1}


def declared(cls: type) -> int | None:
    """Never an inherited one, which would say nothing of the subclass's own code."""
    version = vars(cls).get("version")
    return version if type(version) is int else None


def raised(cls: type, name: str) -> dict[str, int]:
    """Its own under `name`, and its bases', where they are not 1."""
    each = {name if base is cls else base.__name__: declared(base) for base in cls.__mro__}
    return {name: version for name, version in each.items() if version not in (None, 1)}


def raised_bases(*classes: type) -> dict[str, int]:
    return {name: version for cls in classes for name, version in raised(cls, "").items() if name}


def code_key(cls: type, as_of: Mapping[str, int] | None = None) -> str:
    """Its version, or else its source; and the versions of its bases, now or `as_of` a record."""
    own = source_digest(cls) if declared(cls) is None else module_name(cls)
    later = raised(cls, "")
    if as_of is not None:
        later = {name: as_of[name] for name in later if name in as_of}
    return digest(cls.__qualname__, is_built_in(cls) or own, *filter(None, [later]))


def version_changes(now: Mapping[str, int], then: Mapping[str, int]) -> list[str]:
    each = {name: (now.get(name, 1), then.get(name, 1)) for name in {**now, **then}}
    return [f"{name} is at version {a}, not {b}" for name, (a, b) in each.items() if a != b]
