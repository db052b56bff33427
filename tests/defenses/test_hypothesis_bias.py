from collections import Counter

import numpy as np
import pytest
import torch
from bench.defenses.hypothesis_bias import scale_gradient
from torch.nn.functional import cross_entropy

import bench
from bench.contracts.toy import batch_of, defended, fit
from harness import backpropagated

PAIRS = [("the film was fine", "a good plot"), ("so bad", "awful cast , poor"), ("quite", "is")]
LABELS = [0, 1, 2]


def gradients(module):
    return {name: p.grad for name, p in module.named_parameters() if p.grad is not None}


def times(factor, tensors):
    return {name: factor * tensor for name, tensor in tensors.items()}


def test_the_reversal_is_the_identity_with_exactly_minus_lambda_times_the_gradient():
    values = torch.randn(4, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    (plain,) = torch.autograd.grad(values.sin().sum(), values)
    reversed_values = scale_gradient(values, -0.4)
    assert torch.equal(reversed_values, values)
    assert torch.equal(torch.autograd.grad(reversed_values.sin().sum(), values)[0], -0.4 * plain)


def test_advcls_descends_the_adversary_s_loss_in_the_adversary_and_climbs_it_in_the_encoder():
    defense, task, guess = (
        defended("advcls", "infersent", True, 3, lambda_loss=0.5, lambda_enc=0.2) for _ in range(3)
    )
    backpropagated(defense, PAIRS, LABELS)
    batch = batch_of(defense, PAIRS, LABELS)
    cross_entropy(task.clean_logits(batch), batch.labels).backward()
    cross_entropy(guess.adversary(guess.encodings(batch)[1]), batch.labels).backward()
    expected = gradients(task)
    for name, gradient in gradients(guess).items():
        weight = 0.5 if name.startswith("adversary") else -0.5 * 0.2
        expected[name] = expected.get(name, 0) + weight * gradient
    assert any("hypothesis_encoder" in name for name in gradients(guess))
    torch.testing.assert_close(gradients(defense), expected)


def test_a_swapped_pair_trains_the_classifier_spares_the_premise_and_reverses_the_hypothesis():
    defense = defended("advdat", "infersent", True, 3, lambda_rand=1, lambda_enc=0.5)
    backpropagated(defense, PAIRS[:2], LABELS[:2])
    plain = defended("orig", "infersent", True, 3)
    backpropagated(plain, [(PAIRS[1][0], PAIRS[0][1]), (PAIRS[0][0], PAIRS[1][1])], LABELS[:2])
    for part, factor in {"classifier": 1, "premise_encoder": 0, "hypothesis_encoder": -0.5}.items():
        ours, theirs = (gradients(getattr(one.model, part)) for one in (defense, plain))
        assert all(gradient.any() for gradient in theirs.values())
        torch.testing.assert_close(ours, times(factor, theirs), rtol=0, atol=0)


def test_on_bow_a_swapped_premise_s_words_get_no_gradient():
    defense = defended("advdat", "bow", True, 3, lambda_rand=1)
    backpropagated(defense, PAIRS, LABELS)
    moved = defense.model.embedding.weight.grad.to_dense().any(1)
    words = {defense.vocabulary.words[index] for index in moved.nonzero()[:, 0]}
    assert words == {word for _, hypothesis in PAIRS for word in hypothesis.split()}


@pytest.mark.parametrize("model", ["bow", "infersent"])
@pytest.mark.parametrize(
    ("defense", "zeros"), [("advcls", "lambda_loss"), ("advdat", "lambda_rand")]
)
@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
@pytest.mark.slow
def test_with_the_lambdas_at_zero_it_trains_exactly_as_orig(
    model, defense, zeros, optimiser, tmp_path
):
    plain = defended("orig", model, True, dropout=0.3)
    other = defended(defense, model, True, dropout=0.3, lambda_enc=0, **{zeros: 0})
    for one, name in ((plain, "plain"), (other, "other")):
        fit(one, tmp_path / name, pairs=True, optimiser=optimiser, clip_norm=0.1)
    torch.testing.assert_close(other.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("spare", [False, True])
@pytest.mark.slow
def test_premises_are_swapped_at_the_set_rate_for_any_other_of_the_whole_split(spare):
    defense = defended("advdat", "bow", True, 3, lambda_rand=0.4, spare_neutral=spare)
    split = bench.Split(["a", "so", "is", "was"], [0, 2, 1, 1], ["film", "plot", "cast", "the"])
    batch, seen, encodings = defense.batches(split, 2).batch(np.arange(2)), [], defense.encodings
    defense.encodings = lambda swapped: seen.extend(swapped.examples) or encodings(swapped)
    rng = np.random.default_rng(0)
    for _ in range(1000):
        next(defense.losses(batch, None, rng))
    shares = {pair: count / 1000 for pair, count in Counter(seen).items()}
    expected = {(p, "a"): 0.6 if p == "film" else 0.4 / 3 for p in split.premises}
    neutral = {(p, "so"): 0.6 if p == "plot" else 0.4 / 3 for p in split.premises}
    assert shares == pytest.approx(expected | ({("plot", "so"): 1} if spare else neutral), abs=0.05)
