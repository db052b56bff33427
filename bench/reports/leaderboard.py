"""The leaderboard: for each data set and threat model, a table laid out like the papers'."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import Any

from bench import registry
from bench.records.identity import cell_key
from bench.records.metrics import edits_shown, holds_within
from bench.records.record import Record
from bench.reports import rows as by_record
from bench.reports.doubts.beside import (
    OPEN,
    cell_beside,
    headers_beside,
    notes_beside,
)
from bench.reports.doubts.earlier import doubts_on
from bench.reports.doubts.unfit import unfit_note
from bench.reports.groups import (
    comparable_groups,
    grouped,
    is_probe,
    model_title,
    picked,
    spelt,
    varying,
)
from bench.reports.published import published_figures, published_rows
from bench.reports.standings import Figure, Standing, ranks, standings, surely_holds, why_unranked
from bench.reports.sweeps import chosen_cells
from bench.reports.table import Shown, Table, footnoted, percent

LEGEND = (
    "Accuracy in percent of N examples; over several seeds, the mean and its standard deviation. "
    "Rank: one more than the number of models that are better under the standard attack, beyond "
    "chance over the examples and over the seeds (at 5%). A row marked ? has no rank: it has not "
    "met that attack, or a note says why. Worst: held against every attack run on the model. "
    "Certified: proven to hold. The truth lies between them. Train: rows x epochs, with + if the "
    "last epoch was the best. -: not run."
)
OWN_THREAT = "An attack marked ~ edits texts by its own rules, and is no part of Worst."
SUITES = (
    "Ranks compare versions {} of the standard attack, each model under the newest that it has "
    "met. They differ only on costly models, where version 2 spends far less."
)
FEW_EDITS = "Few edits"
RANKED_BY_EDITS = (
    f"{FEW_EDITS}: the mean of the accuracies within 1, 2 and 3 edits under auto, which ranks go "
    "by. Its open part rests on searches that a limit cut off, and ranks count that as lost."
)
ALL_ATTACKS = "They are the worst case over all attacks."
LATEST = "> marks the row of the latest run, {id}."


def leaderboard_tables(
    records: Sequence[Record], papers: bool = False, latest: Record | None = None
) -> list[Table]:
    """The records must have their outcomes."""
    tables = []
    for title, group in comparable_groups(records):
        if plain := [record for record in group if not is_probe(record)]:
            tables.append(_table(title, plain, papers, latest))
        for table in by_record.tables(filter(is_probe, group)):
            rows, note = published_rows(group, probe=True) if papers else ([], "")
            more = [[row.get(header, "") for header in table.headers] for row in rows]
            named = title + table.title[table.title.rindex(":") :]
            notes = [*table.notes, *[note] * bool(note)]
            tables.append(replace(table, title=named, rows=table.rows + more, notes=notes))
    return tables


def _table(title: str, group: Sequence[Record], papers: bool, latest: Record | None) -> Table:
    found = standings(group)
    each = zip(found, ranks(found), why_unranked(found), strict=True)
    ranked = sorted(each, key=lambda row: _order(*row))
    shown = [record for standing in found for record in standing.records]
    attacks = {record.attack.name for record in shown if record.attack}
    differing = [name for name in varying(shown) if name.rpartition(".")[0] not in attacks]
    published, note = published_rows(group, probe=False) if papers else ([], "")
    columns = _attack_columns(shown, {h for row in published for h in row if h.islower()})
    chosen, models = chosen_cells(shown), _models([one.lead for one in found], differing)

    budgets = sorted({edits for record in shown for edits in edits_shown(record)})

    beside = headers_beside(shown)

    rows, said, notes = [], [], notes_beside(beside)
    if budgets:
        notes += [f"{by_record.EDITS} {ALL_ATTACKS}", RANKED_BY_EDITS]
    for standing, rank, unranked in ranked:
        lead, ids = standing.lead, {record.id for record in standing.records}
        is_chosen = any(cell_key(record) in chosen for record in standing.records)
        defense, rest = by_record.defense_and_rest(lead, differing, "*" * is_chosen)
        is_latest = latest is not None and latest.id in ids
        notes += [LATEST.format(id=latest.id)] if latest and is_latest else []
        row: dict[str, str] = {
            "Rank": Shown(">" * is_latest + str(rank or "?"), rank),
            "Model": models[lead.id],
            "Defense": defense,
            "Clean": figure_cell(standing, standing.clean),
        }
        row |= edits_cells(standing, budgets)
        for header, wanted in columns.items():
            row[header] = _attack_cell(standing, wanted, OPEN in beside and len(columns) > 1)
        row["Worst"] = figure_cell(standing, standing.worst_case)
        row["Certified"] = figure_cell(standing, standing.certified)
        row |= cells_beside(standing, beside)
        row["N"] = Shown(str(lead.examples), lead.examples)
        row["Train"] = by_record.training_cell(standing.records)
        rows.append(row | {"Seeds": str(len(standing.seeds)), "Id": Shown(lead.id, record=lead.id)})
        raised = spelt(lead.model.versions | lead.versions)
        versions = raised and f"Versions: {raised}."
        said.append([unfit_note(unranked), rest, versions, *warnings_of(standing.records)])
    notes += footnoted(rows, said)
    notes += [by_record.CHOSEN] * bool(chosen) + [note] * bool(note)
    suites = {r.attack.settings.get("version") for r in shown if r.attack and r.attack.standard}
    notes += [SUITES.format(" and ".join(sorted(map(str, suites))))] * (len(suites) > 1)
    notes += [OWN_THREAT] * any(header.endswith("~") for header in columns)
    return Table.of(title, rows + published, notes, group[0])


def _models(leads: Sequence[Record], differing: Sequence[str]) -> dict[str, str]:
    """By id: its name, with what tells it from rows of the same model and defense."""
    names = {}
    for twins in grouped(
        leads,
        lambda r: (model_title(r), r.defense.name, spelt(r.defense.settings), r.threat.trained_on),
    ):
        settings = [name for name in varying(twins) if name in differing]
        is_reordered = len({tuple(lead.dataset.labels) for lead in twins}) > 1
        for lead in twins:
            labels = {"labels": ",".join(lead.dataset.labels)} if is_reordered else {}
            own = spelt(picked(lead, settings) | labels)
            names[lead.id] = f"{model_title(lead)} {own}".strip()
    return names


def warnings_of(records: Sequence[Record]) -> Iterator[str]:
    """One that is not on all of a row's attacks names those that it is on."""

    def attacks(those: Iterable[Record]) -> list[str]:
        return list(dict.fromkeys(record.attack.name for record in those if record.attack))

    each = [(record, doubts_on(record)) for record in records]
    for text in dict.fromkeys(text for _, doubts in each for text in doubts):
        own = attacks(record for record, doubts in each if text in doubts)
        yield f"({', '.join(own)}) {text}" if 0 < len(own) < len(attacks(records)) else text


def _order(standing: Standing, rank: int | None, unranked: str | None) -> tuple[Any, ...]:
    return bool(unranked), rank is None, rank, most_robust_first(standing)


def most_robust_first(standing: Standing) -> tuple[list[float], str]:
    """Open examples count as lost, and false alarms are taken off."""
    beside = headers_beside(record for run in standing.runs for record in run.everywhere)
    cut_off, alarms = (
        figure.estimate.value if figure else 0
        for figure in (standing.open if OPEN in beside else None, standing.false_alarms)
    )
    clean = standing.clean
    each = ((standing.standard, alarms), (standing.worst_case, alarms + cut_off), (clean, alarms))
    return [
        less - figure.estimate.value if figure else inf for figure, less in each
    ], standing.lead.id


def _attack_columns(records: Sequence[Record], also: set[str]) -> dict[str, set[str]]:
    """The ids of each attack's records: in the papers' order, and the standard one last."""
    papers = list(dict.fromkeys(line["measure"] for line in published_figures()))
    attacked = [(record, record.attack) for record in records if record.attack]
    columns: list[tuple[tuple[bool, bool, int, str], str, set[str]]] = [
        ((False, False, papers.index(name), ""), name, set()) for name in also
    ]
    for those in grouped(attacked, lambda pair: (pair[1].name, spelt(pair[1].settings))):
        first, attack = those[0]
        rivals = varying(record for record, other in attacked if other.name == attack.name)
        # At its defaults it shares the column of a paper's figures, so those go unsaid.
        defaults = registry.defaults("attack", attack.name, first.dataset.name)
        unsaid = defaults.items() if attack.name in also else {}.items()
        own = {
            name: value
            for name, value in attack.settings.items()
            if f"{attack.name}.{name}" in rivals and (name, value) not in unsaid
        }
        header = f"{attack.name} {spelt(own)}".strip()
        usual = papers.index(attack.name) if attack.name in papers else len(papers)
        place = (attack.own_threat, attack.standard, usual, header)
        columns.append((place, header + "~" * attack.own_threat, {r.id for r, _ in those}))
    return {header: ids for _, header, ids in sorted(columns, key=lambda column: column[0])}


def _attack_cell(standing: Standing, ids: set[str], says_open: bool) -> Shown:
    """Beside other attacks, the column of open examples is not its own."""
    own = [record.id for record in standing.records if record.id in ids]
    cell = figure_cell(standing, standing.under(lambda r: r.id in ids), own[0] if own else None)
    cut_off = standing.under(lambda r: r.id in ids, lambda o: o.is_open) if says_open else None
    return _with_open(cell, cut_off)


def _with_open(cell: Shown, cut_off: Figure | None) -> Shown:
    if cut_off and cut_off.estimate.value:
        text = f"{cell} ({percent(cut_off.estimate, interval=False)} open)"
        return Shown(text, cell.value, cell.interval, cell.record)
    return cell


def edits_cells(standing: Standing, budgets: Sequence[int]) -> dict[str, Shown]:
    cells = {by_record.edits_header(n): figure_cell(standing, standing.within(n)) for n in budgets}
    if not cells:
        return {}
    mean = figure_cell(standing, standing.under_standard(holds_within))
    cut_off = standing.under_standard(lambda o, n: holds_within(o, n) and not surely_holds(o, n))
    return cells | {FEW_EDITS: _with_open(mean, cut_off)}


def cells_beside(
    standing: Standing, headers: Sequence[str], open_share: Figure | None = None
) -> dict[str, Shown]:
    """Unless it is given, the open share is that of the worst case."""
    cells = {}
    for header in headers:
        figure = (open_share or standing.open) if header == OPEN else standing.false_alarms
        cells[header] = figure_cell(standing, figure) if figure else cell_beside(header, None)
    return cells


def figure_cell(standing: Standing, figure: Figure | None, record: str | None = None) -> Shown:
    cell = percent(figure.estimate if figure else None, interval=False)
    if figure is None:
        return cell
    text = cell if figure.spread is None else f"{cell} ± {100 * figure.spread:.1f}"
    if len(figure.seeds) < len(standing.seeds):
        text += f" ({len(figure.seeds)} of {len(standing.seeds)} seeds)"
    return Shown(text, cell.value, cell.interval, record)
