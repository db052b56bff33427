"""Victims: a model as the referee and the attacks see it, and the base of all wrappers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from torch import nn

from bench.core.arrays import Floats, Ints
from bench.core.streams import derive_seed
from bench.data.dataset import Example, sentences_of
from bench.models.proofs.relaxation import Relaxation
from bench.models.proofs.word_sums import WordSum
from bench.threats.merging import Merger
from bench.threats.target import BLANK_TEXT, Target
from bench.threats.text.edits import Edits
from bench.threats.text.tokens import token_texts
from bench.threats.text.vocabulary import EncodedTarget
from bench.threats.threat_model import ThreatModel

STAND_IN_DRAWS = 8
FREE = -1


class Query(NamedTuple):
    """Candidates of one example, each with the seed of its draw."""

    target: Target
    candidates: Edits
    seeds: Ints


class Mixture(NamedTuple):
    """Points of one example, each with a weight for every option: (count, positions, choices)."""

    target: Target
    weights: Floats


class Box(NamedTuple):
    """The candidates that have these choices, and any option where the choice is `FREE`."""

    target: Target
    choices: Ints

    @classmethod
    def whole(cls, target: Target) -> "Box":
        return cls(target, np.full(len(target.positions), FREE))


#: A vector for each text: (texts, size).
Encoder = Callable[[Sequence[str]], Floats]


class Victim(ABC):
    deterministic: bool = True
    #: Whether a seed fixes the draw of a randomised victim.
    seeded: bool = True
    #: Whether a text's scores change with the other texts of its batch.
    depends_on_batch: bool = False
    #: Whether it implements `bounds`.
    has_bounds: bool = False
    #: Where it implements `gradients`: at any mixture of options, or at candidates only.
    gradients_at: Literal["mixtures", "candidates"] | None = None
    #: Whether no swap can bring an unread word into view.
    reads_fixed_tokens: bool = True
    #: How many tokens from the start of a text it reads; None for all.
    max_tokens: int | None = None
    #: About how many of the model's passes each token is in.
    times_read: int = 1
    #: How many tokens to give it at once.
    batch_tokens: int = 8192
    #: The text that stands for an unknown word.
    blank: str = BLANK_TEXT
    #: A classifier of the hypothesis alone that the defense trained against.
    adversary: "Victim | None" = None
    #: Of a costly model, about how many it takes for a token; 0 for a cheap one.
    multiply_adds: float = 0
    #: The transformer inside, on which a search may take shortcuts.
    costly_network: nn.Module | None = None
    #: Whether its answer may be no label. Every class then has the score `NO_LABEL_SCORE`.
    may_give_no_label: bool = False

    def __init__(self, classes: int) -> None:
        self.classes = classes

    @property
    def has_scores(self) -> bool:
        """Whether they tell more than its labels."""
        return True

    @property
    def is_provable(self) -> bool:
        return self.deterministic and not self.depends_on_batch

    @abstractmethod
    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        """Log-probabilities, (examples, classes). Each depends only on its example and seed."""

    def score(self, queries: Sequence[Query]) -> Floats:
        """What `predict` gives for the candidates. Override it where there is a faster way."""
        return self.score_as_texts(queries, self.blank)

    def score_as_texts(self, queries: Sequence[Query], blank: str) -> Floats:
        examples = [t.example(t.render(c, blank)) for t, edits, _ in queries for c in edits[:]]
        return self.predict(examples, np.concatenate([query.seeds for query in queries]))

    def cost(self, query: Query) -> float:
        """The tokens of `batch_tokens` that one of the query's candidates takes."""
        return self.read_of(query.target)

    def read_of(self, target: Target) -> int:
        """About how many tokens of the example it reads, each as often as it does."""
        lengths = (len(target.tokens), len((target.premise or "").split()))
        return self.times_read * sum(min(length, self.max_tokens or length) for length in lengths)

    def batches(self, lengths: Ints | Floats) -> Iterator[Ints]:
        """The indices of items of these lengths, in batches of `batch_tokens`."""
        # Longest first, so that the first item of a batch sets its padded width.
        waiting = np.argsort(-lengths, kind="stable")
        while len(waiting):
            size = max(1, int(self.batch_tokens / max(1, lengths[waiting[0]])))
            yield waiting[:size]
            waiting = waiting[size:]

    def tokens_read(self, example: Example) -> int | None:
        """Of the text that is attacked; None for all."""
        return self.max_tokens

    def cuts(self, example: Example) -> bool:
        """Whether it leaves part of the example unread."""
        longest = max(len(token_texts(sentence)) for sentence in sentences_of(example))
        return self.max_tokens is not None and longest > self.max_tokens

    def reading(self, stretch: str) -> Hashable:
        """Equal only for stretches between spaces that it cannot tell apart in any text."""
        return stretch

    def merged(self, target: Target) -> Target:
        """Without the options that read like an earlier one."""
        return self._merger.merged(target)

    @cached_property
    def _merger(self) -> Merger:
        return Merger(self.reading)

    def has_bounds_under(self, threat: ThreatModel) -> bool:
        """Whether its bounds are of any use against this threat."""
        return self.has_bounds

    def can_bound(self, target: Target) -> bool:
        """Whether `bounds` covers the candidates of this target."""
        return self.has_bounds and target.is_token_by_token

    def bounds(self, boxes: Sequence[Box]) -> Floats:
        """The least and the greatest logits over each box's candidates: (boxes, 2, classes)."""
        raise NotImplementedError

    @cached_property
    def relaxation(self) -> Relaxation | None:
        """If it is deterministic, and its architecture has one."""
        return None

    @cached_property
    def word_sum(self) -> WordSum | None:
        """If it only adds up a weight for each word. Nothing else is proven under `any`."""
        return None

    def can_relax(self, target: Target) -> bool:
        return self.relaxation is not None and self.relaxation.covers(target)

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        """Of the true class's log-odds by each weight. They only guide, and may be approximate."""
        raise NotImplementedError

    def hypothesis_encoder(self) -> Encoder | None:
        """If the model encodes the hypothesis apart from the premise."""
        return None

    def stand_in(self) -> "Victim":
        """A deterministic model for searches to follow, so that they do not chase noise."""
        draws = 1 if self.multiply_adds and not self.seeded else STAND_IN_DRAWS
        return self if self.deterministic else self.with_fixed_draws(draws)

    def with_fixed_draws(self, draws: int) -> "Victim":
        return MeanOfDraws(self, draws)


def _inner(name: str) -> Any:
    """The wrapped victim's attribute itself. A copy would miss what is learnt during a run."""
    return property(
        lambda self: getattr(self.victim, name),
        lambda self, value: setattr(self.victim, name, value),
    )


class Wrapper(Victim):
    """Facts and gradients always pass through it. Proofs pass only where `handed_on` says how."""

    deterministic = _inner("deterministic")
    seeded = _inner("seeded")
    depends_on_batch = _inner("depends_on_batch")
    has_scores = _inner("has_scores")
    may_give_no_label = _inner("may_give_no_label")
    blank = _inner("blank")
    gradients_at = _inner("gradients_at")
    multiply_adds = _inner("multiply_adds")
    costly_network = _inner("costly_network")
    batch_tokens = _inner("batch_tokens")
    batches = _inner("batches")
    times_read = _inner("times_read")

    def __init__(self, victim: Victim) -> None:
        super().__init__(victim.classes)
        self.victim = victim
        self._handed: WeakKeyDictionary[Target, Target | None] = WeakKeyDictionary()

    def cuts(self, example: Example) -> bool:
        return self.victim.cuts(example)

    def handed_on(self, target: Target) -> Target | None:
        """A target whose candidates get from the wrapped victim, choice for choice, the very scores
        that this target's get from the wrapper. None, if no such target is known."""
        return None

    @property
    def is_provable(self) -> bool:
        return self.deterministic and self.victim.is_provable

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        """As if the wrapper changed nothing. A word past the model's reach has none."""
        found: list[Floats] = []
        for target, weights in mixtures:
            found.append(np.zeros(weights.shape))
            if (read := self._within_reach(target)).options:
                part = np.s_[:, : len(read.options), : read.is_option.shape[1]]
                found[-1][part] = self.victim.gradients([Mixture(read, weights[part])])[0]
        return found

    def can_bound(self, target: Target) -> bool:
        if not (self.has_bounds and (inner := self._inner_target(target))):
            return False
        if not self.victim.reads_fixed_tokens and self.victim.cuts(inner.example(inner.text)):
            return False
        # Past the model's reach, only a word for a word surely joins nothing to what it reads.
        read = self._within_reach(inner)
        return (read is inner or inner.is_word_for_word) and self.victim.can_bound(read)

    def bounds(self, boxes: Sequence[Box]) -> Floats:
        inner = {box.target: self._inner_target(box.target) for box in boxes}
        read = {target: self._within_reach(one) for target, one in inner.items() if one}
        return self.victim.bounds(
            [Box(read[target], choices[: len(read[target].options)]) for target, choices in boxes]
        )

    @cached_property
    def relaxation(self) -> Relaxation | None:
        if not (self.deterministic and (relaxation := self.victim.relaxation)):
            return None

        def encode(target: Target) -> EncodedTarget | None:
            inner = self._inner_target(target)
            return relaxation.encode(inner) if inner else None

        return replace(relaxation, encode=encode)

    def _inner_target(self, target: Target) -> Target | None:
        if target not in self._handed:
            self._handed[target] = self.handed_on(target)
        return self._handed[target]

    def _within_reach(self, target: Target) -> Target:
        """Without its last positions, if the wrapped victim does not read so far."""
        read = self.victim.tokens_read(target.example(target.text))
        if read is None or not target.is_token_by_token or max(target.positions, default=0) < read:
            return target
        each = zip(target.positions, target.sizes, strict=True)
        return target.narrowed([[index < read] * (size - 1) for index, size in each])


class Guide(Wrapper):
    """What a search follows in place of a victim. It leaves texts alone, and proves nothing."""

    max_tokens = _inner("max_tokens")
    tokens_read = _inner("tokens_read")
    reads_fixed_tokens = _inner("reads_fixed_tokens")
    cost = _inner("cost")
    gradients = _inner("gradients")
    is_provable = False


class MeanOfDraws(Guide):
    """The mean probabilities over the same few draws for every query."""

    deterministic = seeded = has_scores = True

    def __init__(self, victim: Victim, draws: int) -> None:
        super().__init__(victim)
        self.draws = draws

    @property
    def multiply_adds(self) -> float:  # type: ignore[override]
        return self.draws * self.victim.multiply_adds

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        return self._mean(lambda seed: self.victim.predict(examples, np.full(len(examples), seed)))

    def score(self, queries: Sequence[Query]) -> Floats:
        def drawn(seed: int) -> list[Query]:
            return [query._replace(seeds=np.full(len(query.seeds), seed)) for query in queries]

        return self._mean(lambda seed: self.victim.score(drawn(seed)))

    def _mean(self, draw: Callable[[int], Floats]) -> Floats:
        draws = [draw(derive_seed("stand-in", index)) for index in range(self.draws)]
        return np.asarray(np.logaddexp.reduce(draws) - np.log(self.draws))


def layers(victim: Victim) -> Iterator[Victim]:
    """The victim, and then each one inside it. The last is the model itself."""
    yield victim
    if isinstance(victim, Wrapper):
        yield from layers(victim.victim)
