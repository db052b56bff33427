"""Deciding an example by trying all of its candidates."""

from typing import Annotated

from numpy.random import Generator
from pydantic import Field

import bench
from bench import Added, Attack, Candidates, Decide, Evaluation, Steps, Target


class Exact(Attack):
    """Try every candidate, the fewest swaps first: an example ends fooled, proven or undecided."""

    class Settings(bench.Settings):
        budget: int = Field(20_000, ge=0, le=10**12)
        """Candidates to score for an example; on a transformer or another costly model, 200.
        Bounds on a set of them count as ten."""
        randomised_budget: int = Field(200, ge=0, le=10**12)
        """The same on a randomised model, where it only searches and can prove nothing."""
        splits: Annotated[int | None, Added(None)] = Field(None, ge=0, le=10**6)
        """If given, `bow` and `cnn` first get a proof by relaxation, with up to so many splits.
        Unless the budget is 0, the candidate that attains its bound is scored."""
        whole: Annotated[bool, Added(False)] = False
        """Leave an example alone unless all its candidates fit the budget and --max-queries."""

    version = 1
    costly_defaults = {"budget": 200}
    follows_scores = False
    proves = seeks_fewest = True
    settings: Settings

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.relaxes = settings.splits is not None

    def run(self, evaluation: Evaluation) -> None:
        is_provable, settings = evaluation.victim.deterministic, self.settings

        def search(target: Target, rng: Generator) -> Steps:
            strongest: Candidates = yield Decide(budget, settings.splits, settings.whole)
            return strongest

        budget = settings.budget if is_provable else settings.randomised_budget
        evaluation.search(search)
