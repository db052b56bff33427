import re

import pytest
import torch

from bench.core.storage import cache
from bench.threats.text import vectors
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.vectors import Vectors
from bench.threats.text.vocabulary import Vocabulary


def test_minilm_vectors_are_centred_scaled_and_meaningful():
    """Downloads MiniLM from the model hub, once."""
    text = "film movie banana economy , unputdownable"
    words = Vocabulary(text.split(), load_synonyms({"film": ["movie"]}))
    table, _ = Vectors("minilm").load(words, torch.device("cpu"))
    assert table.shape == (8, 384)
    assert not table[:2].any()
    assert table[2:].mean(0).abs().max() < 1e-5
    assert abs(table[2:].norm(dim=1).mean() - 6) < 1e-4
    nearest = (table - table[words.id_of("film")]).norm(dim=1).argsort()[1]
    assert words.words[nearest] == "movie"


@pytest.mark.slow
def test_words_are_cached_one_by_one_and_the_cache_changes_no_bit(monkeypatch, capsys):
    monkeypatch.setattr(vectors, "WORDS_A_BATCH", 32)
    table = load_synonyms("wordnet")
    words, cpu = sorted(table.words())[::40], torch.device("cpu")
    Vectors("minilm").load(Vocabulary(words, table), cpu)
    larger = Vocabulary([*words, "aardvark", "cat", "zugzwang"], table)
    capsys.readouterr()
    warm, _ = Vectors("minilm").load(larger, cpu)
    # At most the last batch of each of the three words' lengths is new.
    assert 3 <= int(re.search(r"Embedding (\d+) words", capsys.readouterr().err)[1]) <= 3 * 32
    cache.prune(0)
    assert torch.equal(warm, Vectors("minilm").load(larger, cpu)[0])
