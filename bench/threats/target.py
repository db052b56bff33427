"""One example under attack, as a choice at each position that can be swapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from bench.core.arrays import Flags, Floats, Ints
from bench.data.dataset import Example
from bench.threats.anything import AnyEdits
from bench.threats.goal import Goal
from bench.threats.text.edits import Edits
from bench.threats.text.tokens import Span, Swap, Tokens, apply_swaps, is_word
from bench.threats.threat import Slot, Trick
from bench.threats.threat_model import ThreatModel

#: In a query, the choice that makes a word unknown to the model.
BLANK = -1
BLANK_TEXT = "[UNK]"
CHOICE = np.int16
#: One candidate, (positions,), or several, (count, positions).
Candidates = Ints


@dataclass(frozen=True, eq=False)
class Target:
    """An example, and the options at each of its positions: the original, then its substitutes.

    A position is a token that has substitutes and that the model reads, or a threat's slot. A
    candidate is an array with the index of one option for each position, so the original is all
    zeros. Of its swaps that overlap, the first counts. Scores are log-probabilities, with the
    classes on the last axis.
    """

    row: int
    text: str
    label: int
    tokens: Tokens
    #: For each position, the index in `tokens` at which it starts.
    positions: list[int]
    options: list[tuple[str, ...]]
    max_swaps: int
    #: Of a sentence pair. It is never edited.
    premise: str | None = None
    #: Substitutes that `narrowed` took away; None if it was never narrowed.
    removed: int | None = None
    goal: Goal = field(default_factory=Goal)
    #: The span of each position. Empty where all are tokens that no option deletes.
    slot_spans: Sequence[Span] = ()
    #: Whether any text may stand before or after it, of which the options there are only a few.
    is_open_ended: bool = False
    #: Under `any`: the edits that are allowed, of which the options are only a few.
    any_edits: AnyEdits | None = None

    @classmethod
    def under(
        cls,
        threat: ThreatModel,
        row: int,
        text: str,
        label: int,
        max_tokens: int | None = None,
        premise: str | None = None,
    ) -> "Target":
        tokens = Tokens(text)
        spans: list[Span] = []
        read = len(tokens) if max_tokens is None else max_tokens
        if threat.has_slots or (read < len(tokens) and _may_join_words(threat, tokens)):
            slots = threat.slots_in(tokens)
            if threat.allows_anything or not all(_replaces_a_word(tokens, one) for one in slots):
                # Deleting or joining brings unread words into view, so none is left out.
                spans = [slot[:2] for slot in slots]
            elif read < len(tokens):
                slots = [slot for slot in slots if slot.start < tokens[read].start]
            positions = [tokens.index_at(slot.start) for slot in slots]
            options = [(text[start:end], *own) for start, end, own in slots]
        else:
            each = threat.options_in(tokens, read)
            positions = [index for index, words in enumerate(each) if len(words) > 1]
            options = [each[index] for index in positions]
        limit = min(threat.swap_limit(tokens), len(positions))
        return cls(
            *(row, text, label, tokens, positions, options, limit, premise),
            goal=threat.goal,
            slot_spans=spans,
            is_open_ended=threat.adds_any_text,
            any_edits=threat.any_edits(tokens),
        )

    def narrowed(self, keep: Sequence[Sequence[bool]]) -> "Target":
        """With only some substitutes: `keep` has a flag for each, by position."""
        removed = sum(not stays for flags in keep for stays in flags)
        return replace(self.keeping(keep), removed=(self.removed or 0) + removed)

    def keeping(self, keep: Sequence[Sequence[bool]]) -> "Target":
        """The same, for substitutes whose loss changes nothing."""
        stay = list(map(any, keep))
        each = compress(zip(self.options, keep, strict=True), stay)
        return replace(
            self,
            positions=list(compress(self.positions, stay)),
            options=[(own[0], *compress(own[1:], flags)) for own, flags in each],
            max_swaps=min(self.max_swaps, sum(stay)),
            slot_spans=list(compress(self.slot_spans, stay)),
        )

    def example(self, text: str) -> Example:
        """What the model takes, with `text` in place of the original."""
        return text if self.premise is None else (self.premise, text)

    @property
    def original(self) -> Ints:
        return np.zeros(len(self.positions), dtype=CHOICE)

    @cached_property
    def sizes(self) -> Ints:
        """The number of options at each position."""
        return np.fromiter(map(len, self.options), np.int64, len(self.options))

    @property
    def is_token_by_token(self) -> bool:
        """Whether each position is one whole token, which no option deletes."""
        return not self.slot_spans

    @property
    def lists_every_edit(self) -> bool:
        """If not, trying all its candidates proves nothing."""
        return not (self.is_open_ended or self.any_edits)

    @cached_property
    def is_word_for_word(self) -> bool:
        """Whether each option is one word, so that no candidate moves a token."""
        return self.is_token_by_token and all(map(_are_words, self.options))

    @cached_property
    def spans(self) -> Sequence[Span]:
        """Where each position is in the original."""
        return self.slot_spans or self.tokens.spans(self.positions)

    @cached_property
    def is_open_end(self) -> Flags:
        """For each position, whether it takes any text."""
        ends = {(0, 0), (len(self.text), len(self.text))} if self.is_open_ended else ()
        return np.array([span in ends for span in self.spans], dtype=bool)

    def candidates_of(self, tricks: Iterable[Trick]) -> Ints:
        """Each as far as the options allow it, but whatever `max_swaps` is. None repeats."""
        choice_of = [{one: n for n, one in enumerate(own)} for own in self.options]
        each = list(zip(self.spans, choice_of, strict=True))
        found = (tuple(own.get(trick.get(span), 0) for span, own in each) for trick in tricks)  # type: ignore[arg-type]
        made = [one for one in dict.fromkeys(found) if any(one)]
        return np.array(made, dtype=CHOICE).reshape(len(made), len(each))

    @cached_property
    def next_free(self) -> Ints:
        """For each position, the first later one that it does not overlap."""
        following = np.arange(1, len(self.positions) + 1)
        if self.is_token_by_token:
            return following
        starts, ends = np.array(self.spans).T
        return np.asarray(np.maximum(following, starts.searchsorted(ends)))

    @cached_property
    def overlaps(self) -> dict[int, list[int]]:
        """For each position that overlaps others, those others."""
        found: dict[int, list[int]] = {}
        for position, free in enumerate(self.next_free.tolist() if self.slot_spans else ()):
            for other in range(position + 1, free):
                found.setdefault(position, []).append(other)
                found.setdefault(other, []).append(position)
        return found

    def without_overlaps(self, candidates: Ints, rank: Floats | Ints | None = None) -> Ints:
        """Of swaps that overlap, the one of lowest `rank` stays; by default, the first."""
        if not self.overlaps:
            return candidates
        kept = np.array(candidates, ndmin=2)
        ranks = np.broadcast_to(0 if rank is None else rank, kept.shape)
        for one, own in zip(kept, ranks, strict=True):
            swapped, excluded = one.nonzero()[0], set[int]()
            for position in swapped[own[swapped].argsort(kind="stable")].tolist():
                if position not in excluded:
                    excluded.update(self.overlaps.get(position, ()))
            one[list(excluded)] = 0
        return kept.reshape(candidates.shape)

    def trimmed(self, candidates: Ints, rank: Floats, most: int | None = None) -> Ints:
        """With the swaps of lowest `rank` that do not overlap: `max_swaps` of them, or `most`."""
        candidates = self.without_overlaps(candidates, rank)
        most = self.max_swaps if most is None else most
        if most >= len(self.positions):
            return candidates
        order = np.where(candidates != 0, rank, np.inf).argsort(-1, kind="stable")
        np.put_along_axis(kept := candidates.copy(), order[..., most:], 0, axis=-1)
        return kept

    @cached_property
    def is_option(self) -> Flags:
        """(positions, choices): which choices a position has."""
        return np.arange(self.sizes.max(initial=1)) < self.sizes[:, None]

    def substitutions(self, bases: Ints, positions: Ints) -> Edits:
        """Every substitute at each of `positions`: in one base, or in a base for each."""
        counts = self.sizes[positions] - 1
        group = np.repeat(np.arange(len(positions)), counts)
        choices = np.arange(1, len(group) + 1) - (counts.cumsum() - counts)[group]
        source = group if bases.ndim == 2 else np.zeros_like(group)
        return Edits(np.atleast_2d(bases), source, positions[group], choices)

    @staticmethod
    def least_of_each(values: Floats, groups: Ints) -> Ints:
        """For each of the sorted `groups`, the index of its least value; of equals, the first."""
        if not len(groups):
            return groups
        is_first = np.concatenate([[True], groups[1:] != groups[:-1]])
        starts = is_first.nonzero()[0]
        is_least = values == np.minimum.reduceat(values, starts)[is_first.cumsum() - 1]
        least = is_least.nonzero()[0]
        return np.asarray(least[least.searchsorted(starts)])

    def single_swaps(self, base: Ints) -> Edits:
        """Every candidate with one swap more than `base`; none once it has `max_swaps`."""
        room = np.count_nonzero(base) < self.max_swaps
        return self.substitutions(base, np.flatnonzero((base == 0) & room))

    def blanks(self) -> Edits:
        """The original with each position blanked in turn."""
        positions = np.arange(len(self.positions))
        blanks = np.full_like(positions, BLANK)
        return Edits(self.original[None], np.zeros_like(positions), positions, blanks)

    def swaps(self, candidate: Ints, blank: str = BLANK_TEXT) -> list[Swap]:
        swaps = []
        for position in self.without_overlaps(candidate).nonzero()[0].tolist():
            options, choice = self.options[position], candidate[position]
            old, new = options[0], options[choice]
            if choice == BLANK:  # Spaces stay, and an empty span has nothing to make unknown.
                new = old.replace(old.strip(), blank) if old.strip() else old
            swaps.append(Swap(*self.spans[position], old, new))
        return swaps

    def render(self, candidate: Ints, blank: str = BLANK_TEXT) -> str:
        return apply_swaps(self.text, self.swaps(candidate, blank))

    def spans_in(self, candidate: Ints) -> list[Span]:
        """Where each position stands in the rendered text. One that is overlapped is empty."""
        spans, shift, done = [], 0, 0
        choices = self.without_overlaps(candidate).tolist()
        for position, ((start, end), choice) in enumerate(zip(self.spans, choices, strict=True)):
            size = len(self.options[position][choice])
            if any(choices[other] for other in self.overlaps.get(position, ())):
                size = 0
            spans.append((max(start, done) + shift, max(start, done) + shift + size))
            if choice:
                shift, done = shift + size - (end - start), end
        return spans

    def is_wrong(self, scores: Floats) -> Flags:
        """Whether these scores meet the goal: by default, that the model is wrong."""
        return self.goal.is_met(self.goal.decide(scores), self.label)

    def margin(self, scores: Floats) -> Floats:
        """How far the goal is: by default, the true class's lead. Below 0, it is met."""
        return self.goal.margin(scores, scores, self.label)

    def log_odds(self, scores: Floats) -> Floats:
        """The odds against the goal. They rank as its probability does, but never saturate."""
        return self.goal.log_odds(scores, self.label)

    def log_error(self, scores: Floats) -> Floats:
        """The logarithm of the goal's probability: by default, all that is off the true class."""
        return self.goal.log_chance(scores, self.label)


def _may_join_words(threat: ThreatModel, tokens: Tokens) -> bool:
    """Whether a sign has a substitute that would make one word with a neighbour, as `,` to `-`."""
    signs = (token for token in set(tokens.texts) if not is_word(token)) if threat.members else ()
    return any(len(Tokens(f"a{one}a")) < 3 for sign in signs for one in threat.substitutes(sign))


def _replaces_a_word(tokens: Tokens, slot: Slot) -> bool:
    index, old = tokens.index_at(slot.start), tokens.text[slot.start : slot.end]
    is_a_word = is_word(old) and tokens[index][:2] == slot[:2]
    return is_a_word and all(option.strip() for option in slot.options)


@lru_cache(2**15)
def _are_words(options: tuple[str, ...]) -> bool:
    return all(map(is_word, options))
