"""`auto` with few queries, against each of its members with all of those queries to itself."""

import numpy as np
import pytest

import bench
from bench.contracts.toy import weighted

WORDS = [a + b + c + d for a in "bdg" for b in "aou" for c in "lnr" for d in ("ke", "ty", "st")]
TABLE = {word: [f"{word}{end}" for end in ("ish", "er", "ly")] for word in WORDS}
MEMBERS = ("fewest", "lazy", "pwws", "ga", "random", "label-only", "exact")


def case(length, count):
    """Most words speak a little for the label, so only many edits together fool the model."""
    rng = np.random.default_rng(0)
    weights = {word: rng.normal(0.5, 0.6) for word in WORDS}
    weights |= {new: weights[word] + rng.normal(0, 0.3) for word in WORDS for new in TABLE[word]}
    texts = [" ".join(rng.choice(WORDS, length)) for _ in range(count)]
    return weighted(weights, bias=-0.35 * length, scale=4 / length), texts


def left_by(attack, model, texts, **flags):
    record = bench.evaluate(model, texts, [1] * len(texts), attack=attack, synonyms=TABLE, **flags)
    assert not record.counts.error
    return record


@pytest.mark.parametrize(
    "limit", [50, *(pytest.param(n, marks=pytest.mark.slow) for n in (300, 1000, 5000))]
)
@pytest.mark.parametrize("threat", ["synonyms", "typos", "typos+lookalikes"])
@pytest.mark.parametrize("length", [8, 100])
def test_auto_leaves_no_more_than_its_best_member(limit, threat, length):
    model, texts = case(length, 8 if limit <= 300 else 3)
    flags = {"threat": threat, "max_queries": limit}
    auto = left_by("auto", model, texts, **flags)
    assert auto.counts.fooled and max(o.queries for o in auto.outcomes) <= limit
    if standing := [texts[outcome.row] for outcome in auto.outcomes if outcome.stands]:
        assert not any(left_by(one, model, standing, **flags).counts.fooled for one in MEMBERS)


def test_its_first_queries_change_every_word():
    (model, texts), asked = case(100, 1), []
    left_by(
        "auto",
        lambda batch: asked.extend(batch) or model(batch),
        texts,
        threat="typos",
        max_queries=4,
    )
    assert any(not {*text.split()} & {*WORDS} for text in asked if len(text) > 100)


@pytest.mark.parametrize("attack", ["auto", "broad", *MEMBERS])
def test_a_search_that_the_limit_cut_off_is_open(attack):
    _, texts = case(20, 2)
    record = left_by(attack, weighted({WORDS[0]: 0.1}, bias=1), texts, max_queries=30)
    assert (record.counts.open, record.counts.held) == (2, 0)


def test_a_success_of_many_edits_is_shortened_to_the_one_that_matters():
    text = " ".join(WORDS)
    model = weighted({WORDS[17]: 2}, bias=-1)
    (outcome,) = left_by("auto", model, [text], threat="typos", max_queries=100).outcomes
    assert [swap.old for swap in outcome.swaps] == [WORDS[17]]


def test_an_example_whose_candidates_all_fit_is_proven():
    record = left_by("auto", weighted({}, bias=1), [" ".join(WORDS[:3])], max_queries=4**3 - 1)
    assert record.outcomes[0].proof == "enumeration"
