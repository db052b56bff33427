"""An encoder's hidden states, with no work on those that are not asked for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from bench.core.devices import full_precision
from bench.core.packed import Layer, stack_of

PIECES_A_PASS, ROUNDING = 1024, 1e-4
Pieces = tuple[int, ...]


class Reader:
    """It takes the network over. Layers that it knows, and that pass a trial, it runs itself."""

    def __init__(self, network: Any, trial: Pieces) -> None:
        self._network, self._trial = network.requires_grad_(False), trial
        self._layers: list[Layer] = []
        if stack := stack_of(network):
            own, plain = stack.module.layer, self._tried()
            # Without them, the network gives what would enter its first layer.
            self._layers, stack.module.layer = stack.layers, nn.ModuleList()
            with suppress(Exception):
                if torch.allclose(self._tried(), plain, ROUNDING, ROUNDING):
                    return
            self._layers, stack.module.layer = [], own

    def states(self, texts: Sequence[Pieces], layers_left_out: int = 0) -> Iterator[Tensor]:
        """For each text: (pieces, size)."""
        for part in _passes(texts):
            yield from torch.split(self._states(part, layers_left_out), list(map(len, part)))

    def last_at(self, texts: Sequence[Pieces], columns: Sequence[int]) -> Iterator[Tensor]:
        """For each text, the last layer's state of one piece."""
        each = iter(columns)
        for part in _passes(texts):
            lengths = torch.tensor(list(map(len, part)))
            pieces = lengths.cumsum(0) - lengths + torch.tensor([next(each) for _ in part])
            if not self._layers:
                yield from self._states(part, 0)[pieces]
                continue
            with full_precision():
                found = self._layers[-1].at(self._states(part, 1), lengths.tolist(), pieces)
            yield from found[:, 0]

    @full_precision()
    def logits(self, states: Tensor) -> Any:
        """What its head makes of each of these states."""

        def replace(module: object, inputs: object, output: Any) -> None:
            output.last_hidden_state = states[None]

        with self._network.base_model.register_forward_hook(replace):
            return self._network(self._ids([self._trial])).logits[0]

    def _tried(self) -> Tensor:
        texts = [self._trial]
        return torch.cat([*self.states(texts), next(self.last_at(texts, [1]))[None]])

    @full_precision()
    def _states(self, texts: Sequence[Pieces], left_out: int) -> Tensor:
        """Of texts laid end to end."""
        if not self._layers:
            return self._by_the_network(texts, left_out)
        states, lengths = self._by_the_network(texts, 0), list(map(len, texts))
        for depth, layer in enumerate(self._layers[: len(self._layers) - left_out]):
            projected = layer.projected(states) if depth else _shared(layer, states, texts)
            states = layer.finish(layer.attended(projected, lengths), states)
        return states

    def _by_the_network(self, texts: Sequence[Pieces], left_out: int) -> Tensor:
        """Those of one length go together, so that there is no padding."""
        found: dict[Pieces, Tensor] = {}
        for _, group in groupby(sorted(texts, key=len), len):
            ids = self._ids(alike := list(group))
            output = self._network.base_model(ids, output_hidden_states=bool(left_out))
            states = output.hidden_states[-1 - left_out] if left_out else output[0]
            found |= zip(alike, states, strict=True)
        return torch.cat([found[text] for text in texts])

    def _ids(self, texts: Sequence[Pieces]) -> Tensor:
        return torch.tensor(texts, device=self._network.device)


def _shared(layer: Layer, states: Tensor, texts: Sequence[Pieces]) -> list[Tensor]:
    """Before the first layer no piece has seen another, and edits of a text have most in common."""
    first: dict[tuple[int, int], tuple[int, int]] = {}
    keys = (key for text in texts for key in enumerate(text))
    each = [first.setdefault(key, (len(first), row))[0] for row, key in enumerate(keys)]
    rows, index = torch.tensor([row for _, row in first.values()]), torch.tensor(each)
    return [one[index] for one in layer.projected(states[rows])]


def _passes(texts: Sequence[Pieces]) -> Iterator[Sequence[Pieces]]:
    size = max(1, PIECES_A_PASS // max(map(len, texts), default=1))
    return (texts[first : first + size] for first in range(0, len(texts), size))
