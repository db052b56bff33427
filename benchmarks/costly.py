"""The whole of auto, on transformers."""

import tempfile
from typing import Any

import bench
from benchmarks.cases import DISTILBERT
from benchmarks.measuring import Figures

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
