"""The hypothesis-only probe (Belinkov et al., 2019, ACL S19-1028)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Probe, Report, Split, Study, Victim

from .indicator_words import Classes, indicator_words


class HypothesisOnly(Probe):
    """How much of the label the hypothesis alone gives away, to this model and to baselines."""

    class Settings(bench.Settings):
        hidden: int = Field(256, ge=1, le=8192)
        """Units in each of the probe's two hidden layers."""
        epochs: int = Field(10, ge=1)
        """Of the probe; the best on validation is kept. Small data gets more."""
        baselines: bool = True
        """Also train the baselines: a random encoder, hypothesis-only and undefended models."""
        hard: bool = True
        """Also measure the data set's hard split, if it has one."""
        words: int = Field(10, ge=0, le=100)
        """Indicator words to record for each label."""

    version = 1
    needs = frozenset({"pairs"})
    # The others are of baselines, or of the data.
    better = {
        "blanked_premise_accuracy": "lower",
        "shuffled_premise_accuracy": "lower",
        "probe_accuracy": "lower",
    }
    settings: Settings

    @classmethod
    def reads_hard(cls, settings: Settings) -> bool:
        return settings.hard

    def measure(self, study: Study) -> Report:
        victim, split = study.victim, study.split
        predictions = study.predict(victim, split)
        guesses = {
            "test" if study.split_name in ("all", "held-out") else study.split_name: predictions,
            "majority": np.full(len(split), np.bincount(split.classes).argmax()),
            "blanked_premise": study.predict(victim, without_premises(split)),
            "shuffled_premise": study.predict(victim, shuffled(split, study.rng("premises"))),
        }
        if victim.adversary:
            guesses["adversary"] = study.predict(victim.adversary, split)
        if study.undefended and victim.hypothesis_encoder():
            guesses["probe"] = self._probe(study, victim)
        guesses |= self._baselines(study, probed="probe" in guesses)
        undefended = guesses.pop("undefended", None)

        metrics = {f"{name}_accuracy": study.accuracy(guess) for name, guess in guesses.items()}
        for name in ("validation", "hard"):
            if other := study.splits.get(name):
                metrics[f"{name}_accuracy"] = study.accuracy(study.predict(victim, other), other)
        words = indicator_words(study, predictions, undefended, self.settings.words)
        return Report(metrics=metrics, indicators=words)

    def _probe(self, study: Study, victim: Victim) -> Classes:
        encoder = victim.hypothesis_encoder()
        assert encoder is not None
        return study.fit_head(encoder, self.settings.hidden, self.settings.epochs)

    def _baselines(self, study: Study, probed: bool) -> dict[str, Classes]:
        """They depend on no defense, so the cells of a model share them."""
        plain, split, settings = study.undefended, study.split, self.settings
        if plain is None or not settings.baselines:
            return {}

        def shared(work: Callable[[], Classes], *names: object) -> Classes:
            return np.array(study.shared(lambda: work().tolist(), *names))

        found = {}
        if probed:
            found["random_encoder"] = shared(
                lambda: self._probe(study, plain.untrained()),
                *("random encoder", settings.hidden, settings.epochs),
            )
            found["hypothesis_only"] = shared(
                lambda: study.predict(plain.fit(without_premises), without_premises(split)),
                "hypothesis only",
            )
        if study.is_defended and settings.words:
            found["undefended"] = shared(lambda: study.predict(plain.fit(), split), "undefended")
        return found


def without_premises(split: Split) -> Split:
    return replace(split, premises=[""] * len(split))


def shuffled(split: Split, rng: Generator) -> Split:
    """Each pair gets the premise of the next in a random ring, so none keeps its own."""
    assert split.premises is not None
    ring, donors = rng.permutation(len(split)), np.empty(len(split), dtype=np.int64)
    donors[ring] = np.roll(ring, 1)
    return replace(split, premises=[split.premises[row] for row in donors.tolist()])
