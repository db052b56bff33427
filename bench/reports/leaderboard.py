"""The ranked views, with a table for each data set and threat model."""

from collections.abc import Iterator, Sequence
from math import inf

from bench.core.storage.shipped import shipped_weights
from bench.reports.builder import FEW_EDITS, Builder, figure_cell, warnings_of, with_open
from bench.reports.doubts import OPEN, unfit_note
from bench.reports.entries import (
    EXAMPLES,
    MAY_HAVE_SEEN,
    TRANSFORMER_EXAMPLES,
    about_entries,
    is_entry,
    is_from_elsewhere,
    unusual_settings,
)
from bench.reports.frame import chosen_cells, comparable_groups
from bench.reports.published import published_figures, published_rows
from bench.reports.rows import EDITS, record_tables
from bench.reports.standings import Standing, ranks, standings, value_of, why_unranked
from bench.reports.table import LOWER, Results, Shown
from bench.results.names import (
    defense_title,
    grouped,
    is_probe,
    is_standard,
    model_title,
    picked,
    spelt,
    varying,
)
from bench.results.record import Record
from bench.spec.defaults import changed_settings

FEWER = "†"
ELSEWHERE = ": models trained elsewhere"
ENTRIES_LEGEND = (
    "Accuracy in percent of N test examples; over several seeds, the mean and its standard "
    "deviation. Clean: with no attack. Robust: under the standard attack, auto. Certified: proven "
    "to hold against any attack. Rank: one more than the number of rows that are more robust, by "
    "a paired test at 5%; ? is no rank. Train: rows x epochs, with + if the last epoch was the "
    "best."
)
LEGEND = (
    "Accuracy in percent of N examples; over several seeds, the mean and its standard deviation. "
    "Rank: one more than the number of models that are better under the standard attack, beyond "
    "chance over the examples and over the seeds (at 5%). A row marked ? has no rank: it has not "
    "met that attack, or a note says why. Worst: held against every attack run on the model. "
    "Certified: proven to hold. The truth lies between them. Train: rows x epochs, with + if the "
    "last epoch was the best. -: not run."
)
FEWER_NOTE = (
    f"{FEWER} A transformer, on {TRANSFORMER_EXAMPLES} examples. With so few, a gap must be "
    "wide to count, so its rank can be better than that of a row above it."
)
OWN_THREAT = "An attack marked ~ edits texts by its own rules, and is no part of Worst."
SUITES = (
    "Ranks compare versions {} of the standard attack, each model under the newest that it has "
    "met. They differ only on costly models, where version 2 spends far less."
)
RANKED_BY_EDITS = (
    f"{FEW_EDITS}: the mean of the accuracies within 1, 2 and 3 edits under auto, which ranks go "
    "by. Its open part rests on searches that a limit cut off, and ranks count that as lost."
)


def entry_tables(records: Sequence[Record], ranked: bool = True) -> list[Results]:
    """The usual threat first, and the fullest. Other attacks on an entry's weights add a note."""
    tables = []
    for title, group in comparable_groups(r for r in about_entries(records) if not is_probe(r)):
        rows = standings(group, shown=is_entry)
        if own := [row for row in rows if not is_from_elsewhere(row.lead)]:
            tables.append(_brief(title, own, ranked, []))
        if others := [row for row in rows if is_from_elsewhere(row.lead)]:
            tables.append(_brief(title + ELSEWHERE, others, ranked, [MAY_HAVE_SEEN]))
    return sorted(
        tables, key=lambda table: (not table.of_record.threat.is_usual, -len(table.cells))
    )


def overview_tables(records: Sequence[Record], ranked: bool = True) -> list[Results]:
    """The same columns, for a board that has no entries."""
    groups = comparable_groups(record for record in records if not is_probe(record))
    return [_brief(title, standings(group), ranked, []) for title, group in groups]


def leaderboard_tables(
    records: Sequence[Record], papers: bool = False, latest: Record | None = None
) -> list[Results]:
    """With a column for each attack, as in the papers."""
    tables = []
    for title, group in comparable_groups(records):
        if plain := [record for record in group if not is_probe(record)]:
            tables.append(_full(title, standings(plain), papers, latest))
        tables += record_tables([*filter(is_probe, group)], title, papers)
    return tables


def _ranked(
    rows: Sequence[Standing], is_tested: bool = True, by_rank: bool = False
) -> list[tuple[Standing, int | None, str | None]]:
    """Each with its rank, or why it has none. Open examples and false alarms count against it."""

    def place(row: Standing, rank: int | None, unranked: str | None) -> tuple[object, ...]:
        alarms = value_of(row.false_alarms)
        each = ((row.standard, 0), (row.worst_case, value_of(row.open)), (row.clean, 0))
        losses = [alarms + less - figure.value if figure else inf for figure, less in each]
        return bool(unranked), (rank or inf) if by_rank else 0, losses, row.lead.id

    places = ranks(rows) if is_tested else [None] * len(rows)
    found = ((row, rank, why_unranked(row, rows)) for row, rank in zip(rows, places, strict=True))
    return sorted(found, key=lambda one: place(*one))


def _brief(title: str, rows: Sequence[Standing], ranked: bool, notes: list[str]) -> Results:
    """Unless it is `ranked`, it makes no paired test, and only marks the rows that have no rank."""
    builder = Builder([record for row in rows for record in row.records])
    for row, rank, unranked in _ranked(rows, ranked):
        lead, worst, robust = row.lead, row.worst_case, row.under(is_standard) or row.worst_case
        cells, said = builder.figures(row), [unfit_note(unranked), *warnings_of(row.records)]
        cells["Rank"] = Shown("?" if unranked or not row.standard else str(rank or ""), rank)
        cells["Robust"] = cell = figure_cell(row, robust)
        cells[OPEN] = figure_cell(row, row.under(is_standard, "open") or row.open)
        if value_of(worst) < value_of(robust):
            cells["Robust"] = Shown(cell + LOWER, cell.value, cell.interval)
            said.append(f"{LOWER} Further attacks bring it down to {cells['Worst']}.")
        if lead.examples < EXAMPLES and is_entry(lead):
            cells["N"] = Shown(f"{lead.examples}{FEWER}", lead.examples)
            notes.append(FEWER_NOTE)
        if (changed := spelt(picked(lead, unusual_settings(lead)))) and is_entry(lead):
            said.append(f"Its model's settings are not the defaults: {changed}.")
        if shipped_weights(lead.model.checkpoint):
            said.append("Its weights ship with bench. Attack it with --model bench:ID.")
        builder.add(lead, row.records, cells, *said)
    edits = [*builder.edits.values(), FEW_EDITS] if builder.edits else []
    headers = ["Rank", "Model", "Defense", "Clean", *edits, "Robust", "Certified", *builder.beside]
    notes += [RANKED_BY_EDITS] if edits else []
    return builder.table(title, [*headers, "N", "Seeds", "Train"], [*notes, *builder.meanings])


def _full(title: str, rows: Sequence[Standing], papers: bool, latest: Record | None) -> Results:
    shown = [record for row in rows for record in row.records]
    attacks = {record.attack.name for record in shown if record.attack}
    differing = [name for name in varying(shown) if name.rpartition(".")[0] not in attacks]
    builder = Builder(shown, differing, chosen_cells(shown))
    published = published_rows(shown, probe=False) if papers else ([], [])
    columns = _attack_columns(shown, {h for row in published[0] for h in row if h.islower()})
    models = dict(_model_titles([row.lead for row in rows], differing))
    edits, notes = [], builder.meanings
    if builder.edits:
        edits = [*builder.edits.values(), FEW_EDITS]
        notes += [f"{EDITS} They are the worst case over all attacks.", RANKED_BY_EDITS]
    for row, rank, unranked in _ranked(rows, by_rank=True):
        lead, mark, cells = row.lead, "", builder.figures(row)
        if latest and any(record.id == latest.id for record in row.records):
            mark = ">"
            notes.append(f"> marks the row of the latest run, {latest.id}.")
        cells |= {"Rank": Shown(f"{mark}{rank or '?'}", rank), "Model": Shown(models[lead.id])}
        for header, ids in columns.items():
            cells[header] = _attack_cell(row, ids, says_open=len(columns) > 1)
        raised = spelt(lead.model.versions | lead.versions)
        said = [
            unfit_note(unranked),
            builder.other_settings(lead),
            raised and f"Versions: {raised}.",
        ]
        builder.add(lead, row.records, cells, *said, *warnings_of(row.records))
    suites = {str(r.attack.settings.get("version")) for r in shown if r.attack and is_standard(r)}
    last = [SUITES.format(" and ".join(sorted(suites)))] if len(suites) > 1 else []
    last += [OWN_THREAT] if any(header.endswith("~") for header in columns) else []
    headers = ["Rank", "Model", "Defense", "Clean", *edits, *columns, "Worst", "Certified"]
    headers += [*builder.beside, "N", "Train", "Seeds"]
    return builder.table(title, headers, notes, published, last)


def _model_titles(leads: Sequence[Record], differing: Sequence[str]) -> Iterator[tuple[str, str]]:
    """By id: its name, with what tells it from rows of the same model and defense."""
    for twins in grouped(leads, lambda lead: (model_title(lead), defense_title(lead, differing))):
        settings = [name for name in varying(twins) if name in differing]
        is_reordered = len({tuple(lead.dataset.labels) for lead in twins}) > 1
        for lead in twins:
            labels = {"labels": ",".join(lead.dataset.labels)} if is_reordered else {}
            yield lead.id, f"{model_title(lead)} {spelt(picked(lead, settings) | labels)}".strip()


def _attack_columns(records: Sequence[Record], published: set[str]) -> dict[str, set[str]]:
    """The ids of each attack's records: in the papers' order, and the standard one last."""
    order = list(published_figures().measure.unique())
    places = {name: (False, False, order.index(name), name) for name in published}
    columns: dict[str, set[str]] = {name: set() for name in published}
    for own in grouped(records, lambda record: record.attack and record.attack.name):
        swept = varying(own)
        for record in own:
            if attack := record.attack:
                # At its defaults it shares the column of a paper's figures, so those go unsaid.
                said = (
                    {*swept} & {*changed_settings(record.spec)}
                    if attack.name in published
                    else swept
                )
                settings = {
                    n: v for n, v in attack.settings.items() if f"{attack.name}.{n}" in said
                }
                header = f"{attack.name} {spelt(settings)}".strip() + (
                    "~" if attack.own_threat else ""
                )
                usual = order.index(attack.name) if attack.name in order else len(order)
                places[header] = (attack.own_threat, attack.standard, usual, header)
                columns.setdefault(header, set()).add(record.id)
    return {header: columns[header] for header in sorted(columns, key=places.__getitem__)}


def _attack_cell(row: Standing, ids: set[str], says_open: bool) -> Shown:
    """Beside other attacks, the column of open examples is not its own."""
    first = next((record.id for record in row.records if record.id in ids), None)
    cell = figure_cell(row, row.under(lambda record: record.id in ids), first)
    return with_open(cell, row.under(lambda r: r.id in ids, "open")) if says_open else cell
