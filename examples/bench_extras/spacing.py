"""A threat whose edits are not of one token."""

from collections.abc import Iterator
from itertools import pairwise

import bench

SENTENCES = ["Have a nice day.", "Sent from my phone."]


class Spacing(bench.Threat):
    """A sentence goes before or after the text, and two neighbouring words become one."""

    def slots(self, text: str) -> Iterator[bench.Slot]:
        yield bench.Slot(0, 0, [f"{sentence} " for sentence in SENTENCES])
        yield bench.Slot(len(text), len(text), [f" {sentence}" for sentence in SENTENCES])
        for left, right in pairwise(bench.Tokens(text)):
            if left.text.isalpha() and right.text.isalpha():
                yield bench.Slot(left.start, right.end, [left.text + right.text])
