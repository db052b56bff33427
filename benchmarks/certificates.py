"""What a certified text costs: by the vote of `mask`, and by the exact proof of `linear`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.data.splits import fixed_shuffle
from bench.search.votes import with_certificates
from bench.spec.grid import read_grid
from bench.victims.vote import Vote
from benchmarks.cases import on_the_whole_split
from benchmarks.measuring import Figures, isolated

GRID = Path(__file__).parents[1] / "leaderboards/proofs/votes.toml"
EXAMPLES = 500


def cost(cell: dict[str, Any]) -> Figures:
    """From a text to its label and its number of edits."""
    evaluator = replace(on_the_whole_split(**cell, synonyms=None), fingerprint=None)
    victim = evaluator.victim

    def seconds(rows: Sequence[int]) -> float:
        started, outcomes = time.process_time(), evaluator.clean_outcomes(rows)
        outcomes = evaluator.with_proofs(outcomes) if evaluator.has_bounds else outcomes
        outcomes = with_certificates(evaluator, outcomes)
        assert all(one.vote or one.edits_proven is not None for one in outcomes)
        return time.process_time() - started

    *rows, spare = fixed_shuffle(len(evaluator.split))[: EXAMPLES + 1]
    seconds([spare])  # Pays for whatever is set up once.
    passes = victim.settings.draws + victim.settings.copies if isinstance(victim, Vote) else 1
    return {"passes": passes, "seconds": seconds(rows) / EXAMPLES}


def rows() -> Iterator[Sequence[object]]:
    yield "A certified text of agnews", "Passes", "CPU milliseconds"
    for run in read_grid(GRID, trust=False):
        cell = {name: run[name] for name in ("dataset", "model", "defense", "threat", "set")}
        found = isolated("certificates.cost", cell)
        name = " with ".join([*run["model"], *run["defense"]])
        yield name, f"{found['passes']:,}", f"{1000 * found['seconds']:.2f}"
