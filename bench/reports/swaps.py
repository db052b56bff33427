"""Swaps as a reader is shown them, however long they are and whatever they hide."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from bench.results.outcome import Outcome
from bench.threats.marks import MARK, has_marks
from bench.threats.text.tokens import Swap
from bench.threats.text.twins import revealed

SUBSTITUTES_SHOWN = 3
#: In characters: kept on each side of a swap in a long text, and of a substitute in a list.
CONTEXT, LISTED = 100, 40
#: A side of a swap with more words than this is a passage.
FEW_WORDS = 4
MARK_MEANS = (
    "<text HASH> stands for a whole text, of which a record keeps only the hash. To see it, put "
    "back the file that padding.file or rewordings.file named, or give the data with --dataset."
)


def pieces(outcome: Outcome) -> Iterator[tuple[str, Swap | None]]:
    """Each stretch of the text and the swap that follows it, both shortened if they are long."""
    for stretch, swap in stretches(outcome):
        yield " ... ".join(stretch), swap and _shown(swap)


def stretches(outcome: Outcome) -> Iterator[tuple[list[str], Swap | None]]:
    """The text between swaps, as `ends_of` gives it, and the swap that follows."""
    text, done = outcome.text, 0
    for index, swap in enumerate(outcome.swaps):
        head = CONTEXT if index else 0
        yield ends_of(text[done : swap.start], head, CONTEXT) if text else [" "], swap
        done = swap.end
    yield ends_of((text or "")[done:], CONTEXT, 0), None


def ends_of(text: str, head: int, tail: int) -> list[str]:
    """A short text whole; of a long one, at most so many characters of each end.

    It is cut between words, unless a word is as long as in a script without spaces.
    """
    if len(text) <= head + tail + CONTEXT:
        return [text]
    start = re.sub(rf"\s+\S{{0,{LISTED}}}\Z", "", text[: head + 1], count=1)[:head]
    end = re.sub(rf"\A\S{{0,{LISTED}}}\s+", "", text[len(text) - tail - 1 :], count=1)
    return [start, end[-tail:] if tail else ""]


def readable(side: str) -> str:
    """One side of a swap. It is empty where text was inserted or deleted."""
    return f'"{side}"' if side != side.strip() else side or "(nothing)"


def in_a_line(outcome: Outcome) -> str:
    shown = map(_shown, outcome.swaps)
    return "; ".join(f"{readable(swap.old)} -> {readable(swap.new)}" for swap in shown)


def lacks_texts(outcome: Outcome) -> bool:
    return any(map(has_marks, outcome.swaps))


def _shown(swap: Swap) -> Swap:
    old, new = _cut(swap.old), _cut(swap.new)
    return swap._replace(old=old, new=revealed(new, respelt(swap)))


def respelt(swap: Swap) -> str:
    """The word that its new side may pass for. In a passage, only what is invisible hides."""
    return "" if _is_passage(swap) else swap.old


def _is_passage(swap: Swap) -> bool:
    """A word whose letters are spaced out is none."""
    is_long = len((swap.old or swap.new).split(maxsplit=FEW_WORDS)) > FEW_WORDS
    return is_long or has_marks(swap) or len(swap.new) > 3 * CONTEXT


def _cut(side: str) -> str:
    if len(side) <= 3 * CONTEXT:
        return side
    if marks := MARK.findall(side):
        return f"{marks[0]} ... ({len(marks):,} such texts)"
    length = f"{len(side.split()):,} word(s), {len(side):,} characters in all"
    return f" ... ({length}) ... ".join(ends_of(side, CONTEXT, CONTEXT // 2))


class WeakWord(NamedTuple):
    #: The original word and its most used substitutes, or a kind of edit of the whole text.
    swaps: str
    #: The examples that a swap of it helped to fool, and those that it fooled by itself.
    times: int
    alone: int


_BEFORE, _AFTER, _WHOLE = _KINDS = ("(Text added before)", "(Text added after)", "(Reworded)")


def weak_words(outcomes: Iterable[Outcome], most: int | None = None) -> list[WeakWord]:
    """One for each original word, whatever it was swapped for. The most used comes first."""
    # With marks, even the shortest passage is known for one.
    each = [outcome.stored_swaps or outcome.swaps for outcome in outcomes if outcome.swaps]
    words = [[_kind(s) if " " in s.new else s.old.lower() for s in swaps] for swaps in each]
    times = Counter([word for own in words for word in {*own}])
    alone = Counter(own[0] for own in words if len(own) == 1)
    first = sorted(times, key=lambda word: (-times[word], -alone.get(word, 0), word))[:most]
    swapped: dict[str, list[str]] = {word: [] for word in first}
    for word, swap in zip(chain(*words), chain(*each), strict=True):
        if word in swapped:
            swapped[word].append(swap.new)
    return [WeakWord(_listed(word, swapped[word]), times[word], alone[word]) for word in first]


def _kind(swap: Swap) -> str:
    """A passage's has a capital, so it is never taken for a word."""
    if not _is_passage(swap):
        return swap.old.lower()
    return _WHOLE if swap.old else _AFTER if swap.start else _BEFORE


def _listed(word: str, substitutes: Iterable[str]) -> str:
    if word in _KINDS:
        return word
    own = Counter[str]()
    for spelling, times in Counter(substitutes).items():
        new = revealed(spelling[: 2 * LISTED], word)
        own[new if "<U+" in new or new.lower() == word else new.lower()] += times
    listed = ", ".join(readable(_clipped(new)) for new, _ in own.most_common(SUBSTITUTES_SHOWN))
    if len(own) > SUBSTITUTES_SHOWN:
        listed += f" and {len(own) - SUBSTITUTES_SHOWN} more"
    return f"{readable(_clipped(word))} -> {listed}"


def _clipped(word: str) -> str:
    """Never inside a code point's name."""
    if len(word) <= LISTED:
        return word
    start = word[:LISTED]
    return (start[: start.rfind("<")] if start.rfind("<") > start.rfind(">") else start) + "..."
