"""The papers' own figures, to stand beside ours."""

import csv
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from bench.records.record import Record
from bench.reports.groups import grouped
from bench.reports.table import Shown

PAPERS = {"zhou2020": "Zhou et al. (2020)", "belinkov2019": "Belinkov et al. (2019)"}
NOTE = (
    "published: as printed in {paper}, with other vectors, training and samples{more}. "
    "They are not measured here, and not ranked."
)
_HEADERS = {"clean": "Clean", "validation": "Val", "test": "Test", "hard": "Hard"}


def published_rows(records: Sequence[Record], probe: bool) -> tuple[list[dict[str, str]], str]:
    """The rows of a paper's main table for these comparable records' models, and their note."""
    like, ours = records[0], {(record.model.name, record.defense.name) for record in records}
    threat, paper = like.threat, "belinkov2019" if probe else "zhou2020"
    is_limited = threat.max_swaps or threat.max_queries or threat.protected or not threat.is_usual
    is_alike = probe or (threat.synonyms == "counter-fitted" and not is_limited)
    if (like.dataset.source, like.dataset.split) != ("plugin", "test") or not is_alike:
        return [], ""
    same = (paper, like.dataset.name, "")
    lines = [f for f in published_figures() if (f["paper"], f["dataset"], f["variant"]) == same]
    lines = [line for line in lines if (line["model"], line["defense"]) in ours]
    rows = []
    for cells in grouped(lines, lambda line: (line["model"], line["defense"])):
        row = {"Model": cells[0]["model"], "Defense": cells[0]["defense"], "Id": "published"}
        for cell in cells:
            figure = Shown(f"{float(cell['accuracy']):.1f}", float(cell["accuracy"]) / 100)
            row[_HEADERS.get(cell["measure"], cell["measure"])] = figure
        rows.append(row)
    more = "" if probe else ", and with any flipped draw of a randomised model counted"
    return rows, NOTE.format(paper=PAPERS[paper], more=more) if rows else ""


@cache
def published_figures() -> list[dict[str, str]]:
    """A line for each figure of the papers' tables, in percent."""
    text = files("bench.reports").joinpath("published.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
