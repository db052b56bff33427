"""Defenses that clean a text before a trained model sees it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.data.dataset import Example
from bench.text.synonyms import Synonyms
from bench.victims.victim import Encoder, Mixture, Victim


class Purifier(Plugin, ABC):
    """Wraps the undefended model, or a user's own. Every query passes through it."""

    #: If not, it draws only from the generator that it is given.
    deterministic: ClassVar[bool] = True
    #: Whether it reads `synonyms`.
    uses_table: ClassVar[bool] = True

    def __init__(self, settings: Settings, synonyms: Synonyms) -> None:
        self.settings, self.synonyms = settings, synonyms

    @abstractmethod
    def purify(self, text: str, rng: np.random.Generator) -> str:
        """Of a pair, it is given the hypothesis."""

    def reading(self, stretch: str) -> str | None:
        """What a stretch between spaces becomes in every text; None if that is not known.

        Two stretches that have one must leave the rest of any text purified alike.
        """
        return None


def purified(purifier: Purifier, examples: Sequence[Example], seeds: Ints) -> list[Example]:
    def clean(example: Example, seed: int) -> Example:
        rng = np.random.default_rng(seed)
        if isinstance(example, str):
            return purifier.purify(example, rng)
        return example[0], purifier.purify(example[1], rng)

    return list(map(clean, examples, seeds.tolist()))


class Purified(Victim):
    def __init__(self, victim: Victim, purifier: Purifier) -> None:
        super().__init__(victim.classes)
        self.victim, self.purifier = victim, purifier
        self.deterministic = victim.deterministic and purifier.deterministic
        self.seeded, self.blank = victim.seeded, victim.blank
        self.depends_on_batch = victim.depends_on_batch
        self.multiply_adds, self.costly_network = victim.multiply_adds, victim.costly_network
        self.may_give_no_label = victim.may_give_no_label
        self.batch_tokens, self.gradients_at = victim.batch_tokens, victim.gradients_at

    @property
    def has_scores(self) -> bool:
        return self.victim.has_scores

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        return self.victim.predict(purified(self.purifier, examples, seeds), seeds)

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        """As if the purifier changed nothing. A word past the model's reach has none."""
        found: list[Floats] = []
        for target, weights in mixtures:
            read = self.victim.tokens_read(target.example(target.text))
            is_read = np.array(target.positions) < (len(target.tokens) if read is None else read)
            found.append(np.zeros(weights.shape))
            if is_read.any():
                each = zip(is_read, target.sizes, strict=True)
                inner = target.narrowed([[flag] * (size - 1) for flag, size in each])
                part = np.s_[:, : len(inner.positions), : inner.is_option.shape[1]]
                found[-1][part] = self.victim.gradients([Mixture(inner, weights[part])])[0]
        return found

    def reading(self, stretch: str) -> Hashable:
        if (cleaned := self.purifier.reading(stretch)) is None:
            return stretch
        return (self.victim.reading(cleaned),)

    def cuts(self, example: Example) -> bool:
        return self.victim.cuts(example)

    def hypothesis_encoder(self) -> Encoder | None:
        encode, rng = self.victim.hypothesis_encoder(), np.random.default_rng(0)
        if encode is None:
            return None
        return lambda texts: encode([self.purifier.purify(text, rng) for text in texts])
