import itertools

import pytest
import torch

from bench.contracts.toy import TABLE, batch_of, defended
from harness import backpropagated


def swapped(defense, example, gradient_seed=0, rounds=1):
    words = current = batch_of(defense, [example], [1]).words
    draw = torch.Generator().manual_seed(gradient_seed)
    for _ in range(rounds):
        gradient = torch.randn(*words.ids.shape, 12, generator=draw)
        current = defense.swap(words, current, gradient)
    return [defense.vocabulary.words[word] for word in current.ids[0]], gradient[0]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("share", "swaps"), [(0.1, 1), (0.4, 2), (1, 5)])
def test_a_copy_is_the_best_to_first_order_within_its_share(seed, share, swaps):
    defense, text = defended("adv", share=share), ["a", "good", "film", "bad", "plot"]
    chosen, gradient = swapped(defense, " ".join(text), seed)

    def first_order(words):
        ids = torch.tensor([defense.vocabulary.id_of(word) for word in words])
        return (defense.model.embed(ids) * gradient).sum().item()

    candidates = itertools.product(*([word, *TABLE.get(word, [])] for word in text))
    within = [c for c in candidates if sum(a != b for a, b in zip(c, text, strict=True)) <= swaps]
    assert tuple(chosen) == max(within, key=first_order)


def test_copies_neither_drift_nor_touch_the_premise():
    defense = defended("adv", pairs=True, share=1)
    results = {tuple(swapped(defense, ("good", "great"), seed, rounds=3)[0]) for seed in range(30)}
    assert results == {("good", "great"), ("good", "fine"), ("good", "grand")}


def test_the_loss_is_the_clean_one_plus_the_mean_of_three_harder_copies():
    clean, *copies = backpropagated(defended("adv"), ["a good film , great plot"], [1])
    assert [clean] == pytest.approx(backpropagated(defended(), ["a good film , great plot"], [1]))
    assert len(copies) == 3
    assert clean < sum(copies) < 2 * clean
