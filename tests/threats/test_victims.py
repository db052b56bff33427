"""Every kind of victim under every threat, against brute force on the real texts."""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts.toy import ATTACKS, every_text, threat_model
from bench.threats.text.twins import confusables
from bench.victims.victim import Mixture
from harness import run_attack
from victim_kinds import VICTIMS, evaluator_for, margins_of, opened

THREATS = ["typos", "lookalikes", "strict", "synonyms+typos", "lookalikes+strict+typos"]
WORDS = st.sampled_from(["good", "Bad,", "plot", "fine", "so", "pocr", "so/so", "!", "lousey"])
TEXTS = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)


# Of each letter's many twins a few, or the texts with two swaps would be too many to spell out.
FEW_TWINS = {letter: twins[::15] for letter, twins in confusables().items()} | {"a": "ɑ", "i": "ı"}


@pytest.mark.slow
@pytest.mark.parametrize("name", VICTIMS)
@mock.patch("bench.threats.lookalikes.confusables", lambda: FEW_TWINS)
@settings(max_examples=20)
@given(st.sampled_from(THREATS), TEXTS, st.integers(1, 2), st.integers(-1, 2))
def test_exact_agrees_with_brute_force(name, threat, text, max_swaps, rank):
    evaluator = evaluator_for(name, threat, text, max_swaps=max_swaps)
    texts = list(every_text(evaluator.threat, text, max_swaps))
    # Put the boundary just beside the worst few candidates, where it is hardest to get right.
    levels = np.unique(margins_of(evaluator, texts).round(4))
    with torch.no_grad():
        opened(name)[1][1] -= levels[0] - 0.02 if rank < 0 else levels[: rank + 1][-1] + 2e-4
    (outcome,) = run_attack(evaluator, "exact", budget=10**6)
    fooling = {*itertools.compress(texts, margins_of(evaluator, texts) < 0)}
    expected = "wrong" if text in fooling else "fooled" if fooling else "held"
    assert (outcome.status, outcome.proof is not None) == (expected, expected == "held")
    assert outcome.with_text_from(evaluator.split).adversarial in {None, *fooling}


@pytest.mark.parametrize("name", VICTIMS)
@pytest.mark.parametrize("threat", ["synonyms+typos", "lookalikes"])
@pytest.mark.slow
def test_a_search_scores_the_real_texts_and_merging_loses_none(name, threat):
    evaluator = evaluator_for(name, threat, text := "pocr Bad, good/bad fine")
    target = evaluator.referee().target(0)
    singles = target.single_swaps(target.original)
    scores = evaluator.victim.score([bench.Query(target, singles, np.zeros(len(singles), int))])
    kept = margins_of(evaluator, [text, *map(target.render, singles[:])])
    np.testing.assert_allclose(scores[:, 1] - scores[:, 0], kept[1:], atol=1e-5)
    every = margins_of(evaluator, list(every_text(evaluator.threat, text, 1)))
    assert np.abs(every[:, None] - kept).min(1).max() < 1e-6


def test_typos_that_are_all_unknown_words_are_one_option():
    target = evaluator_for("bow", "typos", "plot pocr dier").referee().target(0)
    # `dier` is unknown already, and so is every typo of it. `poor` is common, and so no typo.
    assert target.options == [("plot", "polt")]


def test_a_transformer_keeps_typos_apart_and_merges_what_its_tokenizer_drops():
    options = threat_model("typos").options["plot"]
    for name in ("bert", "hub bert", "hub roberta"):
        assert evaluator_for(name, "typos", "plot").referee().target(0).options == [options]
    for name, drops in (("hub bert", True), ("hub roberta", False)):
        (own,) = evaluator_for(name, "lookalikes", "plot").referee().target(0).options
        assert ("pl\u200bot" not in own) == drops


def test_bounds_prove_nothing_where_an_option_is_several_tokens():
    for threat, is_bounded in (("typos", True), ("lookalikes", False)):
        evaluator = evaluator_for("ibp", threat, "good plot")
        with torch.no_grad():
            opened("ibp")[1][1] += 100 - margins_of(evaluator, ["good plot"])[0]
        (outcome,) = evaluator.with_proofs(evaluator.referee().clean_outcomes([0]))
        assert (outcome.proof == "bounds") == is_bounded


@pytest.mark.parametrize("name", ["bow", "bert", "hub bert", "hub roberta", "pairs"])
def test_gradients_stay_with_their_words_after_an_option_of_several_tokens(name):
    """The same text, reached by a swap and as an original, gives its last word the same slopes."""
    evaluator = evaluator_for(name, "lookalikes", "good plot")
    options = [("good", "go od", "go\u200bod"), ("plot", "film", "cast was")]
    target = replace(evaluator.referee().target(0), options=options)
    spelt = evaluator_for(name, "lookalikes", "go od plot").referee().target(0)
    spelt = replace(spelt, positions=[2], options=options[1:])
    (moved,) = evaluator.victim.gradients([Mixture(target, np.eye(3)[None, [1, 0]])])
    (still,) = evaluator.victim.gradients([Mixture(spelt, np.eye(3)[None, [0]])])
    np.testing.assert_allclose(moved[0, 1], still[0, 0], atol=1e-5)
    assert np.ptp(still) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cnn", "bert", "hub bert"])
@pytest.mark.parametrize("attack", ATTACKS)
def test_every_attack_finds_a_single_edit_that_fools(name, attack):
    evaluator = evaluator_for(name, "lookalikes+typos", "plot")
    clean, *others = margins_of(evaluator, list(every_text(evaluator.threat, "plot", 1)))
    side = 1 if min(others) < clean else -1
    evaluator = replace(evaluator, split=bench.Split(["plot"], [int(side > 0)]))
    with torch.no_grad():
        opened(name)[1][1] -= clean - side * 1e-3
    (outcome,) = run_attack(evaluator, attack, **({"persist": True} if attack == "frugal" else {}))
    assert (outcome.status, outcome.refused) == ("fooled", None)
