"""Records as a data frame, from which every table and picture takes its groups."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from statistics import fmean

import pandas as pd

from bench.core.digests import digest
from bench.core.errors import InputError, unknown_name
from bench.core.progress import notice
from bench.results.names import names_of, spelt, title, varying
from bench.results.record import Record
from bench.spec.lists import listed

#: What a sweep is judged by.
CRITERION = "validation_accuracy"
SEED = ["seed", "attack_seed"]
#: The respects in which two records can be the same.
KEYS: dict[str, Callable[[Record], object]] = {
    "contest": lambda r: digest(r.spec.contest_key, title(r, columns=False)),
    "plugins": lambda r: digest(names_of(r)),
    "attack": lambda r: digest(r.attack and r.attack.settings),
    "model": lambda r: r.spec.model_key,
    # A function's weights cannot be seen, so only records of one run are known to share them.
    "weights": lambda r: digest(r.model.weights or r.model.loading or r.id, r.dataset.labels),
    "cell": lambda r: r.spec.cell_key,
    **{name: attrgetter(name) for name in (*SEED, "examples")},
}


def frame(records: Iterable[Record], *keys: str) -> pd.DataFrame:
    """A row for each record, with those of its `KEYS`."""
    rows = [(record, *(KEYS[key](record) for key in keys)) for record in records]
    return pd.DataFrame(rows, columns=["record", *keys])


def split(records: Iterable[Record], *keys: str) -> list[list[Record]]:
    """Those with equal keys, in the order of each group's first record."""
    groups = frame(records, *keys).groupby(list(keys), sort=False)["record"]
    return [own.tolist() for _, own in groups]


def comparable_groups(records: Iterable[Record]) -> list[tuple[str, list[Record]]]:
    """Each with a title of its own."""
    groups = split(records, "contest")
    groups.sort(key=lambda group: (title(group[0]), _what_differs(group[0])))
    titles = [title(group[0]) for group in groups]
    return [
        (name + (_what_differs(group[0]) if titles.count(name) > 1 else ""), group)
        for name, group in zip(titles, groups, strict=True)
    ]


def _what_differs(record: Record) -> str:
    data, table = record.dataset.checksum[:6], record.threat.synonyms_checksum[:6]
    code = "".join(f", {one.name} {str(one.checksum)[:6]}" for one in record.threat.plugins)
    return f" (data {data}, table {table}, {spelt(record.protocol)}{code})"


def sweeps(records: Iterable[Record]) -> list[tuple[str, list[Record]]]:
    """Those of one model, defense and attack, each with its table's title."""
    groups = comparable_groups(records)
    return [(name, own) for name, group in groups for own in split(group, "plugins")]


def one_a_seed(records: Sequence[Record]) -> list[Record]:
    """Of a cell's records, the largest sample of each seed, and of those the newest."""
    by_merit = sorted(records, key=lambda record: (record.examples, record.created))
    return list({(record.seed, record.attack_seed): record for record in by_merit}.values())


def mean_over_seeds(records: Sequence[Record], metric: str) -> float:
    return fmean(record.metrics[metric].value for record in one_a_seed(records))


def chosen_cells(records: Iterable[Record]) -> set[str]:
    """Of each sweep, the cell with the best validation accuracy. No test figure has a say."""
    judged = [record for record in records if CRITERION in record.metrics]
    if len(judged) < 2:
        return set()
    judged.sort(key=lambda record: spelt(record.spec.settings()))
    rivals = split(judged, "contest", "plugins", "attack")
    swept = (split(own, "cell") for own in rivals if varying(own))
    best = (max(cells, key=lambda cell: mean_over_seeds(cell, CRITERION)) for cells in swept)
    return {cell[0].spec.cell_key for cell in best}


def with_marks(records: Sequence[Record]) -> list[Record]:
    """An older record's marks come from its outcomes, so they are lost if those are."""
    for record in (record for record in records if not len(record.each)):
        notice(f"Passing over record {record.id}: its outcomes are missing or damaged.")
    return [record for record in records if len(record.each)]


def selected(records: Sequence[Record], filters: Mapping[str, str | None]) -> list[Record]:
    """`filters` has a comma list, or None, for each kind of plugin."""
    each = [names_of(record) | {"threat": record.threat.name} for record in records]
    names, passes = pd.DataFrame(each, dtype=object), pd.Series(True, range(len(records)))
    for kind, given in filters.items():
        if given is not None and records:
            known = names[kind].str.lower()
            wanted = {name.lower() for name in listed(f"--{kind}", given)}
            if kind == "threat":
                wanted = {"+".join(sorted(map(str.strip, one.split("+")))) for one in wanted}
            for name in sorted(wanted - {*known, "all"}):
                raise unknown_name(f"{kind} on this board", name, set(known))
            passes &= known.isin(wanted) | ("all" in wanted)
    if records and not passes.any():
        raise InputError("No record on this board passes all of those filters. Give fewer.")
    return [records[n] for n in passes.index[passes]]
