"""Pretrained word vectors for a vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.core import cache
from bench.core.digests import digest, file_digest, stage_digest
from bench.core.downloads import hub_file
from bench.core.errors import InputError, unknown_name
from bench.core.files import is_bare_name, users_path
from bench.core.pretrained import from_pretrained, model_folder
from bench.core.progress import notice, track
from bench.core.streams import stream
from bench.core.tensor_files import read_cached, write_tensors
from bench.text.named import NAMED_VECTORS
from bench.text.vector_files import read_vectors
from bench.text.vocabulary import RESERVED, Vocabulary

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
GLOVE = "stanfordnlp/glove", "glove.42B.300d.zip"
MEAN_NORM = 6.0
MAX_WORD_PIECES = 32
WORDS_A_BATCH = 256


@dataclass(frozen=True)
class Vectors:
    """Where word vectors come from."""

    name: str
    #: Of a user's file.
    path: Path | None = None
    checksum: str | None = None

    @classmethod
    def open(cls, reference: str) -> "Vectors":
        if reference.lower() in NAMED_VECTORS:
            return cls(reference.lower())
        path = users_path(reference)
        if is_bare_name(reference):
            raise unknown_name("vectors", reference, [*NAMED_VECTORS, "FILE.txt"])
        try:
            return cls(path.name, path, file_digest(path))
        except OSError as error:
            raise InputError(f"Cannot read the vector file {path}: {error.strerror}.") from None

    @property
    def version(self) -> str:
        """With the vocabulary, all that determines the vectors."""
        return digest(self.checksum or self.name, stage_digest("text/vector*.py"))

    def fetch(self, vocabulary: Vocabulary, device: torch.device) -> None:
        if not self.entry(vocabulary).exists():
            self.load(vocabulary, device)

    def entry(self, vocabulary: Vocabulary) -> Path:
        return cache.entry("vectors", digest(self.version, vocabulary.checksum), ".safetensors")

    def load(self, vocabulary: Vocabulary, device: torch.device) -> tuple[Tensor, int]:
        """(words, dim) on the CPU, and the number of words that the source lacks.

        Padding and the unknown word are at the origin.
        """
        path = self.entry(vocabulary)
        with cache.locked(path):
            if cached := read_cached(path):
                return cached[0]["vectors"], cached[1]["missing"]
            words = vocabulary.words[len(RESERVED) :]
            if self.path or self.name == "glove":
                remedy = "Connect to the network, or give --vectors the path of a copy."
                vectors, missing = _from_file(self.path or hub_file(*GLOVE, remedy), words)
            else:
                vectors, missing = _embed_alone(words, device), 0
                vectors -= vectors.mean(0)
                vectors *= MEAN_NORM / vectors.norm(dim=1).mean()
            vectors = torch.cat([vectors.new_zeros(len(RESERVED), vectors.shape[1]), vectors])
            write_tensors(path, {"vectors": vectors}, {"missing": missing})
            return vectors, missing


def _from_file(path: Path, words: Sequence[str]) -> tuple[Tensor, int]:
    """A word that the file lacks gets a small random vector of its own, the same in every run."""
    notice(f"Reading vectors from {path.name}, once for this vocabulary.")
    found = read_vectors(path, words)
    known = np.stack(list(found.values()))
    spread = 0.1 * float(known.std())
    rows = [
        found[word] if word in found else stream("vector", word).normal(0, spread, known.shape[1])
        for word in words
    ]
    return torch.from_numpy(np.array(rows, dtype=np.float32)), len(words) - len(found)


@torch.no_grad()
def _embed_alone(words: Sequence[str], device: torch.device) -> Tensor:
    folder = model_folder(MINILM, MINILM_REVISION)
    notice(f"Embedding {len(words):,} words with MiniLM, once for this vocabulary.")
    tokenizer = from_pretrained("Tokenizer", folder)
    encoder = from_pretrained("Model", folder).to(device).eval()
    pieces = tokenizer(list(words), truncation=True, max_length=MAX_WORD_PIECES)["input_ids"]
    lengths = torch.tensor([len(word) for word in pieces])
    vectors = torch.empty(len(words), encoder.config.hidden_size)
    with track("Embedding words", len(words)) as advance:
        # Words of one length go together, so that there is no padding.
        for length in sorted(set(map(len, pieces))):
            for rows in torch.split((lengths == length).nonzero().flatten(), WORDS_A_BATCH):
                batch = torch.tensor([pieces[row] for row in rows.tolist()], device=device)
                vectors[rows] = encoder(batch).last_hidden_state.mean(1).cpu()
                advance(len(rows))
    return vectors
