"""The base of every threat."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.tokens import Tokens

#: Substitutes, by the index of their token.
Offered = Mapping[int, Sequence[str]]


class Slot(NamedTuple):
    """`text[start:end]` may become any of the options. Either may be empty."""

    start: int
    end: int
    options: Sequence[str]


class Threat(Plugin):
    """What an attacker may do to a text. Define `substitutes`, `slots` or both."""

    #: Whether its substitutes come from --synonyms.
    uses_table: ClassVar[bool] = False
    #: Whether the accuracy within 1, 2 and 3 edits comes first, as nearly any text falls to many.
    edits_first: ClassVar[bool] = False

    def __init__(self, settings: Settings, synonyms: Synonyms, device: str) -> None:
        if (kind := type(self)).substitutes is Threat.substitutes and kind.slots is Threat.slots:
            raise InputError(f"The threat {kind.__name__} does not define: substitutes or slots.")
        #: `device` is for any model of its own.
        self.settings, self.synonyms, self.device = settings, synonyms, device

    def substitutes(self, token: str) -> Sequence[str]:
        """What may replace the token in some text, spelt as it would stand there."""
        return ()

    def fitting(self, tokens: Tokens, offered: Offered) -> Offered:
        """Those of the substitutes that may stand in this text. The answer is cached."""
        return offered

    def slots(self, text: str) -> Iterable[Slot]:
        """The spans of this text that may change. Those that overlap exclude each other."""
        return ()
