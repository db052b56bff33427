"""What `py:FILE:NAME` names."""

import importlib.util
import re
import sys
from functools import reduce
from typing import Any

from bench.core.digests import digest
from bench.core.errors import InputError, describe, unknown_name
from bench.core.files import users_path

PREFIX = "py:"
MODULE_PREFIX = "_bench_user_"


def is_python(reference: str) -> bool:
    return reference.lower().startswith(PREFIX)


def file_and_name(reference: str) -> tuple[str, str]:
    file, _, name = reference[len(PREFIX) :].rpartition(":")
    return file, name


def module_name(cls: type) -> str:
    """For a class from a user's file, that file's name, wherever it lies."""
    return re.sub(f"^{MODULE_PREFIX}[0-9a-f]+_", "", cls.__module__)


def import_named(reference: str) -> Any:
    file, name = file_and_name(reference)
    if not file or not name:
        raise InputError(f"{reference!r} must have the form py:FILE:NAME, as py:model.py:predict.")
    path = users_path(file)
    # A name of its own, because the file may be called `bench.py` or `tokenizers.py`.
    own = f"{MODULE_PREFIX}{digest(str(path.resolve()))[:8]}_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(own, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no Python file {path}.")
    module = sys.modules[own] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # So that it finds its neighbours, as a script would.
    try:
        # Not through the loader, whose bytecode cache can miss a quick edit.
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed when it was imported. {describe(error)}") from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value)]
        raise unknown_name(f"name in {path}", name, offered) from None
