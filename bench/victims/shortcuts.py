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
from bench.core.devices import memory_of, search_precision
from bench.core.packed import Layer, Stack, stack_of
from bench.data.dataset import Example
from bench.victims.batching import BACKWARD_COST
from bench.victims.recall import recalling
from bench.victims.victim import Guide, Mixture, Query, Victim, layers

#: In a layer of BERT's family and of DistilBERT: from here on, no position sees another.
_AFTER_ATTENTION = ("attention.output", "sa_layer_norm")
ROUNDING = 1e-5
#: A batch may take this share of the memory that the weights leave on a GPU.
SHARE_OF_A_GPU = 0.5
PIECES_A_TOKEN, GPU_BATCH_TOKENS = 2, (2**9, 2**17)


class _Known(NamedTuple):
    precision: str
    #: Its layers, if they can run without padding and the head reads only the first position.
    stack: Stack | None = None
    #: Failing that, the module from which only the first position is needed, if there is one.
    cut: nn.Module | None = None
    #: Weights and bias in bfloat16.
    rounded: Sequence[tuple[nn.Linear, Tensor, Tensor | None]] = ()


# By victim, since a user's network may be trained on between two runs.
_known: WeakKeyDictionary[Victim, dict[str, _Known]] = WeakKeyDictionary()
_taken: ContextVar[_Known | None] = ContextVar("shortcuts", default=None)


def takes_shortcuts() -> bool:
    """Whether a pass would, if it were made now."""
    return _taken.get() is not None


def precision_of_shortcuts() -> str | None:
    """Of a pass that is made now; None for a plain one."""
    return None if (known := _taken.get()) is None else known.precision


def skips_padding() -> bool:
    return (known := _taken.get()) is not None and known.stack is not None


def multiply_adds_of(network: nn.Module) -> int:
    """For a token: one for each weight of the matrices in its layers."""
    return max(1, sum(one.numel() for one in _matrices(network)))


def batch_tokens_on(device: torch.device, network: nn.Module) -> int:
    """As many as leave room on a GPU for a gradient, which keeps what enters and leaves each
    matrix. It is a power of two, so that like devices make the same batches."""
    if (memory := memory_of(device)) is None:
        return Victim.batch_tokens
    room = SHARE_OF_A_GPU * (memory - sum(one.nbytes for one in network.parameters()))
    kept = max(1, sum(sum(one.shape) * one.element_size() for one in _matrices(network)))
    tokens = np.clip(room * BACKWARD_COST / (PIECES_A_TOKEN * kept), *GPU_BATCH_TOKENS)
    return 1 << int(np.log2(tokens))


def precision_of(victim: Victim) -> str | None:
    """Of its searches, if it has a transformer."""
    return None if victim.costly_network is None else search_precision()


class WithShortcuts(Guide):
    """An encoder skips its padding, runs its last layer for one position, and may use bfloat16."""

    def __init__(self, victim: Victim, trial: Example) -> None:
        super().__init__(victim)
        network, precision, (*_, model) = (
            victim.costly_network,
            precision_of(victim),
            layers(victim),
        )
        assert network is not None and precision
        self.is_rounded = precision != "float32"
        if precision not in (known := _known.setdefault(model, {})):
            linear = [one for one in _layers(network) if type(one) is nn.Linear and self.is_rounded]
            rounded = [(one, _rounded(one.weight), _rounded(one.bias)) for one in linear]
            harmless = self._harmless(network, trial)
            known[precision] = harmless._replace(precision=precision, rounded=rounded)
        self._known = known[precision]

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        with _taking(self._known), recalling():
            return self.victim.predict(examples, seeds)

    def score(self, queries: Sequence[Query]) -> Floats:
        with _taking(self._known):
            return self.victim.score(queries)

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        with _taking(self._known):
            return self.victim.gradients(mixtures)

    def _harmless(self, network: nn.Module, trial: Example) -> _Known:
        """Tried, since a head may read other positions too. The shorter text is padded."""
        shorter = trial[:-8] if isinstance(trial, str) else (trial[0], trial[1][:-8])
        run = partial(self.victim.predict, [trial, shorter], np.zeros(2, dtype=np.int64))
        named = [one for name, one in network.named_modules() if name.endswith(_AFTER_ATTENTION)]
        ways = [_Known("trial", cut=one) for one in named[-1:]]
        # Attention then takes a call for each length, and on a GPU calls cost more than padding.
        if next(network.parameters()).is_cpu and (stack := stack_of(network)):
            ways.insert(0, _Known("trial", stack))
        for way in ways:
            with suppress(Exception):
                with _taking(way):
                    shortened = run()
                if np.allclose(shortened, run(), ROUNDING, ROUNDING):
                    return way
        return _Known("trial")


def _matrices(network: nn.Module) -> set[nn.Parameter]:
    weights = (one for layer in _layers(network) for one in layer.parameters(recurse=False))
    return {one for one in weights if one.ndim > 1}


def _layers(network: nn.Module) -> set[nn.Module]:
    """All but its embeddings and its head."""
    stacks = (one for one in network.modules() if isinstance(one, nn.ModuleList))
    return {module for stack in stacks for module in stack.modules()}


@contextmanager
def _taking(known: _Known) -> Iterator[None]:
    forwards: dict[nn.Module, Any] = {
        linear: partial(_rounded_product, weight, bias) for linear, weight, bias in known.rounded
    }
    if known.stack:
        forwards[known.stack.module] = partial(_without_padding, known.stack.layers)
    with ExitStack() as undo:
        undo.callback(_taken.reset, _taken.set(known))
        if known.cut is not None:
            undo.enter_context(known.cut.register_forward_pre_hook(_first_position))
        for module, forward in forwards.items():
            if (own := vars(module).get("forward")) is not None:  # As `accelerate` gives it.
                undo.callback(vars(module).update, forward=own)
            vars(module)["forward"] = forward
            undo.callback(vars(module).pop, "forward")
        yield


def _without_padding(
    stack: Sequence[Layer], hidden_states: Tensor, attention_mask: Tensor | None, **_: object
) -> object:
    """In place of the stack's own `forward`. It gives only the first position."""
    from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions as Output

    if attention_mask is None:
        is_piece = hidden_states.new_ones(hidden_states.shape[:2], dtype=torch.bool)
    else:  # (texts, 1, positions, positions): flags, or what is added to the scores.
        seen = attention_mask[:, 0, 0]
        is_piece = seen if seen.dtype == torch.bool else seen == 0
    states, counts = hidden_states[is_piece], is_piece.sum(1)
    lengths = counts.tolist()
    for layer in stack[:-1]:
        states = layer(states, lengths)
    first: Any = stack[-1].at(states, lengths, counts.cumsum(0) - counts)
    return Output(last_hidden_state=first)


def _first_position(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(one[:, :1] for one in inputs)


def _rounded(weights: Tensor | None) -> Any:
    return None if weights is None else weights.detach().bfloat16()


def _rounded_product(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """Sums across layers, norms and the head stay in float32, so logits keep their small steps."""
    return torch.nn.functional.linear(inputs.bfloat16(), weight, bias).float()
