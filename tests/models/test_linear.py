import math

import numpy as np
import pytest
import torch

from bench.contracts.toy import TABLE, defended

TEXT = ["the", "film", "was", "good", ",", "so", "bad"]


def reaches(anchor, word):
    return word == anchor or word in TABLE.get(anchor, ())


@pytest.mark.parametrize("whole", [False, True])
def test_its_logits_are_the_sum_that_the_manual_describes(whole):
    defense = defended(model="linear", own=dict.fromkeys(["shared", "neighbours", "ends"], whole))
    model, words = defense.model, defense.vocabulary.words

    def shared(part, *window):
        anchors = ([words[n] for n in anchor] for anchor in part.anchors.tolist())
        each = zip(anchors, part.weight, strict=True)
        return sum(w for anchor, w in each if all(map(reaches, anchor, window)))

    def weight(word):
        if word is None:
            return 0
        own = model.weight[words.index(word)]
        return own / 2 + shared(model.of_words, word) if whole else own

    terms = list(map(weight, TEXT))
    if whole:
        windows = list(zip([None, *TEXT], [*TEXT, None], strict=True))
        assert any(torch.is_tensor(shared(model.of_pairs, *one)) for one in windows)
        terms = [
            ((weight(a) + weight(b)) / 2 + shared(model.of_pairs, a, b))
            * (1 + 0.5 * math.exp(-n / 40) + math.exp(-(len(TEXT) - n) / 40))
            for n, (a, b) in enumerate(windows)
        ]
    expected = (sum(terms) / math.sqrt(len(TEXT) + 20) + model.bias).log_softmax(0)
    found = defense.victim().predict([" ".join(TEXT)], np.zeros(1, int))[0]
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)


def test_a_pair_has_a_weight_once_enough_examples_hold_it():
    model = defended(model="linear", own={"neighbours": True, "min_texts": 2}).model
    texts = [[2, 3, 2, 3], [4, 5], [6, 4, 5]]
    model.choose_features([np.array(ids)] for ids in texts)
    assert model.of_pairs.anchors.tolist() == [[4, 5]]
