"""Clean accuracy against robust accuracy."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from bench.core.progress import printable
from bench.records.record import Record
from bench.reports.doubts.beside import headers_beside
from bench.reports.groups import comparable_groups, model_title
from bench.reports.leaderboard import cells_beside
from bench.reports.plots.picture import COLOURS, Picture, add_legend, canvas, slug
from bench.reports.standings import Standing, standings


def trade_off_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table, with a point for each row. The records must have their outcomes."""
    for heading, group in comparable_groups(record for record in records if record.counts):
        lines = ["Clean against worst-case accuracy, with 95% intervals", heading]
        figure, axes = canvas(lines, (6.0, 5.6))
        colours = dict(zip(sorted({r.defense.name for r in group}), cycle(COLOURS)))
        markers = dict(zip(sorted({*map(model_title, group)}), cycle("osD^vP")))
        beside, rows = headers_beside(group), standings(group)
        for row in rows:
            clean, worst = row.clean, row.worst_case
            if clean and worst:
                x, y = (100 * one.estimate.value for one in (clean, worst))
                across, up = (
                    [[max(0, at - 100 * one.estimate.low)], [max(0, 100 * one.estimate.high - at)]]
                    for at, one in ((x, clean), (y, worst))
                )
                colour, marker = colours[row.lead.defense.name], markers[model_title(row.lead)]
                look: dict[str, Any] = {
                    "marker": marker,
                    "color": colour,
                    "mfc": "white" if row.unfit else colour,
                }
                axes.errorbar(x, y, up, across, elinewidth=0.6, **look)
                if beside:
                    axes.plot([], [], ls="", label=_label(row, beside), **look)
        if not axes.containers:
            continue
        if not beside:  # Otherwise each point has a line of its own.
            for name, colour in colours.items():
                axes.plot([], [], color=colour, lw=4, label=f" {printable(name)}")
            for name, marker in markers.items():
                axes.plot([], [], marker, color="0.4", label=f" {printable(name)}")
        if any(row.unfit for row in rows):
            axes.plot([], [], "o", color="0.4", mfc="white", label=" hollow: no rank or verdict")
        axes.set(xlabel="clean accuracy, %", ylabel="held against every attack run, %")
        add_legend(figure)
        yield Picture(slug("trade-off", group[0].dataset.name), "; ".join(lines), figure)


def _label(row: Standing, beside: Sequence[str]) -> str:
    cells = (f"{header.lower()} {cell}" for header, cell in cells_beside(row, beside).items())
    return printable(", ".join([f" {model_title(row.lead)} {row.lead.defense.name}", *cells]))
