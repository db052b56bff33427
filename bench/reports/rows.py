"""A row for each record, grouped so that only comparable ones share a table."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bench import registry
from bench.records.board import Board, Folders
from bench.records.identity import cell_key, settings_of
from bench.records.metrics import SWAP_BUDGETS, edits_shown
from bench.records.record import Record
from bench.reports.doubts.beside import (
    OPEN,
    cell_beside,
    figures_beside,
    headers_beside,
    notes_beside,
)
from bench.reports.doubts.earlier import doubts_on
from bench.reports.doubts.unfit import unfit_note, why_unfit
from bench.reports.groups import (
    comparable_groups,
    grouped,
    is_probe,
    model_title,
    picked,
    seeds,
    spelt,
    varying,
)
from bench.reports.sweeps import chosen_cells
from bench.reports.table import Shown, Table, footnoted, percent

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_METRICS = {
    "clean_accuracy": "Clean",
    "robust_accuracy": "Robust",
    "certified_accuracy": "Certified",
}
PROBE_METRICS = {
    "validation_accuracy": "Val",
    "test_accuracy": "Test",
    "hard_accuracy": "Hard",
    "probe_accuracy": "Probe",
    "adversary_accuracy": "Adversary",
    "blanked_premise_accuracy": "Blanked",
    "shuffled_premise_accuracy": "Shuffled",
}
BASELINES = {
    "majority_accuracy": "majority class",
    "random_encoder_accuracy": "probe on a random encoder",
    "hypothesis_only_accuracy": "hypothesis-only model",
}
METRICS = (
    *SAMPLE_METRICS,
    *(f"robust_within_{swaps}" for swaps in SWAP_BUDGETS),
    *PROBE_METRICS,
    *BASELINES,
)
LEGEND = "Accuracy in percent of N examples, with its 95% interval."
PROBE_LEGEND = (
    "Accuracy on whole splits; on the {rows:,} {split} pairs, 95% intervals reach {reach:.1f} "
    "points at most. Probe: a new classifier on the frozen hypothesis encoder. Adversary: the "
    "defense's own. Blanked, shuffled: the model with no premise, and with another pair's. Train: "
    "rows x epochs, with + if the last epoch was the best."
)
EDITS = (
    "1 edit, 2 edits, 3 edits: the accuracy if at most so many words may be changed. Read these "
    "first: with no limit, nearly any model fails. Use auto: most other attacks do not look for "
    "few edits, so under them these figures are too high."
)
CHOSEN = "* The best of its sweep on clean validation accuracy, and so not always the most robust."
COLUMNS = (
    *("id", "dataset", "split", "model", "defense", "attack", "examples", "seed"),
    *(f"{metric}{end}" for metric in METRICS for end in ("", "_low", "_high")),
    *("synonyms", "max_swaps", "max_queries", "protocol", "training_rows", "settings"),
    *("chosen", "cell", "created", "warnings", "attack_seed"),
    *("threshold", "source_label", "target_label", "threat", "train_synonyms"),
    *("false_alarms", "false_alarms_low", "false_alarms_high", "open_share"),
)


def leaderboard(board: Folders = None) -> "pd.DataFrame":
    """A row for each record on the board, with the columns of `bench leaderboard --format csv`."""
    import pandas as pd

    return pd.DataFrame(flat_rows(Board(board).records()), columns=list(COLUMNS))


def tables(records: Iterable[Record]) -> list[Table]:
    return [
        _table(name, part)
        for name, group in comparable_groups(records)
        for part in grouped(sorted(group, key=_rank), lambda r: is_probe(r) and _attack(r))
    ]


def flat_rows(records: Iterable[Record]) -> list[dict[str, Any]]:
    """One row of plain values for each record, with the keys `COLUMNS`."""
    ranked = [r for _, group in comparable_groups(records) for r in sorted(group, key=_rank)]
    chosen = chosen_cells(ranked)
    return [_flat(record) | {"chosen": cell_key(record) in chosen} for record in ranked]


def _rank(record: Record) -> tuple[Any, ...]:
    """By attack, the most robust first. A probe's rows have no best, and go by name."""
    if is_probe(record):
        names = (record.model.name, record.defense.name, spelt(settings_of(record)))
        return 2, _attack(record), names, record.seed
    figure = record.metrics.get("robust_accuracy") or record.metrics["clean_accuracy"]
    # Open examples count as lost, and false alarms are taken off.
    less = sum(one.value for one in figures_beside(record).values() if one)
    first = sum(less - record.metrics[f"robust_within_{n}"].value for n in edits_shown(record))
    is_unfit = bool(why_unfit(record))
    return record.attack is None, _attack(record), is_unfit, first, less - figure.value, record.id


def edits_header(edits: int) -> str:
    return f"{edits} edit{'s' * (edits > 1)}"


def _attack(record: Record) -> str:
    return record.attack.name if record.attack else "-"


def _table(name: str, group: Sequence[Record]) -> Table:
    probe, chosen, differing = is_probe(group[0]), chosen_cells(group), varying(group)
    by_edits = {f"robust_within_{n}": edits_header(n) for r in group for n in edits_shown(r)}
    shown = PROBE_METRICS if probe else {"clean_accuracy": ""} | by_edits | SAMPLE_METRICS
    shown = shown | {"validation_accuracy": "Val"} if chosen else shown
    shown = {m: header for m, header in shown.items() if any(m in r.metrics for r in group)}
    beside = headers_beside(group)
    rows, said = [], []
    for record in group:
        defense, rest = defense_and_rest(record, differing, "*" * (cell_key(record) in chosen))
        row = {"Model": model_title(record), "Defense": defense}
        row |= {} if probe else {"Attack": _attack(record)}
        for metric, header in shown.items():
            row[header] = percent(record.metrics.get(metric), metric in SAMPLE_METRICS | by_edits)
        figures = figures_beside(record)
        row |= {header: cell_beside(header, figures[header], interval=True) for header in beside}
        row |= {"Train": training_cell([record])} if probe else {"N": str(record.examples)}
        rows.append(row | {"Seed": seeds(record), "Id": Shown(record.id, record=record.id)})
        unfit = unfit_note(why_unfit(record)) if record.counts else ""
        said.append([unfit, rest, _baselines(record), *doubts_on(record)])
    notes = [EDITS] * bool(by_edits) + notes_beside(beside) + footnoted(rows, said)
    if probe:
        name, data = f"{name}: {_attack(group[0])}", group[0].dataset
        reach = 98 / data.rows**0.5
        notes.insert(0, PROBE_LEGEND.format(rows=data.rows, split=data.split, reach=reach))
    return Table.of(name, rows, notes + [CHOSEN] * bool(chosen), group[0])


def defense_and_rest(record: Record, differing: Sequence[str], mark: str) -> tuple[str, str]:
    """The defense with those of its settings that stand out, and the others that differ."""
    defense, prefix = record.defense, f"{record.defense.name}."
    usual = registry.defaults("defense", defense.name, record.dataset.name, record.model.name)
    unusual = {prefix + n: v for n, v in defense.settings.items() if usual.get(n, v) != v}
    own = picked(record, differing) | unusual
    swept = {
        name.removeprefix(prefix): own.pop(name) for name in list(own) if name.startswith(prefix)
    }
    swept |= {"train-synonyms": swaps} if (swaps := record.threat.trained_on) else {}
    return f"{record.defense.name}{mark} {spelt(swept)}".strip(), spelt(own)


def training_cell(records: Sequence[Record]) -> Shown:
    each = [record.model.training for record in records if record.model.training]
    if not each:
        return Shown("-")
    unfinished = any(facts.best_epoch == len(facts.validation_scores) for facts in each)
    text = f"{each[0].rows:,} x {each[0].settings.get('epochs')}{'+' * unfinished}"
    return Shown(text, each[0].rows)


def _baselines(record: Record) -> str:
    found = [(name, record.metrics[m]) for m, name in BASELINES.items() if m in record.metrics]
    figures = ", ".join(f"{name} {percent(figure, interval=False)}" for name, figure in found)
    return figures and f"Baselines: {figures}."


def _flat(record: Record) -> dict[str, Any]:
    row = dict.fromkeys(COLUMNS) | {
        "id": record.id,
        "dataset": record.dataset.name,
        "split": record.dataset.split,
        "model": record.model.name,
        "defense": record.defense.name,
        "attack": record.attack and record.attack.name,
        "examples": record.examples,
        "seed": record.seed,
        "attack_seed": record.attack_seed,
        "threat": record.threat.name,
        "synonyms": record.threat.synonyms,
        "train_synonyms": record.threat.trained_on,
        "max_swaps": record.threat.max_swaps,
        "max_queries": record.threat.max_queries,
        "protocol": record.protocol.get("randomised"),
        "training_rows": record.model.training and record.model.training.rows,
        "settings": spelt(settings_of(record)),
        "cell": record.cell,
        "created": record.created.isoformat(timespec="seconds"),
        "warnings": " ".join(doubts_on(record)),
    }
    if record.goal:
        row |= {flag.replace("-", "_"): value for flag, value in record.goal.flags().items()}
    if open_share := figures_beside(record)[OPEN]:
        row["open_share"] = open_share.value
    for name in (*METRICS, "false_alarms"):
        if figure := record.metrics.get(name):
            row |= {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
    return row
