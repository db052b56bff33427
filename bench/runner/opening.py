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
from bench.results.goals import labels_named
from bench.runner.inputs import Inputs
from bench.runner.training import Training
from bench.search.caveats import Unrepeatable
from bench.spec.plugins import Facts, code_changes, facts_of, pinned, without_deleted_settings
from bench.spec.spec import External, Spec, Stored, System, Trained, flat
from bench.threats.text.synonyms import Synonyms
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.victims.adapters.adapter import Adapter, Request
from bench.victims.adapters.prompts import labels_and_words, require_fitting
from bench.victims.adapters.users_model import UsersModel, open_users_model
from bench.victims.columns import Asked
from bench.victims.pace import Pace
from bench.victims.purifier import Purified, Purifier
from bench.victims.victim import Victim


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


def open_system(spec: Spec, inputs: Inputs) -> OpenSystem:
    """It is trained first, if the spec asks for weights that do not exist."""
    if isinstance(source := spec.system.source, External):
        names = source, spec.data, spec.system.labels, spec.system.table.reference
        has_threshold = bool(spec.goal and spec.goal.threshold)
        bare = inputs.once(
            "user's", lambda *_: _external(spec, source, inputs), names, has_threshold
        )
    else:
        bare = _trained(spec, source, inputs)
    victim, purifiers = bare.victim, purifiers_of(spec, inputs, bare.synonyms)
    for purifier in reversed(purifiers):
        victim = Purified(victim, purifier)
    wrappers = (
        pinned(ref, inputs.choice("defense", Purifier, ref)).but(words=(*sorted(purifier.words),))
        for ref, purifier in zip(spec.system.wrappers, purifiers, strict=True)
    )
    table = spec.system.table.but(name=bare.synonyms.name, checksum=bare.synonyms.checksum)
    stages = bare.system.source.stages | versions.raised_bases(*map(type, purifiers))
    system = bare.system.but(source=bare.system.source.but(stages=stages), seed=spec.system.seed)
    return replace(bare, system=system.but(wrappers=tuple(wrappers), table=table), victim=victim)


def purifiers_of(spec: Spec, inputs: Inputs, table: Synonyms) -> list[Purifier]:
    """The outermost first."""

    def texts() -> Iterator[str]:
        yield from inputs.data(spec.data).train_and_validation[0].texts

    purifiers = []
    for ref in spec.system.wrappers:
        choice, words = inputs.choice("defense", Purifier, ref), ref.words
        purifiers.append(choice.plugin(choice.settings, table))
        if words is None:
            names = spec.data, ref, table.name
            words = inputs.once("words", lambda *_: (*purifiers[-1].learn(texts()),), *names)
        purifiers[-1].words = frozenset(words)
    return purifiers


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


def warn_of_changes(record: str, changes: Sequence[str]) -> list[str]:
    if not changes:
        return []
    notice(said := f"The model may not predict as in record {record}: {'; '.join(changes)}.")
    return [Unrepeatable(said)]


def changed_wrappers(system: System, inputs: Inputs) -> Iterator[str]:
    """Of those that came from a record."""
    for ref in system.wrappers:
        if ref.values is None:
            yield from code_changes(
                ref, inputs.choice("defense", Plugin, ref), system.source.stages
            )


def _trained(spec: Spec, source: Trained, inputs: Inputs) -> OpenSystem:
    training, warnings = Training(spec, inputs), []
    blueprint = training.blueprint
    if isinstance(source, Stored):
        checkpoint, file = inputs.checkpoint(spec), source.checkpoint
        changes = [*code_changes(source.model, blueprint.model, source.stages)]
        changes += code_changes(source.defense, blueprint.defense, source.stages)
        warnings = warn_of_changes(
            source.record, [*changes, *changed_wrappers(spec.system, inputs)]
        )
    else:
        checkpoint = inputs.given.get("checkpoint") or training.checkpoint()
        file, source = training.key, training.source
    defense = blueprint.restore(checkpoint)
    return OpenSystem(
        spec.system.but(source=source, labels=tuple(blueprint.labels)),
        TrainedModel(defense, checkpoint, file),
        defense.victim(),
        blueprint.labels,
        # The name is this run's: the same table may have been trained on under another.
        replace(inputs.synonyms(spec), entries=checkpoint.vocabulary.synonyms.entries),
        facts_of(blueprint.model) | {"name": source.name},
        checkpoint.checksum,
        warnings=warnings,
    )


def _external(spec: Spec, source: External, inputs: Inputs) -> OpenSystem:
    adapter, table = adapter_for(spec, source, inputs), inputs.synonyms(spec)
    opened = inputs.function(source.place) if is_python(source.place) else adapter.open()
    split = inputs.data(spec.data).split(spec.data.split)
    model = open_users_model(adapter, opened, split, _asked(spec, source, inputs), table)
    weights, settings = adapter.fingerprint(), model.settings
    checksum = weights and digest(versions.code_key(model.versioned), model.reading)
    stages = versions.raised(model.versioned, source.name)
    found = {
        "output": settings.get("output"),
        "revision": model.facts["revision"],
        "stages": stages,
    }
    source = source.but(**found, answer_words=tuple(model.facts.get("answer_words", ())) or None)
    return OpenSystem(
        spec.system.but(source=source, labels=tuple(model.labels)),
        model,
        model.victim,
        model.labels,
        table,
        {"name": source.name, "settings": settings, "checksum": checksum},
        weights,
        loading=None if weights else token_hex(6),
    )


def _asked(spec: Spec, source: External, inputs: Inputs) -> Asked:
    about = source.about or [*filter(None, [source.output]), *labels_named(spec.goal)]
    labels, has_threshold = spec.system.labels_flag, bool(spec.goal and spec.goal.threshold)
    data = inputs.data(spec.data).data
    return Asked(data.labels, labels, about, has_threshold, source.scores)


def adapter_for(spec: Spec, source: External, inputs: Inputs) -> Adapter:
    """Nothing is opened yet."""
    data, choice = inputs.data(spec.data), inputs.choice("adapter", Adapter, source.adapter)
    pairs = data.split(spec.data.split).premises is not None
    words = labels = _asked(spec, source, inputs).expected
    if choice.plugin.takes_prompt:
        if source.prompt is None:
            raise InputError(f"{source.name} needs --prompt FILE, with {{text}} in that file.")
        require_fitting(source.prompt, pairs)
        labels, words = labels_and_words(data.data.labels, spec.system.labels_flag)
    pace = Pace(source.batch_size, source.rate)
    request = Request(
        source.place, labels, pairs, inputs.device, source.prompt, words, source.remote_code, pace
    )
    return choice.plugin(choice.settings, request)
