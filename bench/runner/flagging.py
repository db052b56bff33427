"""The label that a filter flags, for the plugins that need to be told."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bench.core import registry
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.settings import Flagging
from bench.runner.cell import Cell
from bench.spec.plugins import R

HARMLESS = re.compile(
    r"ham|clean|harmless|benign|safe|normal|neither|ok(ay)?|fine|legit(imate)?|no(ne)?|false"
    r"|no[nt]?[ _-].+|non(spam|toxic)",
    re.IGNORECASE,
)


def with_flagged_labels(cell: Cell, labels: Sequence[str]) -> Cell:
    """Each `label` setting is given, and spelt as in `labels`, which are the model's."""

    def told(kind: str, ref: R) -> R:
        declared = registry.load(kind, ref.name, Plugin).Settings
        if ref.values is None or not issubclass(declared, Flagging):
            return ref
        asked = {"label": ref.values["label"] or _usual(cell, labels, ref.name)}
        label = {"label": labels[Flagging.parse(ref.name, asked).class_among(labels)]}
        return ref.but(settings=ref.settings | label, values=ref.values | label)

    system = cell.spec.system
    system = system.but(wrappers=tuple(told("defense", one) for one in system.wrappers))
    if cell.spec.trains:
        system = system.but(source=cell.trained.but(model=told("model", cell.trained.model)))
    return replace(cell, spec=cell.spec.but(system=system))


def _usual(cell: Cell, labels: Sequence[str], name: str) -> str:
    if (goal := cell.spec.goal) and goal.threshold_label:
        return goal.threshold_label
    counts = Counter(cell.labels[one] for one in cell.split.classes)
    rarest = min(reversed(labels), key=counts.__getitem__)
    label, why = goal and goal.source_label, "the source label"
    if label == rarest:
        return rarest
    # Under --source-label ham the question is whether ham can be made to trip a spam filter.
    if not label or HARMLESS.fullmatch(label):
        label, why = rarest, "the rarest label"
    said = f"{name} flags {label!r}, {why}. For another: --set {name}.label=LABEL."
    cell.inputs.once("notice", notice, said)
    return label
