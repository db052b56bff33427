"""The contract of every registered model and defense, in every cell that their traits allow.

That of attacks is `test_attacks.py`.
"""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts.toy import (
    ATTACKS,
    LEARNING,
    PREDICTING,
    SENTENCES,
    START,
    batch_of,
    defended,
    fit,
    offline,
    once_each,
    paired,
    plain_scores,
    random_queries,
    review_splits,
)
from bench.core import registry

TRAINING, PREDICTION, SOME_TRAINING, SOME_PREDICTION = (
    pytest.mark.parametrize(("model", "defense", "pairs"), cells)
    for cells in (LEARNING, PREDICTING, once_each(LEARNING), once_each(PREDICTING))
)
TEXTS = ["good", "", "a great film , so so decent", "unheard of", "the plot was bad " * 30]


@PREDICTION
def test_a_prediction_depends_on_its_example_and_not_on_its_batch(model, defense, pairs):
    victim = defended(defense, model, pairs, classes=3).victim()
    examples, seeds = paired(TEXTS, pairs), np.arange(len(TEXTS))
    alone = [victim.predict([one], seeds[[row]])[0] for row, one in enumerate(examples)]
    together = victim.predict(examples, seeds)
    np.testing.assert_allclose(together, alone, atol=1e-4)
    np.testing.assert_allclose(np.exp(together).sum(1), 1, atol=1e-5)
    assert (together[0] != together[2]).any()
    assert victim.deterministic == (together == victim.predict(examples, seeds + 9)).all()


@cache
def victims(model, defense, pairs):
    real = defended(defense, model, pairs, classes=3).victim()
    return real, real.stand_in()


@PREDICTION
@settings(max_examples=5)
@given(
    examples=st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=3), seed=st.integers(0)
)
def test_scoring_choices_equals_predicting_their_texts(model, defense, pairs, examples, seed):
    reads_words = model != "bert" and (model, defense, pairs) in LEARNING
    queries = random_queries(examples, pairs, np.random.default_rng(seed), blanks=reads_words)
    real, stand_in = victims(model, defense, pairs)
    assert stand_in.deterministic
    for victim in {real, stand_in}:
        np.testing.assert_allclose(victim.score(queries), plain_scores(victim, queries), atol=1e-4)


def telling_throughout(split):
    """A vote learns what most copies show. So most words tell the label, and no table has them."""
    clues = ("cast was", "is quite")
    each = zip(split.texts, split.classes, strict=True)
    texts = [" ".join([*text.split()[:2], *[clues[own]] * 2]) for text, own in each]
    return bench.Split(texts, split.classes, split.premises)


@pytest.mark.slow
@SOME_TRAINING
def test_it_learns(model, defense, pairs, tmp_path):
    trained, splits = defended(defense, model, pairs), review_splits(pairs)
    if isinstance(trained, bench.Smoothing):
        splits = list(map(telling_throughout, splits))
    if "hypothesis" in trained.needs:  # It removes what the hypothesis alone tells of the label.
        splits = [bench.Split(split.premises, split.classes, split.texts) for split in splits]
    epochs = 24 if {"bounds", "windows"} & trained.needs else 18 if pairs else 12
    rate = 0.1 if model == "linear" else 0.01  # One weight a word needs long steps.
    if (model, defense) == ("bert", "ascc"):  # It first settles on one answer for all texts.
        epochs, rate = 24, 0.005
    fit(trained, tmp_path / "state", splits=splits, epochs=epochs, learning_rate=rate)
    for split in splits:
        scores = trained.victim().stand_in().predict(split.examples, np.zeros(len(split), int))
        assert (scores.argmax(1) == split.classes).mean() >= 0.85


@TRAINING
def test_no_tensor_is_made_without_a_device(model, defense, pairs):
    """With `meta` as the default, a tensor that ignores the model's device has no data."""
    module, rng = defended(defense, model, pairs, dropout=0.3), np.random.default_rng(0)
    batch = batch_of(module, paired(["a good film", "bad"], pairs), [1, 0])
    with torch.device("meta"):
        for loss in module.train().losses(batch, START._replace(share=0.5), rng):
            loss.backward()
            assert np.isfinite(loss.item())
        assert len(module.eval().validate(batch, rng).tolist()) == 2
        for victim in (module.victim(), module.victim().stand_in()):
            assert np.isfinite(victim.predict(batch.examples, np.arange(2))).all()


@pytest.mark.slow
@SOME_PREDICTION
def test_it_runs_under_every_attack_and_loads_again(model, defense, pairs, small, monkeypatch):
    class Toy(bench.Dataset):
        needs = frozenset({"pairs" if pairs else "texts"})

        def load(self):
            return bench.Data(["neg", "pos"], *review_splits(pairs))

    names, load = registry.names, registry.load
    monkeypatch.setattr(registry, "names", lambda k: ["toy"] if k == "dataset" else names(k))
    monkeypatch.setattr(registry, "load", lambda k, *a: Toy if k == "dataset" else load(k, *a))
    settings = small["set"] | {"train.epochs": 2} | offline(model, *ATTACKS)
    flags = {"dataset": "toy", "model": model, "defense": defense, "set": settings}
    offers = registry.load("model", model, bench.Model).offers - {"texts" if pairs else "pairs"}
    fitting = [one for one in ATTACKS if registry.load("attack", one, bench.Attack).needs <= offers]
    records = bench.run(**small | flags, attack=fitting, examples=4)
    assert [record.attack.name for record in records] == fitting
    assert not any(record.counts.error for record in records)

    outcomes = records[0].outcomes
    examples = [(o.premise, o.text) if pairs else o.text for o in outcomes]
    loaded = bench.load(records[0].id, device="cpu")
    scores = loaded.predict(examples)
    assert scores.shape == (4, 2)
    if not records[0].model.randomised:
        predictions = [loaded.labels[best] for best in scores.argmax(1)]
        assert predictions == [outcome.prediction for outcome in outcomes]
