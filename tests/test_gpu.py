"""Every model, defense and attack on a GPU, against the CPU. Nothing is downloaded.

`make test-gpu` runs these, and fails without a GPU. `make test` runs a few with the CPU on both
sides, so that the tests themselves are known to work.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from bench.contracts.toy import (
    ATTACKS,
    LEARNING,
    START,
    TABLE,
    defended,
    fit,
    plain_scores,
    random_queries,
    review_splits,
    reviews,
)
from bench.core.devices import choose_device, full_precision
from bench.training.learner import Passes
from bench.training.optimiser import Optimiser
from bench.training.settings import TrainSettings
from bench.victims.adapters.hub import HubVictim
from bench.victims.shortcuts import WithShortcuts
from bench.victims.transformer import TRIAL_TEXTS
from checkpoints import save_classifier
from harness import evaluator_of, run_attack

ASKED = os.environ.get("BENCH_TEST_DEVICE")
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not ASKED, reason="run by `make test-gpu`")]
each_cell = pytest.mark.parametrize(
    ("name", "model", "defense", "pairs"),
    [
        ("cpu", "cnn", "dne", False),
        ("cpu", "bow", "ibp", True),
        *(pytest.param(ASKED, *cell, marks=ON_GPU) for cell in LEARNING),
    ],
)


@pytest.fixture
def both(name, model, defense, pairs):
    """The same weights on the CPU and on the device."""
    here = defended(defense, model, pairs)
    return here, defended(defense, model, pairs).to(choose_device(name))


def backpropagate(module, feed):
    progress, rng = START._replace(share=0.5), np.random.default_rng(0)
    return Passes(module, TrainSettings()).backpropagate(feed, np.arange(8), progress, rng)


@each_cell
def test_a_training_step_agrees(both, pairs):
    results = []
    for module in both:
        with full_precision():
            loss = backpropagate(module, module.batches(review_splits(pairs)[0], 8))
        Optimiser(module, TrainSettings(optimiser="sgd")).step(0.1)
        results.append({"loss": loss, **module.state_dict()})
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3, check_device=False)


@each_cell
def test_a_step_does_not_wait_for_the_device(both, model, pairs):
    module = both[1].train()
    if module.device.type != "cuda" or model == "bert":
        pytest.skip("only CUDA reports waits, and transformers' own code has some")
    feed, optimiser = module.batches(review_splits(pairs)[0], 8), Optimiser(module, TrainSettings())
    before = parameters_to_vector(module.parameters())
    try:
        for mode in ("default", "error"):  # The first step sets up the libraries.
            torch.cuda.set_sync_debug_mode(mode)
            backpropagate(module, feed)
            optimiser.step(0.01)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(parameters_to_vector(module.parameters()), before)


@each_cell
def test_scores_and_draws_agree(both, model, pairs):
    examples = [("the film was fine", "a good film , so bad"), ("", "awful plot " * 9)]
    queries = random_queries(examples, pairs, np.random.default_rng(0), blanks=model != "bert")
    here, there = (module.victim() for module in both)
    for ours, theirs in ((here, there), (here.stand_in(), there.stand_in())):
        expected = plain_scores(ours, queries)
        np.testing.assert_allclose(plain_scores(theirs, queries), expected, atol=1e-4)
        np.testing.assert_allclose(theirs.score(queries), expected, atol=1e-4)


@each_cell
@pytest.mark.slow
def test_after_training_there_every_attack_reaches_the_cpu_s_verdicts(both, pairs, tmp_path):
    here, there = both
    fit(there, tmp_path / "state", pairs)
    here.load_state_dict(there.state_dict())
    split = review_splits(pairs)[1].take(range(10))
    evaluators = [
        replace(evaluator_of(m.victim(), [], TABLE), split=split, device=m.device) for m in both
    ]
    for attack in ATTACKS:
        ours, theirs = (
            [o.status for o in run_attack(evaluator, attack)] for evaluator in evaluators
        )
        assert "error" not in theirs
        # Rounding may turn one search at a near-tie.
        assert sum(a != b for a, b in zip(ours, theirs, strict=True)) <= 1


@pytest.mark.parametrize("name", ["cpu", pytest.param(ASKED, marks=ON_GPU)])
def test_searches_in_bfloat16_reach_the_verdicts_of_float32(name, tmp_path, monkeypatch):
    victim = HubVictim(save_classifier(tmp_path / "m"), choose_device(name))
    texts, seeds = [text for text, _ in reviews(24)], np.zeros(24, int)
    # The boundary goes into the midst of its scores, where rounding matters most.
    victim.network.classifier.bias[1] -= np.median(np.diff(victim.predict(texts, seeds)))
    exact, errors, verdicts = victim.predict(texts, seeds), [], []
    for precision in ("bfloat16", "float32"):
        monkeypatch.setenv("BENCH_PRECISION", precision)
        scores = WithShortcuts(victim, TRIAL_TEXTS[1]).predict(texts, seeds)
        errors.append(np.abs(scores - exact).max())
        outcomes = run_attack(evaluator_of(victim, texts, TABLE), "frugal")
        assert not any(outcome.refused for outcome in outcomes)
        verdicts.append([outcome.status for outcome in outcomes])
    assert errors[1] < 1e-5 < errors[0] < 0.05
    assert set(verdicts[1]) == {"wrong", "fooled", "held"}
    # Rounding may turn one search at a near-tie.
    assert sum(a != b for a, b in zip(*verdicts, strict=True)) <= 1
