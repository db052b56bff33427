"""What `py:FILE:NAME` names."""

import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from types import ModuleType
from typing import Any

from bench.core.digests import digest
from bench.core.errors import InputError, describe, unknown_name
from bench.core.files import users_path
from bench.core.progress import waiting_for

PREFIX = "py:"
MODULE_PREFIX = "_bench_user_"
PICKLES = (".joblib", ".pkl", ".pickle", ".sav")
SAVED_MODELS = (*PICKLES, ".pt", ".pth", ".bin", ".ftz", ".onnx", ".h5", ".keras", ".safetensors")


def is_python(reference: str) -> bool:
    return reference.lower().startswith(PREFIX)


def file_and_name(reference: str) -> tuple[str, str]:
    file, _, name = reference[len(PREFIX) :].rpartition(":")
    return file, name


def how_to_load(saved: str) -> str:
    """bench unpickles nothing itself, since that runs whatever code the file holds."""
    if saved.lower().endswith(PICKLES):
        body = f"`import joblib; model = joblib.load({saved!r})` in model.py"
    else:
        body = "a function `model(texts)` in model.py that loads it and gives each text's scores"
    return f"{saved} is a file that bench does not load. Put {body}, and give py:model.py:model."


def module_name(cls: type) -> str:
    """For a class from a user's file, that file's name, wherever it lies."""
    return re.sub(f"^{MODULE_PREFIX}[0-9a-f]+_", "", cls.__module__)


def import_named(reference: str) -> Any:
    file, name = file_and_name(reference)
    if (file or name).lower().endswith(SAVED_MODELS):
        raise InputError(how_to_load(file or name))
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
        with waiting_for(lambda: f"the import of {path}"), _standing_in_for_main(module):
            # Not through the loader, whose bytecode cache can miss a quick edit.
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed when it was imported. {explained(error)}") from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value)]
        raise unknown_name(f"name in {path}", name, offered) from None


def explained(error: BaseException) -> str:
    """An error in a user's code, with the remedy where bench knows one."""
    name = re.search(r"attribute '([\w.]+)'", str(error))
    if isinstance(error, AttributeError) and name and "__main__" in str(error):
        return (
            f"A pickle needs {name[1]}, which was defined in the notebook or script that saved it "
            f"(__main__). Define or import {name[1]} in your model's file, and load the pickle "
            "below that, outside any function"
        )
    return describe(error)


@contextmanager
def _standing_in_for_main(module: ModuleType) -> Iterator[None]:
    """A pickle from a notebook looks for its helpers in `__main__`, which here is bench."""

    def look_up(name: str) -> Any:
        if name.startswith("__") or name not in vars(module):
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        return vars(module)[name]

    names = vars(sys.modules["__main__"])
    names.setdefault("__getattr__", look_up)
    try:
        yield
    finally:
        if names["__getattr__"] is look_up:
            del names["__getattr__"]
