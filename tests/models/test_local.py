"""`local` against brute force on the real texts."""

import itertools
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

import bench
from bench.contracts import toy
from bench.models.local.reading import Reading
from bench.models.proofs import local_sums
from bench.runner.inputs import weights_file
from bench.threats.goal import Goal
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.training.checkpoint import Checkpoint
from harness import backpropagated

WORDS = st.sampled_from([*toy.TABLE, *toy.TABLE, "the", "movie", "GOOD", "unheard-of"])
TEXTS = st.tuples(st.sampled_from([*toy.TABLE]), st.lists(WORDS, max_size=4)).map(
    lambda parts: " ".join([parts[0], *parts[1]])
)
PAIRS = [
    ("the film was fine", "a good film"),
    ("a bad plot , a poor cast", "bad plot , so fine"),
    ("a plot", "the cast"),
    ("so good", ""),
    ("", "great great"),
]
LABELS = [1, 0, 2, 1, 0]


@cache
def untrained(classes, max_tokens):
    defense = toy.defended(model="local", pairs=True, own={"max_tokens": max_tokens})
    model, words = defense.model, defense.vocabulary
    task = bench.Task(list("abcd"[:classes]), True, words, torch.zeros(len(words), 12), 12)
    return type(model)(model.settings, task).eval(), words


def random_victim(classes=3, max_tokens=300, seed=0, scale=0.5):
    model, words = untrained(classes, max_tokens)
    model, rng = deepcopy(model), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in model.parameters():  # Padding's vector is not zero either.
            weight.copy_(scale * torch.randn(weight.shape, generator=rng))
    return bench.WordVictim(model, words)


def candidates(text, swaps=None):
    words = text.split()
    every = itertools.product(*([word, *toy.TABLE.get(word.lower(), ())] for word in words))
    return [" ".join(c) for c in every if sum(map(str.__ne__, c, words)) <= (swaps or len(c))]


def proof_and_truth(victim, premise, text, label=1, swaps=None, goal=None):
    """The bound, the margin of the candidate that it names, and the least margin of any text."""
    threat = ThreatModel(load_synonyms(toy.TABLE), swaps, goal=goal or Goal())
    target = bench.Target.under(threat, 0, text, label, victim.max_tokens, premise)
    (found,) = victim.relaxation.bound([target], 0)
    texts = [target.render(found.candidate), *candidates(text, swaps)]
    scores = victim.predict([(premise, one) for one in texts], np.zeros(len(texts), int))
    named, *margins = target.margin(scores)
    return found, named, min(margins)


@settings(max_examples=40)
@given(
    premise=st.lists(WORDS, max_size=5).map(" ".join),
    text=TEXTS,
    classes=st.integers(2, 4),
    max_tokens=st.sampled_from([1, 3, 300]),
    swaps=st.sampled_from([None, 1, 2]),
    seed=st.integers(0, 9999),
    scale=st.sampled_from([0.1, 0.5, 3]),
    goal=st.just(Goal())
    | st.builds(
        Goal,
        threshold=st.none() | st.tuples(st.integers(0, 1), st.sampled_from([0.05, 0.4, 0.9])),
        target=st.none() | st.integers(0, 1),
    ),
)
def test_the_proof_is_sound_and_where_a_goal_is_one_difference_of_logits_it_is_exact(
    premise, text, classes, max_tokens, swaps, seed, scale, goal
):
    victim = random_victim(classes, max_tokens, seed, scale)
    labels = [label for label in range(classes) if label != goal.target]
    label = labels[seed % len(labels)]
    found, named, least = proof_and_truth(victim, premise, text, label, swaps, goal)
    assert found.bound <= least
    assert found.is_borne_out(named)
    if goal == Goal() or classes == 2:
        exact = pytest.approx(least, abs=2 * found.allowance + 1e-5)
        assert (found.bound, named) == (exact, exact)


def test_the_allowance_for_rounding_is_enough_and_small_on_a_long_text(monkeypatch):
    monkeypatch.setattr(local_sums, "OPTIONS_AT_ONCE", 100)
    text = "the cast , " * 90 + "good film"
    for seed in range(3):
        found, _, least = proof_and_truth(random_victim(seed=seed), "a good film " * 30, text)
        assert least - 1e-3 * abs(least) - 0.01 < found.bound <= least


def test_the_premise_and_the_order_of_its_words_change_what_a_swap_does():
    premises = ["good film", "film good", "bad plot"]
    examples = [(premise, text) for premise in premises for text in ("good", "fine")]
    scores = random_victim().predict(examples, np.zeros(6, int))
    effects = np.diff((scores[:, 0] - scores[:, 1]).reshape(3, 2))[:, 0]
    assert np.diff(np.sort(effects)).min() > 1e-3


def test_a_word_matches_itself_and_the_words_that_it_is_a_substitute_of():
    model, words = untrained(2, 300)
    texts = [["good", "great", "plot", "unheard"], ["fine", "good", "story", "unheard"]]
    premise, ids = (torch.tensor([*map(words.id_of, text)]) for text in texts)
    assert model.reader.matches(ids, premise.expand(4, -1)).int().tolist() == [
        [1, 1, 0, 0],
        [1, 0, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 0],
    ]


@pytest.mark.parametrize("swaps", [None, 1])
def test_minimax_has_the_loss_and_the_gradient_of_the_true_worst_case(swaps):
    ours, theirs = (
        toy.defended("minimax", "local", True, 3, swaps=swaps, ramp=0).train() for _ in "ab"
    )
    for defense in (ours, theirs):  # At zero, a repeated word's places would tie.
        own = torch.Generator().manual_seed(0)
        torch.nn.init.normal_(defense.model.reader.from_start, std=0.3, generator=own)
    leads = []
    for (premise, text), label in zip(PAIRS, LABELS, strict=True):
        each = [(premise, one) for one in candidates(text, swaps)]
        logits = theirs.clean_logits(toy.batch_of(theirs, each, [label] * len(each)))
        leads.append((logits[:, [label]] - logits).amin(0))
    expected = cross_entropy(-torch.stack(leads), torch.tensor(LABELS))
    expected.backward()
    assert sum(backpropagated(ours, PAIRS, LABELS)) == pytest.approx(expected.item(), abs=1e-5)
    for found, true in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(
            found.grad.to_dense(), true.grad.to_dense(), atol=1e-5, rtol=1e-4
        )


def test_only_real_options_are_computed_and_only_the_worst_are_differentiated(monkeypatch):
    calls, terms = [], Reading.terms

    def counted(read, rows, *rest):
        calls.append((read, len(rows), torch.is_grad_enabled()))
        return terms(read, rows, *rest)

    monkeypatch.setattr(Reading, "terms", counted)
    defense = toy.defended("minimax", "local", True, ramp=0).train()
    backpropagated(defense, [("a film", "the good plot"), ("so", "poor")], [0, 1])
    read = calls[0][0]
    assert calls == [(read, 1 + 3 + 2 + 2, False), (read, 4, True)]


def test_interval_bounds_hold_every_candidate_and_are_refused_with_matches():
    victim = toy.defended("ibp", "local", True, 3, width=8).victim()
    threat, (premise, text) = ThreatModel(load_synonyms(toy.TABLE)), PAIRS[1]
    box = bench.Box.whole(bench.Target.under(threat, 0, text, 0, 300, premise))
    ((low, high),) = victim.bounds([box])
    each = [victim.vocabulary.encode_example((premise, one), 300) for one in candidates(text)]
    words = bench.Words.of(each, toy.CPU)
    logits = victim.model.classify(victim.embed(words.ids), words).detach().numpy()
    assert ((low - 1e-6 <= logits) & (logits <= high + 1e-6)).all()
    with pytest.raises(bench.InputError, match=r"local\.matches=false"):
        toy.defended("ibp", "local", True, own={"matches": True}).victim().bounds([box])


def test_the_vectors_start_as_the_principal_components():
    model = toy.defended(model="local", pairs=True, own={"components": 3, "smoothed": False}).model
    left, sizes, _ = np.linalg.svd(model._pretrained.numpy(), full_matrices=False)
    expected = np.abs(left * sizes)[:, 2::-1]
    found = model.embedding.weight.detach().abs().numpy()
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-5)


def test_a_smoothed_vector_keeps_its_length_and_turns_towards_its_substitutes():
    model, words = untrained(2, 300)
    given = torch.zeros(len(words), 2)
    for word, vector in {"good": (2, 0), "decent": (0, 1), "fine": (0, 3), "the": (1, 0)}.items():
        given[words.id_of(word)] = torch.tensor(vector)
    model = type(model)(model.settings, bench.Task(["a", "b"], True, words, given, 2))
    model.load_pretrained()
    found = model.embedding.weight.detach()[[words.id_of("the"), words.id_of("good"), 0]]
    expected = torch.tensor([[1, 0], [2**0.5, 2**0.5], [0, 0]])
    torch.testing.assert_close(found / found[0, 0], expected)


def test_vectors_stored_in_a_byte_each_predict_as_before():
    victim, other = random_victim(scale=4), random_victim(seed=1)
    other.model.load_state_dict(victim.model.state_dict() | victim.model.packed())
    seeds = np.zeros(len(PAIRS), int)
    assert (other.predict(PAIRS, seeds) == victim.predict(PAIRS, seeds)).all()


@pytest.mark.slow
def test_a_run_proves_all_that_it_does_not_break_and_stores_small_vectors(small):
    settings = {"train.epochs": 2, "train.rows": 300, "train.batch_size": 16, "local.hidden": 16}
    flags = {"dataset": "toy-nli", "model": "local", "defense": "minimax", "set": settings}
    table = {"a": ["one", "some"], "the": ["this", "that"], "man": ["boy"], "is": ["was"]}
    (record,) = bench.run(**small | flags | {"attack": "auto", "examples": 30, "synonyms": table})
    assert record.metrics["certified_accuracy"] == record.metrics["robust_accuracy"]
    assert "relaxation" in {outcome.proof for outcome in record.outcomes}
    weights = Checkpoint.read(weights_file(record.model.checkpoint)).weights
    assert weights["model.embedding.weight"].dtype == torch.int8


def test_single_texts_are_refused(small):
    with pytest.raises(bench.InputError, match="classify single texts, and local cannot"):
        bench.run(**small | {"model": "local"})
