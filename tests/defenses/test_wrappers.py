"""`normalise` and `spelling`, which wrap any model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from bench.defenses.normalise import Normalise
from bench.defenses.spelling import Spelling
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.contracts import toy, toy_transformers
from bench.records.record import Record
from bench.runner.exports.folder import export


def purified(plugin, text, **settings):
    return plugin(plugin.Settings(**settings), None).purify(text, np.random.default_rng(0))


@pytest.mark.parametrize(
    "text",
    [
        "Это очень хороший фильм, а он не верит. Заказ № 5",
        "сор",
        "ОК, а сорос? http://a.ru",
        "see \u2139\ufe0f and \u24c2\ufe0f",
        "а у орех горе",
        "Фильм о Harry Potter, а не о Bond",
        "Цей фільм і є найкращий",
        "Η ταινία ήταν πολύ καλή και ο ήρωας αν και νέος",
        "ΚΑΙ Ο ΝΟΜΟΣ του Newton",
        "The crowd shouted ура",
        "Un café naïf à São Paulo, 1º, Straße, İstanbul'da kırık, 20 m²… ½",
        "cafe\u0301 au lait",
        "می\u200cخواهم بروم",
        "so good 👩\u200d👩\u200d👧 ❤\ufe0fgreat 1\ufe0f\u20e3",
        "この映画は良い，本当に！",
    ],
)
def test_normalise_leaves_ordinary_writing_alone(text):
    assert purified(Normalise, text) == text


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("а роor fіlm", "a poor film"),
        ("the сор is ｂａｄ", "the cop is bad"),
        ("𝐛𝐚𝐝 ⓟlot, ﬁne", "bad plot, fine"),
        ("\ufeffid\u00adi\u200co\u2060t\u200b!", "idiot!"),
        ("Іt's ΤΟΧΙС", "It's TOXIC"),
        ("cаfé", "café"),
        ("an іdіot said спасибо", "an idiot said спасибо"),
    ],
)
def test_normalise_undoes_disguises(text, plain):
    assert purified(Normalise, text) == plain


@given(
    st.lists(st.sampled_from(["a", "I", "so", "Poor", "HYPE", "it's", "co-op", "café"])), st.data()
)
def test_normalise_undoes_every_edit_of_lookalikes(words, data):
    text = " ".join(["bad", *words])
    options = toy.threat_model("lookalikes").options_in(bench.Tokens(text))
    assert purified(Normalise, " ".join(data.draw(st.sampled_from(own)) for own in options)) == text


@pytest.mark.parametrize(
    ("text", "corrected"),
    [
        ("A terirble, borinng moive!", "A terrible, boring movie!"),
        ("Terirble TERIRBLE", "Terrible TERRIBLE"),
        ("It isn't my favorite café, @terirble #moive x2moive", None),
        ("плохой qzxjvkw", None),
        ("NASA, FBI: www.reddit.com https://github.com/foo/imgs.png imgs@reddit.com", None),
    ],
)
@pytest.mark.slow
def test_spelling_corrects_only_unknown_words(text, corrected):
    assert purified(Spelling, text) == (corrected or text)


@pytest.mark.slow
def test_spelling_reaches_further_if_asked():
    assert purified(Spelling, "tirerble") != "terrible"
    assert purified(Spelling, "terirbble", distance=2) == "terrible"


MINE = """
def predict(texts):
    return [[0.1, 0.9] if {"good", "great"} & {*t.split()} else [0.9, 0.1] for t in texts]
"""


@pytest.mark.slow
def test_attacks_see_a_users_model_with_its_wrapper_and_it_can_be_exported(small, cli):
    Path("mine.py").write_text(MINE)
    flags = {"model": "py:mine.py:predict", "dataset": "reviews.csv", "examples": 12}
    bare, wrapped = bench.run(**flags, defense="orig,normalise", threat="lookalikes", attack="auto")
    assert bare.metrics["robust_accuracy"].value < wrapped.metrics["certified_accuracy"].value == 1
    assert cli("export", wrapped.id, "guard").status == 0
    shutil.rmtree("leaderboards")
    guard = bench.load("guard")
    assert guard.purify(["a gооd film"]) == ["a good film"]
    with pytest.raises(bench.InputError, match="purify"):
        guard.predict(["a good film"])


def test_an_exported_wrapper_predicts_with_the_hub_s_model(small, tmp_path, monkeypatch):
    folder = toy_transformers.save_classifier(tmp_path / "tiny")
    flags = {"model": "./tiny", "dataset": "reviews.csv", "examples": 6, "labels": "pos,neg"}
    (record,) = bench.run(**flags, defense="spelling")
    model = record.model.model_copy(update={"name": "hf:owner/tiny", "revision": "a" * 40})
    export(Record.identified(record.model_copy(update={"model": model})), Path("guard"))
    monkeypatch.setattr("bench.storage.hub_models.cached", lambda *_: folder)
    guard = bench.load("guard")
    chances = guard.predict([outcome.text for outcome in record.outcomes])
    assert [guard.labels[n] for n in chances.argmax(1)] == [o.prediction for o in record.outcomes]
    np.testing.assert_allclose(*guard.predict(["a terirble film", "a terrible film"]), atol=1e-6)


def test_a_trained_model_is_exported_with_its_wrapper(small, cli):
    (record,) = bench.run(**small, defense="normalise", examples=4)
    cli("export", record.id, "out")
    np.testing.assert_allclose(*bench.load("out").predict(["а bаd film", "a bad film"]), atol=1e-6)


@pytest.mark.slow
def test_stored_undefended_weights_take_a_wrapper(small, cli, trainings):
    flags = {"threat": "typos", "attack": "pwws", "board": "b"}
    (bare,) = bench.run(**small, board="b")
    (direct,) = bench.run(**small, **flags, defense="spelling")
    (stored,) = bench.run(model=f"bench:{bare.id}", defense="spelling", **flags)
    assert (stored.outcomes, stored.defense) == (direct.outcomes, direct.defense)
    assert (len(trainings), stored.warnings) == (1, direct.warnings)
    (unwrapped,) = bench.run(model=f"bench:{stored.id}", defense="orig", board="b")
    assert (unwrapped.outcomes, unwrapped.defense) == (bare.outcomes, bare.defense)
    assert cli("verify", stored.id, "--board=b", "--rerun").status == 0
