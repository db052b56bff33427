"""The base of adapters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.data.dataset import Example
from bench.victims.pace import Pace


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    #: --model, with its prefix.
    place: str
    #: The classes to expect: those of --labels, or else the data's.
    labels: Sequence[str]
    pairs: bool
    device: torch.device
    #: The content of --prompt, and for each of `labels` the word that answers it.
    prompt: str | None
    answer_words: Sequence[str]
    remote_code: bool
    pace: Pace

    def as_examples(self, texts: Sequence[str]) -> list[Example]:
        """Trial texts in the data's form. In pairs, the first is each one's premise."""
        return [(texts[0], text) if self.pairs else text for text in texts]


class Adapter(Plugin, ABC):
    """Opens the models whose --model starts with its name and a colon.

    The harness batches their texts, contains their errors, and tests them for randomness.
    """

    offers = frozenset({"texts", "pairs"})
    takes_prompt: ClassVar[bool] = False
    #: Whether texts leave the machine. A run then has a budget, and a grid file needs --trust.
    is_remote: ClassVar[bool] = False
    #: Settings that change no result, and so are left out of records.
    unrecorded: ClassVar[Sequence[str]] = ()
    #: How many threads may be in its function at once. `open` may set it.
    calls_at_once: int = 1

    def __init__(self, settings: Settings, request: Request) -> None:
        self.settings, self.request = settings, request

    @classmethod
    def board_name(cls, place: str) -> str:
        """Without folders and secrets, which a record must not hold."""
        return place

    @classmethod
    def is_costly(cls, settings: Any) -> bool:
        """Whether attacks should spend few queries on it."""
        return bool(getattr(settings, "costly", cls.is_remote))

    def fingerprint(self) -> str | None:
        """Changes whenever the model's answers may. Without one, no outcome is cached."""
        return None

    def require_usable(self) -> None:
        """After the trial texts: raises if their answers show that a run would measure nothing."""

    @abstractmethod
    def open(self) -> Any:
        """A `Victim`, or whatever `py:FILE:NAME` may name."""
