import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from bench.attacks.pwws import Pwws
from bench.defenses.dne import Dne

import bench
from bench.core import registry, source_code, versions
from bench.core.storage import cache
from bench.reports.command import command_for
from bench.reports.standings import standings
from bench.results.board import Board
from bench.runner.plan import plan
from bench.runner.stored import with_weights
from bench.spec import defaults
from bench.spec.flags import Flags
from bench.spec.plugins import choice_of
from bench.spec.spec import Spec
from bench.training.settings import TrainSettings
from harness import everything, reissued

ROOT = Path(__file__).parents[2]
PLUGIN = '''
"""{doc}"""
from typing import Annotated
import bench
from bench.defenses.orig import Undefended

class Mine(Undefended):
    """{doc}"""
    {version}
    class Settings(bench.Settings):
        scale: float = 1.0
        """{doc}"""
        {added}

    needs = bench.Defense.needs

    def losses(self, batch, progress, rng):
        for loss in super().losses(batch, progress, rng):
            yield {factor} * loss
'''
# What versions of Python parse or spell differently.
AWKWARD = """
class Box:
    def say(self, names, width=u'3'):
        return f"{names['a']:>{width}} {', '.join(names)!r}{''}", b'\\xff', '\\U0001fae8', ...
"""


@pytest.fixture
def mine(small, tmp_path, monkeypatch):
    """Runs a user's defense, as its file then is."""
    monkeypatch.setattr(registry, "_admitted", {})

    def run(doc="One.", version="", added="", factor=1, **flags):
        source = PLUGIN.format(doc=doc, version=version, added=added, factor=factor)
        (tmp_path / "mine.py").write_text(source)
        flags["set"] = small["set"] | flags.get("set", {})
        return bench.run(**small | flags, defense="py:mine.py:Mine", attack="pwws")[0]

    return run


def stored_keys():
    return {(entry.kind, entry.path.name) for entry in cache.entries()}


def with_setting(monkeypatch, plugin, before, default):
    class Settings(plugin.Settings):
        floor: Annotated[float, bench.Added(before)] = default

    monkeypatch.setattr(plugin, "Settings", Settings)


@pytest.mark.slow
def test_editing_every_docstring_of_bench_changes_no_key(small, tmp_path):
    flags = small | {"defense": "dne", "attack": "auto"}
    (record,), keys = bench.run(**flags), stored_keys()
    copy = shutil.copytree(ROOT / "bench", tmp_path / "edited/bench")
    for name in ("attacks", "defenses"):
        shutil.copytree(ROOT / name, copy / name)
    for file in copy.rglob("*.py"):
        file.write_text(re.sub(r'(?m)^( *""")(?=\w)', r"\1Edited. ", file.read_text()))
    script = f"""
import bench, bench.defenses.dne as dne
assert "Edited." in bench.__doc__ and "Edited." in dne.Dne.__doc__
print(bench.run(**{flags!r})[0].id)
"""
    env = os.environ | {"PYTHONPATH": str(copy.parent)}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert (said.strip(), stored_keys()) == (record.id, keys)


def test_a_plugin_without_a_version_follows_its_code_and_not_its_docstrings(
    mine, trainings, capsys
):
    first, keys = mine(), stored_keys()
    assert (mine(doc="Another.").id, stored_keys(), len(trainings)) == (first.id, keys, 1)
    assert mine(factor=2).model.checkpoint != first.model.checkpoint
    assert f"record {first.id}: the code of mine has changed." in capsys.readouterr().err
    bench.load(first.id)
    assert "may not predict as in record" in capsys.readouterr().err


def test_a_plugin_with_a_version_follows_only_that(mine, trainings, capsys):
    first = mine(version="version = 1")
    assert mine(version="version = 1", factor="1.0").id == first.id
    assert (mine(version="version = 2").model.versions, len(trainings)) == ({"mine": 2}, 2)
    assert "mine is at version 2, not 1." in capsys.readouterr().err


def test_a_plugin_with_a_version_may_move(mine, small, trainings, tmp_path):
    first = mine(version="version = 1")
    (tmp_path / "moved").mkdir()
    shutil.move("mine.py", "moved")
    assert bench.run(**small, defense="py:moved/mine.py:Mine", attack="pwws")[0].id == first.id
    assert len(trainings) == 1


def test_versions_never_share_a_row_and_old_weights_keep_theirs(mine, cli):
    old = mine(version="version = 1", seed=1)
    new = mine(version="version = 2", factor=-1)
    (again,) = bench.run(model=f"bench:{old.id}", defense="py:mine.py:Mine", attack="pwws")
    assert (again.model.versions, "mine is at version 2, not 1" in again.warnings[0]) == ({}, True)
    rows = standings(Board().whole_records())
    assert {(row.lead.id, len(row.seeds)) for row in rows} == {(old.id, 1), (new.id, 1)}
    out = cli("leaderboard").out
    number = re.search(r"\[(\d)\] Versions: mine=2\.", out)[1]
    notes = {one.id: re.search(rf"  ([\d ]*) {one.id}", out)[1].split()[1:] for one in (old, new)}
    assert (number in notes[old.id], number in notes[new.id]) == (False, True)


def test_no_version_of_python_changes_the_hash_of_a_source():
    """With this Python and any other that is at hand. The value was computed on 3.11 to 3.14."""
    folders = [*os.get_exec_path(), *Path.home().glob(".pyenv/versions/*/bin")]
    others = {path.resolve() for one in folders for path in Path(one).glob("python3.1[2-9]")}
    script = f"""
import ast, sys, types
sys.modules["bench"] = package = types.ModuleType("bench")
package.__path__ = [{str(ROOT / "bench")!r}]
from bench.core import digests, source_code
print(digests.digest(source_code.meaning(ast.parse({AWKWARD!r})))[:16])
"""
    for python in [sys.executable, *(path for path in others if "shims" not in path.parts)]:
        assert (
            subprocess.check_output([python, "-B", "-c", script], text=True) == "7905aa1231b6a416\n"
        ), python


def test_a_built_in_s_key_reads_no_source():
    assert source_code.source_trees(Dne) == []


@pytest.mark.slow
def test_a_new_setting_at_its_earlier_value_changes_no_key(small, trainings, monkeypatch):
    flags = small | {"defense": "dne", "attack": "pwws"}
    (before,), keys = bench.run(**flags), stored_keys()
    for plugin in (Dne, Pwws):
        with_setting(monkeypatch, plugin, before=0.0, default=0.0)

    class Train(TrainSettings):
        floor: Annotated[int, bench.Added(0)] = 0

    for module in ("spec.defaults", "runner.training"):
        monkeypatch.setattr(f"bench.{module}.TrainSettings", Train)
    monkeypatch.setitem(defaults.HARNESS_SETTINGS, "train", Train)
    spelt = flags | {"set": flags["set"] | {"dne.floor": "0", "train.floor": 0}}
    assert {record.id for one in (flags, spelt) for record in bench.run(**one)} == {before.id}
    assert (stored_keys(), len(trainings)) == (keys, 1)
    (other,) = bench.run(**flags | {"set": flags["set"] | {"dne.floor": 0.5}})
    assert (other.cell != before.cell, len(trainings)) == (True, 2)


def test_a_new_default_meets_the_old_baseline_and_old_weights_keep_the_old_value(mine, cli, capsys):
    old = mine(version="version = 1", board="base")
    added = "floor: Annotated[float, bench.Added(0.0)] = 0.5"
    new = mine(version="version = 1", added=added)
    assert (new.defense.settings, new.cell != old.cell) == ({"scale": 1, "floor": 0.5}, True)
    assert (
        choice_of("defense", bench.Defense, with_weights(old).system.source.defense).settings.floor
        == 0
    )
    gate = cli("check", "--baseline=base")
    assert (gate.status, "Changed since the baseline: mine.floor is 0.5" in gate.out) == (0, True)
    mine(version="version = 1", added=added, set={"mine.floor": 0.7}, board="asked")
    assert cli("check", "--baseline=base", "--board=asked").status == 1


def test_a_changed_default_and_version_are_compared_and_named(small, cli, monkeypatch):
    flags = small | {"attack": "pwws"}
    bench.run(**flags, board="base")
    bench.run(**flags | {"set": flags["set"] | {"pwws.max_share": 0.9}}, board="stronger")

    class Settings(Pwws.Settings):
        max_share: float = 0.16

    monkeypatch.setattr(Pwws, "Settings", Settings)
    monkeypatch.setattr(Pwws, "version", 2)
    monkeypatch.setitem(versions.STAGES, "evaluation", 3)
    bench.run(**flags)
    gate = cli("check", "--baseline=base")
    assert gate.status == 0
    for said in ("max_share is 0.16, not 0.15", "pwws is at version 2", "stage is at version 3"):
        assert said in gate.out
    # That baseline's value never was a default, so it came from another command.
    assert cli("check", "--baseline=stronger").status == 1


@pytest.mark.parametrize(("stage", "again"), [("training", 2), ("vectors", 2), ("evaluation", 1)])
def test_raising_a_stage_redoes_its_work_and_says_why(
    stage, again, small, trainings, monkeypatch, capsys
):
    bench.run(**small, attack="pwws")
    keys = stored_keys()
    monkeypatch.setitem(versions.STAGES, stage, 2)
    bench.run(**small, attack="pwws")
    assert (len(trainings), stored_keys() > keys) == (again, True)
    assert (f"the {stage} stage is at version 2, not 1" in capsys.readouterr().err) == (again == 2)


def test_a_run_that_must_train_again_says_why(small, capsys):
    (first,) = bench.run(**small)
    assert "without the weights" not in capsys.readouterr().err
    bench.run(**small | {"set": small["set"] | {"train.epochs": 2}})
    assert f"record {first.id}: train.epochs is 2, not 4." in capsys.readouterr().err
    cache.prune(0, cache.WEIGHTS)
    bench.run(**small)
    assert f"{first.model.checkpoint}.safetensors is gone." in capsys.readouterr().err


@pytest.mark.parametrize(
    "spelling",
    [
        {"text_column": "TEXT", "label_column": "label"},
        {"split": "TEST", "attack_seed": 0, "vectors": "MiniLM", "defense": "orig"},
        {"set": {"bow.hidden": "100", "pwws.max_share": 0.15, "protocol.checks": 32}},
    ],
)
def test_two_spellings_of_a_request_are_one_cell(small, spelling, tmp_path):
    (plain,) = bench.run(**small, attack="pwws")
    flags = small | spelling | {"set": small["set"] | spelling.get("set", {})}
    assert bench.run(**flags, attack="pwws")[0].id == plain.id
    assert len(list(tmp_path.glob("leaderboards/local/*.json"))) == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_column_that_would_not_have_been_found_stays_in_the_record(small, suffix):
    import pandas as pd

    frame = pd.read_csv("reviews.csv").assign(**{"Other Words": "a film"})
    getattr(frame, f"to_{suffix}")(f"two.{suffix}", index=False)
    columns = {"text_column": "other_words", "label_column": "label"}
    (record,) = bench.run(**small | {"dataset": f"two.{suffix}"}, **columns)
    assert record.dataset.settings == {"text_column": "Other Words"}
    assert "--text-column=Other Words" in command_for(record)


def test_records_from_before_a_setting_are_of_the_cell_that_has_its_earlier_value():
    ran = [filed.record for filed in everything() if filed.record.defense.name == "ran"]
    early = next(record for record in ran if "plain" not in record.defense.settings)
    assert early.spec.settings()["ran.plain"] == 0
    for plain in (0, 15):
        later = early.model_copy(deep=True)
        later.defense.settings["plain"] = plain
        assert (reissued(later).spec.cell_key == early.spec.cell_key) == (plain == 0)


def test_a_spec_holds_only_plain_values_and_no_place(small):
    flags = small | {"dataset": str(Path("reviews.csv").absolute())}
    ((cell, _),) = plan(Flags(**flags, defense="dne", attack="ga,pwws", protect=["plot"]))
    spec = cell.spec
    assert str(Path.cwd()) not in (stored := spec.model_dump_json())
    assert Spec.model_validate_json(stored).named() == spec.named()


def test_pruning_leaves_trained_weights_unless_they_are_asked_for(small, cli, trainings):
    (record,) = bench.run(**small, attack="pwws")
    unfinished = cache.entry("training", "0" * 32, ".safetensors")
    unfinished.write_text("hours of work")
    assert "Trained weights stay" in cli("cache", "--prune").err
    assert {kind for kind, _ in stored_keys()} == {"models", "training"}
    assert (bench.run(**small, attack="pwws")[0].id, len(trainings)) == (record.id, 1)
    assert cli("cache", "--weights").status == 2
    cli("cache", "--prune", "--weights")
    assert {kind for kind, _ in stored_keys()} == {"outcomes", "places"}


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the folders of Linux")
def test_by_default_the_weights_are_outside_the_cache(small, tmp_path, monkeypatch):
    monkeypatch.delenv("BENCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "disposable"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "kept"))
    (record,) = bench.run(**small)
    shutil.rmtree(tmp_path / "disposable")
    assert bench.load(record.id).labels == ["neg", "pos"]


def test_damaged_weights_are_never_deleted(small, cli, small_flags):
    (record,) = bench.run(**small)
    file = cache.entry("models", record.model.checkpoint, ".safetensors")
    file.write_bytes(spoilt := file.read_bytes()[:-1])
    with pytest.raises(bench.InputError, match="damaged"):
        bench.load(record.id)
    cli("run", *small_flags, "--dry-run")
    assert file.read_bytes() == spoilt
    assert bench.run(**small)[0].id == record.id
    assert file.with_suffix(".damaged").read_bytes() == spoilt
