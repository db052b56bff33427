from pathlib import Path
from typing import Annotated

import typer

from bench.cli.options import (
    AttackFilter,
    BoardOption,
    DatasetFilter,
    DefenseFilter,
    JsonOption,
    ModelFilter,
    flag,
)
from bench.cli.output import print_json
from bench.core.errors import InputError
from bench.core.files import require_writable, users_path


def command(
    kind: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="trade-off, swaps, heatmap or bias.")
    ] = None,
    out: Annotated[Path, flag("--out", "DIR", "Default: ./plots.")] = Path("plots"),
    metric: Annotated[
        str | None, flag("--metric", "NAME", "Of a heat map. Default: validation_accuracy.")
    ] = None,
    x: Annotated[str | None, flag("--x", "SETTING", "Across a heat map.")] = None,
    y: Annotated[str | None, flag("--y", "SETTING", "Up a heat map.")] = None,
    dataset: DatasetFilter = None,
    model: ModelFilter = None,
    defense: DefenseFilter = None,
    attack: AttackFilter = None,
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the board's records, as PNG and SVG: every kind, or one. Prints the files' paths."""
    from bench.records.board import Board
    from bench.reports.plots.gallery import KINDS, pictures
    from bench.reports.plots.picture import save
    from bench.reports.selection import selected

    kind, out = kind and kind.lower(), users_path(out)
    if metric or x or y:
        if kind not in (None, "heatmap"):
            raise InputError("--metric, --x and --y are for heat maps: `bench plot heatmap`.")
        kind = "heatmap"
    if x and y and x.lower() == y.lower():
        raise InputError("--x and --y name the same setting. Give two different ones.")
    require_writable(out, "folder", "Name another with --out.")
    store = Board(board)
    filters = {"dataset": dataset, "model": model, "defense": defense, "attack": attack}
    drawn = pictures(selected(store.whole_records(), filters), kind, metric=metric, x=x, y=y)
    if not drawn:
        needs = KINDS[kind] if kind else " ".join(KINDS.values())
        raise InputError(f"There is nothing to draw in {store.read_folder}. {needs}")
    paths = [str(path) for picture in drawn for path in save(picture, out)]
    if as_json:
        print_json(paths)
    else:
        print(*paths, sep="\n")
