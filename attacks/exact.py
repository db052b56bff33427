"""Deciding an example by trying all of its candidates."""

from numpy.random import Generator
from pydantic import Field

import bench
from bench import Attack, Candidates, Decide, Evaluation, Steps, Target


class Exact(Attack):
    """Try every candidate, the fewest swaps first: an example ends fooled, proven or undecided."""

    class Settings(bench.Settings):
        budget: int = Field(20_000, ge=0, le=10**12)
        """Candidates to score for an example; on a transformer or another costly model, 200.
        Bounds on a set of them count as ten."""
        randomised_budget: int = Field(200, ge=0, le=10**12)
        """The same on a randomised model, where it only searches and can prove nothing."""

        former_defaults = {"budget": [20_000]}

    version = 1
    costly_defaults = {"budget": 200}
    follows_scores = False
    proves = True
    settings: Settings

    def run(self, evaluation: Evaluation) -> None:
        is_provable, settings = evaluation.victim.deterministic, self.settings

        def search(target: Target, rng: Generator) -> Steps:
            strongest: Candidates = yield Decide(budget)
            return strongest

        budget = settings.budget if is_provable else settings.randomised_budget
        evaluation.search(search)
