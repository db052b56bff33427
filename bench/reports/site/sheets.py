"""A table as the site shows it: rows that open pages, and names that are explained."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.reports import columns
from bench.reports.certificates import ABSTAINS, BY_VOTE, MEDIAN, MEDIAN_BY_VOTE
from bench.reports.entries import may_have_seen
from bench.reports.filters import TRAINED_ON
from bench.reports.site.glossary import terms_of
from bench.reports.table import Table
from bench.results.names import grouped
from bench.results.record import Record

#: Together they are a row's name.
NAMING = ("Model", "Defense")
#: Of the columns that a printed legend need not explain.
MEANINGS = {
    "N": "the number of examples that were attacked.",
    "Seeds": "how many runs the row has. Of several, it gives the mean ± the standard deviation.",
}

DASHES = {
    **dict.fromkeys(
        ("Certified", MEDIAN),
        "no proof was tried, or none applies, as to a model that draws at random",
    ),
    **dict.fromkeys((BY_VOTE, MEDIAN_BY_VOTE, ABSTAINS), "it has no certificate by vote"),
    "Train": "bench did not train it",
    TRAINED_ON: "its records name no edits that its defense trained on",
}


def _dash(header: str) -> str:
    return DASHES.get(header, "not measured, or not for this model")


class Row(NamedTuple):
    cells: dict[str, str]
    #: Of every seed. A paper's row has none, and so no page.
    records: Sequence[Record]
    notes: Sequence[str]
    page: str

    @property
    def name(self) -> str:
        model, defense = (self.cells[header] for header in NAMING)
        return f"{model} with {defense.replace(' train-synonyms=', ' trained on ')}"

    @property
    def summary(self) -> str:
        """What its model and its defense are."""
        terms = terms_of(self.records[:1], "model", "defense")
        return " ".join(f"{term.name}: {term.summary.replace('`', '')}" for term in terms)

    @property
    def may_have_seen(self) -> bool:
        return any(map(may_have_seen, self.records))

    @property
    def is_ours(self) -> bool:
        return any(term.is_ours for term in terms_of(self.records[:1], "defense"))


class Sheet:
    """`view` is the page that it is on. If it is `of_records`, each row is one record."""

    def __init__(self, table: Table, view: str, of_records: bool = False) -> None:
        self.table, self.view, self.of_records = table, view, of_records
        #: Of its downloads, without their suffixes.
        self.file = f"tables/{view}-{table.label}"
        folder = "records/" if of_records else f"rows/{view}-"
        self.rows = [
            Row(cells, records, notes, f"{folder}{records[0].id}.html" if records else "")
            for cells, records, notes in zip(
                table.by_header(), table.row_records, table.row_notes, strict=True
            )
        ]
        # A row's page has the ids, of which its own cell would give only the first.
        left_out = ("Defense",) if of_records else ("Defense", "Id")
        self.headers = [header for header in table.headers if header not in left_out]
        #: The columns that say something of a row, and do not name it.
        self.figures = [h for h in table.headers if h not in (*NAMING, "Rank", "Notes", "Id")]

    def meaning(self, header: str) -> str:
        if self.of_records and header == "Robust":
            return "Under this record's attack. A better attack could lower it."
        said = MEANINGS.get(header) or columns.meaning(header)
        return said[:1].upper() + said[1:]

    def dashes(self, rows: Sequence[Row]) -> list[str]:
        """What the dashes of these rows mean, with one sentence for columns of one kind."""
        having = (h for h in self.figures if any(row.cells[h] == "-" for row in rows))
        kinds = dict.fromkeys(header.partition(" at ")[0] for header in having)
        return [f"Under {', '.join(own)}: {_dash(own[0])}." for own in grouped(kinds, _dash)]

    def facets(self, row: Row) -> dict[str, list[str]]:
        """The values by which a reader's filters find the row."""
        own, around = row.records, row.records or self.table.records
        return {
            "data": sorted({record.dataset.name for record in around}),
            "threat": sorted({record.threat.name for record in around}),
            "model": [own[0].model.name if own else row.cells.get("Model", "")],
            "defense": [own[0].defense.name if own else row.cells.get("Defense", "")],
        }
