"""An LSTM over many texts, which reads each prefix that they share once."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.arrays import Ints
from bench.models.scoring.lookup import Lookup
from bench.models.scoring.scorer import Edited, Embed, Scorer
from bench.threats.text.edits import Edits
from bench.threats.text.vocabulary import PADDING


class PrefixScorer(Scorer):
    """For the CPU. A GPU would spend a step launching kernels, and has cuDNN instead."""

    def __init__(self, logits: Callable[[Edited], Tensor], units: int) -> None:
        self._logits, self.units = logits, units

    def logits(self, edited: Edited) -> Tensor:
        return self._logits(edited)

    def cost(self, tokens: int, candidates: Edits) -> float:
        # Only one step's states are held at a time.
        return self.units / 25 + tokens / 32


class SharedLstm:
    """Gives the sum or the maximum of the top layer's states over each text."""

    def __init__(self, lstm: nn.LSTM, embed: Embed, pooling: Literal["sum", "max"]) -> None:
        self.units, self.pooling = lstm.hidden_size, pooling
        self.device = next(lstm.parameters()).device
        # tanh(x) is 2·sigmoid(2x) - 1, and torch's sigmoid is three times as fast. So the cell and
        # the argument of its news are kept doubled, and all four gates take one sigmoid.
        doubled = torch.ones(4, self.units, device=self.device)
        doubled[2] = 2
        scale = doubled.flatten()
        weights: Any = lstm.all_weights
        (first, self.recurrent, first_bias), *upper = (
            (inputs.T * scale, (state.T * scale).contiguous(), (one + other) * scale)
            for inputs, state, one, other in weights
        )
        self.upper = [(torch.cat([inputs, state]), bias) for inputs, state, bias in upper]
        self.lookup = Lookup(lambda ids: torch.addmm(first_bias, embed(ids), first), self.device)

    def pooled(self, texts: Ints) -> Tensor:
        """(texts, units); zeros for an empty text."""
        texts = np.ascontiguousarray(texts)
        # Any order of their bytes makes neighbours of the texts that share a prefix.
        order = texts.view(f"V{texts.shape[1] * texts.itemsize}")[:, 0].argsort()
        ids = texts[order].T  # (tokens, texts)
        real = ids != PADDING
        is_new = real.copy()
        is_new[:, 1:] &= np.logical_or.accumulate(ids[:, 1:] != ids[:, :-1], axis=0)
        node_of = is_new.cumsum(1) - 1
        steps, readers = is_new.nonzero()
        counts = is_new.sum(1).tolist()
        parents = torch.from_numpy(np.where(steps > 0, node_of[steps - 1, readers], 0))
        rows = torch.from_numpy(self.lookup.rows(ids[steps, readers]))
        lengths, layers = real.sum(0), 1 + len(self.upper)
        ends = set(lengths.tolist())

        pooled = torch.zeros(len(order), self.units, device=self.device)
        # Each layer's output, each layer's cell, and what is pooled so far.
        state = torch.zeros(1, 2 * layers + 1, self.units, device=self.device)
        state[:, -1] = 0 if self.pooling == "sum" else -1
        walk = zip(torch.split(parents, counts), torch.split(rows, counts), strict=True)
        for length, (parent, row) in zip(range(1, max(ends) + 1), walk, strict=False):
            state = state.index_select(0, parent)
            self._advance(state, self.lookup.table.index_select(0, row))
            if length in ends:
                ending = np.flatnonzero(lengths == length)
                pooled[order[ending]] = state[node_of[length - 1, ending], -1]
        return pooled

    def _advance(self, state: Tensor, gates: Tensor) -> None:
        parts, layers = state.unbind(1), 1 + len(self.upper)
        gates.addmm_(parts[0], self.recurrent)
        for layer in range(layers):
            if layer:
                weight, bias = self.upper[layer - 1]
                gates = torch.addmm(bias, state[:, layer - 1 : layer + 1].flatten(1), weight)
            admit, keep, news, emit = gates.sigmoid_().view(-1, 4, self.units).unbind(1)
            cell = parts[layers + layer].mul_(keep).addcmul_(admit, news.sub_(0.5), value=4)
            torch.mul(emit, cell.sigmoid().mul_(2).sub_(1), out=parts[layer])
        combine = torch.add if self.pooling == "sum" else torch.maximum
        combine(parts[-1], parts[layers - 1], out=parts[-1])
