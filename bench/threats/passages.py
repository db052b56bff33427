"""Whole texts inside a swap. In place of each, a stored outcome holds a mark with its hash."""

import re
from collections.abc import Iterable, Mapping

from bench.core.digests import text_digest
from bench.threats.text.tokens import Swap

MARK = re.compile(r"<text [0-9a-f]{16}>")


def by_mark(passages: Iterable[str]) -> dict[str, str]:
    return {_mark(passage): passage for passage in passages}


def has_marks(swap: Swap) -> bool:
    return bool(MARK.search(swap.old) or MARK.search(swap.new))


def hidden(swap: Swap, text: str, passages: Iterable[str]) -> Swap:
    """Only an insertion, or a swap of the whole text, can hold one."""
    if swap.old not in ("", text):
        return swap
    inside = sorted((one for one in passages if one in swap.new), key=len, reverse=True)
    if not inside:
        return swap
    new = re.sub("|".join(map(re.escape, inside)), lambda found: _mark(found[0]), swap.new)
    return swap._replace(old=swap.old and _mark(text), new=new)


def revealed(swap: Swap, known: Mapping[str, str]) -> Swap:
    """A mark that is not `known` stays."""
    old, new = (MARK.sub(lambda mark: known.get(mark[0], mark[0]), one) for one in swap[2:])
    return swap._replace(old=old, new=new)


def _mark(passage: str) -> str:
    return f"<text {text_digest(passage)}>"
