"""From the cells of one model to their records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from bench.core.errors import BenchError
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.versions import raised_versions
from bench.data.dataset import Split
from bench.data.splits import evaluation_sample
from bench.evaluation.caveats import caveats, on_training, unsteady
from bench.evaluation.evaluator import Evaluator
from bench.evaluation.probe import Probe, Report
from bench.evaluation.referee import NOT_FOOLED
from bench.records import metrics
from bench.records.cell import Cell
from bench.records.environment import environment
from bench.records.identity import Facts, facts_of, versions_of, victim_key
from bench.records.outcome import Outcome
from bench.records.record import SCHEMA_VERSION, Estimate, Record, outcomes_digest
from bench.registry import Choice
from bench.runner.failures import Failure
from bench.runner.inputs import Inputs
from bench.runner.opening import Opened, open_victim
from bench.runner.probing import run_probe
from bench.search.attack import AnyAttack, Attack, Search
from bench.search.prover import ROUNDING
from bench.text.tokens import is_word, token_texts
from bench.threats.protocol import ProtocolSettings
from bench.threats.threat import Threat, ThreatSettings
from bench.victims.batching import Batcher
from bench.victims.columns import renumbered
from bench.victims.function import PROBE_TEXTS, FunctionVictim
from bench.victims.victim import Victim

ERRORS_SHOWN, QUOTES, MAX_QUOTE_LENGTH = 3, 3, 200


def measure(cells: Sequence[Cell], inputs: Inputs) -> Iterator[Record | Failure]:
    """Each cell's record, as soon as it is done."""
    first = cells[0]
    source, rows = inputs.data(first.dataset), sample_of(first, inputs)
    notice(f"Model: {first.model_title}")
    for warning in source.warnings:
        notice(warning)
    if first.examples and len(rows) < first.examples:
        notice(f"There are only {len(rows):,} examples, not {first.examples:,}; using all of them.")
    try:
        opened = open_victim(first, inputs)
        _require_steady(opened.victim, source.split(first.split).take(rows[:PROBE_TEXTS]))
    except Exception as error:
        yield from (Failure(str(cell), error) for cell in cells)
        return
    source.remember_place(source.split(first.split).checksum)
    for cell in cells:
        try:
            yield _measured(cell, inputs, opened, rows)
        except Exception as error:
            yield Failure(str(cell), error)


def sample_of(cell: Cell, inputs: Inputs) -> list[int]:
    source = inputs.data(cell.dataset)
    return evaluation_sample(source.split(cell.split), cell.examples or source.traits.examples)


def attack_of(cell: Cell, inputs: Inputs) -> Choice[AnyAttack] | None:
    return inputs.choice("attack", AnyAttack, cell.attack) if cell.attack else None


def evaluator_of(cell: Cell, inputs: Inputs, opened: Opened) -> Evaluator:
    source, model = inputs.data(cell.dataset), opened.model_facts(cell.model.name)
    defense = facts_of(inputs.choice("defense", Plugin, cell.defense))
    return Evaluator(
        opened.victim,
        victim_key(opened.weights, model, defense) if opened.weights else None,
        renumbered(source.split(cell.split), source.data.labels, opened.labels),
        opened.labels,
        Threat(opened.synonyms, cell.max_swaps, cell.max_queries, frozenset(cell.protected)),
        ProtocolSettings.parse("protocol", cell.protocol),
        cell.attack_seed,
        inputs.device,
        remembers=source.kind != "memory",
    )


def whole_splits(cell: Cell) -> list[str]:
    """Those on all of which its record has an accuracy.

    That leaves out the evaluated one for a transformer, which is slow, or a user's function.
    """
    return sorted({*["validation"] * cell.is_on_training_data, *[cell.split] * bool(cell.vectors)})


def _require_steady(victim: Victim, sample: Split) -> None:
    """A plugin that draws, yet says that it is deterministic, would be proven for one draw."""
    if victim.deterministic and victim.seeded:
        seeds = (np.full(len(sample), seed) for seed in (0, 1))
        one, other = (Batcher(victim).predict(sample.examples, each).scores for each in seeds)
        if (np.abs(one - other) > ROUNDING).any():
            raise BenchError(
                "The model's answers change with the seed, but its defense says that it is "
                "deterministic. Set `deterministic = False` in the plugin."
            )


def _measured(cell: Cell, inputs: Inputs, opened: Opened, rows: list[int]) -> Record:
    evaluator, choice = evaluator_of(cell, inputs, opened), attack_of(cell, inputs)
    attack, victim = choice and choice.plugin(choice.settings), opened.victim
    report, seconds = Report(metrics={}), 0.0
    if choice and isinstance(attack, Attack):
        outcomes, seconds = _attack(evaluator, rows, attack, facts_of(choice))
        report.warnings += [*attack.caveats(outcomes, victim), *unsteady(evaluator, outcomes)]
    else:
        outcomes = evaluator.referee().clean_outcomes(rows)
    if choice and isinstance(attack, Probe):
        report, seconds = run_probe(cell, inputs, evaluator, probe=attack, facts=facts_of(choice))
    if victim.has_bounds and victim.deterministic and not getattr(attack, "own_threat", False):
        outcomes = evaluator.with_proofs(outcomes)
    outcomes = [outcome.with_text_from(evaluator.split) for outcome in outcomes]
    for failed in [outcome for outcome in outcomes if outcome.error][:ERRORS_SHOWN]:
        notice(f"Row {failed.row} failed: {failed.error}")
    on_texts = attack if isinstance(attack, Attack) else None
    report.metrics |= _figures(cell, inputs, evaluator, on_texts, outcomes)
    return _record(cell, inputs, opened, evaluator, outcomes, report, seconds)


def _attack(
    evaluator: Evaluator, rows: list[int], attack: Attack, facts: Facts
) -> tuple[list[Outcome], float]:
    victim = evaluator.victim
    outcomes, seconds = evaluator.attack_outcomes(rows, attack, facts)
    # The engine saw each of these flips itself, so a function that now denies one is random after
    # all, and its searches stopped at luck.
    is_checked = isinstance(attack, Search) or attack.proves
    denied = is_checked and any(outcome.refused == NOT_FOOLED for outcome in outcomes)
    if denied and isinstance(victim, FunctionVictim) and victim.deterministic:
        victim.treat_as_randomised()
        return evaluator.attack_outcomes(rows, attack, facts)
    return outcomes, seconds


def _figures(
    cell: Cell, inputs: Inputs, evaluator: Evaluator, attack: Attack | None, outcomes: list[Outcome]
) -> dict[str, Estimate]:
    victim = evaluator.victim
    proves = victim.deterministic and (victim.has_bounds or bool(attack and attack.proves))
    figures = metrics.of_sample(
        outcomes, bool(attack), proves and not (attack and attack.own_threat)
    )
    for swaps in metrics.SWAP_BUDGETS:
        if isinstance(cell.max_swaps, int) and swaps > cell.max_swaps:
            figures.pop(f"robust_within_{swaps}", None)  # So many were never tried.
    if cell.split != "validation":
        whole = "hard_accuracy" if cell.split == "hard" else "test_accuracy"
        if len(outcomes) == len(evaluator.split):
            figures[whole] = figures["clean_accuracy"]
        elif cell.split in whole_splits(cell):
            figures[whole] = evaluator.whole_accuracy()
    if cell.is_on_training_data:
        validation = inputs.data(cell.dataset).split("validation")
        figures["validation_accuracy"] = replace(evaluator, split=validation).whole_accuracy()
    return figures


def _record(
    cell: Cell,
    inputs: Inputs,
    opened: Opened,
    evaluator: Evaluator,
    outcomes: list[Outcome],
    report: Report,
    seconds: float,
) -> Record:
    source, split, victim = inputs.data(cell.dataset), evaluator.split, opened.victim
    table, checkpoint, vectors = opened.synonyms, opened.checkpoint, inputs.vectors(cell)
    defense, attack = inputs.choice("defense", Plugin, cell.defense), attack_of(cell, inputs)
    on_texts = attack.plugin if attack and issubclass(attack.plugin, Attack) else None
    tokens = Counter(token for o in outcomes for token in token_texts(split.texts[o.row]))
    words = sum(count for token, count in tokens.items() if is_word(token))
    swappable = sum(count for token, count in tokens.items() if evaluator.threat.substitutes(token))
    stages = ["evaluation", *["probes"] * bool(attack and not on_texts)]
    stages += ["training", *["vectors"] * bool(vectors)] * cell.trains
    origin = cell.stored.record if cell.stored and not cell.stored.on_own_data else None
    quotes = [
        o
        for o in outcomes
        if o.adversarial and len(f"{o.text}{o.premise or ''}") <= MAX_QUOTE_LENGTH
    ]
    fields: dict[str, Any] = {
        "dataset": {
            "name": source.name,
            "settings": source.settings,
            # Of the data as it came, whatever the order of a model's columns.
            "checksum": source.split(cell.split).checksum,
            "left_out": split.left_out,
            "split": cell.split,
            "rows": len(split),
            "labels": list(opened.labels),
            "source": source.kind,
            "synthetic": source.traits.synthetic,
        },
        "model": {
            **opened.model_facts(cell.model.name),
            "weights": opened.weights,
            "checkpoint": opened.checkpoint_name,
            "loading": opened.loading,
            "adapter": cell.adapter,
            "trained_on": origin and (origin.model.trained_on or origin.dataset.name),
            # The name is this run's: the same vectors may have been trained from under another.
            "training": checkpoint and checkpoint.training | {"vectors": vectors and vectors.name},
            "randomised": not victim.deterministic,
            "max_tokens": victim.max_tokens,
            "texts_cut": sum(victim.cuts(split.example(outcome.row)) for outcome in outcomes),
        },
        "defense": facts_of(defense),
        "attack": attack
        and facts_of(attack)
        | {
            "standard": bool(on_texts and on_texts.is_standard),
            "own_threat": bool(on_texts and on_texts.own_threat),
        },
        "threat": {
            "synonyms": table.name,
            "synonyms_checksum": table.checksum,
            "mean_substitutes": round(table.mean_substitutes, 4),
            "swappable_share": round(swappable / max(1, words), 4),
            "max_swaps": cell.max_swaps,
            "max_queries": cell.max_queries,
            "protected": cell.protected,
            "settings": ThreatSettings.parse("threat", cell.threat).stored(),
        },
        "cost": {
            "train_seconds": round(checkpoint.seconds if checkpoint else 0, 2),
            "attack_seconds": round(seconds, 2),
            "queries": sum(outcome.queries for outcome in outcomes),
        },
        "quotes": [
            {name: getattr(o, name) for name in ("row", "label", "premise", "text", "adversarial")}
            for o in quotes[: QUOTES * source.traits.public]
        ],
        "former_defaults": cell.former_defaults,
    }
    record = Record(
        **fields,
        schema=SCHEMA_VERSION,
        id="0",
        cell="",
        created=datetime.now(UTC),
        seed=cell.seed,
        attack_seed=cell.attack_seed,
        examples=len(outcomes),
        protocol=evaluator.protocol.stored(),
        metrics=report.metrics,
        counts=metrics.count(outcomes) if on_texts else None,
        breakdown=metrics.breakdown(outcomes) if on_texts else None,
        indicators=report.indicators,
        warnings=[*source.warnings, *opened.warnings],
        environment=environment(inputs.device),
        versions=versions_of(filter(None, (opened.model, defense, attack)), stages)
        | raised_versions(type(victim), cell.model.name),
        outcomes_checksum=outcomes_digest(outcomes),
    ).with_outcomes(outcomes)
    corpus = inputs.corpus(cell) if cell.is_on_training_data else None
    record.warnings += [
        *on_training(record, corpus),
        *table.warnings,
        *caveats(record),
        *report.warnings,
    ]
    return record.identified()
