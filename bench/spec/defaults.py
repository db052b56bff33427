"""Defaults: the one place that knows which of a run's plugins has the last word on a setting."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from bench.core import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.registry import Choice
from bench.core.settings import Settings
from bench.core.versions import declared
from bench.spec.lists import section_of
from bench.spec.parts import Ref, Trained, flat
from bench.spec.plugins import R, choice_of, without_deleted_settings
from bench.spec.spec import Spec, differing
from bench.threats.threat_model import ProtocolSettings, ThreatSettings
from bench.training.settings import TrainSettings

#: The sections of --set that belong to no plugin.
HARNESS_SETTINGS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "threat": ThreatSettings,
    "protocol": ProtocolSettings,
}
#: When it applies: on which `dataset`, with which `model`, on `pairs`, if the model is `costly`, or
#: by the threat that the defense `trains_on`.
#: And values for the plugin's own settings, or for those that start with `model.` or `train.`.
Rule = tuple[Mapping[str, Any], Mapping[str, Any]]
Values = dict[str, Any]


def rules_of(plugin: type[Plugin], models: Mapping[str, type[Plugin]]) -> list[Rule]:
    """All that it declares about defaults. A later rule wins."""

    def fitting(values: Mapping[str, Any]) -> dict[str, Any]:
        """A subclass may inherit a wish for a setting that it lacks."""
        return {n: v for n, v in values.items() if "." in n or n in plugin.Settings.model_fields}

    rules: list[Rule] = [
        ({}, flat({"train": plugin.train_defaults})),
        ({}, flat({"model": getattr(plugin, "model_defaults", {})})),
        ({"costly": True}, fitting(getattr(plugin, "costly_defaults", {}))),
    ]
    rules += [({"model": n}, fitting(v)) for n, v in getattr(plugin, "defaults_with", {}).items()]
    if on_pairs := getattr(plugin, "defaults_on_pairs", None):
        rules += [({"model": n, "pairs": True}, fitting(on_pairs(m))) for n, m in models.items()]
    rules += [({"dataset": name}, values) for name, values in plugin.dataset_defaults.items()]
    for name, values in plugin.threat_defaults.items():
        when = zip(("trains_on", "dataset"), name.split(" on "), strict=False)
        rules.append((dict(when), fitting(values)))
    return [rule for rule in rules if rule[1]]


def _layers(
    kind: str, known: Collection[str], rules: Mapping[str, Sequence[Rule]], situation: Values
) -> list[Values]:
    """What overrides the fields' own defaults, the weakest first.

    `kind` is `train`, or that of a plugin with these `known` settings. `rules` are by kind.
    """

    def wishes(owner: str, section: str) -> list[Values]:
        own, now = rules.get(owner, ()), situation.items()
        return [_in_section(section, values) for when, values in own if when.items() <= now]

    if kind == "train":
        return [one for owner in ("dataset", "model", "defense") for one in wishes(owner, kind)]
    of_the_defense = wishes("defense", kind) if kind == "model" else []
    return [{n: one[n] for n in known if n in one} for one in of_the_defense] + wishes(kind, "")


def _in_section(section: str, values: Mapping[str, Any]) -> Values:
    return {n.rpartition(".")[2]: v for n, v in values.items() if section_of(n) == section}


def _merged(layers: Sequence[Values]) -> Values:
    return {name: value for layer in layers for name, value in layer.items()}


class Resolver:
    """Gives a draft its settings. `asked` has those of --set."""

    def __init__(self, draft: Spec, asked: Values, pairs: bool, trains_on: str = "") -> None:
        self._asked, source, data = asked, draft.system.source, draft.data
        names = _owners(draft)
        self._plugins: dict[str, Any] = {k: registry.load(k, n, Plugin) for k, n in names.items()}
        self._situation: Values = names | {"dataset": data.name, "pairs": pairs}
        self._situation["trains_on"] = trains_on
        if isinstance(source, Trained):
            model, defense = self._of("model", source.model), self._of("defense", source.defense)
            source = source.but(model=model, defense=defense, train=self._of("train", source.train))
            self._situation["costly"] = self._plugins["model"].is_transformer()
        else:
            source = source.but(adapter=self._of("adapter", source.adapter))
            adapter: Any = choice_of("adapter", Plugin, source.adapter)
            self._situation["costly"] = adapter.plugin.is_costly(adapter.settings)
        wrappers = tuple(self._of("defense", one) for one in draft.system.wrappers)
        self.spec = draft.but(
            data=self._of("dataset", data),
            system=draft.system.but(source=source, wrappers=wrappers),
            threat=draft.threat.but(settings=self._of("harness", draft.threat.settings)),
            protocol=self._of("harness", draft.protocol),
        )

    def new(self, kind: str, name: str) -> Ref:
        """An attack or a threat for this spec."""
        return self._of(kind, Ref(name=name, values={}))

    def _of(self, kind: str, draft: R) -> R:
        """The draft's own values are weaker than any default. One without any is a record's."""
        name, asked = draft.name, _in_section(draft.name, self._asked)
        if draft.values is None:
            return _changed(draft, asked) if asked and changeable(kind, draft) else draft
        plugin = registry.load(kind, name, Plugin) if kind in registry.GROUPS else None
        models = {self._situation[k]: one for k, one in self._plugins.items() if k == "model"}
        plugins = self._plugins | ({kind: plugin} if plugin else {})
        rules = {owner: rules_of(one, models) for owner, one in plugins.items()}
        known = plugin.Settings.names() if plugin else ()
        layers = [draft.values, *_layers(kind, known, rules, self._situation)]

        def parsed(*layers: Values) -> Any:
            if kind == "train":
                return TrainSettings.layered(layers)
            if kind == "harness":
                return HARNESS_SETTINGS[name].parse(name, _merged(layers))
            return Choice.of(kind, Plugin, name, _merged(layers)).settings

        settings, unrecorded = parsed(*layers, asked), getattr(plugin, "unrecorded", ())
        chosen = differing(settings.to_dict(), parsed(*layers).to_dict()) if asked else []
        return draft.but(
            version=(plugin and declared(plugin)) or 1,
            settings={n: v for n, v in settings.stored().items() if n not in unrecorded},
            chosen=tuple(sorted({*chosen, *draft.chosen} - {*unrecorded})),
            values=settings.as_given(),
        )


def _owners(spec: Spec) -> dict[str, str]:
    """By kind, the plugins that have a say in others' defaults."""
    names = {"dataset": spec.data.name} if spec.data.kind == "plugin" else {}
    if isinstance(source := spec.system.source, Trained):
        names |= {"model": source.model.name, "defense": source.defense.name}
    return names


def changeable(kind: str, ref: Ref) -> tuple[str, ...]:
    """Those of its settings that trained weights do not fix."""
    plugin = registry.load(kind, ref.name, Plugin) if kind == "defense" else None
    return getattr(plugin, "prediction_settings", ())


def _changed(stored: R, asked: Mapping[str, Any]) -> R:
    """A stored model's defense, which is to predict otherwise."""
    name, free = stored.name, changeable("defense", stored)
    kept = without_deleted_settings("defense", stored)
    settings = choice_of("defense", Plugin, kept.but(settings=kept.settings | {**asked})).settings
    if fixed := sorted(asked.keys() - {*free}):
        raise InputError(
            f"The settings of a bench: model are fixed, {name}.{fixed[0]} among them. "
            f"Only these can change: {', '.join(f'{name}.{setting}' for setting in free)}."
        )
    deleted = {n: v for n, v in stored.settings.items() if n not in kept.settings}
    chosen = tuple(sorted({*stored.chosen, *asked}))
    return stored.but(settings=settings.stored() | deleted, chosen=chosen)


def changed_settings(spec: Spec) -> list[str]:
    """Those that are not at today's default, or are gone. Only built-in plugins are known."""
    owners, sections, changed = _owners(spec), spec.sections(), []
    trains_on = "+".join(threat.name for threat in spec.system.trains_on)
    for kind, ref in spec.refs():
        if (usual := _built_in_defaults(kind, ref.name, False, trains_on, **owners)) is not None:
            # The standard attack is at a later version on a costly model.
            costly = _built_in_defaults(kind, ref.name, True, trains_on, **owners) or {}
            own = [
                (n, v)
                for n, v in sections[ref.name].items()
                if n != "version" or v != costly.get(n)
            ]
            changed += [f"{ref.name}.{n}" for n, v in own if n not in usual or usual[n] != v]
    return changed


@cache
def _built_in_defaults(
    kind: str, name: str, costly: bool, trains_on: str, **owners: str
) -> Values | None:
    """From `plugins.json`, so that reading a board imports no plugin."""
    about = {k: registry.described(k, one) for k, one in (owners | {kind: name}).items()}
    rules = {owner: one.get("rules", ()) for owner, one in about.items()}
    situation: Values = owners | {"pairs": "pairs" in about.get("dataset", {}).get("needs", ())}
    situation |= {"costly": costly, "trains_on": trains_on}
    if (kind, name) == ("harness", "train"):
        return TrainSettings.layered(_layers(name, (), rules, situation)).to_dict()
    if kind == "harness":
        return HARNESS_SETTINGS[name]().to_dict() if name in HARNESS_SETTINGS else None
    if not about[kind]:
        return None
    usual = {setting["name"]: setting["default"] for setting in about[kind]["settings"]}
    return usual | _merged(_layers(kind, usual, rules, situation))
