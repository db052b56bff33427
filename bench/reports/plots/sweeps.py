"""Pictures of a sweep: a heat map, and the bias that a probe finds (Belinkov et al., figure 1)."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np
from matplotlib.patches import Rectangle

from bench.core.errors import unknown_name
from bench.reports.doubts import words_beside
from bench.reports.groups import CRITERION, chosen_cells, mean_over_seeds, one_a_seed, sweeps
from bench.reports.plots.picture import COLOURS, Picture
from bench.reports.rows import BASELINES
from bench.results.names import of_plugins, picked, spelt, split_by, varying
from bench.results.record import Record

CURVES = {
    "probe_accuracy": "probe, retrained on the frozen encoder",
    "adversary_accuracy": "the defense's own adversary",
}


def heat_maps(
    records: Sequence[Record], metric: str | None = None, x: str | None = None, y: str | None = None
) -> Iterator[Picture]:
    """One for each sweep, and for each value of any third setting."""
    metric = _metric(records, metric) if metric else CRITERION
    asked = [name.lower() for name in (x, y) if name]
    known = {name for record in records for name in record.spec.settings()}
    for name in sorted(set(asked) - known):
        raise unknown_name("setting", name, varying(records) or known)
    for heading, family in sweeps(r for r in records if metric in r.metrics):
        swept = [name for name in varying(family) if all(picked(r, [name]) for r in family)]
        if len(swept) < 2 or not set(asked) <= set(swept):
            continue
        # A defense's own settings first: those are what papers sweep.
        free = [name for name in swept if name not in asked]
        free.sort(key=lambda name: not of_plugins([name], family[0].defense.name))
        names = [given.lower() if given else free.pop(0) for given in (x, y)]
        free += [name for name in varying(family) if name not in swept]
        chosen = chosen_cells(family)
        for part in split_by(family, free):
            sides = [len(split_by(part, [name])) for name in names]
            # Settings that moved in step fill only a diagonal.
            if asked or (min(sides) > 1 and len(split_by(part, names)) > max(sides)):
                yield _heat_map(heading, part, metric, names, spelt(picked(part[0], free)), chosen)


def _metric(records: Sequence[Record], asked: str) -> str:
    known = {name for record in records for name in record.metrics}
    for name in (asked.lower(), f"{asked.lower()}_accuracy"):
        if name in known:
            return name
    raise unknown_name("metric", asked, known)


def _heat_map(
    heading: str, records: list[Record], metric: str, names: list[str], fixed: str, chosen: set[str]
) -> Picture:
    first, measure = records[0], metric.replace("_", " ")
    attack = first.attack.name if first.attack else ""
    subject = f"{first.model.name} with {first.defense.name} {fixed}".strip()
    lines = [f"{measure.capitalize()} of {subject}" + (attack and f" ({attack})"), heading]
    name = ["heatmap", first.dataset.name, first.model.name, first.defense.name, attack, metric]
    picture = Picture(name, lines)
    columns, rows = (sorted({r.spec.settings()[n] for r in records}, key=_place) for n in names)
    axes, values, beside = picture.axes, np.full((len(rows), len(columns)), np.nan), {}
    for cell in split_by(records, names):
        across, up = picked(cell[0], names).values()
        row, column = rows.index(up), columns.index(across)
        values[row, column] = 100 * mean_over_seeds(cell, metric)
        beside[row, column] = words_beside(one_a_seed(cell))
        if cell[0].spec.cell_key in chosen:
            corner, label = (column - 0.47, row - 0.47), "the best on validation accuracy"
            outline = Rectangle(corner, 0.94, 0.94, fill=False, lw=2.5, color=COLOURS[1])
            outline.set_label("" if axes.patches else label)
            axes.add_patch(outline)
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
    picture.figure.colorbar(image, label=f"{measure}, %")
    return picture.finished()


def _place(value: object) -> tuple[float, str]:
    """Numbers by size, and then all else by its spelling."""
    return (value, "") if isinstance(value, int | float) else (np.inf, str(value))


def bias_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each defense that has numbers to set, with all other settings alike."""
    for heading, family in sweeps(r for r in records if "probe_accuracy" in r.metrics):
        numbers = (n for n, v in family[0].spec.settings().items() if type(v) in (int, float))
        own = of_plugins(numbers, family[0].defense.name)
        rest = [name for name in varying(family) if name not in own]
        for part in split_by(family, rest) if own else ():
            yield _bias(heading, spelt(picked(part[0], rest)), part, own)


def _bias(heading: str, fixed: str, records: Sequence[Record], numbers: list[str]) -> Picture:
    first, defense, swept = records[0], records[0].defense.name, varying(records)
    names = [name for name in numbers if name in swept or not swept]
    cells = {tuple(picked(cell[0], names).values()): cell for cell in split_by(records, names)}
    strengths = sorted(cells, key=lambda values: (prod(values), values))
    # Of a whole grid, the diagonal: only there does strength grow in one direction.
    in_step = [values for values in strengths if len(set(values)) == 1]
    is_diagonal = len(names) > 1 and len(in_step) > 1
    strengths = in_step if is_diagonal else strengths

    lines = [f"Hypothesis-only bias in {first.model.name} with {defense} {fixed}".strip(), heading]
    picture = Picture(["bias", first.dataset.name, first.model.name, defense], lines)
    curves = {f"{first.dataset.split}_accuracy": "the model, on both sentences", **CURVES}
    for (metric, label), colour, marker in zip(curves.items(), COLOURS, "os^", strict=False):
        if all(metric in record.metrics for record in records):
            means = [100 * mean_over_seeds(cells[values], metric) for values in strengths]
            picture.axes.plot(means, marker=marker, color=colour, label=label)
    for (metric, label), dashes in zip(BASELINES.items(), (":", "-.", "--"), strict=True):
        if all(metric in record.metrics for record in records):
            level = 100 * mean_over_seeds(records, metric)
            name = f"{label} ({level:.1f})"
            picture.axes.axhline(level, color="0.35", ls=dashes, lw=1, label=name)
    ticks = [", ".join(f"{v:g}" for v in own[: 1 if is_diagonal else None]) for own in strengths]
    picture.axes.set_xticks(range(len(ticks)), ticks, rotation=90 if len(ticks) > 8 else 0)
    across = (" = " if is_diagonal else ", ").join(n.removeprefix(f"{defense}.") for n in names)
    picture.axes.set(xlabel=across, ylabel="accuracy, %", xlim=(-0.3, len(ticks) - 0.7))
    return picture.finished()
