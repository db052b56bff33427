"""The bias that a probe finds, against the defense's strength (Belinkov et al., figure 1)."""

from collections.abc import Iterator, Sequence
from math import prod

from bench.reports.frame import mean_over_seeds, sweeps
from bench.reports.plots.picture import COLOURS, Picture
from bench.reports.rows import BASELINES
from bench.results.names import of_plugins, picked, spelt, split_by, varying
from bench.results.record import Record

CURVES = {
    "probe_accuracy": "probe, retrained on the frozen encoder",
    "adversary_accuracy": "the defense's own adversary",
}


def bias_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each defense that has numbers to set, with all other settings alike."""
    for heading, family in sweeps(r for r in records if "probe_accuracy" in r.metrics):
        numbers = (n for n, v in family[0].spec.settings().items() if type(v) in (int, float))
        own = of_plugins(numbers, family[0].defense.name)
        rest = [name for name in varying(family) if name not in own]
        for part in split_by(family, rest) if own else ():
            yield _draw(heading, spelt(picked(part[0], rest)), part, own)


def _draw(heading: str, fixed: str, records: Sequence[Record], numbers: list[str]) -> Picture:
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
            picture.axes.axhline(
                level, color="0.35", ls=dashes, lw=1, label=f"{label} ({level:.1f})"
            )
    ticks = [", ".join(f"{v:g}" for v in own[: 1 if is_diagonal else None]) for own in strengths]
    picture.axes.set_xticks(range(len(ticks)), ticks, rotation=90 if len(ticks) > 8 else 0)
    across = (" = " if is_diagonal else ", ").join(n.removeprefix(f"{defense}.") for n in names)
    picture.axes.set(xlabel=across, ylabel="accuracy, %", xlim=(-0.3, len(ticks) - 0.7))
    return picture.finished(below=max(map(len, ticks)) if len(ticks) > 8 else 0)
