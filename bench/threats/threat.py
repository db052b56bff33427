"""The base of every threat."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.tokens import Span, Tokens

MOST_SUBSTITUTES = 1024
#: Substitutes, by the index of their token.
Offered = Mapping[int, Sequence[str]]
#: Edits that are made together: for the span of a token or a slot, one of its options.
Trick = Mapping[Span, str]


class Slot(NamedTuple):
    """`text[start:end]` may become any of the options. Either may be empty."""

    start: int
    end: int
    options: Sequence[str]


class Scene(NamedTuple):
    """What an attacker knows of one run."""

    #: Under a source label, the split's texts of other labels, in a fixed order.
    other_texts: Sequence[str] | None = None
    #: Asks the model about some texts. For each way to the goal: those texts, the best first.
    rankings: Callable[[Sequence[str]], list[list[str]]] = lambda texts: [list(texts)]
    #: Whether the model is known to leave part of a text unread.
    is_cut: Callable[[str], bool] = lambda text: False
    #: Asks the model about words. Those that move it most towards each class.
    strong_words: Callable[[], Sequence[str]] = tuple


class Threat(Plugin):
    """What an attacker may do to a text. Define `substitutes`, `slots` or both."""

    #: Whether its substitutes come from --synonyms.
    uses_table: ClassVar[bool] = False
    #: Whether the accuracy within 1, 2 and 3 edits comes first, as nearly any text falls to many.
    edits_first: ClassVar[bool] = False
    #: Whether its slots at the two ends stand for any text. Trying their options proves nothing.
    adds_any_text: ClassVar[bool] = False
    #: Whether a success may swap most words, and so spell the text out. Outcomes then hold hashes.
    hides_words: ClassVar[bool] = False
    #: Whether it cannot run without a setting, and so is not among `all`.
    needs_a_file: ClassVar[bool] = False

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

    def tricks(self, text: str) -> Iterable[Trick]:
        """What a person would do to this text at one go. `auto` tries them first, in this order."""
        return ()

    def applies_to(self, text: str) -> bool:
        """If not, the example is left out of the sample, and so never counts as robust."""
        return True

    def within(self, scene: Scene) -> Self:
        """For a threat whose options depend on the run's data or model: a copy that knows them."""
        return self

    def slots_behind(self, text: str, edited: str) -> Iterable[Slot]:
        """For the referee: slots that allow `edited` if the threat does. It may not ask a model."""
        return self.slots(text)

    @property
    def passages(self) -> Sequence[str]:
        """The user's texts that its options may hold whole. Outcomes store only their hashes."""
        return ()

    @classmethod
    def users_texts(cls, settings: Any) -> Sequence[str]:
        """Those of its `passages` that are not from the data, for showing a stored outcome."""
        return ()
