from itertools import product
from pathlib import Path

import typer

from bench.cli.options import BOARD, JSON, flag, only
from bench.cli.output import print_json
from bench.core.errors import InputError
from bench.core.files import require_writable, users_path, write_atomically


def command(
    kind: str | None = typer.Argument(None, help="trade-off, swaps, heatmap or bias."),
    out: Path = flag("DIR", "Default: ./plots.", Path("plots")),
    metric: str | None = flag("NAME", "Of a heat map. Default: validation_accuracy."),
    x: str | None = flag("SETTING", "Across a heat map."),
    y: str | None = flag("SETTING", "Up a heat map."),
    dataset: str | None = only("data sets"),
    model: str | None = only("models"),
    defense: str | None = only("defenses"),
    attack: str | None = only("attacks"),
    board: list[Path] | None = BOARD,
    as_json: bool = JSON,
) -> None:
    """Draw the board's records, as PNG and SVG: every kind, or one. Prints the files' paths."""
    from bench.reports.groups import selected, with_marks
    from bench.reports.plots.gallery import KINDS, pictures
    from bench.results.board import Board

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
    drawn = pictures(with_marks(selected(store.records(), filters)), kind, metric=metric, x=x, y=y)
    if not drawn:
        needs = KINDS[kind] if kind else " ".join(KINDS.values())
        raise InputError(f"There is nothing to draw in {store}. {needs}")
    paths = []
    for picture, suffix in product(drawn, ("png", "svg")):
        write_atomically(path := out / f"{picture.name}.{suffix}", picture.rendered(suffix))
        paths.append(str(path))
    if as_json:
        print_json(paths)
    else:
        print(*paths, sep="\n")
