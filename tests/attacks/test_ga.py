from itertools import pairwise

import numpy as np
import pytest
from bench.attacks.ga import Genetic, crossover

from bench import Scores, Target
from bench.contracts.toy import attack_texts, weighted
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel

TABLE = {f"w{n}": [f"up{n}", f"down{n}"] for n in range(50)}


def generations(score, max_swaps=None, **settings):
    """Drive one search by hand, never letting it succeed. Gives each generation's members."""
    target = Target.under(ThreatModel(load_synonyms(TABLE), max_swaps), 0, " ".join(TABLE), 1)
    steps = Genetic(Genetic.Settings(**settings)).search(target, np.random.default_rng(0))
    populations, answer, latest = [], None, None
    while True:
        try:
            request = steps.send(answer)
        except StopIteration:
            return populations
        if isinstance(request, Scores):
            latest = request.candidates[:]
            truth = score(latest)
            answer = np.log(np.stack([1 - truth, truth], axis=1))
        else:
            populations.append(latest)
            answer = False


def constant(candidates):
    return np.full(len(candidates), 0.9)


def hurt_by_down(candidates):
    return 0.9 - 0.01 * (candidates == 2).sum(1) - 0.001 * (candidates == 1).sum(1)


def test_the_defaults_are_the_paper_s_60_and_40():
    assert [len(population) for population in generations(constant)] == [60] * 40


def test_the_first_generation_is_single_mutations_with_the_most_harmful_substitute():
    first = generations(hurt_by_down)[0]
    assert (np.sort(first, axis=1) == [0] * 49 + [2]).all()
    assert len(np.unique(first, axis=0)) > 20


def test_the_fittest_member_is_kept():
    populations = generations(hurt_by_down)
    for before, after in pairwise(populations):
        assert (after[0] == before[hurt_by_down(before).argmin()]).all()


@pytest.mark.parametrize("mutate", ["unchanged", "any"])
def test_the_cap_holds_after_crossover(mutate):
    populations = generations(hurt_by_down, max_swaps=3, mutate=mutate)
    assert np.count_nonzero(np.vstack(populations), axis=1).max() == 3


def test_parents_are_drawn_in_proportion_to_fitness_and_mixed_by_position():
    population = np.repeat([[0] * 40, [1] * 40], 2000, axis=0)
    children = crossover(population, np.log([0.1] * 2000 + [0.3] * 2000), np.random.default_rng(0))
    ones = children.mean(1)
    shares = [(ones == 0).mean(), ((ones > 0) & (ones < 1)).mean(), (ones == 1).mean()]
    assert shares == pytest.approx([1 / 16, 6 / 16, 9 / 16], abs=0.025)


def test_it_finds_an_example_that_needs_many_swaps():
    model = weighted({f"down{n}": -1 for n in range(50)}, bias=14.5)
    _, (outcome,) = attack_texts(model, [" ".join(TABLE)], TABLE, "ga")
    assert outcome.status == "fooled"
    assert len(outcome.swaps) >= 15
