"""A Hugging Face sequence classifier as it is."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers.models import WordPiece
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer
from torch import Tensor

from bench.core.arrays import Flags, Ints
from bench.core.devices import full_precision
from bench.core.errors import InputError
from bench.core.storage.pretrained import load_classifier
from bench.data.dataset import Example, sentences_of
from bench.threats.text.tokens import Tokens
from bench.victims.columns import Asked, Output, chosen_output, output_of_logits
from bench.victims.transformer import (
    NO_LIMIT,
    ROUNDING,
    TRIAL_TEXTS,
    TransformerVictim,
    padded,
    positions_of,
    readable,
)


class HubVictim(TransformerVictim):
    version = 2
    decided_by = "the greatest logit"

    def __init__(self, folder: Path, device: torch.device, run_code: bool = False) -> None:
        network, tokenizer = load_classifier(folder, run_code)
        config = network.config
        self.own_labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        self.output: Output | None = None
        if config.problem_type == "regression":
            raise InputError(
                "This model gives a number, and does not choose one of several classes. Wrap it "
                "in a function that does, and use --model py:FILE:NAME."
            )
        super().__init__(network, tokenizer, len(self.own_labels), device)
        self.max_pieces = min(tokenizer.model_max_length, positions_of(network))
        # A decoder finds a text's end by the padding, and without a token for it takes no batch.
        self._padding = getattr(config.get_text_config(), "pad_token_id", None)
        if self.max_pieces < NO_LIMIT:
            self.max_tokens = self.max_pieces
        self._may_batch = self._padding is not None
        self._may_pad = self._may_batch and self._ignores_padding()
        self._look_for_gradients(TRIAL_TEXTS[0])

    def fit(self, asked: Asked, sample: Sequence[Example]) -> None:
        """Decides whether its logits are for a softmax, or else which one's sigmoid is measured."""
        if asked.scale not in (None, "logits"):
            raise InputError(
                f"--scores {asked.scale} does not fit a model that gives logits. Leave it out."
            )
        kind = self.network.config.problem_type
        if self.classes < 2 or kind == "multi_label_classification":
            self.output = chosen_output(self.own_labels, asked)
        elif kind is None:
            self.output = output_of_logits(
                self.own_labels, asked, lambda: self._logits_of(sample).cpu().double().numpy()
            )
        if self.output:
            self.own_labels, self.decided_by = self.output.classes, self.output.decided_by
            self.classes = len(self.own_labels)
            self._look_for_gradients(TRIAL_TEXTS[0])

    @property
    def gives(self) -> str:
        return (
            "a logit for each label alone" if self.output else "logits"
        ) + self._said_of_gradients()

    def encode(self, examples: Sequence[Example], pieces: int | None = None) -> Any:
        texts = [
            list(map(readable, part)) for part in zip(*map(sentences_of, examples), strict=True)
        ]
        return self.tokenizer(*texts, truncation=True, max_length=pieces or self.max_pieces)

    def inputs(self, encoded: Any, rows: Ints) -> dict[str, Tensor]:
        filler = {"input_ids": self._padding or 0}
        return {
            name: padded([values[row] for row in rows], filler.get(name, 0), self.device)
            for name, values in encoded.items()
        }

    def logits(self, encoded: Any, rows: Ints) -> Tensor:
        logits: Tensor = self.network(**self.inputs(encoded, rows)).logits
        if self.output is None:
            return logits
        # The softmax of 0 and a logit is its sigmoid.
        return torch.nn.functional.pad(logits[:, self.output.column, None], (1, 0))

    def spans(self, encoded: Any, row: int, example: Example) -> tuple[Ints, Ints, Flags]:
        encoding = encoded.encodings[row]
        starts, ends = np.array(encoding.offsets).T
        return starts, ends, np.array(encoding.sequence_ids) == len(sentences_of(example)) - 1

    def tokens_read(self, example: Example) -> int | None:
        if not self._has_offsets or self.tokenizer.truncation_side != "right":
            return None
        _, ends, is_text = self.spans(self.encode([example]), 0, example)
        if len(ends) < self.max_pieces:
            return None
        end = ends[is_text].max(initial=0)
        return sum(int(token.start < end) for token in Tokens(sentences_of(example)[-1]))

    def reading(self, stretch: str) -> Hashable:
        return tuple(self._pieces_of(stretch)) if self._reads_word_by_word else stretch

    @cached_property
    def _reads_word_by_word(self) -> bool:
        """As BERT's tokenizer does. With others, the pieces of a word may depend on its place."""
        inner = getattr(self.tokenizer, "backend_tokenizer", None)
        return (
            inner is not None
            and isinstance(inner.normalizer, BertNormalizer)
            and isinstance(inner.pre_tokenizer, BertPreTokenizer)
            and isinstance(inner.model, WordPiece)
            and all(
                len(one.content.split()) == 1 for one in inner.get_added_tokens_decoder().values()
            )
        )

    def cuts(self, example: Example) -> bool:
        return len(self.encode([example], self.max_pieces + 1)["input_ids"][0]) > self.max_pieces

    def _ignores_padding(self) -> bool:
        """If not, as in XLNet or FNet, only texts of one length share a pass."""
        with suppress(Exception), torch.no_grad(), full_precision():
            encoded = self.encode(TRIAL_TEXTS)
            alone, again, beside = (self.logits(encoded, np.arange(n))[0] for n in (1, 1, 2))
            if not torch.allclose(alone, again, ROUNDING, ROUNDING):
                self.deterministic = self.seeded = False
            is_same = torch.allclose(alone, beside, ROUNDING, ROUNDING)
            return is_same and self.tokenizer.padding_side == "right"
        return False
