"""`bench run --dry-run`: the cells of a plan, and how much of each is cached."""

from typing import Any

from bench.runner.api import Plan
from bench.runner.measure import sample_of, trial_of


def preview(plan: Plan) -> list[dict[str, Any]]:
    cells = []
    for job in plan.jobs:
        weights, prepared = job.subject.cached(job.seed)
        trial = prepared and trial_of(job, prepared)
        rows = sample_of(job)
        model, defense = job.subject.names
        cells += [
            {
                "dataset": job.source.name,
                "model": model,
                "defense": defense,
                "attack": attack and attack.name,
                "settings": job.swept(attack) or None,
                "seed": job.seed,
                "examples": len(rows),
                "weights_cached": weights,
                "outcomes_cached": len(rows) - len(trial.uncached(rows, attack.facts))
                if trial and attack
                else 0,
            }
            for attack in job.cells
        ]
    return cells
