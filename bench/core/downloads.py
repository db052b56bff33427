"""Files from the network, checked each time they are used, and from $BENCH_DATA."""

import hashlib
import os
import string
from pathlib import Path

from bench.core import cache
from bench.core.digests import file_digest
from bench.core.errors import InputError
from bench.core.progress import notice


def supplied_file(relative: str) -> Path | None:
    """The user's copy of a file, if BENCH_DATA is set. It is then the only source."""
    folder = os.environ.get("BENCH_DATA")
    if not folder:
        return None
    path = Path(folder).expanduser() / relative
    if not path.is_file():
        raise InputError(
            f"BENCH_DATA is set, but {path} does not exist. "
            "Put the file there, or unset BENCH_DATA to download it."
        )
    return path


def pinned_download(url: str, sha256: str, remedy: str) -> Path:
    path = cache.entry("downloads", sha256, Path(url).suffix)
    with cache.locked(path):
        if path.exists() and file_digest(path) != sha256:
            cache.discard_damaged(path)
        if not path.exists():
            import pooch

            notice(f"Downloading {url}")
            pooch.get_logger().setLevel("ERROR")
            try:
                pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent)
            except (OSError, ValueError) as error:
                cause = "wrong checksum" if type(error) is ValueError else type(error).__name__
                raise InputError(
                    f"Could not download {url} ({cause}), and it is not cached. {remedy}"
                ) from None
        cache.mark_used(path)
    return path


def hub_file(
    repo: str, name: str, remedy: str, *, kind: str = "model", revision: str = "main"
) -> Path:
    """A file from the Hugging Face hub. It is kept in the hub's own cache, which tools share."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repo, name, revision=revision, repo_type=kind)
    if isinstance(cached, str):
        if _is_whole(Path(cached)):
            return Path(cached)
        cache.discard_damaged(Path(cached).resolve())
    notice(f"Downloading {name} of {repo} from the Hugging Face hub.")
    try:
        path = Path(hf_hub_download(repo, name, repo_type=kind, revision=revision))
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
        cause = type(error).__name__
    else:
        if _is_whole(path):
            return path
        cause = "wrong checksum"
    raise InputError(
        f"Could not download {name} of {repo} from the Hugging Face hub ({cause}), "
        f"and it is not cached. {remedy}"
    )


def _is_whole(path: Path) -> bool:
    """The hub's cache names a file by its SHA-256 or its git hash, where it can use links."""
    name = path.readlink().name if path.is_symlink() else ""
    if len(name) not in (40, 64) or not set(name) <= set(string.hexdigits):
        return True
    if len(name) == 64:
        return file_digest(path) == name
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == name
