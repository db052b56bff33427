"""Accuracy against the number of swaps that an attacker may make."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

import numpy as np

from bench.reports.doubts import words_beside
from bench.reports.frame import comparable_groups, one_a_seed, split
from bench.reports.plots.picture import COLOURS, Picture
from bench.results.metrics import SWAP_BUDGETS
from bench.results.names import grouped, names_of, picked, spelt, varying
from bench.results.record import Record

MOST_SWAPS = 30


def budget_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table and attack, with a line for each model."""
    for heading, group in comparable_groups(r for r in records if r.breakdown):
        for attacked in grouped(group, lambda record: names_of(record)["attack"]):
            yield _draw(heading, attacked)


def _draw(heading: str, records: Sequence[Record]) -> Picture:
    attack = names_of(records[0])["attack"]
    lines = [f"Accuracy under {attack}, by the swaps that it needed", heading]
    picture = Picture(["swaps", records[0].dataset.name, attack], lines)
    longest = max(1, *(int(record.each["edits"].max()) for record in records))
    # Under a share of the words, a short text was never tried with as many swaps as a long one.
    if isinstance(records[0].threat.max_swaps, str):
        tried = [n for n in SWAP_BUDGETS if all(f"robust_within_{n}" in r.metrics for r in records)]
        longest = min(longest, max(tried, default=1))
    budgets = np.arange(min(longest, MOST_SWAPS) + 1)[:, None]
    cells = sorted(split(records, "cell"), key=lambda cell: (_name(cell[0]), cell[0].cell))
    for cell, (dashes, colour) in zip(cells, cycle(product(("-", "--", ":"), COLOURS))):
        name, own = _name(cell[0]), one_a_seed(cell)
        held = [(r.each["stands"] | (r.each["edits"] > budgets)).mean(axis=1) for r in own]
        rivals = varying(record for record in records if _name(record) == name)
        label = ", ".join(
            [f" {name} {spelt(picked(cell[0], rivals))}".rstrip(), *words_beside(own)]
        )
        picture.axes.plot(
            100 * np.mean(held, axis=0), dashes, color=colour, marker=".", label=label
        )
    picture.axes.set(xlabel="swaps allowed", ylabel="accuracy, % (an upper bound)", ylim=(0, 100))
    picture.axes.locator_params("x", integer=True)
    return picture.finished()


def _name(record: Record) -> str:
    name, swaps = f"{record.model.name} {record.defense.name}", record.threat.trained_on
    return f"{name} on {swaps}" if swaps else name
