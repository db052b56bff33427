import itertools
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts.toy import LEARNING, NEUTRAL, TABLE, attack_texts, defended, weighted
from bench.models.proofs import enumeration
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.function_victim import FunctionVictim
from harness import evaluator_of, run_attack

WORDS = st.lists(st.sampled_from([*TABLE, *TABLE, *NEUTRAL]), min_size=1, max_size=5)
LIMITS = st.none() | st.integers(1, 3)


def every_text(words, max_swaps):
    choices = itertools.product(*([word, *TABLE.get(word, [])] for word in words))
    within = (c for c in choices if sum(map(str.__ne__, c, words)) <= (max_swaps or 99))
    return [" ".join(choice) for choice in within]


@given(WORDS, LIMITS, st.sampled_from([1, 3, 2048]))
def test_the_enumeration_has_each_candidate_once(monkeypatch, words, max_swaps, chunk):
    monkeypatch.setattr(enumeration, "CHUNK", chunk)
    target = bench.Target.under(ThreatModel(load_synonyms(TABLE), max_swaps), 0, " ".join(words), 0)
    levels = [
        [target.render(row) for edits in enumeration.with_swaps(target, n) for row in edits[:]]
        for n in range(1, target.max_swaps + 1)
    ]
    assert sorted(itertools.chain(*levels)) == sorted(every_text(words, max_swaps)[1:])
    assert list(map(len, levels)) == list(enumeration.level_sizes(target, math.inf))


@cache
def network(model, defense, pairs):
    return defended(defense, model, pairs, **({"width": 8} if defense == "ibp" else {}))


@pytest.mark.parametrize(
    ("model", "defense", "pairs"), [cell for cell in LEARNING if cell[1] in ("orig", "ibp")]
)
@settings(max_examples=12)
@given(words=WORDS, max_swaps=LIMITS, rank=st.integers(-1, 2))
@pytest.mark.slow
def test_it_agrees_with_brute_force(model, defense, pairs, words, max_swaps, rank):
    victim, premise = network(model, defense, pairs).victim(), "so poor" if pairs else None
    texts = every_text(words, max_swaps)
    examples = [(premise, text) if pairs else text for text in texts]

    def margins():
        scores = victim.predict(examples, np.zeros(len(texts), int))
        return scores[:, 1] - scores[:, 0]

    # Put the boundary just beside the worst few candidates, where it is hardest to get right.
    levels = np.unique(margins().round(4))
    own = victim.model
    *_, bias = [own.bias] if model in ("linear", "local") else own.classifier.parameters()
    with torch.no_grad():
        bias[1] -= levels[0] - 0.02 if rank < 0 else levels[min(rank, len(levels) - 1)] + 2e-4
    split = bench.Split(texts[:1], [1], [premise] if pairs else None)
    evaluator = replace(evaluator_of(victim, [], TABLE, max_swaps=max_swaps), split=split)
    (outcome,) = run_attack(evaluator, "exact")
    fooling = [text for text, margin in zip(texts, margins(), strict=True) if margin < 0]
    expected = "wrong" if texts[0] in fooling else "fooled" if fooling else "held"
    assert (outcome.status, outcome.proof is not None) == (expected, expected == "held")


class Additive(bench.Victim):
    """Its bounds are looser than the truth by `slack` for each free position."""

    has_bounds = True

    def __init__(self, weights, bias, slack):
        super().__init__(2)
        self.weights, self.bias, self.slack = weights, bias, slack

    def predict(self, texts, seeds):
        logits = torch.tensor(weighted(self.weights, self.bias)(texts), dtype=torch.float64)
        return logits.log_softmax(1).numpy()

    def bounds(self, boxes):
        found = []
        for target, choices in boxes:
            parts = [
                min(self.weights.get(word, 0) for word in words) - self.slack
                if choice < 0
                else self.weights.get(words[choice], 0)
                for words, choice in zip(target.options, choices, strict=True)
            ]
            found.append([[0, self.bias + sum(parts)], [0, 99]])
        return np.array(found)


@pytest.mark.parametrize("max_swaps", [None, 9])
@pytest.mark.parametrize(
    ("margin", "budget", "expected"),
    [
        (9, 0, ("held", "proven", "bounds")),
        (0.05, 20_000, ("held", "proven", "branch-and-bound")),
        (0.05, 200, ("held", "undecided", None)),
        (-0.05, 20_000, ("fooled", "succeeded", None)),
    ],
)
def test_branch_and_bound_decides_what_is_too_large_to_enumerate(
    margin, budget, expected, max_swaps
):
    table = {f"w{n}": [f"a{n}", f"b{n}", f"c{n}"] for n in range(10)}  # A million candidates.
    weights = {f"{c}{n}": w for n in range(10) for c, w in zip("abc", (1, -1, 0.5), strict=True)}
    victim = Additive(weights, bias=(max_swaps or 10) + margin, slack=0.1)
    evaluator = evaluator_of(victim, [" ".join(table)], table, max_swaps=max_swaps)
    (outcome,) = run_attack(evaluator, "exact", budget=budget)
    assert (outcome.status, outcome.stopped, outcome.proof) == expected
    assert outcome.queries <= budget


def test_a_black_box_is_proven_within_a_limit_and_undecided_without():
    table = {f"w{n}": [f"a{n}", f"b{n}"] for n in range(20)}
    model, texts = weighted({f"b{n}": -1 for n in range(20)}, bias=9.5), [" ".join(table)]
    record, (outcome,) = attack_texts(model, texts, table, "exact", max_swaps=2)
    assert (outcome.proof, outcome.queries) == ("enumeration", 40 + 4 * 190)
    assert record.metrics["certified_accuracy"].value == 1
    record, (outcome,) = attack_texts(model, texts, table, "exact")
    assert (outcome.status, outcome.stopped, outcome.proof) == ("held", "undecided", None)
    assert record.metrics["certified_accuracy"].value == 0


def test_a_randomised_model_is_never_proven():
    rng = np.random.default_rng(0)

    def sure_but_noisy(texts):
        return rng.normal([0, 40], 0.1, (len(texts), 2))

    record, outcomes = attack_texts(sure_but_noisy, ["a good film", "nothing"], TABLE, "auto")
    assert [(o.status, o.proof) for o in outcomes] == [("held", None)] * 2
    assert "certified_accuracy" not in record.metrics


def test_a_model_that_is_noisy_only_on_edited_texts_is_not_proven():
    rng = np.random.default_rng(0)

    def sly(texts):
        return [[0, 9 if text == "good" else 5 + rng.random()] for text in texts]

    assert attack_texts(sly, ["good"], TABLE, "exact")[1][0].proof is None


@pytest.mark.parametrize(("plain", "status"), [(-1e-5, "fooled"), (1e-5, "held")])
def test_at_a_near_tie_the_plain_path_decides(plain, status):
    class Rounding(FunctionVictim):
        def score(self, queries):
            scores = super().score(queries)
            return np.where(np.ptp(scores, axis=1, keepdims=True) < 0.1, scores[:, ::-1], scores)

    victim = Rounding(weighted({"fine": plain - 1}, bias=1), ["good"])
    (outcome,) = run_attack(evaluator_of(victim, ["good"], TABLE), "exact")
    assert (outcome.status, outcome.proof is not None) == (status, status == "held")


def test_a_proof_about_fewer_options_is_no_proof():
    class Narrow(bench.Attack):
        def run(self, evaluation):
            def search(target, rng):
                return (yield bench.Decide(99))

            evaluation.search(search, lambda target: target.narrowed([[False, True]]))

    victim = FunctionVictim(weighted({"fine": -2}, bias=1), ["good"])
    (outcome,) = run_attack(evaluator_of(victim, ["good"], TABLE), Narrow)
    assert (outcome.status, outcome.proof) == ("held", None)
