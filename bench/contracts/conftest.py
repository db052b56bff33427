import json
import zlib

import pytest
import torch
from hypothesis import HealthCheck, settings

from bench.contracts import toy
from bench.threats.text import vectors

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test has its own working folder and cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for name in ("BENCH_DATA", "BENCH_WEIGHTS", "BENCH_API_KEY", "BENCH_PRECISION"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def random_vectors(monkeypatch):
    """In place of MiniLM, which has a test of its own."""

    def embed(words, device):
        seeds = [torch.Generator().manual_seed(zlib.crc32(word.encode())) for word in words]
        return torch.stack([torch.randn(12, generator=seed, device="cpu") for seed in seeds])

    monkeypatch.setattr(vectors, "_embed_alone", embed)


@pytest.fixture
def small(tmp_path, random_vectors):
    """Keywords of `bench.run` for a run that takes a moment."""
    toy.write_csv(tmp_path / "reviews.csv", toy.reviews())
    (tmp_path / "table.json").write_text(json.dumps(toy.TABLE))
    return {
        "dataset": "reviews.csv",
        "synonyms": "table.json",
        "model": "bow",
        "device": "cpu",
        "set": {"train.epochs": 4, "train.learning_rate": 0.02, "train.batch_size": 16},
    }
