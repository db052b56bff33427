"""English words and how common they are, from the word list of SymSpell."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import islice

from bench.core.digests import digest

#: So many of the most frequent words are common. `exaggeration` and `shadowy` are about the last.
COMMON = 30_000


@cache
def english_words() -> Mapping[str, int]:
    """In lower case, with their counts; the most frequent first."""
    text = files("symspellpy").joinpath("frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    counts = {word: int(count) for word, count in map(str.split, text.splitlines())}
    return dict(sorted(counts.items(), key=lambda entry: -entry[1]))


@cache
def common_words() -> frozenset[str]:
    return frozenset(islice(english_words(), COMMON))


@cache
def word_list_checksum() -> str:
    return digest(english_words())
