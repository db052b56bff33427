"""What an attacker wants. Every attack and proof reads it as one margin, whose sign is success."""

from dataclasses import dataclass
from math import log

import numpy as np

from bench.core.arrays import Flags, Floats, Ints

#: The decision where a model's answer is no label, and every class's score there.
NO_LABEL, NO_LABEL_SCORE = -1, -1e30
# In log-odds. A probability of just P must reach P, though it was rounded on its way here.
ROUNDING = 1e-6
# The margin of an answer that is no label. It meets every goal.
_LOST = -30.0


@dataclass(frozen=True)
class Goal:
    """By default, any other class than the true one. Scores have the classes on the last axis."""

    #: A class and a probability: the model says that class exactly when it reaches that.
    threshold: tuple[int, float] | None = None
    #: The only class whose examples are attacked.
    source: int | None = None
    #: The only class that is a success.
    target: int | None = None
    #: Whether the model may answer with no label, which is never right.
    expects_no_label: bool = False

    @property
    def is_usual(self) -> bool:
        return self.threshold is None and self.target is None and not self.expects_no_label

    @property
    def tests_the_order(self) -> bool:
        """Whether low accuracy on its sample would show that the classes are misread."""
        return self.threshold is None and self.source is None and self.target is None

    def applies_to(self, label: int) -> bool:
        """Whether examples of this class are attacked."""
        return self.source in (None, label) and label != self.target

    def decide(self, scores: Floats) -> Ints:
        """The class that the model says."""
        said = scores.argmax(-1)
        if self.threshold:
            own = self.threshold[0]
            best_other = _without(scores, own).argmax(-1)
            reaches = self._lead(own, scores, scores) >= 0
            said = np.where(reaches, own, best_other + (best_other >= own))
        return np.asarray(self._where_labelled(scores, said, NO_LABEL))

    def is_met(self, said: Ints, label: int) -> Flags:
        if self.target is None:
            return np.asarray(said != label)
        return np.asarray((said == self.target) | (said == NO_LABEL))

    def margin(self, low: Floats, high: Floats, label: int) -> Floats:
        """The least that it can be for scores between these two. Below 0, the goal is met."""
        if self.target is None:
            return np.asarray(self._where_labelled(low, self._lead(label, low, high), _LOST))
        return np.asarray(self._where_labelled(low, -self._lead(self.target, high, low), _LOST))

    def pivot(self, label: int) -> int:
        """The class to measure the others' scores from, so that bounds on those lose least."""
        return label if self.target is None else self.target

    @property
    def sides(self) -> tuple[int, ...]:
        """Which bounds on those scores `margin` reads: 1 for `low`, and -1 for `high`."""
        return (1, -1) if self.threshold else (-1,) if self.target is None else (1,)

    def log_odds(self, scores: Floats, label: int) -> Floats:
        """A smooth margin: the odds against the goal."""
        shifted = scores + self.offsets(scores.shape[-1]) if self.threshold else scores
        one = self.pivot(label)
        odds = shifted[..., one] - _log_sum(_without(shifted, one))
        return np.asarray(self._where_labelled(scores, odds if one == label else -odds, _LOST))

    def log_chance(self, scores: Floats, label: int) -> Floats:
        """The logarithm of the probability that the goal has."""
        if self.is_usual:
            return _log_sum(_without(scores, label))
        return np.asarray(-np.logaddexp(0, self.log_odds(scores, label)))

    def successes(self, classes: int, label: int) -> Flags:
        """Which classes meet it."""
        return self.is_met(np.arange(classes), label)

    def offsets(self, classes: int) -> Floats:
        """Added to the scores, these put even odds at the threshold."""
        offsets = np.zeros(classes)
        if self.threshold:
            offsets[self.threshold[0]] = -_bar(self.threshold[1])
        return offsets

    def _lead(self, one: int, its: Floats, against: Floats) -> Floats:
        """How far the model is from not saying this class.

        A score that speaks for the class comes from `its`, and one that speaks against it from
        `against`, so bounds on the scores give a bound on the lead.
        """
        if self.threshold is None:
            return np.asarray(its[..., one] - _without(against, one).max(-1))
        own, bar = self.threshold[0], _bar(self.threshold[1])
        if one == own:
            return np.asarray(its[..., own] - _log_sum(_without(against, own)) - bar)
        rivals = np.delete(against, [one, own], axis=-1).max(-1, initial=-np.inf)
        return np.asarray(np.minimum(its[..., one] - rivals, -self._lead(own, against, its)))

    def _where_labelled(self, scores: Floats, values: Floats | Ints, other: float) -> Floats | Ints:
        return np.where(has_no_label(scores), other, values) if self.expects_no_label else values


def has_no_label(scores: Floats) -> Flags:
    return np.asarray(scores.max(-1) < NO_LABEL_SCORE / 2)


def _bar(probability: float) -> float:
    return log(probability / (1 - probability)) - ROUNDING


def _without(scores: Floats, one: int) -> Floats:
    if scores.shape[-1] == 2:
        return scores[..., 1 - one, None]
    return np.concatenate([scores[..., :one], scores[..., one + 1 :]], axis=-1)


def _log_sum(scores: Floats) -> Floats:
    return scores[..., 0] if scores.shape[-1] == 1 else np.logaddexp.reduce(scores, axis=-1)
