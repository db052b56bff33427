import numpy as np
import pytest
import torch

from bench import Target
from bench.contracts.toy import TABLE, defended
from bench.models.word_model import dropout
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.victim import Query


def test_a_blank_is_an_unknown_word():
    victim = defended(model="lstm").victim()
    target = Target.under(ThreatModel(load_synonyms(TABLE)), 0, "a good film", 0)
    blanked = victim.score([Query(target, target.blanks(), np.zeros(2, int))])
    expected = victim.predict(["a zzz film", "a good zzz"], np.zeros(2, int))
    np.testing.assert_allclose(blanked, expected, atol=1e-6)


def test_tokens_past_the_limit_are_neither_read_nor_attacked():
    victim, start = defended().victim(), "good " + "the " * 299
    scores = victim.predict([start, start + "bad bad"], np.zeros(2, int))
    np.testing.assert_allclose(scores[0], scores[1], atol=1e-6)
    threat = ThreatModel(load_synonyms(TABLE))
    assert Target.under(threat, 0, start + "bad", 0, victim.max_tokens).positions == [0]


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(50_001, 3), 0.3)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    # Each of a draw's four parts must be uniform.
    for part in dropped.flatten()[:150_000].view(-1, 4).T:
        assert float((part == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
