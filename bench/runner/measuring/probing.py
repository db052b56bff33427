"""Running a probe on a cell's model."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bench.core.progress import notice
from bench.data.dataset import Split
from bench.data.source import HELD_OUT, WHOLE
from bench.evaluation.evaluator import Evaluator
from bench.evaluation.probe import Probe, Report, Study
from bench.records.cell import Cell
from bench.records.identity import Facts, baselines_key, probed
from bench.runner.inputs import Inputs
from bench.runner.training import Training
from bench.storage.journal import remembered
from bench.victims.columns import renumbered
from bench.victims.victim import Victim


class _Undefended:
    def __init__(self, training: Training) -> None:
        self._training, self.key = training, training.key

    def fit(self, edit: Callable[[Split], Split] = lambda split: split) -> Victim:
        training = replace(self._training, edit=edit)
        return training.blueprint.restore(training.checkpoint()).victim()

    def untrained(self) -> Victim:
        return self._training.untrained(self._training.initial_vectors()[0]).eval().victim()


def run_probe(
    cell: Cell, inputs: Inputs, evaluator: Evaluator, probe: Probe, facts: Facts
) -> tuple[Report, float]:
    """The report, and the seconds that it took when it was made."""
    source, plain, splits = inputs.data(cell.dataset), cell.undefended, {}
    if cell.split not in (WHOLE, HELD_OUT) and source.data.train:
        both = inputs.corpus(plain).splits if plain else source.train_and_validation
        splits = dict(zip(("train", "validation"), both, strict=True))
    if cell.split == "test" and probe.reads_hard(probe.settings) and source.hard:
        splits["hard"] = source.hard
    undefended = _Undefended(Training(plain, inputs)) if plain else None
    study = Study(
        evaluator,
        baselines_key(facts, cell.seed, cell.attack_seed),
        cell.split,
        {n: renumbered(one, source.data.labels, evaluator.labels) for n, one in splits.items()},
        undefended,
        is_defended=plain is not None and plain.defense.name != cell.defense.name,
    )

    def work() -> dict[str, Any]:
        notice(f"Probing with {facts['name']}.")
        started = time.monotonic()
        return {"report": probe.measure(study).model_dump(), "seconds": time.monotonic() - started}

    what = probed(facts, splits, undefended.key if undefended else None)
    done = remembered(evaluator.key(*what), work)
    return Report.model_validate(done["report"]), done["seconds"]
