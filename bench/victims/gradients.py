"""The gradient of a model's confidence by the weight of each option."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.core.arrays import Floats, Ints
from bench.core.devices import to_device
from bench.models.model import Model
from bench.models.scoring.scorer import Embed
from bench.models.words import Words, side_by_side
from bench.threats.target import Target
from bench.threats.text.tokens import Span, Tokens, space_before
from bench.threats.text.vocabulary import UNKNOWN, EncodedTarget, Vocabulary
from bench.victims.victim import Mixture


def log_odds_gradient(logits: Tensor, targets: Sequence[Target], inputs: Tensor) -> Tensor:
    """Of the odds against each goal. Unlike a loss, they have one however sure a model is."""
    classes, device = logits.shape[1], logits.device
    meets = to_device(np.array([t.goal.successes(classes, t.label) for t in targets]), device)
    offsets = np.array([t.goal.offsets(classes) for t in targets], dtype=np.float32)
    shifted = logits + to_device(offsets, device)
    against, towards = (shifted.masked_fill(m, -torch.inf).logsumexp(1) for m in (meets, ~meets))
    return torch.autograd.grad((against - towards).sum(), inputs)[0]


def felt_spans(target: Target, candidate: Ints) -> list[Span]:
    """Where in the rendered text each position's gradient is read.

    One with no word there, such as an insertion that is not made, borrows the nearest token's.
    """
    spans = target.spans_in(candidate)
    if target.is_token_by_token or not (tokens := Tokens(target.render(candidate))):
        return spans
    return [
        (start, end) if tokens.text[start:end].strip() else tokens[tokens.index_at(start)][:2]
        for start, end in spans
    ]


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


@torch.enable_grad()
def text_gradients(
    model: Model, embed: Embed, mixtures: Sequence[Mixture], vocabulary: Vocabulary
) -> list[Floats]:
    """Where an option is several ids: at the heaviest options."""
    limit, device = model.settings.max_tokens, model.device
    ids_of = cache(lambda text: vocabulary.encode(text, limit))
    points = heaviest_candidates(mixtures)
    examples, edges = [], []
    for target, candidate in points:
        text, spans = target.render(candidate), felt_spans(target, candidate)
        places = [(start - len(space_before(text, start)), end) for start, end in spans]
        cuts, cut_of = np.unique(places, return_inverse=True)
        parts = [ids_of(text[a:b]) for a, b in pairwise([0, *cuts.tolist(), len(text)])]
        ids = np.concatenate(parts)[: None if model.is_transformer() else limit]
        examples.append([*([] if target.premise is None else [ids_of(target.premise)]), ids])
        edges.append(np.cumsum(list(map(len, parts)))[cut_of].clip(max=len(ids)))
    words = Words.of(examples, device)
    vectors = embed(words.ids).detach().requires_grad_()
    by_id = log_odds_gradient(model.classify(vectors, words), [t for t, _ in points], vectors)
    sums = torch.nn.functional.pad(by_id[:, words.text_start :].cumsum(1), (0, 0, 1, 0))

    found = []
    for (target, _), own, before in zip(points, edges, sums, strict=True):
        starts, ends = to_device(own.reshape(-1, 2), device).T
        each = [ids_of(f" {one}").tolist() or [UNKNOWN] for one in chain(*target.options)]
        found.append(option_slopes(target, before[ends] - before[starts], each, embed))
    return by_mixture(found, mixtures)


@torch.no_grad()
def option_slopes(
    target: Target, gradients: Tensor, ids: Sequence[Sequence[int]], embed: Embed
) -> Floats:
    """To first order, as if all of a position's vectors moved to the mean of an option's `ids`."""
    # An empty bag has the vector 0, which stands for no word.
    bags = [
        own if one.strip() else () for own, one in zip(ids, chain(*target.options), strict=True)
    ]
    arrays = np.unique(np.fromiter(chain(*bags), np.int64), return_inverse=True)
    starts, position_of = np.cumsum([0, *map(len, bags[:-1])]), target.is_option.nonzero()[0]
    distinct, members, firsts, owners = (
        to_device(array, gradients.device) for array in (*arrays, starts, position_of)
    )
    means = embedding_bag(members, embed(distinct), firsts, mode="mean")
    slopes = np.zeros(target.is_option.shape)
    slopes[target.is_option] = (means * gradients[owners]).sum(1).cpu().numpy()
    return slopes


def heaviest_candidates(mixtures: Sequence[Mixture]) -> list[tuple[Target, Ints]]:
    return [(target, one.argmax(-1)) for target, weights in mixtures for one in weights]


def by_mixture(slopes: Iterable[Floats], mixtures: Sequence[Mixture]) -> list[Floats]:
    each = iter(slopes)
    return [np.stack([next(each) for _ in weights]) for _, weights in mixtures]
