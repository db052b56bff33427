"""`open_system`: the one way from a spec to its model, for every command and for workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from secrets import token_hex

from bench.core import versions
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.results.goals import goal_of, labels_named
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs
from bench.runner.training import Training
from bench.search.caveats import Unrepeatable
from bench.search.evaluator import Evaluator
from bench.spec.parts import External, Stored, System, Trained, flat
from bench.spec.plugins import Facts, code_changes, facts_of, pinned, without_deleted_settings
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.victims.adapters.adapter import Adapter, Request
from bench.victims.adapters.in_memory import is_in_memory
from bench.victims.adapters.prompts import labels_and_words, require_fitting
from bench.victims.adapters.users_model import UsersModel
from bench.victims.columns import Asked, renumbered
from bench.victims.pace import Pace
from bench.victims.victim import Victim
from bench.victims.wrapping import WrappingDefense


@dataclass(frozen=True)
class TrainedModel:
    defense: Defense
    checkpoint: Checkpoint
    #: Its name among the trained weights.
    file: str


@dataclass(frozen=True)
class OpenSystem:
    #: With its checksums, and with what its wrappers have learnt.
    system: System
    #: Without any wrapper.
    model: TrainedModel | UsersModel
    #: As attacks see it.
    victim: Victim
    #: Of the victim's outputs.
    labels: Sequence[str]
    #: The swaps that its model and its defenses were given.
    synonyms: Synonyms
    model_facts: Facts
    #: Their checksum; None if they cannot be seen, and then nothing is cached.
    weights: str | None
    #: Without weights, what tells this loading of the model from another.
    loading: str | None = None
    warnings: Sequence[str] = ()

    @property
    def resumes_by(self) -> str | None:
        """Of an endpoint: all that can be told of it, which is enough to finish a broken run."""
        if self.weights or not (isinstance(model := self.model, UsersModel) and model.behaviour):
            return None
        name = model.adapter.board_name(model.adapter.request.place)
        return digest(name, model.facts, model.behaviour)

    @property
    def trouble(self) -> str | None:
        """Why its server is failing, if it is."""
        return self.model.trouble if isinstance(self.model, UsersModel) else None

    def threat(self, cell: Cell) -> ThreatModel:
        table, threat = cell.attack_table, cell.spec.threat
        if table and threat.min_count and isinstance(self.model, TrainedModel):
            table = table.restricted_to(set(self.model.checkpoint.vocabulary.words))
        table = table or self.synonyms
        return ThreatModel(
            *(table, threat.max_swaps, threat.max_queries, frozenset(threat.protected)),
            goal=goal_of(cell.spec.goal, self.labels, self.victim.may_give_no_label),
            members=cell.inputs.members(threat.members, table),
            remembers=cell.data.kind != "memory",
        )

    def evaluator(self, cell: Cell) -> Evaluator:
        known_by, threat = self.weights or self.resumes_by, self.threat(cell)
        if is_in_memory(cell.spec.system.source.place):
            known_by = None  # No checksum can cover all that a hook or patched code may do.
        facts: list[object] = [self.model_facts, defense_facts(self.system, cell.inputs)]
        if self.system.wrappers:  # They may read the table, which a user's weights do not cover.
            facts.append(self.synonyms.checksum)
        return Evaluator(
            self.victim,
            known_by and digest(known_by, *facts),
            renumbered(cell.split, cell.labels, self.labels),
            self.labels,
            threat,
            ProtocolSettings.parse("protocol", cell.spec.protocol.settings),
            cell.spec.sample.seed,
            cell.inputs.device,
            remembers=threat.remembers,
            only_resumes=self.weights is None,
        )


def open_system(cell: Cell, checkpoint: Checkpoint | None = None) -> OpenSystem:
    """Without a `checkpoint`, a model whose weights do not exist yet is trained first."""
    spec, inputs = cell.spec, cell.inputs
    if isinstance(source := spec.system.source, External):
        has_threshold = bool(spec.goal and spec.goal.threshold)
        names = source, spec.data, spec.system.labels, has_threshold
        first = inputs.once("user's", lambda *_: _external(cell, source), *names)
        given = spec.system.table.reference
        bare = inputs.once("user's, given", lambda *_: _given(first, cell.synonyms), *names, given)
    else:
        bare = _trained(cell, source, checkpoint)
    victim, defenses = bare.victim, wrappers_of(cell, bare.synonyms)
    for defense in reversed(defenses):
        victim = defense.wrap(victim, bare.labels)
    wrappers = (
        pinned(ref, inputs.choice("defense", WrappingDefense, ref)).but(
            words=(*sorted(defense.words),)
        )
        for ref, defense in zip(spec.system.wrappers, defenses, strict=True)
    )
    table = spec.system.table.but(name=bare.synonyms.name, checksum=bare.synonyms.checksum)
    stages = bare.system.source.stages | versions.raised_bases(*map(type, defenses))
    system = bare.system.but(source=bare.system.source.but(stages=stages), seed=spec.system.seed)
    return replace(bare, system=system.but(wrappers=tuple(wrappers), table=table), victim=victim)


def wrappers_of(cell: Cell, table: Synonyms) -> list[WrappingDefense]:
    """The outermost first."""
    spec, inputs = cell.spec, cell.inputs

    def texts() -> Iterator[str]:
        yield from cell.data.train_and_validation[0].texts

    defenses = []
    for ref in spec.system.wrappers:
        choice, words = inputs.choice("defense", WrappingDefense, ref), ref.words
        defenses.append(choice.plugin(choice.settings, table))
        if words is None:
            names = spec.data, ref, table.name
            words = inputs.once("words", lambda *_: (*defenses[-1].learn(texts()),), *names)
        defenses[-1].words = frozenset(words)
    return defenses


def defense_facts(system: System, inputs: Inputs) -> Facts:
    """Of a stack, each setting is named after its member."""
    each: list[Facts] = [
        facts_of(inputs.choice("defense", Plugin, without_deleted_settings("defense", ref)))
        for ref in system.defenses
    ]
    facts = each[0]
    if len(each) > 1:
        settings = flat({one["name"]: one["settings"] for one in each})
        checksum = digest(each, [wrapper.words for wrapper in system.wrappers])
        facts = {"name": system.defense_name, "settings": settings, "checksum": checksum}
    words = sorted({word for wrapper in system.wrappers for word in wrapper.words or ()})
    return facts | {"words": words}


def warn_of_changes(cell: Cell, record: str, changes: Sequence[str] = ()) -> list[str]:
    """Of these in its model's code, and of any in the wrappers that came from the record."""
    system, changes = cell.spec.system, [*changes]
    for ref in (one for one in system.wrappers if one.values is None):
        now = cell.inputs.choice("defense", Plugin, ref)
        changes += code_changes(ref, now, system.source.stages)
    if not changes:
        return []
    notice(said := f"The model may not predict as in record {record}: {'; '.join(changes)}.")
    return [Unrepeatable(said)]


def _trained(cell: Cell, source: Trained, checkpoint: Checkpoint | None) -> OpenSystem:
    training, warnings = Training(cell), []
    blueprint = training.blueprint
    if isinstance(source, Stored):
        checkpoint, file = cell.inputs.checkpoint(cell.spec), source.checkpoint
        changes = [*code_changes(source.model, blueprint.model, source.stages)]
        changes += code_changes(source.defense, blueprint.defense, source.stages)
        warnings = warn_of_changes(cell, source.record, changes)
    else:
        checkpoint = checkpoint or training.checkpoint()
        file, source = training.key, training.source
    defense = blueprint.restore(checkpoint)
    return OpenSystem(
        cell.spec.system.but(source=source, labels=tuple(blueprint.labels)),
        TrainedModel(defense, checkpoint, file),
        defense.victim(),
        blueprint.labels,
        # The name is this run's: the same table may have been trained on under another.
        replace(cell.synonyms, entries=checkpoint.vocabulary.synonyms.entries),
        facts_of(blueprint.model) | {"name": source.name},
        checkpoint.checksum,
        warnings=warnings,
    )


def _external(cell: Cell, source: External) -> OpenSystem:
    adapter, table = adapter_for(cell, source), cell.synonyms
    opened = cell.inputs.function(source.place) if is_python(source.place) else adapter.open()
    model = UsersModel(adapter, opened, cell.split, _asked(cell, source), table)
    weights, settings = adapter.fingerprint(), model.settings
    checksum = weights and digest(versions.code_key(model.versioned), model.reading)
    source = source.but(
        output=settings.get("output"),
        revision=model.facts["revision"],
        stages=versions.raised(model.versioned, source.name),
        answer_words=tuple(model.facts.get("answer_words", ())) or None,
    )
    system = OpenSystem(
        cell.spec.system.but(source=source, labels=tuple(model.labels)),
        model,
        model.victim,
        model.labels,
        table,
        {"name": source.name, "settings": settings, "checksum": checksum},
        weights,
        loading=None if weights else token_hex(6),
    )
    if system.resumes_by and cell.data.kind != "memory":
        model.keep_answers(system.resumes_by, repr(_asked(cell, source)))
    return system


def _given(opened: OpenSystem, table: Synonyms) -> OpenSystem:
    """A user's model is opened once, whatever the tables that its cells give it."""
    if table is opened.synonyms or not isinstance(opened.model, UsersModel):
        return opened
    return replace(opened, model=opened.model.tried_with(table), synonyms=table)


def _asked(cell: Cell, source: External) -> Asked:
    goal, given = cell.spec.goal, cell.spec.system.labels_flag
    about = source.about or [*filter(None, [source.output]), *labels_named(goal)]
    return Asked(cell.labels, given, about, bool(goal and goal.threshold), source.scores)


def adapter_for(cell: Cell, source: External) -> Adapter:
    """Nothing is opened yet."""
    choice, asked = cell.inputs.choice("adapter", Adapter, source.adapter), _asked(cell, source)
    words = labels = asked.expected
    pairs, device = cell.split.premises is not None, cell.inputs.device
    if choice.plugin.takes_prompt:
        if source.prompt is None:
            raise InputError(f"{source.name} needs --prompt FILE, with {{text}} in that file.")
        require_fitting(source.prompt, pairs)
        labels, words = labels_and_words(asked.labels, asked.given)
    place, pace = source.place, Pace(source.batch_size, source.rate)
    request = Request(place, labels, pairs, device, source.prompt, words, source.remote_code, pace)
    return choice.plugin(choice.settings, request)
