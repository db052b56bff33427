"""Compressed files, known by their first bytes, and how large they may turn out."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bench.core.errors import InputError

SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
ZIP = b"PK\x03\x04"
#: What reading a damaged, encrypted or missing file raises.
ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
MEGABYTE = 2**20
MAX_UNPACKED, ALWAYS_ALLOWED = 512 * MEGABYTE, 64 * MEGABYTE
#: Real texts shrink some 3 to 20 times.
MAX_RATIO = 100
_STREAMS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ\x00": lzma}


@contextmanager
def unpacking(path: Path, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """What the file holds; the file itself, if it is not packed or is a workbook."""
    start = file.read(10)
    file.seek(0)
    if module := next((one for mark, one in _STREAMS.items() if re.match(mark, start)), None):
        with module.open(file) as stream:
            yield stream
        return
    if start.startswith(ZIP) and path.suffix.lower() != ".xlsx":
        with zipfile.ZipFile(file) as archive:
            names = [n for n in archive.namelist() if not re.search(r"^__MACOSX/|/$", n)]
            if "[Content_Types].xml" not in names:
                if len(names) != 1:
                    listed = ", ".join(names[:8])
                    raise InputError(f"{path} holds {listed}. Unpack it, and name what you mean.")
                with archive.open(names[0]) as member:
                    yield member
                return
        file.seek(0)
    yield file


def require_modest(path: Path, packed: int, unpacked: int, most: float = MAX_UNPACKED) -> None:
    if unpacked > (limit := min(most, max(ALWAYS_ALLOWED, MAX_RATIO * packed))):
        raise InputError(
            f"{path} unpacks to over {limit / MEGABYTE:,.0f} MB, the limit for a packed file of "
            "its size. Save a sample of it, or all of it unpacked if memory allows."
        )
