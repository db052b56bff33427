"""A Hugging Face sequence classifier as it is, read through its own tokenizer."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Floats, Ints
from bench.core.devices import full_precision, to_device
from bench.core.errors import InputError
from bench.data.dataset import Example, sentences_of
from bench.models.scoring.scorer import TRANSFORMER_SPARE_TOKENS, by_length
from bench.storage.pretrained import load_classifier
from bench.text.tokens import Tokens
from bench.threats.target import Target
from bench.victims.gradients import log_odds_gradient
from bench.victims.victim import Mixture, Victim

GPU_BATCH_TOKENS = 32_768
# On a CPU, a pass whose activations stay in the cache is faster than a larger one.
CPU_PASS_PIECES = 1024
# transformers says 1e30 for a tokenizer that has no limit.
NO_LIMIT = 10**6
# Of a logit, and relative to it: what padding may change through rounding.
ROUNDING = 1e-5
TRIAL_TEXTS = (
    "a",
    "The plot was quite bad, and the cast was so awful, so poor, so bad.",
)


class HubVictim(Victim):
    version = 2
    decided_by = "the greatest logit"
    reads_fixed_tokens = False

    def __init__(self, folder: Path, device: torch.device, run_code: bool = False) -> None:
        network, self.tokenizer = load_classifier(folder, run_code)
        self.network, self.device = network.to(device).eval().requires_grad_(False), device
        config = self.network.config
        is_single = config.problem_type in (None, "single_label_classification")
        if config.num_labels < 2 or not is_single:
            raise InputError(
                "This model does not choose one of several classes: it has one output, or several "
                "labels may apply. Wrap it in a function that does, and use --model py:FILE:NAME."
            )
        super().__init__(config.num_labels)
        self.labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        self.blank = self.tokenizer.unk_token or self.blank
        self.max_pieces = min(self.tokenizer.model_max_length, _positions_of(self.network))
        # A decoder finds a text's end by the padding, and without a token for it takes no batch.
        self._padding = getattr(config.get_text_config(), "pad_token_id", None)
        if device.type != "cpu":
            self.batch_tokens = GPU_BATCH_TOKENS
        if self.max_pieces < NO_LIMIT:
            self.max_tokens = self.max_pieces
        self._may_pad = self._padding is not None and self._ignores_padding()
        # Only a fast tokenizer says where in the text each piece is.
        self._has_offsets = getattr(self.tokenizer, "is_fast", False)
        self.gradients_at = "candidates" if self._has_offsets and self._has_gradient() else None

    @property
    def gives(self) -> str:
        lack = "zero or missing" if self._has_offsets else "of no use without a fast tokenizer"
        return "logits" + (
            " and gradients" if self.gradients_at else f", but its gradient is {lack}"
        )

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        encoded = self.encode(examples)
        run = partial(self._logits, encoded)
        lengths = np.array([len(ids) for ids in encoded["input_ids"]])
        most = CPU_PASS_PIECES if self.device.type == "cpu" else None
        most = 1 if self._padding is None else most
        spare = TRANSFORMER_SPARE_TOKENS if self._may_pad else 0
        logits = by_length(run, lengths, spare, self.device, most)
        return logits.log_softmax(-1).cpu().numpy().astype(np.float64)

    @torch.no_grad()
    def _logits(self, encoded: Any, rows: Ints) -> Tensor:
        with full_precision():
            logits: Tensor = self.network(**self.inputs(encoded, rows)).logits
        return logits

    def _ignores_padding(self) -> bool:
        """If not, as in XLNet or FNet, only texts of one length share a pass."""
        with suppress(Exception):
            encoded = self.encode(TRIAL_TEXTS)
            alone, again, padded = (self._logits(encoded, np.arange(n))[0] for n in (1, 1, 2))
            if not torch.allclose(alone, again, ROUNDING, ROUNDING):
                self.deterministic = self.seeded = False
            is_same = torch.allclose(alone, padded, ROUNDING, ROUNDING)
            return is_same and self.tokenizer.padding_side == "right"
        return False

    def _has_gradient(self) -> bool:
        with suppress(Exception):
            return bool(self._by_piece(self.encode(TRIAL_TEXTS[:1]), 0).nan_to_num().any())
        return False

    def gradients(self, mixtures: Sequence[Mixture]) -> list[Floats]:
        return [
            np.stack([self._gradient(target, one.argmax(-1)) for one in weights])
            for target, weights in mixtures
        ]

    @torch.enable_grad()
    def _by_piece(self, encoded: Any, label: int) -> Tensor:
        """The gradient at the vector of each of one text's pieces."""
        weight, seen = self.network.get_input_embeddings().weight, []

        def watch(module: object, inputs: object, vectors: Tensor) -> Tensor:
            seen.append(vectors.detach().requires_grad_())
            return seen[-1].clone()

        # BART and T5 look pieces up in other modules that share the table, the encoder's first.
        with ExitStack() as hooks:
            for module in self.network.modules():
                if getattr(module, "weight", None) is weight:
                    hooks.enter_context(module.register_forward_hook(watch))
            logits = self.network(**self.inputs(encoded, np.arange(1))).logits
        gradient = log_odds_gradient(logits, [label], seen[0])
        return gradient.flatten(0, 1)[: len(encoded["input_ids"][0])]

    def _gradient(self, target: Target, candidate: Ints) -> Floats:
        """To first order, as if all of a word's pieces moved to the mean of an option's."""
        text, table = target.render(candidate), self.network.get_input_embeddings()
        encoded = self.encode([target.example(text)])
        slopes, by_piece = np.zeros(target.is_option.shape), self._by_piece(encoded, target.label)
        encoding, tokens = encoded.encodings[0], Tokens(text)
        starts, ends = np.array(encoding.offsets).T
        is_text = np.array(encoding.sequence_ids) == int(target.premise is not None)
        for row, index, options in zip(slopes, target.positions, target.options, strict=True):
            start, end, _ = tokens[index]
            pieces = to_device(is_text & (starts < end) & (ends > start), self.device)
            spelt = [" " * (text[start - 1 : start] == " ") + option for option in options]
            ids = self.tokenizer(spelt, add_special_tokens=False)["input_ids"]
            means = torch.stack([table.weight[one or [0]].mean(0) for one in ids])
            row[: len(options)] = (means @ by_piece[pieces].sum(0)).cpu().numpy()
        return slopes

    def tokens_read(self, example: Example) -> int | None:
        if not self._has_offsets or self.tokenizer.truncation_side != "right":
            return None
        encoding = self.encode([example]).encodings[0]
        if len(encoding) < self.max_pieces:
            return None
        sentences = sentences_of(example)
        spans = zip(encoding.sequence_ids, encoding.offsets, strict=True)
        end = max((end for part, (_, end) in spans if part == len(sentences) - 1), default=0)
        return sum(token.start < end for token in Tokens(sentences[-1]))

    def cuts(self, example: Example) -> bool:
        return len(self.encode([example], self.max_pieces + 1)["input_ids"][0]) > self.max_pieces

    def encode(self, examples: Sequence[Example], pieces: int | None = None) -> Any:
        sentences = zip(*map(sentences_of, examples), strict=True)
        # A lone surrogate would make the tokenizer raise.
        texts = [[text.encode(errors="replace").decode() for text in part] for part in sentences]
        return self.tokenizer(*texts, truncation=True, max_length=pieces or self.max_pieces)

    def inputs(self, encoded: Any, rows: Ints) -> dict[str, Tensor]:
        chosen = {name: [values[row] for row in rows] for name, values in encoded.items()}
        width = max(map(len, chosen["input_ids"]))
        filler = {"input_ids": self._padding or 0}
        for name, values in chosen.items():
            chosen[name] = [row + [filler.get(name, 0)] * (width - len(row)) for row in values]
        return {name: torch.tensor(values, device=self.device) for name, values in chosen.items()}


def _positions_of(network: Any) -> int:
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", None) or 0
    if positions <= 0:  # XLNet's is -1.
        return NO_LIMIT
    # RoBERTa's positions start after its padding id.
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    skipped = getattr(table, "padding_idx", None)
    return int(positions) - (0 if skipped is None else int(skipped) + 1)
