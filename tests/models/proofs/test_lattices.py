import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.contracts.toy import CPU
from bench.models.proofs import lattices
from bench.models.proofs.lattices import Lattice, Lattices

TEXTS = st.tuples(st.lists(st.integers(1, 3), min_size=1, max_size=5), st.integers(0, 3))


@given(
    st.lists(TEXTS, min_size=1, max_size=3), st.integers(1, 4), st.integers(0, 99), st.booleans()
)
def test_the_cheapest_path_is_the_cheapest_candidate(monkeypatch, texts, width, seed, in_parts):
    monkeypatch.setattr(lattices, "NUMBERS_AT_ONCE", 1 if in_parts else 2**20)
    each = [Lattice(np.array(sizes), width, limit or None) for sizes, limit in texts]
    rng = np.random.default_rng(seed)
    # Few values, so that there are ties.
    costs = [rng.integers(-2, 3, (int(one.edges), 2)).astype(np.float32) for one in each]
    joined, all_costs = Lattices(each, CPU), torch.from_numpy(np.vstack(costs))
    least = joined.least(all_costs)
    paths = np.split(joined.cheapest(all_costs).choices.numpy(), joined.first_windows[1:])
    for (sizes, limit), lattice, own, found, path in zip(
        texts, each, costs, least, paths, strict=True
    ):
        cost_of = {(w, *c): cost for w, c, cost in zip(*lattice.choices(), own, strict=True)}
        totals = {}
        for candidate in itertools.product(*map(range, sizes)):
            if np.count_nonzero(candidate) <= (limit or 9):
                wide = np.pad(candidate, width - 1)
                windows = range(len(sizes) + width - 1)
                totals[candidate] = sum(cost_of[n, *wide[n : n + width]] for n in windows)
        truth = np.min([*totals.values()], axis=0).tolist()
        assert found.tolist() == truth
        assert [totals[tuple(path[width - 1 :, n])][n] for n in range(2)] == truth


@pytest.mark.parametrize("width", [1, 3])
def test_edges_grow_with_the_length_and_steps_do_not(width):
    short, long = (Lattice(np.array([1, 1, 4, 2] * n + [1, 1]), width, None) for n in (10, 100))
    assert long.edges <= 10 * short.edges
    assert len(Lattices([long], CPU)._steps) == len(Lattices([short], CPU)._steps)
