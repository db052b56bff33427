"""Copies, inside a cache, of the outside files that a run reads, so that it needs no network."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from bench.core.digests import digest, file_digest
from bench.core.errors import InputError
from bench.core.files import replacing, write_atomically
from bench.core.storage import cache

FOLDER = "portable"
#: From the place in a cache to the file that belongs there.
Needs = dict[Path, Path]

_needs: ContextVar[Needs | None] = ContextVar("needs", default=None)


@contextmanager
def noting_needs() -> Iterator[Needs]:
    """Collects the files that are read inside it, but not inside another."""
    needs: Needs = {}
    token = _needs.set(needs)
    try:
        yield needs
    finally:
        _needs.reset(token)


def needed(path: Path, *name: str) -> Path:
    """Note a cache entry, or an outside file under the name that `copy_of` will be given."""
    if (needs := _needs.get()) is not None:
        needs[_place(*name) if name else Path(*path.parts[-2:])] = path
    return path


def copy_of(*name: str) -> Path | None:
    """The cache's copy of a file, or of a folder whose files were noted one by one."""
    path = cache.root() / _place(*name)
    for file in [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*"))):
        with suppress(OSError):
            if _checksum_file(cache.root(), file).read_text() == file_digest(file):
                continue
        raise InputError(f"{file} is damaged. Remove {path}, and run `bench prepare` again.")
    return path if path.exists() else None


def gather(needs: Needs, root: Path) -> None:
    for place, source in needs.items():
        target = root / place
        if target.resolve() != source.resolve():
            with replacing(target) as partial:
                shutil.copyfile(source, partial)
        if place.parts[0] == FOLDER:
            write_atomically(_checksum_file(root, target), file_digest(target).encode())


def _place(origin: str, *file: str) -> Path:
    # A name from the user, such as a model's, never becomes a path.
    return Path(FOLDER, digest(origin)[: cache.KEY_LENGTH], *file)


def _checksum_file(root: Path, file: Path) -> Path:
    return root / FOLDER / "checksums" / f"{digest(file.relative_to(root).as_posix())[:32]}.sha256"
