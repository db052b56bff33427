"""Pretrained word vectors for a vocabulary."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import chunks
from bench.core.digests import digest, file_digest
from bench.core.errors import InputError, unknown_name
from bench.core.files import is_bare_name, users_path
from bench.core.progress import notice, track
from bench.core.storage import cache
from bench.core.storage.hub_branches import hub_file
from bench.core.storage.pretrained import from_pretrained, model_folder
from bench.core.storage.tensor_files import read_cached, write_tensors
from bench.core.streams import stream
from bench.core.versions import stage_key
from bench.threats.text.named import NAMED_VECTORS
from bench.threats.text.vector_files import read_vectors
from bench.threats.text.vocabulary import RESERVED, Vocabulary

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
    def key(self) -> str:
        """With the vocabulary, all that determines the vectors."""
        return digest(self.checksum or self.name, stage_key("vectors"))

    def entry(self, vocabulary: Vocabulary) -> Path:
        return cache.entry("vectors", digest(self.key, vocabulary.checksum), ".safetensors")

    def load(self, vocabulary: Vocabulary, device: torch.device) -> tuple[Tensor, int]:
        """(words, dim) on the CPU, and the number of words that the source lacks.

        Padding and the unknown word are at the origin.
        """
        path = self.entry(vocabulary)
        with cache.locked(path):
            if cached := read_cached(path):
                return cached[0]["vectors"], cached[1]["missing"]
            words = vocabulary.words[len(RESERVED) :]
            if self.path and self.checksum != self.open(str(self.path.absolute())).checksum:
                raise InputError(f"{self.path} is not the vector file that the model started from.")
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
    spread, size = 0.1 * float(known.std()), known.shape[1]
    rows = [found[w] if w in found else stream("vector", w).normal(0, spread, size) for w in words]
    return torch.from_numpy(np.array(rows, dtype=np.float32)), len(words) - len(found)


def _embed_alone(words: Sequence[str], device: torch.device) -> Tensor:
    """MiniLM's vector of each word, from the cache where it has one.

    A vector's last bits depend on the size of its batch, and training magnifies those. So a word
    is cached with that size, and a vocabulary gets the same vectors whatever was cached before.
    """
    folder = model_folder(MINILM, MINILM_REVISION)
    tokenizer = from_pretrained("Tokenizer", folder)
    encoded = tokenizer(list(words), truncation=True, max_length=MAX_WORD_PIECES)["input_ids"]
    pieces = dict(zip(words, encoded, strict=True))
    # Words of one length go together, so that there is no padding.
    by_length = groupby(sorted(words, key=lambda w: len(pieces[w])), lambda w: len(pieces[w]))
    batches = [batch for _, group in by_length for batch in chunks([*group], WORDS_A_BATCH)]
    size_of = {word: len(batch) for batch in batches for word in batch}
    key = digest(stage_key("vectors"), MINILM_REVISION, device.type)
    with cache.locked(path := cache.entry("vectors", str(key), ".safetensors")):
        tensors, facts = read_cached(path) or ({"vectors": torch.empty(0)}, {"words": []})
        known = dict(zip(map(tuple, facts["words"]), tensors["vectors"], strict=True))
        missing: dict[tuple[int, int], list[str]] = defaultdict(list)
        for word in words:
            if (word, size_of[word]) not in known:
                missing[len(pieces[word]), size_of[word]].append(word)
        if total := sum(map(len, missing.values())):
            notice(f"Embedding {total:,} words with MiniLM; {len(words) - total:,} are cached.")
            encoder = from_pretrained("Model", folder).to(device).eval()
            with torch.no_grad(), track("Embedding words", total) as advance:
                for (_, size), group in missing.items():
                    for batch in chunks(group, size):
                        ids = torch.tensor([pieces[word] for word in islice(cycle(batch), size)])
                        vectors = encoder(ids.to(device)).last_hidden_state.mean(1).cpu()
                        known |= {(word, size): vectors[row] for row, word in enumerate(batch)}
                        advance(len(batch))
            write_tensors(path, {"vectors": torch.stack([*known.values()])}, {"words": [*known]})
    return torch.stack([known[word, size_of[word]] for word in words])
