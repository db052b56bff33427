import json

import numpy as np
import pytest

import bench
from bench.contracts.toy import flips_when
from bench.core.storage import cache
from bench.training.checkpoint import Checkpoint


@pytest.mark.slow
def test_lists_are_crossed_and_names_ignore_case(small):
    records = bench.run(**small, defense="ORIG,dne", attack=["pwws", "GA"], seed=[0, 1], examples=5)
    cells = [(r.defense.name, r.seed, r.attack.name) for r in records]
    assert cells == [(d, s, a) for d in ("orig", "dne") for s in (0, 1) for a in ("pwws", "ga")]
    assert len({tuple(outcome.row for outcome in r.outcomes) for r in records}) == 1
    assert sorted(bench.leaderboard()["id"]) == sorted(record.id for record in records)


@pytest.mark.slow
def test_a_record_s_figures_follow_from_its_outcomes(small, tmp_path):
    (record,) = bench.run(**small, attack="ga", examples=10)
    statuses, stored = [outcome.status for outcome in record.outcomes], record.to_dict()
    assert stored["metrics"]["clean_accuracy"]["value"] == 1 - statuses.count("wrong") / 10
    assert stored["metrics"]["robust_accuracy"]["value"] == statuses.count("held") / 10
    assert stored["counts"]["fooled"] == statuses.count("fooled") > 0
    assert stored["threat"]["mean_substitutes"] == 14 / 8
    (whole,) = bench.run(**small)
    assert whole.examples == 24
    assert record.metrics["test_accuracy"] == whole.metrics["clean_accuracy"]
    assert stored["quotes"] == []
    assert str(tmp_path) not in json.dumps(stored)


def test_a_loaded_model_is_the_one_that_was_attacked(small):
    (record,) = bench.run(**small, attack="ga")
    model = bench.load(record.id)
    fooled = [outcome for outcome in record.outcomes if outcome.status == "fooled"]
    clean = model.predict([outcome.text for outcome in fooled]).argmax(1)
    attacked = model.predict([outcome.adversarial for outcome in fooled]).argmax(1)
    assert [model.labels[index] for index in clean] == [outcome.label for outcome in fooled]
    assert fooled
    assert (clean != attacked).all()


def test_a_loaded_ensemble_repeats_itself_unless_asked_for_fresh_draws(small):
    model = bench.load(bench.run(**small, defense="dne")[0].id)
    alone = model.predict(["a fine film"])
    np.testing.assert_allclose(model.predict(["so bad", "a fine film"])[1:], alone, atol=1e-6)
    assert (model.predict(["a fine film"], seed=None) != alone).any()
    assert model.predict([]).shape == (0, 2)


def test_loading_pruned_weights_says_what_to_do(small):
    (record,) = bench.run(**small)
    cache.prune(0, cache.KINDS)
    with pytest.raises(bench.InputError, match="run the cell again"):
        bench.load(record.id)


def test_the_sample_is_drawn_from_the_whole_of_a_sorted_file():
    model, texts = flips_when(lambda _: False), [f"text {n}" for n in range(100)]
    record = bench.evaluate(model, texts, [1] * 50 + [0] * 50, examples=10)
    assert 2 <= sum(outcome.row < 50 for outcome in record.outcomes) <= 8
    assert "gives every example the same label" in record.warnings[0]


def test_asking_for_more_examples_than_there_are_takes_all_with_a_notice(capsys):
    record = bench.evaluate(flips_when(lambda _: False), ["a"] * 40, [1] * 40, examples=1000)
    assert record.examples == 40
    assert "only 40 examples" in capsys.readouterr().err


def test_a_stranger_s_plugins_arrive_like_the_built_in_ones(small, install):
    source = """
import bench, torch

class Letters(bench.Dataset):
    def load(self):
        split = bench.Split(["good film", "bad film"] * 20, [1, 0] * 20)
        return bench.Data(["no", "yes"], split, split)

class Summing(bench.WordModel):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.classifier = torch.nn.Linear(task.width, task.classes)
    def encode(self, vectors, mask):
        return (vectors * mask[..., None]).sum(1)

class Tempered(bench.Defense):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.scale = torch.nn.Parameter(torch.ones(()))
    def losses(self, batch, progress, rng):
        yield torch.nn.functional.cross_entropy(self.clean_logits(batch) * self.scale, batch.labels)

class Greedy(bench.Search):
    def search(self, target, rng):
        best = target.original
        while len(candidates := target.single_swaps(best)):
            best = candidates[target.margin((yield bench.Scores(candidates))).argmin()]
            if (yield bench.Fools(best)):
                break
        return best
"""
    kinds = {
        "datasets": "Letters",
        "models": "Summing",
        "defenses": "Tempered",
        "attacks": "Greedy",
    }
    points = "".join(f"[bench.{k}]\n{name.lower()} = theirs:{name}\n" for k, name in kinds.items())
    install("theirs", source, points)
    flags = small | {"dataset": "letters", "model": "summing"}
    (record,) = bench.run(**flags, defense="tempered", attack="greedy")
    assert record.metrics["clean_accuracy"].value == 1
    assert record.counts.error == 0 < record.cost.queries
    assert [warning[:40] for warning in record.warnings] == [
        "40 test text(s) are also training texts.",
        "38 of the 40 texts repeat another, lette",
    ]
    weights = trained_weights(record)
    assert weights["scale"] != 1


def trained_weights(record):
    return Checkpoint.read(cache.entry("models", record.model.checkpoint, ".safetensors")).weights
