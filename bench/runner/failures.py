"""Cells that failed, while the others went on."""

from collections.abc import Sequence
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

from bench.core.errors import BenchError, describe
from bench.records.record import Record


class Failure(NamedTuple):
    cell: str
    error: BaseException

    def __str__(self) -> str:
        frames = extract_tb(self.error.__traceback__)
        if isinstance(self.error, BenchError):
            return f"{self.cell}: {self.error}"
        place = (
            f" (in {Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        )
        return f"{self.cell}: {describe(self.error)}{place}"


class CellsFailed(BenchError):
    def __init__(self, failures: Sequence[Failure], records: Sequence[Record]) -> None:
        #: Of the cells that did not fail. They are saved.
        self.records = list(records)
        total = len(failures) + len(records)
        super().__init__(
            "\n  ".join([f"{len(failures)} of {total} cell(s) failed.", *map(str, failures)])
        )
