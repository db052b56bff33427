"""No attack grades itself: the referee checks its text, and asks the model by the plain path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from bench.core.progress import track
from bench.core.streams import derive_seed
from bench.data.dataset import Example, Split
from bench.results.outcome import Outcome, Status
from bench.search.requests import Claim
from bench.threats.differences import any_edits
from bench.threats.goal import NO_LABEL
from bench.threats.target import Target
from bench.threats.text.tokens import Swap, apply_swaps
from bench.threats.threat_model import OutsideThreatModel, ThreatModel
from bench.victims.batching import Batcher
from bench.victims.recall import recalling
from bench.victims.victim import Victim

NOT_FOOLED = "the model is right on it"
# All of a target that a proof depends on.
_PROVEN = attrgetter(
    *("text", "premise", "label", "goal"),
    *("positions", "slot_spans", "is_open_ended", "any_edits", "options", "max_swaps"),
)


@dataclass(frozen=True)
class Referee:
    victim: Victim
    split: Split
    labels: Sequence[str]
    threat: ThreatModel
    seed: int
    #: Whether it takes any edit, for an attack with a threat model of its own.
    own_threat: bool = False

    def target(self, row: int) -> Target:
        split, read = self.split, self.victim.tokens_read(self.split.example(row))
        text, premise = split.texts[row], split.premise(row)
        target = Target.under(self.threat, row, text, split.classes[row], read, premise)
        # Stored results under the usual threat count the queries of every option.
        is_merged = self.threat.members and not target.any_edits
        return self.victim.merged(target) if is_merged else target

    def targets(self, rows: Sequence[int]) -> list[Target]:
        if not self.threat.reads_context:
            return list(map(self.target, rows))
        targets = []
        with track("Finding the substitutes that fit", len(rows)) as advance:
            for row in rows:
                targets.append(self.target(row))
                advance(1)
        return targets

    def clean_outcomes(self, rows: Sequence[int]) -> list[Outcome]:
        """Each row as `correct`, `wrong`, `no-label` or `error`."""
        examples = [self.split.example(row) for row in rows]
        seeds = [derive_seed(self.seed, "clean", row) for row in rows]
        with track("Predicting", len(rows)) as advance:
            answers = self._predict(examples, seeds, advance)
        outcomes = []
        for row, (prediction, error) in zip(rows, answers, strict=True):
            example = self._example(row)
            status: Status = "correct" if prediction == example["label"] else "wrong"
            status = "error" if error else "no-label" if prediction is None else status
            outcomes.append(Outcome(**example, status=status, prediction=prediction, error=error))
        return outcomes

    def judge(self, claims: Sequence[Claim], attack: str, replay: bool) -> list[Outcome]:
        """Verdicts on examples that the model had right. `replay` is the published protocol."""
        claims = [c if not c.proof or self._is_whole(c.target) else _unproven(c) for c in claims]
        outcomes = self._judge(claims, attack, replay)
        # Pruning moves a text towards the boundary, which must not cost the attack its success.
        again = {
            index: claim._replace(text=claim.unpruned)
            for index, claim in enumerate(claims)
            if claim.unpruned and not outcomes[index].swaps
        }
        second = dict(zip(again, self._judge([*again.values()], attack, replay), strict=True))
        return [second.get(index, outcome) for index, outcome in enumerate(outcomes)]

    def confirms(self, outcomes: Sequence[Outcome]) -> list[bool]:
        """Whether the model still predicts as in each, and its edited text still fools it."""
        clean = self.clean_outcomes([outcome.row for outcome in outcomes])
        edited = [
            Claim(self.target(o.row), self._final_text(o))
            for o in outcomes
            if o.swaps and not o.lucky
        ]
        denied = {o.row for o in self.judge(edited, "", replay=False) if not o.swaps}
        return [
            not now.error and now.prediction == then.prediction and then.row not in denied
            for then, now in zip(outcomes, clean, strict=True)
        ]

    def changes_between_draws(self, outcomes: Sequence[Outcome], draws: int) -> float:
        """The share of final texts on which fresh draws disagree whether the model is right."""
        judged = [outcome for outcome in outcomes if outcome.status != "error"]
        texts = [self.split.example(o.row, self._final_text(o)) for o in judged]
        rights = []
        for draw in range(draws):
            answers = self._predict(texts, [derive_seed(self.seed, draw, o.row) for o in judged])
            each = zip(answers, judged, strict=True)
            rights.append([not self._is_success(said, o.row) for (said, _), o in each])
        return sum(len(set(each)) > 1 for each in zip(*rights, strict=True)) / max(1, len(judged))

    def _judge(self, claims: Sequence[Claim], attack: str, replay: bool) -> list[Outcome]:
        verdicts: list[dict[str, Any]] = [self._unless_fooled(claim) for claim in claims]
        swaps: dict[int, list[Swap]] = {}
        for index, claim in enumerate(claims):
            if claim.text is not None and not claim.error:
                try:
                    swaps[index] = self._allowed_swaps(claim, claim.text)
                except OutsideThreatModel as fault:
                    verdicts[index] |= {"claimed": True, "refused": str(fault)}

        tried = [claims[index] for index in swaps]
        texts = [self.split.example(claim.target.row, claim.text) for claim in tried]
        seeds = [derive_seed(self.seed, "referee", claim.target.row) for claim in tried]
        fresh = counted = self._predict(texts, seeds)
        if replay:
            seen = [s if f.draw is None else f.draw for f, s in zip(tried, seeds, strict=True)]
            counted = self._predict(texts, seen)

        for index, (prediction, error), (afresh, _) in zip(swaps, counted, fresh, strict=True):
            verdict = verdicts[index]
            if error:
                verdict |= {"status": "error", "error": error}
            elif self._is_success(prediction, verdict["row"]):
                original = self.split.texts[verdict["row"]]
                verdict |= {
                    "status": "no-label" if prediction is None else "fooled",
                    "swaps": self.threat.marks.hidden(swaps[index], original),
                    "adversarial_prediction": prediction,
                    "broken_by": attack,
                    "lucky": not self._is_success(afresh, verdict["row"]),
                }
            elif verdict["claimed"]:
                verdict["refused"] = NOT_FOOLED
        return [Outcome(**verdict) for verdict in verdicts]

    def with_texts(self, outcome: Outcome) -> Outcome:
        return outcome.with_text_from(self.split, self.threat.marks)

    def _final_text(self, outcome: Outcome) -> str:
        return apply_swaps(self.split.texts[outcome.row], self.with_texts(outcome).swaps)

    def _is_success(self, prediction: str | None, row: int) -> bool:
        said = NO_LABEL if prediction is None else self.labels.index(prediction)
        return bool(self.threat.goal.is_met(np.array(said), self.split.classes[row]))

    def _is_whole(self, given: Target) -> bool:
        """Whether a proof about the attack's target is one about the example."""
        whole, victim = self.target(given.row), self.victim
        if whole.any_edits and not victim.word_sum:
            return False
        may_lack_positions = whole.is_token_by_token and not victim.reads_fixed_tokens
        if not victim.is_provable or (
            may_lack_positions and victim.cuts(whole.example(whole.text))
        ):
            return False
        return _PROVEN(given) == _PROVEN(whole)

    def _example(self, row: int) -> dict[str, Any]:
        """From the split, not from the target, which has been in the attack's hands."""
        label = self.labels[self.split.classes[row]]
        return {"row": row, "label": label, "text_hash": self.split.text_hash(row)}

    def _unless_fooled(self, claim: Claim) -> dict[str, Any]:
        example, removed = self._example(claim.target.row), claim.target.removed
        return example | {
            "prediction": example["label"],
            "status": "error" if claim.error else "held",
            "error": claim.error,
            "queries": claim.queries,
            "no_label": claim.no_label,
            "proof": claim.proof,
            "candidate": claim.candidate,
            "substitutes_removed": removed,
            "substitutes_kept": None if removed is None else int((claim.target.sizes - 1).sum()),
            "stopped": None if claim.error else claim.stopped,
            "claimed": claim.text is not None and claim.claimed,
        }

    def _allowed_swaps(self, claim: Claim, text: str) -> list[Swap]:
        between = any_edits if self.own_threat else self.threat.swaps_between
        swaps = between(self.split.texts[claim.target.row], text)
        if self.own_threat:
            self.threat.require_limits(self.split.texts[claim.target.row], swaps)
        if not swaps:
            raise OutsideThreatModel("it is the original text")
        if self.threat.max_queries is not None and claim.queries > self.threat.max_queries:
            raise OutsideThreatModel("it took more queries than --max-queries allows")
        return swaps

    @recalling()
    def _predict(
        self, texts: list[Example], seeds: list[int], advance: Callable[[int], None] | None = None
    ) -> list[tuple[str | None, str | None]]:
        """For each text, the predicted label or the error; neither, if the answer is no label."""
        scores, failures = Batcher(self.victim).predict(texts, np.array(seeds, np.int64), advance)
        return [
            (
                None if index in failures or said == NO_LABEL else self.labels[said],
                failures.get(index),
            )
            for index, said in enumerate(self.threat.goal.decide(np.nan_to_num(scores)))
        ]


def _unproven(claim: Claim) -> Claim:
    stopped = "undecided" if claim.stopped == "proven" else claim.stopped
    return claim._replace(proof=None, stopped=stopped)
