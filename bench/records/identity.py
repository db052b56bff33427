"""Are these the same weights, the same outcomes, the same cell?

Users hold files under these keys, so no formula here may change. Code enters a key by its version,
and a setting only while it is not at the value that stands for the time before it was added. A new
input follows that rule too: it joins a key only where it differs from what was implied before.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from bench import registry
from bench.core import versions
from bench.core.digests import digest
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.core.versions import STAGES, Key, stage_key
from bench.data.dataset import Split
from bench.data.labelled import label_key
from bench.records.record import ModelFacts, Record
from bench.registry import Choice
from bench.storage.cache import KEY_LENGTH
from bench.storage.pretrained import served_name
from bench.threats.goal import Goal
from bench.threats.threat_model import ProtocolSettings, ThreatModel, ThreatSettings
from bench.training.settings import TrainSettings

if TYPE_CHECKING:
    from bench.training.checkpoint import Blueprint
    from bench.training.corpus import Corpus

#: The sections of --set that belong to no plugin.
HARNESS_SETTINGS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "threat": ThreatSettings,
    "protocol": ProtocolSettings,
}
#: A plugin's name, settings and checksum, as keys and records have them.
Facts = dict[str, Any]
DIFFERENCES_NAMED, _STAGE = 8, " stage"


def facts_of(choice: Choice[Any], without: Sequence[str] = ()) -> Facts:
    settings = {name: v for name, v in choice.settings.stored().items() if name not in without}
    return {"name": choice.name, "settings": settings, "checksum": _checksum(choice)}


def _checksum(choice: Choice[Any], as_of: Mapping[str, int] | None = None) -> Key:
    return Key.of(versions.code_key(choice.plugin, as_of), choice.resources)


def weights_key(
    corpus: "Corpus",
    splits: Sequence[Split],
    vectors: Key | None,
    plugins: "Blueprint",
    settings: TrainSettings,
    seed: int,
) -> Key:
    """`splits` are the corpus's, as a probe may have edited them."""
    model, defense = plugins.model, plugins.defense
    return Key.of(
        stage_key("training"),
        (corpus.checksum, [split.checksum for split in splits]),
        list(corpus.source.data.labels),
        (corpus.synonyms.checksum, corpus.min_count, vectors),
        (facts_of(model), facts_of(defense, without=defense.plugin.prediction_settings)),
        (settings.stored(), seed),
        *_members(corpus.swaps),
    ).cut(KEY_LENGTH)


def victim_key(weights: str, model: Facts, defense: Facts) -> Key:
    return Key.of(weights, (model, defense))


def results_key(victim: Key, split: Split, labels: Sequence[str], seed: int, *what: object) -> Key:
    """Of something that a victim did on a split: an `attacked`, a `probed`, or its predictions."""
    return Key.of(stage_key("evaluation"), victim, (split.checksum, list(labels)), seed, what)


def attacked(attack: Facts, threat: ThreatModel, protocol: ProtocolSettings) -> tuple[object, ...]:
    limits: tuple[object, ...] = (threat.synonyms.checksum, threat.max_swaps, threat.max_queries)
    if threat.max_queries is not None:
        limits += (stage_key("query limit"),)
    return attack, limits, sorted(threat.protected), protocol.stored(), *_members(threat)


def _members(threat: ThreatModel | None) -> list[Facts]:
    return [dict(member.facts) for member in threat.members] if threat else []


def aimed(goal: Goal) -> tuple[object, ...]:
    """Without its source, which picks examples and changes the outcome of none."""
    return () if goal.threshold is None and goal.target is None else (goal.threshold, goal.target)


def probed(probe: Facts, splits: Mapping[str, Split], undefended: Key | None) -> tuple[object, ...]:
    return probe, stage_key("probes"), {n: s.checksum for n, s in splits.items()}, undefended


def baselines_key(probe: Facts, seed: int, attack_seed: int) -> Key:
    return Key.of(probe["checksum"], stage_key("probes"), *{attack_seed} - {seed})


def versions_of(choices: Iterable[Choice[Any] | None], stages: Iterable[str]) -> dict[str, int]:
    """Those that are not 1."""
    found = {f"the {stage}{_STAGE}": STAGES[stage] for stage in stages if STAGES[stage] != 1}
    for choice in filter(None, choices):
        found |= versions.raised(choice.plugin, choice.name)
    return found


def version_changes(now: Mapping[str, int], then: Mapping[str, int]) -> list[str]:
    each = {name: (now.get(name, 1), then.get(name, 1)) for name in {**now, **then}}
    return [f"{name} is at version {a}, not {b}" for name, (a, b) in each.items() if a != b]


def code_changes(record: Record, choices: Sequence[Choice[Any]], *stages: str) -> Iterator[str]:
    """How the code of its model and its defense differs from what made the record."""
    now, made = versions_of(choices, stages), record.model.versions
    if not stages:  # Only its predictions are in question.
        now |= {
            n: made.get(n, 1) for n, since in _predicting_alike(choices) if made.get(n, 1) in since
        }
    yield from version_changes(now, {n: v for n, v in made.items() if stages or _STAGE not in n})
    for choice, then in zip(choices, (record.model, record.defense), strict=False):
        # Fetching resources may need a network, which a stored model must do without.
        owner = next(base for base in choice.plugin.__mro__ if "resources" in vars(base))
        is_known = choice.stored_resources is not None or owner is Plugin
        is_hashed = is_known and versions.declared(choice.plugin) is None
        if is_hashed and then.checksum not in _checksum(choice, made).spellings:
            yield f"the code of {choice.name} has changed"


def _predicting_alike(choices: Iterable[Choice[Any]]) -> Iterator[tuple[str, range]]:
    """For each plugin or base that says so, the versions whose weights predict as they did."""
    for choice in choices:
        for base in choice.plugin.__mro__:
            if (first := vars(base).get("predicts_as_version")) and (
                now := versions.declared(base)
            ):
                yield choice.name if base is choice.plugin else base.__name__, range(first, now)


def sections_of(record: Record) -> dict[str, dict[str, Any]]:
    """Its settings, by section of --set. One that it lacks was at its earlier value."""
    data, model = record.dataset, record.model
    sections = {data.name: data.settings} if data.source == "plugin" else {}
    sections[_section_of(model)] = model.settings
    if model.opened_by == "chat" and model.settings.get("model"):  # Early ones have its folder.
        sections["chat"] = model.settings | {"model": served_name(model.settings["model"])}
    sections |= {one.name: one.settings for one in (record.defense, record.attack) if one}
    sections |= {one.name: one.settings for one in record.threat.plugins}
    sections |= {"train": model.training.settings} if model.training else {}
    sections |= {"threat": record.threat.settings, "protocol": record.protocol}
    return {
        section: values | {n: v for n, v in _earlier().get(section, {}).items() if n not in values}
        for section, values in sections.items()
    }


def _section_of(model: ModelFacts) -> str:
    return model.adapter or (model.opened_by if model.settings else None) or model.name


def flat(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{s}.{name}": value for s, own in sections.items() for name, value in own.items()}


def settings_of(record: Record) -> dict[str, Any]:
    return flat(sections_of(record))


def recipe_of(record: Record) -> dict[str, Any]:
    """What its model and defense were asked to be, whatever the data and the seed."""
    model, sections = record.model, sections_of(record)
    own = {_section_of(model), record.defense.name, "train"}
    settings = flat({name: values for name, values in sections.items() if name in own})
    return {"--model": model.name, "--defense": record.defense.name, **settings}


def trained_from(rows: str, vectors: str | None, file: str | None) -> dict[str, Any]:
    """`rows` and `file` are checksums."""
    file = file and file[:12]
    return {"the training data": rows[:12], "--vectors": vectors, "the vector file": file}


def training_of(record: Record) -> dict[str, Any]:
    """The recipe, and what it was trained from."""
    facts = record.model.training
    start = trained_from(facts.checksum, facts.vectors, facts.vectors_checksum) if facts else {}
    threat, swaps = record.threat, record.threat.train_checksum
    if facts and not threat.uses_table:  # Its words are in the vocabulary.
        swaps = swaps or threat.synonyms_checksum
    own = {"--train-synonyms": threat.trained_on, "the training swaps": swaps[:12]} if swaps else {}
    return recipe_of(record) | start | own


def cell_of(record: Record) -> dict[str, Any]:
    """All that makes its cell, under the names that users know.

    A file's columns are no part of it: however they were named, the checksums say what was read.
    """
    data, threat = record.dataset, record.threat
    table = {"--synonyms": threat.synonyms, "the table": threat.synonyms_checksum[:12]}
    return {
        **{"--dataset": data.name, "the data": data.checksum[:12], "--split": data.split},
        **{"the labels": data.labels, "--attack": record.attack and record.attack.name},
        "--threat": threat.name,
        **(table if threat.uses_table else {}),
        **{"--max-swaps": threat.max_swaps, "--max-queries": threat.max_queries},
        "--protect": threat.protected,
        **{f"--{flag}": v for flag, v in (record.goal.flags() if record.goal else {}).items()},
        **training_of(record),
        **settings_of(record),
    }


def cell_key(record: Record) -> str:
    """Compare this, and not `record.cell`, which hashes the settings just as they were stored."""
    return digest(cell_of(record))


def run_of(record: Record) -> dict[str, Any]:
    """Its cell, and its seeds."""
    return cell_of(record) | {"--seed": record.seed, "--attack-seed": record.attack_seed}


def answered_on(record: Record) -> tuple[str, str]:
    """Equal for records whose `model.answers` are to the same texts."""
    return record.dataset.checksum, record.threat.train_checksum or record.threat.synonyms_checksum


def is_same_command(new: Record, old: Record) -> bool:
    """Whether they differ only in a file's name or rows, or in defaults that have changed since."""
    ours, theirs = run_of(new), run_of(old)
    former = {*new.spec.settings(), *old.spec.settings()} - new.spec.chosen() - old.spec.chosen()
    changed = set(_differing(ours, theirs)) - {"the data", "the training data"}
    changed -= {"--synonyms", "--train-synonyms"}  # Their checksums are compared.
    if new.threat.train_threats and new.threat.train_threats == old.threat.train_threats:
        tables = ((one.threat.train_synonyms or one.threat.synonyms) for one in (new, old))
        changed -= {"the training swaps"} if len({*tables}) == 1 else set()  # They follow the rows.
    if ours["the data"] == theirs["the data"]:
        changed -= {"--dataset"}
    if ours.get("the vector file"):
        changed -= {"--vectors"}
    if {*map(label_key, new.dataset.labels)} == {*map(label_key, old.dataset.labels)}:
        changed -= {"the labels"}
    return changed <= former


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    names = _differing(ours, theirs)
    a, b = ({n: "unset" if d.get(n) is None else d[n] for n in names} for d in (ours, theirs))
    return [f"{name} is {a[name]}, not {b[name]}" for name in names[:DIFFERENCES_NAMED]]


def _differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


@cache
def _earlier() -> dict[str, dict[str, Any]]:
    """Of the built-in settings. Another package's plugin is not imported for this."""
    added = registry.added_settings() | {name: s.added() for name, s in HARNESS_SETTINGS.items()}
    lacking = versions.RELEASED["settings that early records lack"]
    return {section: lacking.get(section, {}) | values for section, values in added.items()}
