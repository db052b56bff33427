"""The one table of flags, which feeds the command, the Python keywords and grid files."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from bench.core.errors import InputError, shortened, unknown_name
from bench.spec.lists import Overrides

Names = str | Path | Sequence[str | Path] | None
Seeds = int | str | Sequence[int] | None
Table = str | Path | Mapping[str, Sequence[str]] | None
File = str | Path | None
DEFAULTS = {"dataset": "mr", "model": "lstm", "vectors": "minilm"}
#: Of each row, in `bench augment`. From `scripts/measure_augment.py`.
COPIES = 2
SCAN_EXAMPLES, SCAN_TIME = 200, "10m"
#: The flags that `bench scan` refuses, and why.
NOT_IN_A_SCAN = {
    "attack": "it runs the standard attack, auto",
    **dict.fromkeys(("grid", "trust", "shard"), "it is of one model"),
    **dict.fromkeys(("workers", "scheduler"), "its limit on time does not work on a cluster"),
}
#: Starts the --model of one that bench has trained.
STORED = "bench:"
#: In an exported folder. The record is not named .json, so that no board reads it.
WEIGHTS, RECORD = "bench.safetensors", "bench.record"
_NUMBER, _SECONDS = r"\d+(?:\.\d+)?", {"s": 1, "m": 60, "h": 3600}
_TIME = rf"({_NUMBER})(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?)"
LEAST_RATE = 1e-4


def _flag(metavar: str | None, help: str, default: object = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": help})


@dataclass(frozen=True, kw_only=True)
class Flags:
    """What a user asked for, as it was given. None stands for a flag that was left out."""

    dataset: Names = _flag("NAME|FILE", "A data set, or a file. Default: mr.")
    model: Names = _flag(
        "NAME",
        "A name, py:FILE:NAME, hf:OWNER/NAME, prompt:OWNER/NAME, http://HOST, chat:URL or "
        "bench:ID|DIR. Default: lstm.",
    )
    defense: Names = _flag(
        "NAME", "A+B stacks them, the outermost first. Default: orig, no defense."
    )
    attack: Names = _flag("NAME", "Default: no attack.")
    examples: int | None = _flag("N", "Sample size. Default: 200 on mr, else 1000.")
    seed: Seeds = _flag("S", "Of training and attack. Default: 0.")
    attack_seed: Seeds = _flag("S", "Of the attack alone. Default: the same as --seed.")
    split: str | None = _flag("NAME", "test, hard, or validation for choosing settings.")
    synonyms: Table = _flag("NAME|FILE", "wordnet, counter-fitted or JSON. Default: by data set.")
    threat: Names = _flag(
        "NAME", "synonyms, strict, typos or lookalikes; A+B allows both. Default: synonyms."
    )
    train_synonyms: Table = _flag(
        "NAME|FILE", "What the defense trains on: a table, a threat, or A+B. Default: the attack's."
    )
    vectors: File = _flag("NAME|FILE", "minilm, glove or a file. Default: minilm.")
    max_swaps: int | str | None = _flag("N|N%", "Limit the swaps in an example: 3, or 15%.")
    max_queries: int | None = _flag("N", "Limit the candidates scored for an example.")
    max_time: float | str | None = _flag(
        "90s|10m", "End after about so long, loading included, with the figures so far."
    )
    threshold: str | None = _flag(
        "LABEL=P", "The model says LABEL exactly when its probability reaches P."
    )
    source_label: str | int | None = _flag(
        "LABEL", "Sample and attack only examples of this label."
    )
    target_label: str | int | None = _flag("LABEL", "Only a change to this label is a success.")
    set: Overrides | None = _flag(
        "SECTION.NAME=VALUE", "A setting from `bench list`; A,B sweeps it. Repeatable."
    )
    labels: str | Sequence[str | int] | None = _flag(
        "A,B", "The label of each output column of your model."
    )
    scores: str | None = _flag(
        "KIND",
        "What your model's numbers are: probabilities, logits, signed or percent. Default: told "
        "from its answers.",
    )
    name: str | None = _flag("NAME", "Your model's name on the board.")
    prompt: File = _flag("FILE", "For prompt: and chat:. {text} stands for the text.")
    batch_size: int | None = _flag("N", "The most texts in a call to your function or endpoint.")
    rate: float | None = _flag("N", "The most calls a second to it.")
    protect: File | Sequence[str] = _flag("FILE", "Words that no attack may swap, one a line.")
    text_column: str | None = _flag("NAME", "Of your file: the text, or the hypothesis.")
    premise_column: str | None = _flag("NAME", "Of pairs; none reads single texts.")
    label_column: str | None = _flag("NAME", "The label.")
    remote_code: bool | None = _flag(None, "Let an hf: model run its code.")
    grid: File = _flag("FILE", "The flags of several runs, in TOML.")
    trust: bool = _flag(None, "Let a grid run its Python files and call its servers.", False)
    shard: str | None = _flag("I/N", "Every Nth model, from the Ith: for job arrays.")
    workers: int | None = _flag("N", "Run on a local Dask cluster.")
    scheduler: str | None = _flag("ADDRESS", "Run on a Dask cluster that you trust.")
    device: str = _flag(
        "NAME", "cpu, cuda[:N], mps, or auto: CUDA if there is one. Default: auto.", "auto"
    )
    board: File = _flag("DIR", "Where records go. Default: ./leaderboards/local.")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def is_stored(model: str) -> bool:
    return model.lower().startswith(STORED)


def one_of(what: str, given: object, known: Collection[str]) -> str | None:
    if given is not None and str(given).strip().lower() not in known:
        raise unknown_name(what, str(given), known)
    return None if given is None else str(given).strip().lower()


def parse_count(flag: str, given: object) -> int | None:
    return None if given is None else whole(flag, given, 1)


def whole(flag: str, value: object, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := shortened(value)) or int(text) < least:
        raise InputError(f"{flag} {text} is not allowed. Give a whole number from {least} up.")
    return int(text)


def parse_rate(rate: object) -> float:
    with suppress(ValueError):
        if LEAST_RATE <= (calls := float(shortened(rate))) < inf:
            return calls
    raise InputError(f"--rate {shortened(rate)} is not allowed. Give calls a second, as 5 or 0.5.")


def parse_time(given: object) -> float:
    """In seconds, from `90`, `90s`, `10m` or `1h30m`."""
    text = shortened(given).lower().replace(" ", "")
    parts = re.findall(_TIME, text) if re.fullmatch(f"(?:{_TIME})+", text) else []
    if re.fullmatch(_NUMBER, text):
        parts = [(text, "s")]
    if seconds := sum(float(number) * _SECONDS[unit[0]] for number, unit in parts):
        return seconds
    raise InputError(f"--max-time {shortened(given)} is not allowed. Give a time, as 90s or 10m.")


def parse_shard(shard: str | None) -> slice:
    """`I/N`: every Nth model, from the Ith."""
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if shard is None else shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard {shard} is not allowed. Give I/N with I from 1 to N, as 2/8.")
    return slice(int(found[1]) - 1, None, int(found[2]))
