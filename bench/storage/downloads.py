"""Files from the network, checked each time they are used, and from $BENCH_DATA."""

import hashlib
import os
import string
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

from bench.core.digests import file_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import notice
from bench.storage import cache
from bench.storage.hub_branches import Revision, Sources
from bench.storage.portable import copy_of, needed

_may_download: ContextVar[bool] = ContextVar("may_download", default=True)


@contextmanager
def no_downloads() -> Iterator[None]:
    """Inside it, a file that is not at hand is an `InputError` at once."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def _announce(what: str) -> None:
    if not _may_download.get():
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

        _announce(url)
        pooch.get_logger().setLevel("ERROR")
        try:
            pooch.retrieve(url, None, fname=path.name, path=path.parent)
        except OSError as error:
            cause = type(error).__name__
        else:
            if is_right(path):
                return
            path.unlink()
            cause = "another file came"
        raise InputError(f"Could not download {url} ({cause}), and it is not cached. {remedy}")


def hub_file(
    repo: str, name: str, remedy: str, *, kind: str = "model", revision: str = "main"
) -> Path:
    """A file from the Hugging Face hub. It is kept in the hub's own cache, which tools share."""
    origin = f"{kind} {repo}"

    def prepared(at: str) -> Path | None:
        # The first release's copies name no revision.
        return copy_of(f"{origin} at {at}", name) or (
            copy_of(origin, name) if at == revision else None
        )

    sources = Sources(
        prepared,
        partial(_cached, repo, name, kind),
        partial(_from_hub, repo, name, remedy, kind),
        lambda _: name,
    )
    path, at = Revision(repo, revision, kind).find(sources, _may_download.get())
    return needed(path, f"{origin} at {at}", name)


def _cached(repo: str, name: str, kind: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repo, name, repo_type=kind, revision=revision)
    if isinstance(cached, str):
        if is_whole(Path(cached)):
            return Path(cached)
        cache.discard_damaged(Path(cached).resolve())
    return None


def _from_hub(repo: str, name: str, remedy: str, kind: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download

    _announce(f"{name} of {repo} from the Hugging Face hub.")
    try:
        path = Path(hf_hub_download(repo, name, repo_type=kind, revision=revision))
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
        cause = type(error).__name__
    else:
        if is_whole(path):
            return path
        cause = "wrong checksum"
    raise InputError(
        f"Could not download {name} of {repo} from the Hugging Face hub ({cause}), "
        f"and it is not cached. {remedy}"
    )


def is_whole(path: Path) -> bool:
    """The hub's cache names a file by its SHA-256 or its git hash, where it can use links."""
    name = path.readlink().name if path.is_symlink() else ""
    if len(name) not in (40, 64) or not set(name) <= set(string.hexdigits):
        return True
    if len(name) == 64:
        return file_digest(path) == name
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == name
