"""What a user's classifier and a prompted model share: passes of like length, and gradients."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Flags, Floats, Ints
from bench.core.devices import full_precision, to_device
from bench.data.dataset import Example
from bench.models.scoring.scorer import TRANSFORMER_SPARE_TOKENS, by_length
from bench.threats.target import Target
from bench.threats.text.tokens import Tokens, space_before
from bench.victims.columns import Understanding
from bench.victims.gradients import (
    by_mixture,
    felt_spans,
    heaviest_candidates,
    log_odds_gradient,
    option_slopes,
)
from bench.victims.recall import Recall, may_recall, recalling
from bench.victims.shortcuts import (
    batch_tokens_on,
    multiply_adds_of,
    precision_of_shortcuts,
    skips_padding,
)
from bench.victims.victim import Mixture, Query, Victim

# On a CPU, a pass whose activations stay in the cache is faster than a larger one.
CPU_PASS_PIECES = 1024
# transformers says 1e30 for a tokenizer that has no limit.
NO_LIMIT = 10**6
# Of a logit, and relative to it: what padding may change through rounding.
ROUNDING = 1e-5
TRIAL_TEXTS = ("a", "The plot was quite bad, and the cast was so awful, so poor, so bad.")


class TransformerVictim(Victim):
    """A network of `transformers`, read through its own tokenizer."""

    reads_fixed_tokens = False
    understanding: Understanding
    #: Whether texts may share a pass, and whether texts of different lengths may.
    _may_batch = _may_pad = True

    def __init__(self, network: Any, tokenizer: Any, classes: int, device: torch.device) -> None:
        super().__init__(classes)
        self.network = self.costly_network = network.to(device).eval().requires_grad_(False)
        self.tokenizer, self.device = tokenizer, device
        self.multiply_adds = multiply_adds_of(network)
        self.blank = tokenizer.unk_token or self.blank
        # Only a fast tokenizer says where in the text each piece is.
        self._has_offsets = getattr(tokenizer, "is_fast", False)
        self._pieces_of = lru_cache(2**16)(partial(_pieces_of, tokenizer))
        self.batch_tokens, self._recall = batch_tokens_on(device, network), Recall(network)

    @abstractmethod
    def encode(self, examples: Sequence[Example]) -> Any:
        """What the tokenizer gives for them."""

    @abstractmethod
    def logits(self, encoded: Any, rows: Ints) -> Tensor:
        """Of one pass: (rows, classes)."""

    @abstractmethod
    def spans(self, encoded: Any, row: int, example: Example) -> tuple[Ints, Ints, Flags]:
        """For each piece that a pass embeds: its span, and whether it is of the attacked text."""

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        encoded = self.encode(examples)

        def scores(rows: Ints) -> Floats:
            return self._logits_at(encoded, rows).log_softmax(-1).cpu().numpy().astype(np.float64)

        if self.deterministic and not self.depends_on_batch and may_recall():
            return self._recall.scores(encoded, precision_of_shortcuts(), scores)
        return scores(np.arange(len(examples)))

    def score(self, queries: Sequence[Query]) -> Floats:
        with recalling():
            return super().score(queries)

    def _logits_of(self, examples: Sequence[Example]) -> Tensor:
        return self._logits_at(self.encode(examples), np.arange(len(examples)))

    def _logits_at(self, encoded: Any, rows: Ints) -> Tensor:
        with torch.no_grad(), full_precision():
            return self._by_length(partial(self.logits, encoded), encoded, rows, self._may_batch)

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        points = heaviest_candidates(mixtures)
        targets, texts = [t for t, _ in points], [t.render(candidate) for t, candidate in points]
        encoded = self.encode([t.example(text) for t, text in zip(targets, texts, strict=True)])
        slopes: dict[int, Floats] = {}

        def run(rows: Ints) -> Tensor:
            by_piece = self._by_piece(encoded, rows, [targets[row] for row in rows])
            for row, own in zip(rows.tolist(), by_piece, strict=True):
                spans = self.spans(encoded, row, targets[row].example(texts[row]))
                slopes[row] = self._by_option(targets[row], points[row][1], spans, own)
            return by_piece[:, 0, 0]

        self._by_length(run, encoded, np.arange(len(points)), together=self._may_pad)
        return by_mixture((slopes[row] for row in range(len(points))), mixtures)

    def _look_for_gradients(self, trial: Example) -> str:
        """What its `understanding` says of them."""
        if not self._has_offsets:
            return ", but its gradient is of no use without a fast tokenizer"
        # Only its goal and its label count.
        target, self.gradients_at = Target(0, "", 0, Tokens(""), [], [], 0), None
        with suppress(Exception):
            if self._by_piece(self.encode([trial]), np.arange(1), [target]).nan_to_num().any():
                self.gradients_at = "candidates"
        return " and gradients" if self.gradients_at else ", but its gradient is zero or missing"

    def _by_length(self, run: Any, encoded: Any, rows: Ints, together: bool) -> Tensor:
        lengths = np.array([len(ids) for ids in encoded["input_ids"]])[rows]
        most = CPU_PASS_PIECES if self.device.type == "cpu" else None
        spare = CPU_PASS_PIECES if skips_padding() else TRANSFORMER_SPARE_TOKENS
        spare, most = spare if self._may_pad else 0, most if together else 1
        return by_length(lambda part: run(rows[part]), lengths, spare, self.device, most)

    @torch.enable_grad()
    def _by_piece(self, encoded: Any, rows: Ints, targets: Sequence[Target]) -> Tensor:
        """The gradient at the vector of each piece: (rows, pieces, size)."""
        weight = self.network.get_input_embeddings().weight
        seen: list[Tensor] = []

        def watch(module: object, inputs: object, vectors: Tensor) -> Tensor | None:
            if seen:  # A decoder's, or an output layer that shares the table.
                return None
            seen.append(vectors.detach().requires_grad_())
            return seen[0].clone()

        # BART and T5 look pieces up in other modules that share the table, the encoder's first.
        with ExitStack() as hooks:
            for module in self.network.modules():
                if getattr(module, "weight", None) is weight:
                    hooks.enter_context(module.register_forward_hook(watch))
            logits = self.logits(encoded, rows)
        gradient = log_odds_gradient(logits, targets, seen[0])
        if not self._may_pad:  # One text then, which XLNet has on the second axis.
            return gradient.flatten(0, 1)[None]
        # A pass may have several rows for a text.
        return gradient.reshape(len(rows), -1, *gradient.shape[-2:]).sum(1)

    def _by_option(
        self, target: Target, candidate: Ints, spans: tuple[Ints, Ints, Flags], by_piece: Tensor
    ) -> Floats:
        (starts, ends, is_text), words = spans, felt_spans(target, candidate)
        text = target.render(candidate)
        inside = np.array([is_text & (starts < end) & (ends > start) for start, end in words])
        by_word = to_device(inside, self.device).to(by_piece.dtype) @ by_piece[: len(starts)]
        pieces = [
            self._pieces_of(space_before(text, start) + option) or [0]
            for (start, _), options in zip(words, target.options, strict=True)
            for option in options
        ]
        table = self.network.get_input_embeddings().weight
        return option_slopes(target, by_word, pieces, table.__getitem__)


def padded(rows: Sequence[Sequence[int]], filler: int, device: torch.device) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows], device=device)


def readable(text: str) -> str:
    """A lone surrogate would make a tokenizer raise."""
    return text.encode(errors="replace").decode()


def positions_of(network: Any) -> int:
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", None) or 0
    if positions <= 0:  # XLNet's is -1.
        return NO_LIMIT
    # RoBERTa's positions start after its padding id.
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    skipped = getattr(table, "padding_idx", None)
    return int(positions) - (0 if skipped is None else int(skipped) + 1)


def _pieces_of(tokenizer: Any, word: str) -> list[int]:
    if (inner := getattr(tokenizer, "backend_tokenizer", None)) is None:
        return list(tokenizer(readable(word), add_special_tokens=False, verbose=False)["input_ids"])
    # On one word, the call around it takes most of the time. Each such call sets these two anew.
    inner.no_truncation()
    inner.no_padding()
    return list(inner.encode(readable(word), add_special_tokens=False).ids)
