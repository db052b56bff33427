"""Cheaper passes through a transformer, for searches. No verdict or proof takes them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.arrays import Floats, Ints
from bench.core.devices import search_precision
from bench.data.dataset import Example
from bench.victims.victim import Guide, Mixture, Query, Victim

#: In a layer of BERT's family and of DistilBERT: from here on, no position sees another.
_AFTER_ATTENTION = ("attention.output", "sa_layer_norm")
ROUNDING = 1e-5


class _Known(NamedTuple):
    #: The module from which only the first position is needed, if there is one.
    cut: nn.Module | None
    #: Weights and bias in bfloat16.
    rounded: dict[nn.Linear, tuple[Tensor, Tensor | None]]


_known: WeakKeyDictionary[nn.Module, dict[str, _Known]] = WeakKeyDictionary()
_are_taken = ContextVar("shortcuts", default=False)


def takes_shortcuts() -> bool:
    """Whether a pass would, if it were made now."""
    return _are_taken.get()


def multiply_adds_of(network: nn.Module) -> int:
    """For a token: one for each weight of the matrices in its layers."""
    weights = {one for layer in _layers(network) for one in layer.parameters(recurse=False)}
    return max(1, sum(one.numel() for one in weights if one.ndim > 1))


def precision_of(victim: Victim) -> str | None:
    """Of its searches, if it has a transformer."""
    network = victim.costly_network
    return None if network is None else search_precision(next(network.parameters()).device)


class WithShortcuts(Guide):
    """An encoder's last layer runs for one position, and its layers may run in bfloat16."""

    def __init__(self, victim: Victim, trial: Example) -> None:
        super().__init__(victim)
        network, precision = victim.costly_network, precision_of(victim)
        assert network is not None and precision
        self.is_rounded = precision != "float32"
        if precision not in (known := _known.setdefault(network, {})):
            linear = [one for one in _layers(network) if type(one) is nn.Linear and self.is_rounded]
            rounded = {one: (_rounded(one.weight), _rounded(one.bias)) for one in linear}
            known[precision] = _Known(self._harmless_cut(network, trial), rounded)
        self._known = known[precision]

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        with _taking(self._known):
            return self.victim.predict(examples, seeds)

    def score(self, queries: Sequence[Query]) -> Floats:
        with _taking(self._known):
            return self.victim.score(queries)

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        with _taking(self._known):
            return self.victim.gradients(mixtures)

    def _harmless_cut(self, network: nn.Module, trial: Example) -> nn.Module | None:
        """Tried, since a head may read other positions too."""
        named = [one for name, one in network.named_modules() if name.endswith(_AFTER_ATTENTION)]
        with suppress(Exception):
            run = partial(self.victim.predict, [trial], np.zeros(1, dtype=np.int64))
            with _taking(_Known(named[-1], {})):
                shortened = run()
            return named[-1] if np.allclose(shortened, run(), ROUNDING, ROUNDING) else None
        return None


def _layers(network: nn.Module) -> set[nn.Module]:
    """All but its embeddings and its head."""
    stacks = (one for one in network.modules() if isinstance(one, nn.ModuleList))
    return {module for stack in stacks for module in stack.modules()}


@contextmanager
def _taking(known: _Known) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(_are_taken.reset, _are_taken.set(True))
        if known.cut is not None:
            undo.enter_context(known.cut.register_forward_pre_hook(_first_position))
        for linear, (weight, bias) in known.rounded.items():
            vars(linear)["forward"] = partial(_rounded_product, weight, bias)
            undo.callback(vars(linear).pop, "forward")
        yield


def _first_position(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(one[:, :1] for one in inputs)


def _rounded(weights: Tensor | None) -> Any:
    return None if weights is None else weights.detach().bfloat16()


def _rounded_product(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """Sums across layers, norms and the head stay in float32, so logits keep their small steps."""
    return torch.nn.functional.linear(inputs.bfloat16(), weight, bias).float()
