"""Pictures of a table: robust accuracy against clean accuracy, and against the swaps allowed."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

import numpy as np

from bench.reports.doubts import headers_beside, words_beside
from bench.reports.groups import cells_of, comparable_groups, one_a_seed
from bench.reports.plots.picture import COLOURS, Picture
from bench.reports.standings import standings
from bench.results import names
from bench.results.metrics import SWAP_BUDGETS
from bench.results.names import grouped, model_title, names_of, picked, spelt, varying
from bench.results.record import Record

MOST_SWAPS = 30


def trade_off_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table, with a point for each row."""
    for heading, group in comparable_groups(record for record in records if record.counts):
        if any(map(names.within_threat, group)):
            yield _trade_off(heading, group)


def _trade_off(heading: str, records: Sequence[Record]) -> Picture:
    lines = ["Clean against worst-case accuracy, with 95% intervals", heading]
    picture = Picture(["trade-off", records[0].dataset.name], lines, width=6)
    colours = dict(zip(sorted({record.defense.name for record in records}), cycle(COLOURS)))
    markers = dict(zip(sorted({*map(model_title, records)}), cycle("osD^vP")))
    axes, beside, rows = picture.axes, headers_beside(records), standings(records)
    for row in rows:
        if row.clean and row.worst_case:
            model, defense = model_title(row.lead), row.lead.defense.name
            each = (row.clean.estimate, row.worst_case.estimate)
            x, y = ([100 * one.value, 100 * one.low, 100 * one.high] for one in each)
            label = ", ".join([f" {model} {defense}", *row.words_beside(beside)])
            # One line draws a cross of both intervals, with a marker where they meet.
            axes.plot(
                [*x, *[x[0]] * 3],
                [*[y[0]] * 4, *y[1:]],
                markers[model] + "-",
                markevery=[0],
                lw=0.6,
                color=colours[defense],
                mfc="white" if row.unfit else colours[defense],
                label=label if beside else None,
            )
    if not beside:  # Otherwise each point has a line of its own in the legend.
        for name, colour in colours.items():
            axes.plot([], [], color=colour, lw=4, label=f" {name}")
        for name, marker in markers.items():
            axes.plot([], [], marker, color="0.4", label=f" {name}")
    if any(row.unfit for row in rows):
        axes.plot([], [], "o", color="0.4", mfc="white", label=" hollow: no rank or verdict")
    axes.set(xlabel="clean accuracy, %", ylabel="held against every attack run, %")
    return picture.finished()


def swaps_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table and attack, with a line for each model."""
    for heading, group in comparable_groups(r for r in records if r.breakdown):
        for attacked in grouped(group, lambda record: names_of(record)["attack"]):
            yield _swaps(heading, attacked)


def _swaps(heading: str, records: Sequence[Record]) -> Picture:
    attack = names_of(records[0])["attack"]
    lines = [f"Accuracy under {attack}, by the swaps that it needed", heading]
    picture = Picture(["swaps", records[0].dataset.name, attack], lines)
    longest = max(1, *(int(record.each["edits"].max()) for record in records))
    # Under a share of the words, a short text was never tried with as many swaps as a long one.
    if isinstance(records[0].threat.max_swaps, str):
        tried = [n for n in SWAP_BUDGETS if all(f"robust_within_{n}" in r.metrics for r in records)]
        longest = min(longest, max(tried, default=1))
    budgets = np.arange(min(longest, MOST_SWAPS) + 1)[:, None]
    cells = sorted(cells_of(records), key=lambda cell: (_name(cell[0]), cell[0].cell))
    for cell, (dashes, colour) in zip(cells, cycle(product(("-", "--", ":"), COLOURS))):
        name, own = _name(cell[0]), one_a_seed(cell)
        held = [(r.each["stands"] | (r.each["edits"] > budgets)).mean(axis=1) for r in own]
        rivals = varying(record for record in records if _name(record) == name)
        title = f" {name} {spelt(picked(cell[0], rivals))}".rstrip()
        mean, label = 100 * np.mean(held, axis=0), ", ".join([title, *words_beside(own)])
        picture.axes.plot(mean, dashes, color=colour, marker=".", label=label)
    picture.axes.set(xlabel="swaps allowed", ylabel="accuracy, % (an upper bound)", ylim=(0, 100))
    picture.axes.locator_params("x", integer=True)
    return picture.finished()


def _name(record: Record) -> str:
    name, swaps = f"{record.model.name} {record.defense.name}", record.threat.trained_on
    return f"{name} on {swaps}" if swaps else name
