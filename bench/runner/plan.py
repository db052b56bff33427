"""From flags to specs."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, product

from torch import cuda

from bench.core import registry
from bench.core.devices import choose_device
from bench.core.errors import InputError, unknown_name
from bench.core.files import users_path
from bench.core.plugin import Plugin
from bench.core.python_files import is_python
from bench.core.storage.pretrained import from_pretrained, model_folder
from bench.data.dataset import Dataset
from bench.data.files.columns import Columns
from bench.data.source import HELD_OUT, WHOLE, traits_of
from bench.models.model import Model
from bench.results.board import Board
from bench.results.goals import labels_named, parse_goal
from bench.runner import checks, stored
from bench.runner.combinations import Combinations, Drafts, expand, named_data, stacks_of, to_train
from bench.runner.flags import DEFAULTS, Flags, parse_rate, parse_shard, parse_time, whole
from bench.runner.grid import merged, read_grid
from bench.runner.inputs import Inputs
from bench.runner.references import paths_of
from bench.runner.sweep import Assignment, Sweep, listed
from bench.runner.threats import ThreatFlags, table_of
from bench.search.attack import AnyAttack
from bench.search.probe import Probe
from bench.spec.defaults import Resolver, changeable
from bench.spec.spec import (
    NO_DEFENSE,
    DataSpec,
    External,
    Ref,
    Resource,
    Sample,
    Spec,
    Stored,
    System,
    ThreatSpec,
    Trained,
    flat,
)
from bench.threats.text.vectors import Vectors
from bench.threats.threat_model import parse_max_swaps, protected_words
from bench.victims.adapters.hub import Classifier, FromTheHub
from bench.victims.adapters.kinds import adapter_name, adapter_of, require_a_clear_key
from bench.victims.adapters.prompts import read_prompt
from bench.victims.columns import by_name, match_columns
from bench.victims.scales import SCALES

SPLITS = ("test", "validation", "hard")
#: The default of --max-queries on an endpoint.
REMOTE_QUERIES = 300
MAX_CELLS = 100_000
_ONLY_FOR_OWN = "{} is for a model of your own, such as --model py:model.py:predict."


@dataclass(frozen=True)
class Plan:
    #: The specs of each model.
    models: Sequence[Sequence[Spec]]
    #: Why some cells do not exist.
    left_out: Sequence[str]
    inputs: Inputs
    #: The names of those that only `--defense all` asked for.
    optional: Collection[str] = ()


def plan(flags: Flags, may_call: bool = False) -> Plan:
    """Everything is loaded and checked here, so that bad input shows before any training.

    An endpoint is tried only if it `may_call`.
    """
    if flags.workers is not None and (flags.scheduler is not None or flags.workers < 1):
        raise InputError("Give --workers a number from 1 up, or give --scheduler, but not both.")
    inputs, shard, grid = _inputs(flags), parse_shard(flags.shard), flags.grid
    Board(flags.board).require_writable()
    runs = read_grid(users_path(grid), flags.trust) if grid else []
    planners, count = [], 0
    for number, one in enumerate([Flags(**merged(r, flags.given())) for r in runs] or [flags], 1):
        with _in_run(grid, number):
            planners.append(Planner(one, inputs))
            if (count := count + planners[-1].count()) > MAX_CELLS:
                raise InputError(f"That makes over {MAX_CELLS:,} cells, the limit. Ask for fewer.")
    require_a_clear_key(draft.system.source.place for p in planners for draft, _ in p.drafts[0])
    models: list[list[Spec]] = []
    optional: set[str] = set()
    for number, planner in enumerate(planners, 1):
        with _in_run(grid, number):
            own = planner.specs()
            if planner.max_time and (flags.workers or flags.scheduler):
                raise InputError("--max-time does not work on a cluster. Leave one of them out.")
            checks.state_the_budgets([*chain(*own)], inputs)
            models += [[checks.checked(spec, inputs, may_call) for spec in specs] for specs in own]
            named = {n.lower() for n in listed("--defense", planner.flags.defense or NO_DEFENSE)}
            if "all" in named:
                optional |= {str(s) for s in chain(*own) if s.system.defense_name not in named}
    left_out = [reason for planner in planners for reason in planner.drafts[1]]
    return Plan(models[shard], list(dict.fromkeys(left_out)), inputs, optional)


def _inputs(flags: Flags) -> Inputs:
    if flags.scheduler is None:
        return Inputs(choose_device(flags.device))
    from bench.runner.cluster.client import workers_have_bfloat16

    # --device is for the workers. This may be a login node, which has none of their GPUs.
    is_lacking = str(flags.device).strip().lower().startswith("cuda") and not cuda.is_available()
    ask = cache(partial(workers_have_bfloat16, flags.scheduler, flags.device))
    return Inputs(choose_device("cpu" if is_lacking else flags.device), ask_for_bfloat16=ask)


@contextmanager
def _in_run(grid: object, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{grid}, run {number}: {error}" if grid else str(error)) from None


class Planner:
    """Of one run. It reads a user's own files, since they say what fits, but no named data set."""

    def __init__(self, flags: Flags, inputs: Inputs) -> None:
        self.flags, self.inputs, self.sweep = flags, inputs, Sweep.parse(flags.set or {})
        self.split = "test" if flags.split is None else flags.split.lower()
        if self.split not in SPLITS:
            raise unknown_name("split", str(flags.split), SPLITS)
        place = DEFAULTS["vectors"] if flags.vectors is None else str(flags.vectors)
        vectors = inputs.once("vectors", Vectors.open, place)
        self.vectors = Resource(name=vectors.name, checksum=vectors.checksum, place=place)
        self.seeds, self.attack_seeds = (
            [None] if given is None else [whole(flag, one, 0) for one in listed(flag, given)]
            for flag, given in (("--seed", flags.seed), ("--attack-seed", flags.attack_seed))
        )
        self.labels = None if flags.labels is None else listed("--labels", flags.labels)
        self.scores = None if flags.scores is None else str(flags.scores).strip().lower()
        if self.scores not in (None, *SCALES):
            raise unknown_name("--scores", str(flags.scores), SCALES)
        self.examples, queries, self.batch_size = (
            None if (given := getattr(flags, name)) is None else whole(flag, given, 1)
            for name in ("examples", "max_queries", "batch_size")
            for flag in [f"--{name.replace('_', '-')}"]
        )
        self.rate = None if flags.rate is None else parse_rate(flags.rate)
        self.max_time = None if flags.max_time is None else parse_time(flags.max_time)
        self.prompt = None if flags.prompt is None else read_prompt(flags.prompt)
        self.attacks = [] if flags.attack is None else expand("attack", flags.attack)
        self.threats = ThreatFlags.of(flags)
        #: What every draft starts from. Its table and its sample depend on the data.
        self.usual = Spec(
            data=DataSpec(name=DEFAULTS["dataset"], kind="plugin", values={}),
            system=System(source=to_train(DEFAULTS["model"]), table=Resource(name="")),
            threat=ThreatSpec(
                members=(),
                table=None,
                settings=Ref(name="threat", values={}),
                max_swaps=parse_max_swaps(flags.max_swaps),
                max_queries=queries,
                protected=()
                if flags.protect is None
                else (*sorted(protected_words(flags.protect)),),
            ),
            goal=parse_goal(flags.threshold, flags.source_label, flags.target_label),
            protocol=Ref(name="protocol", values={}),
            sample=Sample(examples=0),
            paths=paths_of(flags),
        )

    @cached_property
    def drafts(self) -> tuple[Drafts, list[str]]:
        """Those that exist, and why others do not."""
        flags = self.flags.given()
        data_names, names = (
            expand(k, flags[k]) if k in flags else [] for k in ("dataset", "model")
        )
        stacks = stacks_of(flags["defense"]) if "defense" in flags else None
        saved = list(filter(stored.is_stored, names))
        models = self._models([name for name in names if name not in saved])
        if self.labels and not (saved or any(model.system.source.place for model in models)):
            raise InputError(_ONLY_FOR_OWN.format("--labels"))
        datasets = list(map(self._data, data_names))
        if flags.keys() & Columns._fields and not any(data.place for data in datasets):
            raise InputError("The --...-column flags are for a file of your own, in --dataset.")
        combinations, parts = Combinations(self.inputs, stacks, self.attacks), []
        if models or not saved:
            named = [n.lower() for k in registry.GROUPS if k in flags for n in listed(k, flags[k])]
            parts.append(combinations.with_defaults(datasets, models, self.usual, named))
        for name in saved:
            record, folder = stored.named_by(name, self.flags.board)
            draft = stored.draft_of(record, folder, self.usual, self.flags, self.inputs)
            parts.append(
                combinations.of(datasets or [stored.data_of(record, self.inputs)], [draft])
            )
        return [one for own, _ in parts for one in own], [one for _, why in parts for one in why]

    def count(self) -> int:
        """Its specs, without making any."""
        each = (
            self.sweep.count(self._sections(*one)) * max(1, len(one[1])) for one in self.drafts[0]
        )
        return sum(each) * len(self.seeds) * len(self.attack_seeds) * len(self.threats.unions)

    def specs(self) -> list[list[Spec]]:
        """Grouped by their model. Two spellings of a spec give it once."""
        drafts, reasons = self.drafts
        if not drafts:
            why = " ".join(dict.fromkeys(reasons))
            raise InputError(f"There is no such cell. {why} `bench list` shows what fits.")
        has_stored = any(isinstance(draft.system.source, Stored) for draft, _ in drafts)
        hint = " The settings of a bench: model are fixed." if has_stored else ""
        self.sweep.require_sections((name for one in drafts for name in self._sections(*one)), hint)
        groups: dict[str, dict[str, Spec]] = {}
        for draft, attacks in drafts:
            for values in self.sweep.assignments(self._sections(draft, attacks)):
                for spec in self._variants(draft, attacks, values):
                    system = spec.system
                    if system.trains_on and not system.trains_beyond_a_table:  # The same weights.
                        system = system.but(source=system.source.but(trains_on=()))
                    model = repr((spec.data, system, spec.threat.settings))
                    groups.setdefault(model, {}).setdefault(repr(spec), spec)
        self._require_a_use_for_each_flag(drafts)
        share = self.max_time and self.max_time / sum(map(len, groups.values()))
        return [
            [spec.but(sample=spec.sample.but(max_time=share)) for spec in group.values()]
            for group in groups.values()
        ]

    def external(self, name: str, place: str) -> Spec:
        """The draft of a user's model."""
        adapter = adapter_of(place)
        source = External(
            name=name,
            adapter=Ref(name=str(adapter_name(place)), values={}),
            place=place,
            about=tuple(labels_named(self.usual.goal)),
            remote_code=bool(self.flags.remote_code),
        ).but(**{"prompt": self.prompt} if adapter.takes_prompt else {"scores": self.scores})
        if not issubclass(adapter, FromTheHub):
            source = source.but(batch_size=self.batch_size, rate=self.rate)
        return self.usual.with_source(source)

    def _data(self, reference: str) -> DataSpec:
        if traits_of(reference) is not Dataset:
            return named_data(reference)
        columns = {name: v for name, v in self.flags.given().items() if name in Columns._fields}
        data = DataSpec(name="", kind="file", settings=columns, place=reference)
        return data.but(name=self.inputs.data(data).name, kind=self.inputs.data(data).kind)

    def _models(self, references: Sequence[str]) -> list[Spec]:
        known, name = registry.names("model"), self.flags.name
        places = [one for one in references if one not in known and adapter_name(one)]
        if any(re.search(r"://|^[\w.-]+:\d+\b|\?", r) for r in references if r not in places):
            # Not quoted, since it may hold a secret.
            raise InputError("An address in --model must start with http://, https:// or chat:.")
        own = {place: adapter_of(place).board_name(place) for place in places}
        own = dict.fromkeys(own, name) if name else own
        if name and not own:
            raise InputError(_ONLY_FOR_OWN.format("--name"))
        if len(set(own.values())) < len(own):
            raise InputError("Two models have one name on the board. Run each with its own --name.")
        for reference in filter(is_python, own):
            self.inputs.function(reference)
        return [
            self.external(own[one], one) if one in own else self.usual.with_source(to_train(one))
            for one in references
        ]

    def _sections(self, draft: Spec, attacks: Sequence[str]) -> list[str]:
        """Those of --set that apply to it."""
        own = [r.name for kind, r in draft.refs() if r.values is not None or changeable(kind, r)]
        return [*own, *attacks, *self.threats.sections]

    def _variants(self, draft: Spec, attacks: Sequence[str], values: Assignment) -> Iterator[Spec]:
        """With these settings: under each threat, seed and attack."""
        plain, resolver = self._resolved(draft, values)
        is_stored = isinstance(plain.system.source, Stored)
        refs: list[Ref | None] = [resolver.new("attack", name) for name in attacks]
        for union in self.threats.unions:
            spec = self.threats.applied(plain, union, partial(resolver.new, "threat"), self.inputs)
            for seed, attack_seed, attack in product(self.seeds, self.attack_seeds, refs or [None]):
                # Stored weights have their seed already, so there --seed moves only the attack.
                system = spec.system if is_stored else spec.system.but(seed=seed or 0)
                drawn = next(one for one in (attack_seed, seed, system.seed) if one is not None)
                one = spec.but(system=system, attack=attack, sample=spec.sample.but(seed=drawn))
                if attack and issubclass(registry.load("attack", attack.name, AnyAttack), Probe):
                    one = one.but(undefended=self._undefended(draft, values, one))
                checks.require_sections_apart(one)
                known = flat({r.name: (r.values or {}) | r.settings for _, r in one.refs()})
                swept = (f"{name}={known[name]}" for name in self.sweep.swept() if name in known)
                yield one.but(swept=" ".join(swept))

    def _resolved(self, draft: Spec, values: Assignment) -> tuple[Spec, Resolver]:
        """With all that does not depend on the threat, the seeds or the attack."""
        source, data = draft.system.source, draft.data
        traits = traits_of(data.name) if data.kind == "plugin" else Dataset
        if draft.trains and isinstance(source, Trained):
            source = self._ready_to_train(source)
            if source.place:
                own = values.get(source.model.name, {})
                values = values | {source.model.name: own | self._start_of(source.place, data)}
        resolver = Resolver(draft.with_source(source), values, "pairs" in self.inputs.traits(data))
        spec = resolver.spec
        if isinstance(source := spec.system.source, Stored):
            spec = stored.on_its_data(spec, source, self.labels, self.inputs)
        else:
            table = table_of(
                traits.synonyms if self.flags.synonyms is None else self.flags.synonyms
            )
            labels = tuple(self.labels) if self.labels and not spec.trains else None
            system = spec.system.but(table=table, labels=labels)
            spec = spec.but(system=system, threat=spec.threat.but(table=table))
        if isinstance(source, External) and adapter_of(source.place).is_remote:
            queries = spec.threat.max_queries or REMOTE_QUERIES
            spec = spec.but(threat=spec.threat.but(max_queries=queries))
        checks.require_fitting_settings(spec)
        sample = Sample(examples=self.examples or traits.examples, is_asked=bool(self.examples))
        return spec.but(data=spec.data.but(split=self._split(spec)), sample=sample), resolver

    def _ready_to_train(self, source: Trained) -> Trained:
        model = registry.load("model", source.model.name, Model)
        if model.gains_from_bfloat16 and self.inputs.trains_in_bfloat16():
            source = source.but(train=source.train.but(values={"precision": "bfloat16"}))
        return source.but(vectors=self.vectors if model.takes_vectors else None)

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
        if (
            config := from_pretrained("Config", folder)
        ).problem_type == "multi_label_classification":
            raise InputError("bench cannot train a multi-label model on. Use --defense orig.")
        own = [str(config.id2label[index]) for index in range(config.num_labels)]
        _, head = match_columns(labels, self.labels or by_name(labels, own), len(own))
        return {"encoder": place, "head": " ".join(map(str, head))}

    def _undefended(self, draft: Spec, values: Assignment, spec: Spec) -> Spec | None:
        source = draft.system.source
        if not (isinstance(source, Trained) and spec.is_on_training_data) or source.is_a_users:
            return None
        source = source.but(defense=Ref(name=NO_DEFENSE, values={}), trains_on=())
        plain = draft.but(system=draft.system.but(source=source, wrappers=()))
        plain = self._resolved(plain, values)[0]
        return plain.but(system=plain.system.but(seed=spec.system.seed, table=spec.system.table))

    def _require_a_use_for_each_flag(self, drafts: Drafts) -> None:
        if self.threats.trained and not any(self.threats.change(draft) for draft, _ in drafts):
            raise InputError(
                "--train-synonyms is for a defense that this run trains on swaps, such as adv."
            )
        sources = [draft.system.source for draft, _ in drafts]
        adapters = [adapter_of(one.place) for one in sources if isinstance(one, External)]
        if self.prompt and not any(adapter.takes_prompt for adapter in adapters):
            raise InputError("--prompt is for --model prompt:OWNER/NAME or chat:URL.")
        if self.scores and all(adapter.takes_prompt for adapter in adapters):
            raise InputError(
                "--scores is for a function, a classifier or a server of your own that gives "
                "numbers, such as --model py:model.py:predict."
            )
        if (self.batch_size or self.rate) and all(issubclass(a, FromTheHub) for a in adapters):
            raise InputError(
                "--batch-size and --rate are for a function or an endpoint. The batches of "
                "training are --set train.batch_size."
            )
        attacks = [registry.load("attack", name, Plugin) for _, own in drafts for name in own]
        has_probe = any(issubclass(attack, Probe) for attack in attacks)
        if self.max_time and (has_probe or not attacks):
            raise InputError("--max-time limits attacks on texts. Give one, as --attack auto.")
        if self.usual.goal and has_probe:
            raise InputError(
                "A probe has no goal. Leave out --threshold and the --...-label flags."
            )
