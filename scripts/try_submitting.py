"""Submit an entry by the site's steps, in a fresh clone of HEAD, and check that clone as CI would.

The defense is a file that the checks do not load, as a stranger's is.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.reports.submitting import STEPS

ROOT = Path(__file__).parents[1]
CHOICES = {"MODEL": "linear", "DEFENSE": "py:examples/bench_extras/centred.py:Centred"}
#: Those of CI's checks that read the board.
CHECKS = (
    "! git status --porcelain | grep .",
    "grep -q '| linear | centred |.* ID |$' leaderboards/README.md",
    "bench verify ID --board leaderboards --require texts",
    "python -m pytest -q tests/reports/test_our_board.py",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.org" for role in ("AUTHOR", "COMMITTER")},
        }
        words, printed = dict(CHOICES), ""
        for command in (*(command for step in STEPS for command in step.commands), *CHECKS):
            typed = re.sub(r"\b[A-Z]+\b", lambda found: words.get(found[0], found[0]), command)
            result = subprocess.run(
                ["bash", "-c", typed], cwd=clone, env=environment, capture_output=True, text=True
            )
            print("FAILED" if result.returncode else "passed", " ".join(typed.split()), flush=True)
            if result.returncode:
                sys.exit(result.stdout + result.stderr)
            printed += result.stdout
            words["ID"] = re.findall(r"More: bench show (\w+)", printed)[0]
    sys.exit(None if "On the board: an entry" in printed else "The record is no entry.")


if __name__ == "__main__":
    main()
