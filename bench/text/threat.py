"""The threat model: what an attack may do to a text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from pydantic import Field

from bench.core.errors import InputError
from bench.core.settings import Settings
from bench.text.synonyms import Synonyms
from bench.text.tokens import (
    Swap,
    Token,
    apply_swaps,
    fold,
    is_word,
    match_case,
    token_texts,
    tokenize,
)


class ThreatSettings(Settings):
    """What an attack may swap."""

    min_count: int = Field(0, ge=0)
    """Keep only words and substitutes seen this often in training (DNE's code: 3); 0 keeps all."""


class OutsideThreatModel(Exception):
    """The text is no allowed edit of the original. The message quotes neither."""


def parse_max_swaps(value: int | str | None) -> int | str | None:
    """A count, or a share such as `15%`, in one spelling."""
    if value is None:
        return None
    text = str(value).replace(" ", "")
    if re.fullmatch(r"\d+", text) and int(text) >= 1:
        return int(text)
    if re.fullmatch(r"\d+(\.\d+)?%", text) and 0 < float(text[:-1]) <= 100:
        return f"{float(text[:-1]):f}".rstrip("0").rstrip(".") + "%"
    raise InputError(
        f"--max-swaps {value} is not allowed. Give a count of at least 1, such as 3, "
        "or a share of the words up to 100%, such as 15%."
    )


@dataclass(frozen=True)
class Threat:
    synonyms: Synonyms
    max_swaps: int | str | None = None
    max_queries: int | None = None
    _options: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False, compare=False)

    def options(self, token: str) -> tuple[str, ...]:
        """The token, and then what may stand in its place, in its letter case."""
        if (known := self._options.get(token)) is None:
            words = self.synonyms.substitutes(fold(token))
            if not token.islower():
                cased = [(match_case(word, token), word) for word in words]
                # Upper case can make another word of it: `maße` would become `MASSE`.
                words = [text for text, word in cased if fold(text) == word and is_word(text)]
            known = self._options[token] = (token, *words)
        return known

    def substitutes(self, token: str) -> Sequence[str]:
        return self.options(token)[1:]

    def swap_limit(self, tokens: Sequence[Token]) -> int:
        if isinstance(self.max_swaps, str):
            words = sum(is_word(token.text) for token in tokens)
            return max(1, int(Fraction(self.max_swaps[:-1]) * words / 100))
        return len(tokens) if self.max_swaps is None else self.max_swaps

    def swaps_between(self, original: str, edited: str) -> list[Swap]:
        """The swaps that give `edited`, worked out from the two texts alone."""
        before, after = tokenize(original), token_texts(edited)
        if len(before) != len(after):
            raise OutsideThreatModel("it adds or removes tokens")
        pairs = zip(before, after, strict=True)
        swaps = [Swap(*old, new) for old, new in pairs if old.text != new]
        if any(swap.new not in self.substitutes(swap.old) for swap in swaps):
            raise OutsideThreatModel("it swaps in a word that the table does not allow")
        if apply_swaps(original, swaps) != edited:
            raise OutsideThreatModel("it changes the spacing")
        if len(swaps) > self.swap_limit(before):
            raise OutsideThreatModel("it has more swaps than --max-swaps allows")
        return swaps
