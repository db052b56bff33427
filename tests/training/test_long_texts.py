"""What makes a transformer's training affordable, and the time that is told before it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import bench
from bench.contracts.toy import defended, fit
from bench.data.dataset import Split
from bench.runner.plan import plan
from bench.runner.training import Training
from bench.spec.flags import Flags
from bench.training import estimate, loop
from bench.training.corpus import shortened
from bench.training.learner import Feed, Learner
from bench.training.settings import TrainSettings


def training_with(small, **settings):
    asked = small["set"] | {f"train.{name}": value for name, value in settings.items()}
    return Training(plan(Flags(**small | {"set": asked}))[0][0])


@pytest.mark.parametrize(
    ("tokens", "kept"),
    [(2, "One seven"), (3, "One  two seven"), (5, "One  two three six\nseven"), (7, None)],
)
def test_a_long_text_keeps_its_two_ends_and_a_premise_all(tokens, kept):
    text = "One  two three four five six\nseven"
    split = shortened(Split([text, "", "short"], [1, 0, 1], [text] * 3), tokens)
    assert split == Split([kept or text, "", "short"], [1, 0, 1], [text] * 3)


def test_limits_cut_what_is_learnt_from_and_not_what_is_tested(small):
    whole, cut = training_with(small), training_with(small, tokens=2, validation_rows=4)
    assert [len(split) for split in cut.splits] == [len(whole.splits[0]), 4]
    assert {len(text.split()) for split in cut.splits for text in split.texts} == {2}
    assert sorted(cut.splits[1].classes) == [0, 0, 1, 1]
    assert cut.cell.split == whole.cell.split


@pytest.mark.slow
def test_few_validation_rows_give_no_figure_for_the_whole_split(small, cli):
    (record,) = bench.run(**small | {"set": small["set"] | {"train.validation_rows": 4}})
    assert record.metrics.keys() == {"clean_accuracy", "test_accuracy"}
    assert cli("verify", record.id, "--rerun").status == cli("leaderboard").status == 0


def test_a_key_has_these_settings_only_if_they_are_used(small):
    settings = {"tokens": 2, "validation_rows": 4, "vector_rate": 10}
    plain, *others = (training_with(small, **dict(one)) for one in [(), *zip(settings.items())])
    assert not settings.keys() & plain.source.train.settings.keys()
    assert len({one.key for one in (plain, *others)}) == 4


@pytest.mark.parametrize("setting", ["tokens=1", "validation_rows=0", "vector_rate=0"])
def test_a_limit_that_leaves_nothing_is_refused(setting, small):
    with pytest.raises(bench.InputError, match=f"train.{setting} is not allowed"):
        training_with(small, **dict([setting.split("=")]))


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_the_vectors_rate_moves_only_the_vectors_faster(optimiser):
    start, plain, fast = (defended() for _ in range(3))
    one_step = {"epochs": 1, "batch_size": 60, "optimiser": optimiser}
    fit(plain, None, **one_step)
    fit(fast, None, **one_step, vector_rate=10)
    for name, before in start.state_dict().items():
        times = 10 if name == "model.embedding.weight" else 1
        step = plain.state_dict()[name] - before
        assert step.any()
        torch.testing.assert_close(fast.state_dict()[name] - before, times * step)


class Rows(Feed):
    def batch(self, rows):
        return int((self.lengths[rows] + 1).sum())


class Clocked(Learner):
    """A token takes it a second to learn from and half of one to validate, by its own clock."""

    is_costly = True

    def __init__(self):
        super().__init__()
        self.weight, self.now = torch.nn.Parameter(torch.ones(())), 0.0
        self.register_buffer("batches", torch.zeros(()))

    def losses(self, batch, progress, rng):
        self.now += batch
        self.batches += 1
        yield self.weight**2

    def validate(self, batch, rng):
        self.now += batch / 2
        return torch.ones(1)


@pytest.mark.parametrize(
    ("lengths", "validation", "settings", "said"),
    [
        # 2 epochs of 4 * (10 + 30) + 20 / 2 seconds.
        ([9, 29] * 4, [19], {}, "about 5 min 40 s."),
        ([0], [0, 0], {"schedule": "plateau"}, "at most about 4 s."),
        (
            [599] * 6,
            [599] * 6,
            {},
            "about 3 h 0 min. To shorten it, --set a lower train.rows (now 6), train.tokens (now "
            "599), train.epochs (now 2) or train.validation_rows (now 6).",
        ),
        (
            [599] * 6,
            [119],
            {"epochs": 1, "tokens": 500},
            "about 1 h 1 min. To shorten it, --set a lower train.rows (now 6) or train.tokens "
            "(now 500).",
        ),
    ],
)
def test_the_time_is_told_before_the_first_step(lengths, validation, settings, said, monkeypatch):
    learner, told = Clocked(), []
    monkeypatch.setattr(estimate, "time", SimpleNamespace(monotonic=lambda: learner.now))
    monkeypatch.setattr(loop, "notice", lambda text: told.append((text, learner.weight.item())))
    feeds = [Rows(np.array(one), 4) for one in (lengths, validation)]
    loop.train(learner, *feeds, settings := TrainSettings(**{"epochs": 2} | settings), 0, None)
    assert told == [(f"Training will take {said}", 1.0)]
    assert learner.batches == settings.epochs * len(feeds[0])


@pytest.mark.slow
@pytest.mark.parametrize("defense", ["adv", "ascc", "freelb", "dne"])
def test_the_estimate_changes_no_weight(defense, monkeypatch, capsys):
    told, untold = (defended(defense, "bert") for _ in range(2))
    capsys.readouterr()
    fit(told, None, epochs=1, batch_size=30)
    assert re.match(r"Training will take about \d+ ", capsys.readouterr().err)
    monkeypatch.setattr(loop, "estimate", lambda *_: "")
    fit(untold, None, epochs=1, batch_size=30)
    torch.testing.assert_close(told.state_dict(), untold.state_dict(), rtol=0, atol=0)
