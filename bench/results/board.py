"""The board: a folder of records, each beside its outcomes. Boards merge by copying."""

import gzip
import hashlib
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from bench.core.digests import digest
from bench.core.errors import InputError, unknown_name
from bench.core.files import require_writable, users_path, write_atomically
from bench.core.progress import notice
from bench.data.files.decoding import content_of
from bench.migrations import schema_1, schema_2
from bench.results.examples import packed
from bench.results.outcome import Outcome
from bench.results.record import SCHEMA_VERSION, Record, seal_of
from bench.spec.parts import FROM_A_FILE

READ_FOLDER = Path("leaderboards")
WRITE_FOLDER = READ_FOLDER / "local"
#: In a checkout, the records that are no entries. They do not ship.
EXPERIMENTS = READ_FOLDER / "experiments"
#: Names the board that ships in the package.
PUBLISHED = "@published"
#: Of the outcomes' file: as a run writes it, and a quarter smaller on the published board.
AS_WRITTEN, PACKED = ".outcomes.jsonl.gz", ".outcomes.jsonl.bz2"
# What may differ between two runs that gave the same result.
_INCIDENTAL: dict[str, Any] = {
    "model": {"loading", "code", "answers", "revision", "understood", "opened_by"}
    | {"score_step", "score_ties", "checksum", "checkpoint"},
    "dataset": {"places"},
    **{plugin: {"checksum"} for plugin in ("defense", "attack")},
    "threat": {"plugins": {"__all__": {"checksum"}}},
}
_INCIDENTAL |= dict.fromkeys(
    ("created", "cost", "environment", "warnings", "guidance", "files", "spec", "per_example"), True
)
_OUTCOMES = TypeAdapter(list[Outcome])
#: One board's folder, or for reading those of several.
Folders = str | Path | Sequence[str | Path] | None


class DamagedRecord(Exception):
    """A file on the board is no record. The message says why."""


class Filed(NamedTuple):
    """A record, without its outcomes, and where it is."""

    path: Path
    record: Record

    @property
    def outcomes_file(self) -> Path:
        usual, packed = (self.path.with_suffix(one) for one in (AS_WRITTEN, PACKED))
        return packed if packed.exists() and not usual.exists() else usual

    def whole(self) -> Record:
        """With its outcomes, but not their texts."""
        return self.record.with_outcomes(_read_outcomes(self.outcomes_file, self.record))


class Board:
    def __init__(self, folders: Folders = None) -> None:
        given = [folders] if isinstance(folders, str | Path) else list(folders or ())
        self.is_default = not given
        #: To append to a command that is to read this board.
        self.flags = "".join(f" --board {shlex.quote(str(one))}" for one in given)
        self.is_published = bool(given) and all(str(one) == PUBLISHED for one in given)
        #: Each with the folders inside it that are no part of it.
        self.read_folders = dict(map(_located, given or [READ_FOLDER]))
        self.write_folder = next(iter(self.read_folders)) if given else WRITE_FOLDER

    def __str__(self) -> str:
        return " and ".join(map(str, self.read_folders))

    def require_writable(self) -> None:
        if self.is_published:
            raise InputError(f"The board {PUBLISHED} is read-only. Name a folder with --board.")
        require_writable(self.write_folder, "board", "Name another folder with --board.")

    def save(self, record: Record) -> Path:
        names = [record.dataset.name, record.model.name, record.defense.name]
        names += [record.attack.name if record.attack else "clean", record.id]
        stem = "-".join(re.sub(r"[^A-Za-z0-9-]+", "_", name)[:40] for name in names)
        paths = (self.write_folder / f"{stem}{f'-{n}' if n > 1 else ''}.json" for n in count(1))
        path = next(path for path in paths if _may_write(record, path))
        if self.is_default and not (ignore := self.write_folder / ".gitignore").exists():
            write_atomically(ignore, b"*\n")
        lines = as_lines(outcome.stored() for outcome in record.outcomes)
        # Outcomes first, so that no record is ever seen without them.
        write_atomically(path.with_suffix(AS_WRITTEN), gzip.compress(lines, mtime=0))
        write_atomically(path, as_file(record.to_dict()))
        return path

    def records(self) -> list[Record]:
        """Every readable record once, oldest first, without its outcomes."""
        return [filed.record for filed in self.readable()]

    def written(self) -> list[Record]:
        """Those where `save` writes, oldest first."""
        filed = Board(self.write_folder).scan()[0] if self.write_folder.is_dir() else []
        return [one.record for one in filed]

    def whole_records(self) -> list[Record]:
        return with_outcomes(self.readable())

    def find(self, name: str) -> Record:
        """The record whose id starts with `name`, with its outcomes but not their texts."""
        return self.locate(name).whole()

    def locate(self, name: str) -> Filed:
        return Catalogue(self).locate(name)

    def scan(self, without: Path | None = None) -> tuple[list[Filed], dict[Path, str]]:
        """The records, oldest first, and what is wrong with each other file."""
        found, faults = [], {}
        for path in self.files("*.json", without):
            try:
                found.append(Filed(path, read_record(path)))
            except DamagedRecord as fault:
                faults[path] = str(fault)
        return sorted(found, key=lambda filed: filed.record.created), faults

    def files(self, pattern: str, without: Path | None = None) -> list[Path]:
        found: dict[Path, Path] = {}
        for folder, apart in self.read_folders.items():
            if not self.is_default and not folder.is_dir():
                raise InputError(f"The board {folder} is not a folder. Check its name.")
            left_out = [one.resolve() for one in (without, *apart) if one]
            for path in sorted(folder.rglob(pattern)):
                if not any(map((real := path.resolve()).is_relative_to, left_out)):
                    found.setdefault(real, path)
        return list(found.values())

    def readable(self) -> list[Filed]:
        found, faults = self.scan()
        for path, fault in faults.items():
            notice(f"Passing over {path}: {fault}.")
        newest = {filed.record.id: filed for filed in found}
        return [filed for filed in found if newest[filed.record.id] is filed]


class Catalogue:
    """A board as it is now, read once. Unless a board was named, the published one is behind it."""

    def __init__(self, board: Board) -> None:
        self._board, self.own = board, board.readable()

    @cached_property
    def published(self) -> list[Filed]:
        return Board(PUBLISHED).readable() if self._board.is_default else []

    def locate(self, name: str) -> Filed:
        found = _starting(name, self.own)
        if not found and (found := _starting(name, self.published)):
            notice(f"{name} is on the board that ships with bench.")
        if not (found or self.own):
            raise InputError(f"There are no records in {self._board}. Is --board right?")
        if not found:
            raise unknown_name("record", name, [filed.record.id for filed in self.own[-12:]])
        if len(found) > 1:
            matches = ", ".join(filed.record.id for filed in found)
            raise InputError(f"{name!r} starts several ids: {matches}. Give more of one.")
        return found[0]


def with_outcomes(filed: Iterable[Filed]) -> list[Record]:
    """One whose outcomes are damaged is passed over."""
    records = []
    for one in filed:
        try:
            records.append(one.whole())
        except InputError as error:
            notice(f"Passing over {one.path}. {error}")
    return records


def _starting(name: str, records: Sequence[Filed]) -> list[Filed]:
    return [filed for filed in records if filed.record.id.startswith(name.lower())]


def _located(name: str | Path) -> tuple[Path, list[Path]]:
    if str(name) != PUBLISHED:
        return users_path(name), []
    folder = Path(str(files("bench.leaderboards")))
    return folder, [folder / WRITE_FOLDER.name, folder / EXPERIMENTS.name]


def _may_write(record: Record, path: Path) -> bool:
    """Whether nothing would be lost: the place is free, or holds no other readable result."""
    with suppress(DamagedRecord):
        there = read_record(path)
        return there.model_dump(exclude=_INCIDENTAL) == record.model_dump(exclude=_INCIDENTAL)
    return True


def as_file(content: dict[str, Any]) -> bytes:
    """A line for each field."""
    fields = content.items()
    lines = (f"{json.dumps(name)}: {json.dumps(v, separators=(',', ':'))}" for name, v in fields)
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def as_lines(outcomes: Iterable[dict[str, Any]]) -> bytes:
    """Spelt as their checksum spells them, so that a reader can check the bytes as they are."""
    return "".join(json.dumps(outcome, sort_keys=True) + "\n" for outcome in outcomes).encode()


def read_record(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise DamagedRecord(f"it cannot be read ({error.strerror})") from None
    except (ValueError, RecursionError):
        raise DamagedRecord("it is damaged (not valid JSON)") from None
    version = content.get("schema") if isinstance(content, dict) else None
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise DamagedRecord(f"it has schema {version}, from a newer bench; upgrade to read it")
    try:
        content = schema_1.upgraded(content) if version == 1 else content
        content = schema_2.completed(content) if version in (1, 2) else content
        seal = content.pop("seal", None) if version == 2 else None
        record = Record.model_validate(content, context=FROM_A_FILE)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "record"
        raise DamagedRecord(f"it is damaged ({where}: {fault['msg']})") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise DamagedRecord(f"it is damaged (a field is missing or wrong: {error})") from None
    is_sealed = version == 1 or seal == seal_of(content)
    if not is_sealed or ((true := record.identified()).id, true.cell) != (record.id, record.cell):
        raise DamagedRecord("it is damaged (its content does not match its id)")
    if version == 1:
        record.per_example = ""
        with suppress(InputError):  # That shows when the outcomes are needed.
            record.per_example = packed(Filed(path, record).whole().each)
    return record


def _read_outcomes(path: Path, record: Record) -> list[Outcome]:
    with suppress(InputError, ValueError, RecursionError):
        listed = b"[%b]" % b", ".join(content_of(path).splitlines())
        if hashlib.sha256(b"[%b]" % listed).hexdigest() == record.outcomes_checksum:
            with suppress(ValidationError):  # pydantic's own parser refuses a lone surrogate.
                if len(outcomes := _OUTCOMES.validate_json(listed)) == record.examples:
                    return outcomes
        stored = json.loads(listed)  # Older files are spelt otherwise than their checksum.
        if digest(stored) == record.outcomes_checksum and len(stored) == record.examples:
            return _OUTCOMES.validate_python(stored)
    raise InputError(f"The outcomes in {path} are missing or damaged. Run the cell again.")
