"""The words that a model knows, and their ids."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from bench.core.arrays import Ints
from bench.core.digests import digest
from bench.data.dataset import Example, sentences_of
from bench.threats.target import Target
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.tokens import fold, folded_tokens

PADDING, UNKNOWN = 0, 1
# Neither is one token, so no text can spell them.
RESERVED = ("<pad>", "<unk>")


class EncodedTarget(NamedTuple):
    #: The ids of the original's sentences.
    sentences: Sequence[Ints]
    #: For each position, its place among the ids of the last sentence.
    places: Ints
    #: (positions, choices): each option's id, then the original's again. The last column is the
    #: unknown word, so that a blank, -1, picks it.
    options: Ints
    #: What scorers have worked out about it, by name.
    memory: dict[str, Any]


class Vocabulary:
    PADDING = PADDING

    def __init__(self, words: Iterable[str], synonyms: Synonyms) -> None:
        self.words = [*RESERVED, *sorted(set(words) - set(RESERVED))]
        self.synonyms = synonyms
        self._ids = {word: index for index, word in enumerate(self.words)}

    @staticmethod
    def of_training(texts: Iterable[str], synonyms: Synonyms, min_count: int) -> "Vocabulary":
        """The training words and the table's, so that no substitute is unknown."""
        counts = Counter(token for text in texts for token in folded_tokens(text))
        if not min_count:
            return Vocabulary(synonyms.words().union(counts), synonyms)
        frequent = {word for word, count in counts.items() if count >= min_count}
        return Vocabulary(frequent, synonyms.restricted_to(frequent))

    def __len__(self) -> int:
        return len(self.words)

    def id_of(self, token: str) -> int:
        return self._ids.get(fold(token), UNKNOWN)

    def encode(self, text: str, max_tokens: int) -> Ints:
        tokens = folded_tokens(text)[:max_tokens]
        return np.fromiter(map(self._ids.get, tokens, repeat(UNKNOWN)), np.int64, len(tokens))

    def encode_example(self, example: Example, max_tokens: int) -> list[Ints]:
        return [self.encode(sentence, max_tokens) for sentence in sentences_of(example)]

    def holds(self, target: Target) -> bool:
        """Whether each candidate's ids are the original's, with one id for each option."""
        return target.is_word_for_word

    def reading(self, stretch: str) -> Hashable:
        """Equal for stretches between spaces that give the same ids in any text."""
        return tuple(map(self._ids.get, folded_tokens(stretch)))

    def encode_target(self, target: Target, max_tokens: int) -> EncodedTarget:
        if not self.holds(target):
            raise ValueError("an option has no id of its own, so only its text can be read")
        places, ids = self._positions(target)
        sizes = target.sizes
        options = np.full((len(sizes), sizes.max(initial=1) + 1), UNKNOWN, dtype=np.int64)
        is_option = np.arange(options.shape[1]) < sizes[:, None]
        options[is_option] = ids
        options[:, :-1] = np.where(is_option[:, :-1], options[:, :-1], options[:, :1])
        sentences = self.encode_example(target.example(target.text), max_tokens)
        return EncodedTarget(sentences, np.array(places, dtype=np.int64), options, {})

    def _positions(self, target: Target) -> tuple[Sequence[int], list[int]]:
        """Each position's place among the text's ids, and its options' ids, end to end."""
        # Most are in lower case, and need no folding.
        words, known = chain.from_iterable(target.options), self._ids.get
        return target.positions, [known(word) or self.id_of(word) for word in words]

    @cached_property
    def substitutes(self) -> list[list[int]]:
        """For each id, the ids of the word's substitutes."""
        return [[self._ids[s] for s in self.synonyms.substitutes(word)] for word in self.words]

    @property
    def vector_substitutes(self) -> list[list[int]]:
        """Those whose one vector can take the place of the word's; for a word model, all."""
        return self.substitutes

    @staticmethod
    def options(substitutes: Sequence[Sequence[int]]) -> Ints:
        """(ids, choices): each id, its substitutes, and itself again to fill the row."""
        rows = [[word, *others] for word, others in enumerate(substitutes)]
        width = max(map(len, rows))
        return np.array([row + row[:1] * (width - len(row)) for row in rows], dtype=np.int64)

    @cached_property
    def checksum(self) -> str:
        return digest(self.words)
