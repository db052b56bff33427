"""Run the manual's examples in a fresh clone of HEAD: `python scripts/try_docs.py [--slow]`.

Every `sh` and `python` block runs, unless the line above it is `<!-- slow -->` or
`<!-- not run: why -->`. A block whose first line is `# NAME.SUFFIX` is saved as that file,
without that line.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bench.core.storage import cache
from bench.data.source import Source

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(?:<!-- (slow|not run: .+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
REVIEWS = 300


class Block(NamedTuple):
    place: str
    mark: str | None
    language: str
    code: str


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text(encoding="utf-8")
    for found in BLOCK.finditer(text):
        line = text.count("\n", 0, found.start(3))
        yield Block(f"{page.name}:{line}", found[1], found[2], found[3])


def write_users_files(folder: Path, is_slow: bool) -> None:
    """What the manual takes a reader to have, beside the files that it spells out."""
    data = Source.open("mr", {}).data
    reviews = data.test.take(range(0, len(data.test), len(data.test) // REVIEWS))
    files = {"train.csv": (data, data.train), "reviews.csv": (data, reviews)}
    if is_slow:  # No quick example needs this download.
        sms = Source.open("sms", {}).data
        files |= {"messages/train.csv": (sms, sms.train), "messages/test.csv": (sms, sms.test)}
        (folder / "messages").mkdir()
    for name, (own, split) in files.items():
        labels = [own.labels[index] for index in split.classes]
        pd.DataFrame({"text": split.texts, "label": labels}).to_csv(folder / name, index=False)


def run(block: Block, folder: Path, environment: dict[str, str]) -> bool:
    code = block.code
    if block.language == "sh":
        # The id that a reader would copy from the last table.
        newest = "ls -t leaderboards/local/*.json | sed -nE '1s/.*-([0-9a-f]{12}).*/\\1/p'"
        code = re.sub(r"(?<=[ :])ID\b", lambda _: f'"$({newest})"', code)
    started = time.monotonic()
    result = subprocess.run(
        [*RUNNERS[block.language], code],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    said = "FAILED" if result.returncode else "passed"
    print(f"{said}  {block.place}  {time.monotonic() - started:.0f} s", flush=True)
    if result.returncode:
        print(block.code, result.stdout, sep="\n", flush=True)
    return not result.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the examples of the README and the docs.")
    parser.add_argument("--slow", action="store_true", help="also those that take minutes")
    wanted = (None, "slow") if parser.parse_args().slow else (None,)
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        write_users_files(clone, "slow" in wanted)
        every = [
            b
            for page in [clone / "README.md", *sorted(clone.glob("docs/*.md"))]
            for b in blocks(page)
        ]
        # A cache of its own, because one example empties it.
        environment = os.environ | {
            "BENCH_CACHE": str(Path(scratch, "cache")),
            "BENCH_WEIGHTS": str(Path(scratch, "weights")),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        if (vectors := cache.root() / "vectors").is_dir():  # They take a minute to make.
            unfinished = shutil.ignore_patterns("*.partial")
            shutil.copytree(vectors, Path(scratch, "cache/vectors"), ignore=unfinished)
        examples = []
        for block in every:
            if name := re.match(r"# (\w+\.\w+)\n", block.code):
                (clone / name[1]).write_text(block.code[name.end() :], encoding="utf-8")
            elif block.language in RUNNERS and block.mark in wanted:
                examples.append(block)
        examples.sort(key=lambda block: "--prune" in block.code)
        passed = [run(block, clone, environment) for block in examples]
    sys.exit(None if passed and all(passed) else "Not every example of the manual works.")


if __name__ == "__main__":
    main()
