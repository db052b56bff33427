"""A scan: one run of the standard attack on one model, under each of the standard threats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.core import registry
from bench.core.errors import CellsFailed, InputError
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.models.model import Model
from bench.results.names import grouped
from bench.results.record import Record
from bench.runner import checks
from bench.runner.cell import Cell
from bench.runner.flagging import HARMLESS
from bench.runner.inputs import Inputs
from bench.runner.measuring import Failure
from bench.runner.plan import Planner, own_device
from bench.runner.run import carry_out
from bench.runner.threats import table_of
from bench.spec.flags import NOT_IN_A_SCAN, SCAN_EXAMPLES, SCAN_TIME, Flags, is_stored, parse_time
from bench.spec.lists import as_mapping, listed, section_of
from bench.spec.parts import Trained
from bench.spec.spec import Spec
from bench.threats.text.named import NAMED_TABLES, USUAL_THREAT
from bench.training.defense import Defense

ATTACK = "auto"
THREATS = ("strict", "typos", "lookalikes", "disguise", "padding")
#: Without them, a function gets some 10,000 queries an example under typos before any figure.
_QUICK_ROUNDS = {f"{ATTACK}.version": 3}
_ADDS_FLAGGED_TEXTS = (
    "It would add texts of the other labels, and after that a text is no longer {}. To add "
    "harmless ones, give --set padding.file=FILE."
)


def title_of(spec: Spec) -> str:
    """Of its threat, among those of a scan."""
    threat = spec.threat
    return f"{threat.name} ({threat.table.name})" if threat.table else threat.name


class Scanner:
    def __init__(self, flags: Flags) -> None:
        _require_a_scan(flags)
        self.flags, self.inputs = flags, Inputs(own_device(flags))
        self._seconds = parse_time(SCAN_TIME if flags.max_time is None else flags.max_time)
        #: Of each threat, in order.
        self.titles: list[str] = []
        #: By its title, why a threat has no record.
        self.untested: dict[str, str] = {}
        #: Of the threats that were tried, and failed.
        self.failed: CellsFailed | None = None

    def records(self) -> list[Record]:
        """Raises only if no threat gives one."""
        try:
            records = carry_out(replace(self.flags, attack=ATTACK, threat="scan"), self._plan)
        except CellsFailed as error:
            if not (records := error.records):
                raise
            self.failed = error
            for failure in error.failures:
                assert isinstance(failure, Failure)
                why = str(failure).removeprefix(f"{failure.cell.spec}: ")
                self.untested[self._title(failure.cell)] = why
        return sorted(records, key=lambda record: self.titles.index(title_of(record.spec)))

    def spec_under(self, flags: Flags) -> Spec | None:
        """One of another scan's, if that would get as far as its training. No model is asked."""
        try:
            spec = self._specs(flags)[-1]
            if spec.trains and isinstance(source := spec.system.source, Trained):
                self.inputs.data(spec.data).require_trainable()
                _ = self.inputs.choice("model", Model, source.model).resources
        except InputError:
            return None
        return spec

    def _plan(self) -> list[list[Cell]]:
        cells = []
        for cell in (Cell(spec, self.inputs) for spec in self._of_each_threat()):
            why = self._obstacle(cell)
            self.titles.append(title := self._title(cell))
            if why:
                self.untested[title] = why
                notice(f"Not tested: {title}. {why}")
            else:
                cells.append(cell)
        cells = [self._with_time(cell, self._seconds / len(cells)) for cell in cells]
        checks.state_the_budgets(cells)
        # A model is opened for the table that it is given.
        return grouped(map(checks.checked, cells), lambda cell: cell.spec.system.table.name)

    @staticmethod
    def _with_time(cell: Cell, seconds: float) -> Cell:
        return replace(cell, spec=cell.spec.but(sample=cell.spec.sample.but(max_time=seconds)))

    def _title(self, cell: Cell) -> str:
        """As its record will have it, which names a user's table without its folder."""
        threat = cell.spec.threat
        if threat.table and self.flags.synonyms is not None:
            table = threat.table.but(name=self.inputs.table(table_of(self.flags.synonyms)).name)
            threat = threat.but(table=table)
        return title_of(cell.spec.but(threat=threat))

    def _of_each_threat(self) -> Iterator[Spec]:
        flags, specs = self.flags, self._specs(self.flags)
        if flags.synonyms is not None:
            yield from specs
            return
        system = specs[0].system
        plugins = (registry.load("defense", one.name, Plugin) for one in system.wrappers)
        # Given another table, such a model would be another one.
        keeps_table = specs[0].trains or any(getattr(one, "uses_table", False) for one in plugins)
        for name in NAMED_TABLES:
            if self._lack_of(name):
                spec = specs[0].but(threat=specs[0].threat.but(table=table_of(name)))
            else:
                spec = self._specs(replace(flags, synonyms=name))[0]
            yield spec.but(system=spec.system.but(table=system.table)) if keeps_table else spec
        if not keeps_table and system.table.name in NAMED_TABLES:
            # The other threats need no table, so they do not wait for the data's usual one.
            at_hand = (
                name for name in (system.table.name, *NAMED_TABLES) if not self._lack_of(name)
            )
            specs = self._specs(replace(flags, synonyms=next(at_hand)))
        yield from specs[1:]

    def _specs(self, flags: Flags) -> list[Spec]:
        """In the order of `THREATS`."""
        flags = replace(flags, attack=ATTACK, threat=THREATS)
        if is_python(str(flags.model)) and flags.max_queries is None:
            flags = replace(flags, set=_QUICK_ROUNDS | as_mapping(flags.set or {}))
        planner = Planner(flags, self.inputs)
        if planner.drafts and (planner.count() > len(THREATS) or planner.left_out):
            raise InputError(
                "A scan is of one model: give one data set, model, defense and seed, and one value "
                "for each setting. To compare several, scan each, or use `bench run`."
            )
        if flags.train_synonyms is None and any(_trains_on_swaps(d.spec) for d in planner.drafts):
            # Left out, the defense would train on each threat, and give a model for each.
            planner = Planner(replace(flags, train_synonyms=USUAL_THREAT), self.inputs)
        specs = [spec for own in planner.specs() for spec in own]
        if flags.examples is None:
            specs = [spec.but(sample=spec.sample.but(examples=SCAN_EXAMPLES)) for spec in specs]
        return sorted(specs, key=lambda spec: THREATS.index(spec.threat.name))

    def _lack_of(self, table: str) -> str | None:
        """A download that fails is not tried again."""

        def lack(name: str) -> str | None:
            try:
                self.inputs.table(table_of(name))
            except InputError as error:
                return str(error)
            return None

        return self.inputs.once("lack", lack, table)

    def _obstacle(self, cell: Cell) -> str | None:
        """Why its threat cannot be tested. A fault in what the user named is an error."""
        spec, (member,) = cell.spec, cell.spec.threat.members
        if member.name not in _threats_asked(self.flags):
            return "--threat leaves it out."
        table = spec.threat.table if self.flags.synonyms is None else None
        if table and (lack := self._lack_of(table.name)):
            return lack

        def lack_of_resources(name: str) -> str | None:
            try:
                _ = self.inputs.choice("threat", Plugin, member).resources
            except InputError as error:
                if name in map(section_of, as_mapping(self.flags.set or {})):
                    raise
                return str(error)
            return None

        if lack := self.inputs.once("lack of resources", lack_of_resources, member.name):
            return lack
        _ = cell.split
        cell = checks.before_any_call(cell)
        try:
            adds_texts = bool(cell.texts_to_add)
        except InputError as error:
            return str(error)
        label = cell.spec.goal and cell.spec.goal.source_label
        if adds_texts and label and HARMLESS.fullmatch(label) and not member.settings.get("file"):
            return _ADDS_FLAGGED_TEXTS.format(label)
        return None


def _trains_on_swaps(draft: Spec) -> bool:
    source = draft.system.source
    if not (draft.trains and isinstance(source, Trained)):
        return False
    return bool(registry.load("defense", source.defense.name, Defense).trains_on)


def _threats_asked(flags: Flags) -> Sequence[str]:
    asked = THREATS if flags.threat in (None, "all") else listed("--threat", flags.threat)
    if others := [name for name in asked if name not in THREATS]:
        raise InputError(
            f"In a scan, --threat takes {', '.join(THREATS)}. For {others[0]}, use `bench run`."
        )
    return asked


def _require_a_scan(flags: Flags) -> None:
    _threats_asked(flags)
    for name, why in NOT_IN_A_SCAN.items():
        if getattr(flags, name) not in (None, False):
            raise InputError(f"A scan takes no --{name}: {why}. Use `bench run` for that.")
    if flags.model is None:
        raise InputError("Name the model to scan, as in --model py:model.py:predict.")
    if flags.dataset is None and not is_stored(str(flags.model)):
        raise InputError("Name the labelled texts to scan it on, as in --dataset reviews.csv.")
