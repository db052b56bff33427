"""Harmless text around an unchanged one, to dilute it or to push it out of the model's view."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, cycle, islice
from typing import Any, Self

from pydantic import Field, field_serializer

from bench.core import settings as base
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.storage.pretrained import without_folders
from bench.data.files.texts import read_columns, read_lines
from bench.threats.threat import MOST_SUBSTITUTES, Scene, Slot, Threat, Trick

#: Lines that speak for no class.
FILLER = (
    *("Sent from my phone.", "Page 1 of 1.", "See below.", "This line is left here on purpose."),
    *("Posted on Tuesday at 10:15.", "Here is the text that you asked for.", "End of the note."),
    *("The table stands next to the window.", "One, two, three, four, five.", "- - - - -"),
    *("Lorem ipsum dolor sit amet.", "Written in the afternoon, and copied the next day."),
)
# Each text is a query, once for the run.
MOST_FROM_THE_DATA, MOST_FROM_A_FILE = 300, 10_000
#: So many of the best texts are an option by themselves, and up to so many are joined.
ALONE, JOINED = 4, 32
MOST_BATCHES = 100
#: The lengths in words that joined texts come to. The longer ones are only for a window that long.
LENGTHS, FOR_LONG_WINDOWS = (30, 100, 300, 1000, 3000), (10_000, 30_000, 100_000)


class Padding(Threat):
    """Harmless text before or after, from one line to enough to fill the model's window."""

    class Settings(base.Settings):
        file: str | None = Field(None, min_length=1)
        """Your own harmless texts: a .txt file with one a line, or a table with a column `text`."""
        words: int | None = Field(None, ge=1, le=FOR_LONG_WINDOWS[-1])
        """The most on each side. Left out, 3,000, or enough to fill a window that is longer."""

        _hide_folders = field_serializer("file", when_used="unless-none")(without_folders)

    version = 1
    adds_any_text = True
    settings: Settings
    scene = Scene()

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        return {"texts": digest(cls.users_texts(settings))}

    @classmethod
    def users_texts(cls, settings: Settings) -> list[str]:
        if settings.file is None:
            return []
        if (path := users_path(settings.file)).suffix.lower() in ("", ".txt"):
            texts = read_lines(path, "padding.file")
        else:
            texts = [text.strip() for _, text in read_columns(path, "text")]
        if not 0 < len(texts) <= MOST_FROM_A_FILE:
            raise InputError(
                f"{path} has {len(texts):,} texts. padding.file takes 1 to {MOST_FROM_A_FILE:,}."
            )
        return texts

    def within(self, scene: Scene) -> Self:
        placed = type(self)(self.settings, self.synonyms, self.device)
        placed.scene = scene
        return placed

    @cached_property
    def passages(self) -> Sequence[str]:
        own, others = self.users_texts(self.settings), self.scene.other_texts
        if own or others is None:
            return own
        if found := [text for text in others if text.strip()][:MOST_FROM_THE_DATA]:
            return found
        raise InputError(
            "Under --source-label, padding adds texts of the data's other labels, and this split "
            "has none. Add some, or name a file of harmless texts: --set padding.file=FILE."
        )

    def slots(self, text: str) -> Iterator[Slot]:
        yield Slot(0, 0, [f"{padding} " for padding in self._paddings])
        yield Slot(len(text), len(text), [f" {padding}" for padding in self._paddings])

    def tricks(self, text: str) -> Iterator[Trick]:
        # The longest does the most, and under a limit on queries the others may never be reached.
        end = len(text)
        each = [({(end, end): f" {one}"}, {(0, 0): f"{one} "}) for one in self._paddings]
        after, before = each[-1]
        yield from (*each[0], after | before, before, after, *chain(*each[1:-1]))

    def slots_behind(self, text: str, edited: str) -> Iterator[Slot]:
        """Any of its texts in any order, so that the referee need not know how they were ranked."""
        backwards = self._joins_at_the_start(edited[::-1], self._by_start[True])
        forwards = self._joins_at_the_start(edited, self._by_start[False])
        yield Slot(0, 0, forwards[-MOST_SUBSTITUTES:])
        yield Slot(len(text), len(text), [join[::-1] for join in backwards[-MOST_SUBSTITUTES:]])

    @cached_property
    def _pool(self) -> list[str]:
        """The texts within the limit. The longest comes first, since of equals it dilutes most."""
        texts, limit = dict.fromkeys(self.passages or FILLER), self.settings.words
        if pool := [text for text in texts if limit is None or words_in(text) <= limit]:
            return sorted(pool, key=len, reverse=True)
        least = min(map(words_in, texts))
        raise InputError(f"No harmless text fits padding.words={limit}. The shortest has {least}.")

    @cached_property
    def _paddings(self) -> list[str]:
        """The shortest first."""
        found: list[str] = []
        if self.passages:
            for ranked in self.scene.rankings(self._pool):
                best = ranked[: min(JOINED, 1 + len(ranked) // 4)]
                found += [*ranked[:ALONE], *(_joined(best, words) for words in self._lengths)]
            # One line may do it on other examples than it was ranked on, so each is in an option.
            found += islice(_in_batches(ranked, max(self._lengths)), MOST_BATCHES)
        else:  # So few lines need no ranking. Any of them may be the one that the model leans on.
            found += [*self._pool, *(_joined(self._pool, words) for words in self._lengths)]
            found += (_joined([line], max(self._lengths)) for line in self._pool)
        return sorted(dict.fromkeys(filter(None, found)), key=len)

    @cached_property
    def _lengths(self) -> list[int]:
        if (limit := self.settings.words) is not None:
            return [*(words for words in LENGTHS if words < limit), limit]
        each = (LENGTHS[-1], *FOR_LONG_WINDOWS)
        filling = next((n for n in each if self.scene.is_cut(_joined(self._pool, n))), 0)
        return [*LENGTHS, filling]

    @cached_property
    def _by_start(self) -> dict[bool, dict[str, list[str]]]:
        """Forwards and backwards: the texts, each with its space, by their first two characters."""
        found: dict[bool, dict[str, list[str]]] = {way: defaultdict(list) for way in (False, True)}
        for text in self._pool:
            for is_backwards, spelt in ((False, f"{text} "), (True, f"{text[::-1]} ")):
                found[is_backwards][spelt[:2]].append(spelt)
        return found

    def _joins_at_the_start(self, edited: str, by_start: dict[str, list[str]]) -> list[str]:
        words_up_to, waiting, limit = {0: 0}, [0], self.settings.words
        while waiting:
            at = waiting.pop()
            for text in by_start.get(edited[at : at + 2], ()):
                if edited.startswith(text, at) and (end := at + len(text)) not in words_up_to:
                    words_up_to[end] = words_up_to[at] + words_in(text)
                    waiting.append(end)
        fitting = (end for end, words in words_up_to.items() if limit is None or words <= limit)
        return [edited[:end] for end in sorted(fitting) if end]


def words_in(text: str) -> int:
    """Where a script has no spaces, twenty characters count as a word."""
    return sum(-(-len(stretch) // 20) for stretch in text.split())


def _joined(texts: Sequence[str], words: int) -> str:
    """The texts in turn, and again, as far as they fit."""
    taken, passed = [], 0
    for text in cycle(texts):
        if passed == len(texts):
            break
        if (size := words_in(text)) <= words:
            taken.append(text)
            words, passed = words - size, 0
        else:
            passed += 1
    return " ".join(taken)


def _in_batches(texts: Sequence[str], words: int) -> Iterator[str]:
    """Each text once, joined up to so many words."""
    taken, room = list[str](), words
    for text in texts:
        if taken and words_in(text) > room:
            yield " ".join(taken)
            taken, room = [], words
        taken.append(text)
        room -= words_in(text)
    yield " ".join(taken)
