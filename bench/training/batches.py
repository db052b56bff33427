"""Batches of examples for training and validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Flags, Ints
from bench.core.devices import to_device
from bench.data.dataset import Example, Split
from bench.models.model import Model
from bench.models.words import Words, padded
from bench.threats.text.vocabulary import PADDING, Vocabulary
from bench.training.copies import Editor
from bench.training.learner import Feed


@dataclass(frozen=True)
class Batch:
    words: Words
    labels: Tensor  # (batch,)
    #: The labels again, for choices that are made on the host.
    classes: Ints
    #: For each sentence of the examples, the rows of the split that it comes from.
    _rows: Ints
    _source: "Batches"

    @cached_property
    def examples(self) -> list[Example]:
        split = self._source.split
        return [split.example(first, split.texts[last]) for first, last in self._rows[[0, -1]].T]

    def edited_copies(self, count: int, rng: np.random.Generator) -> Words | None:
        """So many of each example, as neighbours, drawn under the threat that is trained on.

        None, if the vocabulary's substitutes hold all of that threat. No premise is edited.
        """
        return self._source.edited_copies(self.words, self._rows[-1], count, rng)

    def with_other_premises(self, chosen: Flags, rng: np.random.Generator) -> "Batch":
        """Each chosen pair gets the premise of another, drawn uniformly from the whole split."""
        rows, count = self._rows[-1], len(self._source.split)
        others = (rows + rng.integers(1, max(2, count), len(rows))) % count
        return self._source.assembled(np.stack([np.where(chosen, others, rows), rows]))


class _Sentences(NamedTuple):
    """Their ids end to end, after one of padding."""

    ids: Tensor
    starts: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, encoded: Sequence[Ints]) -> "_Sentences":
        lengths = np.array([len(ids) for ids in encoded])
        arrays = (np.concatenate([[PADDING], *encoded]), 1 + lengths.cumsum() - lengths, lengths)
        return cls(*map(torch.from_numpy, arrays))

    def padded(self, rows: Tensor, width: int) -> Tensor:
        columns = torch.arange(width, device=rows.device)
        return self.ids[(self.starts[rows, None] + columns) * (columns < self.lengths[rows, None])]


class Batches(Feed[Batch]):
    """The split stays on the device. The host has a copy, from which it knows a batch's shapes."""

    def __init__(
        self,
        split: Split,
        vocabulary: Vocabulary,
        model: Model,
        size: int,
        device: torch.device,
        editor: Editor | None = None,
    ) -> None:
        self.split, self.device, max_tokens = split, device, model.settings.max_tokens
        self._vocabulary, self._model, self._editor = vocabulary, model, editor
        self.classes = np.array(split.classes, dtype=np.int64)
        self.labels = to_device(self.classes, device)
        self.on_host = [
            _Sentences.of([vocabulary.encode(text, max_tokens) for text in texts])
            for texts in (split.premises, split.texts)
            if texts is not None
        ]
        self.on_device = [_Sentences(*(t.to(device) for t in part)) for part in self.on_host]
        super().__init__(np.sum([part.lengths.numpy() for part in self.on_host], axis=0), size)

    def batch(self, rows: Ints) -> Batch:
        return self.assembled(np.stack([rows] * len(self.on_host)))

    def edited_copies(
        self, words: Words, rows: Ints, count: int, rng: np.random.Generator
    ) -> Words | None:
        if self._editor is None:
            return None
        encode, most = self._vocabulary.encode, self._model.settings.max_tokens
        premises, encoded = words.host_ids[:, : words.text_start], []
        share = rng.random()  # One for the batch, which costs as much as its longest text.
        for row, premise in zip(rows.tolist(), premises, strict=True):
            text, own = self.split.texts[row], self.split.classes[row]
            for before, rest in self._editor.copies(text, own, count, share, most, rng):
                ids = encode(before + rest, most)
                # A transformer counts pieces, so it may leave unread what fits as tokens.
                is_cut = before and self._model.cuts([premise, ids])
                encoded.append(encode(rest, most) if is_cut else ids)
        ids = np.hstack([premises.repeat(count, axis=0), padded(encoded)])
        return Words.from_host(ids, words.text_start, self.device)

    def assembled(self, rows: Ints) -> Batch:
        """`rows` is (sentences, batch)."""
        widths = [
            max(1, int(part.lengths.numpy()[own].max()))
            for part, own in zip(self.on_host, rows, strict=True)
        ]

        def ids_from(parts: list[_Sentences], rows: Tensor) -> Tensor:
            blocks = zip(parts, rows, widths, strict=True)
            return torch.cat([part.padded(own, width) for part, own, width in blocks], 1)

        host_ids = ids_from(self.on_host, torch.from_numpy(rows))
        device_rows = to_device(rows, self.device)
        ids = host_ids if self.device.type == "cpu" else ids_from(self.on_device, device_rows)
        words = Words(ids, sum(widths[:-1]), host_ids.numpy())
        return Batch(words, self.labels[device_rows[-1]], self.classes[rows[-1]], rows, self)
