"""--model bench:ID|DIR, and --attack-seed."""

import json
import shlex
import shutil

import pytest

import bench
from bench.contracts.toy import TABLE, reviews, write_csv
from bench.core import registry
from bench.core.storage import cache
from bench.reports.command import command_for
from bench.reports.standings import standings
from bench.results.board import Board
from bench.runner import training
from harness import with_flags

PURIFIER = """
import bench
class Undo(bench.Purifier):
    def purify(self, text, rng):
        return text.replace("bad", "good")
def predict(texts):
    return [[0.1, 0.9] if "good" in text else [0.9, 0.1] for text in texts]
"""


@pytest.fixture
def dne(small, monkeypatch):
    """A record, after which nothing may be trained."""
    (record,) = bench.run(**small, defense="dne", attack="ga", seed=3)
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("it trained"))
    return record


@pytest.mark.slow
def test_it_is_attacked_as_the_run_that_trained_it_would(dne, small, cli):
    expected = bench.run(**small, defense="dne", attack="pwws", seed=3)[0]
    cli("export", dne.id, "out")
    cache.prune(0)
    assert bench.run(model=f"bench:{dne.id[:6]}", attack="pwws", board="new")[0].id == expected.id
    shutil.rmtree(cache.root())
    (exported,) = bench.run(model="BENCH:out", attack="pwws", synonyms=TABLE, defense="dne")
    assert (exported.id, exported.warnings) == (expected.id, expected.warnings)
    verdict = cli("verify", exported.id, "--model=bench:out", "--synonyms=table.json", "--rerun")
    assert (verdict.status, "predictions, held examples" in verdict.out) == (0, True)


def test_on_other_data_labels_go_by_name_and_the_record_says_so(dne, cli, tmp_path):
    rows = [(text, {"pos": "A", "neg": "B"}[label]) for text, label in reviews(30)]
    write_csv(tmp_path / "new.csv", rows)
    flags = {"model": f"bench:{dne.id}", "dataset": "new.csv", "attack": "pwws"}
    with pytest.raises(bench.InputError, match="--labels"):
        bench.run(**flags)
    (record,) = bench.run(**flags, labels="b,a")
    assert (record.examples, record.dataset.split, record.dataset.labels) == (30, "all", ["B", "A"])
    write_csv(tmp_path / "same.csv", reviews(30))
    assert record.metrics == bench.run(**flags | {"dataset": "same.csv"})[0].metrics
    assert "validation_accuracy" not in record.metrics
    assert "trained on other data, named reviews.csv" in record.warnings[0]
    assert (
        json.loads(cli(*shlex.split(command_for(record))[1:], "--json").out)[0]["id"] == record.id
    )


def test_training_rows_are_never_attacked_as_test_rows(dne, small, tmp_path):
    shutil.copy("reviews.csv", "copy.csv")
    flags = {"model": f"bench:{dne.id}"}
    assert bench.run(**flags, dataset="copy.csv")[0].examples == dne.examples
    assert bench.run(**flags)[0].dataset.name == "reviews.csv"
    write_csv(tmp_path / "reviews.csv", reviews(121))
    with pytest.raises(bench.InputError, match="gone, or changed"):
        bench.run(**flags)
    with pytest.raises(bench.InputError, match="no longer be told from training rows"):
        bench.run(**flags, dataset="reviews.csv")


@pytest.mark.slow
def test_a_prepared_folder_has_the_weights(dne, cli, monkeypatch, tmp_path):
    cli("prepare", f"--model=bench:{dne.id}", "--out=portable")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "portable"))
    assert bench.run(model=f"bench:{dne.id}", attack="ga")[0].id == dne.id


def test_verifying_against_another_model_says_so(small, cli):
    one, other = bench.run(**small, seed=[0, 1])
    said = cli("verify", one.id, f"--model=bench:{other.id}").out
    assert "Not checked: predictions. --model has other weights" in said


def test_a_grid_finds_an_exported_folder_beside_it(dne, cli, tmp_path):
    cli("export", dne.id, "grids/out")
    (tmp_path / "grids/g.toml").write_text('model = "bench:out"\nattack-seed = [1, 2]\n')
    records = bench.run(grid="grids/g.toml")
    assert [(r.seed, r.attack_seed, r.model.weights) for r in records] == [
        (3, seed, dne.model.weights) for seed in (1, 2)
    ]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--defense=adv", "attacked as it is, with its defense dne"),
        ("--vectors=glove", "has its vectors already"),
        ("--set=dne.alpha=1", "settings of a bench: model are fixed"),
        ("--labels=pos,neg", "Leave --labels out"),
        ("--set=train.epochs=1", "applies to nothing"),
        ("--dataset=toy-nli", "classify sentence pairs"),
        ("--name=mine", "--name is for a model of your own"),
        ("--model=bench:", "needs a record's id or a folder"),
        ("--model=bench:ffffff", "Unknown record"),
        ("--model=bench:./leaderboards", "no folder from `bench export`"),
    ],
)
@pytest.mark.slow
def test_what_would_make_it_another_model_is_refused(dne, cli, flag, cause):
    result = cli("run", *with_flags([f"--model=bench:{dne.id}"], flag))
    assert (result.status, cause in result.err) == (2, True)


def test_a_user_s_model_is_verified_behind_its_purifier(small, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    (tmp_path / "p.py").write_text(PURIFIER)
    flags = {"model": "py:p.py:predict", "defense": "py:p.py:Undo", "set": {}, "attack": "pwws"}
    (record,) = bench.run(**small | flags)
    assert any(o.status == "wrong" and "bad" in o.text for o in record.outcomes)
    result = cli("verify", record.id, "--model=py:p.py:predict", "--synonyms=table.json")
    assert (result.status, "swaps, predictions" in result.out) == (0, True)
    assert "did not train" in cli("run", f"--model=bench:{record.id}").err


@pytest.mark.slow
def test_the_attack_s_seed_moves_the_attack_and_not_the_weights(dne, small, cli):
    same, other = bench.run(**small, defense="dne", attack="ga", seed=3, attack_seed="3,4")
    assert (same.id, other.model.weights, other.cell) == (dne.id, dne.model.weights, dne.cell)
    assert (other.seed, other.attack_seed, other.outcomes != dne.outcomes) == (3, 4, True)
    # On weights that exist, --seed can only mean that of the attack.
    assert bench.run(model=f"bench:{dne.id}", attack="ga", seed=4)[0].id == other.id
    assert cli("verify", other.id, "--synonyms=table.json", "--rerun").status == 0
    (row,) = standings(Board().whole_records())
    robust, each = (
        row.under(lambda _: True),
        [r.metrics["robust_accuracy"].value for r in (dne, other)],
    )
    assert (len(row.seeds), len(robust.by_seed)) == (1, 1)
    assert robust.estimate.value == pytest.approx(sum(each) / 2)

    Board("base").save(dne), Board("now").save(other)
    gate = cli("check", "--baseline=base", "--board=now")
    assert (gate.status, "--attack-seed is 4, not 3" in gate.out) == (1, True)


def test_evaluate_takes_the_flags_that_apply_and_no_others():
    arguments = (lambda texts: [[0, 1]] * len(texts), ["good"], [1])
    assert bench.evaluate(*arguments, attack_seed=5).attack_seed == 5
    with pytest.raises(TypeError, match="workers"):
        bench.evaluate(*arguments, workers=2)
