"""The views with a row for each record: in tables, and as plain values."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from bench.reports import certificates, columns, doubts
from bench.reports.builder import Builder
from bench.reports.doubts import FALSE_ALARMS, OPEN, doubts_on, figures_beside, why_unfit
from bench.reports.entries import MAY_HAVE_SEEN, may_have_seen
from bench.reports.groups import CRITERION, chosen_cells, comparable_groups
from bench.reports.standings import Run
from bench.reports.table import Shown, Table, percent
from bench.results.board import Board, Folders
from bench.results.metrics import SWAP_BUDGETS, edits_shown
from bench.results.names import grouped, is_probe, names_of, spelt, threat_title, varying
from bench.results.record import Estimate, Record

SAMPLE_METRICS = {f"{name.lower()}_accuracy": name for name in ("Clean", "Robust", "Certified")}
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
WITHIN = {edits: f"robust_within_{edits}" for edits in SWAP_BUDGETS}
METRICS = (*SAMPLE_METRICS, *WITHIN.values(), *PROBE_METRICS, *BASELINES)
LEGEND = "Accuracy in percent of N examples, with its 95% interval."
CERTIFIED = "Certified: proven against {}, and no other threat."
PROBE_LEGEND = (
    "Accuracy on whole splits; on the {rows:,} {split} pairs, 95% intervals reach {reach:.1f} "
    "points at most. Probe: a new classifier on the frozen hypothesis encoder. Adversary: the "
    "defense's own. Blanked, shuffled: the model with no premise, and with another pair's. Train: "
    "rows x epochs, with + if the last epoch was the best."
)
COLUMNS = (
    *("id", "dataset", "split", "model", "defense", "attack", "examples", "seed"),
    *(f"{metric}{end}" for metric in METRICS for end in ("", "_low", "_high")),
    *("synonyms", "max_swaps", "max_queries", "protocol", "training_rows", "settings"),
    *("chosen", "cell", "created", "warnings", "attack_seed"),
    *("threshold", "source_label", "target_label", "threat", "train_synonyms"),
    *("false_alarms", "false_alarms_low", "false_alarms_high", "open_share", "certified_against"),
    *(f"{name}{end}" for name in certificates.METRICS.values() for end in ("", "_low", "_high")),
    *("median_edits_proven", "vote_median_edits", "vote_confidence"),
)


def leaderboard(board: Folders = None) -> pd.DataFrame:
    """A row for each record on the board, with the columns of `bench leaderboard --format csv`."""
    return pd.DataFrame(flat_rows(Board(board).records()), columns=list(COLUMNS))


def known_metrics(record: Record) -> dict[str, Estimate | None]:
    """With None for an accuracy within few edits, if no search for so few has ended."""
    metrics: dict[str, Estimate | None] = dict(record.metrics)
    if record.each["cut_off"].any() or (len(record.each) and edits_shown(record)):
        run = Run([record])
        metrics |= {
            m: None for n, m in WITHIN.items() if m in metrics and not run.is_shown_within(n)
        }
    return metrics


def metric_cell(metrics: dict[str, Estimate | None], name: str, interval: bool = True) -> Shown:
    return percent(metrics.get(name), interval, columns.UNKNOWN if name in metrics else "-")


def tables(records: Iterable[Record]) -> list[Table]:
    return [one for name, own in comparable_groups(records) for one in record_tables(own, name)]


def record_tables(records: Sequence[Record], title: str, papers: bool = False) -> Iterator[Table]:
    """Of comparable records: one for the attacks, and one for each probe."""
    in_order = sorted(records, key=_place) if len(records) > 1 else records
    for own in grouped(in_order, lambda record: is_probe(record) and names_of(record)["attack"]):
        probe, data = is_probe(own[0]), own[0].dataset
        builder = Builder(own, varying(own), papers and probe)
        edits = {WITHIN[n]: header for n, header in builder.edits.items()}
        shown = PROBE_METRICS if probe else {"clean_accuracy": ""} | edits | SAMPLE_METRICS
        shown = shown | {CRITERION: "Val"} if builder.chosen else shown
        figures = {m: header for m, header in shown.items() if any(m in r.metrics for r in own)}
        if builder.repeats_certified:
            figures.pop("certified_accuracy", None)
        for record in own:
            beside, metrics = figures_beside(record), known_metrics(record)
            cells = {h: metric_cell(metrics, m, m not in PROBE_METRICS) for m, h in figures.items()}
            cells[OPEN] = percent(beside[OPEN], interval=False)
            cells[FALSE_ALARMS] = percent(beside[FALSE_ALARMS], missing=doubts.NOT_MEASURED)
            unfit = doubts.unfit_note(why_unfit(record)) if record.counts else ""
            said = (unfit, builder.other_settings(record), _baselines(record), *doubts_on(record))
            builder.add(record, [record], cells, *said)
        measured = [*figures.values(), *builder.certificates, *builder.beside]
        notes = [*columns.explained([*edits.values(), *builder.certificates, *builder.beside])]
        if probe:
            reach, name = 98 / data.rows**0.5, f"{title}: {names_of(own[0])['attack']}"
            notes = [PROBE_LEGEND.format(rows=data.rows, split=data.split, reach=reach), *notes]
            headers = ["Model", "Defense", *measured, "Train", "Seed"]
            yield builder.table(name, headers, *notes, legend="")
        else:
            if "Certified" in measured:
                notes.append(CERTIFIED.format(threat_title(own[0])))
            headers = ["Model", "Defense", "Attack", *measured, "N", "Seed"]
            yield builder.table(title, headers, *notes, legend=LEGEND)


def _place(record: Record) -> tuple[Any, ...]:
    """By attack, the most robust first. A probe's rows have no best, and go by name."""
    attack = names_of(record)["attack"]
    if is_probe(record):
        names = (record.model.name, record.defense.name, spelt(record.spec.settings()))
        return 2, attack, names, record.seed
    figure = record.metrics.get("robust_accuracy") or record.metrics["clean_accuracy"]
    # Open examples count as lost, and false alarms are taken off.
    less = sum(one.value for one in figures_beside(record).values() if one)
    within = [known_metrics(record)[WITHIN[n]] or figure for n in edits_shown(record)]
    first = sum(less - one.value for one in within)
    is_unfit = bool(why_unfit(record))
    return record.attack is None, attack, is_unfit, first, less - figure.value, record.id


def _baselines(record: Record) -> str:
    found = [(name, record.metrics[m]) for m, name in BASELINES.items() if m in record.metrics]
    figures = ", ".join(f"{name} {percent(figure, interval=False)}" for name, figure in found)
    return figures and f"Baselines: {figures}."


def flat_rows(records: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """In the tables' order, with the keys `COLUMNS`."""
    chosen = chosen_cells(records)
    for record in (r for _, own in comparable_groups(records) for r in sorted(own, key=_place)):
        seen = [MAY_HAVE_SEEN] if may_have_seen(record) else []
        row = dict(record.threat) | dict(record) | names_of(record)
        row |= {
            "split": record.dataset.split,
            "attack": record.attack and record.attack.name,
            "threat": record.threat.name,
            "train_synonyms": record.threat.trained_on,
            "protocol": record.protocol.get("randomised"),
            "training_rows": record.model.training and record.model.training.rows,
            "settings": spelt(record.spec.settings()),
            "chosen": record.spec.cell_key in chosen,
            "created": record.created.isoformat(timespec="seconds"),
            "warnings": " ".join([*seen, *doubts_on(record)]),
            "open_share": (share := figures_beside(record)[OPEN]) and share.value,
        }
        if record.vote:
            row |= {f"vote_{name}": value for name, value in record.vote}
        if "certified_accuracy" in record.metrics:
            row["certified_against"] = threat_title(record)
        if record.goal:
            row |= {flag.replace("-", "_"): value for flag, value in record.goal.flags().items()}
        for name, figure in known_metrics(record).items():
            if figure:
                row |= {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
        yield {name: row.get(name) for name in COLUMNS}
