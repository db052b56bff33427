import torch

from bench.text.synonyms import load_synonyms
from bench.text.vectors import Vectors
from bench.text.vocabulary import Vocabulary


def test_minilm_vectors_are_centred_scaled_and_meaningful():
    """Downloads MiniLM from the model hub, once."""
    text = "film movie banana economy , unputdownable"
    words = Vocabulary(text.split(), load_synonyms({"film": ["movie"]}))
    vectors, _ = Vectors("minilm").load(words, torch.device("cpu"))
    assert vectors.shape == (8, 384)
    assert not vectors[:2].any()
    assert vectors[2:].mean(0).abs().max() < 1e-5
    assert abs(vectors[2:].norm(dim=1).mean() - 6) < 1e-4
    nearest = (vectors - vectors[words.id_of("film")]).norm(dim=1).argsort()[1]
    assert words.words[nearest] == "movie"
