"""Looking ahead without training: `bench prepare` and `bench run --dry-run`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.records.identity import facts_of
from bench.runner.api import Plan, plan
from bench.runner.flags import Flags
from bench.runner.inputs import weights_file
from bench.runner.measuring.evaluators import attack_of, evaluator_of, sample_of
from bench.runner.opening import open_victim
from bench.runner.training import Training
from bench.storage.hub_branches import steady_branches
from bench.storage.portable import gather, needed, noting_needs
from bench.storage.tensor_files import DamagedFile
from bench.training.checkpoint import Checkpoint


def prepare(flags: Flags, root: Path) -> list[Path]:
    """Fills `root` with all that the run would download or embed, and no more. Gives the files."""
    with steady_branches(), noting_needs() as needs:
        planned = plan(flags)
        for cell, *_ in planned.models:
            if cell.stored and not cell.stored.file:
                needed(weights_file(cell.stored))
            if cell.trains and (vectors := planned.inputs.vectors(cell)):
                words = planned.inputs.corpus(cell).vocabulary
                # With the vectors at hand, what they were made from can stay behind.
                with noting_needs():
                    vectors.load(words, planned.inputs.device)
                needed(vectors.entry(words))
    gather(needs, root)
    return [root / place for place in needs]


def preview(planned: Plan) -> Iterator[dict[str, Any]]:
    """Each cell, and how much of it is cached."""
    for cells in planned.models:
        first, inputs, weights = cells[0], planned.inputs, "yes" if cells[0].stored else None
        if first.trains:
            training = Training(first, inputs)
            weights = "partly" if training.state_file.exists() else "no"
            with suppress(DamagedFile):
                inputs = replace(inputs, given={"checkpoint": Checkpoint.read(training.file)})
                weights = "yes"
        opened = open_victim(first, inputs) if weights == "yes" else None
        for cell in cells:
            left = rows = sample_of(cell, inputs)
            if opened and (attack := attack_of(cell, inputs)):
                left = evaluator_of(cell, inputs, opened).uncached(rows, facts_of(attack))
            yield {
                "dataset": cell.dataset.name,
                "model": cell.model.name,
                "defense": cell.defense.name,
                "attack": cell.attack and cell.attack.name,
                "threat": cell.threat_name,
                "settings": cell.swept or None,
                "seed": cell.seed,
                "attack_seed": cell.attack_seed,
                "examples": len(rows),
                "weights_cached": weights,
                "outcomes_cached": len(rows) - len(left),
            }
