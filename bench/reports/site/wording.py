"""Models, threats and counts in words that need no manual."""

from collections.abc import Callable, Iterable, Sequence

from bench.results.names import (
    data_title,
    defense_with_settings,
    model_title,
    picked,
    spelt,
    threat_settings,
    varying,
)
from bench.results.record import Record
from bench.spec.parts import NO_DEFENSE

#: It may change what a text means, so only what is proven under it says much.
ANY = "any"
#: In the order in which a filter meets them.
THREATS = {
    "padding": "added text",
    "disguise": "disguised spellings",
    "typos": "typos",
    "lookalikes": "look-alike letters",
    "synonyms": "synonym swaps",
    "strict": "synonyms that fit the sentence",
    "rewordings": "rewordings",
    ANY: "arbitrary edits",
}


def in_words(parts: Iterable[str], last: str = "and") -> str:
    *first, final = dict.fromkeys(parts)
    return f"{', '.join(first)} {last} {final}" if first else final


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def threats_in(records: Iterable[Record]) -> set[str]:
    return {part for record in records for part in record.threat.name.split("+")}


def threat_words(record: Record, peers: Sequence[Record]) -> str:
    """With all that narrows it, and whatever else tells it from the tests of its `peers`."""

    def if_unlike(detail: Callable[[Record], object], among: Sequence[Record] = peers) -> object:
        return detail(record) if any(detail(one) != detail(record) for one in among) else None

    threat = record.threat
    same = [one for one in peers if one.threat.name == threat.name]
    details = {
        "{} table": threat.uses_table and if_unlike(lambda one: one.threat.synonyms, same),
        "on {}": if_unlike(data_title),
        "only texts labelled {}": if_unlike(lambda one: one.spec.goal_flags().get("source-label")),
        "at most {} tries a text": if_unlike(lambda one: one.threat.max_queries, same),
    }
    said = [phrase.format(value) for phrase, value in details.items() if value]
    name = " with ".join(THREATS.get(part, part) for part in threat.name.split("+"))
    return f"{name} ({'; '.join(more)})" if (more := [*said, *narrowings(record)]) else name


def narrowings(record: Record) -> list[str]:
    threat, goal, most = record.threat, record.spec.goal_flags(), record.threat.max_swaps
    each = {
        "{}": spelt(threat_settings(record)),
        "at most {} a text": counted(most, "edit") if isinstance(most, int) else None,
        "at most {} of the words": most if isinstance(most, str) else None,
        "{} left alone": threat.protected and counted(len(threat.protected), "word"),
        "with the threshold {}": goal.get("threshold"),
        "only changes to {} count": goal.get("target-label"),
    }
    return [phrase.format(value) for phrase, value in each.items() if value]


def model_names(firsts: Sequence[Record]) -> list[str]:
    """From each model's first record, oldest first. No two are alike."""
    plain, names = [_model_name(record, firsts) for record in firsts], []
    for name, record in zip(plain, firsts, strict=True):
        twins = [one for other, one in zip(plain, firsts, strict=True) if other == name]
        tags = [_recipe_among(one, twins) for one in twins]
        if len({*tags}) < len(twins):
            in_turn = [f"version {n + 1} of {len(twins)}" for n in range(len(twins))]
            tags = ["older", "newer"] if len(twins) == 2 else in_turn
        tag = next(tag for tag, one in zip(tags, twins, strict=True) if one is record)
        names.append(f"{name} ({tag})" if twins[1:] else name)
    return names


def _model_name(record: Record, peers: Sequence[Record]) -> str:
    model, defense = model_title(record), defense_with_settings(record)
    if defense != NO_DEFENSE:
        return f"{model} with {defense}"
    is_defended = any(model_title(one) == model and one.defense.name != defense for one in peers)
    return f"{model} with no defense" if is_defended else model


def _recipe_among(record: Record, twins: Sequence[Record]) -> str:
    own = picked(record, [name for name in varying(twins) if name in record.spec.recipe()])
    if record.model.training and any(one.seed != record.seed for one in twins):
        own["seed"] = record.seed
    return spelt(own)
