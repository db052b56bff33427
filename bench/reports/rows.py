"""Records as rows of a board, grouped so that only comparable ones share a table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bench.core.digests import digest
from bench.records.record import Estimate, Record

METRICS = ("clean_accuracy", "robust_accuracy", "certified_accuracy", "test_accuracy")
HEADERS = ("Model", "Defense", "Attack", "Clean", "Robust", "Certified", "N", "Seed", "Id")
LEGEND = "Accuracy in percent of N examples, with its 95% interval."
COLUMNS = (
    *("id", "dataset", "split", "model", "defense", "attack", "examples", "seed"),
    *(f"{metric}{end}" for metric in METRICS for end in ("", "_low", "_high")),
    *("synonyms", "max_swaps", "max_queries", "protocol", "training_rows", "settings"),
    *("cell", "created", "warnings"),
)


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str]


def percent(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    return f"{100 * estimate.value:.1f} ({100 * estimate.low:.1f}-{100 * estimate.high:.1f})"


def settings_of(record: Record) -> dict[str, Any]:
    """Every setting, under the name that --set knows it by."""
    plugins = (record.dataset, record.model, record.defense, record.attack)
    sections = {plugin.name: plugin.settings for plugin in plugins if plugin}
    sections["train"] = record.model.training.settings if record.model.training else {}
    sections |= {"threat": record.threat.settings, "protocol": record.protocol}
    return {
        f"{s}.{name}": value for s, values in sections.items() for name, value in values.items()
    }


def spelt(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def comparable_groups(records: Iterable[Record]) -> list[list[Record]]:
    """By data, threat model and protocol; within a group by attack, the most robust first."""
    groups = defaultdict(list)
    for record in records:
        threat = record.threat
        limits = (threat.synonyms_checksum, threat.max_swaps, threat.max_queries, threat.settings)
        key = digest(record.dataset.checksum, limits, record.protocol)
        groups[title(record), key].append(record)
    return [sorted(groups[key], key=_rank) for key in sorted(groups)]


def title(record: Record) -> str:
    threat = record.threat
    parts = [f"{record.dataset.name} ({record.dataset.split})", f"{threat.synonyms} synonyms"]
    parts += [f"max swaps {threat.max_swaps}"] if threat.max_swaps else []
    parts += [f"max queries {threat.max_queries:,}"] if threat.max_queries else []
    parts += [f"threat.{name}={value}" for name, value in threat.settings.items() if value]
    parts += ["published protocol"] if record.protocol.get("randomised") == "published" else []
    return ", ".join(parts)


def tables(records: Iterable[Record]) -> list[Table]:
    groups = comparable_groups(records)
    titles = [title(group[0]) for group in groups]
    return [
        Table(
            name + (_what_differs(group[0]) if titles.count(name) > 1 else ""),
            *_columns(group),
            _notes(group),
        )
        for name, group in zip(titles, groups, strict=True)
    ]


def flat_rows(records: Iterable[Record]) -> list[dict[str, Any]]:
    """One row of plain values for each record, with the keys `COLUMNS`."""
    return [_flat(record) for group in comparable_groups(records) for record in group]


def _rank(record: Record) -> tuple[Any, ...]:
    figure = record.metrics.get("robust_accuracy") or record.metrics["clean_accuracy"]
    return record.attack is None, _attack(record), -figure.value, record.id


def _attack(record: Record) -> str:
    return record.attack.name if record.attack else "-"


def _what_differs(record: Record) -> str:
    data, table = record.dataset.checksum[:6], record.threat.synonyms_checksum[:6]
    return f" (data {data}, table {table}, {spelt(record.protocol)})"


def _columns(group: Sequence[Record]) -> tuple[list[str], list[list[str]]]:
    """The headers and the rows, with a column for certified accuracy only if some row has it."""
    headers, *rows = table = [list(HEADERS), *map(_cells, group)]
    if not any("certified_accuracy" in record.metrics for record in group):
        for row in table:
            del row[HEADERS.index("Certified")]
    return headers, rows


def _cells(record: Record) -> list[str]:
    return [
        record.model.name,
        record.defense.name,
        _attack(record),
        percent(record.metrics["clean_accuracy"]),
        percent(record.metrics.get("robust_accuracy")),
        percent(record.metrics.get("certified_accuracy")),
        str(record.examples),
        str(record.seed),
        record.id,
    ]


def _notes(group: Sequence[Record]) -> list[str]:
    """The settings in which the rows differ, and each warning once, with the ids it is for."""
    values = defaultdict(set)
    for record in group:
        for name, value in settings_of(record).items():
            values[name].add(str(value))
    ids = defaultdict(list)
    for record in group:
        own = {name: v for name, v in settings_of(record).items() if len(values[name]) > 1}
        for note in [spelt(own)] * bool(own) + record.warnings:
            ids[note].append(record.id)
    return [
        note if len(those) == len(group) else f"{', '.join(those)}: {note}"
        for note, those in ids.items()
    ]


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
        "synonyms": record.threat.synonyms,
        "max_swaps": record.threat.max_swaps,
        "max_queries": record.threat.max_queries,
        "protocol": record.protocol.get("randomised"),
        "training_rows": record.model.training and record.model.training.rows,
        "settings": spelt(settings_of(record)),
        "cell": record.cell,
        "created": record.created.isoformat(timespec="seconds"),
        "warnings": " ".join(record.warnings),
    }
    for name in METRICS:
        if figure := record.metrics.get(name):
            row |= {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
    return row
