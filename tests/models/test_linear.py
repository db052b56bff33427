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
    own = dict.fromkeys(["shared", "neighbours", "ends", "scaled"], whole)
    defense = defended(model="linear", own=own)
    model, words = defense.model, defense.vocabulary.words

    def shared(part, *window):
        anchors = ([words[n] for n in anchor] for anchor in part.anchors.tolist())
        each = zip(anchors, part.weight * part.scales, strict=True)
        return sum(w for anchor, w in each if all(map(reaches, anchor, window)))

    def weight(word):
        if word is None:
            return 0
        own = model.weight[words.index(word)]
        if not whole:
            return own
        return own * model.scales[words.index(word)] / 2 + shared(model.of_words, word)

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
    model.choose_features(([np.array(ids)] for ids in texts), [0, 0, 1])
    assert model.of_pairs.anchors.tolist() == [[4, 5]]


def test_a_scale_grows_with_the_log_ratio_and_the_count_and_is_stored_with_the_weights():
    own = {"shared": True, "neighbours": True, "scaled": True, "min_texts": 4}
    model, restored = (defended(model="linear", own=own).model for _ in range(2))
    good = defended(model="linear").vocabulary.id_of("good")
    # Word 2 is in all examples of both classes, and `good` only in the four of the larger one.
    texts = [[2, good, good]] * 4 + [[2]]
    model.choose_features(([np.array(ids)] for ids in texts), [0, 0, 0, 0, 1])
    telling = (0.15 + 2 * math.log((4 * 2.5 / 4 + 10) / 10)) * 0.05**0.2
    expected = [0.15 * 0.06**0.2, telling, 0.15 * 0.01**0.2]
    restored.load_state_dict(model.state_dict())
    assert restored.scales[[2, good, 1], 0].tolist() == pytest.approx(expected)
    assert restored.of_pairs.scales.tolist() == [[pytest.approx(telling)]] * 2
    words = restored.of_words
    assert words.scales[words.anchors == good].tolist() == [pytest.approx(telling)]
