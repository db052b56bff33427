"""Files from the network, checked each time they are used, and from $BENCH_DATA."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from bench.core.deadline import paused
from bench.core.digests import file_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import notice
from bench.core.storage import cache
from bench.core.storage.portable import copy_of, needed

_may_download: ContextVar[bool] = ContextVar("may_download", default=True)
may_download = _may_download.get


@contextmanager
def no_downloads() -> Iterator[None]:
    """Inside it, a file that is not at hand is an `InputError` at once."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def announce(what: str) -> None:
    if not may_download():
        raise InputError(f"{what} is not cached.")
    notice(f"Downloading {what}")


def supplied_file(relative: str) -> Path | None:
    """The user's copy of a file, from BENCH_DATA or `bench prepare`. It is then the only source."""
    folder = os.environ.get("BENCH_DATA")
    if not folder:
        copy = copy_of("supplied", relative)
        return copy and needed(copy, "supplied", relative)
    path = users_path(folder) / relative
    if not path.is_file():
        raise InputError(
            f"BENCH_DATA is set, but {path} does not exist. "
            "Put the file there, or unset BENCH_DATA to download it."
        )
    return needed(path, "supplied", relative)


def download(url: str, path: Path, is_right: Callable[[Path], bool], remedy: str) -> None:
    """See that the cache entry `path` holds the file."""
    needed(path)
    with cache.locked(path):
        if path.exists() and not is_right(path):
            cache.discard_damaged(path)
        if path.exists():
            cache.mark_used(path)
            return
        import pooch

        announce(url)
        pooch.get_logger().setLevel("ERROR")
        try:
            with paused():
                pooch.retrieve(url, None, fname=path.name, path=path.parent)
        except OSError as error:
            cause = type(error).__name__
        else:
            if is_right(path):
                return
            path.unlink()
            cause = "another file came"
        raise InputError(f"Could not download {url} ({cause}), and it is not cached. {remedy}")


def pinned_file(relative: str, url: str, sha256: str, what: str, flag: str) -> Path:
    """From $BENCH_DATA if that is set, and otherwise from `url`."""

    def is_right(path: Path) -> bool:
        return file_digest(path) == sha256

    if (path := supplied_file(relative)) is None:
        path = cache.entry("downloads", sha256, Path(relative).suffix)
        remedy = f"Connect, or set BENCH_DATA to a folder that holds {relative}."
        download(url, path, is_right, remedy)
    elif not is_right(path):
        raise InputError(
            f"{path} is not {what}: its checksum differs. Replace it with {url}, or give its path "
            f"to {flag} to use it as it is."
        )
    return path
