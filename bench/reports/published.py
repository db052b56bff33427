"""The papers' own figures, to stand beside ours."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import pandas as pd

from bench.reports.table import Shown
from bench.results.record import Record

PAPERS = {"zhou2020": "Zhou et al. (2020)", "belinkov2019": "Belinkov et al. (2019)"}
NOTE = (
    "published: as printed in {paper}, with other vectors, training and samples{more}. "
    "They are not measured here, and not ranked."
)
_HEADERS = {"clean": "Clean", "validation": "Val", "test": "Test", "hard": "Hard"}


def published_rows(
    records: Sequence[Record], probe: bool
) -> tuple[list[dict[str, str]], list[str]]:
    """The rows of a paper's main table for these comparable records' models, and their note."""
    data, threat, paper = (
        records[0].dataset,
        records[0].threat,
        "belinkov2019" if probe else "zhou2020",
    )
    is_limited = threat.max_swaps or threat.max_queries or threat.protected or not threat.is_usual
    is_alike = probe or (threat.synonyms == "counter-fitted" and not is_limited)
    if (data.source, data.split) != ("plugin", "test") or not is_alike:
        return [], []
    lines, rows = published_figures(), []
    lines = lines[(lines.paper == paper) & (lines.dataset == data.name) & (lines.variant == "")]
    for (model, defense), own in lines.groupby(["model", "defense"], sort=False):
        if any((model, defense) == (r.model.name, r.defense.name) for r in records):
            each = zip(own.measure.replace(_HEADERS), own.accuracy, strict=True)
            cells = {header: Shown(f"{value:.1f}", value / 100) for header, value in each}
            rows.append({"Model": str(model), "Defense": str(defense), "Id": "published", **cells})
    more = "" if probe else ", and with any flipped draw of a randomised model counted"
    return rows, [NOTE.format(paper=PAPERS[paper], more=more)] if rows else []


@cache
def published_figures() -> pd.DataFrame:
    """A row for each figure of the papers' tables, in percent."""
    with files("bench.reports").joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, keep_default_na=False)
