"""The genetic attack (Alzantot et al., 2018, ACL D18-1316)."""

from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Candidates, Fools, Scores, Search, Steps, Target

from .climb import Array


class Genetic(Search):
    """Evolve a population of swapped texts by crossover and greedy mutation."""

    class Settings(bench.Settings):
        population: int = Field(60, ge=2, le=100_000)
        """Members of each generation."""
        generations: int = Field(40, ge=1)
        """Generations at most, the first included."""
        mutate: Literal["unchanged", "any"] = "unchanged"
        """Positions that a mutation may pick; `any` is the variant in DNE's code."""

    version = 1
    settings: Settings

    def search(self, target: Target, rng: Generator) -> Steps:
        originals = np.tile(target.original, (self.settings.population, 1))
        population = yield from self.mutate(target, originals, rng)
        for generation in range(1, self.settings.generations + 1):
            scores = yield Scores(population)
            strongest: Candidates = population[target.margin(scores).argmin()]
            if (yield Fools(strongest)) or generation == self.settings.generations:
                break
            elite = population[target.log_odds(scores).argmin()]
            children = crossover(population, target.log_error(scores), rng)
            population = np.vstack([elite, (yield from self.mutate(target, children, rng))])
        return strongest

    def mutate(self, target: Target, members: Candidates, rng: Generator) -> Steps:
        """Give one random position of each member the substitute that hurts most."""
        if target.max_swaps < len(target.positions) or target.overlaps:
            # One below the cap, or a member that has reached it could never change again.
            members = target.trimmed(members, rng.random(members.shape), target.max_swaps - 1)
        eligible = (members == 0) | (self.settings.mutate == "any")
        mutable = np.flatnonzero(eligible.any(1))
        positions = ((1 + rng.random(members.shape)) * eligible).argmax(1)
        if target.overlaps:  # Old swaps give way to the new one.
            for member, position in zip(members, positions.tolist(), strict=True):
                member[target.overlaps.get(position, [])] = 0
        trials = target.substitutions(members[mutable], positions[mutable])
        scores = yield Scores(trials)
        mutated = members.copy()
        mutated[mutable] = trials[target.least_of_each(target.log_odds(scores), trials.source)]
        return mutated


def crossover(population: Candidates, log_fitness: Array, rng: Generator) -> Candidates:
    """One child fewer than there are members, from parents drawn in proportion to fitness."""
    ladder = np.exp(log_fitness - log_fitness.max()).cumsum()
    lots = rng.random((2, len(population) - 1)) * ladder[-1]
    mothers, fathers = population.take(ladder.searchsorted(lots), axis=0)
    # Arithmetic, since `where` would mispredict a branch at every other position.
    children: Candidates = fathers + (mothers - fathers) * rng.integers(
        2, size=mothers.shape, dtype=bool
    )
    return children
