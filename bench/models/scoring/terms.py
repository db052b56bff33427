"""Models that add up a term for each word. Candidates share the term of a word at a place."""

import numpy as np
from torch import Tensor

from bench.models.proofs.local_sums import LocalSum
from bench.models.scoring.scorer import Edited, Scorer
from bench.models.words import Words


class TermScorer(Scorer):
    def __init__(self, model: LocalSum) -> None:
        self.model = model

    def logits(self, edited: Edited) -> Tensor:
        originals, texts = edited.originals, edited.texts()
        shape = (*originals.shape, int(texts.max()) + 1)
        each = edited.target_of[:, None], np.arange(texts.shape[1]), texts
        distinct, term_of = np.unique(np.ravel_multi_index(each, shape), return_inverse=True)
        rows, places, ids = np.unravel_index(distinct, shape)
        words = Words.of([target.sentences for target in edited.targets], edited.device)
        terms = self.model.read(words)(rows, places, ids[:, None].copy())
        (layer,) = self.model.layers
        sums = terms[edited.tensor(term_of.reshape(texts.shape))].sum(1)
        return sums @ layer.weight.T + layer.bias
