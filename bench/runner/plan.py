"""From names to cells. Everything is loaded and checked here, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import torch

from bench import registry
from bench.core import cache
from bench.core.errors import InputError
from bench.core.files import require_writable
from bench.evaluation.attack import Attack
from bench.evaluation.protocol import ProtocolSettings
from bench.models.function import PREFIX, Predict, import_function
from bench.models.model import Model
from bench.runner.choice import Choice
from bench.runner.ready import Ready
from bench.runner.source import Source
from bench.runner.spec import HARNESS_SETTINGS, Names, Spec, listed
from bench.runner.subject import Subject
from bench.runner.trained import Blueprint, Trained
from bench.text.synonyms import Synonyms, load_synonyms
from bench.text.threat import ThreatSettings
from bench.training.defense import Defense
from bench.training.settings import TrainSettings


@dataclass(frozen=True)
class UsersModel:
    name: str
    function: Predict
    #: The label of each output column, if the user gave them.
    columns: Sequence[str] | None


@dataclass(frozen=True)
class Job:
    """One model, and the attacks on it: a cell for each."""

    spec: Spec
    source: Source
    subject: Subject
    seed: int
    attacks: Sequence[Choice[Attack] | None]
    threat: ThreatSettings
    protocol: ProtocolSettings
    device: torch.device


def expand(kind: str, names: Names) -> list[str]:
    """The names of a flag, each once, with `all` spelt out. Paths keep their letter case."""
    known = registry.names(kind)
    expanded = []
    for name in listed(f"--{kind}", names):
        lower = name.lower()
        expanded += known if lower == "all" else [lower if lower in known else name]
    return list(dict.fromkeys(expanded))


def open_models(
    names: Names, columns: Sequence[str] | None, name: str | None
) -> list[str | UsersModel]:
    references = expand("model", names)
    own = [reference for reference in references if reference.lower().startswith(PREFIX)]
    if not own and (columns or name):
        flag = "--labels" if columns else "--name"
        raise InputError(f"{flag} is for a model of your own, such as --model py:model.py:predict.")
    if name and len(own) > 1:
        raise InputError("--name would give several models one name. Run them one at a time.")
    return [
        UsersModel(name or _pathless(reference), import_function(reference), columns)
        if reference in own
        else reference
        for reference in references
    ]


def plan(
    spec: Spec,
    sources: Sequence[Source],
    models: Sequence[str | UsersModel],
    defenses: Sequence[str],
    attacks: Sequence[str],
    device: torch.device,
) -> list[Job]:
    trained = [model for model in models if isinstance(model, str)]
    threat = ThreatSettings.parse("threat", spec.overrides.get("threat", {}))
    protocol = ProtocolSettings.parse("protocol", spec.overrides.get("protocol", {}))
    jobs = []
    for source in sources:
        synonyms = load_synonyms(source.traits.synonyms if spec.synonyms is None else spec.synonyms)
        chosen = [Choice.of("attack", Attack, a, spec.overrides, source.name) for a in attacks]
        for model in models:
            for name in defenses:
                defense = Choice.of("defense", Defense, name, spec.overrides, source.name)
                subject: Subject
                if isinstance(model, str):
                    subject = _trained(spec, source, model, defense, synonyms, threat, device)
                else:
                    subject = _ready(spec, source, model, defense, synonyms, threat, protocol)
                jobs += [
                    Job(spec, source, subject, seed, chosen or [None], threat, protocol, device)
                    for seed in spec.seeds
                ]
    sections = [section for section in HARNESS_SETTINGS if trained or section != "train"]
    plugins = [source.name for source in sources if source.kind == "plugin"]
    spec.require_sections([*sections, *plugins, *trained, *defenses, *attacks])
    if trained:
        require_writable(cache.root(), "cache", "Name another folder in BENCH_CACHE.")
    return jobs


def _trained(
    spec: Spec,
    source: Source,
    name: str,
    defense: Choice[Defense],
    synonyms: Synonyms,
    threat: ThreatSettings,
    device: torch.device,
) -> Trained:
    model = Choice.of("model", Model, name, spec.overrides, source.name)
    return Trained(
        source,
        spec.split or "test",
        Blueprint(model, defense, len(source.data.labels), device),
        TrainSettings.parse("train", {**source.traits.training, **spec.overrides.get("train", {})}),
        synonyms,
        threat.min_count,
        spec.vectors,
    )


def _ready(
    spec: Spec,
    source: Source,
    model: UsersModel,
    defense: Choice[Defense],
    synonyms: Synonyms,
    threat: ThreatSettings,
    protocol: ProtocolSettings,
) -> Ready:
    if not defense.plugin.undefended:
        raise InputError(
            f"The defense {defense.name} has to train its model, and {model.name} is a function "
            f"that bench cannot train. Leave out --defense, or choose a --model from: "
            f"{', '.join(registry.names('model'))}."
        )
    if threat.min_count:
        raise InputError(f"threat.min_count counts training words, and {model.name} has none.")
    ready = Ready(
        model.name, model.function, model.columns, source, spec.split, synonyms, defense.facts
    )
    if ready.randomised and protocol.randomised == "published":
        raise InputError(
            f"Under protocol.randomised=published the referee repeats the attack's draw, which it "
            f"cannot do with {model.name}. Leave that setting out."
        )
    return ready


def _pathless(reference: str) -> str:
    """`py:FILE:NAME` without FILE's folders, which a record must not hold."""
    file, _, function = reference[len(PREFIX) :].rpartition(":")
    return f"{PREFIX}{PureWindowsPath(file).name}:{function}"
