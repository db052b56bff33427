"""Writing files so that a kill or a full disk never leaves half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from bench.core.errors import BenchError, InputError

PARTIAL_SUFFIX = ".partial"
#: Stands for a folder that a record must not name.
ELSEWHERE = "YOUR_FOLDER"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure to write `path` as a message."""
    try:
        yield
    except OSError as error:
        raise BenchError(f"Could not write {path}: {error.strerror or error}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` once it is whole."""
    partial = path.with_name(f"{path.name}.{uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def require_writable(folder: Path, role: str, remedy: str) -> None:
    """Fail now rather than after an hour's work. Leaves nothing behind."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write the {role} {folder}: {error.strerror}. {remedy}") from None


def users_path(given: str | Path) -> Path:
    # Path.expanduser raises for a user who does not exist.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def from_here(given: str | Path) -> str:
    """The way to a file from the working folder, unless that tells where a user keeps things."""
    path, here = users_path(given), Path.cwd()
    if path.is_absolute():
        inside = (p for p in (path, path.parent.resolve() / path.name) if p.is_relative_to(here))
        path = next((one.relative_to(here) for one in inside), path)
    if (shorter := Path(os.path.normpath(path))).resolve() == path.resolve():
        path = shorter
    home = users_path("~").resolve()
    steps = (step for step in (path, *path.parents) if step.name not in ("", ".."))
    if path.is_absolute() or any(step.resolve() == home for step in steps):
        return f"{ELSEWHERE}/{path.name}"
    # `mr` is a data set, and `./mr` a folder.
    is_plain = (path.suffix or len(path.parts) > 1) and not path.as_posix().startswith("~")
    return path.as_posix() if is_plain else f"./{path.as_posix()}"


def is_bare_name(given: str | Path) -> bool:
    """Whether it reads as a misspelt name, and not as a missing file."""
    path = users_path(given)
    return not os.path.lexists(path) and not path.suffix and len(path.parts) <= 1
