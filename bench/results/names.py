"""What records are called, and what tells them apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from bench.core.digests import digest
from bench.results.record import Record
from bench.spec.defaults import changed_settings
from bench.threats.text.named import ANY_THREAT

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


def is_one_model(one: Record, other: Record) -> bool:
    """A function's weights cannot be seen, so across runs its answers must stand for them."""
    ours, theirs = one.model, other.model
    if deployed_key(one) != deployed_key(other):
        return False
    if ours.weights or ours.loading == theirs.loading:
        return True
    if ours.answers is None or theirs.answers is None:
        return False
    if one.dataset.checksum != other.dataset.checksum:
        return True
    has_one_table = one.spec.system.table.checksum == other.spec.system.table.checksum
    if has_one_table and ours.answers != theirs.answers:
        return False
    said = zip(one.each["prediction"], other.each["prediction"], strict=False)
    # Under rewordings, the sample is only of the texts that have some.
    samples = [(record.goal, record.dataset.rows_for_the_goal) for record in (one, other)]
    return samples[0] != samples[1] or all(a == b or min(a, b) < 0 for a, b in said)


def as_one_run(records: Sequence[Record]) -> list[Record]:
    """Records of one model, marked so that their attacks count together."""
    mark = {"loading": records[0].model.loading}
    return [r.model_copy(update={"model": r.model.model_copy(update=mark)}) for r in records]


def unusual(record: Record) -> list[str]:
    """The settings that are not at their defaults. A run always tells a filter its `label`."""
    source, changed = record.goal and record.goal.source_label, changed_settings(record.spec)
    labels = picked(record, told) if (told := [n for n in changed if n.endswith(".label")]) else {}
    return [name for name in changed if not source or labels.get(name) != source]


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


def defense_with_settings(record: Record, differing: Sequence[str] = (), mark: str = "") -> str:
    """With those of its settings that differ within a table, or from their defaults."""
    name = record.defense.name
    own = picked(record, of_plugins([*differing, *unusual(record)], name))
    shown = {setting.removeprefix(f"{name}."): value for setting, value in own.items()}
    return f"{name}{mark} {spelt(shown)}".strip()


def defense_title(record: Record, differing: Sequence[str] = (), mark: str = "") -> str:
    """Also with what it trained on."""
    said, swaps = defense_with_settings(record, differing, mark), record.threat.trained_on
    if not swaps or swaps == record.threat.name == ANY_THREAT:
        return said
    return f"{said} {spelt({'train-synonyms': swaps})}"


def title(record: Record, columns: bool = True) -> str:
    """Its data, threat and goal. `columns` are those of a user's file."""
    goal = (f"{flag.replace('-', ' ')} {value}" for flag, value in record.spec.goal_flags().items())
    threat = f"{_threat_name(record)} {spelt(threat_settings(record))}".strip()
    return ", ".join([data_title(record, columns), threat, *goal, *limits_of(record)])


def data_title(record: Record, columns: bool = False) -> str:
    data = record.dataset
    name = f"{data.name} ({data.split}{', synthetic' if data.synthetic else ''})"
    is_said = data.settings and (columns or data.source == "plugin")
    return f"{name}, {spelt(data.settings)}" if is_said else name


def threat_title(record: Record) -> str:
    """With all that narrows it: what a certified figure holds for."""
    name, settings = _threat_name(record), spelt(threat_settings(record))
    threat = settings if settings.startswith(f"{name}.") else f"{name} {settings}".strip()
    return ", ".join([threat, *limits_of(record)])


def threat_settings(record: Record) -> dict[str, Any]:
    """Those that are not at their defaults."""
    threat = record.threat
    return {} if threat.is_usual else picked(record, of_plugins(unusual(record), threat.name))


def limits_of(record: Record) -> list[str]:
    threat = record.threat
    parts = [
        f"max swaps {threat.max_swaps}" if threat.max_swaps else "",
        f"max queries {threat.max_queries:,}" if threat.max_queries else "",
        *(f"threat.{name}={value}" for name, value in threat.settings.items() if value),
        f"{len(threat.protected):,} protected word(s)" if threat.protected else "",
        "published protocol" if record.protocol.get("randomised") == "published" else "",
    ]
    return list(filter(None, parts))


def _threat_name(record: Record) -> str:
    threat = record.threat
    if threat.is_usual:
        return f"{threat.synonyms} synonyms"
    return f"{threat.name} ({threat.synonyms})" if threat.uses_table else threat.name
