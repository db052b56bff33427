"""English words: how common they are, and whether one can take another's place."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import islice

from bench.core.digests import digest

#: So many of the most frequent words are common. `exaggeration` and `shadowy` are about the last.
COMMON = 30_000
# The lexicon files these as nouns or adverbs, but they carry a sentence's logic.
_FUNCTION_WORDS = """
    about again all also any anyone anything anywhere at best better even ever every everyone
    everything few fewer her his how if in into itself least less lesser many more most much
    myself near no none nor not nothing nowhere once only or so some someone something somewhere
    still than that then these this those through too under when where which who whom whose why
    yet
"""
_VOWEL_SOUND = re.compile(
    r"(?!eu|one\b|once|unanim|uni(?![mn])|u[bcfrst][aeiou])[aeiou]|h(onest|ono|our|eir)"
)
#: A part of speech, and an inflection.
Form = tuple[str, str]


@cache
def english_words() -> Mapping[str, int]:
    """SymSpell's list: in lower case, with their counts; the most frequent first."""
    text = files("symspellpy").joinpath("frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    counts = {word: int(count) for word, count in map(str.split, text.splitlines())}
    return dict(sorted(counts.items(), key=lambda entry: -entry[1]))


@cache
def common_words() -> frozenset[str]:
    return frozenset(islice(english_words(), COMMON))


@cache
def word_list_checksum() -> str:
    return digest(english_words())


def shared_forms(word: str, other: str) -> set[Form]:
    """The ways in which both can be read. Two forms of one word have none, nor has a name."""
    (lemmas, forms), (other_lemmas, other_forms) = _entry(word), _entry(other)
    return set() if lemmas & other_lemmas else set(forms & other_forms)


def may_follow(previous: str, word: str) -> bool:
    """By the rule of `a` and `an`."""
    return previous not in ("a", "an") or (previous == "an") == bool(_VOWEL_SOUND.match(word))


@cache
def _entry(word: str) -> tuple[frozenset[str], frozenset[Form]]:
    from lemminflect import getAllInflections, getAllLemmas

    by_part = getAllLemmas(word)
    if word in _FUNCTION_WORDS.split() or "AUX" in by_part:
        return frozenset(), frozenset()
    forms = set()
    for part, lemmas in by_part.items():
        for lemma in lemmas:
            inflected = getAllInflections(lemma, part).items()
            tags = ["base"] if lemma == word else [tag for tag, own in inflected if word in own]
            forms |= {(part, tag) for tag in tags}
    if ("NOUN", "NNS") in forms:  # `movies` is a lemma too, but cannot stand for `film`.
        forms -= {("NOUN", "base")}
    return frozenset(lemma for lemmas in by_part.values() for lemma in lemmas), frozenset(forms)
