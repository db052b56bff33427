"""What data sets, models, defenses and attacks have in common."""

from collections.abc import Mapping
from typing import Any, ClassVar

from bench.core import settings as base


class Plugin:
    """The first line of a plugin's docstring is its entry in `bench list`."""

    Settings: ClassVar[type[base.Settings]] = base.Settings
    #: Defaults that differ on a data set: {data set: {setting: value}}.
    dataset_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    settings: Any
