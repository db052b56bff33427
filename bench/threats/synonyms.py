"""Swaps from a table, as in both papers."""

from collections.abc import Sequence

from bench.threats.text.tokens import fold, is_word, match_case
from bench.threats.threat import Threat


class SynonymSwaps(Threat):
    """Any word becomes any of its substitutes in the synonym table."""

    version = 1
    uses_table = True

    def substitutes(self, token: str) -> Sequence[str]:
        words = self.synonyms.substitutes(fold(token))
        if not words or token.islower():
            return words
        cased = [(match_case(word, token), word) for word in words]
        # Upper case can make another word of it: `maße` would become `MASSE`.
        return [text for text, word in cased if fold(text) == word and is_word(text)]
