"""Packs the outcomes in these folders more tightly. Records, ids and outcomes stay as they are."""

import bz2
import json
import sys

from bench.core.files import write_atomically
from bench.data.files.decoding import content_of
from bench.results.board import AS_WRITTEN, PACKED, Board, as_lines


def pack(board: Board) -> None:
    for filed in board.scan()[0]:
        if (written := filed.path.with_suffix(AS_WRITTEN)).exists():
            filed.whole()  # Refuses damaged outcomes.
            lines = as_lines(map(json.loads, content_of(written).splitlines()))
            write_atomically(filed.path.with_suffix(PACKED), bz2.compress(lines))
            written.unlink()


if __name__ == "__main__":
    pack(Board(sys.argv[1:] or sys.exit(f"Usage: {sys.argv[0]} FOLDER...")))
