"""Transformers: the searches that spare passes, auto, and --max-time."""

import os
import tempfile
from typing import Any

import torch

import bench
from bench.results.board import Board
from bench.runner.measuring import measure
from bench.runner.plan import plan
from bench.runner.verifying.verify import Auditor
from bench.spec.flags import Flags
from benchmarks.cases import DISTILBERT, evaluator_for
from benchmarks.measuring import Figures, timed
from benchmarks.ours import attacked

_SMALL = {
    "bert.encoder": "google/bert_uncased_L-2_H-128_A-2",
    **{"train.learning_rate": 3e-4, "train.batch_size": 32, "train.epochs": 2},
}
#: The models on which auto is timed.
SUITES: dict[str, dict[str, Any]] = {
    "distilbert": {"model": DISTILBERT, "examples": 200},
    "robust-bert": {"model": "bert", "defense": "adv", "set": _SMALL, "examples": 200},
    "roberta-pairs": {
        "model": "hf:cross-encoder/nli-MiniLM2-L6-H768",
        "dataset": "snli",
        "examples": 100,
    },
    "cnn": {"model": "cnn", "defense": "adv", "set": {"train.epochs": 2}, "examples": 200},
}
_USUAL: dict[str, Any] = {"synonyms": "counter-fitted", "device": "cpu", "attack": "auto"}


def search(attack: str, examples: int, precision: str) -> Figures:
    """Nothing, if the processor would have to emulate the precision."""
    has: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    if precision != "float32" and not (has.get("avx512_bf16") or has.get("amx_bf16")):
        return {}
    os.environ["BENCH_PRECISION"] = precision
    outcomes, seconds = attacked(evaluator_for("mr", DISTILBERT, examples), attack, examples)
    held = [outcome.status == "held" for outcome in outcomes]
    return {"seconds": seconds, "queries": sum(o.queries for o in outcomes), "held": held}


def suite(name: str) -> Figures:
    """Through the cache, which keeps the seconds too."""
    flags = _USUAL | SUITES[name]
    with tempfile.TemporaryDirectory() as board:
        (record,) = bench.run(**flags, board=board)
    figures = {"seconds": record.cost.attack_seconds, "queries": record.cost.queries}
    return figures | {
        "held": [outcome.status == "held" for outcome in record.outcomes],
        "proven": sum(bool(outcome.proof) for outcome in record.outcomes),
    }


def within(seconds: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BENCH_CACHE"] = folder
        planned = plan(Flags(**_USUAL, model=DISTILBERT, max_time=seconds, board=folder))
        (record,), took = timed(lambda: list(measure(planned)))
        assert isinstance(record, bench.Record), record
        (board := Board(folder)).save(record)
        auditor = Auditor(torch.device("cpu"), model=DISTILBERT)
        failures = auditor.verify(board.locate(record.id)).failures
    return {"seconds": took, "examples": record.examples, "verifies": not failures}
