"""Rewrites the records in these folders in today's schema. Ids and outcomes stay as they are."""

import sys

from bench.core.files import write_atomically
from bench.results.board import Board, as_file

if __name__ == "__main__":
    found, faults = Board(sys.argv[1:] or sys.exit(f"Usage: {sys.argv[0]} FOLDER...")).scan()
    for path, record in found:
        if record.per_example:
            write_atomically(path, as_file(record.to_dict(unset=False)))
        else:
            faults[path] = "its outcomes are missing or damaged"
    sys.exit("\n".join(f"Left {path}: {fault}." for path, fault in faults.items()) or None)
