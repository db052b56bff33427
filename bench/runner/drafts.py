"""Which cells exist: a model must offer what its data set, defenses and attack need."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from bench.core import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin, obstacle
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.data.dataset import Dataset
from bench.data.files.columns import Columns
from bench.data.source import traits_of
from bench.models.model import Model
from bench.results.goals import labels_named, parse_goal
from bench.runner import stored
from bench.runner.inputs import Inputs, is_wrapper
from bench.spec.flags import DEFAULTS, Flags, is_stored, one_of, parse_count, parse_rate
from bench.spec.lists import expand, listed, parts_of, usable
from bench.spec.parts import (
    NO_DEFENSE,
    DataSpec,
    External,
    Ref,
    Resource,
    Sample,
    Stored,
    System,
    ThreatSpec,
    Trained,
    Wrapper,
)
from bench.spec.spec import Spec
from bench.threats.threat_model import parse_max_swaps, protected_words
from bench.training.defense import Defense
from bench.victims.adapters.hub import FromTheHub
from bench.victims.adapters.in_memory import is_in_memory
from bench.victims.adapters.kinds import adapter_name, adapter_of
from bench.victims.adapters.prompts import read_prompt
from bench.victims.scales import SCALES

#: The model plugin that trains a user's transformer.
TRANSFORMER = "bert"
#: The default of --max-queries on an endpoint.
REMOTE_QUERIES = 300
_ONLY_FOR_OWN = "{} is for a model of your own, such as --model py:model.py:predict."

#: For a model in memory, by whether it is a function.
_HOW_TO_TRAIN = {
    False: "Save it and its tokenizer with save_pretrained('my-model'), and call "
    "bench.run(model='hf:my-model', dataset=..., defense={!r}).",
    True: "Use a wrapper, such as normalise, or fit it again on the rows of bench.augment.",
}


class Draft(NamedTuple):
    #: With the names of its data, model and defenses, but not yet their settings.
    spec: Spec
    #: Those of the run's that fit it.
    attacks: list[str]


class Drafter:
    """It reads a user's own files, since they say what fits, but no named data set."""

    def __init__(self, flags: Flags, inputs: Inputs) -> None:
        self.flags, self.inputs, self.usual = flags, inputs, _usual(flags)
        self.attacks, self.stacks = expand("attack", flags.attack), _stacks(flags.defense)

    def drafts(self) -> tuple[list[Draft], list[str]]:
        """Those that exist, and why others do not."""
        flags, names = self.flags, expand("model", self.flags.model)
        saved = list(filter(is_stored, names))
        models = self._models([name for name in names if name not in saved])
        if flags.labels is not None and not (saved or any(m.system.source.place for m in models)):
            raise InputError(_ONLY_FOR_OWN.format("--labels"))
        columns = {name: v for name, v in flags.given().items() if name in Columns._fields}
        datasets = [self._data(name, columns) for name in expand("dataset", flags.dataset)]
        if columns and not any(data.place for data in datasets):
            raise InputError("The --...-column flags are for a file of your own, in --dataset.")
        specs = self._with_defaults(datasets, models) if models or not saved else []
        for name in saved:
            record, folder = stored.named_by(name, flags.board)
            model = stored.draft_of(record, folder, self.usual, flags, self.inputs)
            specs += _crossed(datasets or [stored.data_of(record, self.inputs)], [model])
        return self._fitting(specs)

    def _data(self, reference: str, columns: dict[str, str]) -> DataSpec:
        if traits_of(reference) is not Dataset:
            return _named_data(reference)
        data = DataSpec(name="", kind="file", settings=columns, place=reference)
        return data.but(name=self.inputs.data(data).name, kind=self.inputs.data(data).kind)

    def _models(self, references: Sequence[str]) -> list[Spec]:
        known, name = registry.names("model"), self.flags.name
        places = [one for one in references if one not in known and adapter_name(one)]
        if any(re.search(r"://|^[\w.-]+:\d+\b|\?", r) for r in references if r not in places):
            # Not quoted, since it may hold a secret.
            raise InputError("An address in --model must start with http://, https:// or chat:.")
        own = {place: name or adapter_of(place).board_name(place) for place in places}
        if name and not own:
            raise InputError(_ONLY_FOR_OWN.format("--name"))
        if len(set(own.values())) < len(own):
            raise InputError("Two models have one name on the board. Run each with its own --name.")
        return [
            self._external(own[one], one) if one in own else self.usual.with_source(_to_train(one))
            for one in references
        ]

    def _external(self, name: str, place: str) -> Spec:
        flags, spec, adapter = self.flags, self.usual, adapter_of(place)
        if is_python(place):
            self.inputs.function(place)
        source = External(
            name=name,
            adapter=Ref(name=str(adapter_name(place)), values={}),
            place=place,
            about=tuple(labels_named(spec.goal)),
            remote_code=bool(flags.remote_code),
        )
        if adapter.takes_prompt and flags.prompt is not None:
            source = source.but(prompt=read_prompt(flags.prompt))
            spec = spec.but(paths=spec.paths | {"prompt": flags.prompt})
        if not adapter.takes_prompt:
            source = source.but(scores=one_of("--scores", flags.scores, SCALES))
        if not issubclass(adapter, FromTheHub):
            rate = None if flags.rate is None else parse_rate(flags.rate)
            source = source.but(batch_size=parse_count("--batch-size", flags.batch_size), rate=rate)
        if adapter.is_remote and flags.max_queries is None:
            spec = spec.but(threat=spec.threat.but(max_queries=REMOTE_QUERIES))
        return spec.with_source(source)

    def _with_defaults(self, datasets: list[DataSpec], models: list[Spec]) -> list[Spec]:
        """Data or a model that was left out is the first that fits most of what was named."""
        given = (self.flags.dataset, self.flags.model, self.flags.defense, self.flags.attack)
        named = {name.lower() for names in given for name in listed("", names)}

        def fit(specs: list[Spec]) -> int:
            used = set()
            for spec, attacks in self._fitting(specs)[0]:
                used |= {spec.data.name, spec.system.source.name, spec.system.defense_name}
                used |= {*attacks}
            return bool(used) + len(used & named)

        data_choices, model_choices = [datasets or [self.usual.data]], [models or [self.usual]]
        if fit(_crossed(data_choices[0], model_choices[0])) <= len(named):
            if not datasets:
                data_choices += ([_named_data(name)] for name in usable("dataset", Dataset))
            if not models:
                plugins = usable("model", Model)
                quick_first = sorted(plugins, key=lambda name: plugins[name].is_transformer())
                model_choices += ([self.usual.with_source(_to_train(n))] for n in quick_first)
        best = max((_crossed(*pick) for pick in product(data_choices, model_choices)), key=fit)
        chosen = {"dataset": best[0].data.name, "model": best[0].system.source.name}
        for kind, own in (("dataset", datasets), ("model", models)):
            if not own and chosen[kind] != DEFAULTS[kind]:
                notice(f"Using --{kind} {chosen[kind]}, because {DEFAULTS[kind]} does not fit.")
        return best

    def _fitting(self, specs: Sequence[Spec]) -> tuple[list[Draft], list[str]]:
        """Each under each defense that fits it, and a sentence for all that does not."""
        drafts, reasons = [], []

        def fits(spec: Spec, kind: str, name: str) -> bool:
            if reason := self._obstacle(spec, kind, name):
                reasons.append(reason)
            return not reason

        for spec in (one for one in specs if fits(one, "dataset", one.data.name)):
            attacks = [name for name in self.attacks if fits(spec, "attack", name)]
            for stack in self.stacks or [tuple(one.name for one in spec.system.defenses)]:
                if all(fits(spec, "defense", n) for n in stack) and (attacks or not self.attacks):
                    drafts.append(Draft(_defended(spec, stack) if self.stacks else spec, attacks))
        return drafts, reasons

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
        if "texts" in needs - has:
            return f"{data} with {name}: {name} needs single texts, and {data} has sentence pairs."
        trains = kind == "defense" and not is_wrapper(name)
        if trains and name != NO_DEFENSE and is_in_memory(source.place):
            how = _HOW_TO_TRAIN[is_python(str(source.place))].format(name)
            return f"{model} with {name}: {name} trains a model, and this one is in memory. {how}"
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


def _usual(flags: Flags) -> Spec:
    """What every draft starts from. Its table and its sample depend on the data."""
    protected = () if flags.protect is None else protected_words(flags.protect)
    examples = parse_count("--examples", flags.examples)
    return Spec(
        data=_named_data(DEFAULTS["dataset"]),
        system=System(source=_to_train(DEFAULTS["model"]), table=Resource(name="")),
        threat=ThreatSpec(
            members=(),
            table=None,
            settings=Ref(name="threat", values={}),
            max_swaps=parse_max_swaps(flags.max_swaps),
            max_queries=parse_count("--max-queries", flags.max_queries),
            protected=tuple(sorted(protected)),
        ),
        goal=parse_goal(flags.threshold, flags.source_label, flags.target_label),
        protocol=Ref(name="protocol", values={}),
        sample=Sample(examples=examples or 0, is_asked=bool(examples)),
        paths={"protect": flags.protect},
    )


def _stacks(defense: object) -> list[tuple[str, ...]]:
    """Of each, the names of its defenses, the outermost first."""
    stacks: list[tuple[str, ...]] = []
    for given in listed("--defense", defense):
        names = expand("defense", parts := parts_of(given))
        if len(parts) == 1:
            stacks += [(name,) for name in names]
            continue
        if "all" in map(str.lower, parts) or len(names) < len(parts):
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


def _named_data(name: str) -> DataSpec:
    return DataSpec(name=name, kind="plugin", values={})


def _to_train(plugin: str) -> Trained:
    model, defense, train = (Ref(name=one, values={}) for one in (plugin, NO_DEFENSE, "train"))
    return Trained(name=plugin, model=model, defense=defense, train=train)


def _crossed(datasets: Sequence[DataSpec], models: Sequence[Spec]) -> list[Spec]:
    return [model.but(data=data) for data, model in product(datasets, models)]


def _defended(spec: Spec, stack: Sequence[str]) -> Spec:
    """A stored model keeps the defense that trained it, and what its wrappers have learnt."""
    source, own = spec.system.source, {one.name: one for one in spec.system.wrappers}
    named = [own.get(name, Wrapper(name=name)) for name in filter(is_wrapper, stack)]
    # One that --defense names takes --set, and learns its words if it has none.
    wrappers = tuple(one.but(values=dict(one.settings), words=one.words or None) for one in named)
    if not (is_wrapper(stack[-1]) or stack[-1] == NO_DEFENSE or isinstance(source, Stored)):
        registry.load("defense", stack[-1], Defense)
        if isinstance(source, External):
            source = _to_train(TRANSFORMER).but(name=source.name, place=source.place)
        source = source.but(defense=Ref(name=stack[-1], values={}))
    return spec.but(system=spec.system.but(source=source, wrappers=wrappers))
