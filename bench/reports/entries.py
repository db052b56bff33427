"""Entries: the records that follow the board's one protocol, which docs/leaderboard.md states."""

from collections.abc import Iterator, Sequence

from bench.core import registry
from bench.results.names import of_plugins
from bench.results.record import Record
from bench.spec.defaults import changed_settings
from bench.threats.text.named import COUNTER_FITTED_CHECKSUM, USUAL_THREAT

TABLE, ATTACK = "counter-fitted", "auto"
EXAMPLES, TRANSFORMER_EXAMPLES = 1000, 200
#: The settings of a model or a defense that an entry may choose, beside all of `train`.
FREE = ("encoder", "max_tokens", "predict")
MAY_HAVE_SEEN = (
    "A model that was trained elsewhere may have seen these public test texts, which would make "
    "its figures too high."
)


def departures(record: Record) -> Iterator[str]:
    """How it departs from the protocol. An entry does not."""
    data, threat, model = record.dataset, record.threat, record.model
    is_public = data.source == "plugin" and registry.described("dataset", data.name)
    if not is_public or data.split != "test" or data.synthetic:
        yield "the data is no built-in test split"
    if not registry.described("threat", threat.name):
        yield "the threat is not one built-in threat"
    is_other = (threat.synonyms, threat.synonyms_checksum) != (TABLE, COUNTER_FITTED_CHECKSUM)
    if threat.train_synonyms or (threat.uses_table and is_other):
        yield f"the table is not {TABLE}"
    if {*threat.train_threats} - {USUAL_THREAT, threat.name}:
        yield "it trained on another threat"
    if not record.attack or record.attack.name != ATTACK:
        yield f"the attack is not {ATTACK}"
    if threat.max_swaps or threat.max_queries or threat.protected or record.goal:
        yield "the attack has a limit or a goal"
    is_transformer = "bert" in (model.name, model.adapter) or model.opened_by in ("hf", "prompt")
    sizes = [TRANSFORMER_EXAMPLES, EXAMPLES] if is_transformer else [EXAMPLES]
    if record.examples not in sizes:
        yield f"N is not {' or '.join(f'{size:,}' for size in sizes)}"
    # A defense may have defaults of its own for the model, and only a built-in one's are known.
    are_known = all(registry.described("defense", one) for one in record.defense.name.split("+"))
    for name in unusual_settings(record):
        if are_known or name.rpartition(".")[0] != model.name:
            yield f"{name} is not at its default"


def unusual_settings(record: Record) -> list[str]:
    """Of those that the protocol fixes."""
    plugins = (record.dataset, record.model, record.defense, record.threat)
    fixed = "+".join([*(plugin.name for plugin in plugins), ATTACK, "protocol", "threat"])
    changed = of_plugins(changed_settings(record.spec), fixed)
    return [name for name in changed if name.rpartition(".")[2] not in FREE]


def is_entry(record: Record) -> bool:
    return not any(departures(record))


def is_from_elsewhere(record: Record) -> bool:
    """Whether its model has learnt from more than this data set's training rows."""
    return bool(record.model.training is None or record.model.adapter or record.model.trained_on)


def about_entries(records: Sequence[Record]) -> list[Record]:
    """The entries, and other attacks on their weights."""
    models = {(r.spec.contest_key, r.model.name, r.model.weights) for r in records if is_entry(r)}
    return [r for r in records if (r.spec.contest_key, r.model.name, r.model.weights) in models]


def experiments(records: Sequence[Record]) -> list[Record]:
    """All that is no entry, with the entries of the same models to compare it with."""
    models = {(r.spec.contest_key, r.spec.model_key) for r in records if not is_entry(r)}
    return [r for r in records if (r.spec.contest_key, r.spec.model_key) in models]
