"""The fewest replacements, insertions and deletions of tokens that turn one text into another."""

from collections.abc import Collection, Iterator
from itertools import count, takewhile

from bench.threats.anything import AnyEdits
from bench.threats.text.tokens import Swap, Tokens, fold

#: The numbers of tokens of the original and of the edited text that lie before a point.
Point = tuple[int, int]
#: Each edit, from one point to the next.
Path = tuple[tuple[Point, Point], ...]
REPLACE, DELETE, INSERT = (1, 1), (1, 0), (0, 1)


def token_edits(
    old: Tokens, new: Tokens, allowed: AnyEdits, protected: Collection[str] = ()
) -> list[Swap] | None:
    """One swap for each edit; None if no allowed edits will do. By Ukkonen's algorithm.

    An edit may change the spaces beside it. Any other change of spacing costs an edit too.
    """
    old_gaps, new_gaps, end = old.gaps, new.gaps, (len(old), len(new))

    def past_the_equal(point: Point, follows_an_edit: bool) -> Point:
        i, j = point
        while i < end[0] and j < end[1] and old.texts[i] == new.texts[j]:
            if old_gaps[i] != new_gaps[j] and not (follows_an_edit and (i, j) == point):
                break
            if (i + 1, j + 1) == end and old_gaps[-1] != new_gaps[-1]:
                break
            i, j = i + 1, j + 1
        return i, j

    if end == (0, 0):
        return [] if old.text == new.text else None
    steps = [REPLACE] if allowed.only_replaces else [REPLACE, DELETE, INSERT]
    # By diagonal, the furthest point that so many edits reach.
    furthest: dict[int, Point] = {0: past_the_equal((0, 0), False)}
    paths: dict[Point, Path] = {furthest[0]: ()}
    for edits in count():
        if end in paths:
            return list(_swaps(old, new, paths[end]))
        if edits == allowed.most or not paths:
            break
        earlier, paths = paths, {}
        for (i, j), path in earlier.items():
            for taken, given in steps:
                if i + taken > end[0] or j + given > end[1]:
                    continue
                if taken and fold(old.texts[i]) in protected:
                    continue
                reached = past_the_equal(edited := (i + taken, j + given), True)
                if reached > (behind := furthest.get(reached[1] - reached[0], (-1, -1))):
                    paths.pop(behind, None)
                    furthest[reached[1] - reached[0]] = reached
                    paths[reached] = (*path, ((i, j), edited))
    return None


def _swaps(old: Tokens, new: Tokens, path: Path) -> Iterator[Swap]:
    """Each takes the spaces before its token, and the last of a row those after it too."""
    starts = {start for start, _ in path}
    for first, last in path:
        is_last = last not in starts
        (start, end), (low, high) = (
            (_end_of(tokens, a), _start_of(tokens, b) if is_last else _end_of(tokens, b))
            for tokens, a, b in zip((old, new), first, last, strict=True)
        )
        before, after = old.text[start:end], new.text[low:high]
        left = _shared_spaces(before, after)
        right = _shared_spaces(before[left:][::-1], after[left:][::-1])
        kept = (one[left : len(one) - right] for one in (before, after))
        yield Swap(start + left, end - right, *kept)


def _end_of(tokens: Tokens, passed: int) -> int:
    return tokens[passed - 1].end if passed else 0


def _start_of(tokens: Tokens, passed: int) -> int:
    return tokens[passed].start if passed < len(tokens) else len(tokens.text)


def _shared_spaces(one: str, other: str) -> int:
    pairs = zip(one, other, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1] and pair[0].isspace(), pairs))
