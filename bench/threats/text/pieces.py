"""The vocabulary of a model that reads word pieces."""

from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, product

import numpy as np
from tokenizers import Tokenizer

from bench.core.arrays import Ints
from bench.threats.target import Target
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.tokens import Token, Tokens, fold, match_case, space_before
from bench.threats.text.vocabulary import RESERVED, UNKNOWN, Vocabulary

NO_PIECE = -1
MAX_PIECES_A_WORD = 12
# A word in lower, title and upper case.
CASES = ("aa", "Aa", "AA")


class PieceVocabulary(Vocabulary):
    """A word of the synonym table is one id, however many pieces it has, and so is swapped whole.

    It has an id for each spelling that the tokenizer tells apart: by letter case, and by the space
    before it. All other text is one id for each piece.
    """

    def __init__(
        self, synonyms: Synonyms, tokenizer: str, unknown_piece: int, whole_words: bool = False
    ) -> None:
        """With `whole_words`, each word of several pieces becomes one new piece."""
        self.synonyms = synonyms
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A text's `[SEP]` is only text.
        self._pieces_of = lru_cache(2**17)(self._split)
        spelt: list[Sequence[int]] = [[], [unknown_piece]]
        spelt += [[piece] for piece in range(self._tokenizer.get_vocab_size())]
        self.words = [*RESERVED, *(f"<{piece}>" for (piece,) in spelt[len(RESERVED) :])]

        #: (space, case) to word to id.
        self._spellings: dict[tuple[str, str], dict[str, int]] = {}
        known: dict[tuple[str, tuple[int, ...]], int] = {}
        table = sorted(synonyms.words())
        for space, case in product((" ", ""), CASES):
            texts = [space + match_case(word, case) for word in table]
            ids = self._spellings[space, case] = {}
            encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
            for word, encoding in zip(table, encodings, strict=True):
                pieces = tuple(encoding.ids[:MAX_PIECES_A_WORD]) or (unknown_piece,)
                ids[word] = known.setdefault((word, pieces), len(spelt))
                if ids[word] == len(spelt):
                    spelt.append(pieces)
                    self.words.append(word)

        self.first_new_piece = self._tokenizer.get_vocab_size()
        #: For each new piece, those that it stands for.
        self.joined: list[Sequence[int]] = []
        for number, its_pieces in enumerate(spelt):
            if whole_words and len(its_pieces) > 1:
                spelt[number] = [self.first_new_piece + len(self.joined)]
                self.joined.append(its_pieces)

        #: (ids, pieces), filled with NO_PIECE.
        self.pieces: Ints = np.full((len(spelt), max(map(len, spelt))), NO_PIECE, dtype=np.int64)
        for row, pieces_of_id in zip(self.pieces, spelt, strict=True):
            row[: len(pieces_of_id)] = pieces_of_id

    def id_of(self, token: str, space: str = " ") -> int:
        case = match_case("aa", token)
        return self._spellings[space, case].get(fold(token), UNKNOWN)

    def encode(self, text: str, max_tokens: int) -> Ints:
        return np.array(self._read(text, Tokens(text)[:max_tokens])[0], dtype=np.int64)

    def holds(self, target: Target) -> bool:
        table = self._spellings[" ", CASES[0]]
        words = chain.from_iterable(target.options)
        return target.is_word_for_word and all(fold(word) in table for word in words)

    def reading(self, stretch: str) -> Hashable:
        return stretch

    def _positions(self, target: Target) -> tuple[Sequence[int], list[int]]:
        text, tokens = target.text, target.tokens[: max(target.positions, default=0) + 1]
        starts = self._read(text, tokens)[1]
        return [starts[index] for index in target.positions], [
            self.id_of(word, space_before(text, tokens[index].start))
            for index, words in zip(target.positions, target.options, strict=True)
            for word in words
        ]

    @cached_property
    def substitutes(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.words]
        # Backwards, so that an id with several spellings gets the substitutes of the commonest.
        for ids in reversed(self._spellings.values()):
            for word, others in self.synonyms.entries.items():
                found[ids[word]] = [ids[other] for other in others]
        return found

    @cached_property
    def vector_substitutes(self) -> list[list[int]]:
        single = ((self.pieces != NO_PIECE).sum(1) == 1).tolist()
        return [
            [other for other in others if single[word] and single[other]]
            for word, others in enumerate(self.substitutes)
        ]

    def _read(self, text: str, tokens: Sequence[Token]) -> tuple[list[int], dict[int, int]]:
        """The ids, and the place among them of each token that is a word of the table."""
        ids: list[int] = []
        places, done = {}, 0
        for index, token in enumerate(tokens):
            space = space_before(text, token.start)
            if (word := self.id_of(token.text, space)) != UNKNOWN:
                # What lies between such words goes to the tokenizer whole, as it expects.
                ids += self._pieces_of(text[done : token.start - len(space)])
                places[index], done = len(ids), token.end
                ids.append(word)
        return [*ids, *self._pieces_of(text[done : tokens[-1].end if tokens else 0])], places

    def _split(self, text: str) -> Sequence[int]:
        text = text.encode(errors="replace").decode()
        pieces = self._tokenizer.encode(text, add_special_tokens=False).ids
        return [piece + len(RESERVED) for piece in pieces]
