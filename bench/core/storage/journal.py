"""Results in the cache, a line at a time, so that a killed run loses none that it had."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from bench.core.digests import digest
from bench.core.files import write_atomically, writing
from bench.core.progress import notice
from bench.core.storage import cache

T = TypeVar("T")


class Journal:
    """Without a path, it keeps nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.entries: list[Any] = []
        if path is not None and path.exists():
            self.entries = _whole_entries(content := path.read_bytes())
            if content != (whole := _lines(self.entries)):
                notice(f"The cached file {path} is damaged or cut short; rebuilding what it lacks.")
                write_atomically(path, whole)
            cache.mark_used(path)

    def add(self, entries: Iterable[Any]) -> None:
        entries = list(entries)
        self.entries += entries
        if self.path is not None and entries:
            with writing(self.path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("ab") as file:
                    file.write(_lines(entries))


@contextmanager
def open_journal(key: str | None) -> Iterator[Journal]:
    if key is None:
        yield Journal()
    else:
        with cache.locked(path := _file(key)):
            yield Journal(path)


def remembered(key: str | None, work: Callable[[], T]) -> T:
    """`work()`, which gives JSON, done once for this key."""
    with open_journal(key) as journal:
        if not journal.entries:
            journal.add([work()])
        result: T = journal.entries[0]
        return result


def peek(key: str) -> list[Any]:
    """The entries so far, without waiting for a run that is adding to them."""
    with suppress(FileNotFoundError):
        return _whole_entries(_file(key).read_bytes())
    return []


def discard(key: str) -> None:
    _file(key).unlink(missing_ok=True)


def _file(key: str) -> Path:
    return cache.entry("outcomes", key, ".jsonl")


def _whole_entries(content: bytes) -> list[Any]:
    entries = []
    for line in content.splitlines():
        with suppress(ValueError, TypeError):
            checksum, entry = json.loads(line)
            if checksum == _checksum(entry):
                entries.append(entry)
    return entries


def _checksum(entry: Any) -> str:
    return digest(entry)[:16]


def _lines(entries: Iterable[Any]) -> bytes:
    return "".join(json.dumps([_checksum(entry), entry]) + "\n" for entry in entries).encode()
