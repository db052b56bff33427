"""The losses of `eibc`, `ascc` and `freelb`, each computed again from its paper, word by word."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from bench.contracts.toy import START, batch_of, defended
from harness import backpropagated

TEXTS, LABELS = ["a good film , good", "the plot was so bad"], [1, 0]


def vector(defense, word):
    return defense.model.embed(torch.tensor([word]))[0]


def assert_same_gradients(ours, theirs):
    for found, true in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(
            found.grad.to_dense(), true.grad.to_dense(), atol=2e-4, rtol=1e-3
        )


def test_eibc_adds_the_vectors_loss_to_ibp_s_and_only_that_moves_the_vectors():
    settings = {"width": 8, "hidden": 0, "kappa": 1.0}
    ours, theirs = (defended("eibc", "cnn", distance=14.0, **settings) for _ in "ab")
    ibp, progress = defended("ibp", "cnn", **settings), START._replace(share=0.5)
    tokens = batch_of(theirs, TEXTS, LABELS).words.host_ids.flatten().tolist()
    words, size = sorted({*tokens}), len(theirs.vocabulary)
    strangers = np.random.default_rng(0).integers(1, size, (len(words), 8)).tolist()
    terms, distances = [], []
    for word in tokens:
        own, near = vector(theirs, word), [word, *theirs.vocabulary.substitutes[word]]
        spread = torch.stack([(vector(theirs, one) - own).abs() for one in near]).amax(0).sum()
        far = [(vector(theirs, one) - own).abs().sum() for one in strangers[words.index(word)]]
        terms.append(spread - sum(one.clamp(max=14) for one in far) / 8 + 14)
        distances += far
    assert min(distances) < 14 < max(distances)
    (expected := sum(terms) / len(terms)).backward()
    assert backpropagated(ours, TEXTS, LABELS, progress) == pytest.approx(
        [*backpropagated(ibp, TEXTS, LABELS, progress), expected.item()], abs=1e-5
    )
    assert_same_gradients(ours.model.embedding, theirs.model.embedding)


def test_ascc_s_loss_is_that_of_torch_s_own_adam_on_each_word_s_mixture():
    # Gentle steps: at the usual rate, rounding in a first gradient of nearly 0 picks the vertex.
    settings = {"steps": 4, "rate": 0.5, "sparsity": 0.01}
    ours, theirs = (defended("ascc", "cnn", **settings) for _ in "ab")
    batch, model = batch_of(theirs, TEXTS, LABELS), theirs.model
    hulls = [[w, *theirs.vocabulary.substitutes[w]] for w in batch.words.host_ids.flatten()]
    etas = [torch.zeros(len(hull), requires_grad=True) for hull in hulls]

    def divergence():
        each = zip(hulls, etas, strict=True)
        points = torch.stack([eta.softmax(0) @ model.embed(torch.tensor(h)) for h, eta in each])
        p = theirs.clean_logits(batch).softmax(1)
        q = model.classify(points.view(2, 5, -1), batch.words).softmax(1)
        return (p * (p / q).log()).sum(1).mean()

    adam = torch.optim.Adam(etas, lr=0.5, maximize=True)
    for _ in range(4):
        entropy = sum(torch.distributions.Categorical(logits=eta).entropy() for eta in etas) / 10
        adam.zero_grad()
        (divergence() - 0.01 * entropy).backward(inputs=etas)
        adam.step()
    clean = cross_entropy(theirs.clean_logits(batch), batch.labels)
    (expected := clean + 4 * divergence()).backward()
    assert expected - clean > 1e-3
    assert backpropagated(ours, TEXTS, LABELS) == pytest.approx([expected.item()], abs=1e-5)
    assert_same_gradients(ours, theirs)


def test_ascc_s_entropy_term_drives_each_mixture_to_one_word():
    defense = defended("ascc", "bow")
    batch = batch_of(defense, ["good"], [1])
    each = batch_of(defense, ["good", "fine", "decent"], [1] * 3)
    gaps = (defense.clean_logits(each) - defense.worst_logits(batch.words)).abs().amax(1)
    assert gaps.min() < 1e-4


def test_freelb_averages_the_gradients_along_its_climb():
    ours, theirs = (defended("freelb", "lstm", steps=3, step_size=0.5) for _ in "ab")
    texts = ["a good film", "the plot was so bad"]
    torch.manual_seed(0)
    found = backpropagated(ours, texts, LABELS)
    torch.manual_seed(0)
    noise, expected = 2 * torch.rand(2, 5, 12) - 1, np.zeros(3)
    for row, (text, label) in enumerate(zip(texts, LABELS, strict=True)):
        alone, shift = batch_of(theirs, [text], [label]), noise[[row], : len(text.split())]
        shift = 0.05 * shift / shift.norm()
        for step in range(3):
            shift = shift.detach().requires_grad_()
            logits = theirs.model.classify(theirs.model.embed(alone.words.ids) + shift, alone.words)
            (loss := cross_entropy(logits, alone.labels) / 3 / 2).backward()
            expected[step] += loss.item()
            shift = shift + 0.5 * shift.grad / shift.grad.norm()
    assert expected[0] < expected[1] < expected[2]
    assert found == pytest.approx(expected, abs=1e-5)
    assert_same_gradients(ours, theirs)
