"""What a cell is measured with: its sample, its attack and its evaluator."""

from bench import registry
from bench.core.plugin import Plugin
from bench.data.splits import fixed_shuffle
from bench.evaluation.evaluator import Evaluator
from bench.models.model import Model
from bench.records.cell import Cell
from bench.records.goals import rows_for
from bench.records.identity import facts_of, victim_key
from bench.registry import Choice
from bench.runner.inputs import Inputs
from bench.runner.opening import Opened
from bench.runner.threats import threat_of
from bench.search.attack import AnyAttack
from bench.threats.threat_model import ProtocolSettings
from bench.victims.columns import renumbered

MOST_OTHERS, MOST_OTHERS_IF_COSTLY = 10_000, 500


def sample_of(cell: Cell, inputs: Inputs) -> list[int]:
    source = inputs.data(cell.dataset)
    rows = rows_for(cell.goal, source.split(cell.split), source.data.labels)
    return rows[: cell.examples or source.traits.examples]


def others_of(cell: Cell, inputs: Inputs, is_costly: bool) -> list[int]:
    """Under a source label, the rows of the other labels on which false alarms are counted."""
    if cell.goal is None or cell.goal.source_label is None:
        return []
    source = inputs.data(cell.dataset)
    split, labels = source.split(cell.split), source.data.labels
    rows = fixed_shuffle(len(split))
    others = [row for row in rows if labels[split.classes[row]] != cell.goal.source_label]
    return others[: MOST_OTHERS_IF_COSTLY if is_costly else MOST_OTHERS]


def attack_of(cell: Cell, inputs: Inputs) -> Choice[AnyAttack] | None:
    return inputs.choice("attack", AnyAttack, cell.attack) if cell.attack else None


def evaluator_of(cell: Cell, inputs: Inputs, opened: Opened) -> Evaluator:
    source, model = inputs.data(cell.dataset), opened.model_facts(cell.model.name)
    defense = facts_of(inputs.choice("defense", Plugin, cell.defense)) | opened.learnt
    known_by = opened.weights or opened.resumes_by
    return Evaluator(
        opened.victim,
        victim_key(known_by, model, defense) if known_by else None,
        renumbered(source.split(cell.split), source.data.labels, opened.labels),
        opened.labels,
        threat_of(cell, inputs, opened),
        ProtocolSettings.parse("protocol", cell.protocol),
        cell.attack_seed,
        inputs.device,
        remembers=source.kind != "memory",
        only_resumes=opened.weights is None,
    )


def whole_splits(cell: Cell) -> list[str]:
    """Those on all of which its record has an accuracy.

    That leaves out the evaluated one for a transformer, which is slow, or a user's function.
    """
    name = cell.adapter or cell.model.name
    is_quick = cell.train is not None and not registry.load("model", name, Model).is_transformer()
    return sorted({*["validation"] * cell.is_on_training_data, *[cell.split] * is_quick})
