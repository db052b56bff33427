"""Input past a limit, and what other machines need."""

import re
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.contracts.toy import offline
from bench.core.devices import choose_device
from bench.core.storage.tensor_files import read_tensors, write_tensors
from bench.runner.cluster import client as cluster
from bench.runner.plan import Planner, plan
from bench.spec.flags import Flags

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("grid", "said"),
    [
        (
            f"seed = {[*range(1000)]}\nset.train.epochs = {[*range(1, 10_001)]}",
            "over 100,000 cells",
        ),
        (f"seed = {[*range(1000)]}\n" + "[[run]]\n" * 200, "over 100,000 cells"),
        ("seed = " + "[" * 1000 + "]" * 1000, "nests over"),
        ("set" + ".a" * 1000 + " = 1", "nests over"),
        ("max-swaps = " + "9" * 5000, "thousands of digits"),
        (f"max-swaps = '{'9' * 5000}'", "--max-swaps 9999"),
        (f"max-swaps = '0.{'9' * 5000}%'", "--max-swaps 0.9999"),
    ],
    ids=range(7),
)
def test_a_grid_past_a_limit_is_refused_before_any_cell_is_made(cli, grid, said, monkeypatch):
    monkeypatch.setattr(Planner, "specs", lambda *_: pytest.fail("it made cells"))
    Path("grid.toml").write_text(grid)
    result = cli("run", "--grid=grid.toml")
    assert (result.status, said in result.err, len(result.err) < 300) == (2, True, True)


@pytest.mark.parametrize("flag", ["max_swaps", "max_queries", "examples", "seed"])
def test_a_number_of_thousands_of_digits_is_refused(flag):
    with pytest.raises(bench.InputError, match="is not allowed"):
        bench.run(**{flag: 10**5000})


@pytest.mark.slow
def test_memory_stays_small_with_ten_thousand_classes():
    def predict(texts):
        scores = np.zeros((len(texts), 10_000), np.float32)
        scores[:, 0] = [9 - 0.1 * text.count("fine") for text in texts]
        return scores

    texts, table = [f"{n} {'good ' * 6}" for n in range(10)], {"good": ["fine", "nice"]}
    tracemalloc.start()
    record = bench.evaluate(predict, texts, [0] * 10, attack="exact", synonyms=table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert record.metrics["certified_accuracy"].value == 1
    # All scores at once would take 580 MB, and a square of the classes 800 MB.
    assert peak < 400e6


def test_an_apple_gpu_is_used_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [choose_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's list of maps")
def test_a_file_of_tensors_is_not_mapped_once_it_is_read(tmp_path):
    write_tensors(path := tmp_path / "state", {"weights": torch.ones(9999)}, {})
    tensors, _ = read_tensors(path)
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert tensors["weights"].sum() == 9999


@pytest.mark.slow
def test_the_workers_of_a_cluster_choose_the_device_and_the_precision(small, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(cluster, "workers_have_bfloat16", lambda _, device: device == "cuda")
    flags = {"dataset": small["dataset"], "model": "bert", "set": offline("bert")}
    planned = plan(Flags(**flags, scheduler="tcp://127.0.0.1:1", device="cuda"))
    assert planned[0][0].inputs.device.type == "cpu"
    assert planned[0][0].spec.settings()["train.precision"] == "bfloat16"


def test_the_manual_s_sbatch_script_names_its_shell():
    scripts = re.findall(r"```sh\n([^`]*#SBATCH[^`]*)```", (ROOT / "docs/commands.md").read_text())
    assert [script.splitlines()[0] for script in scripts] == ["#!/bin/bash"]


@pytest.mark.parametrize(("gpu", "from_the_cpu_index"), [("", True), ("GPU 0", False)])
def test_make_takes_torch_s_cpu_build_on_linux_without_a_gpu(gpu, from_the_cpu_index):
    command = [
        "make",
        "-C",
        ROOT,
        "--dry-run",
        "--always-make",
        "install",
        "SYSTEM=Linux",
        f"GPUS={gpu}",
    ]
    steps = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ("/whl/cpu" in steps.partition('-e ".[dev]"')[0]) == from_the_cpu_index
