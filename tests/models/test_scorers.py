"""Each fast scorer against the plain forward pass, over its model's settings."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts.toy import SENTENCES, TABLE, defended, plain_scores, random_queries
from bench.models.bow import BagOfWords
from bench.models.scoring.prefixes import SharedLstm
from bench.models.scoring.scorer import by_length
from bench.search.memory import Memory
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.batching import Batcher

VARIANTS = [
    ("bow", False, ()),
    ("bow", True, ()),
    *(("cnn", False, (("window", width),)) for width in (1, 2, 3, 4, 7)),
    *(("lstm", False, (("layers", layers),)) for layers in (1, 2, 3)),
    ("bow", True, (("word_layer", False), ("pair_layers", 3), ("pair_dropout", 0.1))),
    ("cnn", False, (("hidden_layer", False),)),
    ("cnn", False, (("pooling", "max"),)),
    ("lstm", False, (("hidden_layer", False), ("pooling", "last"))),
    ("decomatt", True, ()),
    ("decomatt", True, (("attention", "scalar"),)),
    ("infersent", True, ()),
]


@cache
def victim_of(model, pairs, own):
    defense = defended("orig", model, pairs, classes=3, own=dict(own))
    with torch.no_grad():
        # Large weights, so that an error would show; and no vector at zero, padding's included.
        for weight in defense.parameters():
            weight.mul_(2).add_(0.01)
    return defense.victim()


@pytest.mark.parametrize(("model", "pairs", "own"), VARIANTS)
@settings(max_examples=25)
@given(
    examples=st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4),
    seed=st.integers(0),
    batch_tokens=st.sampled_from([30, 8192]),
)
def test_a_scorer_equals_the_plain_forward_pass(model, pairs, own, examples, seed, batch_tokens):
    victim = victim_of(model, pairs, own)
    queries = random_queries(examples, pairs, np.random.default_rng(seed))
    victim.batch_tokens = batch_tokens
    scores, failures = Batcher(victim).score(queries)
    assert not failures
    np.testing.assert_allclose(scores, plain_scores(victim, queries), atol=1e-4, rtol=1e-5)


def target_of(text, premise=None):
    return bench.Target.under(ThreatModel(load_synonyms(TABLE)), 0, text, 0, premise=premise)


def query_of(target):
    swaps = target.single_swaps(target.original)
    return bench.Query(target, swaps, np.zeros(len(swaps), int))


def test_a_subclass_that_computes_something_else_does_not_inherit_the_shortcut():
    class Squared(BagOfWords):
        def encode(self, vectors, mask):
            return super().encode(vectors, mask) ** 2

    defense = defended()
    defense.model.__class__ = Squared
    victim, queries = defense.victim(), [query_of(target_of("a good film"))]
    np.testing.assert_allclose(victim.score(queries), plain_scores(victim, queries), atol=1e-5)


def test_an_lstm_reads_a_shared_prefix_once(monkeypatch):
    steps, advance = [], SharedLstm._advance
    monkeypatch.setattr(SharedLstm, "_advance", lambda *a: steps.append(len(a[1])) or advance(*a))
    defended(model="lstm").victim().score([query_of(target_of("the cast was good , plot !"))])
    assert steps == [1, 1, 1, 3, 3, 3, 3]


def test_a_premise_is_encoded_once_in_a_whole_search():
    victim, encoded = defended(model="infersent", pairs=True).victim(), []
    encode = victim.model.encode_premise
    victim.model.encode_premise = lambda v, mask: encoded.append(len(v)) or encode(v, mask)
    query = query_of(target_of("a good film", premise="so bad"))
    for _ in range(3):
        victim.score([query])
    assert encoded == [1]


@given(st.lists(st.integers(1, 40), min_size=1), st.integers(0, 30))
def test_a_pass_wastes_no_more_padding_than_allowed(lengths, spare):
    lengths = np.array(lengths)

    def run(rows):
        assert (lengths[rows].max() - lengths[rows]).sum() <= spare
        return torch.from_numpy(rows)

    assert by_length(run, lengths, spare, torch.device("cpu")).tolist() == [*range(len(lengths))]


@given(SENTENCES, st.integers(0))
def test_candidates_share_a_key_exactly_when_they_are_equal(text, seed):
    queries = random_queries([("", text)], False, np.random.default_rng(seed))
    memory = Memory(queries[0].target, 2)
    keys = [key for query in queries for key in memory.keys(query.candidates)]
    spelt = [row for query in queries for row in query.candidates[:]]
    assert keys == list(map(memory.key, spelt))
    assert len(set(keys)) == len({*zip(keys, map(tuple, spelt), strict=True)})
    assert len(set(keys)) == len(set(map(tuple, spelt)))
