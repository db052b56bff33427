import errno
import json
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.core import files
from bench.core.storage import cache
from bench.runner import training
from bench.spec.grid import read_grid

GRID = """
dataset = "../reviews.csv"
synonyms = "../table.json"
examples = 6
[set]
train.epochs = 1

[[run]]
model = ["bow", "cnn"]
attack = "pwws,ga"

[[run]]
model = "bow"
defense = "dne"
seed = [0, 1]
max-swaps = 2
set = { "dne.alpha" = [0.1, 1.0], train.epochs = 2 }
"""


@pytest.fixture
def grid(small, tmp_path):
    (tmp_path / "grids").mkdir()
    (path := tmp_path / "grids/g.toml").write_text(GRID)
    return path


@pytest.mark.slow
def test_a_grid_crosses_its_runs_and_a_rerun_does_only_what_is_missing(grid, monkeypatch):
    first = bench.run(grid=grid, shard="1/2")
    calls, train = [], training.train
    monkeypatch.setattr(training, "train", lambda *args: calls.append(1) or train(*args))
    records = bench.run(grid=grid)
    assert (len(first), len(records), len(calls)) == (4, 8, 3)
    assert {r.id for r in first + bench.run(grid=grid, shard="2/2")} == {r.id for r in records}
    last = records[-1]
    assert (last.threat.max_swaps, last.seed, last.defense.settings["alpha"]) == (2, 1, 1)
    assert [len(r.model.training.validation_scores) for r in (records[0], last)] == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"dne"', '"dnee"', "run 2: Unknown defense 'dnee'"),
        ("max-swaps", "max-swap", "run 2: Unknown key 'max_swap'. Did you mean 'max_swaps'"),
        ("1.0]", "-1]", "dne.alpha=-1 is not allowed"),
        ("examples = 6", "examples = '6'", "examples = '6' is not allowed"),
        ("[[run]]", "[[run]", "not valid TOML"),
        ("examples = 6", "format = 2", "Upgrade"),
        ('model = "bow"', 'model = "PY:m.py:f"', "pass --trust"),
    ],
)
def test_the_whole_file_is_checked_before_any_work(grid, cli, old, new, cause, monkeypatch):
    grid.write_text(GRID.replace(old, new))
    (grid.parent / "m.py").write_text("raise SystemExit('it ran')")
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("training began"))
    result = cli("run", "--grid", grid)
    assert (result.status, cause in result.err, "it ran" in result.err) == (2, True, False)


@pytest.mark.slow
def test_one_failed_cell_does_not_stop_the_others(grid, cli, monkeypatch):
    monkeypatch.setattr("bench.models.cnn.Convolution.encode", lambda *_: 1 / 0)
    result = cli("run", "--grid", grid, "--json")
    assert (result.status, len(json.loads(result.out))) == (1, 6)
    summary = result.err[result.err.index("2 of 8 cell(s) failed") :]
    assert "cnn with orig, on reviews.csv, seed 0, ga: ZeroDivisionError" in summary


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1"])
def test_a_shard_outside_its_range_is_refused(shard):
    with pytest.raises(bench.InputError, match="I from 1 to N"):
        bench.run(shard=shard)


def test_every_shipped_grid_is_well_formed():
    root = Path(__file__).parents[2]
    grids = [*root.glob("leaderboards/**/*.toml"), *root.glob(".ci/*.toml")]
    # Only the filters' grid names Python code: the scikit-learn filters beside it.
    assert all(read_grid(path, trust=path.name == "filters.toml") for path in grids)
    assert grids


@pytest.mark.slow
def test_two_processes_on_one_cache_and_board_lose_nothing_and_import_no_dask(small, tmp_path):
    (expected,) = bench.run(**small, attack="ga", board="alone")
    for entry in cache.entries():
        if entry.kind != "vectors":
            entry.path.unlink()
    script = "import sys, bench; bench.run(**{!r}); assert 'distributed' not in sys.modules"
    runs = [
        subprocess.Popen([sys.executable, "-c", script.format(small | {"attack": attacks})])
        for attacks in ("ga,pwws", "exact,ga")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    board = bench.leaderboard()
    assert sorted(board["attack"]) == ["exact", "ga", "pwws"]
    assert expected.id in set(board["id"])


@pytest.mark.parametrize("failing_write", [0, 1])
def test_a_full_disk_is_said_plainly_and_leaves_what_was_there(
    small_flags, cli, monkeypatch, tmp_path, failing_write
):
    cli("run", *small_flags)
    before = {path: path.read_bytes() for path in tmp_path.rglob("leaderboards/**/*.json")}
    writes = iter(range(99))

    def fsync(_):
        if next(writes) > failing_write:  # The first write notes where the data file is.
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", fsync)
    result = cli("run", *small_flags, "--attack=pwws")
    assert (result.status, "No space left on device" in result.err) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("leaderboards/**/*.json")} == before
    assert not list(tmp_path.rglob("*.partial"))


def test_a_grid_may_have_any_line_ends_and_keys_in_any_case(tmp_path):
    (grid := tmp_path / "g.toml").write_bytes(b"Examples = 5\r[[run]]\r\nMax-Swaps = 2\r")
    assert read_grid(grid, trust=False) == [{"examples": 5, "max_swaps": 2, "set": {}}]
    grid.write_text("examples\xa0= 5", encoding="utf-8")
    with pytest.raises(bench.InputError, match="non-breaking space"):
        read_grid(grid, trust=False)


def test_a_key_takes_what_its_python_keyword_takes(tmp_path):
    (grid := tmp_path / "g.toml").write_text("seed = '0,1'\nprotect = ['a.b']\nrate = 5")
    assert read_grid(grid, False) == [{"seed": "0,1", "protect": ["a.b"], "rate": 5, "set": {}}]
    for line in ("seed = [true]", "rate = true", "model = [1]", "set = ['a.b=1']", "workers = 2"):
        grid.write_text(line)
        with pytest.raises(bench.InputError, match=r"is not allowed|Unknown key 'workers'"):
            read_grid(grid, False)
