"""A data file's bytes, and its text in whichever encoding it was saved."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from bench.core.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Western text has an accent here and there. A run of four is another script, or UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def content_of(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the data file {path}: {cause}.") from None


def decoded(path: Path, content: bytes, warnings: list[str]) -> str:
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    if encoding is None and content[:4].count(0) == 2:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
    text = content.decode("cp1252", errors="replace")
    if encoding or _NOT_WESTERN.search(content) or "\ufffd" in text or "\0" in text:
        raise InputError(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.")
    warnings.append(f"{path.name} is not UTF-8 (line {line}), and is read as Windows-1252.")
    return text
