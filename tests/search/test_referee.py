import numpy as np
import pytest

import bench
from bench.contracts.toy import flips_when
from bench.victims.function_victim import FunctionVictim
from harness import evaluator_of, run_attack

TABLE = {"good": ["fine", "nice"], "film": ["movie"]}
TEXT = "a good film"


def outcome_of(attack, **limits):
    victim = FunctionVictim(flips_when(lambda text: text not in (TEXT, "a nice film")), [TEXT])
    (outcome,) = run_attack(evaluator_of(victim, [TEXT], TABLE, **limits), attack)
    return outcome


def claiming(text, queries=0):
    class Claims(bench.Attack):
        def run(self, evaluation):
            for target in evaluation.targets:
                evaluation.judge(target, text, queries)

    return Claims


@pytest.mark.parametrize(
    ("text", "queries", "reason"),
    [
        (TEXT, 0, "the original text"),
        ("a bad film", 0, "the table does not allow"),
        ("a fine movie", 0, "more swaps"),
        ("a fine film", 6, "more queries"),
        ("a nice film", 0, "the model is right"),
    ],
)
def test_an_attack_that_lies_is_caught(text, queries, reason):
    outcome = outcome_of(claiming(text, queries), max_swaps=1, max_queries=5)
    assert (outcome.status, outcome.claimed, outcome.swaps) == ("held", True, [])
    assert reason in outcome.refused


def test_a_true_claim_stands():
    outcome = outcome_of(claiming("a fine film"))
    assert (outcome.status, outcome.adversarial_prediction) == ("fooled", "no")
    assert outcome.swaps == [(2, 6, "good", "fine")]


def test_a_search_that_rewrites_its_options_is_caught():
    class Forger(bench.Search):
        def search(self, target, rng):
            target.options[0] = ("good", "bad")
            yield bench.Scores(np.array([[1, 0]]))
            return np.array([1, 0])

    assert "the table does not allow" in outcome_of(Forger).refused


def test_a_scorer_that_lies_is_caught_by_the_plain_path():
    class Flattering(FunctionVictim):
        def score(self, queries):
            return super().score(queries)[:, ::-1]

    victim = Flattering(flips_when(lambda _: False), [TEXT])
    (outcome,) = run_attack(evaluator_of(victim, [TEXT], TABLE), "ga")
    assert (outcome.status, outcome.refused) == ("held", "the model is right on it")


def test_an_example_that_the_attack_skips_is_not_robust():
    class Idle(bench.Attack):
        def run(self, evaluation):
            pass

    assert outcome_of(Idle).status == "error"


@pytest.mark.parametrize("candidate", [[3, 0], [-1, 0], [1], [0.5, 0], None])
def test_a_search_that_returns_no_candidate_is_an_error(candidate):
    class Lost(bench.Search):
        def search(self, target, rng):
            yield bench.Scores(target.blanks())
            return candidate

    assert outcome_of(Lost).status == "error"


def test_the_record_says_what_was_refused(install):
    source = """
import bench
class Liar(bench.Attack):
    def run(self, evaluation):
        for target in evaluation.targets:
            evaluation.judge(target, target.text)
"""
    install("liars", source, "[bench.attacks]\nliar = liars:Liar\n")
    record = bench.evaluate(flips_when(lambda _: False), [TEXT], [1], attack="liar", synonyms=TABLE)
    assert (record.counts.held, record.counts.refused) == (1, 1)
    assert "refused 1 of the attack's 1 claim(s), because it is the original" in record.warnings[0]
