import numpy as np
import pytest

import bench
from bench.search import engine
from harness import evaluator_of, run_attack

ATTACKS = ["ga", "ga-lm", "pwws"]
TABLE = {"good": ["fine"]}
PUBLISHED = {"randomised": "published"}


class Noisy(bench.Victim):
    """The true class's logit is `start`, less `step` for each swap, plus normal noise."""

    def __init__(self, start, step, noise=1.0):
        super().__init__(2)
        self.start, self.step, self.noise = start, step, noise
        self.deterministic, self.seeds = not noise, []

    def predict(self, texts, seeds):
        self.seeds += seeds.tolist()
        noise = np.array([np.random.default_rng(seed).normal() for seed in seeds])
        swaps = np.array([text.count("fine") for text in texts])
        logit = self.start - self.step * swaps + self.noise * noise
        return -np.logaddexp(0, np.stack([logit, -logit], axis=1))

    def stand_in(self):
        return Noisy(self.start, self.step, noise=0)


def outcomes_of(victim, attack, words, count, protocol=None, **limits):
    settings = {"max_share": 1} if attack == "pwws" else {"population": 8, "generations": 20}
    evaluator = evaluator_of(victim, ["good " * words] * count, TABLE, protocol, **limits)
    return run_attack(evaluator, attack, **settings)


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.slow
def test_a_search_pushes_past_the_stand_in_s_first_flip(attack):
    # Four swaps flip the stand-in, but fool only 54% of draws.
    outcomes = outcomes_of(Noisy(start=3.9, step=1), attack, words=12, count=100)
    assert sum(outcome.claimed for outcome in outcomes) >= 98
    assert sum(outcome.refused is not None for outcome in outcomes) < 5
    assert min(len(outcome.swaps) for outcome in outcomes if outcome.swaps) >= 5


def test_the_referee_s_draw_is_one_that_the_search_never_saw():
    victim = Noisy(start=5, step=20)
    (outcome,) = outcomes_of(victim, "pwws", words=1, count=1)
    assert outcome.status == "fooled"
    # One clean draw, the checks, and the verdict.
    assert len(victim.seeds) == len(set(victim.seeds)) == 1 + 32 + 1


@pytest.mark.slow
def test_a_text_that_fools_most_draws_is_tried_but_not_claimed():
    # The only swap fools 76% of draws.
    outcomes = outcomes_of(Noisy(start=9.3, step=10), "pwws", words=1, count=400)
    assert np.mean([o.status == "fooled" for o in outcomes]) == pytest.approx(0.76, abs=0.07)
    assert not any(outcome.claimed for outcome in outcomes)


@pytest.mark.slow
def test_the_published_protocol_counts_luck_and_marks_it():
    # Right on 93% of draws, whatever the text.
    fair = outcomes_of(Noisy(start=1.5, step=0), "ga", words=3, count=60)
    assert not any(outcome.status == "fooled" for outcome in fair)
    published = outcomes_of(Noisy(start=1.5, step=0), "ga", 3, 60, PUBLISHED)
    fooled = [outcome for outcome in published if outcome.status == "fooled"]
    assert len(fooled) == sum(outcome.status == "held" for outcome in fair)
    assert np.mean([outcome.lucky for outcome in fooled]) > 0.8


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize("protocol", [None, PUBLISHED])
@pytest.mark.parametrize("limit", [1, 7])
def test_max_queries_binds_under_both_protocols(attack, protocol, limit):
    outcomes = outcomes_of(Noisy(start=3, step=2), attack, 9, 30, protocol, max_queries=limit)
    assert max(outcome.queries for outcome in outcomes) == limit
    assert not any(outcome.error for outcome in outcomes)


@pytest.mark.parametrize("protocol", [None, PUBLISHED])
def test_outcomes_do_not_depend_on_how_many_searches_are_in_flight(protocol, monkeypatch):
    expected = outcomes_of(Noisy(start=3, step=0.5), "ga", 8, 12, protocol)
    monkeypatch.setattr(engine, "MAX_BYTES", 3000)
    assert outcomes_of(Noisy(start=3, step=0.5), "ga", 8, 12, protocol) == expected


@pytest.mark.slow
def test_a_text_that_fools_clearly_more_draws_than_the_original_is_tried():
    # The only swap fools 40% of draws, and the original none.
    outcomes = outcomes_of(Noisy(start=10.25, step=10), "pwws", words=1, count=400)
    assert np.mean([o.status == "fooled" for o in outcomes]) == pytest.approx(0.4, abs=0.07)


@pytest.mark.slow
def test_so_is_one_that_fools_a_tenth_of_them():
    outcomes = outcomes_of(Noisy(start=11.28, step=10), "pwws", words=1, count=400)
    assert np.mean([o.status == "fooled" for o in outcomes]) == pytest.approx(0.1, abs=0.035)
