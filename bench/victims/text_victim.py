"""A model that reads whole texts, as a victim."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.data.dataset import Example, sentences_of
from bench.models.text_model import TextModel
from bench.threats.merging import Merger
from bench.threats.target import Target
from bench.threats.threat import Slot
from bench.victims.victim import FREE, Box, Victim


class TextVictim(Victim):
    has_bounds = True
    batch_tokens = 65_536
    # No letters, which the model might read.
    blank = "\u25a1"

    def __init__(self, model: TextModel) -> None:
        super().__init__(model.classes)
        self.model = model

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        logits = self.model.logits([sentences_of(example)[-1] for example in examples])
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    def reading(self, stretch: str) -> Hashable:
        return self.model.reading(stretch)

    @cached_property
    def _merger(self) -> Merger:
        return Merger(self.reading, reads_alone=True)

    def can_bound(self, target: Target) -> bool:
        return True

    def bounds(self, boxes: Sequence[Box]) -> Floats:
        return np.array([self._bounds(*box) for box in boxes])

    def _bounds(self, target: Target, choices: Ints) -> Floats:
        """From the text with the box's fixed swaps made, unless a free slot could displace one."""
        made = target.original if target.overlaps else choices.clip(min=0)
        is_free = choices != 0 if target.overlaps else choices == FREE
        spans = target.spans_in(made)
        slots = [Slot(*spans[at], target.options[at][1:]) for at in np.flatnonzero(is_free)]
        most = max(0, target.max_swaps - int(np.count_nonzero(made)))
        return self.model.bounds(target.render(made), slots, most)
