"""From flags to cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, product
from typing import Any

import torch

from bench.core import registry
from bench.core.devices import choose_device, has_bfloat16
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import notice
from bench.core.storage.pretrained import from_pretrained, model_folder
from bench.data.dataset import Dataset
from bench.data.source import HELD_OUT, WHOLE, traits_of
from bench.models.model import Model
from bench.runner import checks, stored
from bench.runner.cell import Cell
from bench.runner.drafts import Draft, Drafter
from bench.runner.inputs import Inputs
from bench.runner.threats import ThreatFlags, table_of
from bench.spec.defaults import Resolver, changeable
from bench.spec.flags import DEFAULTS, Flags, one_of, parse_shard, parse_time, whole
from bench.spec.grid import merged, read_grid
from bench.spec.lists import Sweep, labels_of, listed
from bench.spec.parts import NO_DEFENSE, DataSpec, Ref, Resource, Stored, Trained, flat
from bench.spec.spec import Spec
from bench.threats.text.vectors import Vectors
from bench.victims.adapters.hub import Classifier
from bench.victims.adapters.kinds import require_a_clear_key
from bench.victims.columns import by_name, match_columns

SPLITS = ("test", "validation", "hard")
MAX_CELLS = 100_000


def plan(flags: Flags, may_call: bool = False) -> list[list[Cell]]:
    """The cells of each model. All is loaded and checked, so bad input shows before any training.

    An endpoint is tried only if it `may_call`.
    """
    if flags.workers is not None and (flags.scheduler is not None or flags.workers < 1):
        raise InputError("Give --workers a number from 1 up, or give --scheduler, but not both.")
    inputs, shard, grid = Inputs(own_device(flags)), parse_shard(flags.shard), flags.grid
    runs = read_grid(users_path(grid), flags.trust) if grid else []
    planners, count = [], 0
    for number, one in enumerate([Flags(**merged(r, flags.given())) for r in runs] or [flags], 1):
        with _in_run(grid, number):
            planners.append(Planner(one, inputs))
            if (count := count + planners[-1].count()) > MAX_CELLS:
                raise InputError(f"That makes over {MAX_CELLS:,} cells, the limit. Ask for fewer.")
    require_a_clear_key(draft.spec.system.source.place for p in planners for draft in p.drafts)
    models: list[list[Cell]] = []
    for number, planner in enumerate(planners, 1):
        with _in_run(grid, number):
            own = [[*map(planner.cell, specs)] for specs in planner.specs()]
            checks.state_the_budgets([*chain(*own)])
            models += [[checks.checked(cell, may_call) for cell in cells] for cells in own]
    for reason in dict.fromkeys(reason for planner in planners for reason in planner.left_out):
        notice(f"Left out: {reason}")
    return models[shard]


def own_device(flags: Flags) -> torch.device:
    """Under --scheduler, --device is for the workers. A login node has none of their GPUs."""
    is_theirs = flags.scheduler is not None and str(flags.device).strip().lower().startswith("cuda")
    return choose_device("cpu" if is_theirs and not torch.cuda.is_available() else flags.device)


@contextmanager
def _in_run(grid: object, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{grid}, run {number}: {error}" if grid else str(error)) from None


class Planner:
    """Of one run. It gives each draft its settings, and crosses it with the threats and seeds."""

    def __init__(self, flags: Flags, inputs: Inputs) -> None:
        self.flags, self.inputs = flags, inputs
        self.sweep, self.threats = Sweep(flags.set or {}), ThreatFlags(flags, inputs)
        self.split = one_of("split", flags.split, SPLITS) or "test"
        place = DEFAULTS["vectors"] if flags.vectors is None else str(flags.vectors)
        vectors = inputs.once("vectors", Vectors.open, place)
        self.vectors = Resource(name=vectors.name, checksum=vectors.checksum, place=place)
        self.seeds = _seeds("--seed", flags.seed)
        self.attack_seeds = _seeds("--attack-seed", flags.attack_seed)
        self.labels = labels_of(flags.labels)
        self.max_time = None if flags.max_time is None else parse_time(flags.max_time)
        self.drafts, self.left_out = Drafter(flags, inputs).drafts()

    def count(self) -> int:
        """Its specs, without making any."""
        each = (self.sweep.count(self._sections(d)) * max(1, len(d.attacks)) for d in self.drafts)
        return sum(each) * len(self.seeds) * len(self.attack_seeds) * len(self.threats.unions)

    def specs(self) -> list[list[Spec]]:
        """Grouped by their model. Two spellings of a spec give it once."""
        if not self.drafts:
            why = " ".join(dict.fromkeys(self.left_out))
            raise InputError(f"There is no such cell. {why} `bench list` shows what fits.")
        has_stored = any(isinstance(draft.spec.system.source, Stored) for draft in self.drafts)
        hint = " The settings of a bench: model are fixed." if has_stored else ""
        self.sweep.require_sections({*chain(*map(self._sections, self.drafts))}, hint)
        groups: dict[str, dict[str, Spec]] = {}
        for draft in self.drafts:
            for values in self.sweep.assignments(self._sections(draft)):
                for spec in self._variants(draft, values):
                    system = spec.system
                    if system.trains_on and not system.trains_beyond_a_table:  # The same weights.
                        system = system.but(source=system.source.but(trains_on=()))
                    model = repr((spec.data, system, spec.threat.settings))
                    groups.setdefault(model, {}).setdefault(repr(spec), spec)
        self.threats.require_a_use([draft.spec for draft in self.drafts])
        checks.require_a_use_for_each_flag(self.flags, self.drafts)
        share = self.max_time and self.max_time / sum(map(len, groups.values()))
        return [
            [spec.but(sample=spec.sample.but(max_time=share)) for spec in group.values()]
            for group in groups.values()
        ]

    def cell(self, spec: Spec) -> Cell:
        named = {name.lower() for name in listed("--defense", self.flags.defense)}
        return Cell(spec, self.inputs, "all" in named and spec.system.defense_name not in named)

    def _sections(self, draft: Draft) -> list[str]:
        """Those of --set that apply to it."""
        own = [r.name for k, r in draft.spec.refs() if r.values is not None or changeable(k, r)]
        return [*own, *draft.attacks, *self.threats.sections]

    def _variants(self, draft: Draft, values: dict[str, Any]) -> Iterator[Spec]:
        """With these settings: under each threat, seed and attack."""
        is_stored = isinstance(draft.spec.system.source, Stored)
        for union in self.threats.unions:
            trains_on = "+".join(self.threats.trains_on(draft.spec, union))
            plain, resolver = self._resolved(draft.spec, values, trains_on)
            spec = self.threats.applied(plain, union, resolver)
            refs: list[Ref | None] = [resolver.new("attack", name) for name in draft.attacks]
            for seed, attack_seed, attack in product(self.seeds, self.attack_seeds, refs or [None]):
                # Stored weights have their seed already, so there --seed moves only the attack.
                system = spec.system if is_stored else spec.system.but(seed=seed or 0)
                drawn = next(one for one in (attack_seed, seed, system.seed) if one is not None)
                one = spec.but(system=system, attack=attack, sample=spec.sample.but(seed=drawn))
                if attack and checks.is_probe(attack.name):
                    one = one.but(undefended=self._undefended(draft.spec, values, one))
                checks.require_fitting_settings(one)
                known = flat({r.name: (r.values or {}) | r.settings for _, r in one.refs()})
                swept = (f"{name}={known[name]}" for name in self.sweep.swept if name in known)
                yield one.but(swept=" ".join(swept))

    def _resolved(
        self, draft: Spec, values: dict[str, Any], trains_on: str = ""
    ) -> tuple[Spec, Resolver]:
        """With all but its threat, its seeds and its attack."""
        source, data, flags = draft.system.source, draft.data, self.flags
        traits = traits_of(data.name) if data.kind == "plugin" else Dataset
        if draft.trains and isinstance(source, Trained):
            source = self._ready_to_train(source)
            if source.place:
                values = values | flat({source.model.name: self._start_of(source.place, data)})
        pairs = "pairs" in self.inputs.traits(data)
        resolver = Resolver(draft.with_source(source), values, pairs, trains_on)
        spec = resolver.spec
        if isinstance(source := spec.system.source, Stored):
            spec = stored.on_its_data(Cell(spec, self.inputs), source, self.labels)
        else:
            table = table_of(traits.synonyms if flags.synonyms is None else flags.synonyms)
            labels = tuple(self.labels) if self.labels and not spec.trains else None
            system = spec.system.but(table=table, labels=labels)
            spec = spec.but(system=system, threat=spec.threat.but(table=table))
        sample = spec.sample.but(examples=spec.sample.examples or traits.examples)
        return spec.but(data=spec.data.but(split=self._split(spec)), sample=sample), resolver

    def _ready_to_train(self, source: Trained) -> Trained:
        model = registry.load("model", source.model.name, Model)
        if model.gains_from_bfloat16 and self._trains_in_bfloat16():
            source = source.but(train=source.train.but(values={"precision": "bfloat16"}))
        return source.but(vectors=self.vectors if model.takes_vectors else None)

    def _trains_in_bfloat16(self) -> bool:
        if (address := self.flags.scheduler) is None:
            return has_bfloat16(self.inputs.device)
        from bench.runner.cluster.client import workers_have_bfloat16

        return self.inputs.once("bfloat16", workers_have_bfloat16, address, self.flags.device)

    def _split(self, spec: Spec) -> str:
        if spec.is_on_training_data or self.split != "test" or spec.data.kind == "plugin":
            return self.split
        if (source := self.inputs.data(spec.data)).held_out is not None:
            return HELD_OUT
        # Its model has seen none of a single file, so all of that is test data.
        return WHOLE if source.whole is not None and not self.flags.split else self.split

    def _start_of(self, place: str, data: DataSpec) -> dict[str, str]:
        """The settings that train a user's transformer on from its own weights and head."""
        place, labels = Classifier.hub_place(place), self.inputs.data(data).data.labels
        folder = model_folder(place, with_code=bool(self.flags.remote_code))
        config = from_pretrained("Config", folder)
        if config.problem_type == "multi_label_classification":
            raise InputError("bench cannot train a multi-label model on. Use --defense orig.")
        own = [str(config.id2label[index]) for index in range(config.num_labels)]
        _, head = match_columns(labels, self.labels or by_name(labels, own), len(own))
        return {"encoder": place, "head": " ".join(map(str, head))}

    def _undefended(self, draft: Spec, values: dict[str, Any], spec: Spec) -> Spec | None:
        source = draft.system.source
        if not (isinstance(source, Trained) and spec.is_on_training_data) or source.is_a_users:
            return None
        source = source.but(defense=Ref(name=NO_DEFENSE, values={}), trains_on=())
        plain = draft.but(system=draft.system.but(source=source, wrappers=()))
        plain = self._resolved(plain, values)[0]
        return plain.but(system=plain.system.but(seed=spec.system.seed, table=spec.system.table))


def _seeds(flag: str, given: object) -> Sequence[int | None]:
    return [None] if given is None else [whole(flag, one, 0) for one in listed(flag, given)]
