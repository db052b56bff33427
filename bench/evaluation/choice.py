"""A plugin together with its settings for one cell."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from bench import registry
from bench.core.digests import class_digest, digest
from bench.core.errors import InputError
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
        wishes: Mapping[str, Any] = {},
    ) -> "Choice[P]":
        """`wishes` are another plugin's defaults for this one, which apply where it has them."""
        plugin, name = registry.load(kind, name, base), name.lower()
        if inspect.isabstract(plugin):
            lacks = ", ".join(sorted(getattr(plugin, "__abstractmethods__", ())))
            raise InputError(f"The {kind} {name} does not define: {lacks}.")
        values = {
            key: value for key, value in wishes.items() if key in plugin.Settings.model_fields
        }
        values |= {
            k: v for k, v in plugin.dataset_defaults.get(dataset, {}).items() if "." not in k
        }
        values |= overrides.get(name, {})
        if argument := name.partition(":")[2]:
            values[getattr(plugin, "argument")] = argument  # noqa: B009
        settings: Settings = plugin.Settings.parse(name, values)
        return cls(name, plugin, settings)

    @cached_property
    def resources(self) -> dict[str, Any]:
        return self.plugin.resources(self.settings)

    @cached_property
    def facts(self) -> PluginFacts:
        checksum = digest(class_digest(self.plugin), self.resources)
        return PluginFacts(name=self.name, settings=self.settings.to_dict(), checksum=checksum)
