"""The gradient of a model's confidence by the weight of each option."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.core.arrays import Floats
from bench.core.devices import to_device
from bench.models.model import Model
from bench.models.scoring.edited import Embed
from bench.models.words import Words, side_by_side
from bench.text.vocabulary import EncodedTarget
from bench.threats.target import Target
from bench.victims.victim import Mixture


def log_odds_gradient(logits: Tensor, targets: Sequence[Target], inputs: Tensor) -> Tensor:
    """Of the odds against each goal. Unlike a loss, they have one however sure a model is."""
    classes, device = logits.shape[1], logits.device
    meets = to_device(np.array([t.goal.successes(classes, t.label) for t in targets]), device)
    offsets = np.array([t.goal.offsets(classes) for t in targets], dtype=np.float32)
    shifted = logits + to_device(offsets, device)
    against, towards = (shifted.masked_fill(m, -torch.inf).logsumexp(1) for m in (meets, ~meets))
    return torch.autograd.grad((against - towards).sum(), inputs)[0]


@torch.enable_grad()
def option_gradients(
    model: Model,
    embed: Embed,
    mixtures: Sequence[Mixture],
    targets: Sequence[EncodedTarget],
) -> list[Floats]:
    counts = [len(mixture.weights) for mixture in mixtures]
    originals, start = side_by_side([target.sentences for target in targets])
    ids, first, parts, masks = originals.repeat(counts, axis=0), 0, [], []
    for (target, weights), (_, places, options, _) in zip(mixtures, targets, strict=True):
        # A word of several pieces has no mixture, so the rest of it comes from the heaviest option.
        ids[first : first + len(weights), start + places] = options[
            np.arange(len(places)), weights.argmax(-1)
        ]
        masks.append(np.broadcast_to(target.is_option, weights.shape))
        rows, positions, choices = at = masks[-1].nonzero()
        tokens = (first + rows) * ids.shape[1] + start + places[positions]
        parts.append((tokens, options[positions, choices], weights[at].astype(np.float32)))
        first += len(weights)
    tokens, members, shares = map(np.concatenate, zip(*parts, strict=True))
    distinct, member_of = np.unique(members, return_inverse=True)
    mixed, offsets = np.unique(tokens, return_index=True)

    def sent(array: np.ndarray) -> Tensor:
        return to_device(array, model.device)

    words, leaf = Words.from_host(ids, start, model.device), sent(shares).requires_grad_()
    with torch.no_grad():
        corners, vectors = embed(sent(distinct)), embed(words.ids)
    points = embedding_bag(
        sent(member_of), corners, sent(offsets), mode="sum", per_sample_weights=leaf
    )
    inputs = vectors.flatten(0, 1).index_copy(0, sent(mixed), points).view_as(vectors)
    attacked = [target for target, weights in mixtures for _ in weights]
    flat = log_odds_gradient(model.classify(inputs, words), attacked, leaf).cpu().numpy()

    gradients: list[Floats] = [np.zeros(mask.shape) for mask in masks]
    ends = np.cumsum([len(part[0]) for part in parts])
    for gradient, mask, values in zip(gradients, masks, np.split(flat, ends[:-1]), strict=True):
        gradient[mask] = values
    return gradients
