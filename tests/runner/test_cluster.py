import os
import subprocess
import sys

import pytest
import torch
from distributed import LocalCluster

import bench
from bench.core.storage import cache
from bench.runner.cluster import client as cluster

DYING = """
import os, pathlib, signal
from bench.attacks.pwws import Pwws

class Dying(Pwws):
    def run(self, evaluation):
        if os.environ.get("IS_WORKER") and not (mark := pathlib.Path("killed")).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        super().run(evaluation)
"""


def results(records):
    return {record.id: record.outcomes for record in records}


@pytest.mark.slow
def test_workers_with_caches_of_their_own_equal_a_serial_run_though_one_is_killed(
    small, install, tmp_path, monkeypatch, capsys
):
    site = install("dying", DYING, "[bench.attacks]\ndying = dying:Dying\n")
    monkeypatch.setattr(cluster, "SHARD_EXAMPLES", 8)
    flags = small | {"defense": "orig,dne", "attack": "auto,dying"}
    serial = bench.run(**flags)
    cache.prune(0, cache.KINDS)
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", processes=True
    ) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0"]
        env = os.environ | {"IS_WORKER": "1", "PYTHONPATH": str(site)}
        workers = [
            subprocess.Popen(command, env=env | {"BENCH_CACHE": str(tmp_path / name)})
            for name in ("one", "two")
        ]
        try:
            local.wait_for_workers(2, timeout=60)
            capsys.readouterr()
            spread = bench.run(**flags, scheduler=local.scheduler_address)
            assert sorted(worker.poll() is None for worker in workers) == [False, True]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert results(spread) == results(serial)
    said = capsys.readouterr().err
    assert (said.count("24 of 24 outcomes"), "Training on" in said) == (4, False)


@pytest.mark.slow
def test_a_local_cluster_equals_a_serial_run_and_keeps_its_logs_to_itself(small, capfd):
    serial = bench.run(**small, attack="ga")
    cache.prune(0, cache.KINDS)
    assert results(bench.run(**small, attack="ga", workers=1)) == results(serial)
    assert "distributed.worker - INFO" not in capfd.readouterr().err


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(cluster, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert [e["CUDA_VISIBLE_DEVICES"] for e in cluster.worker_environments(3, "auto")] == [
        "4",
        "6",
        "4",
    ]


def test_workers_and_a_scheduler_exclude_each_other():
    with pytest.raises(bench.InputError, match="not both"):
        bench.run(workers=2, scheduler="tcp://127.0.0.1:1")
