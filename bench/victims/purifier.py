"""Defenses that clean a text before a trained model sees it."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import product
from math import prod
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.data.dataset import Example
from bench.proofs.relaxation import Relaxation
from bench.text.synonyms import Synonyms
from bench.text.tokens import Swap, Tokens, apply_swaps, token_texts
from bench.text.vocabulary import EncodedTarget
from bench.threats.merging import Merger, stretch_of_each, stretches
from bench.threats.target import Target
from bench.victims.victim import Encoder, Mixture, Victim

# Of the options in one stretch between spaces, that a proof checks one by one.
MOST_COMBINATIONS = 10_000


class Purifier(Plugin, ABC):
    """Wraps the undefended model, or a user's own. Every query passes through it."""

    #: If not, it draws only from the generator that it is given.
    deterministic: ClassVar[bool] = True
    #: Whether it reads `synonyms`.
    uses_table: ClassVar[bool] = True
    #: What `learn` gave. It is set after the constructor.
    words: frozenset[str] = frozenset()

    def __init__(self, settings: Settings, synonyms: Synonyms) -> None:
        self.settings, self.synonyms = settings, synonyms

    def learn(self, texts: Iterable[str]) -> Iterable[str]:
        """The words of the training texts that it needs. Records and exports hold them."""
        return ()

    @abstractmethod
    def purify(self, text: str, rng: np.random.Generator) -> str:
        """Of a pair, it is given the hypothesis."""

    def reading(self, stretch: str) -> str | None:
        """What a stretch between spaces becomes in every text; None if that is not known.

        Two stretches with the same reading must leave the rest of any text purified alike.
        """
        return None

    def among(self, spellings: Iterable[Sequence[str]]) -> "Purifier":
        """One whose readings need hold only in texts with one of these for each stretch."""
        return self


def purified(purifier: Purifier, examples: Sequence[Example], seeds: Ints) -> list[Example]:
    def clean(example: Example, seed: int) -> Example:
        rng = np.random.default_rng(seed)
        text = purifier.purify(example if isinstance(example, str) else example[1], rng)
        if not isinstance(text, str):
            raise InputError(
                f"The defense's {type(purifier).__name__}.purify must return a text, and returned "
                f"{type(text).__name__}."
            )
        return text if isinstance(example, str) else (example[0], text)

    return list(map(clean, examples, seeds.tolist()))


def _for_candidates(purifier: Purifier, target: Target) -> Purifier:
    """It may have more readings, as it knows what the rest of the text can be."""
    spans = stretches(target.text)
    swaps: list[list[list[Swap]]] = [[] for _ in spans]
    each = zip(stretch_of_each(target), target.positions, target.options, strict=True)
    for number, index, options in each:
        (start, end, old), shift = target.tokens[index], spans[number][0]
        swaps[number].append([Swap(start - shift, end - shift, old, new) for new in options])
    if any(prod(map(len, own)) > MOST_COMBINATIONS for own in swaps):
        return purifier

    def spellings() -> Iterator[list[str]]:
        for (start, end), own in zip(spans, swaps, strict=True):
            yield [apply_swaps(target.text[start:end], chosen) for chosen in product(*own)]

    return purifier.among(spellings())


def _purified_target(purifier: Purifier, target: Target) -> Target | None:
    """One whose candidates are the purified ones, if each option always becomes the same token."""
    purifier = _for_candidates(purifier, target)
    tokens = Tokens(purifier.purify(target.text, np.random.default_rng(0)))
    before, after = stretches(target.text), stretches(tokens.text)
    readings = (purifier.reading(target.text[start:end]) for start, end in before)
    if len(before) != len(after) or None in readings:
        return None
    starts, numbers = [token.start for token in tokens], np.array(stretch_of_each(target))
    positions: list[int] = []
    options: list[tuple[str, ...]] = []
    for number in np.unique(numbers):
        (start, end), own = before[number], np.flatnonzero(numbers == number)
        stretch = Tokens(target.text[start:end])
        at = [token.start + start for token in stretch]
        places = [at.index(target.tokens[target.positions[n]].start) for n in own]
        found = _readings(
            purifier, stretch, dict(zip(places, (target.options[n] for n in own), strict=True))
        )
        first, last = (bisect_left(starts, edge) for edge in after[number])
        if found is None or [words[0] for words in found] != tokens.texts[first:last]:
            return None
        positions += [first + place for place in places]
        options += [found[place] for place in places]
    return replace(target, text=tokens.text, tokens=tokens, positions=positions, options=options)


def _readings(
    purifier: Purifier, stretch: Tokens, options: dict[int, tuple[str, ...]]
) -> list[tuple[str, ...]] | None:
    """What each option of each token becomes, if that is the same beside all the others."""
    each = [options.get(place, (word,)) for place, word in enumerate(stretch.texts)]
    if prod(map(len, each)) > MOST_COMBINATIONS:
        return None
    found: list[dict[str, str]] = [{} for _ in each]
    for words in product(*each):
        swaps = (Swap(*token, word) for token, word in zip(stretch, words, strict=True))
        read = token_texts(purifier.reading(apply_swaps(stretch.text, swaps)) or "")
        if len(read) != len(words):
            return None
        for known, word, becomes in zip(found, words, read, strict=True):
            if known.setdefault(word, becomes) != becomes:
                return None
    return [tuple(map(known.__getitem__, words)) for known, words in zip(found, each, strict=True)]


class _PurifiedMerger(Merger):
    def __init__(self, victim: "Purified") -> None:
        super().__init__(victim.reading)
        self._victim = victim
        self._mergers = lru_cache(8)(lambda one: Merger(partial(_reading, victim.victim, one)))

    def merged(self, target: Target) -> Target:
        return self._mergers(_for_candidates(self._victim.purifier, target)).merged(target)


def _reading(victim: Victim, purifier: Purifier, stretch: str) -> Hashable:
    cleaned = purifier.reading(stretch)
    return stretch if cleaned is None else (victim.reading(cleaned),)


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
    def is_provable(self) -> bool:
        return self.deterministic and self.victim.is_provable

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

    @cached_property
    def relaxation(self) -> Relaxation | None:
        if not (self.deterministic and (inner := self.victim.relaxation)):
            return None
        known: WeakKeyDictionary[Target, EncodedTarget | None] = WeakKeyDictionary()

        def encode(target: Target) -> EncodedTarget | None:
            if target not in known:
                cleaned = _purified_target(self.purifier, target)
                known[target] = inner.encode(cleaned) if cleaned else None
            return known[target]

        return replace(inner, encode=encode)

    def reading(self, stretch: str) -> Hashable:
        return _reading(self.victim, self.purifier, stretch)

    @cached_property
    def merger(self) -> Merger:
        return _PurifiedMerger(self)

    def cuts(self, example: Example) -> bool:
        return self.victim.cuts(example)

    def hypothesis_encoder(self) -> Encoder | None:
        encode, rng = self.victim.hypothesis_encoder(), np.random.default_rng(0)
        if encode is None:
            return None
        return lambda texts: encode([self.purifier.purify(text, rng) for text in texts])
