"""Put each data set's best entries of `linear` and `local` into the package, under `any` too.

It needs their weights, so run `python scripts/ship_entries.py` where they were trained. With
`--list` it only prints the ids of the entries that ship.
"""

import sys
from collections.abc import Iterator

import torch

from bench.core.storage.shipped import FOLDER, shipped_weights
from bench.reports.entries import is_entry
from bench.results.board import PUBLISHED, Board
from bench.results.names import grouped
from bench.results.record import Record
from bench.runner.inputs import Inputs
from bench.runner.stored import with_weights
from bench.threats.text.named import ANY_THREAT
from bench.threats.text.synonyms import Synonyms

MODELS = ("linear", "local")


def best_exact(records: list[Record]) -> Iterator[Record]:
    """Of the first seed, and by the defense's score on validation data: never by the test rows."""

    def score(record: Record) -> float:
        assert record.model.training
        return max(record.model.training.validation_scores)

    exact = (r for r in records if r.model.name in MODELS and r.defense.name == "minimax")
    own = [record for record in exact if record.seed == 0 and is_entry(record)]
    kinds = grouped(own, lambda r: (r.dataset.name, r.model.name, r.threat.name == ANY_THREAT))
    return (max(those, key=score) for those in kinds)


def ship(records: list[Record]) -> None:
    for record in best_exact(records):
        if not shipped_weights(key := record.model.checkpoint):
            checkpoint = Inputs(torch.device("cpu")).checkpoint(with_weights(record))
            checkpoint.with_table(Synonyms("none", {})).write(FOLDER / f"{key}.safetensors")


if __name__ == "__main__":
    board = Board(PUBLISHED).records()
    if sys.argv[1:] != ["--list"]:
        ship(board)
    print(*(r.id for r in board if is_entry(r) and shipped_weights(r.model.checkpoint)))
