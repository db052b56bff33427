"""A plugin together with its settings for one cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bench import registry
from bench.core.digests import class_digest
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.records.record import PluginFacts

P = TypeVar("P", bound=Plugin)


@dataclass(frozen=True)
class Choice(Generic[P]):
    name: str
    plugin: type[P]
    #: An instance of the plugin's own `Settings`.
    settings: Any

    @classmethod
    def of(
        cls,
        kind: str,
        base: type[P],
        name: str,
        overrides: Mapping[str, Mapping[str, Any]],
        dataset: str = "",
    ) -> "Choice[P]":
        plugin, name = registry.load(kind, name, base), name.lower()
        values = {**plugin.dataset_defaults.get(dataset, {}), **overrides.get(name, {})}
        settings: Settings = plugin.Settings.parse(name, values)
        return cls(name, plugin, settings)

    @property
    def facts(self) -> PluginFacts:
        return PluginFacts(
            name=self.name, settings=self.settings.to_dict(), checksum=class_digest(self.plugin)
        )
