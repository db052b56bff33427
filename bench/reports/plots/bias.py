"""The bias that a probe finds, against the defense's strength (Belinkov et al., figure 1)."""

from collections.abc import Iterator, Sequence
from math import prod

from bench.records.record import Record
from bench.reports.groups import comparable_groups, grouped, picked, spelt, split_by, varying
from bench.reports.plots.picture import COLOURS, Picture, add_legend, canvas, file_name
from bench.reports.rows import BASELINES
from bench.reports.sweeps import families, mean_over_seeds

CURVES = {
    "probe_accuracy": "probe, retrained on the frozen encoder",
    "adversary_accuracy": "the defense's own adversary",
}


def bias_plots(records: Sequence[Record]) -> Iterator[Picture]:
    """One for each defense that has numbers to set, with all other settings alike."""
    for heading, group in comparable_groups(r for r in records if "probe_accuracy" in r.metrics):
        for family in families(group):
            own = [f"{family[0].defense.name}.{name}" for name in _numbers(family[0])]
            rest = [name for name in varying(family) if name not in own]
            for part in split_by(family, rest) if own else ():
                yield _draw(heading, spelt(picked(part[0], rest)), part)


def _numbers(record: Record) -> list[str]:
    return [name for name, value in record.defense.settings.items() if type(value) in (int, float)]


def _draw(heading: str, fixed: str, records: Sequence[Record]) -> Picture:
    first, swept = records[0], varying(records)
    defense = first.defense.name
    names = [name for name in _numbers(first) if not swept or f"{defense}.{name}" in swept]

    def strength(record: Record) -> tuple[float, ...]:
        return tuple(record.defense.settings[name] for name in names)

    cells = sorted(grouped(records, strength), key=lambda c: (prod(strength(c[0])), strength(c[0])))
    # Of a whole grid, the diagonal: only there does strength grow in one direction.
    in_step = [cell for cell in cells if len(set(strength(cell[0]))) == 1]
    is_diagonal = len(names) > 1 and len(in_step) > 1
    cells = in_step if is_diagonal else cells

    lines = [f"Hypothesis-only bias in {first.model.name} with {defense} {fixed}".strip(), heading]
    figure, axes = canvas(lines, (7.2, 5.2))
    whole = f"{first.dataset.split}_accuracy"
    curves = {whole: "the model, on both sentences", **CURVES}
    for (metric, label), colour, marker in zip(curves.items(), COLOURS, "os^", strict=False):
        if all(metric in record.metrics for record in records):
            values = [100 * mean_over_seeds(cell, metric) for cell in cells]
            axes.plot(values, marker=marker, color=colour, label=label)
    for (metric, label), dashes in zip(BASELINES.items(), (":", "-.", "--"), strict=True):
        if all(metric in record.metrics for record in records):
            level = 100 * mean_over_seeds(records, metric)
            axes.axhline(level, color="0.35", ls=dashes, lw=1, label=f"{label} ({level:.1f})")
    shown = [strength(cell[0])[: 1 if is_diagonal else None] for cell in cells]
    ticks = [", ".join(f"{value:g}" for value in values) for values in shown]
    axes.set_xticks(range(len(cells)), ticks, rotation=90 if len(cells) > 8 else 0)
    axes.set(xlabel=(" = " if is_diagonal else ", ").join(names), ylabel="accuracy, %")
    axes.set_xlim(-0.3, len(cells) - 0.7)
    add_legend(figure)
    return Picture(file_name("bias", first), "; ".join(lines), figure)
