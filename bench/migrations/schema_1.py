"""From schema 1, which releases up to 0.6.0 wrote, to schema 2.

Its fields stay as they are, and so does the id. The spec is worked out from them.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from bench.core import registry
from bench.core.storage.pretrained import served_name
from bench.data.files.columns import NO_PREMISE
from bench.spec.defaults import changed_settings
from bench.spec.parts import NO_DEFENSE, Ref, flat
from bench.spec.spec import Spec

Json = Mapping[str, Any]

#: The columns with which earlier releases read a file in which bench now finds pairs.
AS_SINGLE_TEXTS = {"premise_column": NO_PREMISE}
_RELEASES = ("0.1.0", "0.2.0", "0.3.0", "0.4.0", "0.5.0", "0.6.0")
#: What the earliest records lack, and what it was then.
_LACKING: dict[str, Json] = {"ran": {"plain": 0}, "train": {"precision": "float32"}}
#: The values of settings that are gone, at which today's code does the same.
_STILL_SO = {("step_floor", 1e-6), ("detach_drawn", False)}
#: A baseline with one of these values came from a command that left the setting out.
_FORMER_DEFAULTS: dict[str, object] = {
    **{"auto.version": 1, "minimax.ramp": 0.0, "ibp.width": 100, "ibp.hidden": 300},
    **{"dne.warm_up": 2, "dne.step_floor": 0.0, "dne.detach_drawn": True},
}
_FORMER_UNDER_IBP = {"train.learning_rate": 3e-3, "bow.pair_hidden": 300}
_FORMER_UNDER_IBP |= {f"{model}.dropout": 0.2 for model in ("bow", "decomatt", "infersent")}
#: Of threats, then and now, so that old and new results still share a table.
_CHECKSUMS = {
    "eefc5dd7dee3f77d3343647be3e1229474510cac80e0132de9c97e1ecf266fff":  # typos
    "2f99fec31636f3b6f0289316c92255e7309d4a07f30b811b16a7841c98fe73df",
    "69215059365717272de8165ff7a294b8e21fc6058079c8e4f7c25f8d372c2fd9":  # strict
    "55b94ba2e733f19b180cfc22b1fbf3c344cb2616e7b4683a0bc705f7840d0fdd",
}  # fmt: skip
#: Other built-ins need no checksum.
_READ_FILES = ("bert", "ga-lm", "lookalikes", "spelling", "strict", "typos")


class Gaps(NamedTuple):
    """What a run of today gives, and a record may lack because its release did not."""

    #: How the model was understood, and any figure. It may also have some past a limit on swaps.
    figures: bool
    #: False alarms, and each `NewerWarning`.
    warnings: bool


def upgraded(record: Json) -> dict[str, Any]:
    """Raises KeyError, TypeError, AttributeError or ValueError if it is damaged."""
    kept = {name: value for name, value in record.items() if name != "former_defaults"}
    return kept | {"schema": 2, "spec": spec_of(record)}


def spec_of(record: Json) -> Spec:
    """The settings that were chosen show only in a spec, so a first one is made without them."""
    plain = _spec(record, set())
    former = _FORMER_DEFAULTS | (_FORMER_UNDER_IBP if record["defense"]["name"] == "ibp" else {})
    changed, chosen = set(changed_settings(plain)), set()
    for kind, ref in plain.refs():
        has_known_defaults = kind == "harness" or registry.described(kind, ref.name)
        for name, value in flat({ref.name: ref.settings}).items():
            if (name in changed or not has_known_defaults) and former.get(name, ()) != value:
                chosen.add(name)
    chosen -= {*record.get("former_defaults", ())}  # These were left out.
    return _spec(record, chosen) if chosen else plain


def may_lack(release: str | None, fields: Collection[str], understood: str | None) -> Gaps:
    """`fields` are those that the record has."""
    is_first = release in _RELEASES[:2] and understood is None
    return Gaps(is_first, is_first or (release in _RELEASES and "others" not in fields))


def _spec(record: Json, chosen: set[str]) -> Spec:
    data, model, defense, threat = (record[n] for n in ("dataset", "model", "defense", "threat"))
    training, stages = model["training"], dict(model.get("versions", {}))
    versions = stages | record.get("versions", {})

    def ref(kind: str, name: str, settings: Json, checksum: str | None = None) -> dict[str, Any]:
        stages.pop(name, None)
        if registry.described(kind, name) and name not in _READ_FILES:
            checksum = None
        return {
            "name": name,
            "version": versions.get(name, 1),
            "settings": _settings(name, settings),
            "checksum": _CHECKSUMS.get(checksum or "", checksum),
            "chosen": sorted(n.rpartition(".")[2] for n in chosen if n.rpartition(".")[0] == name),
        }

    def plugin(kind: str, facts: Json) -> dict[str, Any]:
        return ref(kind, facts["name"], facts["settings"], facts["checksum"])

    members = [plugin("threat", one) for one in threat.get("plugins", ())]
    table = {"name": threat["synonyms"], "checksum": threat["synonyms_checksum"]}
    own: Json | Ref = plugin("defense", defense)
    wrappers = []
    if _is_a_wrapper(record):
        own, wrappers = Ref(name=NO_DEFENSE), [{**dict(own), "words": defense.get("words", ())}]
    if training:
        known = {member["name"]: member for member in members}
        vectors = {"name": training["vectors"], "checksum": training["vectors_checksum"]}
        name = model.get("adapter") or model["name"]
        source = {
            "kind": "trained",
            "model": ref("model", name, model["settings"], model["checksum"]),
            "defense": own,
            "trains_on": [known.get(n, {"name": n}) for n in threat.get("train_threats", ())],
            "train": ref("harness", "train", training["settings"]),
            "vectors": vectors if vectors["name"] else None,
            "rows": training["checksum"],
        }
        if model.get("trained_on"):
            source |= {n: model[n] for n in ("checkpoint", "weights", "trained_on")}
            source["kind"] = "stored"
    else:
        settings = dict(model["settings"])
        source = {"kind": "external", "output": settings.pop("output", None)}
        adapter = model.get("opened_by") or ("hf" if model["weights"] else "py")
        source["adapter"] = ref("adapter", adapter, settings)
        source |= {
            name: model.get(name) for name in ("revision", "prompt", "answer_words", "scores")
        }
    spec = {
        "data": ref("dataset", data["name"], data["settings"])
        | {"kind": data["source"], "split": data["split"], "checksum": data["checksum"]},
        "system": {
            "source": source | {"name": model["name"], "stages": dict(stages)},
            "wrappers": wrappers,
            "table": {
                "name": threat.get("train_synonyms") or table["name"],
                "checksum": threat.get("train_checksum") or table["checksum"],
            },
            "labels": data["labels"],
            "seed": record["seed"],
        },
        "threat": {
            "members": members or [{"name": "synonyms"}],
            "table": table if threat.get("uses_table", True) else None,
            "settings": ref("harness", "threat", threat["settings"]),
            **{n: threat[n] for n in ("max_swaps", "max_queries", "protected") if n in threat},
        },
        "goal": record.get("goal"),
        "attack": record["attack"] and plugin("attack", record["attack"]),
        "protocol": ref("harness", "protocol", record["protocol"]),
        "sample": {
            "examples": record["examples"],
            "seed": record.get("attack_seed", record["seed"]),
        },
    }
    return Spec.model_validate(spec)


def _settings(section: str, stored: Json) -> dict[str, Any]:
    settings = {**stored, **{n: v for n, v in _LACKING.get(section, {}).items() if n not in stored}}
    if section == "chat" and settings.get("model"):  # Early ones have its folder.
        settings["model"] = served_name(settings["model"])
    if section == "dne":
        settings.setdefault("step_floor", 0.0)
        if not settings["coordinated"]:
            settings.setdefault("detach_drawn", True)
    return {n: v for n, v in settings.items() if not any((n, v) == one for one in _STILL_SO)}


def _is_a_wrapper(record: Json) -> bool:
    """Of another package's defense around a trained model, only its plugin can tell."""
    name = record["defense"]["name"]
    return name != NO_DEFENSE and (
        not record["model"]["training"] or name in ("normalise", "spelling")
    )
