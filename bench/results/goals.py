"""A goal by the names of its labels, as flags and records have it."""

import re
from collections.abc import Sequence
from contextlib import suppress

from bench.core.errors import InputError, shortened
from bench.data.dataset import Split
from bench.data.labelled import label_key
from bench.data.splits import fixed_shuffle
from bench.spec.parts import GoalSpec
from bench.threats.goal import Goal

_FLAGS = {
    "threshold_label": "--threshold",
    "source_label": "--source-label",
    "target_label": "--target-label",
}


def parse_goal(threshold: object, source: object, target: object) -> GoalSpec | None:
    """None for the usual goal."""
    names = [None if one is None else str(one).strip() for one in (source, target)]
    goal = GoalSpec(source_label=names[0], target_label=names[1])
    if threshold is not None:
        label, chance = _parse_threshold(threshold)
        goal = goal.but(threshold_label=label, threshold=chance)
    return None if goal == GoalSpec() else goal


def _parse_threshold(given: object) -> tuple[str, float]:
    label, _, number = (part.strip() for part in str(given).rpartition("="))
    with suppress(ValueError):
        chance = round(float(number.removesuffix("%")) / (100 if number.endswith("%") else 1), 15)
        if label and not re.search(r"=[\d.%]+,", label) and 0 < chance < 1:
            return label, chance
    raise InputError(
        f"--threshold {shortened(given)} is not allowed. Give one label and a probability "
        "between 0 and 1, as in toxic=0.8."
    )


def labels_named(goal: GoalSpec | None) -> list[str]:
    return [name for field in _FLAGS if goal and (name := getattr(goal, field)) is not None]


def spelt_as(goal: GoalSpec, labels: Sequence[str], own: Sequence[str] = ()) -> GoalSpec:
    """With each name as `labels` has it. `own` are the model's names for the same classes."""
    known = {
        label_key(name): label
        for names in (own, labels)
        for name, label in zip(names, labels, strict=False)
    }
    spelt = {}
    for field, flag in _FLAGS.items():
        if (name := getattr(goal, field)) is not None:
            if label_key(name) not in known:
                raise InputError(
                    f"{flag} names {shortened(name)!r}, which is no label here. Choose from: "
                    f"{', '.join(labels[:24])}."
                )
            spelt[field] = known[label_key(name)]
    if (source := spelt.get("source_label")) and source == spelt.get("target_label"):
        raise InputError(f"--source-label and --target-label are both {source}. Change one.")
    return goal.model_copy(update=spelt)


def goal_of(facts: GoalSpec | None, labels: Sequence[str], expects_no_label: bool) -> Goal:
    """`labels` are those of the model's classes."""
    facts = facts or GoalSpec()
    own, source, target = (
        None if (n := getattr(facts, f)) is None else labels.index(n) for f in _FLAGS
    )
    threshold = None if own is None or facts.threshold is None else (own, facts.threshold)
    return Goal(threshold, source, target, expects_no_label)


def applies_to(goal: GoalSpec | None, label: str) -> bool:
    """Whether examples of this label are sampled. None can be changed to its own label."""
    return goal is None or (goal.source_label in (None, label) and label != goal.target_label)


def rows_for(goal: GoalSpec | None, split: Split, labels: Sequence[str]) -> list[int]:
    """All that it applies to, in the order of every sample. `labels` are the data's."""
    wanted = [applies_to(goal, label) for label in labels]
    return [row for row in fixed_shuffle(len(split)) if wanted[split.classes[row]]]
