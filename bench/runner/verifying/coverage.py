"""How much `bench verify` verified, so that no check passes because its step could not run."""

import re
from collections.abc import Iterator, Mapping, Sequence

from bench.core.errors import InputError, shortened
from bench.results.verdicts import Verdict

STEPS = ("texts", "swaps", "predictions")


def parse_required(given: str) -> dict[str, int | None]:
    """For each step of --require, the least number of records; None for all that it applies to."""
    required = {}
    for item in given.lower().replace(" ", "").split(","):
        if not (found := re.fullmatch(rf"({'|'.join(STEPS)})(?:=([1-9]\d{{0,8}}))?", item)):
            raise InputError(
                f"--require {shortened(given)} is not allowed. Give some of {', '.join(STEPS)}, "
                "each for all records or for a number of them, as in texts,swaps,predictions=4."
            )
        required[found[1]] = int(found[2]) if found[2] else None
    return required


def shortfalls(
    verdicts: Sequence[Verdict], required: Mapping[str, int | None]
) -> Iterator[Verdict]:
    for step, least in required.items():
        done = sum(step in verdict.checked for verdict in verdicts)
        reasons = [verdict.unchecked[step] for verdict in verdicts if step in verdict.unchecked]
        if done < (wanted := least or max(1, done + len(reasons))):
            said = f"The {step} of {done:,} record(s) were checked, and not of {wanted:,}."
            yield Verdict(f"--require {step}", failures=[" ".join([said, *reasons[:1]])])


def coverage(verdicts: Sequence[Verdict]) -> str:
    counts = (f"{step} {sum(step in one.checked for one in verdicts):,}" for step in STEPS)
    return f"Checked, of {len(verdicts):,} record(s): {', '.join(counts)}."
