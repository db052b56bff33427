"""The base of scorers, and the plain one that fits every model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from bench.core import deadline
from bench.core.arrays import Ints
from bench.core.devices import to_device
from bench.models.scoring.edited import Edited
from bench.models.words import Words
from bench.threats.text.edits import Edits
from bench.threats.text.vocabulary import PADDING

# Padding that costs as much as one more call of the model. On a GPU, calls cost far more.
SPARE_TOKENS = 256
TRANSFORMER_SPARE_TOKENS = 24
GPU_SPARE_TOKENS = 16_384


class Scorer(ABC):
    @abstractmethod
    def logits(self, edited: Edited) -> Tensor:
        """(candidates, classes)"""

    def cost(self, tokens: int, candidates: Edits) -> float:
        """The memory for one of these candidates, in tokens of a plain pass."""
        return tokens


class PlainScorer(Scorer):
    """Runs the model on every candidate, in runs of like length."""

    def __init__(
        self,
        run: Callable[[Words], Tensor],
        lengths: Callable[[Ints], Ints] = lambda ids: (ids != PADDING).sum(1),
        spare: int = SPARE_TOKENS,
    ) -> None:
        self.run, self.lengths, self.spare = run, lengths, spare

    def logits(self, edited: Edited) -> Tensor:
        sentences = [edited.texts()]
        if edited.premises is not None:
            sentences.insert(0, edited.premises[edited.target_of])
        lengths = np.sum([self.lengths(ids) for ids in sentences], axis=0)

        def run(rows: Ints) -> Tensor:
            blocks = [trimmed(ids[rows]) for ids in sentences]
            start = sum(block.shape[1] for block in blocks[:-1])
            return self.run(Words.from_host(np.hstack(blocks), start, edited.device))

        return by_length(run, lengths, self.spare, edited.device)


def by_length(
    run: Callable[[Ints], Tensor],
    lengths: Ints,
    spare: int,
    device: torch.device,
    most_tokens: int | None = None,
) -> Tensor:
    """`run` on groups of rows that need at most `spare` tokens of padding in all."""
    spare = spare if device.type == "cpu" or not spare else GPU_SPARE_TOKENS
    groups = list(_tight_groups(lengths, spare, most_tokens))
    order = to_device(np.concatenate(groups).argsort(), device)
    parts = []
    for rows in groups:
        deadline.check()
        parts.append(run(rows))
    return torch.cat(parts).index_select(0, order)


def trimmed(ids: Ints) -> Ints:
    return ids[:, : max(1, (ids != PADDING).any(0).sum())]


def _tight_groups(lengths: Ints, spare: int, most_tokens: int | None) -> Iterator[Ints]:
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        padding = np.cumsum(lengths[waiting[0]] - lengths[waiting])
        size = int(np.searchsorted(padding, spare, side="right"))
        if most_tokens:
            size = min(size, max(1, most_tokens // max(1, int(lengths[waiting[0]]))))
        yield waiting[:size]
        waiting = waiting[size:]
