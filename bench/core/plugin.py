"""What data sets, models, defenses and attacks have in common."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from bench.core import settings as base

#: What a model may offer, worded to follow "a model that can".
TRAITS = {
    "texts": "classify single texts",
    "pairs": "classify sentence pairs",
    "training": "be trained by bench",
    "gradients": "give gradients",
    "bounds": "pass interval bounds through its layers",
    "windows": "be proven by the relaxation",
    "hypothesis": "encode the hypothesis apart from the premise",
}


class Plugin:
    """The first line of a plugin's docstring is its entry in `bench list`."""

    Settings: ClassVar[type[base.Settings]] = base.Settings
    #: Raised with any change to its results. Without one, its source stands for its version.
    version: ClassVar[int | None] = None
    #: If only its training has changed: weights from this version on still predict as they did.
    predicts_as_version: ClassVar[int | None] = None
    #: Defaults that differ on a data set: {data set: {setting: value}}. `train.` names count too.
    dataset_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    #: The same where the defense trains on a threat, by `THREAT` or `THREAT on DATA`. They win.
    threat_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    #: Defaults of the `train` settings. A model's override a data set's, and a defense's both.
    train_defaults: ClassVar[Mapping[str, Any]] = {}
    #: A cell exists if its model offers what its data set, defense and attack need. A defense or
    #: an attack that needs `pairs` also needs data of pairs.
    needs: ClassVar[frozenset[str]] = frozenset()
    offers: ClassVar[frozenset[str]] = frozenset()

    settings: Any

    @classmethod
    def resources(cls, settings: Any) -> dict[str, Any]:
        """Fetch whatever else the results depend on, and describe it in JSON.

        It is called before any training, and the answer is part of the plugin's checksum.
        """
        return {}

    @classmethod
    def train_defaults_on(cls, dataset: str) -> dict[str, Any]:
        special = cls.dataset_defaults.get(dataset, {}).items()
        return {name.removeprefix("train."): v for name, v in special if name.startswith("train.")}


def obstacle(model: str, offers: Iterable[str], other: str, needs: Iterable[str]) -> str | None:
    """Why the model cannot go with the other plugin, if it cannot."""
    for trait in sorted(set(needs) - set(offers)):
        return f"{other} needs a model that can {TRAITS.get(trait, trait)}, and {model} cannot"
    return None
