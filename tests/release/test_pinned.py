"""A change to a built-in's results must raise its version, or old caches would pass for new."""

import runpy
from importlib.metadata import distribution
from pathlib import Path

import pytest
from bench.attacks.ga import Genetic
from bench.defenses import dne

from bench.core import versions
from bench.training import optimiser

PINNED = runpy.run_path(str(Path(__file__).with_name("pinned.py")))
CASES, fault = PINNED["CASES"], PINNED["fault"]
QUICK = ("bow", "dne", "pwws", "ga", "gradient")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CASES]
)
def test_its_results_are_those_of_its_version(name, release):
    assert fault(name, CASES[name]()) is None


def test_every_built_in_declares_a_version_and_has_a_case():
    groups = ("bench.models", "bench.defenses", "bench.attacks", "bench.threats")
    points = [p for p in distribution("robust-text-bench").entry_points if p.group in groups]
    assert len(points) >= 23
    for point in points:
        assert versions.declared(point.load()), point.name
        assert (
            point.name == "textattack" or {point.name, f"{point.name} on pairs"} & CASES.keys()
        ), point.name


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "value"),
    [
        ("dne", dne, "WEIGHT_FLOOR", 1e-2),
        ("lstm", optimiser, "BETAS", (0.8, 0.999)),
        ("ga", Genetic, "run", lambda _, evaluation: evaluation.search(_gives_up)),
    ],
)
def test_a_change_without_a_new_version_fails(name, owner, attribute, value, release, monkeypatch):
    monkeypatch.setattr(owner, attribute, value)
    assert "Raise its version" in fault(name, CASES[name]())


def test_a_new_version_asks_for_its_results_to_be_stored(release, monkeypatch):
    monkeypatch.setattr(dne.Dne, "version", dne.Dne.version + 1)
    assert "Store the results of dne" in fault("dne", CASES["dne"]())


def _gives_up(target, rng):
    yield from ()
    return target.original
