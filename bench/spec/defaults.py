"""Defaults: the one place that knows which of a run's plugins has the last word on a setting."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from bench import registry
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.spec.spec import Spec, Trained
from bench.threats.threat_model import ProtocolSettings, ThreatSettings
from bench.training.settings import TrainSettings

#: The sections of --set that belong to no plugin.
HARNESS_SETTINGS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "threat": ThreatSettings,
    "protocol": ProtocolSettings,
}
#: When it applies, by the fields of `Situation`; and values for the plugin's own settings, or for
#: those that start with `model.` or `train.`.
Rule = tuple[Mapping[str, Any], Mapping[str, Any]]


class Situation(NamedTuple):
    dataset: str
    #: The plugin that bench trains, if any.
    model: str = ""
    pairs: bool = False
    costly: bool = False


def rules_of(plugin: type[Plugin], models: Mapping[str, type[Plugin]]) -> list[Rule]:
    """All that it declares about defaults. A later rule wins."""

    def under(section: str, values: Mapping[str, Any]) -> dict[str, Any]:
        return {f"{section}.{name}": value for name, value in values.items()}

    def fitting(values: Mapping[str, Any]) -> dict[str, Any]:
        """A subclass may inherit a wish for a setting that it lacks."""
        return {n: v for n, v in values.items() if "." in n or n in plugin.Settings.model_fields}

    rules: list[Rule] = [
        ({}, under("train", plugin.train_defaults)),
        ({}, under("model", getattr(plugin, "model_defaults", {}))),
        ({"costly": True}, fitting(getattr(plugin, "costly_defaults", {}))),
    ]
    rules += [({"model": n}, fitting(v)) for n, v in getattr(plugin, "defaults_with", {}).items()]
    if on_pairs := getattr(plugin, "defaults_on_pairs", None):
        rules += [({"model": n, "pairs": True}, fitting(on_pairs(m))) for n, m in models.items()]
    rules += [({"dataset": name}, values) for name, values in plugin.dataset_defaults.items()]
    return [rule for rule in rules if rule[1]]


def defaults(
    kind: str, rules: Mapping[str, Sequence[Rule]], situation: Situation, names: Sequence[str]
) -> list[dict[str, Any]]:
    """What overrides the fields' own defaults, the weakest first.

    `kind` is that of a plugin with settings of these `names`, or `train`. `rules` are by kind.
    """

    def wishes(owner: str, section: str) -> list[dict[str, Any]]:
        return [
            {n.rpartition(".")[2]: v for n, v in values.items() if n.rpartition(".")[0] == section}
            for when, values in rules.get(owner, ())
            if when.items() <= situation._asdict().items()
        ]

    if kind == "train":
        return [one for owner in ("dataset", "model", "defense") for one in wishes(owner, kind)]
    of_the_defense = wishes("defense", kind) if kind == "model" else []
    return [{n: one[n] for n in names if n in one} for one in of_the_defense] + wishes(kind, "")


def changed_settings(spec: Spec) -> list[str]:
    """Those that are not at today's default, or are gone. Only built-in plugins are known."""
    source, sections, changed = spec.system.source, spec.sections(), []
    model, defense = ("", "")
    if isinstance(source, Trained):
        model, defense = source.model.name, source.defense.name
    dataset = spec.data.name if spec.data.kind == "plugin" else ""
    for kind, ref in spec.refs():
        if (usual := _built_in_defaults(kind, ref.name, dataset, model, defense)) is not None:
            own = sections[ref.name].items()
            changed += [f"{ref.name}.{n}" for n, v in own if n not in usual or usual[n] != v]
    return changed


@cache
def _built_in_defaults(
    kind: str, name: str, dataset: str, model: str, defense: str
) -> dict[str, Any] | None:
    """From `plugins.json`, so that reading a board imports no plugin."""
    names = {"dataset": dataset, "model": model, "defense": defense, kind: name}
    about = {owner: registry.described(owner, one) for owner, one in names.items()}
    rules = {owner: one.get("rules", ()) for owner, one in about.items()}
    situation = Situation(dataset, model, "pairs" in about["dataset"].get("needs", ()))
    if kind == "harness":
        if name != "train":
            return HARNESS_SETTINGS[name]().to_dict() if name in HARNESS_SETTINGS else None
        return TrainSettings.layered(defaults(name, rules, situation, ())).to_dict()
    if not about[kind]:
        return None
    usual = {setting["name"]: setting["default"] for setting in about[kind]["settings"]}
    for values in defaults(kind, rules, situation, list(usual)):
        usual |= values
    return usual
