"""What release 803803e stored opens whole, and what it offered is still there."""

import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.contracts.toy import CPU, paired
from bench.core import registry
from bench.results.board import Board, DamagedRecord, read_record
from bench.runner import run, training
from bench.runner.inputs import Inputs
from bench.runner.plan import Planner, plan
from bench.spec.flags import Flags
from bench.spec.spec import differing
from harness import RETIRED, holds

HERE = Path(__file__).parent
#: The only fields that the migration does not keep.
SCHEMA_1 = {"schema": 1, "former_defaults": {}}
STORED = json.loads((HERE / "803803e/predictions.json").read_text())

# `defense = "all"` has grown by these.
LATER_DEFENSES = ("normalise", "spelling", "windows", "minimax", "eibc", "ascc", "freelb", "mask")
# Without a version, these are known by a hash of their source, which that release took otherwise.
HASHED = ("doubled", "lowered")
WORSE = """
before = predict
def predict(texts):
    return before([text.replace("poor", "great") for text in texts])
"""


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("it trained"))


def results(records):
    return {r.id: (r.cell, r.metrics, [o.stored() for o in r.outcomes]) for r in records}


def assert_predicts_as_then(model, record):
    texts = paired(STORED["texts"], record.dataset.name == "pairs.csv")
    expected = STORED["by_id"][record.id]
    np.testing.assert_allclose(model.predict(texts), expected, rtol=0, atol=1e-5)


def test_every_record_opens_whole(release):
    filed, faults = Board("baseline").scan()
    assert (len(filed), faults) == (70, {})
    for one in filed:
        record, packed = one.whole(), one.path.with_suffix(".outcomes.jsonl.gz").read_bytes()
        lines = gzip.decompress(packed).splitlines()
        assert holds(record.to_dict() | SCHEMA_1, json.loads(one.path.read_text()) | SCHEMA_1)
        assert [o.stored() for o in record.outcomes] == list(map(json.loads, lines))
        assert record.attack_seed == record.seed


@pytest.mark.slow
def test_the_weights_of_every_defense_and_architecture_predict_the_same(release, capsys):
    for name in ("Doubled", "Lowered"):
        registry.admit("defense", f"py:theirs.py:{name}")
    records = [r for r in Board("baseline").records() if r.id in STORED["by_id"]]
    assert len(records) == 45
    for record in records:
        Board(board := f"one/{record.id}").save(Board("baseline").find(record.id))
        assert_predicts_as_then(bench.load(record.id, board=board, device="cpu"), record)
    warned = re.findall("may not predict.*: the code of (.*) has", err := capsys.readouterr().err)
    assert (sorted(warned), err.count("may not predict")) == (list(HASHED), 2)


@pytest.mark.slow
def test_an_exported_folder_predicts_and_is_attacked_as_then(release, no_training):
    shutil.rmtree("cache")
    folders = sorted(Path("exports").iterdir())
    assert len(folders) == 4
    for folder in folders:
        then = Board("baseline").find(folder.name)
        assert_predicts_as_then(bench.load(folder, device="cpu"), then)
        records = bench.run(model=f"bench:{folder}", attack="pwws", examples=12, device="cpu")
        assert results(records) == results([then])


def is_corrected(record):
    """Whether the same command now trains other weights. `doubled` derives from `dne`."""
    return record.defense.name in ("dne", "ibp", "doubled")


def rerun(release_grid, **flags):
    flags = {"trust": True, "device": "cpu", "board": "results"} | flags
    return bench.run(grid=release_grid, **flags)


@pytest.mark.slow
def test_what_kept_its_version_trains_nothing_gives_the_same_outcomes_and_passes_the_gate(
    release, trainings, cli, monkeypatch
):
    def without_the_corrected(flags, **options):
        planned = plan(flags, **options)
        new = (*LATER_DEFENSES, "dne", "ibp", "doubled")
        return [cells for cells in planned if cells[0].spec.system.defense_name not in new]

    monkeypatch.setattr(run, "plan", without_the_corrected)
    # The weights are found through the records on the board.
    shutil.copytree("baseline", "results/earlier")
    records = rerun("function.toml")
    for filed in Board("baseline").scan()[0]:
        if is_corrected(filed.record):
            filed.path.unlink()
    new, old = records + rerun("grid.toml"), Board("baseline").whole_records()
    shutil.rmtree("results/earlier")
    assert len(trainings) == 1  # The probe's baseline, which has no record.
    new, old = (
        [r for r in side if not r.model.randomised or r.protocol["randomised"] == "published"]
        for side in (new, old)
    )
    suites = [[r for r in side if r.attack and r.attack.standard] for side in (new, old)]
    ours, theirs = ([one[1:] for one in results(side).values()] for side in suites)
    assert len(ours) == len(theirs) > 0 and all(one in theirs for one in ours)
    now, then = (
        results(r for r in a if r not in b) for a, b in zip((new, old), suites, strict=True)
    )
    # The one cell that names a column, which would have been found, is now that of no name.
    (respelt,), (spelt,) = now.keys() - then.keys(), then.keys() - now.keys()
    assert now.pop(respelt)[1:] == then.pop(spelt)[1:]
    assert now == then
    gate = cli("check", "--board=results", "--baseline=baseline", "--tolerance=0")
    assert (gate.status, gate.out.splitlines()[-1]) == (0, "All 41 passed.")
    assert sorted(re.findall("Changed since the baseline: (.*)", gate.out)) == [
        *["auto.version is 2, not 1."] * len(ours),
        "hf:classifier is at version 2, not 1.",
        *["the check draws stage is at version 2, not 1."] * 8,
        "the query limit stage is at version 2, not 1.",
    ]


@pytest.mark.slow
def test_its_baseline_still_gates_the_corrected_defenses(release, cli, capsys):
    # Through these records it finds the stored weights, and trains only what has changed.
    shutil.copytree("baseline", "results/earlier")
    rerun("function.toml"), rerun("grid.toml")
    shutil.rmtree("results/earlier")
    gate = cli("check", "--board=results", "--baseline=baseline", "--tolerance=100", "--json")
    every, later = json.loads(gate.out), "|".join(LATER_DEFENSES)
    verdicts = [one for one in every if not re.search(f"with ({later}) ", one["name"])]
    assert (gate.status, len(verdicts), len(every)) == (0, 70, 92)
    for verdict in verdicts:
        notes = " ".join(verdict["notes"])
        assert "accuracy went from" in notes
        for name in ("dne", "ibp"):
            assert (f"{name} is at version 2, not 1" in notes) == (
                f"with {name} " in verdict["name"]
            )


def test_a_published_record_from_before_new_defaults_did_not_choose_the_old_ones():
    flags = Flags(dataset="snli", model="bow", defense="ibp", attack="auto")
    ((now,),) = Planner(flags, Inputs(CPU)).specs()
    old = [read_record(path).spec for path in RETIRED.glob("snli-bow-ibp-auto-*.json")]
    then = next(spec for spec in old if spec.system.source.defense.version == 1)
    changed = {*differing(now.settings(), then.settings())}
    assert {"bow.pair_layers", "bow.dropout", "auto.version"} <= changed
    assert then.chosen() <= {"train.epochs", "train.rows"}


@pytest.mark.slow
def test_its_baseline_fails_a_worse_function(release, cli):
    for filed in Board("baseline").scan()[0]:
        if filed.record.model.weights:
            filed.path.unlink()
    rerun("function.toml")
    assert cli("check", "--board=results", "--baseline=baseline").status == 0
    with Path("theirs.py").open("a") as file:
        file.write(WORSE)
    rerun("function.toml")
    gate = cli("check", "--board=results", "--baseline=baseline")
    assert (gate.status, "Robust accuracy fell" in gate.out) == (1, True)


def test_weights_whose_file_has_another_name_are_found_through_their_record(
    release, no_training, monkeypatch
):
    monkeypatch.setenv("BENCH_CACHE", str(release / "other-python/cache"))
    flags = {"dataset": "reviews.csv", "synonyms": "table.json", "vectors": "vectors.txt"}
    flags |= {"model": "bow", "attack": "ga", "device": "cpu", "board": "other-python"}
    (then,) = Board("other-python").whole_records()
    records = bench.run(**flags, set={"bow.hidden": 8, "train.epochs": 3})
    assert results(records) == results([then])
    assert records[0].model.checkpoint != then.model.checkpoint
    for other in ({"bow.hidden": 9, "train.epochs": 3}, {"bow.hidden": 8, "train.epochs": 4}):
        with pytest.raises(pytest.fail.Exception, match="it trained"):
            bench.run(**flags, set=other)


@pytest.mark.parametrize(
    ("attack", "said", "status"),
    [("pwws", "dne can no longer run with dne.step_floor=0.0", 0), ("auto", "auto.version=1", 1)],
)
def test_a_rerun_names_the_release_that_has_a_deleted_setting(release, cli, attack, said, status):
    (file,) = Path("baseline").glob(f"*-lstm-dne-{attack}-*.json")
    flags = ["--board=baseline", "--synonyms=table.json", "--device=cpu", "--rerun", "--sample=1"]
    result = cli("verify", json.loads(file.read_text())["id"], *flags)
    assert (result.status, said in result.out) == (status, True)
    assert re.search(r"Release 0\.1\.0.* repeats it", result.out)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"seed": 0', '"seed": 1'), ('"max_swaps": null', '"max_swaps": 1'), ('"threat"', '"other"')],
)
def test_an_edited_record_is_still_noticed(release, old, new):
    file = min(Path("baseline").glob("*-lstm-orig-pwws-*.json"))
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(DamagedRecord, match="damaged"):
        read_record(file)


@pytest.mark.slow
def test_its_records_verify_against_its_weights(release, cli):
    for kind, name in (("defense", "Doubled"), ("defense", "Lowered"), ("attack", "Greedy")):
        registry.admit(kind, f"py:theirs.py:{name}")
    result = cli("verify", "--board=baseline", "--json", "--device=cpu")
    checked = [one["notes"][0] for one in json.loads(result.out)]
    assert (result.status, sum("predictions" in said for said in checked)) == (0, 68)
