import numpy as np
import pytest
import torch

import bench
from bench.contracts.toy import TABLE
from bench.data import toy_nli
from bench.runner import training
from bench.training.head import Encodings, Head

QUICK = {"hypothesis-only.hidden": 32, "train.epochs": 1}


@pytest.fixture
def toy(random_vectors, monkeypatch):
    monkeypatch.setattr(toy_nli, "SIZES", (1500, 300, 1500))
    monkeypatch.setattr("bench.training.head.LEAST_STEPS", 100)

    def run(settings=(), **flags):
        flags = {"model": "infersent", "attack": "hypothesis-only", "synonyms": TABLE} | flags
        return bench.run(dataset="toy-nli", device="cpu", set=QUICK | dict(settings), **flags)

    return run


def figures(record):
    return {name.removesuffix("_accuracy"): m.value for name, m in record.metrics.items()}


@pytest.mark.parametrize("strength", [0, 0.4, 0.9])
@pytest.mark.slow
def test_the_probe_finds_the_planted_words_at_the_accuracy_that_they_imply(toy, strength):
    (record,) = toy({"toy-nli.strength": strength, "train.epochs": 3})
    implied, found = strength + (1 - strength) / 3, figures(record)
    assert found["probe"] == pytest.approx(implied, abs=0.05)
    assert found["hypothesis_only"] == pytest.approx(implied, abs=0.05)
    assert found["random_encoder"] < implied + 0.05
    assert found["majority"] == 1 / 3
    assert record.counts is None
    assert "robust" not in found
    assert "synthetic" in record.warnings[0]
    for label, planted in zip(toy_nli.LABELS, toy_nli.GIVE_AWAYS, strict=True):
        words = [word for word in record.indicators if word.label == label][:2]
        assert {word.word for word in words} == (set(planted) if strength else set())
        assert [w.label_share for w in words] == pytest.approx([implied] * len(words), abs=0.08)


def test_the_hard_split_is_where_the_planted_word_misleads():
    data = toy_nli.ToyNli(toy_nli.ToyNli.Settings(strength=0.4))
    splits, hard = data.load(), data.load_hard()
    assert len(hard) / len(splits.test) == pytest.approx(0.6 * 2 / 3, abs=0.03)
    assert not set(splits.train.examples) & set(splits.test.examples)


@pytest.mark.slow
def test_baselines_are_trained_once_for_all_defenses_and_runs(toy, monkeypatch):
    calls, train, fitted = [], training.train, Head.fitted
    monkeypatch.setattr(training, "train", lambda *a: calls.append("model") or train(*a))
    monkeypatch.setattr(Head, "fitted", lambda *a: calls.append("probe") or fitted(*a))
    advcls, advdat, orig = toy(defense="advcls,advdat,orig")
    # Each defense, and one hypothesis-only model and one random encoder.
    assert sorted(calls) == ["model"] * 4 + ["probe"] * 4
    assert [r.id for r in toy(defense="advdat")] == [advdat.id]
    assert len(calls) == 8
    assert ["adversary" in figures(r) for r in (advcls, advdat, orig)] == [True, False, False]
    assert orig.indicators
    assert [w.undefended_share for w in advdat.indicators] == [
        word.predicted_share for word in orig.indicators
    ]


@pytest.mark.parametrize("defense", ["adv", "ran", "ibp", "dne"])
@pytest.mark.slow
def test_it_probes_the_encoder_of_every_defense(toy, defense):
    settings = {"toy-nli.strength": 1, "hypothesis-only.baselines": False, "bow.pair_hidden": 99}
    (record,) = toy(settings, model="bow", defense=defense, synonyms={"really": ["truly"]})
    assert figures(record)["probe"] > 0.9
    assert "random_encoder" not in figures(record)


def test_a_model_without_a_separate_encoder_gets_the_premise_tests_only(toy):
    (record,) = toy(model="decomatt")
    assert set(figures(record)) == {
        *("clean", "test", "validation", "hard", "majority", "blanked_premise", "shuffled_premise")
    }


@pytest.mark.slow
def test_a_run_on_validation_shows_no_test_figure(toy):
    (record,) = toy({"hypothesis-only.baselines": False}, split="validation")
    assert not {"test", "hard"} & set(figures(record))
    (record,) = toy({"hypothesis-only.baselines": False}, split="hard")
    assert {"test", "hard"} & set(figures(record)) == {"hard"}


def test_a_user_s_model_loses_what_it_took_from_the_premise():
    # The hypothesis gives half of the labels away; the other half need their own premise.
    pairs = [(f"p{n}", f"p{n} ?" if n % 2 else "never") for n in range(40)]

    def predict(batch):
        return [[0.0, 1.0] if text == f"{premise} ?" else [1.0, 0.0] for premise, text in batch]

    record = bench.evaluate(predict, pairs, [0, 1] * 20, attack="hypothesis-only")
    halves = dict.fromkeys(("majority", "blanked_premise", "shuffled_premise"), 0.5)
    assert figures(record) == {"clean": 1, "test": 1, **halves}
    never = record.indicators[0]
    assert (never.word, never.count, never.label_share, never.predicted_share) == (
        "never",
        20,
        1,
        1,
    )


def test_a_model_that_fails_without_a_premise_gives_no_figure():
    def predict(batch):
        return [[0.0, 1 / len(premise)] for premise, _ in batch]

    with pytest.raises(bench.BenchError, match=r"index \d: ZeroDivisionError"):
        bench.evaluate(predict, [("a", "b")] * 4, [0, 1] * 2, attack="hypothesis-only")


def test_single_texts_are_an_error_that_says_why(cli):
    result = cli("run", "--dataset", "mr", "--attack", "hypothesis-only")
    assert result.status == 2
    assert "needs a premise and a hypothesis, and mr has single texts" in result.err
    with pytest.raises(bench.InputError, match="has single texts"):
        bench.evaluate(lambda texts: [[0, 1]] * len(texts), ["a"], [1], attack="hypothesis-only")


@pytest.mark.slow
def test_the_probe_reads_a_feature_that_is_tiny_and_not_linear():
    rng = np.random.default_rng(0)

    def split():
        signs = rng.integers(2, size=(512, 2))
        table = np.hstack([0.5 + 1e-5 * signs, np.ones((512, 1))]).astype(np.float32)
        return Encodings(table, np.arange(512), signs[:, 0] ^ signs[:, 1])

    head, test = Head.fitted((split(), split()), 2, 16, 1, 0, torch.device("cpu")), split()
    assert (head.predict(test) == test.classes).all()


@pytest.mark.slow
def test_show_lays_out_the_words_of_a_label_for_several_models(toy, cli):
    orig, advdat = toy(defense="orig,advdat")
    result = cli("show", f"{orig.id},{advdat.id}", "--label", "Neutral")
    word = next(word for word in advdat.indicators if word.label == "neutral")
    fall = 100 * (word.undefended_share - word.predicted_share) / word.undefended_share
    shares = (word.label_share, word.undefended_share, word.predicted_share)
    expected = [word.word, str(word.count), *(f"{share:.2f}" for share in shares), f"{fall:.1f}"]
    assert expected in [line.split() for line in result.out.splitlines()]
    assert "for entailment" not in result.out
    assert "for entailment" in cli("show", advdat.id).out
    assert "Did you mean 'neutral'" in cli("show", orig.id, "--label", "neutrl").err
