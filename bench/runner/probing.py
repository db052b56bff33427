"""Running a probe on a spec's model."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bench.core.digests import digest
from bench.core.progress import notice
from bench.core.storage.journal import remembered
from bench.core.versions import stage_key
from bench.data.dataset import Split
from bench.data.source import HELD_OUT, WHOLE
from bench.runner.cell import Cell
from bench.runner.training import Training
from bench.search.evaluator import Evaluator
from bench.search.probe import Probe, Report, Study
from bench.spec.plugins import Facts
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


def run_probe(cell: Cell, evaluator: Evaluator, probe: Probe, facts: Facts) -> tuple[Report, float]:
    """The report, and the seconds that it took when it was made."""
    spec, source, splits = cell.spec, cell.data, {}
    plain = Cell(spec.undefended, cell.inputs) if spec.undefended else None
    if spec.data.split not in (WHOLE, HELD_OUT) and source.data.train:
        both = plain.corpus.splits if plain else source.train_and_validation
        splits = dict(zip(("train", "validation"), both, strict=True))
    if spec.data.split == "test" and probe.reads_hard(probe.settings) and source.hard:
        splits["hard"] = source.hard
    undefended = _Undefended(Training(plain)) if plain else None
    study = Study(
        evaluator,
        digest(facts["checksum"], stage_key("probes"), spec.sample.seed),
        spec.data.split,
        {n: renumbered(one, cell.labels, evaluator.labels) for n, one in splits.items()},
        undefended,
        is_defended=plain is not None
        and plain.spec.system.defense_name != spec.system.defense_name,
    )

    def work() -> dict[str, Any]:
        notice(f"Probing with {facts['name']}.")
        started = time.monotonic()
        return {"report": probe.measure(study).model_dump(), "seconds": time.monotonic() - started}

    data = {name: split.checksum for name, split in splits.items()}, undefended and undefended.key
    done = remembered(evaluator.key(facts, stage_key("probes"), data), work)
    return Report.model_validate(done["report"]), done["seconds"]
