"""`open_victim`: the one way from a cell to its model, for every command and for workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any, cast

from bench.adapters.adapter import Adapter, Request
from bench.adapters.kinds import adapter_name
from bench.adapters.prompts import labels_and_words, require_fitting
from bench.adapters.ready import Ready, open_ready
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import is_python
from bench.core.versions import Key, code_key
from bench.models.model import Model
from bench.records.cell import Cell
from bench.records.identity import Facts, code_changes, facts_of
from bench.registry import Choice
from bench.runner.combinations import trained_under
from bench.runner.inputs import Inputs
from bench.runner.training import Training
from bench.text.synonyms import Synonyms
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.victims.columns import Asked
from bench.victims.pace import Pace
from bench.victims.purifier import Purified, Purifier
from bench.victims.scales import Scale
from bench.victims.victim import Victim


@dataclass(frozen=True)
class Opened:
    victim: Victim
    #: Of the victim's outputs.
    labels: Sequence[str]
    #: The swaps that its model and its defense were given.
    synonyms: Synonyms
    #: Their checksum; None if they cannot be seen, and then nothing is cached.
    weights: str | None
    #: Without weights, what tells this loading of the model from another.
    loading: str | None = None
    warnings: Sequence[str] = ()
    #: A user's model, without any purifier.
    ready: Ready | None = None
    #: The rest is known only of a model that bench trained.
    model: Choice[Model] | None = None
    trained: Defense | None = None
    checkpoint: Checkpoint | None = None
    file: str | None = None

    def model_facts(self, name: str) -> Facts:
        if self.model:
            return facts_of(self.model) | {"name": name}
        assert self.ready
        checksum = self.weights and code_key(self.ready.versioned)
        if checksum and self.ready.reading:
            checksum = Key.of(checksum, self.ready.reading)
        return {"name": name, "settings": self.ready.settings, "checksum": checksum}

    @property
    def learnt(self) -> dict[str, list[str]]:
        """What its wrapper took from the training texts, as facts of the defense."""
        words = self.victim.purifier.words if isinstance(self.victim, Purified) else ()
        return {"words": sorted(words)} if words else {}

    @property
    def resumes_by(self) -> str | None:
        """Of an endpoint: all that can be told of it, which is enough to finish a broken run."""
        if self.weights or not (self.ready and self.ready.behaviour):
            return None
        adapter = self.ready.adapter
        name = adapter.board_name(adapter.request.place)
        return digest(name, self.ready.facts, self.ready.behaviour)


def open_victim(cell: Cell, inputs: Inputs) -> Opened:
    """With its defense. It is trained first, if the cell asks for weights that do not exist."""
    if cell.train is None:
        names = (cell.model, cell.dataset, cell.split, cell.labels, cell.own_table)
        asked = (
            cell.about,
            bool(cell.goal and cell.goal.threshold),
            cell.scores,
            cell.prompt,
            cell.batch_size,
            cell.rate,
        )
        opened = inputs.once("ready", lambda *_: _ready(cell, inputs), names, asked)
    else:
        opened = _trained(cell, inputs)
    if trained_under(cell.defense) == cell.defense:
        return opened
    return replace(
        opened, victim=Purified(opened.victim, purifier_of(cell, inputs, opened.synonyms))
    )


def purifier_of(cell: Cell, inputs: Inputs, table: Synonyms) -> Purifier:
    choice = inputs.choice("defense", Purifier, cell.defense)
    purifier, stored = choice.plugin(choice.settings, table), cell.stored

    def texts() -> Iterator[str]:
        yield from inputs.data(cell.dataset).train_and_validation[0].texts

    if stored and stored.record.defense.name == cell.defense.name:
        words = stored.record.defense.words
    else:
        names = cell.dataset, cell.defense, table.name
        words = inputs.once("words", lambda *_: [*purifier.learn(texts())], *names)
    purifier.words = frozenset(words)
    return purifier


def _trained(cell: Cell, inputs: Inputs) -> Opened:
    training, warnings = Training(cell, inputs), []
    blueprint = training.blueprint
    if cell.stored:
        record, checkpoint = cell.stored.record, inputs.checkpoint(cell.stored)
        name = record.model.checkpoint
        plugins: list[Choice[Any]] = [blueprint.model]
        if cell.defense.name == record.defense.name:
            plugins.append(inputs.choice("defense", Plugin, cell.defense))
        if changes := "; ".join(code_changes(record, plugins)):
            warnings.append(f"The model may not predict as in record {record.id}: {changes}.")
            notice(warnings[0])
    else:
        checkpoint, name = inputs.given.get("checkpoint") or training.checkpoint(), training.key
    trained = blueprint.restore(checkpoint)
    # The name is this run's: the same table may have been trained on under another.
    table = replace(inputs.synonyms(cell), entries=checkpoint.vocabulary.synonyms.entries)
    opened = Opened(trained.victim(), blueprint.labels, table, checkpoint.checksum, None, warnings)
    return replace(opened, model=blueprint.model, trained=trained, checkpoint=checkpoint, file=name)


def _ready(cell: Cell, inputs: Inputs) -> Opened:
    """A user's own model, as it is."""
    source, table, adapter = (
        inputs.data(cell.dataset),
        inputs.synonyms(cell),
        adapter_for(cell, inputs),
    )
    place = adapter.request.place
    model = inputs.function(place) if is_python(place) else adapter.open()
    ready = open_ready(adapter, model, source.split(cell.split), _asked(cell, inputs), table)
    weights = adapter.fingerprint()
    return Opened(
        ready.victim, ready.labels, table, weights, None if weights else token_hex(6), ready=ready
    )


def _asked(cell: Cell, inputs: Inputs) -> Asked:
    labels, scale = inputs.data(cell.dataset).data.labels, cast(Scale | None, cell.scores)
    return Asked(labels, cell.labels, cell.about, bool(cell.goal and cell.goal.threshold), scale)


def adapter_for(cell: Cell, inputs: Inputs) -> Adapter:
    """Of a user's model as it is. Nothing is opened yet."""
    source, place = inputs.data(cell.dataset), str(cell.model.place)
    choice = Choice.of("adapter", Adapter, str(adapter_name(place)), {}, wishes=cell.model.settings)
    pairs = source.split(cell.split).premises is not None
    words = labels = _asked(cell, inputs).expected
    if choice.plugin.takes_prompt:
        if cell.prompt is None:
            raise InputError(f"{cell.model.name} needs --prompt FILE, with {{text}} in that file.")
        require_fitting(cell.prompt, pairs)
        labels, words = labels_and_words(source.data.labels, cell.labels)
    pace = Pace(cell.batch_size, cell.rate)
    request = Request(
        place, labels, pairs, inputs.device, cell.prompt, words, cell.remote_code, pace
    )
    return choice.plugin(choice.settings, request)
