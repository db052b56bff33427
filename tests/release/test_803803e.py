"""What release 803803e stored opens whole, and what it offered is still there."""

import gzip
import json
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from bench.defenses.dne import Dne

import bench
from bench import registry
from bench.contracts.toy import paired
from bench.evaluation.attack_run import AttackRun
from bench.records.board import Board
from bench.records.identity import settings_of
from bench.runner import api, training
from bench.storage import cache
from bench.victims.hub_victim import HubVictim

HERE = Path(__file__).parent
#: The only fields that the migration does not keep.
SCHEMA_1 = {"schema": 1, "former_defaults": {}}
STORED = {
    name: json.loads((HERE / f"803803e/{name}.json").read_text())
    for name in ("predictions", "surface")
}

# `defense = "all"` has grown by these.
LATER_DEFENSES = ("normalise", "spelling", "minimax", "eibc", "ascc", "freelb")
WORSE = """
before = predict
def predict(texts):
    return before([text.replace("poor", "great") for text in texts])
"""


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("it trained"))


def holds(now, then):
    """Whether `now` has all that `then` had."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    return now == then


def results(records):
    return {r.id: (r.cell, r.metrics, [o.stored() for o in r.outcomes]) for r in records}


def assert_predicts_as_then(model, record):
    texts = paired(STORED["predictions"]["texts"], record.dataset.name == "pairs.csv")
    expected = STORED["predictions"]["by_id"][record.id]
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
    records = [r for r in Board("baseline").records() if r.id in STORED["predictions"]["by_id"]]
    assert len(records) == 45
    for record in records:
        Board(board := f"one/{record.id}").save(Board("baseline").find(record.id))
        assert_predicts_as_then(bench.load(record.id, board=board, device="cpu"), record)
    assert "may not predict" not in capsys.readouterr().err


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


@pytest.mark.parametrize("outcomes", ["cached", pytest.param("redone", marks=pytest.mark.slow)])
def test_what_kept_its_version_trains_nothing_gives_the_same_outcomes_and_passes_the_gate(
    release, outcomes, no_training, cli, monkeypatch
):
    records, attack, make_plan = rerun("function.toml"), AttackRun.attack, api.plan

    def only_for_the_hub_classifier(run, *given, **named):
        # Version 2 of auto asks its members again, which have their outcomes cached.
        is_new = isinstance(run.victim, HubVictim) or run.name == "auto"
        is_new |= not run.victim.deterministic  # Its check draws are at version 2.
        assert outcomes == "redone" or is_new, "it attacked"
        attack(run, *given, **named)

    def without_the_corrected(flags, **options):
        plan = make_plan(flags, **options)
        old = [cells for cells in plan.models if cells[0].defense.name not in LATER_DEFENSES]
        return replace(plan, models=[cells for cells in old if not is_corrected(cells[0])])

    monkeypatch.setattr(AttackRun, "attack", only_for_the_hub_classifier)
    monkeypatch.setattr(api, "plan", without_the_corrected)
    if outcomes == "redone":
        cache.prune(0)
    for filed in Board("baseline").scan()[0]:
        if is_corrected(filed.record):
            filed.path.unlink()
    new, old = records + rerun("grid.toml"), Board("baseline").whole_records()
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
    rerun("function.toml"), rerun("grid.toml")
    gate = cli("check", "--board=results", "--baseline=baseline", "--tolerance=100", "--json")
    every, later = json.loads(gate.out), "|".join(LATER_DEFENSES)
    verdicts = [one for one in every if not re.search(f"with ({later}) ", one["name"])]
    assert (gate.status, len(verdicts), len(every)) == (0, 70, 86)
    for verdict in verdicts:
        notes = " ".join(verdict["notes"])
        assert "accuracy went from" in notes
        for name in ("dne", "ibp"):
            assert (f"{name} is at version 2, not 1" in notes) == (
                f"with {name} " in verdict["name"]
            )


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


@pytest.mark.slow
def test_the_earlier_settings_of_the_corrected_defenses_train_the_earlier_weights(release):
    for then in filter(is_corrected, Board("baseline").records()):
        if then.id in STORED["predictions"]["by_id"] and then.model.name in ("bow", "decomatt"):
            flags = {"synonyms": "table.json", "vectors": "vectors.txt", "device": "cpu"}
            names = {kind: getattr(then, kind).name for kind in ("dataset", "model", "defense")}
            settings = {n: v for n, v in settings_of(then).items() if v is not None}
            if then.defense.name == "doubled":  # A record cannot know what a user's class inherits.
                names["defense"] = "py:theirs.py:Doubled"
                settings |= {f"doubled.{n}": v for n, v in Dne.Settings.added().items()}
            settings = {n: v for n, v in settings.items() if not n.startswith("pwws.")}
            (now,) = bench.run(**names, **flags, examples=1, set=settings)
            texts = paired(STORED["predictions"]["texts"], then.dataset.name == "pairs.csv")
            expected = STORED["predictions"]["by_id"][then.id]
            np.testing.assert_allclose(bench.load(now.id).predict(texts), expected, atol=1e-3)


def test_a_cache_from_a_python_that_spelt_the_keys_otherwise_is_reused(
    release, no_training, monkeypatch, capsys
):
    monkeypatch.setenv("BENCH_CACHE", str(release / "other-python/cache"))
    flags = {"dataset": "reviews.csv", "synonyms": "table.json", "vectors": "vectors.txt"}
    settings = {"bow.hidden": 8, "train.epochs": 3}
    records = bench.run(**flags, model="bow", attack="ga", set=settings, device="cpu")
    (then,) = Board("other-python").whole_records()
    assert results(records) == results([then])
    assert records[0].model.checkpoint != then.model.checkpoint
    assert "24 of 24 outcomes of ga are cached" in capsys.readouterr().err
    assert bench.load(then.id, board="other-python").labels == ["neg", "pos"]


@pytest.mark.parametrize("chosen", [False, True])
def test_weights_leave_its_cache_when_they_are_used(release, chosen, monkeypatch, cli):
    """A BENCH_WEIGHTS may be a passing one, so then the cache keeps its own."""
    monkeypatch.delenv("BENCH_CACHE")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: release / "cache")
    monkeypatch.setattr(platformdirs, "user_data_path", lambda _: release / "kept")
    monkeypatch.setenv("BENCH_WEIGHTS", str(release / "kept") * chosen)
    record = Board("baseline").find(next(iter(STORED["predictions"]["by_id"])))
    name, count = (
        f"models/{record.model.checkpoint}.safetensors",
        len(list(Path("cache/models").iterdir())),
    )
    assert_predicts_as_then(bench.load(record.id, board="baseline", device="cpu"), record)
    assert (Path("kept", name).exists(), Path("cache", name).exists()) == (True, chosen)
    cli("cache", "--prune", "--weights")
    assert len(list(Path("cache/models").iterdir())) == (count if chosen else 0)


@pytest.mark.slow
def test_its_records_verify_against_its_weights(release, cli):
    for kind, name in (("defense", "Doubled"), ("defense", "Lowered"), ("attack", "Greedy")):
        registry.admit(kind, f"py:theirs.py:{name}")
    result = cli("verify", "--board=baseline", "--json", "--device=cpu")
    checked = [one["notes"][0] for one in json.loads(result.out)]
    assert (result.status, sum("predictions" in said for said in checked)) == (0, 68)


def test_every_name_argument_flag_and_setting_is_still_offered():
    now, then = runpy.run_path(str(HERE / "surface.py"))["surface"](), STORED["surface"]
    assert holds(now["flags"], then["flags"])
    for plugin, settings in then["settings"].items():
        assert {*settings} <= {*now["settings"][plugin]}, plugin
    for name, members in then["names"].items():
        for member, arguments in members.items():
            offered = now["names"][name][member]
            positional = [one for one in arguments if not one.startswith("*")]
            assert offered[: len(positional)] == positional, (name, member)
            assert {*arguments} <= {*offered}, (name, member)
            assert all("=" in new for new in {*offered} - {*arguments}), (name, member)
