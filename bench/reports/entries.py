"""Entries: the records that follow the board's one protocol, which docs/leaderboard.md states."""

from collections.abc import Iterator, Sequence

from bench import registry
from bench.records.identity import flat, sections_of
from bench.records.metrics import edits_shown
from bench.records.record import Record
from bench.reports import rows as by_record
from bench.reports.doubts.beside import headers_beside, notes_beside
from bench.reports.doubts.unfit import unfit_note
from bench.reports.groups import (
    arena,
    comparable_groups,
    grouped,
    is_probe,
    model_title,
    picked,
    spelt,
)
from bench.reports.leaderboard import (
    RANKED_BY_EDITS,
    cells_beside,
    edits_cells,
    figure_cell,
    most_robust_first,
    warnings_of,
)
from bench.reports.standings import Run, Standing, entry_of, ranks, standings, why_unranked
from bench.reports.table import LOWER, Shown, Table, footnoted
from bench.storage.shipped import shipped_weights
from bench.text.named import COUNTER_FITTED_CHECKSUM, USUAL_THREAT
from bench.threats.threat_model import ProtocolSettings

TABLE, ATTACK = "counter-fitted", "auto"
EXAMPLES, TRANSFORMER_EXAMPLES = 1000, 200
#: The settings of a model or a defense that an entry may choose, beside all of `train`.
FREE = ("encoder", "max_tokens", "predict")
FEWER = "†"
ELSEWHERE = ": models trained elsewhere"
MAY_HAVE_SEEN = (
    "A model that was trained elsewhere may have seen these public test texts, which would make "
    "its figures too high."
)
LEGEND = (
    "Accuracy in percent of N test examples; over several seeds, the mean and its standard "
    "deviation. Clean: with no attack. Robust: under the standard attack, auto. Certified: proven "
    "to hold against any attack. Rank: one more than the number of rows that are more robust, by "
    "a paired test at 5%; ? is no rank. Train: rows x epochs, with + if the last epoch was the "
    "best."
)
FEWER_NOTE = (
    f"{FEWER} A transformer, on {TRANSFORMER_EXAMPLES} examples. With so few, a gap must be "
    "wide to count, so its rank can be better than that of a row above it."
)


def departures(record: Record) -> list[str]:
    """How it departs from the protocol. An entry does not."""
    data, threat, attack = record.dataset, record.threat, record.attack
    is_public = data.source == "plugin" and registry.described("dataset", data.name)
    sizes = {EXAMPLES, TRANSFORMER_EXAMPLES} if _is_transformer(record) else {EXAMPLES}
    limits = (threat.max_swaps, threat.max_queries, threat.protected)
    table = threat.synonyms, threat.synonyms_checksum
    rules = {
        "the data is no built-in test split": (
            is_public and data.split == "test" and not data.synthetic
        ),
        "the threat is not one built-in threat": registry.described("threat", threat.name),
        f"the table is not {TABLE}": (
            (table == (TABLE, COUNTER_FITTED_CHECKSUM) or not threat.uses_table)
            and not threat.train_synonyms
        ),
        "it trained on another threat": {*threat.train_threats} <= {USUAL_THREAT, threat.name},
        f"the attack is not {ATTACK}": attack and attack.name == ATTACK,
        "the attack has a limit or a goal": not (any(limits) or record.goal),
        f"N is not {' or '.join(f'{n:,}' for n in sorted(sizes))}": record.examples in sizes,
    }
    broken = [departure for departure, is_kept in rules.items() if not is_kept]
    changed = [name for name in _changed_settings(record) if not _may_be_its_defenses(name, record)]
    return broken + [f"{name} is not at its default" for name in changed]


def is_entry(record: Record) -> bool:
    return not departures(record)


def is_from_elsewhere(record: Record) -> bool:
    """Whether its model has learnt from more than this data set's training rows."""
    model = record.model
    return bool(model.training is None or model.adapter or model.trained_on)


def about_entries(records: Sequence[Record]) -> list[Record]:
    """The entries, and other attacks on their weights."""
    entries = [record for record in records if is_entry(record)]
    models = {(arena(record), record.model.name, record.model.weights) for record in entries}
    return [r for r in records if (arena(r), r.model.name, r.model.weights) in models]


def experiments(records: Sequence[Record]) -> list[Record]:
    """All that is no entry, with the entries of the same models to compare it with."""
    models = grouped(records, lambda record: (arena(record), entry_of(record)))
    return [record for own in models if not all(map(is_entry, own)) for record in own]


def entry_tables(records: Sequence[Record], ranked: bool = True) -> list[Table]:
    """The records must have their outcomes. Other attacks on an entry's weights add a note."""
    entries, tables = {record.id for record in records if is_entry(record)}, []
    for title, group in comparable_groups(about_entries(records)):
        rows = []
        for standing in standings([record for record in group if not is_probe(record)]):
            each = (
                Run([r for r in run.records if r.id in entries], run.everywhere)
                for run in standing.runs
            )
            rows += [Standing(runs)] if (runs := [run for run in each if run.records]) else []
        if own := [row for row in rows if not is_from_elsewhere(row.lead)]:
            tables.append(_table(title, own, ranked))
        if others := [row for row in rows if is_from_elsewhere(row.lead)]:
            tables.append(_table(title + ELSEWHERE, others, ranked, MAY_HAVE_SEEN))
    return sorted(tables, key=_place)


def overview_tables(records: Sequence[Record], ranked: bool = True) -> list[Table]:
    """The same columns, for a board that has no entries."""
    plain = (record for record in records if not is_probe(record))
    return [_table(title, standings(group), ranked) for title, group in comparable_groups(plain)]


def _table(title: str, found: Sequence[Standing], ranked: bool, *common: str) -> Table:
    """Unless it is `ranked`, it makes no paired test, and only marks the rows that have no rank."""
    places = ranks(found) if ranked else [None] * len(found)
    each = zip(found, places, why_unranked(found), strict=True)
    ordered = sorted(each, key=lambda row: (bool(row[2]), most_robust_first(row[0])))
    budgets = sorted({edits for one in found for edits in edits_shown(one.lead)})
    beside = headers_beside(record for one in found for record in one.records)
    rows, said = [], []
    for standing, rank, unranked in ordered:
        lead, worst = standing.lead, standing.worst_case
        robust = standing.under(_is_standard) or worst
        cut_off = standing.under(_is_standard, lambda o: o.is_open) if beside else None
        is_short = lead.examples < EXAMPLES and is_entry(lead)
        row: dict[str, str] = {
            "Rank": Shown("?" if unranked or not standing.standard else str(rank or ""), rank),
            "Model": model_title(lead),
            "Defense": by_record.defense_and_rest(lead, [], "")[0],
            "Clean": figure_cell(standing, standing.clean),
            **edits_cells(standing, budgets),
            "Robust": (cell := figure_cell(standing, robust)),
            "Certified": figure_cell(standing, standing.certified),
            **cells_beside(standing, beside, cut_off),
            "N": Shown(f"{lead.examples}{FEWER * is_short}", lead.examples),
            "Seeds": str(len(standing.seeds)),
            "Train": by_record.training_cell(standing.records),
            "Id": Shown(lead.id, record=lead.id),
        }
        notes = [unfit_note(unranked), *warnings_of(standing.records)]
        if worst and robust and worst.estimate.value < robust.estimate.value:
            row["Robust"] = Shown(cell + LOWER, cell.value, cell.interval)
            notes.append(
                f"{LOWER} Further attacks bring it down to {figure_cell(standing, worst)}."
            )
        if is_entry(lead) and (changed := [*_changed_settings(lead)]):
            notes.append(
                f"Its model's settings are not the defaults: {spelt(picked(lead, changed))}."
            )
        if shipped_weights(lead.model.checkpoint):
            notes.append("Its weights ship with bench. Attack it with --model bench:ID.")
        rows.append(row)
        said.append(notes)
    notes = [FEWER_NOTE] * any(FEWER in row["N"] for row in rows) + [RANKED_BY_EDITS] * bool(
        budgets
    )
    notes += notes_beside(beside)
    return Table.of(title, rows, [*common, *notes, *footnoted(rows, said)], found[0].lead)


def _is_standard(record: Record) -> bool:
    return record.attack is not None and record.attack.standard


def _place(table: Table) -> tuple[bool, int]:
    """The usual threat first, and the fullest table."""
    return not (table.of_record and table.of_record.threat.is_usual), -len(table.rows)


def _is_transformer(record: Record) -> bool:
    model = record.model
    return "bert" in (model.name, model.adapter) or model.opened_by in ("hf", "prompt")


def _may_be_its_defenses(setting: str, record: Record) -> bool:
    """A defense may have defaults of its own for the model, and only a built-in one's are known."""
    is_the_models = setting.rpartition(".")[0] == record.model.name
    return is_the_models and not registry.described("defense", record.defense.name)


def _changed_settings(record: Record) -> Iterator[str]:
    """Only built-in plugins are known, since no other is imported to read a board."""
    data, defense = record.dataset.name, registry.described("defense", record.defense.name)
    parts = [("dataset", data), ("defense", record.defense.name)]
    parts += [("threat", plugin.name) for plugin in record.threat.plugins]
    model = record.model.name
    parts += [("attack", ATTACK), ("model", model)]
    usual = flat({name: registry.defaults(kind, name, data, model) for kind, name in parts})
    wishes = dict(defense.get("other_defaults", {}))
    if "pairs" in registry.described("dataset", data).get("needs", ()):
        wishes |= defense.get("other_defaults_on_pairs", {})
    for name, value in wishes.items():
        section, _, setting = name.rpartition(".")
        owner = {"": record.defense.name, "model": model}.get(section)
        usual |= {f"{owner}.{setting}": value} if owner else {}
    usual |= flat({"protocol": ProtocolSettings().to_dict(), "threat": {"min_count": 0}})
    for name, value in flat(sections_of(record)).items():
        if usual.get(name, value) != value and name.rpartition(".")[2] not in FREE:
            yield name
