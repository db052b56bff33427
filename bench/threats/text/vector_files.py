"""Reading GloVe and word2vec text files, in one pass that keeps only the words asked for."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from bench.core.arrays import Floats
from bench.core.errors import InputError
from bench.data.files.decoding import reading, unpacked
from bench.threats.text.tokens import fold

MAX_LINE = 2**20
_SHAPE = "Each line must be a word and then its numbers, as in GloVe's and word2vec's text files."


def read_vectors(path: Path, words: Collection[str]) -> dict[str, Floats]:
    """The vector of each of `words` that the file has. It may be packed."""
    with reading(path, "vector file"), path.open("rb") as file:
        found = _read(path, _lines(path, unpacked(path, file)), set(words))
    if not found:
        raise InputError(f"{path} has a vector for no word of the data. {_SHAPE}")
    return found


def _lines(path: Path, stream: IO[bytes]) -> Iterator[bytes]:
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE and b"\r" not in line.strip():
            raise InputError(f"{path} has a line of over {MAX_LINE:,} bytes. {_SHAPE}")
        yield line


def _read(path: Path, lines: Iterable[bytes], wanted: set[str]) -> dict[str, Floats]:
    found: dict[str, Floats] = {}
    exact: set[str] = set()
    size, promised, count, last = 0, None, 0, b""
    for number, line in enumerate(lines, 1):
        head = line.removeprefix(b"\xef\xbb\xbf").split(None, 1)
        if not head:
            continue
        if not size:
            if b"\r" in line.strip():
                raise InputError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
            fields = [head[0], *b"".join(head[1:]).split()]
            if len(fields) == 2 and all(map(bytes.isdigit, fields)):  # word2vec's header
                promised, size = map(int, fields)
                continue
            size = len(fields) - 1
            _numbers(path, number, fields[1:], max(size, 2))
        count, last = count + 1, line
        spelling = head[0].decode(errors="replace")
        word = fold(spelling)
        # The lower-case spelling wins; failing that, the first, which is the commonest.
        if word not in wanted or word in exact or (word in found and word != spelling):
            continue
        fields = b"".join(head[1:]).split()
        if len(fields) > size and not _is_number(fields[0]):
            continue  # A phrase that starts with the word: GloVe has `. . .` and `at name@host`.
        found[word] = _numbers(path, number, fields, size)
        if word == spelling:
            exact.add(word)
    if last and len(last.split()) <= size:
        raise InputError(f"{path} ends inside a line, so it is cut short. Fetch it again.")
    if promised not in (None, count):
        raise InputError(f"{path} has {count:,} vectors, but its first line says {promised:,}.")
    return found


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _numbers(path: Path, line: int, fields: list[bytes], size: int) -> Floats:
    try:
        vector = np.array(list(map(float, fields)), dtype=np.float32)
        if len(vector) == size and np.isfinite(vector).all():
            return vector
    except ValueError:
        pass
    raise InputError(f"{path}, line {line}, is not a word and {size} finite numbers. {_SHAPE}")
