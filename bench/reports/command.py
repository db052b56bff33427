"""The command that measures a record's cell again."""

import shlex

from bench.core.settings import as_typed
from bench.records.identity import recipe_of, settings_of
from bench.records.record import Record


def command_for(record: Record) -> str:
    """For the folder of its run. Every setting is spelt out, since a default may change."""
    model, threat, data = record.model, record.threat, record.dataset
    dataset = "YOUR_FILE" if data.source == "memory" else data.name
    flags: dict[str, object] = {"dataset": dataset, "model": model.name}
    answers = zip(data.labels, model.answer_words or (), strict=False)
    labels = ",".join([f"{label}={word}" for label, word in answers] or data.labels)
    is_default = data.labels == sorted(data.labels) == (model.answer_words or data.labels)
    if is_default and any("," in label for label in data.labels):  # --labels would split it.
        labels = ""
    if model.adapter:
        labels = "" if model.trained_on else _labels_of_head(record)
    if model.revision and model.name.startswith(("hf:", "prompt:")):
        flags["model"] = f"{model.name.partition('@')[0]}@{model.revision}"
        flags["name"] = model.name
    if data.source != "plugin":
        flags |= {name.replace("_", "-"): column for name, column in data.settings.items()}
    if model.training and not model.adapter:
        flags["vectors"] = model.training.vectors
    elif ":" in model.name:
        flags["labels"] = labels
    else:
        flags |= {"model": "YOUR_MODEL", "name": model.name, "labels": labels}
    flags["prompt"] = None if model.prompt is None else "PROMPT_FILE"
    flags["scores"] = model.scores
    flags |= {"defense": record.defense.name, "attack": record.attack and record.attack.name}
    is_implied = data.split in ("all", "held-out")
    flags |= {"split": None if is_implied else data.split, "examples": record.examples}
    flags |= {"seed": record.seed, "synonyms": threat.synonyms}
    flags["threat"] = None if threat.is_usual else threat.name
    flags["train-synonyms"] = threat.trained_on
    flags |= {"max-swaps": threat.max_swaps, "max-queries": threat.max_queries}
    flags["protect"] = "WORDS_FILE" if threat.protected else None
    flags["attack-seed"] = None if record.attack_seed == record.seed else record.attack_seed
    flags |= record.spec.goal_flags()
    flags |= _files(record)
    settings = {name: record.files.get(name, one) for name, one in settings_of(record).items()}
    settings.pop(f"{model.opened_by}.output", None)  # The goal names it.
    if model.trained_on:  # Training on this data would give another model.
        flags |= dict.fromkeys(("defense", "vectors", "train-synonyms", "seed"))
        flags["defense"] = record.files.get("defense")
        flags["synonyms"] = flags["synonyms"] if threat.uses_table and threat.trained_on else None
        flags["model"] = record.files.get("model", f"bench:{record.id}")
        flags["attack-seed"] = record.attack_seed
        fixed = {*recipe_of(record), "threat.min_count"}
        settings = {name: value for name, value in settings.items() if name not in fixed}
    words = ["bench", "run", *(f"--{flag}={v}" for flag, v in flags.items() if v not in (None, ""))]
    for name, value in settings.items():
        if value not in (None, "") and not (model.adapter and name.endswith((".encoder", ".head"))):
            words.append(f"--set={name}={as_typed(value)}")
    return shlex.join(words)


def _labels_of_head(record: Record) -> str:
    """Of a user's transformer that was trained on, if its head had them in another order."""
    columns = list(map(int, str(record.model.settings.get("head", "")).split()))
    usual = list(range(len(record.dataset.labels)))
    if columns == usual or sorted(columns) != usual:
        return ""
    return ",".join(label for _, label in sorted(zip(columns, record.dataset.labels, strict=True)))


def _files(record: Record) -> dict[str, str]:
    """The flags that named a user's files, of which the rest of a record has only the names."""
    flags = {flag: file for flag, file in record.files.items() if "." not in flag}
    model, threat = record.model, record.threat
    table = flags.pop("train-synonyms", None if threat.train_synonyms else flags.get("synonyms"))
    if table and (trained := threat.trained_on):
        name = threat.train_synonyms or threat.synonyms
        flags["train-synonyms"] = trained.replace(name, table, 1)
    if flags.get("model", "").startswith("bench:"):  # On its own data, it is trained again.
        del flags["model"]
    elif "model" in flags:
        usual = flags["model"].split(":", 1)[-1].rpartition("/")[2]
        flags |= {} if model.name.partition(":")[2] == usual else {"name": model.name}
    return flags
