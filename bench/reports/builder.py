"""The one table builder. A view gives it rows, and says which of their cells to show."""

from collections.abc import Mapping, Sequence

from bench.reports import certificates, columns
from bench.reports.doubts import headers_beside
from bench.reports.entries import MAY_HAVE_SEEN, may_have_seen
from bench.reports.groups import chosen_cells
from bench.reports.published import published_note, published_rows
from bench.reports.standings import has_proofs, is_judged_by_proofs
from bench.reports.table import Shown, Table, numbered
from bench.results.metrics import edits_shown
from bench.results.names import defense_title, model_title, of_plugins, picked, seeds, spelt
from bench.results.record import Record

CHOSEN = "* The best of its sweep on clean validation accuracy, and so not always the most robust."


class Builder:
    """Given the settings `differing` between its rows, it also marks the best of each sweep."""

    def __init__(
        self, records: Sequence[Record], differing: Sequence[str] = (), papers: bool = False
    ) -> None:
        self.records, self.differing = records, differing
        self.chosen = chosen_cells(records) if differing else set()
        self.published = list(published_rows(records)) if papers else []
        # Where a proof is exact for each number of edits, an attack's figures only repeat it.
        searched = (record for record in records if record.median_edits_proven is None)
        budgets = sorted({edits for record in searched for edits in edits_shown(record)})
        limit = records[0].threat.max_swaps
        if is_judged_by_proofs(records[0]):  # Within its limit, the accuracy is the robust one.
            budgets = [edits for edits in budgets if edits != limit]
        counted = {r.median_edits_proven is not None for r in records if has_proofs([r])}
        #: Whether the column for the limit says of every row what `Certified` would.
        self.repeats_certified = counted == {True} and limit in certificates.PROVEN_AT
        #: The columns that these records call for.
        self.edits = {n: columns.WITHIN[n] for n in budgets}
        self.certificates = certificates.headers_for(records)
        self.beside = headers_beside(records)
        self._rows: list[dict[str, str]] = []
        self._records: list[Sequence[Record]] = []
        self._notes: list[Sequence[str]] = []

    def add(
        self, lead: Record, records: Sequence[Record], cells: Mapping[str, str], *notes: str
    ) -> None:
        """A row: the cells that say what its records are, and these."""
        is_best = self.chosen and any(record.spec.cell_key in self.chosen for record in records)
        names = {
            "Model": model_title(lead),
            "Defense": defense_title(lead, self.differing, "*" if is_best else ""),
            "Attack": lead.attack.name if lead.attack else "-",
            "N": Shown(str(lead.examples), lead.examples),
            "Train": training_cell(records),
            "Seed": seeds(lead),
            "Seeds": str(len({record.seed for record in records})),
            "Id": Shown(lead.id, record=lead.id),
        }
        seen = MAY_HAVE_SEEN if may_have_seen(lead) else ""
        self._rows.append(names | certificates.cells_of(records) | dict(cells))
        self._records.append([lead, *(record for record in records if record is not lead)])
        said = (seen, *notes, *certificates.notes_on(records))
        self._notes.append(list(dict.fromkeys(filter(None, said))))

    def other_settings(self, record: Record) -> str:
        """Those that differ, and that its defense's cell does not show."""
        shown = of_plugins(self.differing, record.defense.name)
        return spelt(picked(record, [name for name in self.differing if name not in shown]))

    def table(self, title: str, headers: Sequence[str], *notes: str, legend: str) -> Table:
        marks, of_rows = numbered(self._notes)
        each = zip(self._rows, marks, strict=True)
        rows = [cells | {"Notes": " ".join(own)} for cells, own in each] + self.published
        general = [*dict.fromkeys(notes), *([CHOSEN] if self.chosen else [])]
        general += [published_note(self.records[0])] if self.published else []
        headers = [*headers, "Notes", "Id"] if any(marks) else [*headers, "Id"]
        cells = [[row.get(header, "") for header in headers] for row in rows]
        table = Table(title, headers, cells, general)
        table.records, table.legend = self.records, legend
        table.row_records[: len(marks)], table.row_notes[: len(marks)] = self._records, self._notes
        table.notes += of_rows
        return table


def training_cell(records: Sequence[Record], most_rows: int = 0) -> Shown:
    """`most_rows` are those of the row that it is compared with."""
    each = [record.model.training for record in records if record.model.training]
    if not each:
        return Shown("-")
    rows, epochs = each[0].rows, each[0].settings.get("epochs")
    share = f"{rows:,} of {most_rows:,}" if rows < most_rows else f"{rows:,}"
    unfinished = any(facts.best_epoch == len(facts.validation_scores) for facts in each)
    return Shown(f"{share} x {epochs}{'+' if unfinished else ''}", rows)
