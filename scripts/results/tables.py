"""The page's tables, as rows by header."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import product

from bench.data.hub import HubDataset
from bench.data.source import traits_of
from bench.reports.builder import training_cell
from bench.reports.groups import chosen_cells
from bench.reports.indicators import fall_of
from bench.reports.table import percent
from bench.results.names import grouped, is_probe
from bench.results.record import Record
from bench.results.statistics import estimate
from results.entries import Entry
from results.papers import (
    ATTACKS,
    DEFENSES,
    MAIN_GRIDS,
    ablations,
    concentrations,
    of_grids,
    published,
    strengths,
)

Row = dict[str, str]

NOT_RUN = "not run"
#: A gap to the paper above this many points needs a cause.
FAR, FAR_MARK = 10, " †"
SPLITS = ("validation", "test", "hard")


def beside(entry: Entry, measure: str, variant: str = "") -> str:
    ours, theirs = entry.measured(measure), published(entry, measure, variant)
    text = percent(ours) if ours else NOT_RUN
    if theirs is None:
        return text
    return f"{text} / {theirs:.1f}" + (FAR_MARK if is_far(entry, measure, variant) else "")


def is_far(entry: Entry, measure: str, variant: str = "") -> bool:
    ours, theirs = entry.measured(measure), published(entry, measure, variant)
    return (
        ours is not None and theirs is not None and round(abs(100 * ours.value - theirs), 6) > FAR
    )


def gaps(entries: Sequence[Entry], causes: Mapping[str, str]) -> Iterator[Row]:
    """Every far cell of the papers' tables, so that none goes without a word.

    `causes` is by patterns of the cells' names. The first that fits counts.
    """
    cells: list[tuple[Entry, str, Sequence[str]]] = []
    cells += [(entry, "", ("clean", *ATTACKS)) for entry in of_grids(entries, *MAIN_GRIDS)]
    rows = concentrations(entries) | ablations(entries)
    cells += [(entry, variant, ("clean", *ATTACKS)) for variant, entry in rows.items()]
    cells += [(entry, "", SPLITS) for entry in _chosen(of_grids(entries, "hypothesis-only"))]
    cells += [(entry, "", ("ga",)) for entry in of_grids(entries, "published-protocol")]
    for entry, variant, measures in cells:
        protocol = "published" if entry.grid == "published-protocol" else ""
        for measure in measures:
            if is_far(entry, measure, variant):
                parts = (entry.dataset, entry.model, entry.defense, variant, measure, protocol)
                name = ", ".join(filter(None, parts))
                figures = beside(entry, measure, variant).removesuffix(FAR_MARK) + entry.mark
                fitting = (text for pattern, text in causes.items() if fnmatchcase(name, pattern))
                cause = next(fitting, "Not investigated")
                yield {"Cell": name, "Figures": figures, "Cause": cause}


def substitutions(entries: Sequence[Entry]) -> Iterator[Row]:
    for model in grouped(entries, lambda entry: (entry.dataset, entry.model)):
        for entry in sorted(model, key=lambda entry: DEFENSES.index(entry.defense)):
            row = {"Model": entry.model, "Defense": entry.defense + entry.mark}
            yield row | _attacked(entry, (*ATTACKS, "auto"))


def survival(entries: Sequence[Entry], main: Sequence[Entry]) -> Iterator[Row]:
    """GA under the published protocol, beside our own attacks on the same weights and examples."""
    for entry in entries:
        row = {"Data": entry.dataset, "Model": entry.model, "Defense": entry.defense + entry.mark}
        row |= {"ga, published": beside(entry, "ga"), "Lucky flips": "-", "ga": "-", "auto": "-"}
        for record in entry.shown:
            flips = [outcome.lucky for outcome in record.outcomes if outcome.status == "fooled"]
            row["Lucky flips"] = f"{sum(flips)} of {len(flips)}"
            twins = [
                e for e in main if e.shown and e.shown[0].model.weights == record.model.weights
            ]
            for twin, attack in product(twins, ("ga", "auto")):
                if figure := twin.under(attack):
                    held = figure.by_example[: record.examples].sum()
                    row[attack] = percent(estimate(held, record.examples), interval=False)
        yield row


def variants(entries: Mapping[str, Entry]) -> Iterator[Row]:
    for variant, entry in entries.items():
        yield {"Variant": variant + entry.mark} | _attacked(entry, ATTACKS, variant)


def _attacked(entry: Entry, attacks: Sequence[str], variant: str = "") -> Row:
    row = {"Clean": beside(entry, "clean", variant)}
    row |= {attack: beside(entry, attack, variant) for attack in attacks}
    size = str(entry.shown[0].examples) if entry.shown else "-"
    return row | {"N": size, "Train": training_cell(entry.shown)}


def _chosen(entries: Sequence[Entry]) -> list[Entry]:
    """For each defense, the one that the board marks as best; without a sweep, the first."""
    best = chosen_cells(record for entry in entries for record in entry.shown if is_probe(record))
    return [
        max(rivals, key=lambda entry: any(record.spec.cell_key in best for record in entry.shown))
        for rivals in grouped(entries, lambda entry: entry.defense)
    ]


def best_on_validation(entries: Sequence[Entry]) -> Iterator[Row]:
    """Table 2 of Belinkov et al."""
    for entry in _chosen(entries):
        row = {"Defense": entry.defense, "λ": strengths(entry)}
        row |= {name.title(): beside(entry, name) for name in SPLITS}
        yield row | {attack: beside(entry, attack) for attack in ("pwws", "ga")}


def hidden_bias(entries: Sequence[Entry]) -> Iterator[Row]:
    """Figure 1 of Belinkov et al."""
    columns = {"NLI": "test", "Hard": "hard", "Probe": "probe", "Own adversary": "adversary"}
    for entry in entries:
        row = {"Defense": entry.defense, "λ": strengths(entry)}
        for header, measure in (columns | {"Shuffled premise": "shuffled_premise"}).items():
            row[header] = percent(entry.measured(measure)) if entry.shown else NOT_RUN
        yield row | {"Train": training_cell(entry.shown)}


def indicators(entries: Sequence[Entry], label: str) -> Iterator[Row]:
    """Table 3 of Belinkov et al."""
    columns = {
        f"{entry.defense} ({strengths(entry)})": {
            word.word: word for r in entry.shown for word in r.indicators if word.label == label
        }
        for entry in entries
    }
    for name, word in next(filter(None, columns.values())).items():
        row = {"Word": name, "Count": str(word.count), "Label": f"{word.label_share:.2f}"}
        row["orig"] = f"{word.undefended_share:.2f}"
        yield row | {h: fall_of(own[name]) if own else NOT_RUN for h, own in columns.items()}


def sweep(entries: Sequence[Entry], defense: str, down: str) -> Iterator[Row]:
    """Figure 2 of Belinkov et al. `down` is the λ of the rows."""
    own = [entry for entry in entries if entry.defense == defense]
    for row in grouped(own, lambda entry: entry.settings[f"{defense}.{down}"]):
        figures = {str(e.settings[f"{defense}.lambda_enc"]): e.measured("validation") for e in row}
        yield {f"{down} by lambda_enc": str(row[0].settings[f"{defense}.{down}"])} | {
            header: percent(figure, interval=False) if figure else NOT_RUN
            for header, figure in figures.items()
        }


def settings(entries: Sequence[Entry]) -> Iterator[Row]:
    """What the records say of their setting, for each data set that has any."""
    records = [record for entry in entries for record in entry.shown]
    for own in grouped(records, lambda record: record.dataset.name):
        trainings = [record.model.training for record in own if record.model.training]
        traits = traits_of(own[0].dataset.name)
        removed = [100 * m.value for r in own if (m := r.metrics.get("substitutes_removed"))]
        official = (
            f" of {traits.official_training_rows:,}" if issubclass(traits, HubDataset) else ""
        )
        yield {
            "Data": own[0].dataset.name,
            "Vectors": _each([training.vectors for training in trainings if training.vectors]),
            "Training rows": _each([f"{training.rows:,}" for training in trainings]) + official,
            "Epochs": _epochs(own),
            "Removed by the language model": (
                f"{min(removed):.0f}% to {max(removed):.0f}%" if removed else NOT_RUN
            ),
        }


def _epochs(records: Sequence[Record]) -> str:
    """With the models, where they differ."""
    models: dict[int, list[str]] = {}
    for record in records:
        if training := record.model.training:
            models.setdefault(training.settings["epochs"], []).append(record.model.name)
    return "; ".join(
        f"{n} ({_each(own)})" if len(models) > 1 else str(n) for n, own in models.items()
    )


def progress(entries: Sequence[Entry]) -> Iterator[Row]:
    for own in grouped(entries, lambda entry: entry.grid):
        cells = sum(len(entry.attacks) for entry in own)
        done = cells - sum(len(entry.missing) for entry in own)
        records = [record for entry in own for record in entry.shown]
        training = {record.model.weights: record.cost.train_seconds for record in records}
        seconds = sum(training.values()) + sum(record.cost.attack_seconds for record in records)
        yield {
            "Grid": f"{own[0].grid}.toml",
            "Cells run": f"{done} of {cells}",
            "Hours": f"{seconds / 3600:.1f}",
        }


def _each(values: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(values))
