"""What each defense costs and gains on a fine-tuned MiniLM and whole IMDB reviews."""

import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import bench
from bench.data.splits import hold_out
from bench.reports.advice import QUICK_DNE
from bench.runner.training import Training
from benchmarks.cases import training_for
from benchmarks.measuring import Figures, isolated

ROWS = {"train": 1600, "validation": 200, "test": 200}
ATTACKED, EFFORT = 60, 2
#: The start of that sample is searched further, since a low effort can flatter a defense.
CHECKED, HIGHER_EFFORT = 20, 3

PLAIN, ADVISED = "plain fine-tuning", "dne"
_FINE_TUNING = {
    **{"bert.encoder": "sentence-transformers/all-MiniLM-L6-v2", "train.tokens": 96},
    **{"train.epochs": 1, "train.batch_size": 16, "train.learning_rate": 1e-4},
    "train.validation_rows": 100,
}
_BRIEFLY = {name: value for name, value in QUICK_DNE.items() if name.startswith("train.")}
_FAST = {"train.vector_rate": 100}
#: Each goes on from the plain model, for as many rows as take about the same time.
HARDENINGS: dict[str, tuple[str, dict[str, Any]]] = {
    ADVISED: ("dne", QUICK_DNE),
    "freelb": ("freelb", _BRIEFLY | {"freelb.steps": 2}),
    "adv": ("adv", _BRIEFLY | _FAST | {"adv.copies": 1}),
    "ascc": ("ascc", _BRIEFLY | _FAST | {"ascc.steps": 1, "train.rows": 400}),
}


def rows() -> Iterator[Sequence[object]]:
    yield "MiniLM on imdb", "Effort", "N", "CPU seconds", "Clean", "Robust"
    cases = [(name, ATTACKED, EFFORT) for name in (PLAIN, *HARDENINGS)]
    with TemporaryDirectory() as folder:
        isolated("hardening.ship", folder)
        for name, examples, effort in (*cases, (ADVISED, CHECKED, HIGHER_EFFORT)):
            found = isolated("hardening.measure", folder, name, "test", examples, effort)
            yield name, effort, examples, f"{found['seconds']:.0f}", found["clean"], found["robust"]


def ship(place: str) -> Figures:
    """Write a user's files: `reviews`, and the model `shipped` that is fine-tuned on them."""
    folder, imdb = Path(place), training_for("imdb", "linear").cell.data
    splits = (*imdb.train_and_validation, imdb.data.test)
    (folder / "reviews").mkdir()
    for (name, count), split in zip(ROWS.items(), splits, strict=True):
        examples = hold_out(split, count)[0]
        pairs = zip(examples.texts, examples.classes, strict=True)
        lines = (json.dumps({"text": t, "label": imdb.data.labels[c]}) for t, c in pairs)
        (folder / "reviews" / f"{name}.jsonl").write_text("\n".join(lines))
    seconds = _cpu_seconds(plain := training_for(**_flags(folder, PLAIN)), folder)
    model: Any = plain.blueprint.restore(plain.checkpoint()).model
    model.save_for_hub(folder / "shipped")
    return {"seconds": seconds}


def measure(place: str, name: str, split: str, examples: int, effort: int) -> Figures:
    flags = _flags(folder := Path(place), name)
    seconds = _cpu_seconds(training_for(**flags), folder)
    flags |= {"synonyms": "counter-fitted", "device": "cpu", "board": folder / "board"}
    flags["set"] = flags["set"] | {"auto.effort": effort}
    (record,) = bench.run(**flags, attack="auto", split=split, examples=examples)
    clean, robust = (
        f"{100 * one.value:.1f} ({100 * one.low:.1f}-{100 * one.high:.1f})"
        for one in (record.metrics["clean_accuracy"], record.metrics["robust_accuracy"])
    )
    return {"seconds": seconds, "clean": clean, "robust": robust}


def _flags(folder: Path, name: str) -> dict[str, Any]:
    flags = {"dataset": str(folder / "reviews"), "model": "bert", "set": _FINE_TUNING}
    if name == PLAIN:
        return flags
    defense, settings = HARDENINGS[name]
    start = {"bert.encoder": str(folder / "shipped"), "bert.head": "0 1"}
    return flags | {"defense": defense, "set": start | settings}


def _cpu_seconds(training: Training, folder: Path) -> float:
    """On one thread. It is trained once for this folder, whatever the cache holds."""
    if not (note := folder / f"{training.key}.seconds").exists():
        torch.set_num_threads(1)
        started = time.process_time()
        made = training.train(*training.initial_vectors())
        note.write_text(str(time.process_time() - started))
        training.checkpoint(lambda: made)
    return float(note.read_text())
