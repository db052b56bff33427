"""Looking ahead without training: `bench prepare` and `bench run --dry-run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.core.storage.hub_branches import steady_branches
from bench.core.storage.portable import gather, needed, noting_needs
from bench.core.storage.tensor_files import DamagedFile
from bench.results.board import Board
from bench.runner.inputs import weights_file
from bench.runner.opening import open_system
from bench.runner.plan import plan
from bench.runner.training import Training
from bench.spec.flags import Flags
from bench.spec.parts import Stored
from bench.spec.plugins import facts_of
from bench.training.checkpoint import Checkpoint


def fill_cache(flags: Flags, root: Path) -> list[Path]:
    """Fills `root` with all that the run would download or embed, and no more. Gives the files."""
    with steady_branches(), noting_needs() as needs:
        for cell, *_ in plan(flags):
            if isinstance(source := cell.spec.system.source, Stored) and not source.place:
                needed(weights_file(source.checkpoint))
            elif cell.spec.trains and (vectors := cell.vectors):
                words = cell.corpus.vocabulary
                # With the vectors at hand, what they were made from can stay behind.
                with noting_needs():
                    vectors.load(words, cell.inputs.device)
                needed(vectors.entry(words))
    gather(needs, root)
    return [root / place for place in needs]


def preview(flags: Flags) -> Iterator[dict[str, Any]]:
    """Each cell, and how much of it is cached."""
    (board := Board(flags.board)).require_writable()
    records = board.written()
    for cells in plan(flags):
        first, found = cells[0], None
        weights = "yes" if isinstance(first.spec.system.source, Stored) else None
        if first.spec.trains:
            training = Training(first)
            try:
                found = Checkpoint.read(training.file)
            except DamagedFile:
                found = training.found_through(records)
            weights = "yes" if found else "partly" if training.state_file.exists() else "no"
        opened = open_system(first, found) if weights == "yes" else None
        for cell in cells:
            spec, left = cell.spec, (rows := cell.sample())
            if opened and cell.attack:
                left = opened.evaluator(cell).uncached(rows, facts_of(cell.attack))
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
