"""Every picture that a board allows."""

from collections.abc import Sequence

from bench.core.digests import digest
from bench.core.errors import unknown_name
from bench.reports.plots.accuracy import swaps_plots, trade_off_plots
from bench.reports.plots.picture import Picture, style
from bench.reports.plots.sweeps import bias_plots, heat_maps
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


def pictures(
    records: Sequence[Record], kind: str | None = None, **axes: str | None
) -> list[Picture]:
    """`axes` are a heat map's `metric`, `x` and `y`."""
    if kind not in (None, *KINDS):
        raise unknown_name("picture", str(kind), KINDS)
    drawn = {"heatmap": heat_maps(records, **axes), "bias": bias_plots(records)}
    drawn |= {"trade-off": trade_off_plots(records), "swaps": swaps_plots(records)}
    with style():
        found = [one for name in KINDS if kind in (None, name) for one in drawn[name]]
    names = [picture.name for picture in found]
    for picture in (picture for picture in found if names.count(picture.name) > 1):
        picture.name += f"-{digest(picture.caption)[:6]}"
    return found
