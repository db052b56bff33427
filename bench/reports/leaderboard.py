"""The ranked views, with a table for each data set and threat model."""

from collections.abc import Iterator, Sequence
from math import inf

from bench.core.storage.shipped import shipped_weights
from bench.reports import entries
from bench.reports.builder import Builder
from bench.reports.doubts import OPEN, unfit_note, warnings_of
from bench.reports.groups import comparable_groups
from bench.reports.published import published_figures
from bench.reports.rows import EDITS, record_tables
from bench.reports.standings import Run, Standing, ranks, standings, value_of, why_unranked
from bench.reports.table import LOWER, Shown, Table
from bench.results import names
from bench.results.names import grouped, is_probe, is_standard, picked, spelt, varying
from bench.results.record import Record
from bench.spec.defaults import changed_settings

FEW_EDITS = "Few edits"
FEWER = "†"
ELSEWHERE = ": models trained elsewhere"
ENTRIES_LEGEND = (
    "Accuracy in percent of N test examples; over several seeds, the mean and its standard "
    "deviation. Clean: with no attack. Robust: under the standard attack, auto. Certified: proven "
    "against the threat in the table's title, and no other. "
    "Rank: one more than the number of rows that are more robust, by "
    "a paired test at 5%; ? is no rank. Train: rows x epochs, with + if the last epoch was the "
    "best."
)
LEGEND = (
    "Accuracy in percent of N examples; over several seeds, the mean and its standard deviation. "
    "Rank: one more than the number of models that are better under the standard attack, beyond "
    "chance over the examples and over the seeds (at 5%). A row marked ? has no rank: it has not "
    "met that attack, or a note says why. Worst: held against every attack run on the model. "
    "Certified: proven against the threat in the table's title, and no other. "
    "The truth lies between them. Train: rows x epochs, with + if the "
    "last epoch was the best. -: not run."
)
FEWER_NOTE = (
    f"{FEWER} A transformer, on {entries.TRANSFORMER_EXAMPLES} examples. With so few, a gap "
    "must be wide to count, so its rank can be better than that of a row above it."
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


def entry_tables(records: Sequence[Record], ranked: bool = True) -> list[Table]:
    """The usual threat first, and the fullest. Other attacks on an entry's weights add a note."""
    tables = []
    for title, group in comparable_groups(entries.about_entries(records)):
        rows = standings((record for record in group if not is_probe(record)), entries.is_entry)
        if own := [row for row in rows if not entries.is_from_elsewhere(row.lead)]:
            tables.append(_brief(title, own, ranked))
        if others := [row for row in rows if row not in own]:
            tables.append(_brief(title + ELSEWHERE, others, ranked, entries.MAY_HAVE_SEEN))
    return sorted(
        tables, key=lambda table: (not table.records[0].threat.is_usual, -len(table.rows))
    )


def overview_tables(records: Sequence[Record], ranked: bool = True) -> list[Table]:
    """The same columns, for a board that has no entries."""
    groups = comparable_groups(record for record in records if not is_probe(record))
    return [_brief(title, standings(group), ranked) for title, group in groups]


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


def _ranked(
    builder: Builder, rows: Sequence[Standing], is_tested: bool = True, by_rank: bool = False
) -> Iterator[tuple[Standing, dict[str, Shown], str]]:
    """In order, each with its rank and figures, and any note on why it has no rank."""
    rank = dict(zip(rows, ranks(rows) if is_tested else [None] * len(rows), strict=True))
    unranked = {row: why_unranked(row, rows) for row in rows}

    def place(row: Standing) -> tuple[object, ...]:
        """Open examples and false alarms count against it."""
        alarms = value_of(row.false_alarms)
        each = ((row.standard, 0), (row.worst_case, value_of(row.open)), (row.clean, 0))
        losses = [alarms + less - figure.value if figure else inf for figure, less in each]
        return bool(unranked[row]), (rank[row] or inf) if by_rank else 0, losses, row.lead.id

    for row in sorted(rows, key=place):
        each = {"Clean": row.clean, "Worst": row.worst_case, "Certified": row.certified}
        each |= {header: row.within(edits) for edits, header in builder.edits.items()}
        cells = {header: row.cell(figure) for header, figure in each.items()} | row.beside()
        if builder.edits:
            cells[FEW_EDITS] = row.cell(row.under_standard(Run.held), row.under_standard(Run.open))
        text = "?" if unranked[row] or not row.standard else str(rank[row] or "")
        yield row, cells | {"Rank": Shown(text, rank[row])}, unfit_note(unranked[row])


def _headers(builder: Builder, *attacked: str) -> list[str]:
    edits = [*builder.edits.values(), FEW_EDITS] if builder.edits else []
    return ["Rank", "Model", "Defense", "Clean", *edits, *attacked, "Certified", *builder.beside]


def _brief(title: str, rows: Sequence[Standing], ranked: bool, *caveats: str) -> Table:
    """Unless it is `ranked`, it makes no paired test, and only marks the rows that have no rank."""
    builder, notes = Builder([record for row in rows for record in row.records]), [*caveats]
    for row, cells, unranked in _ranked(builder, rows, ranked):
        lead, robust = row.lead, row.under(is_standard) or row.worst_case
        said, is_entry = [unranked, *warnings_of(row.records)], entries.is_entry(lead)
        cells["Robust"] = row.cell(robust)
        cells[OPEN] = row.cell(row.under(is_standard, "open") or row.open)
        if value_of(row.worst_case) < value_of(robust):
            cells["Robust"] = cells["Robust"].followed_by(LOWER)
            said.append(f"{LOWER} Further attacks bring it down to {cells['Worst']}.")
        if is_entry and lead.examples < entries.EXAMPLES:
            cells["N"] = Shown(f"{lead.examples}{FEWER}", lead.examples)
            notes.append(FEWER_NOTE)
        if is_entry and (changed := spelt(picked(lead, entries.unusual_settings(lead)))):
            said.append(f"Its model's settings are not the defaults: {changed}.")
        if shipped_weights(lead.model.checkpoint):
            said.append("Its weights ship with bench. Attack it with --model bench:ID.")
        builder.add(lead, row.records, cells, *said)
    notes += [RANKED_BY_EDITS, *builder.meanings] if builder.edits else builder.meanings
    return builder.table(title, [*_headers(builder, "Robust"), "N", "Seeds", "Train"], *notes)


def _full(title: str, rows: Sequence[Standing], papers: bool, latest: Record | None) -> Table:
    shown = [record for row in rows for record in row.records]
    attacks = {record.attack.name for record in shown if record.attack}
    differing = [name for name in varying(shown) if name.rpartition(".")[0] not in attacks]
    builder = Builder(shown, differing, papers)
    columns = _attack_columns(shown, {h for row in builder.published for h in row if h.islower()})
    models, notes = dict(_model_titles([row.lead for row in rows], differing)), builder.meanings
    if builder.edits:
        notes += [f"{EDITS} They are the worst case over all attacks.", RANKED_BY_EDITS]
    for row, cells, unranked in _ranked(builder, rows, by_rank=True):
        lead = row.lead
        cells["Model"] = Shown(models[lead.id])
        if latest and any(record.id == latest.id for record in row.records):
            cells["Rank"] = Shown(f">{cells['Rank']}", cells["Rank"].value)
            notes.append(f"> marks the row of the latest run, {latest.id}.")
        cells |= {h: _attack_cell(row, ids, len(columns) > 1) for h, ids in columns.items()}
        raised = spelt(lead.model.versions | lead.versions)
        said = unranked, builder.other_settings(lead), raised and f"Versions: {raised}."
        builder.add(lead, row.records, cells, *said, *warnings_of(row.records))
    headers = [*_headers(builder, *columns, "Worst"), "N", "Train", "Seeds"]
    table = builder.table(title, headers, *notes)
    suites = {str(r.attack.settings.get("version")) for r in shown if r.attack and is_standard(r)}
    table.notes += [SUITES.format(" and ".join(sorted(suites)))] if len(suites) > 1 else []
    table.notes += [OWN_THREAT] if any(header.endswith("~") for header in columns) else []
    return table


def _model_titles(leads: Sequence[Record], differing: Sequence[str]) -> Iterator[tuple[str, str]]:
    """By id: its name, with what tells it from rows of the same model and defense."""
    for twins in grouped(
        leads, lambda r: (names.model_title(r), names.defense_title(r, differing))
    ):
        settings = [name for name in varying(twins) if name in differing]
        is_reordered = len({tuple(lead.dataset.labels) for lead in twins}) > 1
        for lead in twins:
            labels = {"labels": ",".join(lead.dataset.labels)} if is_reordered else {}
            apart = spelt(picked(lead, settings) | labels)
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
