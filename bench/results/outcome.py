"""What became of one example."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_serializer

from bench.data.dataset import Split
from bench.threats.marks import Marks, has_marks
from bench.threats.text.tokens import Swap, apply_swaps

Status = Literal["wrong", "fooled", "held", "open", "error", "correct", "no-label"]
Stop = Literal[
    "succeeded", "finished", "max-queries", "effort", "nothing-to-swap", "proven", "undecided"
]
Proof = Literal["bounds", "enumeration", "branch-and-bound", "relaxation"]


class Certificate(BaseModel):
    """By a vote over random copies. It is about the prediction, and holds with a confidence."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    votes: int = Field(ge=0)
    """For the prediction, of the record's `vote.copies`."""
    share: float = Field(ge=0, le=1)
    """The lower confidence bound on its share of the votes of all possible copies."""
    edits: int | None = Field(None, ge=0)
    """No so many of the threat's edits change the vote of all copies. Null if it abstains."""
    whole: bool = False
    """Whether that is as many as the threat allows."""
    covered: bool = True
    """Whether the defense's bound holds for the kinds of edit that the threat allows here."""


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    row: int = Field(ge=0)
    """From 0, among the examples of the evaluated split."""
    label: str
    status: Status
    """`wrong` is before any attack, and `correct` without one. `open` is a search that a limit cut
    off. `no-label` is the answer to the original text, or if there are swaps, to the edited one."""
    text_hash: str
    text: str | None = None
    """Never stored. Of a pair, the hypothesis."""
    premise: str | None = None
    """Never stored."""
    prediction: str | None = None
    """For the original text; null if the model failed on it, or answered with no label."""
    adversarial_prediction: str | None = None
    swaps: list[Swap] = []
    stored_swaps: list[Swap] | None = Field(None, exclude=True, repr=False)
    """If `swaps` would give a text away: the same with hashes, as they are stored."""
    queries: int = 0
    no_label: int = 0
    """Of those, how many the model answered with no label."""
    stopped: Stop | None = None
    """Why the search stopped. `effort` is before a round that might have fooled the example, or
    found fewer swaps."""
    candidate: tuple[int, ...] | None = Field(None, exclude=True, repr=False)
    """Between the rounds of an attack: the choices that the next one goes on from."""
    broken_by: str | None = None
    proof: Proof | None = None
    """What proves that no candidate fools the model."""
    edits_proven: int | None = Field(None, ge=0)
    """Under `any`, of a model that has such proofs: no so many edits fool it, whatever the limit
    of the attack. It is 0 where the model is wrong."""
    vote: Certificate | None = None
    """Of a defense that certifies by a vote. It is no proof."""
    substitutes_kept: int | None = None
    substitutes_removed: int | None = None
    """By an attack that first narrows the options."""
    claimed: bool = False
    """Whether the attack claimed to have fooled the model."""
    refused: str | None = None
    """Why the referee refused that claim."""
    lucky: bool = False
    """Under the published protocol: fooled on the search's draw, but not on a fresh one."""
    error: str | None = None

    @field_serializer("swaps")
    def _swaps_by_name(self, swaps: list[Swap]) -> list[dict[str, Any]]:
        return [swap._asdict() for swap in swaps]

    @property
    def stands(self) -> bool:
        """Whether it counts towards robust accuracy: no attack on it has succeeded."""
        return self.status in ("held", "open")

    @property
    def is_open(self) -> bool:
        """Whether it stands only so far. Its status is `open` once no member is left to try."""
        return self.stands and self.is_cut_off

    @property
    def is_cut_off(self) -> bool:
        """Whether a limit on queries or effort may have hidden a success, or a shorter one."""
        return self.stopped in ("max-queries", "effort") and not self.proof

    @property
    def may_be_shortened(self) -> bool:
        """Whether a search handed on a success of several swaps, or of a text that it added."""
        adds_text = any(swap.start == swap.end for swap in self.swaps)
        return self.candidate is not None and (len(self.swaps) > 1 or adds_text)

    @property
    def adversarial(self) -> str | None:
        if not self.swaps or self.text is None:
            return None
        return apply_swaps(self.text, self.swaps)

    def with_text_from(self, split: Split, marks: Marks | None = None) -> Self:
        text = split.texts[self.row]
        update: dict[str, Any] = {"text": text, "premise": split.premise(self.row)}
        if marks and any(map(has_marks, self.swaps)):
            update["swaps"] = marks.revealed(self.swaps, text)
            update["stored_swaps"] = self.stored_swaps or self.swaps
        return self.model_copy(update=update)

    def to_dict(self) -> dict[str, Any]:
        return {**self.model_dump(mode="json"), "adversarial": self.adversarial}

    def stored(self) -> dict[str, Any]:
        """Without the text, and without an error's message, which may quote a text or a path."""
        kept = self.model_dump(mode="json", exclude={"text", "premise"}, exclude_defaults=True)
        if self.stored_swaps:
            kept["swaps"] = self._swaps_by_name(self.stored_swaps)
        return kept | ({"error": self.error.partition(": ")[0]} if self.error else {})
