"""Accuracy against the number of swaps that an attacker may make."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

from matplotlib.ticker import MaxNLocator

from bench.core.progress import printable
from bench.records.identity import cell_key
from bench.records.metrics import SWAP_BUDGETS, holds_within
from bench.records.record import Record
from bench.reports.doubts.beside import words_beside
from bench.reports.groups import comparable_groups, grouped, one_a_seed, picked, spelt, varying
from bench.reports.plots.picture import COLOURS, Picture, add_legend, canvas, slug

MOST_SWAPS = 30


def budget_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table and attack, with a line for each model. It needs the outcomes."""
    for heading, group in comparable_groups(r for r in records if r.breakdown):
        for attacked in grouped(group, lambda record: record.attack and record.attack.name):
            yield _draw(heading, attacked)


def _draw(heading: str, records: Sequence[Record]) -> Picture:
    attack = records[0].attack.name if records[0].attack else ""
    lines = [f"Accuracy under {attack}, by the swaps that it needed", heading]
    figure, axes = canvas(lines, (7.2, 5.2))
    longest = max(1, *(len(outcome.swaps) for record in records for outcome in record.outcomes))
    # Under a share of the words, a short text was never tried with as many swaps as a long one.
    if isinstance(records[0].threat.max_swaps, str):
        within = (
            n for n in SWAP_BUDGETS if all(f"robust_within_{n}" in r.metrics for r in records)
        )
        longest = min(longest, max(within, default=1))
    budgets = range(min(longest, MOST_SWAPS) + 1)
    cells = sorted(grouped(records, cell_key), key=lambda c: (_names(c[0]), c[0].cell))
    for cell, (dashes, colour) in zip(cells, cycle(product(("-", "--", ":"), COLOURS))):
        curves = [_curve(record, budgets) for record in one_a_seed(cell)]
        means = [sum(values) / len(values) for values in zip(*curves, strict=True)]
        rivals = varying(record for record in records if _names(record) == _names(cell[0]))
        label = printable(f"{_names(cell[0])} {spelt(picked(cell[0], rivals))}")
        label = ", ".join([label.strip(), *words_beside(one_a_seed(cell))])
        axes.plot(budgets, means, dashes, color=colour, marker=".", label=f" {label}")
    axes.set(xlabel="swaps allowed", ylabel="accuracy, % (an upper bound)", ylim=(0, 100))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure)
    return Picture(slug("swaps", records[0].dataset.name, attack), "; ".join(lines), figure)


def _names(record: Record) -> str:
    swaps = record.threat.trained_on
    return f"{record.model.name} {record.defense.name}" + f" on {swaps}" * bool(swaps)


def _curve(record: Record, budgets: range) -> list[float]:
    held = (sum(holds_within(outcome, swaps) for outcome in record.outcomes) for swaps in budgets)
    return [100 * count / record.examples for count in held]
