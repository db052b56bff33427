"""Checksums of the source of a plugin that declares no version."""

import ast
import sys
from functools import cache
from pathlib import Path

from bench.core.digests import digest


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("bench.")


@cache
def source_trees(cls: type) -> list[ast.Module]:
    """Of its module, its bases', and what those import of their own package. None of bench's."""
    found: dict[Path, ast.Module] = {}
    for base in cls.__mro__:
        top = base.__module__.partition(".")[0]
        source = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
        if source.endswith(".py") and top not in {"bench", "torch", *sys.stdlib_module_names}:
            folders = list(getattr(sys.modules.get(top), "__path__", ()))
            _collect(Path(source), found, Path(folders[0]) if folders else None)
    return list(found.values())


def meaning(node: object) -> object:
    """A syntax tree as JSON, without its docstrings and alike in every version of Python."""
    if isinstance(node, list):
        return [meaning(child) for child in node if not _is_docstring(child)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Some versions put empty strings among the parts.
        return ["f", *(part for part in map(meaning, node.values) if part != "''")]
    if not isinstance(node, ast.AST):
        return node
    # A later Python adds fields, which are empty in code that an earlier one can read.
    fields = {name: meaning(value) for name, value in ast.iter_fields(node)}
    return [type(node).__name__, {name: v for name, v in fields.items() if v not in (None, [])}]


def source_digest(cls: type) -> str:
    return digest(sorted(digest(meaning(tree)) for tree in source_trees(cls)))


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _collect(file: Path, found: dict[Path, ast.Module], package: Path | None) -> None:
    if file in found or not file.is_file():
        return
    found[file] = ast.parse(file.read_bytes())
    for node in ast.walk(found[file]):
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
