"""Looking ahead without training: `bench prepare` and `bench run --dry-run`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.core.storage.hub_branches import steady_branches
from bench.core.storage.portable import gather, needed, noting_needs
from bench.core.storage.tensor_files import DamagedFile
from bench.results.record import Record
from bench.runner.evaluators import attack_of, evaluator_of, sample_of
from bench.runner.flags import Flags
from bench.runner.inputs import weights_file
from bench.runner.opening import open_system
from bench.runner.plan import Plan, plan
from bench.runner.training import Training
from bench.spec.plugins import facts_of
from bench.spec.spec import Stored, Trained
from bench.training.checkpoint import Checkpoint


def prepare(flags: Flags, root: Path) -> list[Path]:
    """Fills `root` with all that the run would download or embed, and no more. Gives the files."""
    with steady_branches(), noting_needs() as needs:
        planned = plan(flags)
        for spec, *_ in planned.models:
            if isinstance(source := spec.system.source, Stored):
                if not source.place:
                    needed(weights_file(source.checkpoint))
            elif isinstance(source, Trained) and (vectors := planned.inputs.vectors(source)):
                words = planned.inputs.corpus(spec).vocabulary
                # With the vectors at hand, what they were made from can stay behind.
                with noting_needs():
                    vectors.load(words, planned.inputs.device)
                needed(vectors.entry(words))
    gather(needs, root)
    return [root / place for place in needs]


def preview(planned: Plan, records: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """Each cell, and how much of it is cached. `records` are those of the board."""
    for specs in planned.models:
        first, inputs = specs[0], planned.inputs
        weights = "yes" if isinstance(first.system.source, Stored) else None
        if first.trains:
            training = Training(first, inputs)
            try:
                found: Checkpoint | None = Checkpoint.read(training.file)
            except DamagedFile:
                found = training.found_through(records)
            weights = "yes" if found else "partly" if training.state_file.exists() else "no"
            inputs = replace(inputs, given={"checkpoint": found})
        opened = open_system(first, inputs) if weights == "yes" else None
        for spec in specs:
            left = rows = sample_of(spec, inputs)
            if opened and (attack := attack_of(spec, inputs)):
                left = evaluator_of(spec, inputs, opened).uncached(rows, facts_of(attack))
            yield {
                "dataset": spec.data.name,
                "model": spec.system.source.name,
                "defense": spec.system.defense_name,
                "attack": spec.attack and spec.attack.name,
                "threat": spec.threat.name,
                "settings": spec.swept or None,
                "seed": spec.system.seed,
                "attack_seed": spec.sample.seed,
                "examples": len(rows),
                "weights_cached": weights,
                "outcomes_cached": len(rows) - len(left),
            }
