"""From the flags of one run to its cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from bench import registry
from bench.core.devices import has_bfloat16
from bench.core.errors import InputError, unknown_name
from bench.core.plugin import Plugin
from bench.core.python_files import is_python
from bench.data.dataset import Dataset
from bench.data.files.columns import Columns
from bench.data.source import WHOLE, Source, traits_of
from bench.evaluation.probe import Probe
from bench.models.model import Model
from bench.records.cell import Cell, Part
from bench.records.identity import HARNESS_SETTINGS, flat
from bench.registry import Choice
from bench.runner import stored
from bench.runner.combinations import Option, Row, cross, expand, fitting_defaults, is_purifier
from bench.runner.flags import DEFAULTS, Flags, whole
from bench.runner.inputs import Inputs
from bench.runner.sweep import Assignment, Sweep, listed
from bench.search.attack import AnyAttack
from bench.storage.pretrained import from_pretrained, model_folder
from bench.threats.threat import parse_max_swaps, protected_words
from bench.training.defense import Defense
from bench.training.settings import TrainSettings
from bench.victims.columns import by_name, match_columns
from bench.victims.users_models import board_name, hub_place, is_users, traits_offered

SPLITS = ("test", "validation", "hard")
#: The model plugin that trains a user's transformer.
TRANSFORMER = "bert"


class Planner:
    """It reads a user's own files, since they say what fits, but no named data set."""

    def __init__(self, flags: Flags, inputs: Inputs) -> None:
        self.flags, self.inputs, self.sweep = flags, inputs, Sweep.parse(flags.set or {})
        self.split = flags.split and flags.split.lower()
        if self.split not in (None, *SPLITS):
            raise unknown_name("split", str(flags.split), SPLITS)
        self.seeds, self.attack_seeds = (
            [None] if given is None else [whole(flag, one, 0) for one in listed(flag, given)]
            for flag, given in (("--seed", flags.seed), ("--attack-seed", flags.attack_seed))
        )
        examples, queries = flags.examples, flags.max_queries
        self.shared: dict[str, Any] = {
            "examples": None if examples is None else whole("--examples", examples, 1),
            "max_swaps": parse_max_swaps(flags.max_swaps),
            "max_queries": None if queries is None else whole("--max-queries", queries, 1),
            "protected": [] if flags.protect is None else sorted(protected_words(flags.protect)),
            "remote_code": bool(flags.remote_code),
        }
        self.labels = None if flags.labels is None else listed("--labels", flags.labels)
        self.attacks = [] if flags.attack is None else expand("attack", flags.attack)

    def rows(self) -> tuple[list[Row], list[str]]:
        """Those that exist, and why others do not."""
        flags = self.flags
        names = [] if flags.model is None else expand("model", flags.model)
        models = self._models([name for name in names if not stored.is_stored(name)], names)
        defenses = expand(
            "defense", DEFAULTS["defense"] if flags.defense is None else flags.defense
        )
        datasets = (
            [] if flags.dataset is None else list(map(self._data, expand("dataset", flags.dataset)))
        )
        if flags.given().keys() & Columns._fields and not any(one.part.place for one in datasets):
            raise InputError(
                "The --...-column flags are for a file of your own, given with --dataset."
            )
        rows: list[Row] = []
        reasons: list[str] = []
        if models or not names:
            given = (
                listed(kind, value)
                for kind, value in flags.given().items()
                if kind in registry.GROUPS
            )
            named = [name.lower() for each in given for name in each]
            picked = fitting_defaults(datasets, models, defenses, self.attacks, named)
            rows, reasons = cross(*picked, defenses, self.attacks)
        for name in filter(stored.is_stored, names):
            model, own_data, own = stored.options(name, flags, self.inputs, needs_data=not datasets)
            wanted = [own] if flags.defense is None else defenses
            more, why = cross(
                datasets or own_data, [model], [d for d in wanted if d == own], self.attacks
            )
            said = f"it is attacked as it is, with its defense {own}"
            rows += more
            reasons += [
                *why,
                *(f"{name} with {other}: {said}." for other in wanted if other != own),
            ]
        return rows, reasons

    def cells(self, rows: Sequence[Row], reasons: Sequence[str]) -> list[list[Cell]]:
        """Grouped by their model. Two spellings of a cell give it once."""
        if not rows:
            why = " ".join(dict.fromkeys(reasons))
            raise InputError(f"There is no such cell. {why} `bench list` shows what fits.")
        self.sweep.require_sections(name for row in rows for name in _sections(row))
        groups: dict[str, dict[str, Cell]] = {}
        for row in rows:
            for values in self.sweep.assignments(_sections(row)):
                for cell, model, attack in self._cells(row, values):
                    groups.setdefault(model, {}).setdefault(attack, cell)
        return [list(group.values()) for group in groups.values()]

    def _data(self, reference: str) -> Option:
        if traits_of(reference) is not Dataset:
            return Option.of("dataset", reference)
        columns = {name: v for name, v in self.flags.given().items() if name in Columns._fields}
        return Option.loaded(Part("", columns, reference), self.inputs)

    def _models(self, references: Sequence[str], every: Sequence[str]) -> list[Option]:
        known, name = registry.names("model"), self.flags.name
        own = {r: name or board_name(r) for r in references if r not in known and is_users(r)}
        if not own and (name or (self.labels and len(references) == len(every))):
            flag = "--name" if name else "--labels"
            raise InputError(
                f"{flag} is for a model of your own, such as --model py:model.py:predict."
            )
        for reference in filter(is_python, own):
            self.inputs.function(reference)
        if len(set(own.values())) < len(own):
            raise InputError(
                "Two models would have one name on the board. Run each alone, with its own --name."
            )
        return [
            Option(Part(own[r], {}, r), traits_offered(r)) if r in own else Option.of("model", r)
            for r in references
        ]

    def _cells(self, row: Row, values: Assignment) -> Iterator[tuple[Cell, str, str]]:
        """Each with what tells its model, and then its attack, from those of other cells."""
        cell, settings = self._model_cell(row, values)
        stored_as = row.stored and row.stored.record.id
        for seed, attack_seed, name in product(self.seeds, self.attack_seeds, row.attacks or [""]):
            # Stored weights have their seed already, so there --seed moves only the attack.
            trained = row.stored.record.seed if row.stored else seed or 0
            drawn = next(one for one in (attack_seed, seed, trained) if one is not None)
            one, own = replace(cell, seed=trained, attack_seed=drawn), dict(settings)
            if name:
                attack = Choice.of("attack", AnyAttack, name, values, row.dataset.name)
                one, own[name] = replace(one, attack=Part(name, attack.values)), attack.settings
                if (
                    issubclass(attack.plugin, Probe)
                    and cell.is_on_training_data
                    and not cell.adapter
                ):
                    one = replace(one, undefended=self._undefended(row, values, one))
            former = {
                setting if "." in setting else f"{section}.{setting}": list(earlier)
                for section, each in own.items()
                for setting, earlier in each.earlier_defaults().items()
            }
            given, known = flat(values), flat({s: each.to_dict() for s, each in own.items()})
            swept = " ".join(f"{n}={known[n]}" for n in self.sweep.swept() if n in known)
            former = {n: earlier for n, earlier in former.items() if n not in given and n in known}
            model = repr((row[:3], stored_as, settings, trained))
            yield replace(one, swept=swept, former_defaults=former), model, repr((own, drawn))

    def _model_cell(self, row: Row, values: Assignment) -> tuple[Cell, dict[str, Any]]:
        """Without an attack; and the settings of each section of --set that it takes."""
        data, traits, given = row.dataset, Dataset, self.flags
        settings = {
            s: HARNESS_SETTINGS[s].parse(s, values.get(s, {})) for s in ("threat", "protocol")
        }
        if data.place is None:
            choice = Choice.of("dataset", Dataset, data.name, values, wishes=data.settings)
            data, traits = Part(data.name, choice.values), choice.plugin
            settings[data.name] = choice.settings
        table = traits.synonyms if given.synonyms is None else given.synonyms
        cell = Cell(
            **self.shared,
            threat=settings["threat"].to_dict(),
            protocol=settings["protocol"].to_dict(),
            dataset=data,
            model=row.model,
            defense=Part(row.defense),
            split=self.split or "test",
            synonyms=table if isinstance(table, Mapping) else str(table),
        )
        if row.stored:
            cell = stored.completed(
                replace(cell, labels=self.labels), row.stored, given, self.inputs
            )
        else:
            defense = Choice.of("defense", _base_of(row.defense), row.defense, values, data.name)
            cell = replace(cell, defense=Part(row.defense, defense.values))
            settings[row.defense] = defense.settings
            if _trains(row):
                return self._trained(cell, values, settings, traits, defense.plugin), settings
            _require_fit_for_ready(cell)
            cell = replace(cell, labels=self.labels)
        # Its model has seen none of a single file, so all of that is test data.
        is_unseen = not (self.split or cell.is_on_training_data)
        if is_unseen and self.inputs.data(data).whole is not None:
            cell = replace(cell, split=WHOLE)
        return cell, settings

    def _trained(
        self,
        cell: Cell,
        values: Assignment,
        settings: dict[str, Any],
        data: type[Dataset],
        defense: type[Plugin],
    ) -> Cell:
        name, dataset = cell.model.name, cell.dataset.name
        if not issubclass(defense, Defense):
            defense = registry.load("defense", DEFAULTS["defense"], Defense)
        if cell.model.place:
            start = self._start_of(cell.model.place, self.inputs.data(cell.dataset))
            name, cell = TRANSFORMER, replace(cell, adapter=TRANSFORMER)
            values = values | {name: values.get(name, {}) | start}
        model = Choice.of("model", Model, name, values, dataset, defense.model_defaults)
        plugins: tuple[type[Plugin], ...] = (data, model.plugin, defense)
        layers = [
            layer for p in plugins for layer in (p.train_defaults, p.train_defaults_on(dataset))
        ]
        if model.plugin.gains_from_bfloat16 and has_bfloat16(self.inputs.device):
            layers.insert(0, {"precision": "bfloat16"})
        train = TrainSettings.layered([*layers, values.get("train", {})])
        if train.precision != "float32" and not model.plugin.gains_from_bfloat16:
            raise InputError(
                f"train.precision={train.precision} is for transformers. {name} is too small "
                "to gain from it, and bounds need float32. Leave the setting out."
            )
        settings |= {name: model.settings, "train": train}
        vectors = (
            str(self.flags.vectors or DEFAULTS["vectors"]) if model.plugin.takes_vectors else None
        )
        model_part = Part(cell.model.name, model.values)
        return replace(cell, model=model_part, train=train.to_dict(), vectors=vectors)

    def _start_of(self, reference: str, source: Source) -> dict[str, str]:
        """The settings that train a user's transformer on from its own weights and head."""
        place, labels = hub_place(reference), source.data.labels
        config = from_pretrained(
            "Config", model_folder(place, with_code=self.shared["remote_code"])
        )
        own = [str(config.id2label[index]) for index in range(config.num_labels)]
        _, head = match_columns(labels, self.labels or by_name(labels, own), len(own))
        return {"encoder": place, "head": " ".join(map(str, head))}

    def _undefended(self, row: Row, values: Assignment, cell: Cell) -> Cell:
        plain = Part(DEFAULTS["defense"])
        if row.stored:
            return replace(cell, defense=plain)
        own = self._model_cell(row._replace(defense=plain.name), values)[0]
        return replace(own, seed=cell.seed)


def _base_of(defense: str) -> type[Plugin]:
    return Plugin if is_purifier(defense) else Defense


def _trains(row: Row) -> bool:
    needs = registry.load("defense", row.defense, Plugin).needs
    return not row.stored and (row.model.place is None or "training" in needs)


def _sections(row: Row) -> list[str]:
    """Those of --set that apply to it."""
    sections = [*row.attacks, "protocol", *[row.dataset.name] * (row.dataset.place is None)]
    sections += [] if row.stored else [row.defense, "threat"]
    return sections + ["train", TRANSFORMER if row.model.place else row.model.name] * _trains(row)


def _require_fit_for_ready(cell: Cell) -> None:
    if cell.threat["min_count"]:
        raise InputError(f"threat.min_count counts training words, and {cell.model.name} has none.")
    if cell.protocol["randomised"] == "published":
        raise InputError(
            "Under protocol.randomised=published the referee repeats the attack's draw, which "
            f"it cannot do with {cell.model.name}. Leave that setting out."
        )
