"""`bench augment`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from bench.cli.options import JSON, flag, switch
from bench.cli.output import output_diverted, print_json
from bench.core.progress import notice, printable
from bench.spec.flags import COPIES, Flags


def _as_in_run(name: str) -> Any:
    (about,) = (one.metadata for one in fields(Flags) if one.name == name)
    return flag(about["metavar"], about["help"])


def augment(
    dataset: str = flag("NAME|FILE", "Of data with splits, only the training rows are used.", ...),
    output: Path = flag("FILE", "A new .csv, .tsv, .jsonl or .parquet file.", ...),
    threat: str | None = flag("NAME", "A+B mixes both, A,B copies with each. Default: synonyms."),
    copies: int = flag("N", f"Of each row, for each threat. Default: {COPIES}.", COPIES),
    seed: int = flag("S", "Default: 0.", 0),
    source_label: str | None = flag("LABEL", "The flagged label: padding adds the others' texts."),
    set: list[str] | None = flag("SECTION.NAME=VALUE", "A setting of a threat. Repeatable."),
    synonyms: str | None = _as_in_run("synonyms"),
    max_swaps: str | None = _as_in_run("max_swaps"),
    protect: str | None = _as_in_run("protect"),
    text_column: str | None = _as_in_run("text_column"),
    premise_column: str | None = _as_in_run("premise_column"),
    label_column: str | None = _as_in_run("label_column"),
    force: bool = switch("--force", "Replace the output if it exists."),
    as_json: bool = JSON,
) -> None:
    """Write the training rows with edited copies, to train a model of your own on."""
    flags = {name: value for name, value in locals().items() if name != "as_json"}
    from bench.runner import augmenting

    with output_diverted():
        table = augmenting.augment(**flags)
    notice("Copies help against careless edits, and seldom against a search. Measure with `run`.")
    rows = int((table["edit"] == augmenting.ORIGINAL).sum())
    if as_json:
        print_json({"path": str(output), "rows": rows, "copies": len(table) - rows})
    else:
        print(printable(f"{output} has {rows:,} training rows and {len(table) - rows:,} copies."))
