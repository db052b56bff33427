"""A user's file as bytes, and as text."""

import io
import re
from contextlib import suppress
from json import JSONDecodeError
from pathlib import Path

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.files import packed

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Nearly any bytes are valid Windows-1252, so another script, or UTF-8 with one bad byte, would be
# measured as gibberish. Western text has no run of four accents, and none of UTF-8's pairs.
_GIBBERISH = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def content_of(path: Path, role: str = "data file") -> bytes:
    try:
        file = io.BytesIO(content := path.read_bytes())
        with packed.unpacking(path, file) as stream:
            if stream is file:
                return content
            # Measured first, so that a refusal takes no memory.
            while stream.read(packed.MEGABYTE):
                packed.require_modest(path, len(content), stream.tell())
            stream.seek(0)
            return stream.read()
    except packed.ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the {role} {path}: {cause}.") from None


def decoded(path: Path, content: bytes, warnings: list[str]) -> str:
    from chardet import detect

    found = detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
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
