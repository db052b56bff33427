"""Pretrained word vectors for a vocabulary."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from bench.core import cache
from bench.core.digests import digest, stage_digest
from bench.core.downloads import hub_file
from bench.core.progress import notice, track
from bench.core.tensor_files import read_cached, write_tensors
from bench.text.vocabulary import RESERVED, Vocabulary

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
MINILM_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
MEAN_NORM = 6.0
MAX_WORD_PIECES = 32
WORDS_A_BATCH = 256


def vectors_version(name: str) -> str:
    """With the vocabulary, all that determines the vectors."""
    return digest(name, stage_digest("text/vectors.py"))


def load_vectors(name: str, vocabulary: Vocabulary, device: torch.device) -> Tensor:
    """(words, dim), on the CPU. Padding and the unknown word are at the origin."""
    key = digest(vectors_version(name), vocabulary.checksum)
    path = cache.entry("vectors", key, ".safetensors")
    with cache.locked(path):
        if cached := read_cached(path):
            return cached[0]["vectors"]
        vectors = _embed_alone(vocabulary.words[len(RESERVED) :], device)
        vectors -= vectors.mean(0)
        vectors *= MEAN_NORM / vectors.norm(dim=1).mean()
        vectors = torch.cat([vectors.new_zeros(len(RESERVED), vectors.shape[1]), vectors])
        write_tensors(path, {"vectors": vectors}, {})
        return vectors


def _minilm_folder() -> Path:
    remedy = "The minilm vectors need it: run once with a network, or copy that machine's caches."
    paths = [hub_file(MINILM, name, remedy, revision=MINILM_REVISION) for name in MINILM_FILES]
    return paths[0].parent


@torch.no_grad()
def _embed_alone(words: Sequence[str], device: torch.device) -> Tensor:
    folder = _minilm_folder()
    notice(f"Embedding {len(words):,} words with MiniLM, once for this vocabulary.")
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    encoder = AutoModel.from_pretrained(folder).to(device).eval()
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
