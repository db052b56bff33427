"""The bound that `minimax` trains on, against brute force on the real texts."""

import itertools
import shutil

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import bench
from bench.contracts.toy import TABLE, batch_of, defended, paired
from harness import backpropagated

TEXTS, LABELS = (
    ["a good film", "bad plot , so fine", "the cast", "", "great great"],
    [1, 0, 2, 1, 0],
)
WORDS_ALONE = {"neighbours": False}


def candidates(text, swaps=None):
    words = text.split()
    every = itertools.product(*([word, *TABLE.get(word, ())] for word in words))
    return [" ".join(c) for c in every if sum(map(str.__ne__, c, words)) <= (swaps or len(c))]


def least_leads(defense, examples, swaps=None):
    """(examples, classes), with its gradient."""
    rows = []
    for example, label in zip(examples, LABELS, strict=True):
        *premise, text = [example] if isinstance(example, str) else example
        each = [(*premise, one) if premise else one for one in candidates(text, swaps)]
        logits = defense.clean_logits(batch_of(defense, each, [label] * len(each)))
        rows.append((logits[:, [label]] - logits).amin(0))
    return torch.stack(rows)


def bound(defense, examples):
    return defense.margins(batch_of(defense, examples, LABELS), np.random.default_rng(0), drop=0)


@pytest.mark.parametrize("swaps", [None, 1])
@pytest.mark.parametrize("pairs", [False, True])
def test_on_single_words_the_loss_and_its_gradient_are_those_of_the_true_worst_case(pairs, swaps):
    ours, theirs = (
        defended("minimax", "linear", pairs, 3, own=WORDS_ALONE, swaps=swaps).train() for _ in "ab"
    )
    examples = paired(TEXTS, pairs)
    expected = cross_entropy(-least_leads(theirs, examples, swaps), torch.tensor(LABELS))
    expected.backward()
    assert sum(backpropagated(ours, examples, LABELS)) == pytest.approx(expected.item(), abs=1e-5)
    for found, true in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(found.grad, true.grad, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("swaps", [None, 1])
@pytest.mark.parametrize(
    ("model", "pairs"),
    [("linear", False), ("linear", True), ("bow", False), ("bow", True), ("cnn", False)],
)
def test_the_bound_is_never_above_the_truth_and_equals_it_without_a_swap(model, pairs, swaps):
    defense, examples = defended("minimax", model, pairs, 3, swaps=swaps), paired(TEXTS, pairs)
    found, true = bound(defense, examples), least_leads(defense, examples, swaps)
    assert (found <= true + 1e-5).all()
    torch.testing.assert_close(found[2:4], true[2:4], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("model", "pairs"), [("bow", False), ("bow", True), ("cnn", False)])
def test_on_texts_without_a_substitute_the_gradient_is_that_of_the_clean_loss(model, pairs):
    ours, theirs = (defended(name, model, pairs, 3).train() for name in ("minimax", "orig"))
    for defense in (ours, theirs):
        backpropagated(defense, paired(["the cast", "so the"], pairs), [2, 0])
    found, true = (list(one.model.classifier.parameters()) for one in (ours, theirs))
    for a, b in zip(found, true, strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("model", "ramp"), [("linear", 0), ("bow", 0), ("cnn", 0.2)])
def test_only_cnn_starts_on_the_clean_loss(small, model, ramp):
    flags = small | {"model": model, "defense": "minimax", "examples": 2}
    (usual,) = bench.run(**flags | {"set": {"train.epochs": 1}})
    (chosen,) = bench.run(**flags | {"set": {"train.epochs": 1, "minimax.ramp": 0.25}})
    assert [one.defense.settings["ramp"] for one in (usual, chosen)] == [ramp, 0.25]


def test_a_baseline_without_the_ramp_still_gates(small, cli, monkeypatch):
    flags = small | {"model": "cnn", "defense": "minimax", "attack": "pwws"}
    with monkeypatch.context() as earlier:
        earlier.setattr(
            bench.core.registry.load("defense", "minimax", bench.Defense), "defaults_with", {}
        )
        bench.run(**flags, board="base")
    bench.run(**flags)
    gate = cli("check", "--baseline=base", "--tolerance=99")
    assert gate.status == 0
    assert "minimax.ramp is 0.2, not 0.0" in gate.out


def test_a_model_that_is_no_sum_is_refused_with_what_to_use():
    with pytest.raises(bench.InputError, match=r"cnn\.pooling=mean"):
        defended("minimax", "cnn", own={"pooling": "max"})


@pytest.mark.parametrize("threat", ["synonyms", pytest.param("typos", marks=pytest.mark.slow)])
def test_an_exported_model_says_of_a_new_text_whether_it_is_proven(small, threat, cli):
    flags = small | {"model": "linear", "defense": "minimax", "attack": "auto", "threat": threat}
    flags |= {"train_synonyms": "typos"} if threat == "typos" else {}
    (record,) = bench.run(**flags)
    assert record.metrics["certified_accuracy"] == record.metrics["robust_accuracy"]
    assert cli("export", record.id, "mine").status == 0
    shutil.rmtree("cache")
    model = bench.load("mine")
    texts = [" ".join(two) for two in itertools.product(["good", "awful", "fine", "poor"], TABLE)]
    answers = model.prove(texts)

    def said(each):
        return {model.labels[best] for best in model.predict(each).argmax(1)}

    for text, answer in zip(texts, answers, strict=True):
        assert said([text]) == {answer.label}
        assert answer.proven == (answer.counterexample is None)
        assert answer.proven or said([answer.counterexample]) != {answer.label}
        assert threat == "typos" or answer.proven == (len(said(candidates(text))) == 1)
    assert {answer.proven for answer in answers} == {False, True}


def test_a_model_that_draws_at_random_proves_nothing_and_says_so(small):
    (record,) = bench.run(**small | {"defense": "dne", "set": {"train.epochs": 1}})
    with pytest.raises(bench.InputError, match=r"dne\.predict=mean"):
        bench.load(record.id).prove(["a good film"])


@pytest.mark.slow
def test_all_defenses_pass_it_over_where_it_does_not_apply(small, capsys):
    flags = small | {"model": "cnn", "set": {"train.epochs": 1, "cnn.pooling": "max"}}
    names = {record.defense.name for record in bench.run(**flags, defense="all", examples=2)}
    assert ("dne" in names, "minimax" in names) == (True, False)
    assert "Left out: cnn with minimax" in capsys.readouterr().err
    with pytest.raises(bench.BenchError, match=r"cnn\.pooling=mean"):
        bench.run(**flags, defense="all,minimax", examples=2)
