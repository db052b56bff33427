"""The losses of `eibc`, `ascc` and `freelb`, each computed again from its paper, word by word."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical
from torch.nn.functional import cross_entropy, pad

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


def ascc_by_its_authors(defense, texts, starts, steps, rate, sparsity):
    """The mean divergence at the worst mixtures, with torch's Adam and a batch of 64 by 400."""
    batch, model = batch_of(defense, texts, LABELS), defense.model
    hulls = [[w, *defense.vocabulary.substitutes[w]] for w in batch.words.host_ids.flatten()]
    etas = [one.clone().requires_grad_() for one in starts.split([*map(len, hulls)])]

    def divergences():
        each = zip(hulls, etas, strict=True)
        points = torch.stack([eta.softmax(0) @ model.embed(torch.tensor(h)) for h, eta in each])
        p = defense.clean_logits(batch).softmax(1)
        q = model.classify(points.view(2, 5, -1), batch.words).softmax(1)
        return (p * (p / q).log()).sum(1)

    adam = torch.optim.Adam(etas, lr=rate, weight_decay=2e-5)
    for _ in range(steps):
        entropies = torch.stack([Categorical(logits=eta).entropy() for eta in etas])
        padded = pad(entropies.view(2, 5), (0, 400 - 5, 0, 64 - 2))
        adam.zero_grad()
        (sparsity * padded.mean() - divergences().sum()).backward(inputs=etas)
        adam.step()
    return divergences().mean()


def test_ascc_s_loss_is_that_of_torch_s_own_adam_on_each_word_s_mixture():
    # Gentle steps: at the usual rate, the weights saturate and hide what the gradients were.
    settings = {"steps": 6, "rate": 0.5, "sparsity": 15}
    ours, theirs = (defended("ascc", "cnn", **settings) for _ in "ab")
    batch = batch_of(theirs, TEXTS, LABELS)
    torch.manual_seed(0)
    starts = 0.01 * torch.randn_like(theirs.hulls.around(batch.words).zeros())
    drift = ascc_by_its_authors(theirs, TEXTS, starts, **settings)
    (expected := cross_entropy(theirs.clean_logits(batch), batch.labels) + 4 * drift).backward()
    assert 4 * drift > 1e-3
    torch.manual_seed(0)
    assert backpropagated(ours, TEXTS, LABELS) == pytest.approx([expected.item()], abs=1e-5)
    assert_same_gradients(ours, theirs)


def test_ascc_s_worst_mixture_of_a_text_does_not_depend_on_its_batch(monkeypatch):
    # The first text's words start alike, however many follow them.
    monkeypatch.setattr(torch, "randn_like", lambda flat: torch.arange(len(flat)).sin())
    defense, found = defended("ascc", "cnn", rate=0.5), []
    for texts in (TEXTS[:1], [TEXTS[0], *["the plot was so bad , " * 6] * 7]):
        found.append(defense.worst_logits(batch_of(defense, texts, [1] * len(texts)).words)[0])
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_ascc_s_entropy_term_drives_each_mixture_to_one_word():
    defense = defended("ascc", "bow", sparsity=25_600)  # A weight of 1 for each word.
    batch = batch_of(defense, ["good"], [1])
    each = batch_of(defense, ["good", "fine", "decent"], [1] * 3)
    torch.manual_seed(0)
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
        shift = 0.05 * shift / shift.numel() ** 0.5
        assert shift.norm() == pytest.approx(0.05 / 3**0.5, rel=0.2)
        for step in range(3):
            shift = shift.detach().requires_grad_()
            logits = theirs.model.classify(theirs.model.embed(alone.words.ids) + shift, alone.words)
            (loss := cross_entropy(logits, alone.labels) / 3 / 2).backward()
            expected[step] += loss.item()
            shift = shift + 0.5 * shift.grad / shift.grad.norm()
    assert expected[0] < expected[1] < expected[2]
    assert found == pytest.approx(expected, abs=1e-5)
    assert_same_gradients(ours, theirs)
