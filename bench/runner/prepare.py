"""`bench prepare`: a cache with all that a run would download or embed, and no more."""

from collections.abc import Callable
from pathlib import Path

from bench.core.portable import gather, needed, noting_needs
from bench.runner.api import Plan
from bench.runner.trained import Trained


def prepare(planner: Callable[[], Plan], root: Path) -> list[Path]:
    """Gives the files that the run needs, all under `root`."""
    with noting_needs() as needs:
        for job in planner().jobs:
            subject = job.subject.core
            if isinstance(subject, Trained) and subject.vectors:
                # With the vectors at hand, what they were made from can stay behind.
                with noting_needs():
                    subject.vectors.load(subject.corpus.vocabulary, job.device)
                needed(subject.vectors.entry(subject.corpus.vocabulary))
    gather(needs, root)
    return [root / place for place in needs]
