"""The page's tables, as rows by header."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import product

from bench.reports.builder import training_cell
from bench.reports.groups import chosen_cells
from bench.reports.indicators import fall_of
from bench.reports.table import percent
from bench.results.names import grouped, is_probe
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
    text = percent(ours, interval=False, missing=NOT_RUN)
    if theirs is None:
        return text
    return f"{text} / {theirs:.1f}" + (FAR_MARK if is_far(entry, measure, variant) else "")


def is_far(entry: Entry, measure: str, variant: str = "") -> bool:
    ours, theirs = entry.measured(measure), published(entry, measure, variant)
    return (
        ours is not None and theirs is not None and round(abs(100 * ours.value - theirs), 6) > FAR
    )


def gaps(entries: Sequence[Entry], causes: Mapping[str, str]) -> dict[str, int]:
    """How many far cells of the papers' tables each cause has, so that none goes without a word.

    `causes` is by patterns of the cells' names. The first that fits counts.
    """
    found = Counter[str]()
    cells: list[tuple[Entry, str, Sequence[str]]] = []
    cells += [(entry, "", ("clean", *ATTACKS)) for entry in of_grids(entries, *MAIN_GRIDS)]
    rows = concentrations(entries) | ablations(entries)
    cells += [(entry, variant, ("clean", *ATTACKS)) for variant, entry in rows.items()]
    cells += [(entry, "", SPLITS) for entry in _chosen(of_grids(entries, "hypothesis-only"))]
    for entry, variant, measures in cells:
        for measure in (one for one in measures if is_far(entry, one, variant)):
            parts = (entry.dataset, entry.model, entry.defense, variant, measure)
            name = ", ".join(filter(None, parts))
            fitting = (cause for pattern, cause in causes.items() if fnmatchcase(name, pattern))
            found[next(fitting, f"Not investigated: {name}")] += 1
    return found


def substitutions(entries: Sequence[Entry]) -> Iterator[Row]:
    for model in grouped(entries, lambda entry: (entry.dataset, _with_encoder(entry))):
        for entry in sorted(model, key=lambda entry: DEFENSES.index(entry.defense)):
            row = {"Model": _with_encoder(entry), "Defense": entry.defense + entry.mark}
            yield row | _attacked(entry, (*ATTACKS, "auto"))


def _with_encoder(entry: Entry) -> str:
    encoder = entry.settings.get("bert.encoder")
    return f"{entry.model} ({encoder.rpartition('/')[2]})" if encoder else entry.model


def survival(entries: Sequence[Entry], main: Sequence[Entry]) -> Iterator[Row]:
    """GA under the published protocol, beside our own attacks on the same weights and examples."""
    ours = [*main, *(e for e in entries if e.settings["protocol.randomised"] != "published")]
    for entry in (one for one in entries if one.settings["protocol.randomised"] == "published"):
        row = {"Data": entry.dataset, "Model": entry.model, "Defense": entry.defense + entry.mark}
        row |= {"ga, published": beside(entry, "ga"), "Lucky flips": "-", "ga": "-", "auto": "-"}
        for record in entry.shown:
            flips = [outcome.lucky for outcome in record.outcomes if outcome.status == "fooled"]
            row["Lucky flips"] = f"{sum(flips)} of {len(flips)}"
            twins = [
                e for e in ours if e.shown and e.shown[0].model.weights == record.model.weights
            ]
            for twin, attack in product(twins, ("ga", "auto")):
                if figure := twin.under(attack):
                    held = figure.by_example[: record.examples].sum()
                    row[attack] = percent(estimate(held, record.examples), interval=False)
        yield row


def variants(entries: Mapping[str, Entry]) -> Iterator[Row]:
    for variant, entry in entries.items():
        yield {"Variant": variant + entry.mark} | _attacked(entry, ATTACKS, variant)


def trainings(entries: Sequence[Entry]) -> Iterator[Row]:
    """Of `ibp`, whose validation score is the share that its intervals prove."""
    for entry in entries:
        (training,) = (record.model.training for record in entry.shown)
        assert training
        yield {
            "Vectors": "Trained" if entry.changed.get("ibp.train_vectors") else "Frozen",
            "Train": training_cell(entry.shown),
            "Clean": percent(entry.measured("validation"), interval=False),
            "Proven by intervals": f"{100 * max(training.validation_scores):.1f}",
        }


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
            row[header] = percent(entry.measured(measure), interval=False)
        yield row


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
