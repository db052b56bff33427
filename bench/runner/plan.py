"""From the flags of one run to its cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from bench import registry
from bench.adapters.adapter import Adapter
from bench.adapters.hub import Classifier, FromTheHub
from bench.adapters.kinds import adapter_name, adapter_of
from bench.adapters.prompts import read_prompt
from bench.core.errors import InputError, unknown_name
from bench.core.plugin import Plugin
from bench.core.python_files import is_python
from bench.data.dataset import Dataset
from bench.data.files.columns import Columns
from bench.data.source import HELD_OUT, WHOLE, traits_of
from bench.evaluation.probe import Probe
from bench.models.model import Model
from bench.records.cell import Cell, Part
from bench.records.goals import labels_named, parse_goal
from bench.records.identity import HARNESS_SETTINGS, flat
from bench.registry import Choice
from bench.runner import stored
from bench.runner.combinations import Option, Row, cross, expand, fitting_defaults, trained_under
from bench.runner.flags import DEFAULTS, Flags, parse_rate, parse_time, whole
from bench.runner.inputs import Inputs
from bench.runner.sweep import Assignment, Sweep, listed
from bench.runner.threats import Threats
from bench.search.attack import AnyAttack
from bench.storage.pretrained import from_pretrained, model_folder
from bench.text.vectors import Vectors
from bench.threats.threat_model import parse_max_swaps, protected_words
from bench.training.defense import Defense
from bench.training.settings import TrainSettings
from bench.victims.columns import by_name, match_columns
from bench.victims.scales import SCALES

SPLITS = ("test", "validation", "hard")
#: The model plugin that trains a user's transformer.
TRANSFORMER = "bert"
#: The default of --max-queries on an endpoint.
REMOTE_QUERIES = 300
#: The parsed settings of each section of --set that a cell takes.
Sections = dict[str, Any]
_KINDS, _ALWAYS = ("dataset", "model", "defense"), ("threat", "protocol")
_ONLY_FOR_OWN = "{} is for a model of your own, such as --model py:model.py:predict."


class Planner:
    """It reads a user's own files, since they say what fits, but no named data set."""

    def __init__(self, flags: Flags, inputs: Inputs) -> None:
        self.flags, self.inputs, self.sweep = flags, inputs, Sweep.parse(flags.set or {})
        if (split := "test" if flags.split is None else flags.split.lower()) not in SPLITS:
            raise unknown_name("split", str(flags.split), SPLITS)
        self.vectors = DEFAULTS["vectors"] if flags.vectors is None else str(flags.vectors)
        inputs.once("vectors", Vectors.open, self.vectors)
        self.seeds, self.attack_seeds = (
            [None] if given is None else [whole(flag, one, 0) for one in listed(flag, given)]
            for flag, given in (("--seed", flags.seed), ("--attack-seed", flags.attack_seed))
        )
        self.labels = None if flags.labels is None else listed("--labels", flags.labels)
        self.scores = None if flags.scores is None else str(flags.scores).strip().lower()
        if self.scores not in (None, *SCALES):
            raise unknown_name("--scores", str(flags.scores), SCALES)
        examples, queries = flags.examples, flags.max_queries
        self.shared: dict[str, Any] = {
            "examples": None if examples is None else whole("--examples", examples, 1),
            "max_swaps": parse_max_swaps(flags.max_swaps),
            "max_queries": None if queries is None else whole("--max-queries", queries, 1),
            "protected": [] if flags.protect is None else sorted(protected_words(flags.protect)),
            **{"split": split, "labels": self.labels, "remote_code": bool(flags.remote_code)},
        }
        goal = parse_goal(flags.threshold, flags.source_label, flags.target_label)
        self.shared |= {"goal": goal, "about": labels_named(goal)}
        self.max_time = None if flags.max_time is None else parse_time(flags.max_time)
        self.prompt = None if flags.prompt is None else read_prompt(flags.prompt)
        size = flags.batch_size
        self.pace: dict[str, Any] = {
            "batch_size": None if size is None else whole("--batch-size", size, 1),
            "rate": None if flags.rate is None else parse_rate(flags.rate),
        }
        self.attacks = [] if flags.attack is None else expand("attack", flags.attack)
        self.threats = Threats.of(flags)

    def rows(self) -> tuple[list[Row], list[str]]:
        """Those that exist, and why others do not."""
        flags = self.flags.given()
        asked = {kind: expand(kind, flags[kind]) for kind in _KINDS if kind in flags}
        saved = list(filter(stored.is_stored, asked.get("model", ())))
        models = self._models([name for name in asked.get("model", ()) if name not in saved])
        if self.labels and not (saved or any(model.part.place for model in models)):
            raise InputError(_ONLY_FOR_OWN.format("--labels"))
        datasets = list(map(self._data, asked.get("dataset", ())))
        if flags.keys() & Columns._fields and not any(one.part.place for one in datasets):
            raise InputError("The --...-column flags are for a file of your own, in --dataset.")
        defenses, parts = asked.get("defense", [DEFAULTS["defense"]]), []
        if models or not saved:
            named = [n.lower() for k in registry.GROUPS if k in flags for n in listed(k, flags[k])]
            picked = fitting_defaults(datasets, models, defenses, self.attacks, named)
            parts.append(cross(*picked, defenses, self.attacks))
        for name in saved:
            model, data, own = stored.options(name, self.flags, self.inputs, datasets)
            wanted = asked.get("defense", [own])
            fitting = [defense for defense in wanted if stored.can_take(own, defense)]
            others = [defense for defense in wanted if defense not in fitting]
            said = f"it is attacked as it is, with its defense {own}"
            parts.append(([], [f"{name} with {other}: {said}." for other in others]))
            if fitting:
                parts.append(cross(data, [model], fitting, self.attacks))
        return [row for rows, _ in parts for row in rows], [one for _, why in parts for one in why]

    def count(self, rows: Sequence[Row]) -> int:
        """The cells of these rows, without making any."""
        each = (self.sweep.count(self._sections(row)) * max(1, len(row.attacks)) for row in rows)
        return sum(each) * len(self.seeds) * len(self.attack_seeds) * len(self.threats.unions)

    def cells(self, rows: Sequence[Row], reasons: Sequence[str]) -> list[list[Cell]]:
        """Grouped by their model. Two spellings of a cell give it once."""
        if not rows:
            why = " ".join(dict.fromkeys(reasons))
            raise InputError(f"There is no such cell. {why} `bench list` shows what fits.")
        fixed = " The settings of a bench: model are fixed." * any(row.stored for row in rows)
        self.sweep.require_sections((name for row in rows for name in self._sections(row)), fixed)
        groups: dict[str, dict[str, Cell]] = {}
        for row in rows:
            assignments = self.sweep.assignments(self._sections(row))
            for values, union in product(assignments, self.threats.unions):
                plain, settings = self._unattacked(row, values)
                plain, threats = self.threats.applied(plain, union, values, self.inputs)
                swaps = plain.own_table, plain.trains_beyond_a_table and plain.train_threats
                for cell, own in self._attacked(row, values, plain, settings | threats):
                    model = repr((row[:3], settings, cell.seed, swaps))
                    groups.setdefault(model, {}).setdefault(repr((own, cell.attack_seed)), cell)
        self._require_a_use_for_each_flag(rows)
        share = self.max_time and self.max_time / sum(map(len, groups.values()))
        return [
            [replace(cell, max_time=share) for cell in group.values()] for group in groups.values()
        ]

    def _sections(self, row: Row) -> list[str]:
        """Those of --set that apply to it."""
        sections = [*row.attacks, "protocol", *[row.dataset.name] * (row.dataset.place is None)]
        sections += [*self.threats.sections, *["threat"] * (not row.stored)]
        sections += [row.defense] * bool(_takes_defense(row) or stored.changeable(row.defense))
        if _trains(row):
            return [*sections, "train", TRANSFORMER if row.model.place else row.model.name]
        return [*sections, *filter(None, [row.model.place and adapter_name(row.model.place)])]

    def _require_a_use_for_each_flag(self, rows: Sequence[Row]) -> None:
        if self.threats.trained and not any(_takes(row, self.threats) for row in rows):
            raise InputError(
                "--train-synonyms is for a defense that this run trains on swaps, such as adv."
            )
        adapters = [adapter_of(row.model.place) for row in rows if row.model.place]
        if self.prompt and not any(adapter.takes_prompt for adapter in adapters):
            raise InputError("--prompt is for --model prompt:OWNER/NAME or chat:URL.")
        ready = (adapter_of(r.model.place) for r in rows if r.model.place and not _trains(r))
        if self.scores and all(adapter.takes_prompt for adapter in ready):
            raise InputError(
                "--scores is for a function, a classifier or a server of your own that gives "
                "numbers, such as --model py:model.py:predict."
            )
        if any(self.pace.values()) and all(issubclass(one, FromTheHub) for one in adapters):
            raise InputError(
                "--batch-size and --rate are for a function or an endpoint. The batches of "
                "training are --set train.batch_size."
            )
        attacks = [registry.load("attack", name, AnyAttack) for row in rows for name in row.attacks]
        has_probe = any(issubclass(attack, Probe) for attack in attacks)
        if self.max_time and (has_probe or not attacks):
            raise InputError("--max-time limits attacks on texts. Give one, as --attack auto.")
        if self.shared["goal"] and has_probe:
            raise InputError(
                "A probe has no goal. Leave out --threshold and the --...-label flags."
            )

    def _data(self, reference: str) -> Option:
        if traits_of(reference) is not Dataset:
            return Option.of("dataset", reference)
        columns = {name: v for name, v in self.flags.given().items() if name in Columns._fields}
        return Option.loaded(Part("", columns, reference), self.inputs)

    def _models(self, references: Sequence[str]) -> list[Option]:
        known, name = registry.names("model"), self.flags.name
        adapters = {r: adapter_of(r) for r in references if r not in known and adapter_name(r)}
        if any(re.search(r"://|^[\w.-]+:\d+\b|\?", r) for r in references if r not in adapters):
            # Not quoted, since it may hold a secret.
            raise InputError("An address in --model must start with http://, https:// or chat:.")
        own = {r: adapter.board_name(r) for r, adapter in adapters.items()}
        own = dict.fromkeys(own, name) if name else own
        if name and not own:
            raise InputError(_ONLY_FOR_OWN.format("--name"))
        if len(set(own.values())) < len(own):
            raise InputError("Two models have one name on the board. Run each with its own --name.")
        for reference in filter(is_python, own):
            self.inputs.function(reference)
        options = {r: Option(Part(name, {}, r), adapters[r].offers) for r, name in own.items()}
        return [options.get(r) or Option.of("model", r) for r in references]

    def _attacked(
        self, row: Row, values: Assignment, plain: Cell, settings: Sections
    ) -> Iterator[tuple[Cell, Sections]]:
        """The cell under each seed and attack."""
        for seed, attack_seed, name in product(self.seeds, self.attack_seeds, row.attacks or [""]):
            # Stored weights have their seed already, so there --seed moves only the attack.
            trained = row.stored.record.seed if row.stored else seed or 0
            drawn = next(one for one in (attack_seed, seed, trained) if one is not None)
            cell, own = replace(plain, seed=trained, attack_seed=drawn), dict(settings)
            if name:
                plugin = registry.load("attack", name, AnyAttack)
                wishes = plugin.costly_defaults if _is_costly(plain) else {}
                attack = Choice.of("attack", AnyAttack, name, values, row.dataset.name, wishes)
                cell, own[name] = replace(cell, attack=Part(name, attack.values)), attack.settings
                if issubclass(attack.plugin, Probe):
                    cell = replace(cell, undefended=self._undefended(row, values, cell))
            known = flat({section: each.to_dict() for section, each in own.items()})
            swept = " ".join(f"{n}={known[n]}" for n in self.sweep.swept() if n in known)
            former = {
                setting: earlier
                for section, each in own.items()
                for setting, earlier in each.earlier_defaults(section).items()
                if setting in known and setting not in flat(values)
            }
            yield replace(cell, swept=swept, former_defaults=former), own

    def _unattacked(self, row: Row, values: Assignment) -> tuple[Cell, Sections]:
        data, traits, table = row.dataset, Dataset, self.flags.synonyms
        settings = {s: HARNESS_SETTINGS[s].parse(s, values.get(s, {})) for s in _ALWAYS}
        if data.place is None:
            choice = Choice.of("dataset", Dataset, data.name, values, wishes=data.settings)
            data, traits = Part(data.name, choice.values), choice.plugin
            settings[data.name] = choice.settings
        table = traits.synonyms if table is None else table
        own: dict[str, Any] = {name: settings[name].to_dict() for name in _ALWAYS} | self.shared
        own["synonyms"] = table if isinstance(table, Mapping) else str(table)
        cell = Cell(dataset=data, model=row.model, defense=Part(row.defense), **own)
        if row.stored:
            cell = stored.completed(cell, row.stored, self.flags, self.inputs)
        if _takes_defense(row) or row.defense in values:
            defense = _defense(row, cell, values)
            cell = replace(cell, defense=Part(row.defense, defense.values))
            settings[row.defense] = defense.settings
        if _trains(row):
            return self._trained(row, cell, values, settings, traits), settings
        if not row.stored:
            cell = self._ready(cell, values, settings)
        if cell.is_on_training_data or cell.split != "test" or data.place is None:
            return cell, settings
        if (source := self.inputs.data(data)).held_out is not None:
            return replace(cell, split=HELD_OUT), settings
        # Its model has seen none of a single file, so all of that is test data.
        is_whole = not self.flags.split and source.whole is not None
        return replace(cell, split=WHOLE) if is_whole else cell, settings

    def _ready(self, cell: Cell, values: Assignment, own: Sections) -> Cell:
        """A user's model as it is. Adds the settings of its adapter to `own`."""
        _require_fit_for_ready(cell)
        adapter = Choice.of("adapter", Adapter, str(adapter_name(str(cell.model.place))), values)
        own[adapter.name], plugin = adapter.settings, adapter.plugin
        return replace(
            cell,
            model=cell.model._replace(settings=adapter.values),
            prompt=self.prompt if plugin.takes_prompt else None,
            scores=None if plugin.takes_prompt else self.scores,
            max_queries=cell.max_queries or (REMOTE_QUERIES if plugin.is_remote else None),
            **({} if issubclass(plugin, FromTheHub) else self.pace),
        )

    def _trained(
        self, row: Row, cell: Cell, values: Assignment, own: Sections, data: type[Plugin]
    ) -> Cell:
        """Adds the settings of the model and the training to `own`."""
        name, dataset = cell.model.name, cell.dataset.name
        defense = registry.load("defense", trained_under(cell.defense).name, Defense)
        if cell.model.place:
            name, cell = TRANSFORMER, replace(cell, adapter=TRANSFORMER)
            values = values | {name: values.get(name, {}) | self._start_of(cell)}
        wishes = {**defense.model_defaults, **_on_pairs(row, "model")}
        model = Choice.of("model", Model, name, values, dataset, wishes)
        plugins = (data, model.plugin, defense)
        layers = [one for p in plugins for one in (p.train_defaults, p.train_defaults_on(dataset))]
        if model.plugin.gains_from_bfloat16 and self.inputs.trains_in_bfloat16():
            layers.insert(0, {"precision": "bfloat16"})
        train = TrainSettings.layered([*layers, _on_pairs(row, "train"), values.get("train", {})])
        if train.precision != "float32" and not model.plugin.gains_from_bfloat16:
            raise InputError(
                f"train.precision={train.precision} is for transformers. {name} is too small "
                "to gain from it, and bounds need float32. Leave the setting out."
            )
        own |= {name: model.settings, "train": train}
        part, start = Part(cell.model.name, model.values), model.plugin.takes_vectors
        cell = replace(cell, model=part, train=train.to_dict(), labels=None)
        return replace(cell, vectors=self.vectors) if start else cell

    def _start_of(self, cell: Cell) -> dict[str, str]:
        """The settings that train a user's transformer on from its own weights and head."""
        place = Classifier.hub_place(str(cell.model.place))
        labels = self.inputs.data(cell.dataset).data.labels
        config = from_pretrained("Config", model_folder(place, with_code=cell.remote_code))
        if config.problem_type == "multi_label_classification":
            raise InputError("bench cannot train a multi-label model on. Use --defense orig.")
        own = [str(config.id2label[index]) for index in range(config.num_labels)]
        _, head = match_columns(labels, cell.labels or by_name(labels, own), len(own))
        return {"encoder": place, "head": " ".join(map(str, head))}

    def _undefended(self, row: Row, values: Assignment, cell: Cell) -> Cell | None:
        if cell.adapter or not cell.is_on_training_data:
            return None
        plain = self._unattacked(row._replace(defense=DEFAULTS["defense"]), values)[0]
        return replace(
            plain, defense=Part(DEFAULTS["defense"]), seed=cell.seed, synonyms=cell.own_table
        )


def _on_pairs(row: Row, section: str) -> dict[str, Any]:
    """What the defense wants of a section's settings on sentence pairs; "" is its own."""
    defense = registry.load("defense", row.defense, Plugin)
    if not (row.pairs and issubclass(defense, Defense) and _trains(row)):
        return {}
    model = registry.load("model", TRANSFORMER if row.model.place else row.model.name, Model)
    parts = ((name.rpartition("."), v) for name, v in defense.defaults_on_pairs(model).items())
    return {name: value for (own, _, name), value in parts if own == section}


def _is_costly(cell: Cell) -> bool:
    if cell.train is not None:
        return registry.load("model", cell.adapter or cell.model.name, Model).is_transformer()
    adapter = adapter_of(str(cell.model.place))
    return adapter.is_costly(adapter.Settings.parse("", cell.model.settings))


def _takes_defense(row: Row) -> bool:
    """Whether the flags choose it. A stored model has its own, unless that is a wrapper or none."""
    return not row.stored or row.stored.record.defense.name != row.defense


def _defense(row: Row, cell: Cell, values: Assignment) -> Choice[Plugin]:
    if not _takes_defense(row):
        return stored.predicting_otherwise(cell, values[row.defense])
    base = Defense if trained_under(Part(row.defense)).name == row.defense else Plugin
    with_model = getattr(registry.load("defense", row.defense, base), "defaults_with", {})
    usual = {} if row.stored else {**with_model.get(row.model.name, {}), **_on_pairs(row, "")}
    return Choice.of("defense", base, row.defense, values, cell.dataset.name, usual)


def _trains(row: Row) -> bool:
    needs = registry.load("defense", row.defense, Plugin).needs
    return not row.stored and (row.model.place is None or "training" in needs)


def _takes(row: Row, asked: Threats) -> bool:
    """Whether --train-synonyms changes it. A table's words enter any trained vocabulary."""
    defense = registry.load("defense", row.defense, Plugin)
    reads_table = _trains(row) or getattr(defense, "uses_table", False)
    is_used = getattr(defense, "trains_on", None) or (asked.table is not None and reads_table)
    return bool(is_used and not row.stored)


def _require_fit_for_ready(cell: Cell) -> None:
    if cell.threat["min_count"]:
        raise InputError(f"threat.min_count counts training words, and {cell.model.name} has none.")
    if cell.protocol["randomised"] == "published":
        raise InputError(
            "Under protocol.randomised=published the referee repeats the attack's draw, which "
            f"it cannot do with {cell.model.name}. Leave that setting out."
        )
