"""The papers' own figures, to stand beside ours."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

import pandas as pd

from bench.reports.table import Shown
from bench.results.names import is_probe
from bench.results.record import Record

_HEADERS = {"clean": "Clean", "validation": "Val", "test": "Test", "hard": "Hard"}


def published_rows(records: Sequence[Record]) -> Iterator[dict[str, str]]:
    """The rows of a paper's main table for these comparable records' models."""
    data, threat, probe = records[0].dataset, records[0].threat, is_probe(records[0])
    is_limited = threat.max_swaps or threat.max_queries or threat.protected or not threat.is_usual
    is_alike = probe or (threat.synonyms == "counter-fitted" and not is_limited)
    if (data.source, data.split) != ("plugin", "test") or not is_alike:
        return
    lines, paper = published_figures(), "belinkov2019" if probe else "zhou2020"
    lines = lines[(lines.paper == paper) & (lines.dataset == data.name) & (lines.variant == "")]
    for (model, defense), own in lines.groupby(["model", "defense"], sort=False):
        if any((model, defense) == (r.model.name, r.defense.name) for r in records):
            each = zip(own.measure, own.accuracy, strict=True)
            cells = {_HEADERS.get(h, h): Shown(f"{value:.1f}", value / 100) for h, value in each}
            yield {"Model": str(model), "Defense": str(defense), "Id": "published", **cells}


def published_note(record: Record) -> str:
    paper, more = "Zhou et al. (2020)", ", and with any flipped draw of a randomised model counted"
    if is_probe(record):
        paper, more = "Belinkov et al. (2019)", ""
    return (
        f"published: as printed in {paper}, with other vectors, training and samples{more}. "
        "They are not measured here, and not ranked."
    )


@cache
def published_figures() -> pd.DataFrame:
    """A row for each figure of the papers' tables, in percent."""
    with files("bench.reports").joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, keep_default_na=False)
