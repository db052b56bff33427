"""Random numbers as a function of integer keys, made on the keys' device.

A draw thus depends on neither its batch nor its device, and needs no generator for each example.
"""

import torch
from torch import Tensor

# SplitMix64's constants (Steele, Lea and Flood, 2014), as signed integers.
_STEP, _FIRST, _SECOND = (
    constant - 2**64 for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_UNIFORM_BITS = 23


def random_bits(keys: Tensor, counters: Tensor) -> Tensor:
    """64 bits for each pair of a key and a counter. They may serve as keys in their turn."""
    bits = keys + (counters + 1) * _STEP
    bits = _folded(bits, 30).mul_(_FIRST)
    bits = _folded(bits, 27).mul_(_SECOND)
    return _folded(bits, 31)


def uniform(bits: Tensor) -> Tensor:
    """Strictly between 0 and 1, from the lowest 23 bits."""
    lowest: Tensor = bits & (2**_UNIFORM_BITS - 1)
    return lowest.to(torch.float32).add_(0.5).div_(2**_UNIFORM_BITS)


def _folded(bits: Tensor, shift: int) -> Tensor:
    # torch shifts the sign in, which the mask takes out again.
    return bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (64 - shift) - 1))
