"""Defenses that clean a text before a model sees it."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product, takewhile
from math import prod
from typing import ClassVar

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.data.dataset import Example, sentences_of
from bench.threats.merging import Merger, stretch_of_each, stretches
from bench.threats.target import Target
from bench.threats.text.tokens import Swap, Tokens, apply_swaps, token_texts
from bench.threats.threat import Slot
from bench.threats.threat_model import ThreatModel
from bench.victims.victim import Encoder, Victim
from bench.victims.wrapping import WrappedVictim, WrappingDefense

# Of the options in one stretch between spaces, that a proof checks one by one.
MOST_COMBINATIONS = 10_000
#: All that one stretch can become, in the order of `itertools.product` over its options.
Spellings = tuple[str, ...]


class Purifier(WrappingDefense):
    """A wrapper that hands the model one cleaned text for each that it is given."""

    #: If not, it draws only from the generator that it is given.
    deterministic: ClassVar[bool] = True

    def wrap(self, victim: Victim, labels: Sequence[str]) -> Victim:
        return Purified(victim, self)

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


def purified(
    purifiers: Sequence[Purifier], examples: Sequence[Example], seeds: Ints
) -> list[Example]:
    """By each in turn. They share an example's generator, so no two make the same draws."""

    def clean(example: Example, seed: int) -> Example:
        text, rng = sentences_of(example)[-1], np.random.default_rng(seed)
        for purifier in purifiers:
            if not isinstance(text := purifier.purify(text, rng), str):
                raise InputError(
                    f"The defense's {type(purifier).__name__}.purify must return a text, and "
                    f"returned {type(text).__name__}."
                )
        return text if isinstance(example, str) else (example[0], text)

    return list(map(clean, examples, seeds.tolist()))


class Purified(WrappedVictim):
    """A purifier may bring any word into the model's view, so every word counts as read."""

    def __init__(self, victim: Victim, purifier: Purifier) -> None:
        super().__init__(victim)
        self.purifier = purifier
        #: This one and those right inside it, outermost first.
        self.purifiers: tuple[Purifier, ...] = (purifier,)
        #: What they all wrap.
        self.model: Victim = victim
        if isinstance(victim, Purified):
            self.purifiers, self.model = (purifier, *victim.purifiers), victim.model
        self.is_steady = purifier.deterministic
        self.adversary = victim.adversary and Purified(victim.adversary, purifier)
        self._mergers = lru_cache(32)(lambda *stack: Merger(partial(_reading, *stack)))

    def around(self, victim: Victim) -> Victim:
        return Purified(victim, self.purifier)

    @property
    def has_bounds(self) -> bool:  # type: ignore[override]
        return self.victim.has_bounds and self.is_steady

    def has_bounds_under(self, threat: ThreatModel) -> bool:
        """Added text may change how the rest is purified."""
        return self.is_steady and not threat.adds_any_text and self.victim.has_bounds_under(threat)

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        return self.model.predict(purified(self.purifiers, examples, seeds), seeds)

    def hypothesis_encoder(self) -> Encoder | None:
        encode, rng = self.victim.hypothesis_encoder(), np.random.default_rng(0)
        if encode is None:
            return None
        return lambda texts: encode([self.purifier.purify(text, rng) for text in texts])

    def merged(self, target: Target) -> Target:
        """Reads a stretch as the stack does, as far in as that is known for the whole text.

        What a purifier keeps apart may change how it treats another stretch. So a layer further
        in has a say only once every spelling of every stretch has a reading.
        """
        spellings, passed = _spellings(target), []
        for purifier in self.purifiers:
            narrowed, spellings = _read_among(purifier, spellings)
            passed.append(narrowed)
            if spellings is None:
                return self._mergers(tuple(passed), None).merged(target)
        return self._mergers(tuple(passed), self.model).merged(target)

    def handed_on(self, target: Target) -> Target | None:
        """If each option always becomes the same token."""
        purifier, readings = _read_among(self.purifier, _spellings(target))
        if readings is None:
            return None
        text = purifier.purify(target.text, np.random.default_rng(0))
        guess = _token_for_token(target, text, readings)
        return guess if guess and _spellings(guess) == readings else None


def _reading(purifiers: Sequence[Purifier], model: Victim | None, stretch: str) -> Hashable:
    """What it becomes, with the number of layers that it has passed by then."""
    for passed, purifier in enumerate(purifiers):
        if not _are_stretches((stretch,)) or (cleaned := purifier.reading(stretch)) is None:
            return passed, stretch
        stretch = cleaned
    return len(purifiers), model.reading(stretch) if model else stretch


def _are_stretches(spellings: Spellings) -> bool:
    joined = "".join(spellings)
    return all(spellings) and stretches(joined) == [(0, len(joined))]


def _read_among(
    purifier: Purifier, spellings: list[Spellings] | None
) -> tuple[Purifier, list[Spellings] | None]:
    """The purifier for texts of these spellings, and their readings if each has one."""
    if spellings is None or not all(map(_are_stretches, spellings)):
        return purifier, None
    purifier = purifier.among(spellings)
    known = list(takewhile(bool, (_readings_of(purifier, own) for own in spellings)))
    return purifier, known if len(known) == len(spellings) else None


@lru_cache(2**12)
def _readings_of(purifier: Purifier, spellings: Spellings) -> Spellings:
    known = tuple(one for one in map(purifier.reading, spellings) if one is not None)
    return known if len(known) == len(spellings) else ()


def _edits_by_stretch(target: Target) -> list[tuple[str, tuple[Slot, ...]]]:
    """Each stretch with its positions, counted from its own start."""
    spans = stretches(target.text)
    edits: list[list[Slot]] = [[] for _ in spans]
    each = zip(stretch_of_each(target), target.positions, target.options, strict=True)
    for number, index, options in each:
        (start, end, _), shift = target.tokens[index], spans[number][0]
        edits[number].append(Slot(start - shift, end - shift, options))
    return [(target.text[a:b], tuple(own)) for (a, b), own in zip(spans, edits, strict=True)]


def _spellings(target: Target) -> list[Spellings] | None:
    """For each stretch. None if they are too many, or if slots may join or add stretches."""
    if not target.is_token_by_token:
        return None
    each = [_spellings_of(*one) for one in _edits_by_stretch(target)]
    return each if all(each) else None


@lru_cache(2**12)
def _spellings_of(stretch: str, edits: tuple[Slot, ...]) -> Spellings:
    if prod(len(edit.options) for edit in edits) > MOST_COMBINATIONS:
        return ()
    swaps = ([Swap(a, b, stretch[a:b], new) for new in options] for a, b, options in edits)
    return tuple(apply_swaps(stretch, chosen) for chosen in product(*swaps))


def _token_for_token(target: Target, cleaned: str, readings: list[Spellings]) -> Target | None:
    """A guess at the purified target: each option is the token that stands in its place."""
    tokens, spans = Tokens(cleaned), stretches(cleaned)
    if len(spans) != len(readings):
        return None
    starts = [token.start for token in tokens]
    positions: list[int] = []
    options: list[tuple[str, ...]] = []
    for (stretch, edits), own, span in zip(_edits_by_stretch(target), readings, spans, strict=True):
        places, step = [token.start for token in Tokens(stretch)], len(own)
        if edits and own[0] != cleaned[slice(*span)]:
            return None
        for edit in edits:
            place, step = places.index(edit.start), step // len(edit.options)
            swapped = [token_texts(one) for one in own[::step][: len(edit.options)]]
            if any(len(words) != len(places) for words in swapped):
                return None
            positions.append(bisect_left(starts, span[0]) + place)
            options.append(tuple(words[place] for words in swapped))
    return replace(target, text=cleaned, tokens=tokens, positions=positions, options=options)
