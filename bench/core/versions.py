"""The versions of plugins and of the harness's stages, as they enter a key.

Release 0.1.0 hashed source text instead. `released_code.json` has those hashes, which stand for
version 1, so that its keys stay valid. Early builds of Python 3.12 and 3.13 spelt some files
differently, and those have two.
"""

import ast
import json
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

from bench.core.digests import digest
from bench.core.python_files import module_name
from bench.core.source_code import is_built_in, source_digest, source_trees

#: Raise one with any change to its results. A plugin's base is a part of the stage that runs it.
STAGES = {"vectors": 1, "training": 1, "evaluation": 1, "probes": 1}
# These two are part of a result only under --max-queries, and on a randomised model.
STAGES |= {"query limit": 2, "check draws": 2}
RELEASED = json.loads(files("bench.core").joinpath("released_code.json").read_bytes())
_RELEASED_SPELLINGS = (0, -1)


class Key(str):
    """A hash, which also knows the names under which release 0.1.0 stored the same thing."""

    spellings: tuple[str, ...]

    @classmethod
    def spelt(cls, spellings: Iterable[str]) -> "Key":
        key = cls((each := tuple(spellings))[0])
        key.spellings = each
        return key

    @classmethod
    def of(cls, *values: Any) -> "Key":
        """Of anything that JSON can hold, other keys included."""
        return cls.spelt(digest(*_spelt(values, n)) for n in range(1 + len(_RELEASED_SPELLINGS)))

    def cut(self, length: int) -> "Key":
        return self.spelt(spelling[:length] for spelling in self.spellings)


def stage_key(stage: str) -> Key:
    if STAGES[stage] != 1:
        return Key.of(stage, STAGES[stage])
    return Key.spelt(RELEASED["stages"][stage][n] for n in (0, *_RELEASED_SPELLINGS))


def declared(cls: type) -> int | None:
    """Never an inherited one, which would say nothing of the subclass's own code."""
    version = vars(cls).get("version")
    return version if type(version) is int else None


def raised(cls: type, name: str) -> dict[str, int]:
    """Its own under `name`, and its bases', where they are not 1."""
    each = {name if base is cls else base.__name__: declared(base) for base in cls.__mro__}
    return {name: version for name, version in each.items() if version not in (None, 1)}


def code_key(cls: type, as_of: Mapping[str, int] | None = None) -> Key:
    """Its version, or else its source; and the versions of its bases, now or `as_of` a record."""
    own = source_digest(cls) if declared(cls) is None else module_name(cls)
    later = raised(cls, "")
    if later := later if as_of is None else {name: as_of[name] for name in later if name in as_of}:
        return Key.of(cls.__qualname__, is_built_in(cls) or own, later)
    ours = [RELEASED["classes"].get(b.__qualname__, []) for b in cls.__mro__ if is_built_in(b)]
    theirs = [digest(ast.unparse(tree)) for tree in source_trees(cls)]
    released = [
        digest(cls.__qualname__, sorted([*{file[n] for base in ours for file in base}, *theirs]))
        for n in _RELEASED_SPELLINGS
    ]
    now = released[0] if is_built_in(cls) else digest(cls.__qualname__, own)
    return Key.spelt([now, *released])


def _spelt(value: Any, spelling: int) -> Any:
    if isinstance(value, Key):
        return value.spellings[spelling]
    if isinstance(value, dict):
        return {name: _spelt(part, spelling) for name, part in value.items()}
    return [_spelt(part, spelling) for part in value] if isinstance(value, list | tuple) else value
