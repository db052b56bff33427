"""Models whose logits are a sum of one term for each word, which no other word of the text moves.

A term may depend on all that no swap changes: the premise, the word's place, the text's length.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from bench.core.arrays import chunks
from bench.models.proofs.lattices import Lattice
from bench.models.proofs.window_sums import TOKEN_ROUNDING, Features, Table, WindowSum, ids_by_place
from bench.models.words import Words
from bench.threats.text.vocabulary import EncodedTarget

OPTIONS_AT_ONCE = 4096


@dataclass(frozen=True)
class LocalSum(WindowSum):
    """Each place takes its worst option, so the least sum is the exact worst case.

    The allowance for rounding covers only the sum. So outside training, a term has to be the
    float32 nearest to its true value, which means working it out in float64.
    """

    #: It does the work that all options of these examples share.
    read: Callable[[Words], Features]

    is_contextual: ClassVar[bool] = True

    def features_in(self, words: Words) -> Features:
        return self.read(words)

    def table(self, target: EncodedTarget, lattice: Lattice) -> Table:
        (layer,) = self.layers
        terms_of = self.read(Words.of([target.sentences], layer.bias.device))
        places, ids = self._edges(ids_by_place(target), lattice)
        parts = chunks(np.arange(len(ids)), OPTIONS_AT_ONCE)
        terms = torch.cat([terms_of(0 * part, places[part], ids[part]) for part in parts])
        greatest = terms.new_zeros(len(lattice.sizes), terms.shape[1]).scatter_reduce(
            0, self._sent(places)[:, None].expand_as(terms), terms.abs(), "amax"
        )
        sizes = greatest.sum(0)
        error = layer.error(sizes, TOKEN_ROUNDING * len(greatest) * sizes)
        return Table(terms @ layer.weight.T, layer.bias, error)
