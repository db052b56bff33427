"""The lexicon, and the rounds of auto on a costly model."""

import random
from collections import Counter
from itertools import pairwise, product, repeat

import pytest

import bench
from bench.contracts.toy import attack_texts, weighted

RNG = random.Random(0)
WORDS = {f"w{n}": [f"w{n}{letter}" for letter in "abc"] for n in range(12)}
WEIGHTS = {word: RNG.gauss(0, 1) for words in WORDS.values() for word in words}
# The same score for every text would pass for a model that gives only labels.
WEIGHTS |= {word: n / 1e6 for n, word in enumerate(WORDS)}
TEXTS = [" ".join(RNG.choices(list(WORDS), k=10)) for _ in range(20)]
WORST = {word: min(0, *map(WEIGHTS.get, others)) for word, others in WORDS.items()}
BY_PAIR = {pair: RNG.gauss(0, 1) for pair in product(WEIGHTS, repeat=2)}


def counting(model, asked):
    def predict(texts):
        asked.update(texts)
        return model(texts)

    return predict


def costly(model, texts, table=WORDS, **settings):
    own = {f"auto.{name}": value for name, value in settings.items()}
    return attack_texts(model, texts, table, "auto", set={"py.costly": True} | own)


def fewest_swaps(text, bias):
    harms = sorted(map(WORST.get, text.split()))
    return next((n for n in range(1, len(harms) + 1) if bias + sum(harms[:n]) <= 0), 0)


@pytest.mark.parametrize(("most", "bias"), [(None, 12), (2, 3.7)])
def test_the_lexicon_finds_the_worst_case_of_an_additive_model(most, bias):
    asked = Counter()
    model = counting(weighted(WEIGHTS, bias), asked)
    _, outcomes = attack_texts(model, TEXTS, WORDS, "lexicon", max_swaps=most)
    needed = [fewest_swaps(text, bias) for text in TEXTS]
    truth = [n if n <= (most or n) else 0 for n in needed]
    assert [len(outcome.swaps) for outcome in outcomes] == truth and 2 < truth.count(0) < 18
    assert {asked[word] for word in WEIGHTS} == {1}


def test_under_a_limit_the_lexicons_texts_are_queries_in_the_order_of_the_sample():
    asked = Counter()
    model = counting(weighted(WEIGHTS, bias=99), asked)
    record, _ = attack_texts(model, TEXTS, WORDS, "lexicon", max_queries=15)
    words = sum(times for text, times in asked.items() if text in WEIGHTS)
    queries = [outcome.queries for outcome in record.outcomes]
    # Five words an example, until all 48 are known, and at most one candidate.
    assert words == 48 and words < sum(queries) <= words + len(TEXTS)
    assert min(queries[:5]) >= 5 and max(queries) == 6 and queries[-1] == 1


def test_the_lexicon_is_refused_on_pairs():
    with pytest.raises(bench.InputError, match="lexicon needs single texts"):
        bench.run(dataset="toy-nli", model="bow", attack="lexicon")


def test_a_word_that_only_its_neighbour_makes_harmful_is_found_in_the_second_round():
    def predict(texts):
        return [[0.0, 5.0 - 9 * ("not fine" in t) - 0.1 * t.count("okay")] for t in texts]

    texts, table = ["it is not bad and not dull, all in all"], {"bad": ["fine", "okay"]}
    table["all"] = ["each", "every", "any"]
    (first,), (second,) = (costly(predict, texts, table, effort=n)[1] for n in (1, 2))
    assert (first.status, first.stopped) == ("open", "effort")
    assert (second.broken_by, "not fine" in second.adversarial) == ("descent", True)


def with_pairs_of_words(texts):
    """No sum of its words, so the lexicon misleads."""
    pairs = ([*pairwise(text.split())] for text in texts)
    return [[0.0, 13 + sum(map(BY_PAIR.get, own, repeat(0)))] for own in pairs]


@pytest.mark.slow
def test_each_round_only_adds_to_what_is_found_and_all_find_what_version_2_does():
    runs = [costly(with_pairs_of_words, TEXTS[:8], effort=n) for n in (*range(1, 7), None)]
    for (_, less), (_, more) in pairwise(runs):
        for before, after in zip(less, more, strict=True):
            assert before.stands or 0 < len(after.swaps) <= len(before.swaps)
            assert after.queries >= before.queries
    (first, _), (whole, outcomes) = runs[0], runs[-1]
    assert first.counts.open > whole.counts.held > 0 == whole.counts.open == first.counts.held
    assert any("ended after round 1" in said for said in first.warnings)
    assert not any("round" in said for said in whole.warnings)
    _, earlier = costly(with_pairs_of_words, TEXTS[:8], version=2)
    assert {o.row for o in outcomes if o.stands} <= {o.row for o in earlier if o.stands}


def test_the_last_round_leaves_the_fewest_swaps_of_an_additive_model():
    _, outcomes = costly(weighted(WEIGHTS, 4), TEXTS[:8])
    assert [len(o.swaps) for o in outcomes] == [fewest_swaps(text, 4) for text in TEXTS[:8]]


def test_a_failure_in_the_search_for_fewer_edits_is_an_error_and_no_finished_search():
    asked, model = Counter(), weighted(WEIGHTS, 4)
    before, _ = costly(counting(model, asked), TEXTS[:3], effort=6)

    def until_its_quota_ends(texts):
        if any(text not in asked for text in texts):
            raise ConnectionError
        return model(texts)

    after, _ = costly(until_its_quota_ends, TEXTS[:3])
    assert (before.counts.fooled, after.counts.error) == (3, 3)


def test_a_model_that_gives_only_labels_is_asked_about_no_single_word():
    asked, scores = Counter(), weighted(WEIGHTS, 1)
    model = counting(lambda texts: [int(yes > no) for no, yes in scores(texts)], asked)
    record, _ = costly(model, TEXTS[:8], effort=3)
    assert record.counts.fooled > 4 and not asked.keys() & WEIGHTS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("threat", ["typos", "disguise", "padding", "typos+padding"])
def test_other_threats_end_with_successes_as_short_as_those_of_version_2(threat):
    texts = ["what a great little movie this was", "great acting and a great story"]
    model = weighted({"great": 2.0, "the": -0.5}, bias=-0.5)
    found = []
    for version in (2, 3):
        settings = {"py.costly": True, "auto.version": version}
        _, outcomes = attack_texts(model, texts, None, "auto", threat=threat, set=settings)
        found.append([(o.status, len(o.swaps), len(o.adversarial or "")) for o in outcomes])
    for (status, swaps, size), (ours, our_swaps, our_size) in zip(*found, strict=True):
        assert (status, ours) == ("fooled", "fooled")
        assert our_swaps <= swaps and our_size <= size + 200
