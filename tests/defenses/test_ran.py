from collections import Counter

import numpy as np
import pytest
import torch
from bench.defenses.ensemble import cbw_d

from bench.contracts.toy import batch_of, defended
from harness import backpropagated


@pytest.mark.parametrize("model", ["bow", "bert"])
def test_each_word_is_drawn_evenly_from_itself_and_its_substitutes(model):
    defense = defended("ran", model)
    words = batch_of(defense, ["good film"] * 9000, [1] * 9000).words
    drawn = defense.draw(words, torch.arange(9000)).ids.tolist()
    counts = Counter(tuple(defense.vocabulary.words[word] for word in row) for row in drawn)
    assert set(counts) == {
        (a, b) for a in ("good", "fine", "decent") for b in ("film", "movie", "picture")
    }
    assert all(880 < count < 1120 for count in counts.values())


def test_it_predicts_by_cbw_d_over_sixteen_swapped_texts():
    defense, plain = defended("ran"), defended().victim()
    drawn, draw = [], defense.draw
    defense.draw = lambda *arguments: drawn.append(draw(*arguments)) or drawn[-1]
    scores = defense.victim().predict(["plot"], np.array([5]))
    texts = [defense.vocabulary.words[word] for (word,) in drawn[0].ids]
    assert (len(texts), set(texts)) == (16, {"plot", "story"})
    expected = cbw_d(torch.tensor(plain.predict(texts, np.zeros(16, int)))[None], 3)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_unchanged_copies_vote_beside_the_draws():
    mixed, alone = (defended("ran", draws=1, plain=count).victim() for count in (15, 0))
    texts, seeds = ["a good film", "bad plot"], np.array([5, 6])
    drawn, plain = (np.exp(one.predict(texts, seeds)) for one in (alone, defended().victim()))
    assert not np.allclose(drawn, plain, atol=1e-4)
    one, other = (np.abs(p[:, :1] - p[:, 1:]) ** 3 + 1e-6 for p in (drawn, plain))
    expected = (one * drawn + 15 * other * plain) / (one + 15 * other)
    np.testing.assert_allclose(np.exp(mixed.predict(texts, seeds)), expected, atol=1e-5)


def test_a_search_follows_the_unchanged_copies_too():
    victim = defended("ran", draws=1, plain=15).victim()
    assert victim.stand_in() is not victim.at_the_mean
    assert victim.stand_in().deterministic


def test_it_trains_on_the_clean_text_and_three_copies():
    clean, *copies = backpropagated(defended("ran"), ["the cast"], [1])
    assert copies == pytest.approx([clean / 3] * 3)
