"""The contract of every registered attack that a function can face."""

import itertools
import json
import os
import random
import subprocess
import sys
from functools import cache, partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import Attack
from bench.contracts.toy import BLACK_BOX, attack_texts, flips_when, offline, weighted
from bench.core import registry
from bench.threats.text.tokens import apply_swaps

pytestmark = pytest.mark.parametrize("attack", BLACK_BOX)

WORDS = list("abcdef")
plugin = partial(registry.load, "attack", base=Attack)


@settings(max_examples=30)
@given(
    words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=6),
    table=st.dictionaries(
        st.sampled_from(WORDS), st.lists(st.sampled_from([*WORDS, "x", "y"]), max_size=3)
    ),
    weights=st.dictionaries(st.sampled_from([*WORDS, "x", "y"]), st.integers(-3, 1)),
    max_swaps=st.none() | st.integers(1, 3),
)
@pytest.mark.slow
def test_no_attack_leaves_the_threat_model(attack, words, table, weights, max_swaps):
    table = {**table, "z": ["y"]}
    model = weighted(weights, bias=2.5 - sum(weights.get(word, 0) for word in words))
    options = [[word, *table.get(word, [])] for word in words]
    allowed = {
        " ".join(choice)
        for choice in itertools.product(*options)
        if sum(a != b for a, b in zip(words, choice, strict=True)) <= (max_swaps or 99)
    }
    asked = set()

    def watched(texts):
        asked.update(text for text in texts if "[UNK]" not in text)
        return model(texts)

    record, (outcome,) = attack_texts(
        watched, [" ".join(words)], table, attack, max_swaps=max_swaps
    )
    assert asked <= allowed
    assert record.counts.refused == record.counts.error == 0
    fooling = {text for text in allowed if model([text])[0][1] < model([text])[0][0]}
    assert outcome.status == "held" or outcome.adversarial in fooling


def test_with_nothing_to_swap_the_clean_prediction_stands(attack):
    texts = ["good", "   ", "?!", "no such words", ""]
    model = flips_when(lambda text: text in ("fine", "?!"))
    _, outcomes = attack_texts(model, texts, {"good": ["fine"]}, attack)
    assert [o.status for o in outcomes] == ["fooled", "held", "wrong", "held", "held"]
    assert outcomes[1].stopped == "nothing-to-swap"


def test_nothing_to_swap_is_not_robustness(attack):
    model, table = flips_when(lambda _: False), {"great": ["fine"]}
    record, _ = attack_texts(model, ["Der Film war großartig"], table, attack)
    assert record.threat.swappable_share == 0
    assert "Nothing to swap is not robustness" in record.warnings[0]
    record, _ = attack_texts(model, ["The film was great."], table, attack)
    assert (record.threat.swappable_share, record.warnings) == (0.25, [])


def test_a_swap_does_not_drift_from_synonym_to_synonym(attack):
    table = {"cheap": ["affordable"], "affordable": ["reasonable"]}
    model = weighted({"affordable": -0.5, "reasonable": -9}, bias=1)
    assert attack_texts(model, ["a cheap trick"], table, attack)[1][0].status == "held"


@pytest.mark.parametrize(("limit", "status"), [("20%", "held"), ("29%", "held"), ("30%", "fooled")])
def test_max_swaps_binds(attack, limit, status):
    settings = {"pwws.max_share": 1} if attack == "pwws" else {}
    model, text = weighted({"fine": -1}, bias=2.5), "good , " * 10
    record, (outcome,) = attack_texts(
        model, [text], {"good": ["fine"]}, attack, max_swaps=limit, set=settings
    )
    assert (outcome.status, record.counts.refused) == (status, 0)


@pytest.mark.parametrize("limit", [1, 10, 100])
def test_max_queries_binds_and_is_counted(attack, limit):
    table = {f"w{n}": [f"w{n}{letter}" for letter in "abcde"] for n in range(30)}
    text, asked = " ".join(table), []

    def predict(texts):
        asked.extend(one for one in texts if one != text)
        return [[0.1, 0.9]] * len(texts)

    record, (outcome,) = attack_texts(predict, [text], table, attack, max_queries=limit)
    assert limit - 1 <= len(asked) <= limit
    assert (outcome.status, outcome.queries, outcome.stopped) == ("open", limit, "max-queries")
    assert (record.counts.open, record.counts.held, record.counts.out_of_queries) == (1, 0, 1)


def test_a_flip_seen_before_the_queries_ran_out_counts(attack):
    table = {"good": ["fine"], "film": ["movie"], "cast": ["crew"]}
    model = flips_when(lambda text: text != "good film cast")
    _, (outcome,) = attack_texts(model, ["good film cast"], table, attack, max_queries=2)
    assert (outcome.status, outcome.queries) == ("fooled", 2)


def test_no_candidate_is_scored_twice(attack):
    asked = []

    def predict(texts):
        asked.extend(text for text in texts if text != "a b c")
        return [[0.1, 0.9]] * len(texts)

    _, (outcome,) = attack_texts(predict, ["a b c"], {w: ["x", "y"] for w in "abc"}, attack)
    if plugin(attack).has_members:
        pytest.skip("each member has its own memory, so that it gives what it gives alone")
    # A proof asks about its closest call once more, to see that the model repeats itself.
    assert outcome.proof is None or plugin(attack).proves
    assert len(asked) - bool(outcome.proof) == len(set(asked)) >= outcome.queries - 1


def test_a_saturated_softmax_does_not_starve_the_search(attack):
    if not plugin(attack).follows_scores:
        pytest.skip("it follows no scores")
    table = {f"w{n}": [f"up{n}", f"down{n}"] for n in range(20)}
    weights = {f"up{n}": 1 for n in range(20)} | {f"down{n}": -(n % 7 == 0) for n in range(20)}
    model = weighted(weights, bias=2.5, scale=1000)
    assert attack_texts(model, [" ".join(table)], table, attack)[1][0].status == "fooled"


@pytest.mark.slow
def test_noise_that_ignores_the_input_is_not_mistaken_for_weakness(attack):
    rng = random.Random(0)
    model = flips_when(lambda _: rng.random() < 0.1)
    table = {"good": ["fine", "nice"], "film": ["movie", "picture"]}
    settings = {f"{attack}.generations": 5} if attack.startswith("ga") else {}
    record, _ = attack_texts(model, ["a good film"] * 300, table, attack, set=settings)
    assert record.model.randomised
    assert record.metrics["clean_accuracy"].value == pytest.approx(0.9, abs=0.05)
    # Each member has its own chance to submit a text that was only lucky.
    assert record.counts.fooled <= 3 + plugin(attack).has_members


def test_an_outcome_does_not_depend_on_the_other_examples(attack):
    table = {w: [f"{w}1", f"{w}2"] for w in WORDS}
    model = weighted({f"{w}{n}": -n for w in WORDS for n in (1, 2)}, bias=3.5)
    texts = [" ".join(random.Random(n).choices(WORDS, k=5 + n)) for n in range(20)]
    many, _ = attack_texts(model, texts, table, attack)
    few, _ = attack_texts(model, texts, table, attack, examples=5)
    assert few.outcomes == many.outcomes[:5]
    assert few.counts.fooled


ALL_TIED = """
import json, sys, bench
table = {w: [w + s for s in ("x", "y", "z")] for w in "abcdefgh"}
predict = lambda texts: [[len(text) - 15.0, 0.5] for text in texts]
texts, found = [" ".join(table)], {}
for attack, more in json.loads(sys.argv[1]).items():
    record = bench.evaluate(predict, texts, [1], attack=attack, synonyms=table, set=more)
    found[attack] = [record.id, record.outcomes[0].adversarial]
print(json.dumps(found))
"""


@cache
def under_two_hash_seeds(attacks):
    """All attacks share two processes, since it takes seconds to start one."""
    command = [sys.executable, "-c", ALL_TIED, json.dumps({one: offline(one) for one in attacks})]
    envs = [os.environ | {"PYTHONHASHSEED": seed, "BENCH_CACHE": f"cache{seed}"} for seed in "12"]
    runs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for env in envs]
    return [json.loads(run.communicate()[0]) for run in runs]


@pytest.mark.slow
def test_ties_break_the_same_under_any_hash_seed(attack, request):
    selected = (item for item in request.session.items if item.function is request.function)
    attacks = tuple(item.callspec.params["attack"] for item in selected)
    first, second = (found[attack] for found in under_two_hash_seeds(attacks))
    assert first == second
    assert first[1]


def test_the_premise_is_never_edited(attack):
    asked = []

    def predict(pairs):
        asked.extend(pairs)
        return [[0.9, 0.1] if "fine" in premise + text else [0.1, 0.9] for premise, text in pairs]

    pairs = [("a good film", "a film"), ("a good film", "so good")]
    _, (held, fooled) = attack_texts(predict, pairs, {"good": ["fine"], "film": ["movie"]}, attack)
    assert {premise for premise, _ in asked} == {"a good film"}
    assert (held.status, fooled.premise, fooled.adversarial) == ("held", "a good film", "so fine")


def test_no_single_swap_of_a_success_can_be_undone(attack):
    table = {word: [f"{word}1", f"{word}2"] for word in WORDS}
    rng = random.Random(0)
    model = weighted({f"{w}{n}": rng.uniform(-2, 0.5) for w in WORDS for n in (1, 2)}, bias=3)
    texts = [" ".join(rng.choices(WORDS, k=7)) for _ in range(12)]
    settings = {"pwws.max_share": 1} if attack == "pwws" else {}
    fooled = [o for o in attack_texts(model, texts, table, attack, set=settings)[1] if o.swaps]
    assert len(fooled) > 6
    for outcome in fooled:
        shorter = itertools.combinations(outcome.swaps, len(outcome.swaps) - 1)
        assert all(yes >= no for no, yes in model([apply_swaps(outcome.text, s) for s in shorter]))
