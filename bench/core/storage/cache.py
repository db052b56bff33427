"""The cache and the trained weights: a folder for each kind of entry, and a file for each key."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from bench.core.files import PARTIAL_SUFFIX, users_path, writing
from bench.core.progress import notice

#: What may have taken hours. It has a root of its own, and is pruned only when asked for.
WEIGHTS = {"models": "trained weights", "training": "unfinished training runs"}
DISPOSABLE = {
    "outcomes": "outcomes of attacks, by example",
    "vectors": "word vectors",
    "downloads": "synonym tables",
    "places": "where users' data files are",
}
# Pruning touches only these folders, whatever else a root holds.
KINDS = WEIGHTS | DISPOSABLE
KEY_LENGTH = 32
_NAME = "robust-text-bench"


def root() -> Path:
    chosen = os.environ.get("BENCH_CACHE")
    return users_path(chosen) if chosen else platformdirs.user_cache_path(_NAME)


def weights_root() -> Path:
    """With BENCH_CACHE alone it is that folder, as scripts that carry one folder around expect."""
    chosen = os.environ.get("BENCH_WEIGHTS") or os.environ.get("BENCH_CACHE")
    return users_path(chosen) if chosen else platformdirs.user_data_path(_NAME)


def entry(kind: str, key: str, suffix: str) -> Path:
    return _folder(kind) / f"{key[:KEY_LENGTH]}{suffix}"


def _folder(kind: str) -> Path:
    return (weights_root() if kind in WEIGHTS else root()) / kind


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def discard_damaged(path: Path) -> None:
    notice(f"The cached file {path} is damaged; rebuilding it.")
    with writing(path):
        path.unlink(missing_ok=True)


def _lock(path: Path) -> FileLock:
    return FileLock(path.parents[1] / "locks" / f"{path.name[:KEY_LENGTH]}.lock")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an entry while it is built, so that two runs do not build it at once."""
    lock = _lock(path)
    with writing(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notice("Waiting for another run that is doing the same work.")
            lock.acquire()
    try:
        # What a killed run was writing.
        for partial in path.parents[1].glob(f"*/{path.name[:KEY_LENGTH]}*{PARTIAL_SUFFIX}"):
            partial.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    size: int
    idle_days: float


def entries() -> list[Entry]:
    found = []
    for kind in KINDS:
        for path in sorted(_folder(kind).glob("[0-9a-f]" * KEY_LENGTH + ".*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                idle_days = max(0.0, time.time() - status.st_mtime) / 86_400
                found.append(Entry(kind, path, status.st_size, idle_days))
    return found


def prune(idle_days: float, kinds: Collection[str] = DISPOSABLE) -> list[Entry]:
    """Remove the entries unused for that long, except those that a run holds."""
    removed = []
    for item in entries():
        if item.kind in kinds and item.idle_days >= idle_days:
            with writing(item.path), suppress(Timeout), _lock(item.path).acquire(blocking=False):
                item.path.unlink(missing_ok=True)
                removed.append(item)
    return removed
