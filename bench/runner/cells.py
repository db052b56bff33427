"""Which cells exist: a model must offer what its data set, defense and attack need."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from bench import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin, obstacle
from bench.core.progress import notice
from bench.core.python_files import PREFIX
from bench.data.dataset import Dataset
from bench.models.model import Model
from bench.models.purifier import Purifier
from bench.runner.source import Source, traits_of
from bench.runner.spec import DEFAULTS, Names, listed
from bench.runner.users_models import UsersModel, board_name, is_users, users_model


@dataclass(frozen=True)
class Row:
    """One model under one defense on one data set, with those of the attacks that fit it."""

    dataset: str | Source
    model: str | UsersModel
    defense: str
    attacks: Sequence[str]

    @property
    def trains(self) -> bool:
        needs = registry.load("defense", self.defense, Plugin).needs
        return isinstance(self.model, str) or "training" in needs

    @property
    def sections(self) -> list[str]:
        """The names of its plugins."""
        named = (self.dataset, self.model, self.defense, *self.attacks)
        return [name for name in named if isinstance(name, str)]


Defaults = tuple[Sequence[str | Source], Sequence[str | UsersModel]]


def expand(kind: str, names: Names) -> list[str]:
    """The names of a flag, each once, with `all` spelt out. Paths keep their letter case."""
    known = registry.names(kind)
    expanded: list[str] = []
    for name in listed(f"--{kind}", names):
        lower = name.lower()
        if lower == "all":
            expanded += filter(partial(_is_among_all, kind), known)
        elif lower.startswith(PREFIX) and kind in ("defense", "attack"):
            expanded.append(registry.admit(kind, name))
        else:
            expanded.append(lower if lower.partition(":")[0] in known else name)
    return list(dict.fromkeys(expanded))


def _is_among_all(kind: str, name: str) -> bool:
    try:
        return not hasattr(registry.load(kind, name, Plugin), "argument")
    except InputError as error:
        notice(f"Left out: {error}")
        return False


def is_purifier(defense: str) -> bool:
    return issubclass(registry.load("defense", defense, Plugin), Purifier)


def open_datasets(names: Names, columns: Mapping[str, Any]) -> list[str | Source]:
    """A file is read now, since only its content says which models fit it."""
    references = expand("dataset", names)
    return [Source.open(r, columns) if traits_of(r) is Dataset else r for r in references]


def open_models(
    names: Names, columns: Sequence[str] | None, name: str | None, run_code: bool
) -> list[str | UsersModel]:
    references = expand("model", names)
    known = registry.names("model")
    own = {r: name or board_name(r) for r in references if r not in known and is_users(r)}
    if not own and (columns or name):
        flag = "--labels" if columns else "--name"
        raise InputError(f"{flag} is for a model of your own, such as --model py:model.py:predict.")
    if len(set(own.values())) < len(own):
        raise InputError(
            "Several models would have one name on the board. Run each alone, with its own --name."
        )
    return [users_model(r, own[r], columns, run_code) if r in own else r for r in references]


def fitting_defaults(
    datasets: Sequence[str | Source] | None,
    models: Sequence[str | UsersModel] | None,
    defenses: Sequence[str],
    attacks: Sequence[str],
    named: Collection[str],
) -> Defaults:
    """The data and the model that were left out: the first that fit most of what was `named`."""

    def usual_first(kind: str) -> Iterator[list[str]]:
        yield [DEFAULTS[kind]]
        # A word model before a transformer, which is far slower.
        for name in sorted(registry.names(kind), key=lambda name: _is_slow(kind, name)):
            yield [name]

    def fit(choice: Defaults) -> int:
        with suppress(InputError):  # A broken plugin is no default.
            rows, _ = _cells(*choice, defenses, attacks)
            return bool(rows) + len({name for row in rows for name in row.sections} & wanted)
        return 0

    wanted = set(named)
    best: Defaults = (datasets or [DEFAULTS["dataset"]], models or [DEFAULTS["model"]])
    if fit(best) <= len(wanted):
        data_choices = [datasets] if datasets else usual_first("dataset")
        best = max(product(data_choices, [models] if models else usual_first("model")), key=fit)
    for kind, given, (chosen, *_) in zip(
        ("dataset", "model"), (datasets, models), best, strict=True
    ):
        if not given and chosen != DEFAULTS[kind]:
            notice(f"Using --{kind} {chosen}, because {DEFAULTS[kind]} does not fit.")
    return best


def cross(
    datasets: Sequence[str | Source],
    models: Sequence[str | UsersModel],
    defenses: Sequence[str],
    attacks: Sequence[str],
) -> tuple[list[Row], list[str]]:
    """The rows that exist, and a sentence for each kind of cell that does not."""
    rows, reasons = _cells(datasets, models, defenses, attacks)
    if not rows:
        raise InputError(
            f"There is no such cell. {' '.join(reasons)} `bench list` shows what fits."
        )
    return rows, reasons


def _cells(
    datasets: Sequence[str | Source],
    models: Sequence[str | UsersModel],
    defenses: Sequence[str],
    attacks: Sequence[str],
) -> tuple[list[Row], list[str]]:
    rows, reasons = [], []

    def fits(model: str | UsersModel, other: str, needs: frozenset[str]) -> bool:
        if reason := obstacle(_name(model), _offers(model), other, needs):
            reasons.append(f"{_name(model)} with {other}: {reason}.")
        return reason is None

    def is_usable(dataset: str | Source, model: str | UsersModel, kind: str, name: str) -> bool:
        needs = registry.load(kind, name, Plugin).needs
        if "pairs" in needs - _needs(dataset):
            reasons.append(
                f"{_name(dataset)} with {name}: {name} needs a premise and a hypothesis, and "
                f"{_name(dataset)} has single texts. Use sentence pairs, as in snli or toy-nli."
            )
            return False
        return fits(model, name, needs)

    for dataset, model in product(datasets, models):
        if fits(model, _name(dataset), _needs(dataset)):
            usable = [name for name in attacks if is_usable(dataset, model, "attack", name)]
            rows += [
                Row(dataset, model, defense, usable)
                for defense in defenses
                if is_usable(dataset, model, "defense", defense) and (usable or not attacks)
            ]
    return rows, list(dict.fromkeys(reasons))


def _name(one: str | Source | UsersModel) -> str:
    return one if isinstance(one, str) else one.name


def _is_slow(kind: str, name: str) -> bool:
    with suppress(InputError):
        return kind == "model" and not registry.load(kind, name, Model).takes_vectors
    return True


def _needs(dataset: str | Source) -> frozenset[str]:
    if isinstance(dataset, str):
        return traits_of(dataset).needs
    return frozenset({"texts" if dataset.data.test.premises is None else "pairs"})


def _offers(model: str | UsersModel) -> frozenset[str]:
    return registry.load("model", model, Model).offers if isinstance(model, str) else model.offers
