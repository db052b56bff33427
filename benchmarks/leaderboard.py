"""What reading the committed board costs, in a new process each time."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory


def seconds(*flags: str) -> float:
    """With starting Python and importing."""
    started = time.monotonic()
    command = [sys.executable, "-m", "bench", "leaderboard", "--board=@published", *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def rows() -> Iterator[Sequence[object]]:
    yield "On the committed board", "Seconds", "Target"
    yield "bench leaderboard", f"{seconds():.1f}", 2
    with TemporaryDirectory() as folder:
        yield "bench leaderboard --html", f"{seconds('--html', folder):.1f}", 15
