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
    """A plugin's version: its code, its bases', and what those import of their own package."""
    files: set[Path] = set()
    for base in cls.__mro__:
        foreign = base.__module__.partition(".")[0] in {"torch", *sys.stdlib_module_names}
        source = getattr(sys.modules.get(base.__module__), "__file__", None)
        if source and source.endswith(".py") and not foreign:
            _collect(Path(source), files, _package_folder(base.__module__))
    return digest(cls.__qualname__, sorted(_code(file) for file in files))


def stage_digest(*stages: str) -> str:
    """The version of some folders or files of the harness, so that a fix outdates the cache."""
    files = [file for stage in stages for file in sorted(_HARNESS.glob(stage))]
    return digest([_code(file) for file in files])


def forget_code() -> None:
    """For when a file is imported anew."""
    _tree.cache_clear()
    _code.cache_clear()


@cache
def _tree(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


@cache
def _code(file: Path) -> str:
    # Through the syntax tree, so that comments and layout do not count.
    return digest(ast.unparse(_tree(file)))


def _package_folder(module: str) -> Path | None:
    """Where a plugin's absolute imports are followed. The harness has `stage_digest` instead."""
    top = module.partition(".")[0]
    folders = list(getattr(sys.modules.get(top), "__path__", ()))
    return Path(folders[0]) if folders and top != "bench" else None


def _collect(file: Path, found: set[Path], package: Path | None) -> None:
    if file in found or not file.is_file():
        return
    found.add(file)
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.ImportFrom):
            stem = (node.module or "").split(".")
            names = [stem, *([*stem, alias.name] for alias in node.names)]
        elif isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        else:
            continue
        for parts in names:
            if level := getattr(node, "level", 0):
                target = file.parents[level - 1].joinpath(*parts)
            elif package and parts[0] == package.name:
                target = package.parent.joinpath(*parts)
            else:
                continue
            _collect(target.with_suffix(".py"), found, package)
            _collect(target / "__init__.py", found, package)
