"""Files of the Hugging Face hub. A branch moves, so each run asks which commit it stands for."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from bench.core.deadline import paused
from bench.core.digests import file_digest
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.core.storage import cache
from bench.core.storage.downloads import announce, may_download
from bench.core.storage.portable import copy_of, needed

LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
SECONDS_TO_ASK = 10
REFUSED = (401, 403, 404)
Commits = dict["Revision", str]

_commits: ContextVar[Commits | None] = ContextVar("commits", default=None)


def is_commit(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", name))


@contextmanager
def steady_branches(commits: Commits | None = None) -> Iterator[None]:
    """Around a run: a branch is looked up once, so that a push meanwhile mixes no two models."""
    token = _commits.set(dict(commits or {}))
    try:
        yield
    finally:
        _commits.reset(token)


def settled_commits() -> Commits:
    """Those that this run has looked up. Outside a run, nothing is kept."""
    commits = _commits.get()
    return {} if commits is None else commits


class Wanted(NamedTuple):
    """Some files of a repository."""

    #: What messages call them, and the name under which `bench prepare` keeps them.
    what: str
    origin: str
    #: Of the files to get first. Those may name others.
    patterns: Sequence[str]
    #: All that is read from a folder, there or not.
    files: Callable[[Path], list[Path]]
    #: Why a folder is of no use, to follow its name.
    lack: Callable[[Path], str | None]
    remedy: str


@dataclass(frozen=True)
class Revision:
    repo: str
    #: A branch, a tag or a commit.
    name: str
    kind: str = "model"

    def __str__(self) -> str:
        return f"{self.repo} at {self.name}"

    @property
    def commit(self) -> str | None:
        """If that is known without asking."""
        return self.name if is_commit(self.name) else settled_commits().get(self)

    def folder(self, wanted: Wanted) -> Path:
        """With the files as the hub has them today, downloaded if need be."""
        if at := self.commit:
            folder = self._prepared(wanted, at) or self._cached(wanted, at)
            folder = folder or self.download(wanted, at)
        else:
            folder, at = self._of_the_branch(wanted)
        return _noted(wanted, folder, at)

    @paused()
    def download(self, wanted: Wanted, at: str) -> Path:
        """The named files come last, so a download that was stopped never looks whole."""
        from huggingface_hub import HfApi, hf_hub_download

        def get(name: str, revision: str) -> Path:
            file = hf_hub_download(self.repo, name, repo_type=self.kind, revision=revision)
            return Path(file).parents[name.count("/")]

        announce(f"{wanted.what} from the Hugging Face hub.")
        try:
            # Not `snapshot_download`: where a listing fails, that returns what the cache has.
            listed = HfApi().list_repo_files(self.repo, revision=at, repo_type=self.kind)
            first = [name for name in listed if _matches(name, wanted.patterns)]
            if not first:
                raise InputError(f"The {self.kind} {self.repo} {wanted.lack(Path(os.devnull))}")
            # The first file settles the commit, as it does for transformers.
            folder = get(first[0], at)
            for name in first[1:]:
                get(name, folder.name)
            for file in wanted.files(folder):
                if (name := file.relative_to(folder).as_posix()) in listed:
                    get(name, folder.name)
        except InputError:
            raise
        except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
            raise InputError(f"{self._why_not(wanted, error)} {wanted.remedy}") from None
        if not _are_whole(wanted.files(folder)):
            raise InputError(f"{wanted.what} came damaged. Run this again.")
        if lack := wanted.lack(folder):
            raise InputError(f"The {self.kind} {self.repo} {lack}")
        return _noted(wanted, folder, folder.name)

    def _of_the_branch(self, wanted: Wanted) -> tuple[Path, str]:
        """And its commit, or the branch's name for a prepared copy that names none."""
        place = f"commit of the {self.kind} {self}", "commit"
        note = copy_of(*place)
        at = note.read_text().strip() if note else self.name
        folder = self._prepared(wanted, at)
        if folder is None or self._has_moved(wanted, folder, at):
            folder = self._cached(wanted, self.name)
            if folder is None or self._has_moved(wanted, folder, folder.name):
                old, folder = folder, self.download(wanted, self.name)
                if folder == old:  # The hub's client falls back on its cache when a call fails.
                    raise InputError(
                        f"{self} has a new commit, which could not be downloaded. Run this again."
                    )
            at, note = folder.name, folder.parents[1] / "refs" / self.name
        if note:
            settled_commits()[self] = at
            needed(note, *place)
        return folder, at

    def _has_moved(self, wanted: Wanted, folder: Path, commit: str) -> bool:
        """Asks for a file of the folder, since a mirror's other answers can name other commits."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        if not may_download():
            return False
        ours = f"the cached commit {commit}" if is_commit(commit) else "a copy of an unknown commit"
        name = wanted.files(folder)[0].relative_to(folder).as_posix()
        url = hf_hub_url(self.repo, name, repo_type=self.kind, revision=self.name)
        try:
            return get_hf_file_metadata(url, timeout=SECONDS_TO_ASK).commit_hash != commit
        except errors.EntryNotFoundError:
            return True
        except Exception as error:
            # A mirror or a proxy gives the status without the hub's name for the error.
            if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in REFUSED:
                raise InputError(
                    f"The Hugging Face hub no longer has {self}, or refuses it to you "
                    f"(status {error.response.status_code}). If it is private or gated, {LOG_IN}. "
                    f"To use {ours}, set HF_HUB_OFFLINE=1."
                ) from None
            notice(
                f"Could not ask the Hugging Face hub for {self} ({type(error).__name__}). Using "
                f"{ours}, which may be out of date."
            )
            return False

    def _prepared(self, wanted: Wanted, at: str) -> Path | None:
        # The first release's copies of single files name no revision.
        folder = copy_of(f"{wanted.origin} at {at}") or (at == self.name and copy_of(wanted.origin))
        return folder if folder and not wanted.lack(folder) else None

    def _cached(self, wanted: Wanted, at: str) -> Path | None:
        """In the hub's own cache, which tools share."""
        from huggingface_hub import snapshot_download

        with suppress(OSError, ValueError):
            place = snapshot_download(
                self.repo,
                repo_type=self.kind,
                revision=at,
                allow_patterns=[],
                local_files_only=True,
            )
            if _are_whole(wanted.files(folder := Path(place))) and not wanted.lack(folder):
                return folder
        return None

    def _why_not(self, wanted: Wanted, error: Exception) -> str:
        from huggingface_hub import errors

        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        is_unknown = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
        if isinstance(error, errors.GatedRepoError):
            return f"{self.repo} is gated. Ask for access on its page on the hub, and {LOG_IN}."
        if isinstance(error, errors.RevisionNotFoundError):
            return f"{self.repo} has no revision {self.name!r}. Give a branch, a tag or a commit."
        if is_unknown or status in (401, 403):
            return (
                f"The Hugging Face hub does not know {self.repo}, or refuses it to you. If it is "
                f"private or gated, {LOG_IN}."
            )
        return (
            f"Could not download {wanted.what} from the Hugging Face hub "
            f"({type(error).__name__}), and it is not cached."
        )


def hub_file(
    repo: str, name: str, remedy: str, *, kind: str = "model", revision: str = "main"
) -> Path:
    def lack(folder: Path) -> str | None:
        return None if (folder / name).is_file() else f"has no {name}. {remedy}"

    wanted = Wanted(
        f"{name} of {repo}", f"{kind} {repo}", [name], lambda folder: [folder / name], lack, remedy
    )
    return Revision(repo, revision, kind).folder(wanted) / name


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """A star stands for no slash."""
    return any(name.count("/") == one.count("/") and fnmatchcase(name, one) for one in patterns)


def _noted(wanted: Wanted, folder: Path, at: str) -> Path:
    """For `bench prepare`."""
    for file in wanted.files(folder):
        needed(file, f"{wanted.origin} at {at}", file.relative_to(folder).as_posix())
    return folder


def _are_whole(files: list[Path]) -> bool:
    """Those that are not get discarded."""
    damaged = [file for file in files if file.is_file() and not _is_whole(file)]
    for file in damaged:
        cache.discard_damaged(file.resolve())
    return not damaged


def _is_whole(path: Path) -> bool:
    """The hub's cache names a file by its SHA-256 or its git hash, where it can use links."""
    name = path.readlink().name if path.is_symlink() else ""
    if is_commit(name):
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == name
    return not re.fullmatch("[0-9a-f]{64}", name) or file_digest(path) == name
