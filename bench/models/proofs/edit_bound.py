"""The worst case of a whole batch under edits by anything, with its gradient."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from bench.core.arrays import Flags
from bench.core.devices import to_device
from bench.core.errors import DoesNotApply
from bench.models.proofs.word_sums import EDITS_TRIED, WordWeights
from bench.models.shared_weights import rows_of
from bench.models.words import Words


class EditBound:
    """An edit takes away the best word left, if any helps, and adds the worst that could exist.

    It leaves out the tokens that edits move in or out of the model's view, and so is no proof.
    """

    def __init__(self, weights: WordWeights | None, edits: int | None) -> None:
        """`weights` are as `Model.word_weights` gives them."""
        if weights is None or weights.bound is None:
            raise DoesNotApply(
                "Training against edits by anything needs --model linear, with linear.bounded, and "
                "without linear.ends and linear.neighbours. To attack another model under any, "
                "train it on a table, as with --train-synonyms wordnet."
            )
        if edits is None or edits > EDITS_TRIED[-1]:
            raise DoesNotApply(
                "Training against edits by anything needs their number. Give minimax.swaps from 1 "
                f"to {EDITS_TRIED[-1]}."
            )
        self.edits = edits

    def margins(
        self, weights: WordWeights, words: Words, labels: Tensor, dropped: Flags | None = None
    ) -> Tensor:
        """The true class's least leads, (batch, classes, edits + 1). No `dropped` token counts."""
        table, bias, _, bound = weights
        assert bound is not None
        kept = words.mask if dropped is None else words.mask & ~to_device(dropped, table.device)
        leads = (bias[labels, None] - bias)[..., None]
        for sentence, columns in enumerate(words.sentences):
            terms = rows_of(table[:, sentence], words.ids[:, columns]).transpose(1, 2)
            own = terms.gather(1, labels[:, None, None].expand(-1, 1, terms.shape[2]))
            terms = (own - terms) * kept[:, None, columns]
            leads = leads + terms.sum(2, keepdim=True)
        # The last sentence is the one that is edited. An edit that takes a zero is an insertion.
        best = pad(terms, (0, self.edits)).topk(self.edits).values
        is_rival = labels[:, None] != torch.arange(len(bias), device=labels.device)
        return leads - pad((best + bound * is_rival[..., None]).cumsum(2), (1, 0))
