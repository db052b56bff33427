"""Which cells exist: a model must offer what its data set, defenses and attack need.

A draft is a spec with the names of its data, model and defenses, but not yet their settings.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product

from bench.core import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin, obstacle
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.data.source import traits_of
from bench.models.model import Model
from bench.runner.flags import DEFAULTS, Names
from bench.runner.inputs import Inputs
from bench.runner.sweep import listed
from bench.spec.spec import NO_DEFENSE, DataSpec, External, Ref, Spec, Stored, Trained, Wrapper
from bench.training.defense import Defense
from bench.victims.purifier import Purifier

#: The model plugin that trains a user's transformer.
TRANSFORMER = "bert"
#: The names of defenses, the outermost first.
Stack = tuple[str, ...]
#: Drafts, each with those of the attacks that fit it.
Drafts = list[tuple[Spec, list[str]]]


def parts_of(joined: str) -> list[str]:
    """Of A+B. A `+` inside a path divides nothing."""
    return re.split(r"\s*\+\s*(?=py:|[\w-]+\s*(?:\+|$))", joined.strip(), flags=re.IGNORECASE)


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


def stacks_of(defense: Names) -> list[Stack]:
    stacks: list[Stack] = []
    for given in listed("--defense", defense):
        if len(parts := parts_of(given)) == 1:
            stacks += [(name,) for name in expand("defense", parts)]
            continue
        if "all" in map(str.lower, parts) or len(names := expand("defense", parts)) < len(parts):
            raise InputError(f"--defense {given} must name each of its members, and only once.")
        for name in names[:-1]:
            if not is_wrapper(name):
                raise InputError(
                    f"In --defense {given}, {name} trains the model, so it must come last. A stack "
                    "is any wrappers, the outermost first, and then at most one defense that "
                    "trains, as in normalise+spelling+minimax."
                )
        stacks.append(tuple(names))
    return list(dict.fromkeys(stacks))


def is_wrapper(defense: str) -> bool:
    return issubclass(registry.load("defense", defense, Plugin), Purifier)


def named_data(name: str) -> DataSpec:
    traits_of(name)
    return DataSpec(name=name, kind="plugin", values={})


def to_train(plugin: str, name: str | None = None, place: str | None = None) -> Trained:
    model, defense, train = (Ref(name=one, values={}) for one in (plugin, NO_DEFENSE, "train"))
    return Trained(name=name or plugin, model=model, defense=defense, train=train, place=place)


@dataclass(frozen=True)
class Combinations:
    inputs: Inputs
    #: None leaves each model the defenses that it has.
    stacks: Sequence[Stack] | None
    attacks: Sequence[str]

    def of(self, datasets: Sequence[DataSpec], models: Sequence[Spec]) -> tuple[Drafts, list[str]]:
        """Those that exist, and a sentence for each kind of cell that does not."""
        drafts: Drafts = []
        reasons: list[str] = []

        def fits(spec: Spec, kind: str, name: str) -> bool:
            reasons.extend(found := [*filter(None, [self._obstacle(spec, kind, name)])])
            return not found

        for spec in (model.but(data=data) for data, model in product(datasets, models)):
            if fits(spec, "dataset", spec.data.name):
                attacks = [name for name in self.attacks if fits(spec, "attack", name)]
                for stack in self.stacks or [tuple(one.name for one in spec.system.defenses)]:
                    is_usable = all(fits(spec, "defense", name) for name in stack)
                    if is_usable and (attacks or not self.attacks):
                        drafts.append((_defended(spec, stack) if self.stacks else spec, attacks))
        return drafts, reasons

    def with_defaults(
        self,
        datasets: Sequence[DataSpec],
        models: Sequence[Spec],
        usual: Spec,
        named: Collection[str],
    ) -> tuple[Drafts, list[str]]:
        """Data or a model that was left out is the first that fits most of what was `named`."""

        def data_choices() -> Iterator[Sequence[DataSpec]]:
            yield datasets or [usual.data]
            for name in [] if datasets else registry.names("dataset"):
                with suppress(InputError):  # A broken plugin is no default.
                    yield [named_data(name)]

        def model_choices() -> Iterator[Sequence[Spec]]:
            yield models or [usual]
            is_slow = {}
            for name in [] if models else registry.names("model"):
                with suppress(InputError):
                    is_slow[name] = registry.load("model", name, Model).is_transformer()
            for name in sorted(is_slow, key=is_slow.__getitem__):
                yield [usual.with_source(to_train(name))]

        def fit(pick: tuple[Sequence[DataSpec], Sequence[Spec]]) -> int:
            drafts, used = self.of(*pick)[0], set()
            for spec, attacks in drafts:
                used |= {
                    spec.data.name,
                    spec.system.source.name,
                    spec.system.defense_name,
                    *attacks,
                }
            return bool(drafts) + len(used & set(named))

        best = next(data_choices()), next(model_choices())
        if fit(best) <= len(set(named)):
            best = max(product(data_choices(), model_choices()), key=fit)
        chosen = {"dataset": best[0][0].name, "model": best[1][0].system.source.name}
        for kind, given in (("dataset", datasets), ("model", models)):
            if not given and chosen[kind] != DEFAULTS[kind]:
                notice(f"Using --{kind} {chosen[kind]}, because {DEFAULTS[kind]} does not fit.")
        return self.of(*best)

    def _obstacle(self, spec: Spec, kind: str, name: str) -> str | None:
        source, data, has = spec.system.source, spec.data.name, self.inputs.traits(spec.data)
        model, needs = source.name, has
        if kind != "dataset":
            needs = registry.load(kind, name, Plugin).needs
        if "pairs" in needs - has:
            return (
                f"{data} with {name}: {name} needs a premise and a hypothesis, and {data} has "
                "single texts. Use sentence pairs, as in snli or toy-nli."
            )
        trains = kind == "defense" and not is_wrapper(name)
        if isinstance(source, External):
            offers = registry.load("adapter", source.adapter.name, Plugin).offers
            needs |= {"training"} if trains and name != NO_DEFENSE else set()
        else:
            offers = registry.load("model", source.model.name, Model).offers
        if isinstance(source, Stored):
            model = f"bench:{source.place or source.record}"
            offers -= {"texts" if self.inputs.checkpoint(spec).pairs else "pairs"}
            if trains and name != source.defense.name:
                own = source.defense.name
                return f"{model} with {name}: it is attacked as it is, with its defense {own}."
        reason = obstacle(model, offers, name, needs)
        return reason and f"{model} with {name}: {reason}."


def _defended(spec: Spec, stack: Stack) -> Spec:
    """A stored model keeps the defense that trained it, and what its wrappers have learnt."""
    source, own = spec.system.source, {one.name: one for one in spec.system.wrappers}
    wrappers = [_renewed(own.get(name, Wrapper(name=name))) for name in filter(is_wrapper, stack)]
    if not (is_wrapper(stack[-1]) or stack[-1] == NO_DEFENSE or isinstance(source, Stored)):
        registry.load("defense", stack[-1], Defense)
        if isinstance(source, External):
            source = to_train(TRANSFORMER, source.name, source.place)
        source = source.but(defense=Ref(name=stack[-1], values={}))
    return spec.but(system=spec.system.but(source=source, wrappers=tuple(wrappers)))


def _renewed(wrapper: Wrapper) -> Wrapper:
    """One that --defense names takes --set, and learns its words if it has none."""
    return wrapper.but(values=dict(wrapper.settings), words=wrapper.words or None)


def _is_among_all(kind: str, name: str) -> bool:
    try:
        return not hasattr(registry.load(kind, name, Plugin), "argument")
    except InputError as error:
        notice(f"Left out: {error}")
        return False
