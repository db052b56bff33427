"""How well a substitute fits its place, by a masked language model and a sentence encoder."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bench.core.devices import full_precision
from bench.core.errors import InputError
from bench.core.storage.pretrained import from_pretrained, model_folder

PIECES_A_SIDE, PIECES_A_WORD, PIECES_A_PASS = 96, 8, 1024
#: Of the hidden states, counted back from the output. The last layer is too bent on its task.
LAYER = -2


class Place(NamedTuple):
    """A word in its sentence, as pieces."""

    left: list[int]
    word: list[int]
    right: list[int]


class Judges:
    def __init__(self, language_model: str, encoder: str, device: str) -> None:
        folder, own = model_folder(language_model), model_folder(encoder)
        self.tokenizer, self._its_tokenizer = (
            from_pretrained("Tokenizer", f) for f in (folder, own)
        )
        marks = ("cls_token_id", "sep_token_id", "mask_token_id")
        self.start, self.end, self.mask = (getattr(self.tokenizer, mark) for mark in marks)
        if None in (self.start, self.end, self.mask):
            raise InputError(f"{language_model} is no masked language model, such as RoBERTa.")
        self.network = from_pretrained("ModelForMaskedLM", folder).to(device).eval()
        self.encoder, self.device = from_pretrained("Model", own).to(device).eval(), device
        room = self.network.config.max_position_embeddings - PIECES_A_WORD - 4
        self._side, self._vector = min(PIECES_A_SIDE, room // 2), lru_cache(2**16)(self._embed)

    def pieces(self, text: str) -> list[int]:
        text = text.encode(errors="replace").decode()
        found = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return list(found["input_ids"])

    def place(self, left: str, word: str, right: str) -> Place:
        before, after = self.pieces(f" {left}".rstrip()), self.pieces(right)
        return Place(
            before[-self._side :], self.pieces(f" {word}")[:PIECES_A_WORD], after[: self._side]
        )

    def likeness(self, word: str, other: str) -> float:
        """The cosine of the two, each read alone."""
        return float(self._vector(word) @ self._vector(other))

    @torch.no_grad()
    def fluency(self, places: Sequence[Place]) -> list[Tensor]:
        """For each, the log-probability of every piece in the word's place."""
        found: dict[int, Tensor] = {}
        for rows, ids in self._passes([place._replace(word=[self.mask]) for place in places]):
            columns = [1 + len(places[row].left) for row in rows]

            def masks_only(module: object, inputs: object, output: Any) -> None:
                # The layer that scores every piece costs as much as the rest.
                output.last_hidden_state = output[0][range(len(rows)), columns, None]  # noqa: B023

            with self.network.base_model.register_forward_hook(masks_only), full_precision():
                found |= dict(
                    zip(rows, self.network(ids).logits[:, 0].log_softmax(-1), strict=True)
                )
        return [found[row] for row in range(len(places))]

    @torch.no_grad()
    def disturbance(self, swaps: Sequence[tuple[Place, int]]) -> list[float]:
        """For each piece in a word's place: how far it moves the other pieces' hidden states."""
        # Most places are of one sentence, and then share its pass.
        originals = {(*p.left, *p.word, *p.right): p for p, _ in swaps}
        places = [*originals.values(), *(place._replace(word=[piece]) for place, piece in swaps)]
        states: dict[int, Tensor] = {}
        for rows, ids in self._passes(places):
            with full_precision():
                layers = self.network.base_model(ids, output_hidden_states=True).hidden_states
            states |= dict(zip(rows, layers[LAYER], strict=True))
        row_of, moved = {key: row for row, key in enumerate(originals)}, []
        for row, ((left, word, right), _) in enumerate(swaps, len(originals)):
            old, new = states[row_of[*left, *word, *right]], states[row]
            around = [*range(1 + len(left)), *range(-1 - len(right), 0)]
            moved.append(float((old[around] - new[around]).norm().clamp(min=1e-6).log()))
        return moved

    def _passes(self, places: Sequence[Place]) -> Iterator[tuple[list[int], Tensor]]:
        """Those of one length go together, so that there is no padding."""
        texts = [[self.start, *left, *word, *right, self.end] for left, word, right in places]
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        for length, group in groupby(order, lambda row: len(texts[row])):
            rows, size = list(group), max(1, PIECES_A_PASS // length)
            for part in (rows[first : first + size] for first in range(0, len(rows), size)):
                yield part, torch.tensor([texts[row] for row in part], device=self.device)

    @torch.no_grad()
    def _embed(self, word: str) -> Tensor:
        ids = self._its_tokenizer(word, return_tensors="pt")["input_ids"].to(self.device)
        with full_precision():
            return torch.nn.functional.normalize(self.encoder(ids)[0][0].mean(0), dim=0)
