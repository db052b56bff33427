"""Every picture that a board allows, and the few that its site shows."""

from collections.abc import Sequence

from bench.core.digests import digest
from bench.core.errors import unknown_name
from bench.reports.plots.accuracy import Looks, swaps_plots, trade_off_plots
from bench.reports.plots.picture import Picture, style
from bench.reports.plots.sweeps import bias_plots, heat_maps
from bench.reports.table import Table
from bench.results.names import grouped, is_standard
from bench.results.record import Record

#: Each kind, and the records that it needs.
KINDS = {
    "trade-off": "Clean against robust accuracy needs a record with an attack.",
    "swaps": "Accuracy against swaps needs a record with an attack.",
    "heatmap": "A heat map needs two swept settings, as from "
    "`--set advdat.lambda_rand=0.1,0.4 --set advdat.lambda_enc=0.1,1`.",
    "bias": "The bias picture needs a probed defense, as from "
    "`--defense advdat --attack hypothesis-only`.",
}
#: The site draws so many tables at most, and after the first only those with several rows.
MOST_TABLES, FEWEST_ROWS = 4, 4


def pictures(
    records: Sequence[Record], kind: str | None = None, **axes: str | None
) -> list[Picture]:
    """`axes` are a heat map's `metric`, `x` and `y`."""
    if kind not in (None, *KINDS):
        raise unknown_name("picture", str(kind), KINDS)
    looks = Looks(records)
    drawn = {"heatmap": heat_maps(records, **axes), "bias": bias_plots(records)}
    drawn |= {
        "trade-off": trade_off_plots(records, looks),
        "swaps": swaps_plots(records, looks),
    }
    with style():
        found = [one for name in KINDS if kind in (None, name) for one in drawn[name]]
    return _named_apart(found)


def site_pictures(tables: Sequence[Table]) -> dict[str, list[Picture]]:
    """By kind. Lines are too many to read unless each defense has only its best row."""
    tables = [*tables[:1], *(t for t in tables[1:] if len(t.rows) >= FEWEST_ROWS)][:MOST_TABLES]
    looks = Looks([record for table in tables for record in table.records])
    costs, swaps = list[Picture](), list[Picture]()
    with style():
        for table in tables:
            best = (own[0] for own in grouped(table.row_records, lambda row: row[0].defense.name))
            costs += trade_off_plots(table.records, looks)
            swaps += swaps_plots([r for row in best for r in row if is_standard(r)], looks)
    return {"trade-off": _named_apart(costs), "swaps": _named_apart(swaps)}


def _named_apart(found: list[Picture]) -> list[Picture]:
    names = [picture.name for picture in found]
    for picture in (picture for picture in found if names.count(picture.name) > 1):
        picture.name += f"-{digest(picture.caption)[:6]}"
    return found
