"""What users' functions return, and what decides their predictions."""

import enum
import sys
import threading
from collections import namedtuple
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import bench
from bench.contracts.toy import TABLE, attack_texts, reviews, weighted, write_csv
from bench.core import progress
from checkpoints import save_classifier

WEIGHTS = {"good": 2.0, "fine": -1.0, "great": 3.0, "grand": 1.5, "bad": -2.0, "poor": -0.5}
SWAPS = {"good": ["fine"], "great": ["grand"], "bad": ["poor"]}
TEXTS, LABELS = ["good", "great", "bad", "bad too"], ["pos", "pos", "neg", "pos"]
Answer = namedtuple("Answer", "label score")
Mood = enum.Enum("Mood", {"SAD": "neg", "GLAD": "pos"})


def signed(text):
    return sum(WEIGHTS.get(word, 0) for word in text.split())


def ranked(score, names=("NEG", "POS")):
    return sorted(zip(names, expit([-score, score]), strict=True), key=lambda pair: -pair[1])


def listed(score, names=("NEG", "POS")):
    return [{"label": name, "score": chance} for name, chance in ranked(score, names)]


def statuses(record):
    return [outcome.status for outcome in sorted(record.outcomes, key=lambda o: o.row)]


def each(form):
    return lambda texts: [form(signed(text)) for text in texts]


FORMS = {
    "top label": each(lambda s: listed(s)[0]),
    "top label in a list": each(lambda s: listed(s)[:1]),
    "all labels by score": each(listed),
    "a map": each(lambda s: dict(ranked(s))),
    "a map of one class": each(lambda s: {"pos": expit(s)}),
    "a map of logits": each(lambda s: {"pos": s, "neg": 0}),
    "a map with a further class": each(lambda s: {"pos": s, "meh": -9, "neg": 0}),
    "spacy": each(lambda s: SimpleNamespace(cats=dict(ranked(s)))),
    "zero-shot": each(
        lambda s: dict(zip(["labels", "scores"], zip(*ranked(s), strict=True), strict=True))
    ),
    "label and score": each(lambda s: ranked(s)[0]),
    "number and score": each(lambda s: (int(s > 0), ranked(s)[0][1])),
    "named tuple": each(lambda s: Answer(int(s > 0), ranked(s)[0][1])),
    "labels, then scores": lambda texts: tuple(
        zip(*each(lambda s: ranked(s)[0])(texts), strict=True)
    ),
    "a list for each key": lambda texts: pd.DataFrame(FORMS["top label"](texts)).to_dict("list"),
    "rows of pandas": each(lambda s: pd.Series({"pos": s, "neg": 0})),
    "an object with logits": lambda texts: SimpleNamespace(logits=each(lambda s: [0, s])(texts)),
    "pairs of them": each(ranked),
    "signed": each(float),
    "whole signed": each(lambda s: int(2 * s)),
    "enum": each(lambda s: Mood.GLAD if s > 0 else Mood.SAD),
    "tensors": each(lambda s: torch.tensor([0.0, s], requires_grad=True)),
    "generator": lambda texts: ([0, signed(text)] for text in texts),
    "series": lambda texts: pd.Series(each(listed)(texts)),
    "frame": lambda texts: pd.DataFrame(FORMS["top label"](texts)),
    "sparse": lambda texts: csr_array(each(lambda s: [0, s])(texts)),
    "model output": lambda texts: {"logits": torch.tensor(each(lambda s: [0, s])(texts))},
    "squeezed": lambda texts: np.squeeze(each(lambda s: [0, s])(texts)),
    "fasttext": lambda texts: (
        each(lambda s: [f"__label__{ranked(s)[0][0]}"])(texts),
        each(lambda s: np.array([ranked(s)[0][1]]))(texts),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_answer_gives_the_same_verdicts(form):
    record = bench.evaluate(FORMS[form], TEXTS, LABELS, attack="exact", synonyms=SWAPS)
    assert statuses(record) == ["fooled", "held", "held", "wrong"]
    assert record.metrics["certified_accuracy"].value == 0.5


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("names", [("LABEL_0", "LABEL_1"), ("down", "up")])
@pytest.mark.slow
def test_names_that_are_not_the_data_s_are_never_guessed(names, count):
    model = each(lambda s: listed(s, names)[:count])
    with pytest.raises(bench.InputError, match=f"calls its classes {', '.join(names)}.*--labels"):
        bench.evaluate(model, TEXTS, LABELS)
    record = bench.evaluate(model, TEXTS, LABELS, classes=["neg", "pos"])
    assert statuses(record) == ["correct", "correct", "correct", "wrong"]


def test_a_top_label_decides_whatever_its_score():
    record = bench.evaluate(lambda ts: [{"label": t, "score": 0.1} for t in ts], [*"abc"], [*"abc"])
    assert statuses(record) == ["correct"] * 3


@pytest.mark.slow
def test_a_pipeline_of_transformers_is_read_by_its_own_classes(tmp_path):
    folder = str(save_classifier(tmp_path / "m", labels=("pos", "neg")))
    pipeline = transformers.pipeline("text-classification", folder, device="cpu")
    texts = [text for text, _ in reviews(6)]
    record = bench.evaluate(pipeline, texts, ["neg", "pos"] * 3)
    assert record.dataset.labels == ["pos", "neg"]
    assert all(o.prediction == pipeline(o.text)[0]["label"] for o in record.outcomes)
    (outcome,) = bench.evaluate(pipeline, [texts[:2]], ["pos"]).outcomes
    assert outcome.prediction == pipeline({"text": texts[0], "text_pair": texts[1]})["label"]


def thresholded(threshold, chances):
    """`chances` are those of `pos`, for one word each."""
    words = CountVectorizer(vocabulary=list(chances))
    linear = LogisticRegression().fit(np.eye(len(chances))[:2], ["neg", "pos"])
    linear.coef_[0], linear.intercept_[0] = [np.log(p / (1 - p)) for p in chances.values()], 0
    model = FixedThresholdClassifier(FrozenEstimator(linear), threshold=threshold)
    model.fit(np.eye(len(chances))[:2], ["neg", "pos"])
    return make_pipeline(words, model)


@pytest.mark.parametrize("attack", ["auto", "exact", "pwws", "ga"])
def test_a_model_s_own_threshold_decides(attack):
    model = thresholded(0.8, {"good": 0.9, "fine": 0.65, "great": 0.95, "grand": 0.85, "bad": 0.7})
    record = bench.evaluate(model, TEXTS[:3], LABELS[:3], attack=attack, synonyms=SWAPS)
    assert statuses(record) == ["fooled", "held", "held"]
    assert record.model.understood.endswith("decided by its own predict")


class Strict:
    def __call__(self, texts):
        return [[0, signed(text)] for text in texts]

    def predict(self, texts):
        return ["pos" if signed(text) > 1.75 else "neg" for text in texts]


def test_predict_decides_beside_a_call_too():
    record = bench.evaluate(Strict(), TEXTS, LABELS, attack="exact", synonyms=SWAPS)
    assert statuses(record) == ["fooled", "fooled", "held", "wrong"]


@pytest.mark.parametrize(
    "model",
    [
        SimpleNamespace(predict_proba=each(lambda s: expit([s, -s])), predict=FORMS["enum"]),
        each(lambda s: {"label": ranked(s)[0][0], "score": expit(s)}),
        each(lambda s: {"label": ranked(s)[0][0], "score": s}),
    ],
)
def test_scores_that_contradict_the_labels_guide_no_search(model):
    record = bench.evaluate(model, TEXTS, LABELS, attack="pwws", synonyms=SWAPS)
    assert statuses(record) == ["fooled", "held", "held", "wrong"]
    assert "which its labels contradict" in record.model.understood
    assert "needs scores" in record.warnings[0]


def test_probabilities_guide_a_search_between_one_half_and_the_threshold():
    chances = {"good": 0.51, "fine": 0.6, "odd": 0.505, "rare": 0.502}
    table, flags = {"good": ["odd", "rare", "fine"]}, {"set": {"pwws.max_share": 1}}
    model = thresholded(0.8, chances)
    record = bench.evaluate(model, ["good " * 4], ["neg"], attack="pwws", synonyms=table, **flags)
    assert record.outcomes[0].adversarial == "fine " * 4


@pytest.mark.parametrize("whole", [True, False])
def test_a_decision_function_is_a_signed_score_even_between_0_and_1(whole):
    texts, labels = zip(*reviews(40), strict=True)
    model = make_pipeline(CountVectorizer(), LinearSVC(C=0.001)).fit(texts, labels)
    chosen = [text for text in texts if 0 < model.decision_function([text])[0] < 0.5]
    given = model if whole else model.decision_function
    record = bench.evaluate(given, chosen, ["pos"] * len(chosen))
    assert (len(chosen) > 3, record.metrics["clean_accuracy"].value) == (True, 1)


@pytest.mark.parametrize(
    "model",
    [
        FORMS["enum"],
        each(lambda s: {"label": ranked(s)[0][0], "score": 0.99}),
        each(lambda s: [s <= 0, s > 0]),
    ],
)
@pytest.mark.slow
def test_an_attack_that_needs_scores_says_when_it_has_none(model):
    def warnings(model, attack):
        return bench.evaluate(model, TEXTS, LABELS, attack=attack, synonyms=SWAPS).warnings

    (said,) = warnings(model, "pwws")
    assert "needs scores" in said
    assert said.endswith("auto, exact, label-only, random.")
    assert warnings(model, "auto") == warnings(FORMS["top label"], "pwws") == []


def standardised(texts):
    scores = np.array(each(float)(texts))
    return [[0, one] for one in (scores - scores.mean()) / (scores.std() + 1e-9)]


@pytest.mark.parametrize(
    "model", [standardised, lambda texts: each(lambda s: [0, s])(sorted(texts, key=len))]
)
def test_nothing_is_proven_of_a_model_that_depends_on_its_batch(model):
    record = bench.evaluate(model, [*TEXTS, "a"], [*LABELS, "neg"], attack="auto", synonyms=SWAPS)
    assert "certified_accuracy" not in record.metrics
    assert not any(o.proof or o.stopped == "proven" for o in record.outcomes)
    assert any("alone and in a batch" in warning for warning in record.warnings)
    assert "depends on its batch" in record.model.understood


def test_how_the_model_was_understood_comes_before_the_attack_and_is_stored(tmp_path, cli):
    (tmp_path / "d.csv").write_text("Question,sentence,label\nwhy,a good film,yes\nhow,bad,no\n")
    (tmp_path / "m.py").write_text("f = lambda pairs: [len(text) - 5 for _, text in pairs]")
    run = cli("run", "--dataset=d.csv", "--model=py:m.py:f", "--attack=pwws", "--board=b")
    line = (
        "reads column 'Question' as the premise, column 'sentence' as the text, column 'label' as "
        "the label; classes in order no, yes; gives one signed score; deterministic; decided by "
        "whether that is above 0, for the second class"
    )
    assert run.err.index(f"Understood: it {line}.") < run.err.index("Saved")
    assert line in cli("show", bench.leaderboard("b").id[0], "--board=b").out


@pytest.mark.parametrize(
    ("limit", "budgets"), [("25%", [1]), ("50%", [1, 2]), (2, [1, 2]), ("75%", [1, 2, 3])]
)
def test_no_figure_is_given_past_the_swaps_that_were_tried(limit, budgets):
    model, texts = weighted({"fine": -1}, bias=3.5), ["good " * 4, "good , the end"]
    record, _ = attack_texts(model, texts, SWAPS, "exact", max_swaps=limit)
    assert [int(name[-1]) for name in record.metrics if "within" in name] == budgets


def test_a_call_that_hangs_is_named_with_its_wait(monkeypatch):
    heard, said = threading.Event(), []
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "notice", lambda line: (said.append(line), heard.set()))

    def hangs(texts):
        assert heard.wait(60)
        return FORMS["signed"](texts)

    bench.evaluate(hangs, ["good"], ["pos"], classes=["neg", "pos"], scores="signed")
    assert said[0].startswith("Still waiting, after")
    assert said[0].endswith("for `hangs` on 3 text(s), such as 'good'.")


def test_a_pickle_from_a_notebook_finds_its_helper_in_the_user_s_file(tmp_path, cli, monkeypatch):
    source = "def tidy(text):\n    return text.lower()\n"
    texts, labels = zip(*(rows := reviews(20)), strict=True)
    with monkeypatch.context() as notebook:
        notebook.setitem(sys.modules, "__main__", main := type(sys)("__main__"))
        exec(source, vars(main))
        words = CountVectorizer(preprocessor=main.tidy)
        joblib.dump(make_pipeline(words, LogisticRegression()).fit(texts, labels), "m.joblib")
    write_csv(tmp_path / "d.csv", rows)
    loading = "import joblib\nmodel = joblib.load('m.joblib')\n"
    (tmp_path / "m.py").write_text(loading)
    run = cli("run", "--dataset=d.csv", "--model=py:m.py:model")
    assert (run.status, "Define or import tidy in your model's file" in run.err) == (2, True)
    (tmp_path / "m.py").write_text(source + loading)
    (record,) = bench.run(dataset="d.csv", model="py:m.py:model", synonyms=TABLE)
    assert record.metrics["clean_accuracy"].value == 1
