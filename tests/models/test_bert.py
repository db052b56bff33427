import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import bench
from bench import InputError
from bench.contracts.toy import attack_texts, defended, offline, tiny
from checkpoints import save_roberta

TEXTS = ["A lousy picture, so Good!", "decent", "the unheard plot...\nwas (GREAT).  --"]


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_it_reads_what_the_encoder_s_own_tokenizer_gives(kind, pairs, tmp_path):
    folder = tiny(kind) if kind == "bert" else str(save_roberta(tmp_path / kind))
    defense = defended(model="bert", pairs=pairs, own={"encoder": folder})
    sentences = [TEXTS[::-1], TEXTS] if pairs else [TEXTS]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(*sentences, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = defense.model.network(**inputs).logits.log_softmax(-1)
        pretrained = transformers.AutoModel.from_pretrained(folder).eval()
        torch.testing.assert_close(
            defense.model.network.base_model(**inputs)[0], pretrained(**inputs)[0]
        )
    examples = list(zip(*sentences, strict=True)) if pairs else TEXTS
    np.testing.assert_allclose(defense.victim().predict(examples, np.zeros(3)), expected, atol=1e-5)


def test_a_hull_holds_only_words_of_one_piece_but_an_attack_has_all():
    words = defended(model="bert").vocabulary
    good = words.id_of("good")
    assert [words.words[word] for word in words.substitutes[good]] == ["fine", "decent"]
    assert [words.words[word] for word in words.vector_substitutes[good]] == ["fine"]


@pytest.mark.parametrize("defense", ["dne", "ascc"])
def test_with_whole_words_a_hull_holds_every_substitute(defense):
    words = defended(defense, "bert").vocabulary
    assert words.vector_substitutes == words.substitutes
    assert [words.words[word] for word in words.substitutes[words.id_of("good")]] == [
        "fine",
        "decent",
    ]
    authors = defended(defense, "bert", own={"whole_words": False}).vocabulary
    assert authors.vector_substitutes == defended(model="bert").vocabulary.vector_substitutes


def test_a_whole_word_starts_from_its_pieces_and_other_words_read_as_before():
    whole, plain = defended(model="bert", own={"whole_words": True}), defended(model="bert")
    pieces = transformers.AutoTokenizer.from_pretrained(tiny("bert")).encode("decent")[1:-1]
    vectors = plain.model.network.get_input_embeddings().weight[pieces]
    found = whole.model.embed(torch.tensor([whole.vocabulary.id_of("decent")]))[0]
    assert len(pieces) > 1
    torch.testing.assert_close(found / found.norm(), vectors.sum(0) / vectors.sum(0).norm())
    torch.testing.assert_close(found.norm(), vectors.norm(dim=1).mean())
    scores = (one.victim().predict(["a good unheard film"], np.zeros(1)) for one in (whole, plain))
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_a_pair_longer_than_the_encoder_s_room_keeps_some_of_each_sentence():
    victim, long = defended(model="bert", pairs=True).victim(), " unheard" * 40
    scores = victim.predict(
        [("a" + long, "good" + long), ("so" + long, "good" + long), ("a" + long, "bad" + long)],
        np.zeros(3),
    )
    assert len(np.unique(scores[:, 0])) == 3
    assert victim.cuts(("a", long))
    assert not victim.cuts(("a", "good " * 40))


def test_a_trained_model_opens_without_its_encoder_and_the_record_has_no_path(small, tmp_path):
    folder = shutil.copytree(tiny("bert"), tmp_path / "mine")
    settings = small["set"] | {"bert.encoder": str(folder)}
    (record,) = bench.run(**small | {"model": "bert", "set": settings})
    assert record.model.settings["encoder"] == "mine"
    assert record.model.training.settings["schedule"] == "triangle"
    shutil.rmtree(folder)
    assert bench.load(record.id).predict(["good"]).shape == (1, 2)


def test_a_model_that_is_no_encoder_is_refused(small):
    with pytest.raises(InputError, match="not BERT-like"):
        bench.run(**small | {"model": "bert", "set": {"bert.encoder": tiny("gpt2")}})


def test_an_encoder_is_refused_as_the_language_model():
    with pytest.raises(InputError, match="do not fit its BertLMHeadModel"):
        attack_texts(
            lambda texts: [[0, 1]] * len(texts),
            ["a"],
            {"a": ["b"]},
            "ga-lm",
            set={"ga-lm.model": offline("bert")["bert.encoder"]},
        )


def test_weights_that_do_not_load_are_not_replaced_by_random_ones(small, tmp_path):
    weights = shutil.copytree(tiny("bert"), tmp_path / "mine") / "model.safetensors"
    save_file({f"module.{name}": t.clone() for name, t in load_file(weights).items()}, weights)
    with pytest.raises(InputError, match="are missing, such as embeddings"):
        bench.run(**small | {"model": "bert", "set": {"bert.encoder": "mine"}})
