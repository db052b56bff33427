"""Hugging Face models, and a sequence classifier as it is."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from tokenizers.models import WordPiece
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer
from torch import Tensor

from bench.core.arrays import Flags, Ints
from bench.core.devices import full_precision
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.held import held
from bench.core.storage.pretrained import (
    folder_digest,
    load_classifier,
    model_folder,
    revision_of,
    without_folders,
)
from bench.data.dataset import Example, sentences_of
from bench.threats.text.tokens import Tokens
from bench.victims.adapters.adapter import Adapter
from bench.victims.adapters.in_memory import Transformer
from bench.victims.columns import (
    Asked,
    Output,
    Understanding,
    chosen_output,
    may_be_alone,
    output_of_logits,
)
from bench.victims.transformer import (
    NO_LIMIT,
    ROUNDING,
    TRIAL_TEXTS,
    TransformerVictim,
    padded,
    positions_of,
    readable,
)


class FromTheHub(Adapter):
    """A model on the Hugging Face hub, or in a folder."""

    prefix: ClassVar[str]

    @classmethod
    def hub_place(cls, place: str) -> str:
        """Its name on the hub, or its folder."""
        if place.lower() == cls.prefix:
            raise InputError(
                f"{place!r} must have the form {cls.prefix}OWNER/NAME, or name a folder."
            )
        return place[len(cls.prefix) :] if place.lower().startswith(cls.prefix) else place

    @classmethod
    def board_name(cls, place: str) -> str:
        local = users_path(name := cls.hub_place(place))
        return cls.prefix + (local.resolve().name if local.is_dir() else without_folders(name))

    @classmethod
    def is_costly(cls, settings: Any) -> bool:
        return True

    @cached_property
    def folder(self) -> Path:
        return model_folder(self.hub_place(self.request.place), with_code=self.request.remote_code)

    @property
    def revision(self) -> str | None:
        return revision_of(self.hub_place(self.request.place), self.folder)

    def fingerprint(self) -> str:
        return folder_digest(self.folder, self.request.remote_code)


class Classifier(FromTheHub):
    """hf:OWNER/NAME or a folder, a Hugging Face sequence classifier."""

    prefix = "hf:"
    offers = Adapter.offers | {"gradients", "training"}

    @property
    def _in_memory(self) -> Transformer | None:
        found: Transformer | None = held(self.request.place)
        return found

    @property
    def revision(self) -> str | None:
        return None if self._in_memory else super().revision

    def fingerprint(self) -> str:
        return self._in_memory.checksum if self._in_memory else super().fingerprint()

    def open(self) -> "HubVictim":
        request = self.request
        return HubVictim(self._in_memory or self.folder, request.device, request.remote_code)


class HubVictim(TransformerVictim):
    version = 2

    def __init__(
        self, model: Path | Transformer, device: torch.device, run_code: bool = False
    ) -> None:
        if isinstance(model, Transformer):
            network, tokenizer = model.network, model.tokenizer
        else:
            network, tokenizer = load_classifier(model, run_code)
        config = network.config
        self._labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        self._output: Output | None = None
        if config.problem_type == "regression":
            raise InputError(
                "This model gives a number, and does not choose one of several classes. Wrap it "
                "in a function that does, and use --model py:FILE:NAME."
            )
        super().__init__(network, tokenizer, len(self._labels), device)
        self.max_pieces = min(tokenizer.model_max_length, positions_of(network))
        # A decoder finds a text's end by the padding, and without a token for it takes no batch.
        self._padding = getattr(config.get_text_config(), "pad_token_id", None)
        if self.max_pieces < NO_LIMIT:
            self.max_tokens = self.max_pieces
        self._may_batch = self._padding is not None
        self._may_pad = self._may_batch and self._ignores_padding()
        gives = "logits" + self._look_for_gradients(TRIAL_TEXTS[0])
        self.understanding = Understanding(gives, "the greatest logit", self._labels)

    def fit(self, asked: Asked, sample: Sequence[Example]) -> None:
        """Decides whether its logits are for a softmax, or else which one's sigmoid is measured."""
        if asked.scale not in (None, "logits"):
            raise InputError(
                f"--scores {asked.scale} does not fit a model that gives logits. Leave it out."
            )
        kind = self.network.config.problem_type
        if self.classes < 2 or kind == "multi_label_classification":
            self._output = chosen_output(self._labels, asked)
        elif kind is None and may_be_alone(self._labels, asked):
            logits = self._logits_of(sample).cpu().double().numpy()
            self._output = output_of_logits(self._labels, asked, logits)
        if self._output:
            gives = "a logit for each label alone" + self._look_for_gradients(TRIAL_TEXTS[0])
            self.classes, self.understanding = 2, self._output.understanding(gives)

    def encode(self, examples: Sequence[Example], pieces: int | None = None) -> Any:
        texts = [
            list(map(readable, part)) for part in zip(*map(sentences_of, examples), strict=True)
        ]
        most = pieces or self.max_pieces
        encode = partial(self.tokenizer, truncation=True, max_length=most)
        keeps_start = len(texts) == 1 and self.tokenizer.truncation_side == "right"
        if keeps_start and most < NO_LIMIT and self._reads_word_by_word:
            # Where its first words fill the window, the rest of a text changes nothing.
            starts = [" ".join(text.split(" ", most)[:most]) for text in texts[0]]
            encoded = encode(starts)
            each = zip(encoded["input_ids"], starts, texts[0], strict=True)
            if all(len(ids) == most or start == text for ids, start, text in each):
                return encoded
        return encode(*texts)

    def inputs(self, encoded: Any, rows: Ints) -> dict[str, Tensor]:
        filler = {"input_ids": self._padding or 0}
        return {
            name: padded([values[row] for row in rows], filler.get(name, 0), self.device)
            for name, values in encoded.items()
        }

    def logits(self, encoded: Any, rows: Ints) -> Tensor:
        logits: Tensor = self.network(**self.inputs(encoded, rows)).logits
        if self._output is None:
            return logits
        # The softmax of 0 and a logit is its sigmoid.
        return torch.nn.functional.pad(logits[:, self._output.column, None], (1, 0))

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
