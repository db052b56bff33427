"""What release 00be1ea stored opens whole, and its baselines still tell a worse model."""

import gzip
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bench
import servers
from bench.contracts.toy import paired
from bench.results.board import Board
from harness import holds

RELEASE = "00be1ea"
HERE = Path(__file__).parent
#: The only fields that the migration does not keep.
SCHEMA_1 = {"schema": 1, "former_defaults": {}}
STORED = json.loads((HERE / RELEASE / "predictions.json").read_text())


def assert_predicts_as_then(model, record):
    texts = paired(STORED["texts"], record.dataset.name == "pairs.csv")
    np.testing.assert_allclose(model.predict(texts), STORED["by_id"][record.id], rtol=0, atol=1e-5)


def gate(cli, baseline="baseline"):
    result = cli("check", "--board=results", f"--baseline={baseline}", "--tolerance=0", "--json")
    return {one["name"]: one["failures"] for one in json.loads(result.out) if one["failures"]}


def rerun(grid):
    return bench.run(grid=grid, trust=True, device="cpu", board="results")


def keep(wanted):
    for filed in Board("baseline").scan()[0]:
        if not wanted(filed.record):
            filed.path.unlink()


def test_every_record_opens_whole(release):
    filed, faults = Board(["baseline", "served"]).scan()
    assert (len(filed), faults) == (31, {})
    for one in filed:
        record, packed = one.whole(), one.path.with_suffix(".outcomes.jsonl.gz").read_bytes()
        assert holds(record.to_dict() | SCHEMA_1, json.loads(one.path.read_text()) | SCHEMA_1)
        lines = gzip.decompress(packed).splitlines()
        assert [o.stored() for o in record.outcomes] == list(map(json.loads, lines))


def test_an_upgraded_board_has_the_same_records(release):
    before = {record.id: record for record in Board("baseline").whole_records()}
    script = HERE.parents[1] / "scripts/upgrade_board.py"
    subprocess.run([sys.executable, script, "baseline"], check=True)
    filed, faults = Board("baseline").scan()
    assert ({one.record.id for one in filed}, faults) == (before.keys(), {})
    for path, record in filed:
        assert json.loads(path.read_text())["schema"] == 2
        assert record.to_dict() == (then := before[record.id]).to_dict()
        assert record.each["stands"].tolist() == [o.stands for o in then.outcomes]
        assert record.each["edits"].tolist() == [len(o.swaps) for o in then.outcomes]
        assert record.each["proven"].tolist() == [bool(o.proof) for o in then.outcomes]


def test_its_cut_off_searches_are_open(release):
    limited = [one for one in Board("baseline").whole_records() if one.model.name == "limited"]
    for record in limited:
        cut = [o for o in record.outcomes if (o.status, o.stopped) == ("held", "max-queries")]
        assert Board("baseline").locate(record.id).record.open_examples == len(cut)
    assert any(record.open_examples for record in limited)


@pytest.mark.slow
def test_its_weights_and_its_exports_predict_the_same(release):
    for record in (one for one in Board("baseline").records() if one.id in STORED["by_id"]):
        assert_predicts_as_then(bench.load(record.id, board="baseline", device="cpu"), record)
    shutil.rmtree("cache")
    folders = [one for one in Path("exports").iterdir() if one.name in STORED["by_id"]]
    assert len(folders) == 5
    for folder in folders:
        record = Board("baseline").find(folder.name)
        assert_predicts_as_then(bench.load(folder, device="cpu"), record)
    assert bench.load("exports/100c94811102").purify(["a gооd film"]) == ["a good film"]


@pytest.mark.slow
def test_its_records_verify(release, cli):
    result = cli("verify", "--board=baseline", "--json", "--device=cpu")
    verdicts = json.loads(result.out)
    assert (len(verdicts), [one for one in verdicts if one["failures"]]) == (29, [])
    # Of the 19 trained models, one was attacked with a table that its weights do not hold.
    assert sum("predictions" in one["notes"][0] for one in verdicts) == 18


@pytest.mark.slow
def test_its_baseline_passes_the_models_that_its_grid_trains(release, cli, trainings):
    # These two train other weights now.
    keep(lambda record: record.model.training and record.defense.name not in ("ascc", "freelb"))
    shutil.copytree("baseline", "results/earlier")
    records = rerun("trained.toml")
    shutil.rmtree("results/earlier")
    assert gate(cli) == {}
    assert len(trainings) == 2  # All other weights were found through the board's records.
    old = {record.model.weights for record in Board("baseline").records()}
    assert {r.defense.name for r in records if r.model.weights not in old} == {"ascc", "freelb"}


@pytest.mark.slow
def test_its_baseline_passes_the_same_ready_models_and_fails_worse_ones(release, cli):
    keep(lambda record: not record.model.training)
    rerun("ready.toml")
    assert gate(cli) == {}
    with Path("theirs.py").open("a") as file:
        file.write("WEIGHTS |= {'fine': -9, 'poor': 9, 'decent': -9, 'lousy': 9}\n")
    rerun("ready.toml")
    failed = {name.split()[0] for name in gate(cli)}
    assert failed == {"production", "filter", "limited", "strict", "moderation"}


def test_its_baseline_passes_the_same_servers_and_fails_worse_ones(release, cli, monkeypatch):
    flags = {"dataset": "reviews.csv", "synonyms": "table.json", "examples": 12, "attack": "auto"}
    refusing = runpy.run_path(str(HERE / "freeze.py"))["refusing"]
    with servers.endpoint() as tei, servers.endpoint(refusing) as chat:
        chat.models.append("toy")
        for expected in (0, 2):
            bench.run(**flags, model=tei.url, name="tei", board="results")
            model = f"chat:{chat.url}"
            bench.run(**flags, model=model, name="chat", prompt="prompt.txt", board="results")
            assert len(gate(cli, "served")) == expected
            for word, weight in (("fine", -9), ("lousy", 9)):
                monkeypatch.setitem(servers.WEIGHTS, word, weight)
