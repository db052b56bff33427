import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

from bench.cli.options import BoardOption, JsonOption, flag, print_json
from bench.core.progress import notice


def command(
    dataset: Annotated[
        str | None, flag("--dataset", "NAME|FILE", "A data set, or a CSV file. Default: mr.")
    ] = None,
    model: Annotated[
        str | None, flag("--model", "NAME", "A model, or your own as py:FILE:NAME. Default: lstm.")
    ] = None,
    defense: Annotated[str | None, flag("--defense", "NAME", "Default: orig, no defense.")] = None,
    attack: Annotated[str | None, flag("--attack", "NAME", "Default: no attack.")] = None,
    examples: Annotated[
        int | None, flag("--examples", "N", "Size of the sample. Default: 200 on mr, else 1000.")
    ] = None,
    seed: Annotated[str | None, flag("--seed", "S", "Of training and attack. Default: 0.")] = None,
    split: Annotated[
        str | None, flag("--split", "NAME", "test, hard, or validation for choosing settings.")
    ] = None,
    synonyms: Annotated[
        str | None,
        flag("--synonyms", "NAME|FILE", "wordnet, counter-fitted or JSON. Default: by data set."),
    ] = None,
    vectors: Annotated[
        str | None,
        flag("--vectors", "NAME|FILE", "minilm, glove or a text file. Default: minilm."),
    ] = None,
    max_swaps: Annotated[
        str | None, flag("--max-swaps", "N|N%", "Limit the swaps in an example: 3, or 15%.")
    ] = None,
    max_queries: Annotated[
        int | None, flag("--max-queries", "N", "Limit the candidates scored for an example.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        flag(
            "--set", "SECTION.NAME=VALUE", "A setting from `bench list`; A,B sweeps it. Repeatable."
        ),
    ] = None,
    labels: Annotated[
        str | None, flag("--labels", "A,B", "The label of each output column of your model.")
    ] = None,
    name: Annotated[str | None, flag("--name", "NAME", "Your model's name on the board.")] = None,
    device: Annotated[
        str | None, flag("--device", "NAME", "auto, cpu, cuda[:N] or mps. Default: auto.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the cells, and what is cached of each.")
    ] = False,
    board: BoardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a model under a defense, attack it, and save the record.

    --dataset, --model, --defense, --attack, --seed and --set take comma lists, which are crossed.
    The first four take `all`. Cells that do not exist are left out, with the reason.
    """
    flags: dict[str, Any] = {
        "dataset": dataset,
        "model": model,
        "defense": defense,
        "attack": attack,
        "examples": examples,
        "seed": seed,
        "split": split,
        "synonyms": synonyms,
        "vectors": vectors,
        "max_swaps": max_swaps,
        "max_queries": max_queries,
        "set": overrides,
        "labels": labels,
        "name": name,
        "device": device,
        "board": board,
    }
    flags = {key: value for key, value in flags.items() if value is not None}
    if dry_run:
        _preview(flags, as_json)
        return
    try:
        from bench.reports.results import print_run
        from bench.reports.terminal import open_console
        from bench.runner.api import run

        with _output_diverted():
            records = run(**flags)
    except KeyboardInterrupt:
        notice("Stopped. The same command goes on from what is cached.")
        raise typer.Exit(130) from None
    if as_json:
        print_json([record.to_dict() for record in records])
    else:
        print_run(open_console(), records)
    if any(outcome.status == "error" for record in records for outcome in record.outcomes):
        raise typer.Exit(1)


def _preview(flags: dict[str, Any], as_json: bool) -> None:
    from bench.reports.terminal import grid, open_console
    from bench.runner.api import plan
    from bench.runner.preview import preview

    with _output_diverted():
        planned = plan(**flags)
        cells = preview(planned)
    for reason in planned.left_out:
        notice(f"Left out: {reason}")
    if as_json:
        print_json(cells)
    else:
        if not any(cell["settings"] for cell in cells):
            cells = [{k: v for k, v in cell.items() if k != "settings"} for cell in cells]
        headers = [name.replace("_", " ").capitalize() for name in cells[0]]
        rows = [["-" if value is None else str(value) for value in cell.values()] for cell in cells]
        open_console().print(grid(headers, rows))


@contextmanager
def _output_diverted() -> Iterator[None]:
    """What a user's model prints, from Python or native code, must not land among the results."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)
