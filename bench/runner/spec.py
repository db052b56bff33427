"""What the user asked for, with each flag's spelling settled."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError, unknown_name
from bench.core.settings import Settings
from bench.evaluation.protocol import ProtocolSettings
from bench.runner.sweep import Overrides, Sweep, comma_list
from bench.text.threat import ThreatSettings, parse_max_swaps, protected_words
from bench.training.settings import TrainSettings

Names = str | Path | Sequence[str | Path]
SynonymSource = str | Path | Mapping[str, Sequence[str]]

#: The sections of --set that belong to no plugin.
HARNESS_SETTINGS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "threat": ThreatSettings,
    "protocol": ProtocolSettings,
}
SPLITS = ("test", "validation", "hard")
DEFAULTS = {"dataset": "mr", "model": "lstm", "defense": "orig", "vectors": "minilm"}


@dataclass(frozen=True)
class Spec:
    """What all the cells of a run share."""

    examples: int | None
    seeds: list[int]
    split: str | None
    synonyms: SynonymSource | None
    vectors: str
    max_swaps: int | str | None
    max_queries: int | None
    sweep: Sweep
    protected: frozenset[str]

    @classmethod
    def parse(
        cls,
        *,
        examples: int | None = None,
        seed: int | str | Sequence[int] = 0,
        synonyms: SynonymSource | None = None,
        max_swaps: int | str | None = None,
        max_queries: int | None = None,
        set: Overrides | None = None,
        split: str | None = None,
        vectors: str | Path = DEFAULTS["vectors"],
        protect: str | Path | Sequence[str] | None = None,
        **cell_flags: object,
    ) -> "Spec":
        if split is not None and split.lower() not in SPLITS:
            raise unknown_name("split", split, SPLITS)
        return cls(
            None if examples is None else _whole("--examples", examples, least=1),
            list(dict.fromkeys(_whole("--seed", one, least=0) for one in listed("--seed", seed))),
            split and split.lower(),
            synonyms,
            str(vectors),
            parse_max_swaps(max_swaps),
            None if max_queries is None else _whole("--max-queries", max_queries, least=1),
            Sweep.parse(set or {}),
            frozenset() if protect is None else protected_words(protect),
        )


def listed(flag: str, value: object) -> list[str]:
    """The items of a comma list or a sequence."""
    if isinstance(value, str):
        items = comma_list(value)
    else:
        given = value if isinstance(value, Iterable) else [value]
        items = [str(item).strip() for item in given if str(item).strip()]
    if not items:
        raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
    return items


def parse_shard(shard: str | None) -> slice:
    """`I/N`: every Nth model, from the Ith."""
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if shard is None else shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard {shard} is not allowed. Give I/N with I from 1 to N, as 2/8.")
    return slice(int(found[1]) - 1, None, int(found[2]))


def _whole(flag: str, value: object, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", str(value)) or int(str(value)) < least:
        raise InputError(f"{flag} {value} is not allowed. Give a whole number from {least} up.")
    return int(str(value))
