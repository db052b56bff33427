"""Edits that a reader cannot see, after Boucher et al. (2022, arXiv:2106.09898)."""

from collections.abc import Iterator, Sequence
from typing import Any

import regex

from bench.core.digests import digest
from bench.threats.text.twins import OTHER_INVISIBLES, TWINS, ZERO_WIDTH_SPACE, confusables
from bench.threats.threat import MOST_SUBSTITUTES, Threat

MOST_CHARACTERS = 40


class Lookalikes(Threat):
    """A letter becomes any of Unicode's twins of it, or an invisible character goes inside."""

    version = 2
    edits_first = True

    @classmethod
    def resources(cls, settings: Any) -> dict[str, Any]:
        return {"twins": digest(confusables())}

    def substitutes(self, token: str) -> Sequence[str]:
        parts = regex.findall(r"\X", token)  # A letter keeps its accents, and then has no twin.
        if len(parts) > MOST_CHARACTERS or not any(part in confusables() for part in parts):
            return ()
        each = [*_with_closest_twins(parts), *_with_invisibles(parts), *_with_any_twin(parts)]
        return [one for one in dict.fromkeys(each) if one != token][:MOST_SUBSTITUTES]


def _with_closest_twins(parts: list[str]) -> Iterator[str]:
    """One letter, and then all that have a twin in a script."""
    for twins in TWINS.values():
        for index, part in enumerate(parts):
            yield _spliced(parts, index, twins.get(part, part))
    for twins in TWINS.values():
        yield "".join(twins.get(part, part) for part in parts)


def _with_invisibles(parts: list[str]) -> Iterator[str]:
    """Models treat the kinds alike, or drop some, so all but one kind are tried in one place."""
    gaps = [n for n in range(1, len(parts)) if (parts[n - 1][0] + parts[n][0]).isalpha()]
    for gap in gaps:
        hidden = ZERO_WIDTH_SPACE + (OTHER_INVISIBLES if gap == gaps[len(gaps) // 2] else "")
        yield from (_spliced(parts, gap, character + parts[gap]) for character in hidden)


def _with_any_twin(parts: list[str]) -> Iterator[str]:
    """Repeated letters come last, since a very long word has more options than it may keep."""
    for index in sorted(range(len(parts)), key=lambda n: parts[:n].count(parts[n])):
        yield from (_spliced(parts, index, twin) for twin in confusables().get(parts[index], ""))


def _spliced(parts: list[str], index: int, new: str) -> str:
    return "".join([*parts[:index], new, *parts[index + 1 :]])
