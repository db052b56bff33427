"""Pictures of a table: robust accuracy against clean accuracy, and against the swaps allowed."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np

from bench.reports.doubts import headers_beside, words_beside
from bench.reports.entries import may_have_seen
from bench.reports.groups import cells_of, comparable_groups, one_a_seed
from bench.reports.plots.picture import COLOURS, Picture
from bench.reports.standings import Run, standings
from bench.results import names
from bench.results.metrics import SWAP_BUDGETS
from bench.results.names import grouped, model_title, names_of, picked, spelt, varying
from bench.results.record import Record
from bench.spec.parts import NO_DEFENSE

MOST_SWAPS = 30
MARKERS, GREY = "osD^vPX<>*ph", "#888888"


class Looks:
    """A colour for each defense and a marker for each model, in all pictures of a set."""

    def __init__(self, records: Sequence[Record]) -> None:
        defenses = sorted({record.defense.name for record in records} - {NO_DEFENSE})
        self.colours = dict(zip(defenses, cycle(COLOURS))) | {NO_DEFENSE: GREY}
        self.markers = dict(zip(sorted({*map(_model, records)}), cycle(MARKERS)))


def trade_off_plots(records: Sequence[Record], looks: Looks) -> Iterator[Picture]:
    """One for each table, with a point for each row."""
    for heading, group in comparable_groups(record for record in records if record.counts):
        if any(map(names.within_threat, group)):
            yield _trade_off(heading, group, looks)


def _trade_off(heading: str, records: Sequence[Record], looks: Looks) -> Picture:
    lines = ["Clean against worst-case accuracy, with 95% intervals", heading]
    picture = Picture(["trade-off", records[0].dataset.name], lines)
    colours, markers = looks.colours, looks.markers
    axes, beside, rows = picture.axes, headers_beside(records), standings(records)
    for row in rows:
        if row.clean and row.worst_case:
            model, defense = _model(row.lead), row.lead.defense.name
            each = (row.clean.estimate, row.worst_case.estimate)
            x, y = ([100 * one.value, 100 * one.low, 100 * one.high] for one in each)
            label = ", ".join([f" {model} {defense}", *row.words_beside(beside)])
            colour, cross = colours[defense], ([*x, *[x[0]] * 3], [*[y[0]] * 4, *y[1:]])
            axes.plot(*cross, color=colour, lw=0.6, alpha=0.35, zorder=1)
            look: dict[str, Any] = {"color": colour, "mfc": "white" if row.unfit else colour}
            axes.plot(x[0], y[0], markers[model], label=label if beside else None, **look)
    if not beside:  # Otherwise each point has a line of its own in the legend.
        for name in sorted({record.defense.name for record in records}):
            axes.plot([], [], color=colours[name], lw=4, label=f" {name}")
        for name in sorted({*map(_model, records)}):
            axes.plot([], [], markers[name], color="0.4", label=f" {name}")
    if any(row.unfit for row in rows):
        axes.plot([], [], "o", color="0.4", mfc="white", label=" hollow: no rank or verdict")
    axes.set(xlabel="clean accuracy, %", ylabel="held against every attack run, %")
    return picture.finished()


def swaps_plots(records: Sequence[Record], looks: Looks) -> Iterator[Picture]:
    """One for each table and attack, with a line for each model."""
    for heading, group in comparable_groups(r for r in records if r.breakdown):
        for attacked in grouped(group, lambda record: names_of(record)["attack"]):
            yield _swaps(heading, attacked, looks)


def _swaps(heading: str, records: Sequence[Record], looks: Looks) -> Picture:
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
    styles = {name: cycle(product(MARKERS, ("-", "--", ":", "-."))) for name in looks.colours}
    for cell in cells:
        name, own = _name(cell[0]), one_a_seed(cell)
        held = [(r.each["stands"] | (r.each["edits"] > budgets)).mean(axis=1) for r in own]
        # As in the tables, there is no figure where the search for fewer edits was cut off.
        runs = [Run([record]) for record in own]
        known = [not n or all(run.is_known_within(n) for run in runs) for n in range(len(budgets))]
        rivals = varying(record for record in records if _name(record) == name)
        title = f" {name} {spelt(picked(cell[0], rivals))}".rstrip()
        mean = np.where(known, 100 * np.mean(held, axis=0), np.nan)
        label = ", ".join([title, *words_beside(own)])
        look = "".join(next(styles[defense := cell[0].defense.name]))
        picture.axes.plot(mean, look, color=looks.colours[defense], markersize=3, label=label)
    picture.axes.set(xlabel="swaps allowed", ylabel="accuracy, % (an upper bound)", ylim=(0, 100))
    picture.axes.locator_params("x", integer=True)
    return picture.finished()


def _model(record: Record) -> str:
    return model_title(record) + (
        " (may have seen the test texts)" if may_have_seen(record) else ""
    )


def _name(record: Record) -> str:
    name, swaps = f"{_model(record)} {record.defense.name}", record.threat.trained_on
    return f"{name} on {swaps}" if swaps else name
