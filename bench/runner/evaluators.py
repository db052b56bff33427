"""What a spec is measured with: its sample, its threat model, its attack and its evaluator."""

from bench.core import registry
from bench.core.digests import digest
from bench.core.registry import Choice
from bench.data.splits import fixed_shuffle
from bench.models.model import Model
from bench.results.goals import goal_of, rows_for
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, TrainedModel, defense_facts
from bench.search.attack import AnyAttack
from bench.search.evaluator import Evaluator
from bench.spec.spec import External, Spec, Trained
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.victims.adapters.kinds import is_remote
from bench.victims.columns import renumbered

MOST_OTHERS, MOST_OTHERS_IF_COSTLY = 10_000, 500


def is_on_a_server(spec: Spec) -> bool:
    return isinstance(source := spec.system.source, External) and is_remote(source.place)


def sample_of(spec: Spec, inputs: Inputs) -> list[int]:
    source = inputs.data(spec.data)
    rows = rows_for(spec.goal, source.split(spec.data.split), source.data.labels)
    return rows[: spec.sample.examples]


def others_of(spec: Spec, inputs: Inputs, is_costly: bool) -> list[int]:
    """Under a source label, the rows of the other labels on which false alarms are counted."""
    if spec.goal is None or spec.goal.source_label is None:
        return []
    source = inputs.data(spec.data)
    split, labels = source.split(spec.data.split), source.data.labels
    rows = fixed_shuffle(len(split))
    others = [row for row in rows if labels[split.classes[row]] != spec.goal.source_label]
    return others[: MOST_OTHERS_IF_COSTLY if is_costly else MOST_OTHERS]


def attack_of(spec: Spec, inputs: Inputs) -> Choice[AnyAttack] | None:
    return inputs.choice("attack", AnyAttack, spec.attack) if spec.attack else None


def threat_of(spec: Spec, inputs: Inputs, opened: OpenSystem) -> ThreatModel:
    table, threat = inputs.attack_table(spec), spec.threat
    if table and threat.min_count and isinstance(opened.model, TrainedModel):
        table = table.restricted_to(set(opened.model.checkpoint.vocabulary.words))
    table = table or opened.synonyms
    return ThreatModel(
        *(table, threat.max_swaps, threat.max_queries, frozenset(threat.protected)),
        goal=goal_of(spec.goal, opened.labels, opened.victim.may_give_no_label),
        members=inputs.members(threat.members, table),
        remembers=inputs.data(spec.data).kind != "memory",
    )


def evaluator_of(spec: Spec, inputs: Inputs, opened: OpenSystem) -> Evaluator:
    source, known_by = inputs.data(spec.data), opened.weights or opened.resumes_by
    facts: list[object] = [opened.model_facts, defense_facts(opened.system, inputs)]
    if opened.system.wrappers:  # They may read the table, which a user's weights do not cover.
        facts.append(opened.synonyms.checksum)
    return Evaluator(
        opened.victim,
        known_by and digest(known_by, *facts),
        renumbered(source.split(spec.data.split), source.data.labels, opened.labels),
        opened.labels,
        threat_of(spec, inputs, opened),
        ProtocolSettings.parse("protocol", spec.protocol.settings),
        spec.sample.seed,
        inputs.device,
        remembers=source.kind != "memory",
        only_resumes=opened.weights is None,
    )


def whole_splits(spec: Spec) -> list[str]:
    """Those on all of which its record has an accuracy.

    That leaves out the evaluated one for a transformer, which is slow, or a user's function.
    """
    names, source = {"validation"} if spec.is_on_training_data else set(), spec.system.source
    if isinstance(source, Trained):
        is_slow = registry.load("model", source.model.name, Model).is_transformer()
        names |= set() if is_slow else {spec.data.split}
    return sorted(names)
