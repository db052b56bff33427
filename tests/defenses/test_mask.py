"""`mask`, and the statistical certificates of a vote, against votes that are known exactly."""

import re
import runpy
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, binomtest, chisquare

import bench
from bench import Target
from bench.contracts.test_votes import TEXTS, overclaimed
from bench.contracts.toy import defended, threat_model
from bench.results.statistics import lower_bound
from bench.search.votes import certificate, with_certificates
from bench.threats.anything import AnyEdits
from bench.threats.goal import Goal
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.vote import Vote
from harness import evaluator_of

Safer = runpy.run_path(str(Path(__file__).parents[2] / "examples/bench_extras/safer.py"))["Safer"]
WORDS = "abc"
EVERY_SWAP = {word: [one for one in WORDS if one != word] for word in WORDS}
GOALS = [Goal(), Goal(target=1), Goal(threshold=(0, 0.2)), Goal(threshold=(1, 0.15))]
MANY = 100_000


class Reads(bench.Victim):
    """Gives the class that a rule finds in a text's words."""

    def __init__(self, rule, classes, max_tokens):
        super().__init__(classes)
        self.rule, self.max_tokens = rule, max_tokens

    def predict(self, examples, seeds):
        said = np.array([self.rule(tuple(text.split())) for text in examples], int)
        return np.log(np.where(np.eye(self.classes)[said], 0.9, 0.1 / (self.classes - 1)))


def masking(rule, classes=2, max_tokens=300, **settings):
    defense = defended("mask", own={"max_tokens": max_tokens}, **settings)
    return Vote(Reads(rule, classes, max_tokens), defense, defense.settings)


def safer(table, **settings):
    words = bench.Vocabulary([], load_synonyms(table))
    return Safer(Safer.Settings(**settings), defended().model, words)


def every_mask(words, shown):
    for kept in combinations(range(len(words)), shown):
        yield tuple(word if place in kept else "_" for place, word in enumerate(words))


def target_of(words, table=EVERY_SWAP, max_tokens=None, **limits):
    threat = ThreatModel(load_synonyms(table), **limits)
    return Target.under(threat, 0, " ".join(words), 0, max_tokens)


def mostly_zero(salt):
    """A rule of three classes with no pattern, but that `c` speaks against class 0."""

    def rule(words):
        chance = zlib.crc32(repr((salt, words)).encode()) % 100
        return 0 if chance >= (90 if "c" in words else 5) else 1 + chance % 2

    return cache(rule)


def certified_and_true(vote, target, shares_of):
    """The edits that the exact share certifies, and the most that change nothing."""
    words = tuple(target.text.split())

    def said(one):
        return int(target.goal.decide(np.log(shares_of(one) + 1e-12)))

    found = certificate(vote, target, said(words), int(shares_of(words)[said(words)] * MANY))
    options = [[word, *vote.table.get(word, ())] for word in words]
    others = (one for one in product(*options) if said(one) != said(words))
    distances = (sum(a != b for a, b in zip(words, one, strict=True)) for one in others)
    return found.edits or 0, min(distances, default=len(words) + 1) - 1


@pytest.mark.parametrize(("votes", "copies"), [(0, 9), (1, 9), (9, 9), (930, 1000)])
def test_the_bound_is_clopper_and_pearson_s(votes, copies):
    exact = binomtest(votes, copies, alternative="greater").proportion_ci(0.999, "exact").low
    assert exact - 2e-6 < lower_bound(votes, copies, 0.999) <= exact + 1e-12


@pytest.mark.parametrize(
    ("text", "true_edits", "share"),
    [("a a a a a b b b b b", -1, 0.5), ("a a a a a a a a b b", 2, 0.8)],
)
def test_false_certificates_are_as_rare_as_the_confidence_says(text, true_edits, share):
    """A copy shows one word, and votes by it. The first text is a tie, of which nothing holds, and
    three edits make the second one. Picking the class by the same votes would double the first."""
    vote = masking(lambda words: "a" in words, rate=0.9, draws=21, copies=50, confidence=0.9)
    evaluator = evaluator_of(vote, [text] * 1500, EVERY_SWAP)
    outcomes = with_certificates(evaluator, evaluator.clean_outcomes(range(1500)))
    false = sum(o.vote.edits is not None and o.vote.edits > true_edits for o in outcomes)
    # A bound passes the true share only on votes that this share reaches less often than 10%.
    expected = binom.sf(binom.isf(0.1, 50, share), 50, share)
    assert 0.04 < expected <= 0.1
    assert binomtest(false, 1500, expected).pvalue > 0.01
    assert false / 1500 <= 0.1


@pytest.mark.parametrize("goal", GOALS)
def test_no_replacement_within_the_certificate_changes_the_exact_vote(goal):
    """The last of the seven words is past max_tokens."""
    found = []
    for salt, (rate, shown) in enumerate([(0.8, 1), (0.6, 2), (0.8, 1), (0.6, 2)]):
        vote = masking(rule := mostly_zero(salt), 3, 6, rate=rate, copies=MANY)
        vote.table = EVERY_SWAP

        @cache
        def shares_of(read, rule=rule, shown=shown):
            votes = np.bincount([rule(one) for one in every_mask(read, shown)], minlength=3)
            return votes / votes.sum()

        target = target_of("abbaabc" if salt < 3 else "ababcab", max_tokens=6, goal=goal)
        found.append(certified_and_true(vote, target, lambda one, own=shares_of: own(one[:6])))
    assert all(certified <= true for certified, true in found)
    assert max(certified for certified, _ in found) >= (0 if goal.threshold == (1, 0.15) else 2)


@pytest.mark.parametrize(("length", "max_tokens"), [(7, 300), (7, 5), (3, 300), (1, 300)])
@pytest.mark.parametrize("goal", GOALS[:3])
def test_the_bound_is_tight_where_one_word_decides(length, max_tokens, goal):
    vote = masking(lambda words: 2 * ("c" in words), 3, max_tokens, rate=0.9, copies=MANY)
    vote.table = {"a": ["c"]}

    def shares_of(words):
        lost = np.mean([word == "c" for word in words[:max_tokens]])
        return np.array([1 - lost, 0, lost])

    goal = replace(goal, threshold=goal.threshold and (0, 0.25))
    target = target_of("a" * length, vote.table, max_tokens, goal=goal)
    certified, true = certified_and_true(vote, target, shares_of)
    assert certified == true


def test_copies_are_uniform_and_hide_what_lies_past_max_tokens():
    defense = defended("mask", rate=0.6, masks="token")
    copies = defense.copies_of(("a premise", "p q r, s t u"), 3000, 5, np.random.default_rng(0))
    counts = Counter(tuple(text.split()) for _, text in copies)
    assert counts.keys() == {*every_mask("pqr,s", 2)}
    assert chisquare(list(counts.values())).pvalue > 0.01
    assert {premise for premise, _ in copies} == {"a premise"}
    shorter = defended("mask", rate=0.6).copies_of(
        "p q r, s t u", 3000, 5, np.random.default_rng(0)
    )
    assert shorter == [re.sub("_( _)+", "_", text) for _, text in copies]


@pytest.mark.parametrize("model", ["bow", pytest.param("bert", marks=pytest.mark.slow)])
def test_a_hidden_word_leaves_no_trace_whatever_its_pieces(model):
    victim = defended("mask", model, rate=0.75, draws=1).victim()
    texts = ["the film was good", "the film was unputdownable"]
    first, second = (victim.predict([text] * 200, np.arange(200)) for text in texts)
    assert np.isclose(first, second, atol=1e-7).all(1).mean() == pytest.approx(0.75, abs=0.08)


def test_a_prediction_is_the_share_of_votes():
    vote = masking(lambda words: "a" in words, rate=0.75, draws=4000)
    shares = np.exp(vote.predict(["a b b b", "a a a b", ""], np.arange(3)))
    np.testing.assert_allclose(shares[:, 1], [0.25, 0.75, 0], atol=0.03)


def test_it_covers_only_edits_that_keep_the_number_of_tokens():
    mask, other = defended("mask"), safer(EVERY_SWAP)
    swaps = target_of("abc")
    targets = [
        swaps,
        replace(swaps, any_edits=AnyEdits(3, only_replaces=True)),
        replace(swaps, any_edits=AnyEdits(3, only_replaces=False)),
        *(Target.under(threat_model(one), 0, "a good film", 0) for one in ("disguise", "padding")),
    ]
    assert list(map(mask.covers, targets)) == [True, True, False, False, False]
    assert list(map(other.covers, targets)) == [True, False, False, False, False]


def test_safer_s_certificate_holds_for_the_exact_vote():
    """In a chain of six words, the sets of four differ from word to word."""
    table = {"a": ["b"], "b": ["a", "c"], "c": ["d"], "d": ["e"], "e": ["f", "d"]}
    defense, found = safer(table, size=4, copies=MANY), []
    assert [defense.set_of(word) for word in "aez"] == [[*"abcd"], [*"edfc"], ["z"]]
    for needed, words in product((1, 2, 3), ("abab", "bcad", "aaac", "ccbz")):

        def rule(copy, needed=needed):
            return int(sum(word in "ef" for word in copy) >= needed)

        def shares_of(one, rule=rule):
            votes = np.bincount(list(map(rule, product(*map(defense.set_of, one)))), minlength=2)
            return votes / votes.sum()

        vote = Vote(Reads(rule, 2, 300), defense, defense.settings)
        vote.table = table
        found.append(certified_and_true(vote, target_of(words, table), shares_of))
    assert all(certified <= true for certified, true in found)
    assert {certified for certified, _ in found} >= {0, 3, 4}


def test_the_contract_catches_a_bound_that_claims_too_much(monkeypatch):
    target = Target.under(threat_model("synonyms"), 0, TEXTS[0], 0)
    for defense in (defended("mask"), safer(threat_model("synonyms").synonyms.entries, size=2)):
        assert not list(overclaimed(defense, target))
        monkeypatch.setattr(defense, "least_share", lambda target, share, edits: share - 0.05)
        assert list(overclaimed(defense, target))
