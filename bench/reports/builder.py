"""The one table builder. A view gives it rows, and says which of their cells to show."""

from collections import Counter
from collections.abc import Mapping, Sequence

from bench.reports.doubts import MEANINGS, headers_beside
from bench.reports.groups import chosen_cells
from bench.reports.published import published_note, published_rows
from bench.reports.table import Shown, Table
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
        budgets = sorted({edits for record in records for edits in edits_shown(record)})
        #: The columns that these records call for.
        self.edits = {n: "1 edit" if n == 1 else f"{n} edits" for n in budgets}
        self.beside = headers_beside(records)
        self.meanings = [f"{header}: {MEANINGS[header]}" for header in self.beside]
        self._rows: list[tuple[dict[str, str], dict[str, None]]] = []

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
        self._rows.append((names | dict(cells), dict.fromkeys(filter(None, notes))))

    def other_settings(self, record: Record) -> str:
        """Those that differ, and that its defense's cell does not show."""
        shown = of_plugins(self.differing, record.defense.name)
        return spelt(picked(record, [name for name in self.differing if name not in shown]))

    def table(self, title: str, headers: Sequence[str], *notes: str) -> Table:
        """Each of the rows' notes is given once, with a number unless it is for all of them."""
        times = Counter(note for _, own in self._rows for note in own)
        common = [note for note in times if times[note] == len(self._rows)]
        numbers = {note: n for n, note in enumerate((n for n in times if n not in common), 1)}
        rows = [
            cells | {"Notes": " ".join(str(n) for note, n in numbers.items() if note in own)}
            for cells, own in self._rows
        ]
        said = [*dict.fromkeys(notes), *common, *(f"[{n}] {note}" for note, n in numbers.items())]
        said += [CHOSEN] if self.chosen else []
        said += [published_note(self.records[0])] if self.published else []
        headers = [*headers, "Notes", "Id"] if numbers else [*headers, "Id"]
        cells = [[row.get(header, "") for header in headers] for row in rows + self.published]
        table = Table(title, headers, cells, said)
        table.records = self.records
        return table


def training_cell(records: Sequence[Record]) -> Shown:
    each = [record.model.training for record in records if record.model.training]
    if not each:
        return Shown("-")
    unfinished = any(facts.best_epoch == len(facts.validation_scores) for facts in each)
    text = f"{each[0].rows:,} x {each[0].settings.get('epochs')}{'+' if unfinished else ''}"
    return Shown(text, each[0].rows)
