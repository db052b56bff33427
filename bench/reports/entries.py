"""Entries: the records that follow the board's one protocol, which docs/leaderboard.md states."""

from collections.abc import Iterator, Sequence

from bench.core import registry
from bench.results.names import is_standard, of_plugins, unusual
from bench.results.record import Record
from bench.threats.text.named import ANY_EDITS, ANY_THREAT, COUNTER_FITTED_CHECKSUM, USUAL_THREAT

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
    threat, model = record.threat, record.model
    if not _is_on_a_test_split(record):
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
    usual_limit = ANY_EDITS if threat.name == ANY_THREAT else None
    if threat.max_swaps != usual_limit or threat.max_queries or threat.protected or record.goal:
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
    changed = of_plugins(unusual(record), fixed)
    return [name for name in changed if name.rpartition(".")[2] not in FREE]


def is_entry(record: Record) -> bool:
    return not any(departures(record))


def flagged_label(record: Record) -> str:
    """Empty, unless it is the record of a filter."""
    return (record.goal and record.goal.source_label) or ""


def is_filter_entry(record: Record) -> bool:
    """Under the standard attack, on all the examples of one label of a built-in test split."""
    is_whole = record.examples == record.dataset.rows_for_the_goal
    is_attacked = is_standard(record) and bool(flagged_label(record))
    return is_attacked and is_whole and _is_on_a_test_split(record)


def _is_on_a_test_split(record: Record) -> bool:
    data = record.dataset
    is_built_in = data.source == "plugin" and bool(registry.described("dataset", data.name))
    return is_built_in and data.split == "test" and not data.synthetic


def is_from_elsewhere(record: Record) -> bool:
    """Whether its model has learnt from more than this data set's training rows."""
    return bool(record.model.training is None or record.model.adapter or record.model.trained_on)


def may_have_seen(record: Record) -> bool:
    """Whether its model may have been trained on the test texts, as anyone's can on public data."""
    return record.dataset.source == "plugin" and is_from_elsewhere(record)


def about_entries(records: Sequence[Record]) -> list[Record]:
    """The entries, and other attacks on their weights."""
    models = {(r.spec.contest_key, r.model.name, r.model.weights) for r in records if is_entry(r)}
    return [r for r in records if (r.spec.contest_key, r.model.name, r.model.weights) in models]


def experiments(records: Sequence[Record]) -> list[Record]:
    """All that is no entry, with the entries of the same models to compare it with."""
    others = (record for record in records if not (is_entry(record) or is_filter_entry(record)))
    models = {(r.spec.contest_key, r.spec.model_key) for r in others}
    return [r for r in records if (r.spec.contest_key, r.spec.model_key) in models]
