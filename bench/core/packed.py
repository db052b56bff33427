"""The layers of an encoder of BERT's family, on texts laid end to end.

That needs no padding, so texts of any lengths fill one matrix. States are (pieces, size).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_FAMILIES = ("bert", "camembert", "distilbert", "electra", "roberta", "xlm_roberta")
_SOURCES = {f"transformers.models.{name}.modeling_{name}" for name in _FAMILIES}
_PARTS = (*_SOURCES, "transformers.activations", "torch.nn.modules.")


class Layer(NamedTuple):
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    heads: int
    #: From what was attended to and the layer's input, its output. No piece sees another here.
    finish: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, states: Tensor, lengths: Sequence[int]) -> Tensor:
        return self.finish(self.attended(self.projected(states), lengths), states)

    def projected(self, states: Tensor) -> list[Tensor]:
        return [self.query(states), self.key(states), self.value(states)]

    def attended(self, projected: Sequence[Tensor], lengths: Sequence[int]) -> Tensor:
        parts = []
        for own in zip(*(_by_length(one, lengths) for one in projected), strict=True):
            query, key, value = (one.unflatten(2, (self.heads, -1)).transpose(1, 2) for one in own)
            mixed = nn.functional.scaled_dot_product_attention(query, key, value)
            parts.append(mixed.transpose(1, 2).flatten(2).flatten(0, 1))
        return torch.cat(parts)

    def at(self, states: Tensor, lengths: Sequence[int], pieces: Tensor) -> Tensor:
        """Its output for one piece of each text: (texts, 1, size).

        No keys or values are made. Their matrices go onto the one query and the one mixture.
        """
        own = states[pieces, None]
        queries = self.query(own).view(len(own), self.heads, -1)
        keys, values = (one.weight.view(*queries.shape[1:], -1) for one in (self.key, self.value))
        # The keys' bias adds the same to every score, and so nothing to their softmax.
        sought = torch.einsum("thd,hds->ths", queries * queries.shape[2] ** -0.5, keys)
        blocks = list(_by_length(states, lengths))
        each = zip(torch.split(sought, list(map(len, blocks))), blocks, strict=True)
        mixed = torch.cat([(one @ block.mT).softmax(-1) @ block for one, block in each])
        attended = torch.einsum("ths,hds->thd", mixed, values).flatten(1) + self.value.bias
        return self.finish(attended[:, None], own)


class Stack(NamedTuple):
    #: The module that runs the layers.
    module: nn.Module
    layers: list[Layer]


def stack_of(network: nn.Module) -> Stack | None:
    """None, unless it has one stack of such layers, as transformers builds them."""
    found: list[Any] = [
        one
        for one in network.modules()
        if type(one).__module__ in _SOURCES
        and isinstance(getattr(one, "layer", None), nn.ModuleList)
    ]
    if len(found) != 1:
        return None
    config = getattr(found[0], "config", None)
    is_relative = getattr(config, "position_embedding_type", "absolute") != "absolute"
    if is_relative or getattr(config, "is_decoder", False):
        return None
    # An adapter such as LoRA, or a hook, may do what the weights alone do not.
    for one in found[0].modules():
        is_changed = one._forward_hooks or one._forward_pre_hooks or "forward" in vars(one)
        if is_changed or not type(one).__module__.startswith(_PARTS):
            return None
    return Stack(found[0], list(map(_layer, found[0].layer))) if found[0].layer else None


def _layer(layer: Any) -> Layer:
    if hasattr(own := layer.attention, "q_lin"):
        finish = partial(_finish_distilbert, layer)
        return Layer(own.q_lin, own.k_lin, own.v_lin, own.n_heads, finish)
    own = own.self
    return Layer(own.query, own.key, own.value, own.num_attention_heads, partial(_finish, layer))


def _finish(layer: Any, attended: Tensor, states: Tensor) -> Any:
    states = layer.attention.output(attended, states)
    return layer.output(layer.intermediate(states), states)


def _finish_distilbert(layer: Any, attended: Tensor, states: Tensor) -> Any:
    states = layer.sa_layer_norm(layer.attention.out_lin(attended) + states)
    return layer.output_layer_norm(layer.ffn(states) + states)


def _by_length(states: Tensor, lengths: Sequence[int]) -> Iterator[Tensor]:
    """For each run of texts of one length: (texts, length, size)."""
    shapes = [(len(list(run)), length) for length, run in groupby(lengths)]
    parts = torch.split(states, [count * length for count, length in shapes])
    return (torch.unflatten(part, 0, shape) for part, shape in zip(parts, shapes, strict=True))
