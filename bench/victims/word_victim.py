"""A trained model as a victim."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import compress
from operator import not_
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Floats, Ints
from bench.core.devices import full_precision, to_device
from bench.core.errors import BenchError
from bench.data.dataset import Example
from bench.models.model import Model
from bench.models.proofs.relaxation import Relaxation
from bench.models.proofs.word_sums import WordSum
from bench.models.scoring.scorer import Edited, Scorer
from bench.models.word_model import WordModel
from bench.models.words import Words, side_by_side
from bench.threats.target import Target
from bench.threats.text.vocabulary import EncodedTarget, Vocabulary
from bench.victims.batching import Batcher
from bench.victims.gradients import option_gradients, text_gradients
from bench.victims.shortcuts import batch_tokens_on, multiply_adds_of
from bench.victims.victim import FREE, Box, Encoder, Mixture, Query, Victim

GPU_BATCH_TOKENS = 131_072
CLASSES_A_TOKEN = 128
ONE_UNKNOWN_TOKEN = "\u25a1"


class WordVictim(Victim):
    """Reads each id as its vector: the model's own, or its row of `vectors`.

    A defense that predicts in another way overrides `forward`.
    """

    def __init__(self, model: Model, vocabulary: Vocabulary, vectors: Tensor | None = None) -> None:
        super().__init__(model.classes)
        self.model, self.vocabulary, self.vectors = model, vocabulary, vectors
        self.max_tokens: int = model.settings.max_tokens
        self.gradients_at = "candidates" if model.is_transformer() else "mixtures"
        if model.is_transformer():
            self.costly_network, self.multiply_adds = model, multiply_adds_of(model)
            self.batch_tokens = batch_tokens_on(model.device, model)
        elif model.device.type != "cpu":
            self.batch_tokens = GPU_BATCH_TOKENS
        self._encoded: WeakKeyDictionary[Target, EncodedTarget | None] = WeakKeyDictionary()

    def forward(self, words: Words, seeds: Ints) -> Tensor:
        """Log-probabilities, (batch, classes)."""
        logits: Tensor = self.model.classify(self.embed(words.ids), words)
        return logits.log_softmax(-1)

    def embed(self, ids: Tensor) -> Tensor:
        if self.vectors is None:
            return self.model.embed(ids)
        return torch.nn.functional.embedding(ids, self.vectors)

    def hypothesis_encoder(self) -> Encoder | None:
        return self._encode_texts if "hypothesis" in self.model.offers else None

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        encoded = [self.vocabulary.encode_example(one, self.max_tokens) for one in examples]
        return self._run(Words.of(encoded, self.model.device), seeds)

    def score(self, queries: Sequence[Query]) -> Floats:
        targets = [self._encode(query.target) for query in queries]
        is_held, held = np.array(list(map(bool, targets))), [one for one in targets if one]
        if is_held.all():
            return self._score_as_ids(queries, held)
        rows = is_held.repeat([len(query.seeds) for query in queries])
        scores = np.empty((len(rows), self.classes))
        scores[~rows] = self.score_as_texts([*compress(queries, ~is_held)], ONE_UNKNOWN_TOKEN)
        if held:
            scores[rows] = self._score_as_ids([*compress(queries, is_held)], held)
        return scores

    def _score_as_ids(self, queries: Sequence[Query], targets: Sequence[EncodedTarget]) -> Floats:
        """Goes from choices straight to ids, touching no string."""
        edited = Edited.of(targets, [query.candidates for query in queries], self.model.device)
        if self._scorer:
            with torch.inference_mode(), full_precision():
                return _to_host(self._scorer.logits(edited).log_softmax(-1))
        ids, start = edited.texts(), 0
        if edited.premises is not None:
            ids, start = np.hstack([edited.premises[edited.target_of], ids]), len(edited.premises.T)
        words = Words.from_host(ids, start, self.model.device)
        return self._run(words, np.concatenate([query.seeds for query in queries]))

    def cost(self, query: Query) -> float:
        tokens = self.read_of(query.target)
        scorer = self._scorer if self._encode(query.target) else None
        own = scorer.cost(tokens, query.candidates) if scorer else tokens
        return own + self.classes / CLASSES_A_TOKEN

    @cached_property
    @torch.no_grad()
    def _scorer(self) -> Scorer | None:
        """The model's own, unless a defense predicts in another way."""
        return self.model.scorer(self.embed) if type(self).forward is WordVictim.forward else None

    def cuts(self, example: Example) -> bool:
        encoded = self.vocabulary.encode_example(example, self.max_tokens)
        return super().cuts(example) or self.model.cuts(encoded)

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        """Of the model on these vectors, also where a defense predicts in another way."""
        targets = [self._encode(mixture.target) for mixture in mixtures]
        held, others = [*compress(mixtures, targets)], [*compress(mixtures, map(not_, targets))]
        model, embed, encoded = self.model, self.embed, [one for one in targets if one]
        exact = iter(option_gradients(model, embed, held, encoded) if held else ())
        rough = iter(text_gradients(model, embed, others, self.vocabulary) if others else ())
        return [next(exact if target else rough) for target in targets]

    def reading(self, stretch: str) -> Hashable:
        reads_ids = type(self).predict is WordVictim.predict
        return self.vocabulary.reading(stretch) if reads_ids else stretch

    def can_bound(self, target: Target) -> bool:
        return self.has_bounds and self._encode(target) is not None

    @cached_property
    @torch.no_grad()
    def relaxation(self) -> Relaxation | None:
        model = self.model.window_sum(self.embed) if self._is_plain else None
        return Relaxation(model, self._encode) if model else None

    @cached_property
    @torch.no_grad()
    def word_sum(self) -> WordSum | None:
        weights = self.model.word_weights(self.embed) if self._is_plain else None
        # A weight that is no finite number would make every edit look impossible.
        if not (weights and weights.table.isfinite().all() and weights.bias.isfinite().all()):
            return None
        return WordSum(weights, self.vocabulary, self.max_tokens)

    @property
    def _is_plain(self) -> bool:
        """Whether it predicts just what the model's architecture gives."""
        kind, parts = type(self), self.model.modules()
        is_plain = kind.forward is WordVictim.forward and kind.predict is WordVictim.predict
        is_plain &= not any(part._forward_hooks or part._forward_pre_hooks for part in parts)
        return is_plain and self.deterministic

    def options_of(self, boxes: Sequence[Box]) -> tuple[Words, Tensor]:
        """A text of each box, and the ids that its tokens may have: (batch, tokens, choices)."""
        encoded = [one for box in boxes if (one := self._encode(box.target))]
        ids, start = side_by_side([target.sentences for target in encoded])
        choices = ids[..., None].repeat(max(t.options.shape[1] for t in encoded) - 1, axis=2)
        for row, (_, fixed), (_, places, options, _) in zip(choices, boxes, encoded, strict=True):
            row[start + places] = options[np.arange(len(places)), fixed.clip(min=0), None]
            free = fixed == FREE
            row[start + places[free], : options.shape[1] - 1] = options[free, :-1]
        ids = choices[..., 0].copy()
        device = self.model.device
        return Words.from_host(ids, start, device), to_device(choices, device)

    @torch.no_grad()
    def _encode_texts(self, texts: Sequence[str]) -> Floats:
        model = self.model
        assert isinstance(model, WordModel)
        encoded = [[self.vocabulary.encode(text, self.max_tokens)] for text in texts]
        table = np.empty((len(texts), model.encoding_size), dtype=np.float32)

        @full_precision()
        def fill(rows: Ints) -> None:
            words = Words.of([encoded[row] for row in rows], model.device)
            table[rows] = model.encode(self.embed(words.ids), words.mask).cpu().numpy()

        for failure in Batcher(self).run(fill, [len(ids) for (ids,) in encoded]).values():
            raise BenchError(f"The model failed to encode a hypothesis: {failure}")
        return table

    @torch.no_grad()
    def _run(self, words: Words, seeds: Ints) -> Floats:
        with full_precision():
            return _to_host(self.forward(words, seeds))

    def _encode(self, target: Target) -> EncodedTarget | None:
        """None, if an option has no id of its own."""
        if target not in self._encoded:
            holds, encode = self.vocabulary.holds(target), self.vocabulary.encode_target
            self._encoded[target] = encode(target, self.max_tokens) if holds else None
        return self._encoded[target]


def _to_host(scores: Tensor) -> Floats:
    return scores.cpu().numpy().astype(np.float64)
