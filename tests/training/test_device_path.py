"""What can be checked of the GPU path without a GPU."""

import numpy as np
import pytest
import torch
from scipy.stats import kstest

from bench import BenchError, random_bits, uniform
from bench.contracts.toy import LEARNING, START, defended, fit, once_each, review_splits
from bench.core.devices import full_precision
from bench.training.learner import Passes
from bench.training.optimiser import RowAdam, summed_by_row
from bench.training.settings import TrainSettings


@pytest.mark.parametrize(
    ("model", "defense", "pairs"), once_each([c for c in LEARNING if c[0] != "bert"])
)
@pytest.mark.slow
def test_a_step_reads_nothing_back_from_the_device(model, defense, pairs):
    """A `meta` tensor has no values: reading one raises, and so does mixing in a CPU tensor."""
    module = defended(defense, model, pairs, dropout=0.3).train().to("meta")
    for layer in module.modules():
        layer.sparse = False  # `meta` has no sparse gradients; see the next test.
    feed = module.batches(review_splits(pairs)[0], 4)
    progress = START._replace(share=0.5)
    loss = Passes(module, TrainSettings()).backpropagate(
        feed, np.arange(4), progress, np.random.default_rng(0)
    )
    assert loss.is_meta
    assert {p.grad.is_meta for p in module.parameters() if p.grad is not None} == {True}


def test_stepping_on_repeated_rows_equals_stepping_on_distinct_ones():
    torch.manual_seed(0)
    gradient = torch.sparse_coo_tensor(
        [[3, 1, 3, 3, 0]], torch.randn(5, 2), (6, 2), check_invariants=True
    )
    tables = [torch.ones(6, 2), torch.ones(6, 2)]
    for table, distinct in zip(tables, (True, False), strict=True):
        rows, values = summed_by_row(gradient, distinct)
        assert len(rows) == (3 if distinct else 5)
        torch.testing.assert_close(values, gradient.to_dense()[rows])
        RowAdam(table, clip=0)._move(rows, values, 0.1)
    torch.testing.assert_close(*tables)


def short_of_memory(defense, most):
    classify = defense.model.classify

    def limited(vectors, words):
        if len(words.ids) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return classify(vectors, words)

    defense.model.classify = limited
    return defense


@pytest.mark.parametrize("defense", ["orig", "adv", "ibp"])
def test_short_of_memory_a_step_is_added_up_from_parts(defense, tmp_path, capsys):
    roomy, cramped = defended(defense), short_of_memory(defended(defense), 3)
    for one, name in ((roomy, "roomy"), (cramped, "cramped")):
        fit(one, tmp_path / name, epochs=1, optimiser="sgd")
    assert "Out of memory" in capsys.readouterr().err
    torch.testing.assert_close(cramped.state_dict(), roomy.state_dict())


def test_without_room_for_one_example_training_says_so(tmp_path):
    with pytest.raises(BenchError, match="on a single example"):
        fit(short_of_memory(defended(), 0), tmp_path / "state")


@pytest.mark.parametrize("defense", ["orig", "adv", "ran", "dne"])
@pytest.mark.slow
def test_bfloat16_is_for_training_s_passes_and_never_for_a_verdict(defense, tmp_path):
    module, seen = defended(defense, "bert"), set()
    module.model.classifier.register_forward_hook(
        lambda layer, _, logits: seen.add((layer.training, logits.dtype))
    )
    fit(module, tmp_path / "state", epochs=1, precision="bfloat16")
    with torch.autocast("cpu", torch.bfloat16):
        module.victim().predict(["a good film"], np.zeros(1, int))
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}


def test_full_precision_turns_tf32_off_and_restores_the_caller_s_choice():
    before = torch.backends.cudnn.conv.fp32_precision
    with full_precision():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert torch.backends.cudnn.rnn.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before == "tf32"


def test_the_random_bits_are_splitmix64_s():
    def reference(state):
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ (state >> shift)) * factor % 2**64
        return state

    expected = [reference((-7 + n * 0x9E3779B97F4A7C15) % 2**64) for n in range(1, 6)]
    assert [
        bits % 2**64 for bits in random_bits(torch.tensor(-7), torch.arange(5)).tolist()
    ] == expected
    draws = uniform(random_bits(torch.arange(300)[:, None], torch.arange(300)))
    assert kstest(draws.flatten(), "uniform").pvalue > 0.01
