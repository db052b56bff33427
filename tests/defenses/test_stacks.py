"""Purifiers around purifiers, against brute force on the real texts."""

from dataclasses import replace
from functools import cache, reduce
from unittest import mock

import numpy as np
import pytest
import torch
from bench.defenses.normalise import Normalise
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bench
from bench.contracts import toy
from bench.search.engine import Engine
from bench.threats.text.twins import confusables
from bench.threats.threat_model import Member, ProtocolSettings
from bench.victims.function_victim import FunctionVictim
from bench.victims.purifier import Purified, purified
from bench.victims.victim import FREE, Box, Mixture, Victim, Wrapper
from harness import evaluator_of, run_attack


class ByStretch(bench.Purifier):
    def purify(self, text, rng):
        return " ".join(map(self.reading, text.split(" ")))


class Table(ByStretch):
    def __init__(self, **becomes):
        self.becomes = becomes

    def reading(self, stretch):
        return self.becomes.get(stretch, stretch)


class Lower(ByStretch):
    def __init__(self):
        pass

    def reading(self, stretch):
        return stretch.lower()


class Negating(bench.Purifier):
    """What `film` becomes depends on whether the text has `Fine`, which a model reads as `fine`."""

    def __init__(self):
        pass

    def purify(self, text, rng):
        words = text.split(" ")
        return " ".join("awful" if w == "film" and "Fine" in words else w for w in words)

    def reading(self, stretch):
        return None if stretch == "film" else stretch


class Dropping(bench.Purifier):
    deterministic = False

    def __init__(self):
        pass

    def purify(self, text, rng):
        return " ".join(word if rng.random() < 0.5 else "so" for word in text.split())


PURIFIERS = {
    "normalise": Normalise(bench.Settings(), None),
    "lower": Lower(),
    "merging": Table(decent="fine", lousy="poor", story="good"),
    "reshaping": Table(so="", plot="bad plot", poor="so,so"),
    "negating": Negating(),
}
FEW_TWINS = {letter: twins[:1] for letter, twins in confusables().items()} | {"i": "ı"}
TABLE = toy.TABLE | {"cast": ["fine", "plot"]}
WORDS = st.sampled_from(["good", "Bad,", "plot", "film", "so", "Cast", "bad/good", "gооd"])
TEXTS = st.lists(WORDS, min_size=1, max_size=4).map(" ".join)
STACKS = st.lists(st.sampled_from(list(PURIFIERS)), min_size=1, max_size=3)


def stacked(victim, *purifiers):
    return reduce(Purified, reversed([PURIFIERS.get(one, one) for one in purifiers]), victim)


@cache
def model(defense, name, max_tokens=300):
    return toy.defended(defense, name, own={"max_tokens": max_tokens}).victim()


def margins_by_hand(victim, names, texts):
    for name in names:
        texts = [PURIFIERS[name].purify(text, None) for text in texts]
    scores = victim.predict(texts, np.zeros(len(texts), int))
    return scores[:, 1] - scores[:, 0]


def candidates(target):
    found = [target.original]
    for place, size in enumerate(target.sizes):
        stems = [one for one in found if np.count_nonzero(one) < target.max_swaps]
        found += [
            np.r_[one[:place], new, one[place + 1 :]] for one in stems for new in range(1, size)
        ]
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "inner", [("ibp", "cnn"), ("ibp", "bow", 2), ("minimax", "linear"), ("orig", "cnn", 2)], ids=str
)
@mock.patch("bench.threats.lookalikes.confusables", lambda: FEW_TWINS)
@settings(max_examples=12)
@given(STACKS, TEXTS, st.sampled_from(["synonyms", "lookalikes"]), st.sampled_from([-0.3, 2e-4]))
@example(["reshaping", "lower"], "so so good", "synonyms", 2e-4)
@example(["normalise", "lower", "merging"], "Cast gооd plot bad", "synonyms", 2e-4)
def test_every_proof_agrees_with_brute_force(inner, names, text, threat, shift):
    most = 1 if threat == "lookalikes" else 2
    victim, threat = model(*inner), toy.threat_model(threat, TABLE, max_swaps=most)
    whole = bench.Target.under(threat, 0, text, 1)
    texts = list(map(whole.render, candidates(whole)))
    # The boundary goes just beside the worst candidate, on either side.
    with torch.no_grad():
        bias = [one for one in victim.model.parameters() if one.shape == (2,)][-1]
        bias[1] -= margins_by_hand(victim, names, texts).min() + shift
    victim = type(victim)(victim.model, victim.vocabulary, victim.vectors)
    evaluator = replace(evaluator_of(stacked(victim, *names), [text], TABLE), threat=threat)
    (outcome,) = run_attack(evaluator, "exact", budget=10**6, splits=4)
    assert (outcome.stands, outcome.proof is not None) == (shift < 0, shift < 0)


SLOTS = [
    bench.Slot(0, 0, ["Fine ", "so "]),
    bench.Slot(0, 4, ["fine", "Fine", "decent", ""]),
    bench.Slot(4, 5, ["", " bad "]),
    bench.Slot(0, 9, ["so", "plot"]),
    bench.Slot(5, 9, ["story", "good", "gооd", "film"]),
    bench.Slot(10, 14, ["Poor", "lousy", "poor film"]),
]


@settings(max_examples=30)
@given(STACKS, st.lists(st.sampled_from(SLOTS), min_size=1, max_size=3, unique_by=id))
def test_under_edits_of_any_span_no_candidate_is_lost_or_wrongly_bounded(names, slots):
    class Own(bench.Threat):
        def slots(self, text):
            return slots

    victim, member = model("ibp", "cnn"), Member(Own(bench.Settings(), None, "cpu"), {"name": "a"})
    threat = replace(toy.threat_model("synonyms"), members=[member])
    stack, whole = stacked(victim, *names), bench.Target.under(threat, 0, "cast plot film", 1)
    every, kept = (
        margins_by_hand(victim, names, list(map(target.render, candidates(target))))
        for target in (whole, stack.merged(whole))
    )
    assert np.abs(every[:, None] - kept).min(1).max() < 1e-5
    assert whole.is_token_by_token or not (stack.can_bound(whole) or stack.can_relax(whole))
    if stack.can_bound(whole):
        ((low, high),) = stack.bounds([Box.whole(whole)])
        assert low[1] - high[0] - 1e-4 <= every.min()


@settings(max_examples=40)
@given(STACKS, TEXTS, st.sampled_from([2, 300]), st.randoms())
@example(["normalise", "lower", "merging"], "Cast gооd plot bad", 2, mock.Mock(choice=max))
def test_bounds_hold_every_candidate_of_a_box(names, text, max_tokens, random):
    victim = model("ibp", "cnn", max_tokens)
    stack = stacked(victim, *names)
    target = bench.Target.under(toy.threat_model("synonyms", TABLE), 0, text, 1)
    assert stack.can_bound(target) or {"reshaping", "negating", "merging"} & set(names)
    if stack.can_bound(target):
        fixed = np.array([random.choice(range(FREE, size)) for size in target.sizes], dtype=int)
        inside = [one for one in candidates(target) if ((fixed == FREE) | (one == fixed)).all()]
        margins = margins_by_hand(victim, names, list(map(target.render, inside)))
        ((low, high),) = stack.bounds([Box(target, fixed)])
        assert low[1] - high[0] - 1e-4 <= margins.min() <= margins.max() <= high[1] - low[0] + 1e-4


def test_unread_signs_that_together_join_the_last_word_read_are_not_bounded():
    stack, text = stacked(model("ibp", "cnn", 2), "lower"), "so good,."
    target = bench.Target(0, text, 1, bench.Tokens(text), [2, 3], [(",", "-"), (".", "x")], 2)
    assert bench.Tokens(target.render(np.array([1, 1]))).texts == ["so", "good-x"]
    assert not stack.can_bound(target)


@pytest.mark.parametrize(
    ("inner", "proof"), [(("ibp", "cnn"), "bounds"), (("minimax", "linear"), "relaxation")]
)
def test_a_stack_is_proven_without_a_query(inner, proof):
    defense = toy.defended(*inner)
    with torch.no_grad():
        [one for one in defense.model.parameters() if one.shape == (2,)][-1][1] += 1000
    stack = stacked(defense.victim(), "normalise", "lower", "merging")
    evaluator = evaluator_of(stack, ["a gооd film with a bad plot"], TABLE)
    evaluator = replace(evaluator, threat=toy.threat_model("synonyms+lookalikes", TABLE))
    (outcome,) = run_attack(evaluator, "exact", budget=0, splits=0)
    assert outcome.proof == proof


@pytest.mark.parametrize("names", [["negating"], ["negating", "lower"]])
def test_options_that_a_purifier_tells_apart_are_not_merged_by_what_lies_inside(names):
    stack = stacked(model("orig", "bow"), *names)
    target = bench.Target.under(toy.threat_model("synonyms", TABLE), 0, "cast film", 1)
    target = replace(target, options=[("cast", "fine", "Fine"), target.options[1]])
    assert stack.merged(target).options[0] == ("cast", "fine", "Fine")
    assert stacked(stack, "lower").merged(target).options[0] == ("cast", "fine")


def test_the_outermost_purifier_comes_first_and_each_draws_anew():
    seen = []
    victim = mock.Mock(Victim, classes=2, adversary=None, predict=lambda t, _: seen.extend(t))
    stacked(victim, Table(a="b"), Table(b="c", a="d")).predict(["a", ("a", "a")], np.zeros(2, int))
    assert seen == ["c", ("a", "c")]
    stacked(victim, Dropping(), Dropping()).predict([text := "a " * 2000], np.ones(1, int))
    assert seen[-1].count("a") == pytest.approx(500, abs=80)
    assert seen[-1:] == purified([Dropping(), Dropping()], [text], np.ones(1, int))


@pytest.mark.parametrize("defense", ["dne", "ran"])
def test_a_search_follows_the_stand_in_of_the_defense_inside(defense):
    victim, seeds = model(defense, "bow"), np.arange(1)
    stack = stacked(victim, "normalise", "merging")
    assert not (stack.deterministic or stack.is_provable or stack.relaxation)
    np.testing.assert_array_equal(
        stack.stand_in().predict(["a dеcent film"], seeds),
        victim.at_the_mean.predict(["a fine film"], seeds),
    )


@pytest.mark.parametrize("defense", ["ibp", "dne"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_purifier_that_draws_hides_every_proof_and_gets_a_steady_stand_in(defense, place):
    purifiers = ["lower"]
    purifiers.insert(place, Dropping())
    stack = stacked(model(defense, "cnn"), *purifiers)
    assert not (stack.deterministic or stack.is_provable or stack.has_bounds or stack.relaxation)
    texts, guide = ["a good film with a bad plot"] * 2, stack.stand_in()
    assert not np.array_equal(*stack.predict(texts, np.arange(2)))
    np.testing.assert_allclose(*guide.predict(texts, np.arange(2)), atol=1e-6)
    assert guide.deterministic and guide.gradients_at and not guide.is_provable


def test_a_function_that_turns_out_to_draw_does_so_under_its_wrappers_and_is_averaged_once():
    calls = mock.Mock(side_effect=toy.weighted({"good": 1}))
    function = FunctionVictim(lambda texts: calls(texts), ["good", "bad"])
    stack = stacked(function, "lower", "merging")
    assert stack.is_provable
    function.treat_as_randomised()
    assert not (stack.deterministic or stack.is_provable or stack.seeded)
    calls.reset_mock()
    stacked(stack, Dropping(), Dropping()).stand_in().predict(["good"], np.arange(1))
    assert calls.call_count == 8


@pytest.mark.parametrize("name", ["cnn", "bert"])
def test_gradients_pass_through_as_far_as_the_model_reads(name):
    victim = model("orig", name, 2)
    stack, threat = stacked(victim, "normalise", "lower"), toy.threat_model("synonyms")
    whole, read = (bench.Target.under(threat, 0, "good film bad", 1, most) for most in (None, 2))
    weights = np.eye(3)[None, [0, 0, 0]]
    (gradient,) = stack.gradients([Mixture(whole, weights)])
    np.testing.assert_allclose(gradient[:, :2], *victim.gradients([Mixture(read, weights[:, :2])]))
    assert gradient[:, :2].any() and not gradient[:, 2].any()


def test_a_search_takes_shortcuts_through_a_stack_on_a_transformer():
    stack = stacked(model("orig", "bert"), "normalise", "merging")
    guide = Engine(stack, ProtocolSettings(), 0, "a film").guide
    assert guide is not stack and guide.multiply_adds == model("orig", "bert").multiply_adds > 0
    texts, seeds = ["a dеcent film", "a fine film"], np.zeros(2, int)
    np.testing.assert_allclose(*guide.predict(texts, seeds), atol=1e-6)


def test_no_fact_of_a_victim_is_forgotten_by_the_wrapper():
    """A new one is passed on by `Wrapper`, or is listed here because a wrapper may change it."""
    of_the_text = {"max_tokens", "tokens_read", "reads_fixed_tokens", "reading", "merged"}
    derived = {"score", "score_as_texts", "cost", "read_of", "can_relax", "with_fixed_draws"}
    its_own = {"predict", "has_bounds", "stand_in", "adversary", "hypothesis_encoder", "word_sum"}
    derived |= {"has_bounds_under"}
    left = {name for name in vars(Victim) if not name.startswith("_")} - set(vars(Wrapper))
    assert left == of_the_text | derived | its_own
