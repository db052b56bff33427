"""Commands as a user types them, from the start of the process to its end."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cases import DISTILBERT
from benchmarks.filters import TFIDF
from benchmarks.measuring import timed

_REVIEWS = f"run --dataset=imdb --model={DISTILBERT} --attack=auto --max-time=5m"
COMMANDS = {
    "reviews-200": f"{_REVIEWS} --synonyms=counter-fitted --examples=200",
    "reviews-20": f"{_REVIEWS} --synonyms=wordnet --examples=20",
    "sentences-500": f"run --dataset=mr --model={DISTILBERT} --attack=auto --examples=500 "
    "--synonyms=counter-fitted",
    "scan-tfidf": f"scan --dataset=sms {shlex.quote(f'--model=py:{TFIDF}:words')} "
    "--source-label=spam --max-time=2m",
    "scan-distilbert": f"scan --dataset=mr --model={DISTILBERT} --max-time=5m",
}
_PREPARE = f"prepare --model={DISTILBERT} --attack=auto --threat=strict --synonyms=counter-fitted"


def rows(names: Sequence[str]) -> Iterator[Sequence[object]]:
    yield "Command", "Seconds", "Threat", "N", "Robust", "Open", "Rounds"
    for name in names:
        records, seconds = _typed(COMMANDS[name])
        for record in records:
            threat, counts = record["threat"], record["counts"]
            title = (
                f"strict ({threat['synonyms']})" if threat["name"] == "strict" else threat["name"]
            )
            yield (
                *(name, f"{seconds:.0f}", title, record["examples"]),
                f"{100 * record['metrics']['robust_accuracy']['value']:.1f}",
                *(counts["open"], record["attack"]["settings"].get("effort") or "all"),
            )


def _typed(command: str) -> tuple[list[Any], float]:
    """With the downloads at hand, and no outcome cached."""
    with TemporaryDirectory() as folder:

        def bench(typed: str) -> bytes:
            arguments = [sys.executable, "-m", "bench", *shlex.split(typed)]
            environment = os.environ | {"BENCH_CACHE": f"{folder}/cache"}
            return subprocess.check_output(arguments, cwd=folder, env=environment)

        bench(_PREPARE)
        output, seconds = timed(lambda: bench(f"{command} --json"))
    return json.loads(output), seconds
