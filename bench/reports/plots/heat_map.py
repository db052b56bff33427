"""A metric over two swept settings."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from bench.core.errors import unknown_name
from bench.records.identity import cell_key, settings_of
from bench.records.record import Record
from bench.reports.doubts.beside import words_beside
from bench.reports.groups import comparable_groups, one_a_seed, picked, spelt, split_by, varying
from bench.reports.plots.picture import COLOURS, Picture, canvas, file_name
from bench.reports.sweeps import CRITERION, chosen_cells, families, mean_over_seeds, ordered


def heat_maps(
    records: Sequence[Record], metric: str | None = None, x: str | None = None, y: str | None = None
) -> Iterator[Picture]:
    """One for each sweep, and for each value of any third setting."""
    metric = _metric(records, metric)
    asked = [name.lower() for name in (x, y) if name]
    known = {name for record in records for name in settings_of(record)}
    for name in sorted(set(asked) - known):
        raise unknown_name("setting", name, varying(records) or known)
    for heading, group in comparable_groups(r for r in records if metric in r.metrics):
        for family in families(group):
            swept = [
                name for name in varying(family) if all(name in settings_of(r) for r in family)
            ]
            if len(swept) < 2 or not set(asked) <= set(swept):
                continue
            # A defense's own settings first: those are what papers sweep.
            free = [name for name in swept if name not in asked]
            free.sort(key=lambda name: not name.startswith(f"{family[0].defense.name}."))
            axes = tuple(given.lower() if given else free.pop(0) for given in (x, y))
            chosen = chosen_cells(family)
            for part in split_by(family, free):
                if asked or _is_a_grid(part, axes):
                    yield _draw(heading, part, metric, axes, picked(part[0], free), chosen)


def _metric(records: Sequence[Record], asked: str | None) -> str:
    known = {name for record in records for name in record.metrics}
    if asked is None:
        return CRITERION
    for name in (asked.lower(), f"{asked.lower()}_accuracy"):
        if name in known:
            return name
    raise unknown_name("metric", asked, known)


def _is_a_grid(records: Sequence[Record], axes: Sequence[str]) -> bool:
    """Settings that moved in step fill only a diagonal."""
    points = {tuple(map(str, picked(record, axes).values())) for record in records}
    sides = [len(set(side)) for side in zip(*points, strict=True)]
    return min(sides) > 1 and len(points) > max(sides)


def _draw(
    heading: str,
    records: Sequence[Record],
    metric: str,
    names: Sequence[str],
    fixed: dict[str, Any],
    chosen: set[str],
) -> Picture:
    first, measure = records[0], metric.replace("_", " ")
    attack = first.attack.name if first.attack else ""
    subject = f"{first.model.name} with {first.defense.name} {spelt(fixed)}".strip()
    lines = [f"{measure.capitalize()} of {subject}" + (attack and f" ({attack})"), heading]
    figure, axes = canvas(lines, (6.6, 5.4))
    columns, rows = (ordered({settings_of(record)[name] for record in records}) for name in names)
    values = np.full((len(rows), len(columns)), np.nan)
    beside = {}
    for cell in split_by(records, names):
        across, up = picked(cell[0], names).values()
        row, column = rows.index(up), columns.index(across)
        values[row, column] = 100 * mean_over_seeds(cell, metric)
        beside[row, column] = words_beside(one_a_seed(cell))
        if cell_key(cell[0]) in chosen:
            corner = (column - 0.47, row - 0.47)
            axes.add_patch(Rectangle(corner, 0.94, 0.94, fill=False, lw=2.5, color=COLOURS[1]))
            figure.supxlabel("Outlined: the best on validation accuracy", fontsize=8)
    image = axes.imshow(values, origin="lower", aspect="auto", cmap="Blues")
    low, high = image.get_clim()
    for (row, column), value in np.ndenumerate(values):
        shade = "white" if value > low + 0.55 * (high - low) else "black"
        text = "not run" if np.isnan(value) else f"{value:.1f}"
        text = "\n".join([text, *beside.get((row, column), ())])
        axes.text(column, row, text, ha="center", va="center", color=shade, fontsize=9)
    axes.set_xticks(range(len(columns)), map(str, columns))
    axes.set_yticks(range(len(rows)), map(str, rows))
    axes.set(xlabel=names[0], ylabel=names[1])
    figure.colorbar(image, label=f"{measure}, %")
    return Picture(file_name("heatmap", first, attack, metric), "; ".join(lines), figure)
