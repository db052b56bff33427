"""`open_victim`: the one way from a cell to its model, for every command and for workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from secrets import token_hex

from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import PREFIX, is_python
from bench.core.versions import code_key
from bench.data.splits import evaluation_sample
from bench.models.model import Model
from bench.records.cell import Cell
from bench.records.identity import Facts, code_changes, facts_of
from bench.registry import Choice
from bench.runner.combinations import trained_under
from bench.runner.inputs import Inputs
from bench.runner.training import Training
from bench.storage.pretrained import folder_digest, model_folder, revision_of
from bench.text.synonyms import Synonyms
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.victims.columns import by_name, match_columns
from bench.victims.function import PROBE_TEXTS, SAMPLE_TEXTS, FunctionVictim
from bench.victims.hub_victim import HubVictim
from bench.victims.purifier import Purified, Purifier
from bench.victims.users_models import answers_digest, code_digest, function_victim, hub_place
from bench.victims.victim import Victim


@dataclass(frozen=True)
class Opened:
    victim: Victim
    #: Of the victim's outputs.
    labels: Sequence[str]
    synonyms: Synonyms
    #: Their checksum; None if they cannot be seen, and then nothing is cached.
    weights: str | None
    #: Without weights, what tells this loading of the model from another.
    loading: str | None = None
    warnings: Sequence[str] = ()
    #: A user's model, without any purifier, and what else its record says of it.
    ready: FunctionVictim | HubVictim | None = None
    facts: Mapping[str, str | None] = field(default_factory=dict)
    #: The rest is known only of a model that bench trained.
    model: Choice[Model] | None = None
    trained: Defense | None = None
    checkpoint: Checkpoint | None = None
    file: str | None = None

    def model_facts(self, name: str) -> Facts:
        if self.model:
            return facts_of(self.model) | {"name": name}
        return {"name": name, "settings": {}, "checksum": self.weights and code_key(HubVictim)}


def open_victim(cell: Cell, inputs: Inputs) -> Opened:
    """With its defense. It is trained first, if the cell asks for weights that do not exist."""
    if cell.train is None:
        names = (cell.model, cell.dataset, cell.split, cell.labels, cell.synonyms)
        opened = inputs.once("ready", lambda _: _ready(cell, inputs), names)
    else:
        opened = _trained(cell, inputs)
    if trained_under(cell.defense) == cell.defense:
        return opened
    purifier = inputs.choice("defense", Purifier, cell.defense)
    wrapper = purifier.plugin(purifier.settings, opened.synonyms)
    return replace(opened, victim=Purified(opened.victim, wrapper))


def _trained(cell: Cell, inputs: Inputs) -> Opened:
    training, warnings = Training(cell, inputs), []
    blueprint = training.blueprint
    if cell.stored:
        record, checkpoint = cell.stored.record, inputs.checkpoint(cell.stored)
        name = record.model.checkpoint
        defense = inputs.choice("defense", Plugin, cell.defense)
        if changes := "; ".join(code_changes(record, (blueprint.model, defense))):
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
    source, place = inputs.data(cell.dataset), str(cell.model.place)
    labels, split, table = source.data.labels, source.split(cell.split), inputs.synonyms(cell)
    victim: FunctionVictim | HubVictim
    facts: dict[str, str | None] = {}
    if is_python(place):
        sample = split.take(evaluation_sample(split, SAMPLE_TEXTS)).examples
        victim = function_victim(inputs.function(place), sample, labels, cell.labels)
        own, weights = victim.own_labels, None
        if place != PREFIX:
            facts["code"] = code_digest(victim, place, pairs=split.premises is not None)
            facts["answers"] = answers_digest(victim, sample[:PROBE_TEXTS], table)
    else:
        folder = model_folder(hub_place(place), with_code=cell.remote_code)
        victim = HubVictim(folder, inputs.device, cell.remote_code)
        own, weights = victim.labels, folder_digest(folder, cell.remote_code)
        facts["revision"] = revision_of(hub_place(place), folder)
    names, _ = match_columns(labels, cell.labels or (own and by_name(labels, own)), victim.classes)
    loading = None if weights else token_hex(6)
    return Opened(victim, names, table, weights, loading, ready=victim, facts=facts)
