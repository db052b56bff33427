"""Which cells exist: a model must offer what its data set, defense and attack need."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

from bench import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin, obstacle
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.data.source import traits_of
from bench.models.model import Model
from bench.records.cell import Part, Stored
from bench.runner.flags import DEFAULTS, Names
from bench.runner.inputs import Inputs
from bench.runner.sweep import listed
from bench.victims.purifier import Purifier


class Option(NamedTuple):
    """A data set with the traits that it needs, or a model with those that it offers."""

    part: Part
    traits: frozenset[str]
    stored: Stored | None = None

    @classmethod
    def of(cls, kind: str, name: str) -> "Option":
        is_data = kind == "dataset"
        traits = traits_of(name).needs if is_data else registry.load(kind, name, Model).offers
        return cls(Part(name), traits)

    @classmethod
    def loaded(cls, dataset: Part, inputs: Inputs) -> "Option":
        """Of a user's data, where only the content says whether it has pairs."""
        source = inputs.data(dataset)
        kind = "texts" if source.data.test.premises is None else "pairs"
        return cls(dataset._replace(name=source.name), frozenset({kind}))


class Row(NamedTuple):
    """One model under one defense on one data set, with those of the attacks that fit it."""

    dataset: Part
    model: Part
    defense: str
    attacks: Sequence[str]
    stored: Stored | None = None
    pairs: bool = False


Pick = tuple[Sequence[Option], Sequence[Option]]


def expand(kind: str, names: Names) -> list[str]:
    """The names of a flag, each once, with `all` spelt out. Paths keep their letter case."""
    known = registry.names(kind)
    expanded: list[str] = []
    for name in listed(f"--{kind}", names):
        lower = name.lower()
        if lower == "all":
            expanded += filter(partial(_is_among_all, kind), known)
        elif is_python(name) and kind in ("defense", "attack", "threat"):
            expanded.append(registry.admit(kind, name))
        else:
            expanded.append(lower if lower.partition(":")[0] in known else name)
    return list(dict.fromkeys(expanded))


def trained_under(defense: Part) -> Part:
    """The defense itself, unless it is a purifier: that wraps the undefended model."""
    purifies = issubclass(registry.load("defense", defense.name, Plugin), Purifier)
    return Part(DEFAULTS["defense"]) if purifies else defense


def fitting_defaults(
    datasets: Sequence[Option],
    models: Sequence[Option],
    defenses: Sequence[str],
    attacks: Sequence[str],
    named: Collection[str],
) -> Pick:
    """For data or a model that was left out: the first that fits most of what was `named`."""

    def usual_first(kind: str, given: Sequence[Option]) -> Iterator[Sequence[Option]]:
        yield given or [Option.of(kind, DEFAULTS[kind])]
        # A word model before a transformer, which is far slower.
        for name in sorted([] if given else registry.names(kind), key=partial(_is_slow, kind)):
            with suppress(InputError):  # A broken plugin is no default.
                yield [Option.of(kind, name)]

    def fit(pick: Pick) -> int:
        rows, _ = cross(*pick, defenses, attacks)
        used = {n for r in rows for n in (r.dataset.name, r.model.name, r.defense, *r.attacks)}
        return bool(rows) + len(used & set(named))

    data_picks, model_picks = usual_first("dataset", datasets), usual_first("model", models)
    best = next(data_picks), next(model_picks)
    if fit(best) <= len(set(named)):
        best = max(product([best[0], *data_picks], [best[1], *model_picks]), key=fit)
    for kind, given, chosen in (("dataset", datasets, best[0]), ("model", models, best[1])):
        if not given and (name := chosen[0].part.name) != DEFAULTS[kind]:
            notice(f"Using --{kind} {name}, because {DEFAULTS[kind]} does not fit.")
    return best


def cross(
    datasets: Sequence[Option],
    models: Sequence[Option],
    defenses: Sequence[str],
    attacks: Sequence[str],
) -> tuple[list[Row], list[str]]:
    """The rows that exist, and a sentence for each kind of cell that does not."""
    rows, reasons = [], []

    def fits(model: Option, other: str, needs: frozenset[str]) -> bool:
        if reason := obstacle(model.part.name, model.traits, other, needs):
            reasons.append(f"{model.part.name} with {other}: {reason}.")
        return reason is None

    def is_usable(dataset: Option, model: Option, kind: str, name: str) -> bool:
        needs, data = registry.load(kind, name, Plugin).needs, dataset.part.name
        if "pairs" in needs - dataset.traits:
            reasons.append(
                f"{data} with {name}: {name} needs a premise and a hypothesis, and {data} has "
                "single texts. Use sentence pairs, as in snli or toy-nli."
            )
            return False
        return fits(model, name, needs)

    for dataset, model in product(datasets, models):
        if fits(model, dataset.part.name, dataset.traits):
            usable = [name for name in attacks if is_usable(dataset, model, "attack", name)]
            rows += [
                Row(
                    dataset.part,
                    model.part,
                    defense,
                    usable,
                    model.stored,
                    "pairs" in dataset.traits,
                )
                for defense in defenses
                if is_usable(dataset, model, "defense", defense) and (usable or not attacks)
            ]
    return rows, reasons


def _is_among_all(kind: str, name: str) -> bool:
    try:
        return not hasattr(registry.load(kind, name, Plugin), "argument")
    except InputError as error:
        notice(f"Left out: {error}")
        return False


def _is_slow(kind: str, name: str) -> bool:
    with suppress(InputError):
        return kind == "model" and registry.load(kind, name, Model).is_transformer()
    return True
