"""Whether a stored model's answer on a new text is proven, under the threat of its record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.core.errors import BenchError, InputError
from bench.data.dataset import Example, Split, sentences_of
from bench.data.source import Source
from bench.runner.evaluators import threat_of
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem
from bench.search.attack import Attack
from bench.search.evaluator import Evaluator
from bench.spec.plugins import facts_of
from bench.spec.spec import Ref, Spec
from bench.threats.threat_model import ProtocolSettings

#: The bounds that `auto` tries, and then enumeration.
PROVER = Ref(name="exact", values={"splits": 64})


class Answer(NamedTuple):
    label: str
    probability: float
    #: Whether no edit that the threat allows can change the label.
    proven: bool
    #: An allowed edit of the text that does change it, if one was found.
    counterexample: str | None


class Prover:
    def __init__(self, spec: Spec, inputs: Inputs, opened: OpenSystem, record: str) -> None:
        table, labels = spec.threat.table, opened.labels
        if not opened.victim.is_provable:
            raise InputError(
                f"{spec.system.defense_name} draws at random when it predicts, so nothing can be "
                "proven. Use minimax, or run the model again with --set dne.predict=mean."
            )
        # The data need not be at hand.
        self.inputs = replace(inputs, given={"data": Source.in_memory(labels, labels)})
        threat = threat_of(spec, self.inputs, opened)
        if table and threat.synonyms.checksum != table.checksum:
            raise InputError(
                f"{table.name} has changed since record {record}, so a proof would "
                "be of another threat. Restore the table, or run the model again."
            )
        # A threshold decides the label. Any other goal would leave some changes unchecked.
        goal = replace(threat.goal, source=None, target=None)
        self.threat, self.opened = replace(threat, goal=goal, max_queries=None), opened

    def answers(self, examples: Sequence[Example], probabilities: np.ndarray) -> list[Answer]:
        if not examples:
            return []
        labels, device = self.opened.labels, self.inputs.device
        with np.errstate(divide="ignore"):
            said = self.threat.goal.decide(np.log(probabilities)).tolist()
        *premises, texts = zip(*map(sentences_of, examples), strict=True)
        split = Split(texts, said, premises[0] if premises else None)
        evaluator = Evaluator(
            self.opened.victim,
            None,
            split,
            labels,
            self.threat,
            ProtocolSettings(),
            0,
            device,
            False,
        )
        exact = self.inputs.choice("attack", Attack, PROVER)
        rows = range(len(split))
        outcomes, _ = evaluator.attack_outcomes(rows, exact.plugin(exact.settings), facts_of(exact))
        for failed in (outcome for outcome in outcomes if outcome.error):
            raise BenchError(f"The proof of text {failed.row} failed. {failed.error}")
        return [
            Answer(
                outcome.label,
                float(probabilities[row, said[row]]),
                outcome.proof is not None,
                outcome.with_text_from(split).adversarial,
            )
            for row, outcome in enumerate(outcomes)
        ]
