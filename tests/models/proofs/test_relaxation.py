"""The relaxation against brute force on the real texts."""

import itertools
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts import toy
from bench.core import registry
from bench.core.errors import UnsoundError
from bench.models.bow import BagOfWords
from bench.models.proofs import relaxation, relaxed_batch, window_sums
from bench.models.proofs.linear_bounds import Units
from bench.threats.goal import Goal
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.purifier import Purified
from harness import evaluator_of, run_attack

WHOLE_LINEAR = {"shared": True, "neighbours": True, "ends": True}
VARIANTS = {
    "bow": ("bow", False, {}),
    "bow, cut": ("bow", False, {"max_tokens": 3}),
    "pairs": ("bow", True, {}),
    "deep pairs": ("bow", True, {"word_layer": False, "pair_layers": 3, "pair_dropout": 0.1}),
    **{f"cnn {width}": ("cnn", False, {"window": width}) for width in (1, 2, 3, 4, 7)},
    "cnn, cut": ("cnn", False, {"max_tokens": 3}),
    "cnn, shallow": ("cnn", False, {"hidden_layer": False}),
    "linear": ("linear", False, {}),
    "linear, whole": ("linear", False, WHOLE_LINEAR),
    "linear, cut": ("linear", False, WHOLE_LINEAR | {"max_tokens": 3}),
    "linear on pairs": ("linear", True, WHOLE_LINEAR),
    "local": ("local", True, {}),
}
GOALS = st.just(Goal()) | st.builds(
    Goal,
    threshold=st.none() | st.tuples(st.integers(0, 1), st.sampled_from([0.05, 0.4, 0.9])),
    target=st.none() | st.integers(0, 1),
)
WORDS = st.sampled_from([*toy.TABLE, *toy.TABLE, "the", ",", "GOOD", "unheard-of"])
TEXTS = st.builds(
    lambda first, rest: " ".join([first, *rest]),
    st.sampled_from([*toy.TABLE]),
    st.lists(WORDS, max_size=4),
)


@cache
def untrained(variant, classes=2, defense="orig"):
    model, pairs, own = VARIANTS[variant]
    return toy.defended(defense, model, pairs, classes, own=own)


def random_victim(variant, classes=2, seed=0, scale=1.0, ties=False):
    defense, rng = deepcopy(untrained(variant, classes)), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in defense.parameters():  # Padding's vector is not zero either.
            drawn = torch.randn(weight.shape, generator=rng)
            weight.copy_(scale * (drawn.mul(0.7).round() if ties else drawn))
    return defense.victim()


def target_of(victim, text, label=1, limit=None, goal=None, premise=None):
    threat = ThreatModel(load_synonyms(toy.TABLE), limit, goal=goal or Goal())
    return bench.Target.under(threat, 0, text, label, victim.max_tokens, premise)


def true_margins(victim, target):
    every = (np.array(one) for one in itertools.product(*map(range, target.sizes)))
    allowed = [one for one in every if np.count_nonzero(one) <= target.max_swaps]
    examples = [target.example(target.render(one)) for one in allowed]
    margins = target.margin(victim.predict(examples, np.zeros(len(examples), int)))
    return dict(zip(map(tuple, allowed), margins, strict=True))


def excess(victim, targets, splits):
    """How far a bound is above the true least margin, at most, when it is tightened to the end."""
    worst = -np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(relaxation._Search, "_undecided", lambda search: [*search.regions])
        patch.setattr(relaxation._Search, "_to_split", splits_any(splits))
        found = victim.relaxation.bound(targets, splits)
    for target, one in zip(targets, found, strict=True):
        margins = true_margins(victim, target)
        # No honest run may be stopped as unsound.
        assert not window_sums.LAYER_ROUNDING or one._replace(bound=-np.inf).is_borne_out(
            margins[tuple(one.candidate)]
        )
        worst = max(worst, one.bound - min(margins.values()))
    return worst


def splits_any(most):
    def to_split(search, regions, splits):
        return regions[:1] if len(regions) <= most and regions[0].loosest is not None else []

    return to_split


@pytest.mark.parametrize(
    "examples", [5, pytest.param(60, marks=pytest.mark.slow)], ids=["quick", "thorough"]
)
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_bound_never_exceeds_the_least_margin(variant, examples):
    @settings(max_examples=examples)
    @given(
        texts=st.lists(st.tuples(TEXTS, st.sampled_from([None, 1, 2])), min_size=1, max_size=3),
        goal=GOALS,
        classes=st.integers(2, 3),
        seed=st.integers(0, 9999),
        scale=st.sampled_from([0.3, 1, 1e-3, 1e-4, 30, 1e4]),
        ties=st.booleans(),
    )
    def check(texts, goal, classes, seed, scale, ties):
        victim, targets = random_victim(variant, classes, seed, scale, ties), []
        labels = [label for label in range(classes) if label != goal.target]
        for n, (text, limit) in enumerate(texts):
            premise = toy.paired([text])[0][0] if VARIANTS[variant][1] else None
            label = labels[(seed + n) % len(labels)]
            targets.append(target_of(victim, text, label, limit, goal, premise))
        assert excess(victim, targets, splits=3) <= 0

    check()


def excess_over_seeds(variant, scale=1.0, text="good film , bad plot"):
    victims = (random_victim(variant, seed=seed, scale=scale) for seed in range(6))
    return max(excess(victim, [target_of(victim, text)], splits=2) for victim in victims)


def without_heights(units, chords=Units.chords):
    slopes, heights = chords(units)
    return slopes, 0 * heights


@pytest.mark.parametrize("variant", ["bow", "cnn 3"])
def test_brute_force_catches_a_bound_that_is_unsound_on_purpose(monkeypatch, variant):
    assert excess_over_seeds(variant) <= 0
    monkeypatch.setattr(Units, "chords", without_heights)
    assert excess_over_seeds(variant) > 0.01


def test_the_allowance_for_rounding_is_needed_and_enough(monkeypatch):
    text = "the cast , " * 90 + "good film"
    assert excess_over_seeds("cnn, shallow", 30, text) <= 0
    monkeypatch.setattr(window_sums, "LAYER_ROUNDING", 0)
    monkeypatch.setattr(window_sums, "TOKEN_ROUNDING", 0)
    assert excess_over_seeds("cnn, shallow", 30, text) > relaxation.PROOF_MARGIN


@pytest.mark.parametrize("variant", ["linear", "cnn, shallow"])
def test_with_tiny_weights_the_allowance_for_the_softmax_is_needed_and_enough(monkeypatch, variant):
    assert -2e-6 < excess_over_seeds(variant, 1e-3) <= 0
    monkeypatch.setattr(relaxed_batch, "SOFTMAX_ROUNDING", 0)
    assert excess_over_seeds(variant, 1e-3) > 0


def test_a_barely_trained_linear_model_gets_its_proofs(small):
    settings = {"train.epochs": 1, "train.learning_rate": 1e-4, "train.batch_size": 8}
    (record,) = bench.run(**small | {"model": "linear", "attack": "auto", "set": settings})
    assert "relaxation" in {outcome.proof for outcome in record.outcomes}


@pytest.mark.parametrize("variant", ["cnn, shallow", "linear, whole"])
@given(TEXTS, st.sampled_from([None, 1, 2]), st.integers(0, 99))
@pytest.mark.slow
def test_without_a_hidden_layer_it_is_exact(variant, text, limit, seed):
    victim = random_victim(variant, 3, seed, 0.3)
    target = target_of(victim, text, limit=limit)
    (found,), margins = victim.relaxation.bound([target], 0), true_margins(victim, target)
    least = pytest.approx(min(margins.values()), abs=1e-3)
    assert (found.bound, margins[tuple(found.candidate)]) == (least, least)


def with_least_margin(victim, target, margin):
    *_, bias = getattr(victim, "victim", victim).model.classifier.parameters()
    with torch.no_grad():
        bias[1] += margin - min(true_margins(victim, target).values())
    return victim


def test_slopes_and_then_splits_each_raise_the_bound(monkeypatch):
    victim = random_victim("bow")
    targets = [target_of(victim, "good film bad plot fine")]
    with_splits, with_slopes = (excess(victim, targets, splits) for splits in (12, 0))
    monkeypatch.setattr(relaxation, "FIRST_STEPS", 0)
    assert excess(victim, targets, 0) + 0.1 < with_slopes < with_splits - 0.1


LONG = "good film , bad plot , great film , awful plot , " * 4  # Billions of candidates.


def leaning(margin):
    """`LONG`'s least margin is about this."""
    victim = random_victim("cnn, shallow", scale=0.3)
    (found,) = victim.relaxation.bound([target_of(victim, LONG)], 0)
    with torch.no_grad():
        victim.model.classifier[0].bias[1] += margin - found.bound
    return victim


def test_auto_proves_without_a_search_what_enumeration_cannot():
    evaluator = evaluator_of(leaning(0.01), [LONG], toy.TABLE)
    (new,), (old,) = run_attack(evaluator, "auto"), run_attack(evaluator, "exact")
    assert (new.status, new.proof, new.queries) == ("held", "relaxation", 0)
    assert (old.status, old.proof) == ("held", None)


@pytest.mark.parametrize("name", ["auto", "exact"])
def test_the_candidate_that_attains_the_bound_is_an_attack(monkeypatch, name):
    def concede(attack, evaluation):
        for target in evaluation.targets:
            evaluation.judge(target, None)

    for member in ("gradient", "ga"):
        monkeypatch.setattr(registry.load("attack", member, bench.Attack), "run", concede)
    evaluator = evaluator_of(leaning(-0.002), [LONG], toy.TABLE)
    own = {"splits": 0, "budget": 1} if name == "exact" else {}
    (outcome,) = run_attack(evaluator, name, **own)
    assert (outcome.status, outcome.broken_by) == ("fooled", "a" if own else "relaxation")


def test_its_looks_at_the_model_count_as_queries():
    victim = random_victim("bow", 3)
    text = "good film bad plot"
    with_least_margin(victim, target_of(victim, text), 0)
    with_least_margin(victim, target_of(victim, text), -0.05)

    def status(limit):
        evaluator = evaluator_of(victim, [text], toy.TABLE, max_queries=limit)
        evaluator = replace(evaluator, labels=list("abc"))
        return run_attack(evaluator, "exact", splits=0, budget=1)[0].status

    # One candidate for each of the two other classes.
    assert (status(1), status(None)) == ("held", "fooled")


def test_a_run_stops_at_a_bound_that_the_model_contradicts(monkeypatch):
    victim, bound = leaning(-0.05), relaxation.Relaxation.bound
    monkeypatch.setattr(
        relaxation.Relaxation,
        "bound",
        lambda *given: [one._replace(bound=one.bound + 0.1) for one in bound(*given)],
    )
    with pytest.raises(UnsoundError, match="In row 0, the model contradicts"):
        run_attack(evaluator_of(victim, [LONG], toy.TABLE), "auto")


@pytest.mark.parametrize(
    ("defense", "own", "applies"),
    [
        ("adv", {}, True),
        ("ibp", {"width": 8}, True),
        ("dne", {"predict": "mean"}, True),
        ("dne", {}, False),
        ("ran", {}, False),
    ],
)
def test_it_applies_under_each_deterministic_defense(defense, own, applies):
    victim = toy.defended(defense, "cnn", **own).victim()
    target = target_of(victim, "good film , bad plot")
    assert victim.can_relax(target) == applies
    assert not applies or -0.1 < excess(victim, [target], 2) <= 0


@pytest.mark.parametrize("name", ["spelling", "normalise"])
@pytest.mark.parametrize("text", ["the flim was g\u043eod , bad/awful", "(good) film so so , bad"])
@pytest.mark.parametrize("variant", ["cnn, shallow", "cnn, cut"])
def test_it_sees_through_a_wrapper(name, text, variant):
    plugin = registry.load("defense", name, bench.Purifier)
    wrapper = plugin(plugin.Settings(), load_synonyms(toy.TABLE))
    victim = Purified(random_victim(variant, scale=0.3), wrapper)
    target = target_of(victim, text)
    assert victim.can_relax(target)
    assert -0.1 < excess(victim, [target], 2) <= 0


def test_a_wrapper_that_does_not_say_how_it_reads_a_word_has_none():
    class Shuffling(bench.Purifier):
        def purify(self, text, rng):
            return " ".join(sorted(text.split()))

    victim = Purified(random_victim("cnn 3"), Shuffling(bench.Settings(), load_synonyms(toy.TABLE)))
    assert not victim.can_relax(target_of(victim, "bad good"))


def test_another_function_than_the_one_described_has_none():
    class Squared(BagOfWords):
        def encode(self, vectors, mask):
            return super().encode(vectors, mask) ** 2

    squared, curved = toy.defended(), toy.defended()
    squared.model.__class__, curved.model.classifier[1] = Squared, torch.nn.Tanh()
    hooked, deep = toy.defended(), toy.defended(pairs=True)
    hooked.model.classifier.register_forward_hook(lambda _, __, logits: 2 * logits)
    deep.model.each_word = torch.nn.Sequential(deep.model.each_word, torch.nn.Tanh())
    others = [toy.defended(model="lstm"), toy.defended(model="cnn", own={"pooling": "max"})]
    each = (squared, curved, hooked, deep, *others)
    assert [one.victim().relaxation for one in each] == [None] * 6


def test_a_run_stops_at_a_change_that_the_description_lacks():
    victim = leaning(0.5)
    victim.model.head = lambda encoding: 2 * victim.model.classifier(encoding)
    with pytest.raises(UnsoundError, match="the model contradicts the relaxation"):
        run_attack(evaluator_of(victim, [LONG], toy.TABLE), "auto")


def test_a_limit_that_is_too_large_to_count_is_proven_as_no_limit(monkeypatch):
    victims = leaning(0.01), leaning(-0.002)
    target = target_of(victims[0], LONG)
    size = victims[0].relaxation._size(victims[0].relaxation._lattice(target), Goal())
    monkeypatch.setattr(relaxation, "MOST_FOR_ONE", size)
    evaluators = (evaluator_of(one, [LONG], toy.TABLE, max_swaps=3) for one in victims)
    outcomes = [run_attack(one, "exact", splits=0, budget=1)[0] for one in evaluators]
    assert [(o.proof, o.claimed) for o in outcomes] == [("relaxation", False), (None, False)]


def test_a_window_with_too_many_combinations_is_left_alone():
    victim = toy.defended(model="cnn", own={"window": 64}).victim()
    assert victim.can_relax(target_of(victim, "good film"))
    assert not victim.can_relax(target_of(victim, "good film " * 40))


def test_weights_that_overflow_prove_nothing():
    victim = random_victim("pairs", scale=1e20)
    (found,) = victim.relaxation.bound([target_of(victim, "good film", premise="a plot")], 4)
    assert found.bound < 0
