"""What reading the committed board costs, in a new process each time."""

import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory


def cpu_seconds(*flags: str) -> float:
    """With starting Python and importing."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "bench", "leaderboard", "--board=@published", *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def rows() -> Iterator[Sequence[object]]:
    yield "On the committed board", "Seconds of CPU", "Target"
    yield "bench leaderboard", f"{cpu_seconds():.1f}", 2
    with TemporaryDirectory() as folder:
        yield "bench leaderboard --html", f"{cpu_seconds('--html', folder):.1f}", 15
