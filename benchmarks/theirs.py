"""TextAttack's side: its own searches, on bench's model, table and limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bench.search.evaluator import Evaluator
from bench.threats.text.tokens import token_texts
from bench.threats.threat_model import ThreatModel
from bench.victims.adapters.hub import HubVictim
from bench.victims.textattack_bridge import import_textattack, model_wrapper
from bench.victims.victim import Victim
from benchmarks.cases import CASES, evaluator_for
from benchmarks.measuring import Figures, timed

BATCH_SIZES = (8, 32, 128, 512)
PWWS_SHARE = 0.15
textattack = import_textattack()


class TableSwap(textattack.transformations.WordSwap):  # type: ignore[name-defined, misc]
    def __init__(self, threat: ThreatModel) -> None:
        super().__init__()
        self.threat = threat

    def _get_replacement_words(self, word: str) -> Sequence[str]:
        return self.threat.substitutes(word)


class SameLimits(textattack.constraints.PreTransformationConstraint):  # type: ignore[name-defined, misc]
    """Like bench, it spends no query on a word without substitutes, and stops at `limit` swaps."""

    def __init__(self, threat: ThreatModel, share: float) -> None:
        self.threat, self.share = threat, share

    def start(self, text: str) -> None:
        words = enumerate(textattack.shared.AttackedText(text).words)
        self.swappable = {index for index, word in words if self.threat.substitutes(word)}
        self.limit = max(1, int(self.share * len(token_texts(text)) + 1e-9))

    def _get_modifiable_indices(self, current_text: Any) -> set[int]:
        swapped = current_text.attack_attrs["modified_indices"]
        return self.swappable - swapped if len(swapped) < self.limit else set()


class CountingGoal(textattack.goal_functions.UntargetedClassification):  # type: ignore[name-defined, misc]
    """Counts queries as bench does: those that its cache answers are none."""

    asked = 0

    def _call_model_uncached(self, texts: list[Any]) -> Any:
        self.asked += len(texts)
        return super()._call_model_uncached(texts)


def outcomes(
    evaluator: Evaluator, name: str, wrapper: Any, batch_size: int, share: float = PWWS_SHARE
) -> tuple[list[bool], int]:
    """Whether each example held, and the queries that reached the model."""
    searches = textattack.search_methods
    if name == "pwws":
        search = searches.GreedyWordSwapWIR("weighted-saliency", unk_token=evaluator.victim.blank)
    else:
        search = searches.AlzantotGeneticAlgorithm(60, 40, post_crossover_check=False)
    goal = CountingGoal(wrapper, model_batch_size=batch_size)
    limits = SameLimits(evaluator.threat, share if name == "pwws" else 1)
    attack = textattack.Attack(goal, [limits], TableSwap(evaluator.threat), search)
    np.random.seed(0)
    held = []
    for text, label in zip(evaluator.split.texts, evaluator.split.classes, strict=True):
        limits.start(text)
        if limits.swappable:
            result = attack.attack(text, label)
            held.append(isinstance(result, textattack.attack_results.FailedAttackResult))
        else:
            held.append(bool(wrapper([text])[0].argmax() == label))
    return held, goal.asked


def wrapper_of(victim: Victim) -> Any:
    if isinstance(victim, HubVictim):
        return _UnpaddedWrapper(victim.network, victim.tokenizer)
    return model_wrapper(victim)


def measure(name: str) -> Figures:
    case = CASES[name]
    evaluator = evaluator_for(case.dataset, case.model, case.examples)
    wrapper = wrapper_of(evaluator.victim)
    size = min(
        BATCH_SIZES, key=lambda size: _seconds_a_text(wrapper, evaluator.split.texts[0], size)
    )
    (held, queries), seconds = timed(lambda: outcomes(evaluator, case.attack, wrapper, size))
    return {"seconds": seconds, "queries": queries, "held": held, "batch_size": size}


class _UnpaddedWrapper(textattack.models.wrappers.HuggingFaceModelWrapper):  # type: ignore[name-defined, misc]
    """Pads to the batch's longest text, which is the best that a user could give it."""

    @torch.no_grad()
    def __call__(self, texts: list[str]) -> Any:
        inputs = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return self.model(**inputs).logits


def _seconds_a_text(wrapper: Any, text: str, size: int) -> float:
    return min(timed(lambda: wrapper([text] * size))[1] for _ in range(2)) / size
