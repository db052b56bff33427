"""Running a probe on a job's model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bench.core.digests import digest, stage_digest
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.evaluation.journal import remembered
from bench.evaluation.probe import Probe, Report, Study
from bench.evaluation.trial import Trial
from bench.models.victim import Victim
from bench.records.record import PluginFacts
from bench.runner.job import Job
from bench.runner.source import WHOLE
from bench.runner.trained import Trained

_CODE = ("evaluation/*.py", "training/*.py", "models/*victim.py")


@dataclass(frozen=True)
class _Undefended:
    trained: Trained
    seed: int

    @property
    def key(self) -> str:
        return self.trained.key(self.seed)

    def fit(self, edit: Callable[[Split], Split] = lambda split: split) -> Victim:
        return replace(self.trained, edit=edit).prepare(self.seed).victim

    def untrained(self) -> Victim:
        return self.trained.untrained(self.seed)


def run_probe(job: Job, trial: Trial, probe: Probe, facts: PluginFacts) -> tuple[Report, float]:
    """The report, and the seconds that it took when it was made."""
    subject, source = job.subject, job.source
    splits = {}
    if subject.split_name != WHOLE and source.data.train:
        both = job.undefended.splits if job.undefended else source.train_and_validation
        splits = dict(zip(("train", "validation"), both, strict=True))
    if subject.split_name == "test" and probe.reads_hard(probe.settings) and source.hard:
        splits["hard"] = source.hard
    undefended = _Undefended(job.undefended, job.seed) if job.undefended else None
    study = Study(
        trial,
        digest(facts.checksum, stage_digest(*_CODE)),
        subject.split_name,
        {name: subject.renumbered(split) for name, split in splits.items()},
        undefended,
        is_defended=job.undefended is not None and job.undefended is not subject,
    )

    def work() -> dict[str, Any]:
        notice(f"Probing with {facts.name}.")
        started = time.monotonic()
        return {"report": probe.measure(study).model_dump(), "seconds": time.monotonic() - started}

    data = {name: split.checksum for name, split in splits.items()}
    key = trial.key(facts.model_dump(), stage_digest(*_CODE), data, undefended and undefended.key)
    done = remembered(key, work)
    return Report.model_validate(done["report"]), done["seconds"]
