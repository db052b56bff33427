"""`bench.leaderboard`."""

from pathlib import Path

import pandas as pd

from bench.records.board import Board
from bench.reports.rows import COLUMNS, flat_rows


def leaderboard(board: str | Path | None = None) -> pd.DataFrame:
    """A row for each record on the board, with the columns of `bench leaderboard --format csv`."""
    return pd.DataFrame(flat_rows(Board(board).records()), columns=list(COLUMNS))
