"""The base of every threat."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.text.synonyms import Synonyms
from bench.text.tokens import Tokens

#: Substitutes, by the index of their token.
Offered = Mapping[int, Sequence[str]]


class Threat(Plugin, ABC):
    """What an attacker may put in place of each token. It depends on the original text alone."""

    #: Whether its substitutes come from --synonyms.
    uses_table: ClassVar[bool] = False
    #: Whether the accuracy within 1, 2 and 3 edits comes first, as nearly any text falls to many.
    edits_first: ClassVar[bool] = False

    def __init__(self, settings: Settings, synonyms: Synonyms, device: str) -> None:
        #: `device` is for any model of its own.
        self.settings, self.synonyms, self.device = settings, synonyms, device

    @abstractmethod
    def substitutes(self, token: str) -> Sequence[str]:
        """What may replace the token in some text, spelt as it would stand there."""

    def fitting(self, tokens: Tokens, offered: Offered) -> Offered:
        """Those of the substitutes that may stand in this text. The answer is cached."""
        return offered
