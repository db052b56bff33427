"""Clean accuracy against robust accuracy."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from bench.core.progress import printable
from bench.records.record import Record
from bench.reports.doubts.beside import headers_beside
from bench.reports.groups import comparable_groups, model_title
from bench.reports.leaderboard import cells_beside
from bench.reports.plots.picture import COLOURS, Picture, add_legend, canvas, slug
from bench.reports.standings import Run, standings


def trade_off_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each table, with a point for each row. The records must have their outcomes."""
    for heading, group in comparable_groups(record for record in records if record.counts):
        lines = ["Clean against worst-case accuracy, with 95% intervals", heading]
        figure, axes = canvas(lines, (6.0, 5.6))
        colours = dict(zip(sorted({r.defense.name for r in group}), cycle(COLOURS)))
        markers = dict(zip(sorted({*map(model_title, group)}), cycle("osD^vP")))
        for row in standings(group):
            clean, worst = row.figure(Run.clean), row.worst_case
            if clean and worst:
                x, y = (100 * one.estimate.value for one in (clean, worst))
                across, up = (
                    [[max(0, at - 100 * one.estimate.low)], [max(0, 100 * one.estimate.high - at)]]
                    for at, one in ((x, clean), (y, worst))
                )
                colour, marker = colours[row.lead.defense.name], markers[model_title(row.lead)]
                axes.errorbar(x, y, up, across, marker=marker, color=colour, elinewidth=0.6)
                if beside := cells_beside(row, headers_beside(group), row.open):
                    said = "\n".join(f"{header.lower()} {cell}" for header, cell in beside.items())
                    axes.annotate(
                        said,
                        (x, y),
                        (-4, -4),
                        color=colour,
                        fontsize=8,
                        textcoords="offset points",
                        ha="right",
                        va="top",
                    )
        if not axes.containers:
            continue
        for name, colour in colours.items():
            axes.plot([], [], color=colour, lw=4, label=f" {printable(name)}")
        for name, marker in markers.items():
            axes.plot([], [], marker, color="0.4", label=f" {printable(name)}")
        axes.set(xlabel="clean accuracy, %", ylabel="held against every attack run, %")
        add_legend(figure)
        yield Picture(slug("trade-off", group[0].dataset.name), "; ".join(lines), figure)
