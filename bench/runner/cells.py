"""Which cells exist: a model must offer what its data set, defense and attack need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import ClassVar

from bench import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin, obstacle
from bench.core.progress import notice
from bench.models.function import PREFIX, Predict, import_function
from bench.models.model import Model
from bench.runner.source import Source, traits_of
from bench.runner.spec import DEFAULTS, Names, listed


@dataclass(frozen=True)
class UsersModel:
    name: str
    function: Predict
    #: The label of each output column, if the user gave them.
    columns: Sequence[str] | None

    offers: ClassVar[frozenset[str]] = frozenset({"texts", "pairs"})


@dataclass(frozen=True)
class Row:
    """One model under one defense on one data set, with those of the attacks that fit it."""

    dataset: str | Source
    model: str | UsersModel
    defense: str
    attacks: Sequence[str]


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
    own = {r: name or _pathless(r) for r in references if r.lower().startswith(PREFIX)}
    if not own and (columns or name):
        flag = "--labels" if columns else "--name"
        raise InputError(f"{flag} is for a model of your own, such as --model py:model.py:predict.")
    if len(set(own.values())) < len(own):
        raise InputError(
            "Several models would have one name on the board. Run each alone, with its own --name."
        )
    return [UsersModel(own[r], import_function(r), columns) if r in own else r for r in references]


def fitting_defaults(
    datasets: Sequence[str] | None, models: Sequence[str | UsersModel] | None
) -> tuple[Sequence[str], Sequence[str | UsersModel]]:
    """The data and the model that were left out: the usual ones, unless they fit nothing asked."""

    def fit(datasets: Sequence[str], models: Sequence[str | UsersModel]) -> bool:
        return any(traits_of(d).needs <= _offers(m) for d in datasets for m in models)

    def first(kind: str, fitting: list[str]) -> list[str]:
        if not fitting or DEFAULTS[kind] in fitting:
            return [DEFAULTS[kind]]
        notice(f"Using --{kind} {fitting[0]}, because {DEFAULTS[kind]} does not fit.")
        return fitting[:1]

    if datasets is None:
        datasets = [DEFAULTS["dataset"]]
        if models and not fit(datasets, models):
            datasets = first("dataset", [d for d in registry.names("dataset") if fit([d], models)])
    if models is None:
        models = [DEFAULTS["model"]]
        if not fit(datasets, models):
            fitting = [name for name in registry.names("model") if fit(datasets, [name])]
            # A word model before a transformer, which is far slower.
            fitting.sort(key=lambda name: not registry.load("model", name, Model).takes_vectors)
            models = first("model", fitting)
    return datasets, models


def cross(
    datasets: Sequence[str | Source],
    models: Sequence[str | UsersModel],
    defenses: Sequence[str],
    attacks: Sequence[str],
) -> tuple[list[Row], list[str]]:
    """The rows that exist, and a sentence for each kind of cell that does not."""
    rows, reasons = [], []

    def fits(model: str | UsersModel, other: str, needs: frozenset[str]) -> bool:
        name = model if isinstance(model, str) else model.name
        if reason := obstacle(name, _offers(model), other, needs):
            reasons.append(f"{name} with {other}: {reason}.")
        return reason is None

    def those_fitting(model: str | UsersModel, kind: str, names: Sequence[str]) -> list[str]:
        return [n for n in names if fits(model, n, registry.load(kind, n, Plugin).needs)]

    for dataset in datasets:
        for model in models:
            if isinstance(dataset, str) and not fits(model, dataset, traits_of(dataset).needs):
                continue
            usable = those_fitting(model, "attack", attacks)
            rows += [
                Row(dataset, model, defense, usable)
                for defense in those_fitting(model, "defense", defenses)
                if usable or not attacks
            ]
    reasons = list(dict.fromkeys(reasons))
    if not rows:
        raise InputError(
            f"There is no such cell. {' '.join(reasons)} `bench list` shows what fits."
        )
    return rows, reasons


def _offers(model: str | UsersModel) -> frozenset[str]:
    return registry.load("model", model, Model).offers if isinstance(model, str) else model.offers


def _pathless(reference: str) -> str:
    """`py:FILE:NAME` without FILE's folders, which a record must not hold."""
    file, _, function = reference[len(PREFIX) :].rpartition(":")
    return f"{PREFIX}{PureWindowsPath(file).name}:{function}"
