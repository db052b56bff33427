"""`normalise` and `spelling`, which wrap any model."""

import shlex
import shutil
from itertools import product
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
from bench.defenses.normalise import Normalise
from bench.defenses.spelling import NEGATIONS, Spelling
from confusable_homoglyphs.confusables import confusables_data
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.contracts import toy
from bench.reports.command import command_for
from bench.runner.exports.folder import export
from checkpoints import save_classifier
from harness import reissued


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
        "Bu bir sır mı? Satın aldım, sarı olanı kırık çıktı",
        "Film sıkıcı, internet kapalı",
        "Eʋegbe nye gbe ɣe",
        "The word garden is said /ˈɡɑːdn/",
        "3×4, a×b, width×height, 2×faster, A∪B and 500 ℮ on the label",
        "חיפשתי וGoogle לא",
        "این fileها iPhone١ است",
        "هه ok, १० items",
        "Мой её ok, καλά",
        "می\u200cخواهم بروم",
        "so good 👩\u200d👩\u200d👧 ❤\ufe0fgreat 1\ufe0f\u20e3",
        "この映画は良い，本当に！",
    ],
)
def test_normalise_leaves_ordinary_writing_alone(text):
    assert purified(Normalise, text) == purified(Normalise, normalize("NFD", text)) == text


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
        ("bɑd", "bad"),
        ("ɡood", "good"),
        ("stupıd", "stupid"),
        ("wertmuller'ѕ dırector's", "wertmuller's director's"),
        ("спасибо, bɑd ɡ०od stupıd", "спасибо, bad good stupid"),
        ("ce film est mɑuvais", "ce film est mauvais"),
        ("⍺ fiІm that Ӏ a𝐈l but ∣ove", "a film that I all but love"),
        ("Congreſs is a ſarce", "Congress is a farce"),
        ("ＡＩ 𝟏𝟎 𝐌𝐜𝐈𝐧𝐭𝐨𝐬𝐡", "AI 10 McIntosh"),
        ("cafе\u0301", "café"),
    ],
)
def test_normalise_undoes_disguises(text, plain):
    assert purified(Normalise, text) == plain


PANGRAM = "the quick brown foxes jumped over my lazy dogs with films"


def test_normalise_folds_every_twin_in_unicode_s_table():
    folded = set()
    for word in [*PANGRAM.split(), *PANGRAM.upper().split()]:
        for index, letter in enumerate(word):
            twins = (one["c"].strip("\u200e") for one in confusables_data[letter])
            for twin in (one for one in twins if not one.isascii()):
                text = f"really {word[:index]}{twin}{word[index + 1 :]}"
                assert purified(Normalise, text) == f"really {word}"
                folded.add(twin)
    assert len(folded) >= 1260


MIXED = [*"abdilo -'ıɑɡİşеіІӀйёόα×∣ه١ſ𝐈Ｉ\u0301\u0308\u200b", "satın ", "film ", "сор "]
MIXED_TEXTS = st.lists(st.sampled_from(MIXED), max_size=8).map("".join)


@given(MIXED_TEXTS)
def test_normalise_gives_one_result_for_composed_and_decomposed_text(text):
    assert len({purified(Normalise, normalize(form, text)) for form in ("NFC", "NFD")}) == 1


@given(
    st.lists(st.lists(MIXED_TEXTS.map(str.split).map("".join), min_size=1, max_size=3), max_size=3)
)
def test_readings_among_known_spellings_hold_in_each_of_their_texts(spellings):
    knowing, by_readings = Normalise(bench.Settings(), None).among(spellings), {}
    for chosen in product(*spellings):
        cleaned = purified(Normalise, " ".join(chosen))
        readings = [*map(knowing.reading, chosen)]
        for reading, real in zip(readings, cleaned.split(" "), strict=False):
            assert reading in (None, real)
        key = tuple(
            one if read is None else (read,) for one, read in zip(chosen, readings, strict=True)
        )
        assert by_readings.setdefault(key, cleaned) == cleaned


FILTER = """
def predict(texts):
    return [[0.1, 0.9] if "stupid" in text.split() else [0.9, 0.1] for text in texts]

def folding_few(texts):
    return predict([text if "ı" in text else "stupid" for text in texts])
"""


def test_a_word_filter_is_proven_only_if_every_twin_is_folded(tmp_path):
    (tmp_path / "mine.py").write_text(FILTER, encoding="utf-8")
    (tmp_path / "one.csv").write_text("text,label\na stupid film i think,1\n")
    flags = {"dataset": "one.csv", "labels": "0,1", "threat": "lookalikes", "attack": "auto"}
    (wrapped,) = bench.run(**flags, model="py:mine.py:predict", defense="normalise")
    assert wrapped.metrics["certified_accuracy"].value == 1
    (narrow,) = bench.run(**flags, model="py:mine.py:folding_few")
    assert ["ı" in swap.new for swap in narrow.outcomes[0].swaps] == [True]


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
        ("dont isnt wasnt didnt Doesnt ARENT aint werent hasnt, didn t, isn´t, cannot", None),
        ("dindt woudnt nevr nott", "didnt wouldnt never not"),
        ("nver nto dosnt", None),  # Each is as near to a word that denies nothing.
        ("lol pls thx, thats what youre gonna say, ive nothin", None),
        ("NASA, FBI: www.reddit.com https://github.com/foo/imgs.png imgs@reddit.com", None),
    ],
)
@pytest.mark.slow
def test_spelling_corrects_only_unknown_words(text, corrected):
    assert purified(Spelling, text) == (corrected or text)


@pytest.mark.slow
def test_no_slip_in_a_negation_becomes_a_word_that_denies_nothing():
    for word in ("dont", "isnt", "wasnt", "didnt", "doesnt", "couldnt", "never", "nothing"):
        for typo in toy.threat_model("typos").substitutes(word):
            assert purified(Spelling, typo) in {typo, *NEGATIONS, f"{word[:-1]}'t"}


@pytest.mark.slow
def test_spelling_learns_the_words_that_many_texts_have():
    spelling = Spelling(Spelling.Settings(), None)
    texts = [*["Herzog is good"] * 2, "by herzog", "moive moive moive"]
    assert spelling.learn(texts) == ["herzog"]
    assert spelling.reading("Herzog") != "Herzog"
    spelling.words = frozenset(["herzog"])
    assert spelling.reading("Herzog's moive") == "Herzog's movie"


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


def test_an_exported_wrapper_predicts_with_the_hub_s_model(small, tmp_path, mock_hub):
    folder = save_classifier(tmp_path / "tiny")
    flags = {"model": "./tiny", "dataset": "reviews.csv", "examples": 6, "labels": "pos,neg"}
    (record,) = bench.run(**flags, defense="spelling")
    model = record.model.model_copy(update={"name": "hf:owner/tiny", "revision": "a" * 40})
    export(reissued(record.model_copy(update={"model": model})), Path("guard"))
    shutil.copytree(folder, mock_hub.folder / "owner/tiny/resolve/main")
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


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bow", "py:mine.py:predict"])
def test_a_name_that_is_common_in_the_data_stays_in_the_run_and_in_its_export(model, small, cli):
    Path("mine.py").write_text(MINE)
    toy.write_csv(Path("named.csv"), [(f"{text} by Herzog", y) for text, y in toy.reviews()])
    flags = {"model": model, "dataset": "named.csv", "defense": "spelling", "examples": 4}
    (record,) = bench.run(**(small if model == "bow" else {}) | flags)
    assert record.defense.words == ["herzog"]
    assert cli("verify", record.id, "--rerun", f"--model={model}").status == 0
    assert cli("export", record.id, "guard").status == 0
    Path("named.csv").unlink()
    assert bench.load("guard").purify(["Herzog's moive"]) == ["Herzog's movie"]


def test_an_older_export_says_that_its_wrapper_has_changed(capsys):
    guard = bench.load(Path(__file__).parents[1] / "release/00be1ea/exports/100c94811102")
    assert "normalise is at version 3, not 1" in capsys.readouterr().err
    assert guard.purify(["a bɑd fіlm"]) == ["a bad film"]


def test_a_disguised_word_has_no_vote_on_whether_its_text_is_english():
    plain = {"you ıncel": "you incel", "just kɣs": "just kys", "ur a dʋmbass": "ur a dumbass"}
    assert {text: purified(Normalise, text) for text in plain} == plain
    assert purified(Normalise, "Ali kapıyı kırdı") == "Ali kapıyı kırdı"


def test_a_negation_spelt_by_ear_stays_one():
    assert purified(Spelling, "cudnt wudnt shudnt") == "cudnt wudnt shudnt"


def test_a_purifier_that_returns_no_text_is_named(capsys):
    toy.write_csv(Path("a.csv"), [("good", "spam, junk"), ("bad", "ham")])
    Path("own.py").write_text(
        "import bench\n"
        "def f(texts): return [[0.9, 0.1] if 'bad' in t else [0.1, 0.9] for t in texts]\n"
        "class Mute(bench.Purifier):\n"
        "    version, uses_table = 1, False\n"
        "    def purify(self, text, rng): pass\n"
    )
    flags = {"dataset": "a.csv", "model": "py:own.py:f", "threat": "typos"}
    (record,) = bench.run(**flags, defense="py:own.py:Mute")
    assert {outcome.status for outcome in record.outcomes} == {"error"}
    assert "Mute.purify must return a text" in capsys.readouterr().err


def test_a_record_s_command_runs_with_a_comma_in_a_label(cli):
    toy.write_csv(Path("a.csv"), [("good", "spam, junk"), ("bad", "ham")])
    Path("two.py").write_text("def f(ts): return [[1, 0] if 'bad' in t else [0, 1] for t in ts]")
    (record,) = bench.run(dataset="a.csv", model="py:two.py:f", threat="typos")
    again = cli(*shlex.split(command_for(record))[1:])
    assert (again.status, record.id in again.out) == (0, True)
