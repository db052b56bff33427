"""The paired test, against counting every way to flip the signs."""

from collections import Counter

import numpy as np
import pytest

from bench.results.statistics import SIGNIFICANCE, are_gains, paired_p_value


def counted(steps):
    """Exact, for whole numbers."""
    ways = Counter({0: 1})
    for step in steps:
        before, ways = ways, Counter()
        for total, count in before.items():
            ways[total + step] += count
            ways[total - step] += count
    return sum(n for total, n in ways.items() if abs(total) >= abs(sum(steps))) / 2 ** len(steps)


def thirds(size, rng):
    return (rng.integers(1, 4, size) * rng.choice([1, -1], size, p=[0.7, 0.3])).tolist()


@pytest.mark.parametrize("size", [0, 1, 2, 5, 6, 9, 12])
def test_it_is_exact_on_few_differences(size):
    rng = np.random.default_rng(size)
    for steps in (thirds(size, rng) for _ in range(5)):
        differences = [*(step / 3 for step in steps), 0, 1 - 2 / 3 - 1 / 3]
        assert paired_p_value(differences) == pytest.approx(counted(steps))


@pytest.mark.parametrize("size", [13, 20, 60])
def test_it_is_close_to_exact_on_more(size):
    rng = np.random.default_rng(size)
    for steps in (thirds(size, rng) for _ in range(30)):
        exact = counted(steps)
        assert paired_p_value(s / 3 for s in steps) == pytest.approx(exact, abs=0.006, rel=0.1)


def test_many_small_wins_do_not_outweigh_a_few_large_losses():
    differences = np.array([[1 / 3] * 60 + [-1] * 27 + [0] * 213])
    assert paired_p_value(differences[0]) > 0.2
    assert not are_gains(differences)[0]


@pytest.mark.parametrize("size", [5, 6, 8, 13, 14, 40])
def test_skipping_the_clear_cases_changes_no_answer(size):
    rng = np.random.default_rng(size)
    signs = np.where(rng.random((60, size)) < rng.uniform(0.5, 1, (60, 1)), 1, -1)
    rows = signs * np.vstack([np.ones((20, size)), rng.choice([1 / 9, 1 / 3, 1], (40, size))])
    expected = [row.sum() > 0 and paired_p_value(row) < SIGNIFICANCE for row in rows]
    assert are_gains(rows).tolist() == expected
