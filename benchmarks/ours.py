"""bench's side of a comparison: clean prediction, search and referee."""

import time
from dataclasses import replace
from statistics import median

import numpy as np
import torch

from bench.core.registry import Choice
from bench.models.words import Words
from bench.results.outcome import Outcome
from bench.search.attack import Attack
from bench.search.attack_run import attack_outcomes
from bench.search.evaluator import Evaluator
from bench.spec.plugins import facts_of
from bench.victims.adapters.hub import HubVictim
from bench.victims.word_victim import WordVictim
from benchmarks.cases import CASES, evaluator_for
from benchmarks.measuring import Figures, timed

FULL_SAMPLE = 1000
REPEAT_FOR_SECONDS, MOST_REPEATS = 3, 9


def attacked(evaluator: Evaluator, name: str, examples: int) -> tuple[list[Outcome], float]:
    """The median time of a few runs. Each starts cold, with nothing looked up or remembered."""
    choice = Choice.of("attack", Attack, name, {})
    attack, facts, times = choice.plugin(choice.settings), facts_of(choice), []
    while True:
        victim = evaluator.victim
        if isinstance(victim, WordVictim) and victim.deterministic:
            victim = WordVictim(victim.model, victim.vocabulary, victim.vectors)
        cold = replace(evaluator, victim=victim, threat=replace(evaluator.threat))
        started = time.perf_counter()
        outcomes, _ = attack_outcomes(cold, range(examples), attack, facts)
        times.append(time.perf_counter() - started)
        if any(outcome.error for outcome in outcomes):
            raise RuntimeError(next(outcome.error for outcome in outcomes if outcome.error))
        if sum(times) > REPEAT_FOR_SECONDS or len(times) == MOST_REPEATS:
            return outcomes, median(times)


def measure(name: str) -> Figures:
    case = CASES[name]
    evaluator = evaluator_for(case.dataset, case.model, FULL_SAMPLE)
    victim, inside = evaluator.victim, []
    ceiling = forward_rate(evaluator)
    if isinstance(victim, HubVictim):
        victim.network.register_forward_pre_hook(lambda *_: inside.append(-time.perf_counter()))
        victim.network.register_forward_hook(lambda *_: inside.append(time.perf_counter()))
    (outcomes, seconds), elapsed = timed(lambda: attacked(evaluator, case.attack, case.examples))
    figures = {
        "seconds": seconds,
        "queries": sum(outcome.queries for outcome in outcomes),
        "held": [outcome.status == "held" for outcome in outcomes],
        "ceiling": ceiling,
    }
    if inside:
        return figures | {"inside_model": sum(inside) / elapsed}
    return figures | {"full_rate": FULL_SAMPLE / attacked(evaluator, case.attack, FULL_SAMPLE)[1]}


def on_dne(attack: str, examples: int) -> Figures:
    outcomes, seconds = attacked(
        evaluator_for("mr", "lstm", examples, defense="dne"), attack, examples
    )
    held = sum(outcome.status == "held" for outcome in outcomes)
    return {"seconds": seconds, "queries": sum(o.queries for o in outcomes), "held": held}


@torch.no_grad()
def forward_rate(evaluator: Evaluator) -> float:
    """Texts a second of the bare model, on ready tensors of like length, at its best batch size."""
    victim, rates = evaluator.victim, []
    texts = sorted(evaluator.split.texts[:256], key=len)
    for size in (16, 64, 256):
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        if isinstance(victim, HubVictim):
            inputs = [victim.inputs(victim.encode(one), np.arange(size)) for one in batches]
            seconds = timed(lambda: [victim.network(**one) for one in inputs])[1]  # noqa: B023
        else:
            assert isinstance(victim, WordVictim)
            encoded = [
                [[victim.vocabulary.encode(t, victim.max_tokens)] for t in b] for b in batches
            ]
            words = [Words.of(one, victim.model.device) for one in encoded]
            seconds = timed(lambda: [victim.forward(one, np.zeros(0, int)) for one in words])[1]  # noqa: B023
        rates.append(len(texts) / seconds)
    return max(rates)
