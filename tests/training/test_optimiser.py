from functools import partial

import pytest
import torch

from bench.training.optimiser import Optimiser, RowAdam
from bench.training.settings import TrainSettings, learning_rate


def test_row_adam_equals_torch_s_sparse_adam():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Embedding(9, 5, sparse=True, _weight=torch.ones(9, 5)) for _ in "ab")
    optimisers = (
        partial(RowAdam(ours.weight, clip=99).step, 0.1),
        torch.optim.SparseAdam([theirs.weight], 0.1).step,
    )
    for _ in range(20):
        words, aim = torch.randint(8, (4,)), torch.randn(4, 5)
        for table, step in zip((ours, theirs), optimisers, strict=True):
            (table(words) - aim).square().sum().backward()
            step()
            table.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight, atol=1e-5, rtol=0)
    assert (ours.weight[:8] != 1).all()


@pytest.mark.parametrize(
    ("schedule", "done", "share"),
    [
        ("constant", 0.9, 1),
        ("falling", 0.25, 0.75),
        ("triangle", 0.05, 0.5),
        ("triangle", 0.82, 0.2),
    ],
)
def test_the_schedule_scales_a_step_of_layers_and_vectors(schedule, done, share):
    module = torch.nn.Sequential(torch.nn.Embedding(1, 1, sparse=True), torch.nn.Linear(1, 1))
    before = [weight.item() for weight in module.parameters()]
    module(torch.tensor([0])).sum().backward()
    settings = TrainSettings(learning_rate=0.1, schedule=schedule)
    Optimiser(module, settings).step(learning_rate(settings, done, []))
    # Adam's first step is as long as its rate.
    moved = [
        abs(weight.item() - old) for weight, old in zip(module.parameters(), before, strict=True)
    ]
    assert moved == pytest.approx([0.1 * share] * 3, rel=1e-3)


def test_sgd_equals_torch_s_on_layers_and_vectors():
    def network():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Embedding(4, 3, sparse=True), torch.nn.Linear(3, 1))

    ours, theirs = network(), network()
    for module in (ours, theirs):
        module(torch.tensor([1, 1, 3])).square().sum().backward()
    Optimiser(ours, TrainSettings(optimiser="sgd", weight_decay=0, clip=0)).step(0.1)
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("scores", "rate"),
    [([], 0.1), ([0.5], 0.099), ([0.5, 0.6], 0.09801), ([0.6, 0.5, 0.55], 0.1 * 0.99**3 / 25)],
)
def test_infersent_s_rate_falls_when_an_epoch_does_not_beat_the_best(scores, rate):
    settings = TrainSettings(learning_rate=0.1, schedule="plateau")
    assert learning_rate(settings, 0.3, scores) == pytest.approx(rate)


def test_a_rate_never_outlives_its_optimiser():
    sgd, adam = {"optimiser": "sgd"}, {"optimiser": "adam"}
    assert TrainSettings.layered([{"learning_rate": 2e-3}, sgd]).learning_rate == 0.1
    assert TrainSettings.layered([sgd | {"learning_rate": 0.3}, adam]).learning_rate == 5e-4
    assert TrainSettings.layered([{"learning_rate": 2e-3}, adam]).learning_rate == 2e-3
