from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, field_serializer
from torch import Tensor, nn

from bench.core.devices import to_device
from bench.core.errors import InputError
from bench.core.settings import Added
from bench.core.storage.pretrained import (
    folder_digest,
    from_pretrained,
    model_folder,
    without_folders,
)
from bench.models.model import Model, Task
from bench.models.scoring.scorer import TRANSFORMER_SPARE_TOKENS, Embed, PlainScorer, Scorer
from bench.models.words import Encoded, Words, padded
from bench.threats.text.pieces import NO_PIECE, PieceVocabulary
from bench.threats.text.vocabulary import Vocabulary

# RoBERTa's positions start at 2.
UNUSED_POSITIONS = 2
_INCIDENTAL = ("_name_or_path", "transformers_version")


class Bert(Model):
    """Fine-tunes a BERT-like encoder, under the classification head that transformers gives it."""

    class Settings(Model.Settings):
        encoder: str = Field("google-bert/bert-base-uncased", min_length=1)
        """A model on the Hugging Face hub, or a folder; its weights must be safetensors."""
        head: str = Field("", pattern=r"^(\d+( \d+)*)?$")
        """Keep the encoder's own trained head: each label's column in it, as `1 0`."""
        whole_words: Annotated[bool, Added(False)] = False
        """Give each word of the table that is several pieces one new vector, so that a hull can
        hold it. On by default under `dne` and `ascc`; DNE's authors leave such words out."""

        _hide_folders = field_serializer("encoder")(without_folders)

    version = 1
    offers = Model.offers | {"pairs"}
    takes_vectors = False
    gains_from_bfloat16 = True
    train_defaults = {"epochs": 3, "batch_size": 8, "learning_rate": 4e-5, "schedule": "triangle"}

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        """With these, a checkpoint opens without the hub."""
        folder = model_folder(settings.encoder)
        config, tokenizer = (from_pretrained(kind, folder) for kind in ("Config", "Tokenizer"))
        marks = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id]
        if None in marks or config.is_encoder_decoder or not tokenizer.is_fast:
            raise InputError(
                f"bert.encoder={settings.encoder} is not BERT-like: it must be an encoder alone, "
                "with a fast tokenizer that has [CLS], [SEP] and unknown tokens."
            )
        _pretrained(settings)  # So that weights that do not fit fail now.
        return {
            "weights": folder_digest(folder),
            "config": {k: v for k, v in config.to_diff_dict().items() if k not in _INCIDENTAL},
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "marks": marks,
            "special_tokens": {
                k: str(v) for k, v in tokenizer.special_tokens_map.items() if k.endswith("_token")
            },
            # RoBERTa puts two separators between the sentences of a pair.
            "separators": tokenizer.num_special_tokens_to_add(pair=True) - 2,
        } | ({"whole_words": True} if settings.whole_words else {})

    @classmethod
    def vocabulary_for(cls, words: Vocabulary, resources: Mapping[str, Any]) -> Vocabulary:
        tokenizer, unknown = resources["tokenizer"], resources["marks"][2]
        return PieceVocabulary(words.synonyms, tokenizer, unknown, "whole_words" in resources)

    def __init__(self, settings: Settings, task: Task) -> None:
        from transformers import AutoConfig, AutoModelForSequenceClassification

        super().__init__(settings, task)
        assert isinstance(task.vocabulary, PieceVocabulary)
        self.columns = list(map(int, settings.head.split())) or list(range(task.classes))
        config = AutoConfig.for_model(**task.resources["config"])
        if not settings.head:
            config.id2label = dict(enumerate(task.labels))
            config.label2id = {label: index for index, label in enumerate(task.labels)}
        elif len({*self.columns}) != task.classes or max(self.columns) >= (config.num_labels or 0):
            raise InputError(f"bert.head needs a head column for each of {task.classes} labels.")
        build: Any = AutoModelForSequenceClassification.from_config
        self.network, self.resources_used = build(config, dtype=torch.float32), task.resources
        self.network.get_input_embeddings().sparse = True
        self.start, self.separator, _ = task.resources["marks"]
        self.separators = task.resources["separators"]
        self.has_segments = getattr(config, "type_vocab_size", 0) > 1
        self.room = config.max_position_embeddings - UNUSED_POSITIONS - 2 - self.separators
        self.pieces: Tensor
        self.register_buffer("pieces", torch.from_numpy(task.vocabulary.pieces), persistent=False)
        self.joined, self.first_new_piece = task.vocabulary.joined, task.vocabulary.first_new_piece
        if self.joined:
            zeros = torch.zeros(len(self.joined), self.network.get_input_embeddings().embedding_dim)
            self.new_pieces = nn.Embedding(len(zeros), zeros.shape[1], sparse=True, _weight=zeros)

    @property
    def classifier(self) -> nn.Module:
        head: nn.Module = self.network.classifier
        return head

    @torch.no_grad()
    def load_pretrained(self) -> None:
        part = self.network if self.settings.head else self.network.base_model
        weights = _pretrained(self.settings).state_dict()
        # A bare encoder may have a pooler that the classifier does without.
        part.load_state_dict({name: weights[name] for name in part.state_dict()})
        if self.joined:
            pieces = to_device(padded([np.add(one, 1) for one in self.joined]) - 1, self.device)
            is_there = (pieces != NO_PIECE)[..., None]
            vectors = self.network.get_input_embeddings()(pieces.clamp(min=0)) * is_there
            # A mean is shorter than its parts, and the position's vector would drown it.
            length = vectors.norm(dim=2, keepdim=True).sum(1) / is_there.sum(1)
            self.new_pieces.weight.copy_(nn.functional.normalize(vectors.sum(1)) * length)

    def save_for_hub(self, folder: Path) -> str | None:
        """Gives what that copy lacks of the model."""
        from tokenizers import Tokenizer
        from transformers import PreTrainedTokenizerFast

        self.network.save_pretrained(folder)
        segments = ["token_type_ids"] if self.has_segments else []
        tokenizer: Any = PreTrainedTokenizerFast
        tokenizer(
            tokenizer_object=Tokenizer.from_str(self.resources_used["tokenizer"]),
            model_input_names=["input_ids", *segments, "attention_mask"],
            model_max_length=self.room + 2 + self.separators,
            **self.resources_used["special_tokens"],
        ).save_pretrained(folder)
        return "the vectors of whole words (bert.whole_words)" if self.joined else None

    def scorer(self, embed: Embed) -> Scorer:
        pieces = (self.pieces != NO_PIECE).sum(1).cpu().numpy()
        return PlainScorer(
            lambda words: self.classify(embed(words.ids), words),
            lambda ids: pieces[ids].sum(1),
            TRANSFORMER_SPARE_TOKENS,
        )

    def cuts(self, example: Encoded) -> bool:
        ids = torch.from_numpy(np.concatenate(example)).to(self.device)
        return bool((self.pieces[ids] != NO_PIECE).sum() > self.room)

    def embed(self, ids: Tensor) -> Tensor:
        """The vector of each id's first piece. `classify` adds the others."""
        return self._embed_pieces(self.pieces[ids, 0])

    def classify(self, vectors: Tensor, words: Words) -> Tensor:
        pieces, source, segments = self._sequence(words)
        given = vectors.gather(1, source.clamp(min=0)[..., None].expand(-1, -1, vectors.shape[2]))
        inputs = torch.where(source[..., None] >= 0, given, self._embed_pieces(pieces))
        return self._logits(inputs, pieces, segments)

    def inputs(self, words: Words) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
        pieces, _, segments = self._sequence(words)
        vectors = self._embed_pieces(pieces)
        return vectors, pieces != NO_PIECE, lambda moved: self._logits(moved, pieces, segments)

    def _logits(self, inputs: Tensor, pieces: Tensor, segments: Tensor) -> Tensor:
        logits: Tensor = self.network(
            inputs_embeds=inputs,
            attention_mask=(pieces != NO_PIECE).long(),
            **({"token_type_ids": segments} if self.has_segments else {}),
        ).logits
        if not self.settings.head:
            return logits
        return torch.stack([logits[:, column] for column in self.columns], 1)

    def _embed_pieces(self, pieces: Tensor) -> Tensor:
        is_new = pieces >= self.first_new_piece
        vectors: Tensor = self.network.get_input_embeddings()(pieces.clamp(min=0) * ~is_new)
        if not self.joined:
            return vectors
        new = self.new_pieces((pieces - self.first_new_piece) * is_new)
        return torch.where(is_new[..., None], new, vectors)

    def _sequence(self, words: Words) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's input, each part (batch, pieces).

        They are the pieces with their marks; the column of `words` whose vector a piece takes, or
        -1 if it takes its own; and the sentence that it is in.
        """
        pieces = self.pieces[words.ids]  # (batch, tokens, pieces of an id)
        source = torch.full_like(pieces, -1)
        source[..., 0] = torch.arange(pieces.shape[1], device=pieces.device)
        lengths = [(pieces[:, s] != NO_PIECE).sum((1, 2)) for s in words.sentences]
        blocks = []

        def add(block: Tensor, columns: Tensor | None, segment: int) -> None:
            columns = torch.full_like(block, -1) if columns is None else columns
            blocks.append(torch.stack([block, columns, torch.full_like(block, segment)]))

        add(pieces.new_full((len(pieces), 1), self.start), None, 0)
        for segment, sentence in enumerate(words.sentences):
            # A sentence may always fill half the room, and whatever the other leaves.
            others = torch.stack(lengths).sum(0) - lengths[segment]
            room = (self.room - others).clamp(min=self.room // 2)
            own = pieces[:, sentence].flatten(1)
            own = own.masked_fill((own != NO_PIECE).cumsum(1) > room[:, None], NO_PIECE)
            add(own, source[:, sentence].flatten(1), segment)
            closing = 1 if segment == len(lengths) - 1 else self.separators
            add(pieces.new_full((len(pieces), closing), self.separator), None, segment)

        spread = torch.cat(blocks, 2)
        absent = spread[0] == NO_PIECE
        order = absent.long().argsort(dim=1, stable=True)[:, : int((~absent).sum(1).max())]
        packed = spread.gather(2, order.expand(3, -1, -1))
        return packed[0], packed[1], packed[2]


def _pretrained(settings: Bert.Settings) -> Any:
    kind = "ModelForSequenceClassification" if settings.head else "Model"
    return from_pretrained(kind, model_folder(settings.encoder))
