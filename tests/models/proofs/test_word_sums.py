"""Proofs under `any`, against every text that a few edits can make."""

from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pytest
import torch

from bench import Synonyms, Target, Task, Vocabulary, WordVictim
from bench.contracts.toy import batch_of, defended, threat_model
from bench.models.linear import Linear
from bench.models.proofs.relaxation import PROOF_MARGIN
from bench.threats.anything import Anything
from bench.threats.goal import Goal

KNOWN, UNSEEN = ("a", "b", ","), "new"
MOST = 3


def victim_with(seed, classes=2, pairs=False, **settings):
    words = Vocabulary(KNOWN, Synonyms("", {}))
    task = Task([*"xyz"][:classes], pairs, words, torch.empty(0, 0), 0)
    model, rng = Linear(Linear.Settings(**settings), task), np.random.default_rng(seed)
    with torch.no_grad():
        model.weight.copy_(torch.tensor(rng.normal(0, 0.4, model.weight.shape)))
        model.bias.copy_(torch.tensor(rng.normal(0, 0.5, classes) * rng.choice([0.1, 1, 4])))
    return WordVictim(model.eval(), words)


def threat_with(edits="all", **limits):
    threat = threat_model("any", **limits)
    plugin = Anything(Anything.Settings(edits=edits), threat.synonyms, "cpu")
    return replace(threat, members=[threat.members[0]._replace(threat=plugin)])


@cache
def within(tokens, count, edits, protected):
    """Every sequence of tokens that so many edits make. A protected token is in upper case."""
    if not count:
        return frozenset([tuple(one.upper() if one in protected else one for one in tokens)])
    found = set(earlier := within(tokens, count - 1, edits, protected))
    for one in earlier:
        for place in range(len(one) + 1):
            before, after = one[:place], one[place + 1 :]
            if place < len(one) and not one[place].isupper():
                found.update((*before, new, *after) for new in (*KNOWN, UNSEEN))
                found.update([(*before, *after)] if edits == "all" else ())
            if edits == "all":
                found.update((*before, new, *one[place:]) for new in (*KNOWN, UNSEEN))
    return frozenset(found)


def is_met(victim, target, texts):
    """A tie that rounding could decide counts, since no proof may rest on one."""
    examples = [target.example(text) for text in texts]
    scores = victim.predict(examples, np.zeros(len(examples), np.int64))
    return target.margin(scores).min() <= PROOF_MARGIN


def cases(goal, edits="all", protected=(), count=12, **model):
    """Each with the most edits that cannot meet the goal, by brute force, up to `MOST`."""
    threat = threat_with(edits, max_swaps=MOST, goal=goal, protected=frozenset(protected))
    for seed in range(count):
        victim, rng = victim_with(seed, **model), Random(seed)
        lean = rng.choice(KNOWN)
        tokens = tuple(rng.choices([*KNOWN, UNSEEN, *[lean] * 6], k=seed % 7))
        text, premise = (
            " ".join(tokens).replace(" , ", ","),
            "b a new" if victim.model.pairs else None,
        )
        (said,) = goal.decide(victim.predict([(premise, text) if premise else text], np.zeros(1)))
        if said != goal.target:
            target = Target.under(threat, 0, text, int(said), victim.max_tokens, premise)
            each = (within(tokens, n, edits, protected) for n in range(1, MOST + 1))
            fooled = (is_met(victim, target, map(" ".join, texts)) for texts in each)
            yield victim, threat, target, next((n for n, yes in enumerate(fooled) if yes), MOST)


@pytest.mark.parametrize(
    ("goal", "others"),
    [
        (Goal(), {"bounded": True}),
        (Goal(), {"classes": 3}),
        (Goal(), {"classes": 3, "bounded": True, "max_tokens": 4}),
        (Goal(), {"max_tokens": 2}),
        (Goal(), {"pairs": True, "max_tokens": 5}),
        (Goal(), {"edits": "replace", "max_tokens": 4, "bounded": True}),
        (Goal(), {"protected": ("a",), "max_tokens": 5, "bounded": True}),
        (Goal(threshold=(1, 0.7)), {"bounded": True, "max_tokens": 5}),
        (Goal(target=0), {"max_tokens": 5}),
    ],
)
def test_the_edits_proven_are_exact_and_one_more_gives_a_counterexample(goal, others):
    seen = set()
    for victim, threat, target, true in cases(goal, **others):
        assert min(MOST, victim.word_sum.edits_proven(target)) == true
        if true < MOST:
            texts = victim.word_sum.worst_texts(target, true + 1)
            assert is_met(victim, target, texts)
            assert all(len(threat.swaps_between(target.text, one)) <= true + 1 for one in texts)
        seen.add(true)
    assert len(seen) > 1


@pytest.mark.parametrize("goal", [Goal(target=2), Goal(threshold=(0, 0.4))])
def test_among_three_classes_a_target_or_a_threshold_is_never_proven_too_far(goal):
    found = [
        (min(MOST, victim.word_sum.edits_proven(target)), true)
        for victim, _, target, true in cases(goal, count=20, classes=3, max_tokens=5, bounded=True)
    ]
    assert all(proven <= true for proven, true in found)
    assert sum(0 < proven == true for proven, true in found) >= 3


def worked_example(text, max_tokens=2048):
    """`a` gives the first class a lead of 1, and `b` takes 1 away. It starts at 0.25."""
    victim = victim_with(0, bounded=True, max_tokens=max_tokens)
    with torch.no_grad():
        victim.model.weight.zero_()
        victim.model.log_scale.zero_()
        victim.model.weight[victim.vocabulary.id_of("a")] = torch.tensor([7.0, -7.0])
        victim.model.weight[victim.vocabulary.id_of("b")] = torch.tensor([-7.0, 7.0])
        victim.model.bias.copy_(torch.tensor([0.25, 0]))
    return victim.word_sum.edits_proven(Target.under(threat_with(), 0, text, 0, max_tokens))


def test_each_replacement_costs_a_bounded_model_twice_its_bound():
    assert [worked_example("a " * count) for count in (0, 1, 2, 9, 100)] == [0, 0, 1, 4, 50]


def test_words_past_the_models_reach_do_not_count_for_it():
    assert worked_example("a " * 100, max_tokens=8) == 4


def test_a_model_with_weights_for_places_or_pairs_has_no_such_proof():
    assert victim_with(0, shared=True).word_sum
    assert not any(victim_with(0, **{name: True}).word_sum for name in ("ends", "neighbours"))


@pytest.mark.parametrize("weight", [np.nan, -np.inf])
def test_nor_has_one_with_a_weight_that_is_no_finite_number(weight):
    victim = victim_with(0)
    with torch.no_grad():
        victim.model.weight[victim.vocabulary.id_of("b"), 0] = weight
    assert victim.word_sum is None


def test_a_subclass_that_predicts_otherwise_does_not_inherit_it():
    class Squared(Linear):
        def classify(self, vectors, words):
            return super().classify(vectors, words) ** 2

    plain = victim_with(0)
    plain.model.__class__ = Squared
    assert plain.word_sum is None


@pytest.mark.parametrize("pairs", [False, True])
def test_training_sees_the_true_worst_case_if_some_word_has_each_extreme(pairs):
    own = dict.fromkeys(("shared", "neighbours", "ends"), False) | {"bounded": True}
    defense = defended("minimax", "linear", pairs, 3, own=own, anything=True, swaps=2)
    worst = ["good", "bad", "fine"]
    with torch.no_grad():
        for word, row in zip(worst, 2 * torch.eye(3) - 1, strict=True):
            defense.model.weight[defense.vocabulary.id_of(word), -3:] = row
    defense.train()

    def leads(texts, label):
        examples = [("the plot", " ".join(one)) if pairs else " ".join(one) for one in texts]
        batch = batch_of(defense, examples, [label] * len(examples))
        logits = defense.clean_logits(batch)
        return batch, (logits[:, [label]] - logits).amin(0)

    for label, text in enumerate([("the", "good", "film"), ("plot",), ()]):
        texts, true = {text}, []
        for _ in range(3):
            true.append(leads(texts, label)[1])
            texts |= {
                (*one[:place], word, *one[place + taken :])
                for one in texts
                for place in range(len(one) + 1)
                for word in worst
                for taken in (0, 1)
            }
        (found,) = defense.margins(leads([text], label)[0], np.random.default_rng(0), drop=0)
        torch.testing.assert_close(found, torch.stack(true, 1), atol=1e-5, rtol=0)
