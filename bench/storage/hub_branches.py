"""A branch or a tag of the Hugging Face hub moves, so each run asks which commit it stands for."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.storage.portable import copy_of, needed

LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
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


class Sources(NamedTuple):
    """Where a file or a folder of the hub can come from, given a commit or a branch."""

    prepared: Callable[[str], Path | None]
    cached: Callable[[str], Path | None]
    download: Callable[[str], Path]
    #: Of what was found: the name of a file that the hub can be asked about.
    file_in: Callable[[Path], str]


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

    def find(self, sources: Sources, may_ask: bool = True) -> tuple[Path, str]:
        """What it holds today, and its commit if that is known, or else its name."""
        if commit := self.commit:
            found = sources.prepared(commit) or sources.cached(commit)
            return found or sources.download(commit), commit
        # `bench prepare` keeps the branch's commit beside its copy. Its first release did not.
        place = f"commit of the {self.kind} {self}", "commit"
        note = copy_of(*place)
        commit = note.read_text().strip() if note else None
        found = sources.prepared(commit or self.name)
        if found is None or (may_ask and self._has_moved(commit, sources.file_in(found))):
            found = sources.cached(self.name)
            if found is None:
                found = sources.download(self.name)
            elif may_ask and self._has_moved(_snapshot_of(found).name, sources.file_in(found)):
                old, found = found, sources.download(self.name)
                # The hub's client falls back on its cache, unsaid, when a call fails.
                if found == old:
                    raise InputError(
                        f"{self} has a new commit, which could not be downloaded. Run this again."
                    )
            snapshot = _snapshot_of(found)
            commit, note = snapshot.name, snapshot.parents[1] / "refs" / self.name
        if commit and note:
            settled_commits()[self] = commit
            needed(note, *place)
        return found, commit or self.name

    def _has_moved(self, commit: str | None, file: str) -> bool:
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        cached = f"the cached commit {commit}" if commit else "a copy of an unknown commit"
        try:
            # A file's headers name the commit, also on a mirror that has no API.
            url = hf_hub_url(self.repo, file, repo_type=self.kind, revision=self.name)
            if latest := get_hf_file_metadata(url).commit_hash:
                return latest != commit
            cause = "its answer names no commit"
        except errors.EntryNotFoundError:
            return True
        except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
            cause = type(error).__name__
            # A mirror or a proxy gives the status without the hub's name for the error.
            if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in REFUSED:
                raise InputError(
                    f"The Hugging Face hub no longer has {self}, or refuses it to you "
                    f"(status {error.response.status_code}). If it is private or gated, {LOG_IN}. "
                    f"To use {cached}, set HF_HUB_OFFLINE=1."
                ) from None
        notice(
            f"Could not ask the Hugging Face hub for {self} ({cause}). Using {cached}, which may "
            "be out of date."
        )
        return False


def _snapshot_of(path: Path) -> Path:
    """The folder in the hub's cache that is named after its commit."""
    return next(one for one in (path, *path.parents) if one.parent.name == "snapshots")
