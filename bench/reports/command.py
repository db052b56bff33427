"""The command that measures a record's spec again."""

import shlex
from collections.abc import Sequence

from bench.core.settings import as_typed
from bench.results.names import of_plugins
from bench.results.record import Record
from bench.spec.lists import labels_text
from bench.spec.parts import NO_DEFENSE, External, Stored, Trained, flat
from bench.spec.spec import Spec
from bench.threats.text.named import USUAL_THREAT


def command_for(record: Record, threats: Sequence[str] = ()) -> str:
    """For the folder of its run. Every setting is spelt out, since a default may change.

    Given other `threats`, it runs the standard attack on the same model under those.
    """
    spec, data, source = record.spec, record.spec.data, record.spec.system.source
    flags = {name[2:]: value for name, value in spec.named().items() if name.startswith("--")}
    flags |= spec.goal_flags() | {"examples": spec.sample.examples}
    flags["synonyms"] = (spec.threat.table or spec.system.table).name
    flags["protect"] = "WORDS_FILE" if spec.threat.protected else None
    if data.kind != "plugin":
        flags |= {name.replace("_", "-"): column for name, column in data.settings.items()}
    if data.kind == "memory":
        flags["dataset"] = "YOUR_FILE"
    implied = {"threat": [USUAL_THREAT], "split": ["all", "held-out"]}
    implied["attack-seed"] = [flags["seed"]]
    flags |= {flag: None for flag, values in implied.items() if flags[flag] in values}
    flags |= _model(spec) | _files(spec, record.files)
    settings = {name: record.files.get(name, value) for name, value in spec.settings().items()}
    fixed = set()
    if isinstance(source, Stored):  # Training on this data would give another model.
        flags |= dict.fromkeys(("vectors", "train-synonyms", "seed"))
        flags["defense"] = record.files.get("defense")
        flags["synonyms"] = flags["synonyms"] if spec.threat.table and spec.trained_on else None
        flags["model"] = record.files.get("model", f"bench:{record.id}")
        flags["attack-seed"] = spec.sample.seed
        fixed = {*spec.recipe(), "threat.min_count"}
        if "model" in record.files:  # The folder may have other wrappers.
            flags["defense"] = flags["defense"] or spec.system.defense_name
        if flags["defense"]:
            fixed -= {*flat({one.name: one.settings for one in spec.system.wrappers})}
        if source.trained_on:
            flags["labels"] = labels_text(spec.system.labels or ())
    elif isinstance(source, Trained) and source.is_a_users:
        fixed = {f"{source.model.name}.{name}" for name in ("encoder", "head")}
    if threats:
        flags |= {"threat": ",".join(threats), "attack": "auto", "max-swaps": None}
        if isinstance(source, Trained) and source.defense.name != NO_DEFENSE:
            # Left out, a defense would train on the new threats, and be another model.
            flags["train-synonyms"] = flags.get("train-synonyms") or flags["synonyms"]
        gone = [one for one in (spec.attack, *spec.threat.members) if one]
        kept = {one.name for one in spec.system.trains_on}
        fixed |= {*of_plugins(settings, "+".join({one.name for one in gone} - kept))}
    words = ["bench", "run", *(f"--{flag}={v}" for flag, v in flags.items() if v not in (None, ""))]
    for name, value in settings.items():
        if value not in (None, "") and name not in fixed:
            words.append(f"--set={name}={as_typed(value)}")
    return shlex.join(words)


def _model(spec: Spec) -> dict[str, object]:
    """The flags of a user's model."""
    source, labels = spec.system.source, spec.system.labels or ()
    if isinstance(source, Stored) or (isinstance(source, Trained) and not source.is_a_users):
        return {}
    flags: dict[str, object] = {}
    if ":" not in source.name:
        flags = {"model": "YOUR_MODEL", "name": source.name}
    if isinstance(source, External):
        if source.revision and source.name.startswith(("hf:", "prompt:")):
            pinned = f"{source.name.partition('@')[0]}@{source.revision}"
            flags = {"model": pinned, "name": source.name}
        prompt = None if source.prompt is None else "PROMPT_FILE"
        flags |= {"prompt": prompt, "scores": source.scores}
        flags["labels"] = labels_text(spec.system.labels_flag or ())
        return flags
    # Its head may have had the labels in another order.
    columns = list(map(int, str(source.model.settings.get("head", "")).split()))
    if columns != sorted(columns) == list(range(len(labels))):
        flags["labels"] = labels_text(
            label for _, label in sorted(zip(columns, labels, strict=True))
        )
    return flags


def _files(spec: Spec, files: dict[str, str]) -> dict[str, str]:
    """The flags that named a user's files, of which a spec has only the names."""
    flags = {flag: file for flag, file in files.items() if "." not in flag}
    name = spec.system.source.name
    table = flags.pop("train-synonyms", None if spec.has_two_tables else flags.get("synonyms"))
    if table and spec.trained_on:
        flags["train-synonyms"] = spec.trained_on.replace(spec.system.table.name, table, 1)
    if flags.get("model", "").startswith("bench:"):  # On its own data, it is trained again.
        del flags["model"]
    elif "model" in flags:
        usual = flags["model"].split(":", 1)[-1].rpartition("/")[2]
        flags |= {} if name.partition(":")[2] == usual else {"name": name}
    return flags
