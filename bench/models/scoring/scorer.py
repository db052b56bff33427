"""The base of scorers, the candidates that they read, and the plain one that fits every model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bench.core import deadline
from bench.core.arrays import Ints, places_of
from bench.core.devices import to_device
from bench.models.words import Words, padded
from bench.threats.text.edits import Edits
from bench.threats.text.vocabulary import PADDING, EncodedTarget

# Padding that costs as much as one more call of the model. On a GPU, calls cost far more.
SPARE_TOKENS = 256
TRANSFORMER_SPARE_TOKENS = 24
GPU_SPARE_TOKENS = 16_384

#: A vector for each id.
Embed = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Edited:
    """Candidate n is `bases[source[n]]`, with `ids[n]` in `columns[n]`. Rows end in padding."""

    targets: Sequence[EncodedTarget]
    originals: Ints  # (targets, tokens)
    bases: Ints  # (bases, tokens)
    #: The target of each base.
    owners: Ints
    source: Ints
    columns: Ints
    ids: Ints
    device: torch.device

    @classmethod
    def of(
        cls, targets: Sequence[EncodedTarget], candidates: Sequence[Edits], device: torch.device
    ) -> "Edited":
        originals = padded([target.sentences[-1] for target in targets])
        owners = np.repeat(np.arange(len(targets)), [len(edits.bases) for edits in candidates])
        bases, first, parts = originals[owners], 0, []
        for (_, places, options, _), edits in zip(targets, candidates, strict=True):
            rows, positions = places_of(edits.bases != 0)
            bases[first + rows, places[positions]] = options[
                positions, edits.bases[rows, positions]
            ]
            at = edits.positions
            parts.append((first + edits.source, places[at], options[at, edits.choices]))
            first += len(edits.bases)
        source, columns, ids = map(np.concatenate, zip(*parts, strict=True))
        return cls(targets, originals, bases, owners, source, columns, ids, device)

    @cached_property
    def target_of(self) -> Ints:
        """For each candidate."""
        return self.owners[self.source]

    @cached_property
    def premises(self) -> Ints | None:
        """Of each target."""
        pairs = len(self.targets[0].sentences) == 2
        return padded([target.sentences[0] for target in self.targets]) if pairs else None

    def texts(self) -> Ints:
        """(candidates, tokens)"""
        texts = self.bases[self.source]
        texts[np.arange(len(texts)), self.columns] = self.ids
        return texts

    def tensor(self, array: Ints) -> Tensor:
        return to_device(array, self.device)

    def once(self, name: str, work: Callable[[Ints], Tensor]) -> Tensor:
        """A row for each target. `work` is given those targets for which it has not run yet."""
        new = [row for row, target in enumerate(self.targets) if name not in target.memory]
        for row, result in zip(new, work(np.array(new)) if new else (), strict=True):
            self.targets[row].memory[name] = result
        return torch.stack([target.memory[name] for target in self.targets])

    def premise_encodings(self, encode: Callable[[Words], Tensor]) -> Tensor:
        """For each candidate. A premise is encoded once, however long its search."""
        premises = self.premises
        assert premises is not None
        known = self.once(
            "premise", lambda new: encode(Words.from_host(premises[new], 0, self.device))
        )
        return known.index_select(0, self.tensor(self.target_of))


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
            blocks = [ids[rows] for ids in sentences]
            blocks = [ids[:, : max(1, (ids != PADDING).any(0).sum())] for ids in blocks]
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


def _tight_groups(lengths: Ints, spare: int, most_tokens: int | None) -> Iterator[Ints]:
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        padding = np.cumsum(lengths[waiting[0]] - lengths[waiting])
        size = int(np.searchsorted(padding, spare, side="right"))
        if most_tokens:
            size = min(size, max(1, most_tokens // max(1, int(lengths[waiting[0]]))))
        yield waiting[:size]
        waiting = waiting[size:]
