"""Results in the cache, a line at a time, so that a killed run loses none that it had."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bench.core import cache
from bench.core.digests import digest
from bench.core.files import write_atomically, writing
from bench.core.progress import notice


class Journal:
    """Without a path, it keeps nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.entries: list[Any] = []
        if path is not None and path.exists():
            self._read(path)

    def add(self, entries: Iterable[Any]) -> None:
        entries = list(entries)
        self.entries += entries
        if self.path is not None and entries:
            with writing(self.path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("ab") as file:
                    file.write(_lines(entries))

    def _read(self, path: Path) -> None:
        content = path.read_bytes()
        for line in content.splitlines():
            with suppress(ValueError, TypeError):
                checksum, entry = json.loads(line)
                if checksum == _checksum(entry):
                    self.entries.append(entry)
        if content != (whole := _lines(self.entries)):
            notice(f"The cached file {path} is damaged or cut short; rebuilding what it lacks.")
            write_atomically(path, whole)
        cache.mark_used(path)


@contextmanager
def open_journal(key: str | None) -> Iterator[Journal]:
    if key is None:
        yield Journal()
        return
    path = cache.entry("outcomes", key, ".jsonl")
    with cache.locked(path):
        yield Journal(path)


def _checksum(entry: Any) -> str:
    return digest(entry)[:16]


def _lines(entries: Iterable[Any]) -> bytes:
    return "".join(json.dumps([_checksum(entry), entry]) + "\n" for entry in entries).encode()
