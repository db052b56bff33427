"""`bench run --dry-run`: the cells of a plan, and how much of each is cached."""

from typing import Any

from bench.evaluation.attack import AnyAttack
from bench.evaluation.choice import Choice
from bench.runner.api import Plan
from bench.runner.measure import sample_of, trial_of
from bench.runner.plan import Job
from bench.runner.trained import Trained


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
                "settings": _swept(job, attack),
                "seed": job.seed,
                "examples": len(rows),
                "weights_cached": weights,
                "outcomes_cached": trial.cached(rows, attack.facts) if trial and attack else 0,
            }
            for attack in job.cells
        ]
    return cells


def _swept(job: Job, attack: Choice[AnyAttack] | None) -> str | None:
    """The cell's value of each setting that the run sweeps."""
    sections = {c.name: c.settings.to_dict() for c in (*job.subject.choices, attack) if c}
    sections |= {"threat": job.threat.to_dict(), "protocol": job.protocol.to_dict()}
    sections[job.source.name] = job.source.settings
    if isinstance(job.subject, Trained):
        sections["train"] = job.subject.settings.to_dict()
    swept = [s for axis in job.spec.sweep.axes if len(axis.values) > 1 for s in axis.settings]
    return " ".join(f"{s}.{n}={sections[s][n]}" for s, n in swept if s in sections) or None
