"""How well a substitute fits its place, by a masked language model and a sentence encoder."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from bench.core.errors import InputError
from bench.core.storage.pretrained import folder_digest, from_pretrained, model_folder
from bench.threats.states import Pieces, Reader

PIECES_A_SIDE, PIECES_A_WORD = 96, 8
MOST_BYTES, BYTES_A_KEY = 32 * 2**20, 1500
K = TypeVar("K", bound=Hashable)


class Place(NamedTuple):
    """A word in its sentence, as pieces."""

    left: Pieces
    word: Pieces
    right: Pieces


class _Memory:
    """What a model has worked out. Two tables ask about many of the same places and swaps."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Tensor] = {}
        self._bytes = 0

    def get(self, keys: Sequence[K], work: Callable[[list[K]], Iterator[Tensor]]) -> list[Tensor]:
        found = {key: self._known[key] for key in keys if key in self._known}
        if new := [key for key in dict.fromkeys(keys) if key not in found]:
            for key, one in zip(new, work(new), strict=True):
                found[key] = one
                if self._bytes > MOST_BYTES:
                    self._known, self._bytes = {}, 0
                self._known[key] = one.clone()  # A view would keep all of its pass.
                self._bytes += BYTES_A_KEY + one.nbytes
        return [found[key] for key in keys]


@lru_cache(1)
def _memories_of(checksum: str, device: str) -> dict[str, _Memory]:
    """Apart, so that the large states of texts do not push out the rest."""
    return {kind: _Memory() for kind in ("masks", "swaps", "texts")}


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
        self._network = from_pretrained("ModelForMaskedLM", folder).to(device).eval()
        self._encoder = from_pretrained("Model", own).to(device).eval()
        self._folder, self.device = folder, device
        room = self._network.config.max_position_embeddings - PIECES_A_WORD - 4
        self._side = min(PIECES_A_SIDE, room // 2)
        self._vectors: dict[str, Tensor] = {}

    def pieces(self, text: str) -> Pieces:
        text = text.encode(errors="replace").decode()
        found = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return tuple(found["input_ids"])

    def place(self, left: str, word: str, right: str) -> Place:
        before, after = self.pieces(f" {left}".rstrip()), self.pieces(right)
        return Place(
            before[-self._side :], self.pieces(f" {word}")[:PIECES_A_WORD], after[: self._side]
        )

    def likeness(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each two words, the cosine of the two, each read alone."""
        known = self._vectors  # They are few: the table's words that the lexicon knows.
        if new := [*dict.fromkeys(one for pair in pairs for one in pair if one not in known)]:
            texts = list(map(tuple, self._its_tokenizer(new)["input_ids"]))
            for word, states in zip(new, self._sentences.states(texts), strict=True):
                known[word] = torch.nn.functional.normalize(states.mean(0), dim=0)
        return [float(known[word] @ known[other]) for word, other in pairs]

    def fluency(self, swaps: Sequence[tuple[Place, int]]) -> list[float]:
        """For each piece in a word's place: its log-probability with the word masked."""

        def masked(places: list[Place]) -> Iterator[Tensor]:
            texts = [self._text(place._replace(word=(self.mask,))) for place in places]
            return self._language.last_at(texts, [1 + len(place.left) for place in places])

        if not (places := [*dict.fromkeys(place for place, _ in swaps)]):
            return []
        logits = self._language.logits(torch.stack(self._memories["masks"].get(places, masked)))
        scores = dict(zip(places, logits.log_softmax(-1), strict=True))
        return [float(scores[place][piece]) for place, piece in swaps]

    def disturbance(self, swaps: Sequence[tuple[Place, int]]) -> list[float]:
        """For each piece in a word's place: how far it moves the other pieces' hidden states."""
        return list(map(float, self._memories["swaps"].get(swaps, self._disturbances)))

    def _disturbances(self, swaps: list[tuple[Place, int]]) -> Iterator[Tensor]:
        # The last layer is too bent on its task.
        states = partial(self._language.states, layers_left_out=1)
        before = self._memories["texts"].get([self._text(place) for place, _ in swaps], states)
        after = states([self._text(place._replace(word=(piece,))) for place, piece in swaps])
        for ((left, _, right), _), old, new in zip(swaps, before, after, strict=True):
            around = [*range(1 + len(left)), *range(-1 - len(right), 0)]
            yield (old[around] - new[around]).norm().clamp(min=1e-6).log()

    def _text(self, place: Place) -> Pieces:
        return (self.start, *place.left, *place.word, *place.right, self.end)

    @cached_property
    def _language(self) -> Reader:
        return Reader(self._network, (self.start, self.mask, self.mask, self.end))

    @cached_property
    def _sentences(self) -> Reader:
        return Reader(self._encoder, tuple(self._its_tokenizer("a film")["input_ids"]))

    @cached_property
    def _memories(self) -> dict[str, _Memory]:
        return _memories_of(folder_digest(self._folder), self.device)
