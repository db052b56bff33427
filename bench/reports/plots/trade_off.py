"""Clean accuracy against robust accuracy."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from bench.reports.builder import cells_beside
from bench.reports.doubts import headers_beside
from bench.reports.frame import comparable_groups
from bench.reports.plots.picture import COLOURS, Picture
from bench.reports.standings import standings
from bench.results.names import model_title, within_threat
from bench.results.record import Record


def trade_off_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table, with a point for each row."""
    for heading, group in comparable_groups(record for record in records if record.counts):
        if any(map(within_threat, group)):
            yield _draw(heading, group)


def _draw(heading: str, records: Sequence[Record]) -> Picture:
    lines = ["Clean against worst-case accuracy, with 95% intervals", heading]
    picture = Picture(["trade-off", records[0].dataset.name], lines, width=6)
    colours = dict(zip(sorted({record.defense.name for record in records}), cycle(COLOURS)))
    markers = dict(zip(sorted({*map(model_title, records)}), cycle("osD^vP")))
    axes, beside, rows = picture.axes, headers_beside(records), standings(records)
    for row in rows:
        if row.clean and row.worst_case:
            model, defense = model_title(row.lead), row.lead.defense.name
            x, y = (
                [100 * v for v in (e.value, e.low, e.high)]
                for e in (row.clean.estimate, row.worst_case.estimate)
            )
            cells = (f"{header.lower()} {cells_beside(row)[header]}" for header in beside)
            # One line draws a cross of both intervals, with a marker where they meet.
            axes.plot(
                [*x, *[x[0]] * 3],
                [*[y[0]] * 4, *y[1:]],
                markers[model] + "-",
                markevery=[0],
                lw=0.6,
                color=colours[defense],
                mfc="white" if row.unfit else colours[defense],
                label=", ".join([f" {model} {defense}", *cells]) if beside else None,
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
