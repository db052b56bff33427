"""Scoring every part of a text, so that text around it can neither dilute it nor hide it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import bench
from bench import Box, Target, Tokens, Victim

Array = NDArray[Any]
Example = str | tuple[str, str]
# An edge moves to a space if one is within this share of the window. Else it cuts the word.
REACH = 1 / 5
# In log-odds: a window's score may differ by less between two batches.
ROUNDING = 1e-2
UNBOUNDED = 1e9
# A gradient through a text that the model cuts is taken in parts of so many tokens.
GRADIENT_TOKENS = 64
_SPACE = re.compile(r"[^\S ]")


class Windows(bench.WrappingDefense):
    """Gives one label its highest score over the whole text and its overlapping windows."""

    class Settings(bench.Flagging):
        characters: int = Field(100, ge=8, le=100_000)
        """The length of a window. A shorter one catches more, and gives more false alarms."""
        overlap: int = Field(4, ge=2, le=8)
        """About how many windows of one size each character is in."""
        sizes: int = Field(1, ge=1, le=8)
        """How many sizes of window there are. Each is twice as long as the one before."""

        @property
        def shapes(self) -> list[tuple[int, int]]:
            """The length and the step of each size."""
            lengths = (self.characters * 2**n for n in range(self.sizes))
            return [(length, length // self.overlap) for length in lengths]

    version = 1
    uses_table = False
    settings: Settings

    def wrap(self, victim: Victim, labels: Sequence[str]) -> Victim:
        return Windowed(victim, self.settings.shapes, self.settings.class_among(labels))

    @classmethod
    def passes(cls, settings: Settings, length: int) -> int:
        return 1 + sum(
            2 + (length - size) // step for size, step in settings.shapes if length > size
        )

    @classmethod
    def passes_of_a_proof(cls, settings: Settings, length: int) -> int:
        return sum(max(0, length - size) for size, _ in settings.shapes)


def spans(text: str, size: int, places: range) -> Iterator[tuple[int, int]]:
    """The window of each place, up to the first that reaches the end of the text.

    Each depends only on the characters from just before its place to just after its full length.
    """
    spaced, reach = _SPACE.sub(" ", text), int(size * REACH)
    for place in places:
        start = place and (spaced.find(" ", place - 1, place + reach) + 1 or place)
        if (end := start + size) >= len(text):
            yield start, len(text)
            return
        space = spaced.rfind(" ", end - reach, end + 1)
        yield start, end if space < 0 else space


def windows(text: str, size: int, step: int) -> list[str]:
    """They cover all of it but spaces."""
    if len(text) <= size:
        return [text]
    each = (text[start:end].strip() for start, end in spans(text, size, range(0, len(text), step)))
    return list(filter(None, each))


class Windowed(bench.WrappedVictim):
    relaxation = None

    def __init__(self, victim: Victim, shapes: Sequence[tuple[int, int]], flagged: int) -> None:
        super().__init__(victim)
        self.shapes, self.flagged = shapes, flagged
        self._others = np.delete(np.arange(self.classes), flagged)
        self._answers_when_padded = False
        self._readable = lru_cache(2**16)(self._readable_parts)

    def around(self, victim: Victim) -> Victim:
        return Windowed(victim, self.shapes, self.flagged)

    @property
    def times_read(self) -> int:  # type: ignore[override]
        return self.victim.times_read * (1 + sum(size // step for size, step in self.shapes))

    def cuts(self, example: Example) -> bool:
        """Only a premise can leave the model no room."""
        return not isinstance(example, str) and self.victim.cuts((example[0], example[1][:1]))

    def predict(self, examples: Sequence[Example], seeds: Array) -> Array:
        # First, since a server only shows by refusing one that it cuts texts.
        wholes = self.ask(examples, seeds, may_recur=False)
        each = list(map(self._parts, examples))
        draws = [seeds.repeat(list(map(len, each)))]
        if not self.victim.deterministic:
            rngs = map(np.random.default_rng, seeds.tolist())
            draws = [rng.integers(2**62, size=len(p)) for rng, p in zip(rngs, each, strict=True)]
        parts = self.ask([*chain(*each)], np.concatenate(draws))
        edges = pairwise(np.cumsum([0, *map(len, each)]))
        for row, (first, end) in enumerate(edges):
            if end > first:
                wholes[row] = self._highest(np.vstack([wholes[row], parts[first:end]]))
        return wholes

    def _parts(self, example: Example) -> list[Example]:
        """All that is scored beside the whole."""
        premise, text = (None, example) if isinstance(example, str) else example
        found = dict.fromkeys(chain(*(windows(text, *shape) for shape in self.shapes)))
        parts = dict.fromkeys(part for one in found for part in self._readable(premise, one))
        return [part for part in parts if part != example]

    def _readable_parts(self, premise: str | None, window: str) -> list[Example]:
        """The window, or smaller ones if the model would not read all of it."""
        example = window if premise is None else (premise, window)
        if len(window) < 2 or not self.victim.cuts(example) or self.cuts(example):
            return [example]
        smaller = windows(window, len(window) // 2, max(1, len(window) // 4))
        return [part for one in smaller for part in self._readable(premise, one)]

    def _highest(self, scores: Array) -> Array:
        """One row from those of a text, first, and of its windows.

        The flagged label gets its highest probability, and leads if it leads in any row, so that it
        stays flagged with a threshold or without. The other labels keep the order of the first row.
        """
        has_label, leads = ~bench.has_no_label(scores), scores.argmax(1) == self.flagged
        if not (has_label.all() or (leads & has_label).any()):
            return np.asarray(scores[has_label.argmin()])  # What had no answer is not harmless.
        scores, leads, others = scores[has_label], leads[has_label], self._others
        highest = scores[best := self._odds(scores).argmax()].copy()
        rest = highest[others]
        if leads.any() and not leads[best]:
            own = scores[leads.argmax(), others]
            rest = own - np.logaddexp.reduce(own) + np.logaddexp.reduce(rest)
        highest[others[(-scores[0, others]).argsort(kind="stable")]] = np.sort(rest)[::-1]
        return np.asarray(highest)

    def _odds(self, scores: Array) -> Array:
        """Their logarithm, for the flagged label."""
        against = np.logaddexp.reduce(scores[:, self._others], axis=1)
        return np.asarray(scores[:, self.flagged] - against)

    @property
    def has_bounds(self) -> bool:  # type: ignore[override]
        return self.victim.is_provable

    def has_bounds_under(self, threat: Any) -> bool:
        return self.has_bounds and bool(threat.adds_any_text)

    def can_bound(self, target: Target) -> bool:
        return self.has_bounds and target.is_open_ended and bool(target.is_open_end.all())

    def bounds(self, boxes: Sequence[Box]) -> Array:
        """In logits where the flagged label has its log-odds, so that no other is above 0."""
        bounds = np.zeros((len(boxes), 2, self.classes))
        bounds[:, 0], bounds[:, 1, self.flagged] = -UNBOUNDED, UNBOUNDED
        with self.remembering():
            for row, (target, _) in enumerate(boxes):
                if target.label == self.flagged:  # Added text can flag any other.
                    self._require_an_answer_when_padded(target)
                    least = max(self._least_odds(target, *shape) for shape in self.shapes)
                    bounds[row, 0, self.flagged] = min(least, UNBOUNDED) - ROUNDING
        return bounds

    def _require_an_answer_when_padded(self, target: Target) -> None:
        """The whole text is scored too, so a model that fails on a long one flags nothing."""
        if not self._answers_when_padded:
            longest = [max(range(len(own)), key=lambda n: len(own[n])) for own in target.options]
            padded = target.example(target.render(np.array(longest)))
            self.ask([padded], np.zeros(1, np.int64), may_recur=False)
            self._answers_when_padded = True

    def _least_odds(self, target: Target, size: int, step: int) -> float:
        """With any text before and after. That moves the places of the windows by any phase, and
        leaves alone each window that sees nothing but the original."""
        text, phases = target.text, []
        for phase in range(1, step + 1):
            own = spans(text, size, range(phase, len(text), step))
            inside = filter(None, (text[a:b].strip() for a, b in own if a + size < len(text)))
            phases.append([part for one in inside for part in self._readable(target.premise, one)])
        if not all(phases):
            return -UNBOUNDED
        scores = self.ask([*chain(*phases)], np.zeros(sum(map(len, phases)), np.int64))
        odds = self._odds(scores).clip(-UNBOUNDED)
        if self.may_give_no_label:  # Only a lead outweighs an added window that has no label.
            odds[bench.has_no_label(scores) | (odds <= ROUNDING)] = -UNBOUNDED
        return float(np.maximum.reduceat(odds, np.cumsum([0, *map(len, phases[:-1])])).min())

    def gradients(self, mixtures: Sequence[Any]) -> list[Array]:
        """Of the whole text, and of each part of one that the model cuts."""
        found = super().gradients(mixtures)
        count = min(GRADIENT_TOKENS, self.victim.max_tokens or GRADIENT_TOKENS)
        for mixture, gradient in zip(mixtures, found, strict=True):
            target = mixture.target
            if not self.victim.cuts(target.example(target.text)):
                continue
            for at, part in _in_parts(target, count):
                own = np.s_[:, at, : part.is_option.shape[1]]
                alone = mixture._replace(target=part, weights=mixture.weights[own])
                gradient[own] += super().gradients([alone])[0]
        return found


def _in_parts(target: Target, count: int) -> Iterator[tuple[list[int], Target]]:
    """Each `count` tokens as a target of their own, with the positions that they hold."""
    starts = [token.start for token in target.tokens[count::count]]
    for first, end in pairwise([0, *starts, len(target.text)]):
        inside = {
            position: (a - first, b - first)
            for position, (a, b) in enumerate(target.spans)
            if first <= a < end and b <= end
        }
        if inside:
            tokens = Tokens(target.text[first:end])
            part = replace(
                target,
                text=tokens.text,
                tokens=tokens,
                positions=[tokens.index_at(start) for start, _ in inside.values()],
                options=[target.options[position] for position in inside],
                slot_spans=[] if target.is_token_by_token else list(inside.values()),
            )
            yield list(inside), part
