"""The one table builder. A view gives it rows, and says which of their cells to show."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from bench.reports.doubts import (
    FALSE_ALARMS,
    MEANINGS,
    NOT_MEASURED,
    OPEN,
    doubts_on,
    headers_beside,
)
from bench.reports.standings import Figure, Run, Standing
from bench.reports.table import Results, Shown, as_cells, percent
from bench.results.metrics import edits_shown
from bench.results.names import defense_title, model_title, of_plugins, picked, seeds, spelt
from bench.results.record import Estimate, Record

FEW_EDITS = "Few edits"
CHOSEN = "* The best of its sweep on clean validation accuracy, and so not always the most robust."


class Builder:
    """`differing` are the settings that tell rows apart, and `chosen` the best cells of sweeps."""

    def __init__(
        self, records: Sequence[Record], differing: Sequence[str] = (), chosen: Collection[str] = ()
    ) -> None:
        self.records, self.differing, self.chosen = records, differing, chosen
        budgets = sorted({edits for record in records for edits in edits_shown(record)})
        #: The columns that these records call for.
        self.edits = {n: "1 edit" if n == 1 else f"{n} edits" for n in budgets}
        self.beside = headers_beside(records)
        self.meanings = [f"{header}: {MEANINGS[header]}" for header in self.beside]
        self._rows: list[dict[str, str]] = []
        self._notes: list[dict[str, None]] = []

    def add(
        self, lead: Record, records: Sequence[Record], cells: Mapping[str, str], *notes: str
    ) -> None:
        """A row: the cells that say what its records are, and these."""
        mark = "*" if any(record.spec.cell_key in self.chosen for record in records) else ""
        names = {
            "Model": model_title(lead),
            "Defense": defense_title(lead, self.differing, mark),
            "Attack": lead.attack.name if lead.attack else "-",
            "N": Shown(str(lead.examples), lead.examples),
            "Train": training_cell(records),
            "Seed": seeds(lead),
            "Seeds": str(len({record.seed for record in records})),
            "Id": Shown(lead.id, record=lead.id),
        }
        self._rows.append(names | dict(cells))
        self._notes.append(dict.fromkeys(filter(None, notes)))

    def other_settings(self, record: Record) -> str:
        """Those that differ, and that its defense's cell does not show."""
        shown = of_plugins(self.differing, record.defense.name)
        return spelt(picked(record, [name for name in self.differing if name not in shown]))

    def figures(self, row: Standing) -> dict[str, Shown]:
        each = {"Clean": row.clean, "Worst": row.worst_case, "Certified": row.certified}
        each |= {header: row.within(edits) for edits, header in self.edits.items()}
        cells = {header: figure_cell(row, one) for header, one in each.items()} | cells_beside(row)
        if self.edits:
            mean = figure_cell(row, row.under_standard(Run.held))
            cells[FEW_EDITS] = with_open(mean, row.under_standard(Run.open_part))
        return cells

    def table(
        self,
        title: str,
        headers: Sequence[str],
        notes: Sequence[str],
        published: tuple[Sequence[dict[str, str]], Sequence[str]] = ((), ()),
        last_notes: Sequence[str] = (),
    ) -> Results:
        """Each of the rows' notes is given once, with a number unless it is for all of them."""
        times = Counter(note for own in self._notes for note in own)
        common = [note for note in times if times[note] == len(self._rows)]
        numbers = {note: n for n, note in enumerate((n for n in times if n not in common), 1)}
        for row, own in zip(self._rows, self._notes, strict=True):
            row["Notes"] = " ".join(str(n) for note, n in numbers.items() if note in own)
        headers = [*headers, "Notes", "Id"] if numbers else [*headers, "Id"]
        rows = [[row.get(h, "") for h in headers] for row in (*self._rows, *published[0])]
        said = [*dict.fromkeys(notes), *common, *(f"[{n}] {note}" for note, n in numbers.items())]
        said += [CHOSEN] if self.chosen else []
        said += [*published[1], *last_notes]
        return Results(title, as_cells(headers, rows), said, self.records[0])


def figure_cell(row: Standing, figure: Figure | None, record: str | None = None) -> Shown:
    if figure is None:
        return Shown("-")
    cell = percent(figure.estimate, interval=False)
    text = cell if figure.spread is None else f"{cell} ± {100 * figure.spread:.1f}"
    if len(figure.by_seed) < len(row.seeds):
        text += f" ({len(figure.by_seed)} of {len(row.seeds)} seeds)"
    return Shown(text, cell.value, cell.interval, record)


def with_open(cell: Shown, cut_off: Figure | None) -> Shown:
    if not (cut_off and cut_off.value):
        return cell
    text = f"{cell} ({percent(cut_off.estimate, interval=False)} open)"
    return Shown(text, cell.value, cell.interval, cell.record)


def cells_beside(row: Standing) -> dict[str, Shown]:
    alarms = figure_cell(row, row.false_alarms) if row.false_alarms else Shown(NOT_MEASURED)
    return {OPEN: figure_cell(row, row.open), FALSE_ALARMS: alarms}


def cell_beside(header: str, figure: Estimate | None, interval: bool = False) -> Shown:
    if figure is None and header == FALSE_ALARMS:
        return Shown(NOT_MEASURED)
    return percent(figure, interval and header == FALSE_ALARMS)


def training_cell(records: Sequence[Record]) -> Shown:
    each = [record.model.training for record in records if record.model.training]
    if not each:
        return Shown("-")
    unfinished = any(facts.best_epoch == len(facts.validation_scores) for facts in each)
    text = f"{each[0].rows:,} x {each[0].settings.get('epochs')}{'+' if unfinished else ''}"
    return Shown(text, each[0].rows)


def warnings_of(records: Sequence[Record]) -> Iterator[str]:
    """One that is not on all of a row's attacks names those that it is on."""

    def attacks(those: Iterable[Record]) -> list[str]:
        return list(dict.fromkeys(record.attack.name for record in those if record.attack))

    each = [(record, doubts_on(record)) for record in records]
    for text in dict.fromkeys(text for _, doubts in each for text in doubts):
        own = attacks(record for record, doubts in each if text in doubts)
        yield f"({', '.join(own)}) {text}" if 0 < len(own) < len(attacks(records)) else text
