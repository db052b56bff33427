"""The words that a word model knows, and their ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from bench.core.arrays import Ints
from bench.core.digests import digest
from bench.text.synonyms import Synonyms
from bench.text.tokens import fold, folded_tokens

PADDING, UNKNOWN = 0, 1
# Neither is one token, so no text can spell them.
RESERVED = ("<pad>", "<unk>")


def count_words(texts: Iterable[str]) -> Counter[str]:
    return Counter(token for text in texts for token in folded_tokens(text))


class Vocabulary:
    PADDING = PADDING

    def __init__(self, words: Iterable[str], synonyms: Synonyms) -> None:
        self.words = [*RESERVED, *sorted(set(words) - set(RESERVED))]
        self.synonyms = synonyms
        self._ids = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def of_training(cls, texts: Iterable[str], synonyms: Synonyms, min_count: int) -> "Vocabulary":
        """The training words and the table's, so that no substitute is unknown."""
        counts = count_words(texts)
        if not min_count:
            return cls(synonyms.words().union(counts), synonyms)
        frequent = {word for word, count in counts.items() if count >= min_count}
        return cls(frequent, synonyms.restricted_to(frequent))

    def __len__(self) -> int:
        return len(self.words)

    def id_of(self, token: str) -> int:
        return self._ids.get(fold(token), UNKNOWN)

    def encode(self, text: str, max_tokens: int) -> Ints:
        tokens = folded_tokens(text)[:max_tokens]
        return np.array([self._ids.get(token, UNKNOWN) for token in tokens], dtype=np.int64)

    @cached_property
    def substitutes(self) -> list[list[int]]:
        """For each id, the ids of the word's substitutes."""
        return [[self._ids[s] for s in self.synonyms.substitutes(word)] for word in self.words]

    @cached_property
    def checksum(self) -> str:
        return digest(self.words)


def pad(rows: Sequence[Ints]) -> Ints:
    """(rows, tokens), at least one token wide."""
    padded = np.full((len(rows), max(1, *map(len, rows))), PADDING, dtype=np.int64)
    for place, row in enumerate(rows):
        padded[place, : len(row)] = row
    return padded
