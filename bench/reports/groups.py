"""Which records belong together: in a table, in a sweep, or under the user's filters."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from bench.core.digests import digest
from bench.core.errors import InputError, unknown_name
from bench.core.progress import notice
from bench.results.names import grouped, names_of, spelt, title, varying
from bench.results.record import Record
from bench.spec.lists import listed

#: What a sweep is judged by.
CRITERION = "validation_accuracy"


def contest_of(record: Record) -> tuple[str, str]:
    """Equal for the records of one table."""
    return record.spec.contest_key, title(record, columns=False)


def comparable_groups(records: Iterable[Record]) -> list[tuple[str, list[Record]]]:
    """Each with a title of its own."""
    groups = [(title(own[0]), _what_differs(own[0]), own) for own in grouped(records, contest_of)]
    groups.sort(key=lambda group: group[:2])
    titles = [name for name, _, _ in groups]
    return [(name + more if titles.count(name) > 1 else name, own) for name, more, own in groups]


def _what_differs(record: Record) -> str:
    data, table = record.dataset.checksum[:6], record.threat.synonyms_checksum[:6]
    code = "".join(f", {one.name} {str(one.checksum)[:6]}" for one in record.threat.plugins)
    return f" (data {data}, table {table}, {spelt(record.protocol)}{code})"


def sweeps(records: Iterable[Record]) -> Iterable[tuple[str, list[Record]]]:
    """Those of one model, defense and attack, each with its table's title."""
    for name, group in comparable_groups(records):
        yield from ((name, own) for own in grouped(group, lambda r: digest(names_of(r))))


def cells_of(records: Iterable[Record]) -> list[list[Record]]:
    """Those that differ only in their seeds, sample sizes and versions."""
    return grouped(records, lambda record: record.spec.cell_key)


def one_a_seed(records: Sequence[Record]) -> list[Record]:
    """Of a cell's records, the largest sample of each seed, and of those the newest."""
    by_merit = sorted(records, key=lambda record: (record.examples, record.created))
    return list({(record.seed, record.attack_seed): record for record in by_merit}.values())


def mean_over_seeds(records: Sequence[Record], metric: str = CRITERION) -> float:
    return fmean(record.metrics[metric].value for record in one_a_seed(records))


def chosen_cells(records: Iterable[Record]) -> set[str]:
    """Of each sweep, the cell with the best validation accuracy. No test figure has a say."""
    judged = [record for record in records if CRITERION in record.metrics]
    judged.sort(key=lambda record: spelt(record.spec.settings()))
    return {
        max(cells_of(rivals), key=mean_over_seeds)[0].spec.cell_key
        for _, sweep in sweeps(judged)
        for rivals in grouped(sweep, lambda r: digest(r.attack and r.attack.settings))
        if varying(rivals)
    }


def with_marks(records: Sequence[Record]) -> list[Record]:
    """An older record's marks come from its outcomes, so they are lost if those are."""
    for record in (record for record in records if not len(record.each)):
        notice(f"Passing over record {record.id}: its outcomes are missing or damaged.")
    return [record for record in records if len(record.each)]


def selected(records: Sequence[Record], filters: Mapping[str, str | None]) -> list[Record]:
    """`filters` has a comma list, or None, for each kind of plugin."""
    each = [names_of(record) | {"threat": record.threat.name} for record in records]
    passing = list(zip(records, each, strict=True))
    for kind, given in filters.items():
        if given is not None and records:
            known = {names[kind].lower() for names in each}
            wanted = {name.lower() for name in listed(f"--{kind}", given)}
            if kind == "threat":
                wanted = {"+".join(sorted(map(str.strip, one.split("+")))) for one in wanted}
            for name in sorted(wanted - {*known, "all"}):
                raise unknown_name(f"{kind} on this board", name, known)
            passing = [(r, names) for r, names in passing if {names[kind].lower(), "all"} & wanted]
    if records and not passing:
        raise InputError("No record on this board passes all of those filters. Give fewer.")
    return [record for record, _ in passing]
