"""The flags that say what to run, which `run` and `prepare` share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from bench.cli.options import BoardOption, flag


def _declared(
    dataset: Annotated[
        str | None, flag("--dataset", "NAME|FILE", "A data set, or a CSV file. Default: mr.")
    ] = None,
    model: Annotated[
        str | None, flag("--model", "NAME", "A name, py:FILE:NAME, hf:OWNER/NAME. Default: lstm.")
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
    set: Annotated[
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
    protect: Annotated[
        str | None, flag("--protect", "FILE", "Words that no attack may swap, one a line.")
    ] = None,
    text_column: Annotated[
        str | None, flag("--text-column", "NAME", "Of your file: the text, or the hypothesis.")
    ] = None,
    premise_column: Annotated[str | None, flag("--premise-column", "NAME", "Of pairs.")] = None,
    label_column: Annotated[str | None, flag("--label-column", "NAME", "The label.")] = None,
    remote_code: Annotated[
        bool | None, typer.Option("--remote-code", help="Let an hf: model run its own code.")
    ] = None,
    grid: Annotated[
        str | None, flag("--grid", "FILE", "The flags of several runs, in TOML.")
    ] = None,
    trust: Annotated[
        bool | None, typer.Option("--trust", help="Let a grid run the Python files it names.")
    ] = None,
    shard: Annotated[
        str | None, flag("--shard", "I/N", "Only every Nth model, from the Ith: for job arrays.")
    ] = None,
    workers: Annotated[int | None, flag("--workers", "N", "Run on a local Dask cluster.")] = None,
    scheduler: Annotated[
        str | None, flag("--scheduler", "ADDRESS", "Run on a Dask cluster that you trust.")
    ] = None,
    board: BoardOption = None,
) -> None: ...


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags to a command, whose first argument gets those that were given."""
    shared = inspect.signature(_declared).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command, assigned=("__doc__", "__name__"))
    def wrapper(**values: Any) -> None:
        flags = {name: value for name in shared if (value := values.pop(name)) is not None}
        command(flags, **values)

    parameters = [*shared.values(), *own]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
