"""Which records are wanted, which may be compared, and what tells them apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from bench import registry
from bench.core.digests import digest
from bench.core.errors import InputError, unknown_name
from bench.records.identity import sections_of, settings_of
from bench.records.record import Record
from bench.runner.sweep import listed

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order of each group's first item."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def varying(records: Iterable[Record]) -> list[str]:
    """The settings that have more than one value among the records that have their section."""
    sections = defaultdict(list)
    for record in records:
        for section, values in sections_of(record).items():
            sections[section].append(values)
    return [
        f"{section}.{name}"
        for section, each in sections.items()
        for name in {name: None for values in each for name in values}
        if len({str(values.get(name)) for values in each}) > 1
    ]


def model_title(record: Record) -> str:
    """The plugin `bert` can hold any encoder, so that is named too."""
    encoder = None if record.model.adapter else record.model.settings.get("encoder")
    is_named = isinstance(encoder, str) and record.model.name == "bert"
    return f"bert ({str(encoder).rpartition('/')[2]})" if is_named else record.model.name


def seeds(record: Record) -> str:
    apart = record.attack_seed != record.seed
    return f"{record.seed} (attack {record.attack_seed})" if apart else str(record.seed)


def picked(record: Record, names: Sequence[str]) -> dict[str, Any]:
    """Those of these settings that the record has."""
    settings = settings_of(record)
    return {name: settings[name] for name in names if name in settings}


def split_by(records: Iterable[Record], names: Sequence[str]) -> list[list[Record]]:
    return grouped(records, lambda record: spelt(picked(record, names)))


def spelt(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def arena(record: Record) -> str:
    """Equal for records with the same evaluated data, threat model, goal and protocol."""
    threat = record.threat
    table = threat.uses_table and threat.synonyms_checksum
    limits = (table, threat.max_swaps, threat.max_queries, threat.settings)
    plugins = [plugin.model_dump() for plugin in threat.plugins]
    goal = [record.goal.flags()] if record.goal else []
    return digest(
        record.dataset.checksum, limits, threat.protected, record.protocol, *goal, *plugins
    )


def goal_flags(record: Record) -> dict[str, str]:
    """Of a multi-label model, with its own name for the label that was measured."""
    if (goal := record.goal) is None:
        return {}
    output = None if record.model.training else record.model.settings.get("output")
    own = {name: output for name, label in goal if output and label == record.dataset.labels[-1]}
    return goal.model_copy(update=own).flags()


def threat_title(record: Record) -> str:
    threat = record.threat
    unusual: dict[str, Any] = {}
    if threat.is_usual:
        return f"{threat.synonyms} synonyms"
    for plugin in threat.plugins:
        usual = registry.defaults("threat", plugin.name, record.dataset.name).items()
        own = plugin.settings.items()
        unusual |= {f"{plugin.name}.{name}": v for name, v in own if (name, v) not in usual}
    table = f"({threat.synonyms})" * threat.uses_table
    return " ".join(filter(None, [threat.name, table, spelt(unusual)]))


def title(record: Record, columns: bool = True) -> str:
    data, threat = record.dataset, record.threat
    kind = f"{data.split}, synthetic" if data.synthetic else data.split
    own = spelt(data.settings) if columns or data.source == "plugin" else ""
    parts = [f"{data.name} ({kind})", *[own] * bool(own), threat_title(record)]
    parts += [f"{flag.replace('-', ' ')} {value}" for flag, value in goal_flags(record).items()]
    parts += [f"max swaps {threat.max_swaps}"] if threat.max_swaps else []
    parts += [f"max queries {threat.max_queries:,}"] if threat.max_queries else []
    parts += [f"threat.{name}={value}" for name, value in threat.settings.items() if value]
    parts += [f"{len(threat.protected):,} protected word(s)"] if threat.protected else []
    parts += ["published protocol"] if record.protocol.get("randomised") == "published" else []
    return ", ".join(parts)


def comparable_groups(records: Iterable[Record]) -> list[tuple[str, list[Record]]]:
    """Each with a title of its own."""
    groups = grouped(records, lambda record: (title(record, columns=False), arena(record)))
    groups.sort(key=lambda group: (title(group[0]), arena(group[0])))
    titles = [title(group[0]) for group in groups]
    return [
        (name + (_what_differs(group[0]) if titles.count(name) > 1 else ""), group)
        for name, group in zip(titles, groups, strict=True)
    ]


def is_probe(record: Record) -> bool:
    return record.attack is not None and record.counts is None


def within_threat(record: Record) -> bool:
    """Whether its attack counts towards the worst case."""
    return bool(record.counts and record.attack and not record.attack.own_threat)


def one_a_seed(records: Sequence[Record]) -> list[Record]:
    """Of a cell's records, the largest sample of each seed, and of those the newest."""
    runs = grouped(records, seeds)
    return [max(those, key=lambda r: (r.examples, r.created)) for those in runs]


def _what_differs(record: Record) -> str:
    data, table = record.dataset.checksum[:6], record.threat.synonyms_checksum[:6]
    code = "".join(f", {one.name} {str(one.checksum)[:6]}" for one in record.threat.plugins)
    return f" (data {data}, table {table}, {spelt(record.protocol)}{code})"


def names_of(record: Record) -> dict[str, str]:
    plugins = {kind: getattr(record, kind) for kind in ("dataset", "model", "defense", "attack")}
    return {kind: plugin.name if plugin else "none" for kind, plugin in plugins.items()}


def _filtered_by(record: Record, kind: str) -> str:
    return (names_of(record) | {"threat": record.threat.name})[kind].lower()


def selected(records: Sequence[Record], filters: Mapping[str, str | None]) -> list[Record]:
    """`filters` has a comma list, or None, for each kind of plugin."""
    kept = list(records)
    for kind, names in filters.items():
        if names is not None and records:
            known = {_filtered_by(record, kind) for record in records}
            wanted = {name.lower() for name in listed(f"--{kind}", names)}
            if kind == "threat":
                wanted = {"+".join(sorted(map(str.strip, one.split("+")))) for one in wanted}
            for name in sorted(wanted - known - {"all"}):
                raise unknown_name(f"{kind} on this board", name, known)
            kept = [r for r in kept if {"all", _filtered_by(r, kind)} & wanted]
    if records and not kept:
        raise InputError("No record on this board passes all of those filters. Give fewer.")
    return kept
