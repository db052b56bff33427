"""Checksums of values, files and source code."""

import ast
import hashlib
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

_HARNESS = Path(__file__).parents[1]


def digest(*values: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_digest(text: str) -> str:
    """What a stored outcome keeps in place of its text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def class_digest(cls: type) -> str:
    """The version of a plugin: its code, its bases' code, and what those import relatively."""
    files: set[Path] = set()
    for base in cls.__mro__:
        foreign = base.__module__.partition(".")[0] in {"torch", *sys.stdlib_module_names}
        source = getattr(sys.modules.get(base.__module__), "__file__", None)
        if source and source.endswith(".py") and not foreign:
            _collect(Path(source), files)
    return digest(cls.__qualname__, sorted(_code(file) for file in files))


def stage_digest(*stages: str) -> str:
    """The version of some folders or files of the harness, so that a fix outdates the cache."""
    files = [file for stage in stages for file in sorted(_HARNESS.glob(stage))]
    return digest([_code(file) for file in files])


@cache
def _tree(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


@cache
def _code(file: Path) -> str:
    # Through the syntax tree, so that comments and layout do not count.
    return digest(ast.unparse(_tree(file)))


def _collect(file: Path, found: set[Path]) -> None:
    if file in found or not file.is_file():
        return
    found.add(file)
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in (module, *(module / alias.name for alias in node.names)):
                _collect(target.with_suffix(".py"), found)
                _collect(target / "__init__.py", found)
