"""A user's file as bytes, unpacked if need be, and as text."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import JSONDecodeError
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from bench.core.errors import InputError
from bench.core.progress import notice

PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
ZIP = b"PK\x03\x04"
MEGABYTE = 2**20
MAX_UNPACKED, ALWAYS_ALLOWED = 512 * MEGABYTE, 64 * MEGABYTE
#: Real texts shrink some 3 to 20 times.
MAX_RATIO = 100
_STREAMS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ\x00": lzma}
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Nearly any bytes are valid Windows-1252, so another script, or UTF-8 with one bad byte, would be
# measured as gibberish. Western text has no run of four accents, and none of UTF-8's pairs.
_GIBBERISH = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


@contextmanager
def reading(path: Path, role: str) -> Iterator[None]:
    """Report a missing, damaged or encrypted file as a message."""
    try:
        yield
    except (OSError, EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the {role} {path}: {cause}.") from None


def unpacked(path: Path, file: IO[bytes]) -> IO[bytes]:
    """What the file holds, by its first bytes; itself, if it is not packed or is a workbook."""
    start = file.read(10)
    if start.startswith(ZIP) and path.suffix.lower() != ".xlsx":
        archive = ZipFile(file)
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$", name)]
        if "[Content_Types].xml" not in names:
            if len(names) == 1:
                return archive.open(names[0])
            raise InputError(f"{path} holds {', '.join(names[:8])}. Unpack it, and name a part.")
    file.seek(0)
    return next((one.open(file) for mark, one in _STREAMS.items() if re.match(mark, start)), file)


def require_modest(path: Path, packed: int, size: int, most: float = MAX_UNPACKED) -> None:
    if size > (limit := min(most, max(ALWAYS_ALLOWED, MAX_RATIO * packed))):
        raise InputError(
            f"{path} unpacks to over {limit / MEGABYTE:,.0f} MB, the limit for a packed file of "
            "its size. Save a sample of it, or all of it unpacked if memory allows."
        )


def content_of(path: Path, role: str = "data file") -> bytes:
    with reading(path, role):
        file = io.BytesIO(content := path.read_bytes())
        if (stream := unpacked(path, file)) is file:
            return content
        start = stream.read(MEGABYTE)
        require_modest(path, len(content), len(start))
        if len(start) < MEGABYTE:
            return start
        # Measured first, so that a refusal takes no memory.
        while stream.read(MEGABYTE):
            require_modest(path, len(content), stream.tell())
        stream.seek(0)
        return stream.read()


def decoded(path: Path, content: bytes, warnings: list[str]) -> str:
    from chardet import detect

    found = detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    # chardet names no encoding for UTF-8 that holds many control characters.
    encoding = found["encoding"] or "utf-8"
    if encoding != "Windows-1252" or not _GIBBERISH.search(content):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding)
            if encoding == "Windows-1252" and not text.isascii():
                said = f"is not UTF-8 (line {_first_bad_line(content)})"
                warnings.append(f"{path.name} {said}, and is read as Windows-1252.")
            return text
    raise InputError(f"{path}, line {_first_bad_line(content)}, is not UTF-8. Save it as UTF-8.")


def read_users_file(path: Path, role: str) -> str:
    """The text of a file whose warning no record carries."""
    warnings: list[str] = []
    text = decoded(path, content_of(path, role), warnings)
    for warning in warnings:
        notice(warning)
    return re.sub(r"\r\n?", "\n", text)


def why_not_json(error: JSONDecodeError) -> str:
    """Python's own words name what it expected, and not what a person did."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith("```"):
        return "a code fence, which is to be removed"
    if after.startswith(("//", "/*", "#")):
        return "a comment, which JSON does not allow"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "a comma after the last item, which JSON does not allow"
    if after.startswith(tuple("'‘’“”")):
        return f'the quote {after[0]}, where JSON needs "'
    return error.msg


def _first_bad_line(content: bytes) -> int:
    return content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
