"""What records are called, and what tells them apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from bench.core.digests import digest
from bench.results.record import Record
from bench.spec.defaults import changed_settings

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order of each group's first item."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def is_probe(record: Record) -> bool:
    return record.attack is not None and record.counts is None


def is_standard(record: Record) -> bool:
    return record.attack is not None and record.attack.standard


def within_threat(record: Record) -> bool:
    """Whether its attack counts towards the worst case."""
    return bool(record.counts and record.attack and not record.attack.own_threat)


def deployed_key(record: Record) -> str:
    """Equal for the records of one set of weights under one defense, whatever the test."""
    model, system = record.model, record.spec.system
    known_by = model.weights or model.code or model.loading or record.id
    defenses = [(one.name, one.settings) for one in system.defenses]
    return digest(known_by, model.name, model.settings, model.prompt, defenses, system.labels)


def varying(records: Iterable[Record]) -> list[str]:
    """The settings that have more than one value among the records that have their section."""
    sections = defaultdict(list)
    for record in records:
        for section, values in record.spec.sections().items():
            sections[section].append(values)
    return [
        f"{section}.{name}"
        for section, each in sections.items()
        for name in {name: None for values in each for name in values}
        if len({str(values.get(name)) for values in each}) > 1
    ]


def picked(record: Record, names: Iterable[str]) -> dict[str, Any]:
    """Those of these settings that the record has."""
    settings = record.spec.settings()
    return {name: settings[name] for name in names if name in settings}


def split_by(records: Iterable[Record], names: Sequence[str]) -> list[list[Record]]:
    return grouped(records, lambda record: spelt(picked(record, names)))


def of_plugins(settings: Iterable[str], plugins: str) -> list[str]:
    """Those that belong to a plugin, or to a member of a stack or a union."""
    return [name for name in settings if name.rpartition(".")[0] in plugins.split("+")]


def spelt(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def names_of(record: Record) -> dict[str, str]:
    plugins = {kind: getattr(record, kind) for kind in ("dataset", "model", "defense", "attack")}
    return {kind: plugin.name if plugin else "none" for kind, plugin in plugins.items()}


def seeds(record: Record) -> str:
    apart = record.attack_seed != record.seed
    return f"{record.seed} (attack {record.attack_seed})" if apart else str(record.seed)


def model_title(record: Record) -> str:
    """The plugin `bert` can hold any encoder, so that is named too."""
    encoder = None if record.model.adapter else record.model.settings.get("encoder")
    is_named = isinstance(encoder, str) and record.model.name == "bert"
    return f"bert ({str(encoder).rpartition('/')[2]})" if is_named else record.model.name


def defense_title(record: Record, differing: Sequence[str] = (), mark: str = "") -> str:
    """With those of its settings that differ within a table, or from their defaults."""
    name = record.defense.name
    own = picked(record, of_plugins([*differing, *changed_settings(record.spec)], name))
    shown = {setting.removeprefix(f"{name}."): value for setting, value in own.items()}
    if swaps := record.threat.trained_on:
        shown["train-synonyms"] = swaps
    return f"{name}{mark} {spelt(shown)}".strip()


def title(record: Record, columns: bool = True) -> str:
    """Its data, threat and goal. `columns` are those of a user's file."""
    data, threat = record.dataset, record.threat
    kind = f"{data.split}, synthetic" if data.synthetic else data.split
    table = f" ({threat.synonyms})" if threat.uses_table else ""
    changed = [] if threat.is_usual else changed_settings(record.spec)
    unusual = spelt(picked(record, of_plugins(changed, threat.name))) if changed else ""
    parts = [
        f"{data.name} ({kind})",
        spelt(data.settings) if columns or data.source == "plugin" else "",
        f"{threat.synonyms} synonyms" if threat.is_usual else f"{threat.name}{table} {unusual}",
        *(f"{flag.replace('-', ' ')} {value}" for flag, value in record.spec.goal_flags().items()),
        f"max swaps {threat.max_swaps}" if threat.max_swaps else "",
        f"max queries {threat.max_queries:,}" if threat.max_queries else "",
        *(f"threat.{name}={value}" for name, value in threat.settings.items() if value),
        f"{len(threat.protected):,} protected word(s)" if threat.protected else "",
        "published protocol" if record.protocol.get("randomised") == "published" else "",
    ]
    return ", ".join(part.strip() for part in parts if part)
