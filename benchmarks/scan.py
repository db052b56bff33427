"""`bench scan` as a user types it, from the start of its process to its report."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cases import DISTILBERT
from benchmarks.filters import TFIDF
from benchmarks.measuring import timed

#: The model and its data, and the limit on time.
SCANS = {
    "scan-tfidf": (["--dataset=sms", f"--model=py:{TFIDF}:words", "--source-label=spam"], "2m"),
    "scan-distilbert": (["--dataset=mr", f"--model={DISTILBERT}"], "5m"),
}


def rows(names: Sequence[str]) -> Iterator[Sequence[object]]:
    yield "Scan", "--max-time", "Seconds", "Threat", "N", "Robust", "Open", "Rounds"
    for name in names:
        flags, limit = SCANS[name]
        records, seconds = _scanned(flags, limit)
        for record in records:
            threat, counts = record["threat"], record["counts"]
            title = (
                f"strict ({threat['synonyms']})" if threat["name"] == "strict" else threat["name"]
            )
            yield (
                *(name, limit, f"{seconds:.0f}", title, record["examples"]),
                f"{100 * record['metrics']['robust_accuracy']['value']:.1f}",
                *(counts["open"], record["attack"]["settings"].get("effort") or "all"),
            )


def _scanned(flags: Sequence[str], limit: str) -> tuple[list[Any], float]:
    """With the downloads at hand, and no outcome cached."""
    with TemporaryDirectory() as folder:

        def bench(*arguments: str) -> bytes:
            command = [sys.executable, "-m", "bench", *arguments, *flags]
            environment = os.environ | {"BENCH_CACHE": f"{folder}/cache"}
            return subprocess.check_output(command, cwd=folder, env=environment)

        bench("prepare", "--attack=auto", "--threat=strict", "--synonyms=counter-fitted")
        output, seconds = timed(lambda: bench("scan", f"--max-time={limit}", "--json"))
    return json.loads(output), seconds
