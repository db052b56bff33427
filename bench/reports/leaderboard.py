"""The board's views, with a table for each data set and threat model. Only entries have ranks."""

from collections.abc import Iterator, Sequence
from math import inf
from statistics import fmean

from bench.core.storage.shipped import shipped_weights
from bench.reports import entries
from bench.reports.builder import Builder, training_cell
from bench.reports.columns import FEW_EDITS, UNKNOWN, explained, legend_of
from bench.reports.doubts import OPEN, earlier_parts, unfit_note, warnings_of
from bench.reports.groups import comparable_groups
from bench.reports.published import published_figures
from bench.reports.rows import record_tables
from bench.reports.standings import (
    Run,
    Standing,
    is_judged_by_proofs,
    ranks,
    standings,
    value_of,
)
from bench.reports.table import FEWER, LOWER, Hint, Shown, Table
from bench.results import names
from bench.results.names import grouped, is_probe, is_standard, picked, spelt, varying
from bench.results.record import Record
from bench.spec.defaults import changed_settings

#: After the model of an experiment whose figures mean nothing. A note says why.
UNFIT = " (?)"
ELSEWHERE = ": models trained elsewhere"
#: The columns that a legend explains. A table's notes explain the rarer ones.
_USUAL = ("Rank", "Clean", "Robust", "Worst", "Certified", "Train")
ENTRIES_LEGEND = legend_of(header for header in _USUAL if header != "Worst")
LEGEND = legend_of(header for header in _USUAL if header not in ("Rank", "Robust"))
FEWER_NOTE = (
    f"{FEWER} A transformer, on {entries.TRANSFORMER_EXAMPLES} examples, so its figures and its "
    "rank are less sure than the others."
)
OWN_THREAT = "An attack marked ~ edits texts by its own rules, and is no part of Worst."
SUITES = (
    "The rows have met versions {} of the standard attack. Those differ only on costly models, "
    "where version 2 spends far less."
)
SHIPS = Hint("Its weights ship with bench. Attack it with --model bench:ID.")


def entry_tables(records: Sequence[Record]) -> list[Table]:
    """Other attacks on an entry's weights add a note."""
    tables = []
    for title, group in comparable_groups(entries.about_entries(records)):
        every = standings((record for record in group if not is_probe(record)), entries.is_entry)
        rows = [max(rivals, key=_claim) for rivals in grouped(every, _names)]
        if own := [row for row in rows if not entries.is_from_elsewhere(row.lead)]:
            tables.append(_brief(title, own, are_entries=True))
        if others := [row for row in rows if row not in own]:
            tables.append(_brief(title + ELSEWHERE, others, are_entries=True))
    return sorted(tables, key=_place)


def _place(table: Table) -> tuple[bool, bool, int]:
    """Models from elsewhere come last. Otherwise the usual threat is first, and the fullest."""
    first = table.records[0]
    return entries.is_from_elsewhere(first), not first.threat.is_usual, -len(table.rows)


def _names(row: Standing) -> tuple[object, ...]:
    lead = row.lead
    return names.model_title(lead), names.defense_title(lead), entries.is_from_elsewhere(lead)


def _claim(row: Standing) -> tuple[object, ...]:
    """To be the one row of its model and defense. No figure on the test split has a say."""
    trainings = [run.lead.model.training for run in row.runs if run.lead.model.training]
    score = fmean(max(one.validation_scores, default=0) for one in trainings) if trainings else 0
    newest = max(record.created for record in row.records)
    return not earlier_parts(row.lead), row.lead.examples, score, newest


def overview_tables(records: Sequence[Record]) -> list[Table]:
    """The same columns without ranks, for a board that has no entries."""
    groups = comparable_groups(record for record in records if not is_probe(record))
    return [_brief(title, standings(group), are_entries=False) for title, group in groups]


def leaderboard_tables(
    records: Sequence[Record], papers: bool = False, latest: Record | None = None
) -> list[Table]:
    """With a column for each attack, as in the papers."""
    tables = []
    for title, group in comparable_groups(records):
        if plain := [record for record in group if not is_probe(record)]:
            tables.append(_full(title, standings(plain), papers, latest))
        tables += record_tables([*filter(is_probe, group)], title, papers)
    return tables


def _in_order(rows: Sequence[Standing]) -> dict[Standing, str]:
    """Each with the note on why it cannot be compared with the others, if it cannot."""
    has_alarms = any(row.false_alarms for row in rows)

    def why_unfit(row: Standing) -> str | None:
        if has_alarms and not row.false_alarms:
            return row.unfit or "has not had its false alarms measured, as the others have"
        return row.unfit

    def place(row: Standing) -> tuple[object, ...]:
        """Open examples and false alarms count against it."""
        alarms = value_of(row.false_alarms)
        each = ((row.standard, 0), (row.worst_case, value_of(row.open)), (row.clean, 0))
        losses = [alarms + less - figure.value if figure else inf for figure, less in each]
        return (
            bool(why_unfit(row)),
            -row.merit if is_judged_by_proofs(row.lead) else 0,
            losses,
            row.lead.id,
        )

    return {row: unfit_note(why_unfit(row)) for row in sorted(rows, key=place)}


def _figures(builder: Builder, row: Standing) -> dict[str, Shown]:
    each = {"Clean": row.clean, "Worst": row.worst_case, "Certified": row.certified}
    cells = {header: row.cell(figure) for header, figure in each.items()} | row.beside()
    if within := {header: row.within(edits) for edits, header in builder.edits.items()}:
        few = row.cell(row.under_standard(Run.held), row.under_standard(Run.open))
        cells |= within | {FEW_EDITS: Shown(UNKNOWN) if UNKNOWN in within.values() else few}
    return cells


def _table(builder: Builder, title: str, headers: Sequence[str], *notes: str) -> Table:
    rare = explained(header for header in headers if header not in _USUAL)
    legend = legend_of(header for header in headers if header in _USUAL)
    return builder.table(title, headers, *notes, *rare, legend=legend)


def _headers(builder: Builder, *attacked: str) -> list[str]:
    edits = [*builder.edits.values()]
    if edits and not is_judged_by_proofs(builder.records[0]):
        edits.append(FEW_EDITS)
    proven = [*([] if builder.repeats_certified else ["Certified"]), *builder.certificates]
    return ["Model", "Defense", "Clean", *edits, *attacked, *proven, *builder.beside]


def _brief(title: str, rows: Sequence[Standing], are_entries: bool) -> Table:
    builder, notes = Builder([record for row in rows for record in row.records]), []
    doubts = _in_order(rows)
    fit = {row: row.merit for row in rows if row.standard and not doubts[row]}
    examples = max(row.lead.examples for row in rows)
    rank = dict(zip(fit, ranks([*fit.values()], examples), strict=True))
    trainings = [row.lead.model.training for row in rows if row.lead.model.training]
    most_rows = max((one.rows for one in trainings), default=0)
    for row, doubt in doubts.items():
        lead, robust = row.lead, row.under(is_standard) or row.worst_case
        cells, said = _figures(builder, row), [doubt, *warnings_of(row.records)]
        cells["Robust"] = row.cell(robust)
        cells[OPEN] = row.cell(row.under(is_standard, "open") or row.open)
        if value_of(row.worst_case) < value_of(robust):
            cells["Robust"] = cells["Robust"].followed_by(LOWER)
            said.append(f"{LOWER} Further attacks bring it down to {cells['Worst']}.")
        if are_entries:
            cells["Rank"] = Shown(str(rank.get(row, "?")), rank.get(row))
            cells["Train"] = training_cell(row.records, most_rows)
            if lead.examples < entries.EXAMPLES:
                cells["N"] = Shown(f"{lead.examples}{FEWER}", lead.examples)
                notes.append(FEWER_NOTE)
            if changed := spelt(picked(lead, entries.unusual_settings(lead))):
                said.append(f"Its model's settings are not the defaults: {changed}.")
        elif doubt:
            cells["Model"] = Shown(names.model_title(lead) + UNFIT)
        if shipped_weights(lead.model.checkpoint):
            said.append(SHIPS)
        builder.add(lead, row.records, cells, *said)
    headers = [*_headers(builder, "Robust"), "N", "Seeds", "Train"]
    table = _table(builder, title, ["Rank", *headers] if are_entries else headers, *notes)
    if not is_judged_by_proofs(rows[0].lead):
        table.ranked_by = FEW_EDITS if builder.edits else "Robust"
    else:
        limit = rows[0].lead.threat.max_swaps
        table.ranked_by = "Certified" if "Certified" in headers else f"Certified at {limit}"
    return table


def _full(title: str, rows: Sequence[Standing], papers: bool, latest: Record | None) -> Table:
    shown = [record for row in rows for record in row.records]
    attacks = {record.attack.name for record in shown if record.attack}
    differing = [name for name in varying(shown) if name.rpartition(".")[0] not in attacks]
    builder, notes = Builder(shown, differing, papers), []
    columns = _attack_columns(shown, {h for row in builder.published for h in row if h.islower()})
    models = dict(_model_titles([row.lead for row in rows], differing))
    for row, doubt in _in_order(rows).items():
        lead, cells = row.lead, _figures(builder, row)
        cells["Model"] = Shown(models[lead.id] + (UNFIT if doubt else ""))
        if latest and any(record.id == latest.id for record in row.records):
            cells["Model"] = Shown(f"> {cells['Model']}")
            notes.append(f"> marks the row of the latest run, {latest.id}.")
        cells |= {h: _attack_cell(row, ids, len(columns) > 1) for h, ids in columns.items()}
        raised = spelt(lead.model.versions | lead.versions)
        said = doubt, builder.other_settings(lead), raised and f"Versions: {raised}."
        builder.add(lead, row.records, cells, *said, *warnings_of(row.records))
    suites = {str(r.attack.settings.get("version")) for r in shown if r.attack and is_standard(r)}
    notes += [SUITES.format(" and ".join(sorted(suites)))] if len(suites) > 1 else []
    notes += [OWN_THREAT] if any(header.endswith("~") for header in columns) else []
    headers = [*_headers(builder, *columns, "Worst"), "N", "Train", "Seeds"]
    return _table(builder, title, headers, *notes)


def _model_titles(leads: Sequence[Record], differing: Sequence[str]) -> Iterator[tuple[str, str]]:
    """By id: its name, with what tells it from rows of the same model and defense."""
    for twins in grouped(
        leads, lambda r: (names.model_title(r), names.defense_title(r, differing))
    ):
        settings = [name for name in varying(twins) if name in differing]
        is_reordered = len({tuple(lead.dataset.labels) for lead in twins}) > 1
        for lead in twins:
            labels = {"labels": ",".join(lead.dataset.labels)} if is_reordered else {}
            given = {name: v for name, v in picked(lead, settings).items() if v is not None}
            apart = spelt(given | labels)
            yield lead.id, f"{names.model_title(lead)} {apart}".strip()


def _attack_columns(records: Sequence[Record], published: set[str]) -> dict[str, set[str]]:
    """The ids of each attack's records: in the papers' order, and the standard one last."""
    order = list(published_figures().measure.unique())
    places = {name: (False, False, order.index(name), name) for name in published}
    columns: dict[str, set[str]] = {name: set() for name in published}
    for own in grouped(records, lambda record: record.attack and record.attack.name):
        swept = set(varying(own))
        for record, attack in ((record, record.attack) for record in own if record.attack):
            # At its defaults it shares the column of a paper's figures, so those go unsaid.
            said = swept & {*changed_settings(record.spec)} if attack.name in published else swept
            settings = {n: v for n, v in attack.settings.items() if f"{attack.name}.{n}" in said}
            header = f"{attack.name} {spelt(settings)}".strip() + ("~" if attack.own_threat else "")
            usual = order.index(attack.name) if attack.name in order else len(order)
            places[header] = (attack.own_threat, attack.standard, usual, header)
            columns.setdefault(header, set()).add(record.id)
    return {header: columns[header] for header in sorted(columns, key=places.__getitem__)}


def _attack_cell(row: Standing, ids: set[str], says_open: bool) -> Shown:
    """Beside other attacks, the column of open examples is not its own."""
    held, cut_off = (row.under(lambda r: r.id in ids, field) for field in ("stands", "open"))
    cell = row.cell(held, cut_off if says_open else None)
    cell.record = next((record.id for record in row.records if held and record.id in ids), None)
    return cell
