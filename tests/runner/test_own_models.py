import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import bench
from bench.contracts.toy import TABLE, attack_texts, flips_when, reviews, weighted
from bench.core.storage import cache
from checkpoints import save_classifier

TEXTS, LABELS = map(list, zip(*reviews(40), strict=True))
SCORES = weighted({"good": 1, "great": 1, "fine": -3, "bad": -1, "awful": -1, "poor": 3})


def chance(texts):
    return torch.tensor(SCORES(texts)).softmax(1).numpy()


class OnlyProba:
    def predict_proba(self, texts):
        return chance(texts)


@pytest.mark.parametrize(
    "model",
    [
        SCORES,
        OnlyProba(),
        lambda texts: chance(texts)[:, 1],
        lambda texts: chance(texts).argmax(1),
        lambda texts: [("NEG", "POS")[best] for best in chance(texts).argmax(1)],
        lambda texts: pd.DataFrame(chance(texts)[:, ::-1], columns=["pos", "neg"]),
    ],
)
@pytest.mark.slow
def test_every_kind_of_answer_gives_the_same_verdicts(model):
    record = bench.evaluate(model, TEXTS, LABELS, attack="auto", synonyms=TABLE)
    assert (record.metrics["clean_accuracy"].value, record.counts.fooled) == (1, 40)


@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()])
def test_a_scikit_learn_pipeline_names_its_own_columns(classifier):
    pipeline = make_pipeline(CountVectorizer(), classifier).fit(TEXTS, LABELS)
    positive = [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "pos"]
    record = bench.evaluate(
        pipeline, positive, ["pos"] * 20, attack="auto", synonyms={"good": ["bad"]}
    )
    assert record.metrics["clean_accuracy"].value == 1
    assert record.counts.fooled == sum("good" in text for text in positive)


def test_columns_in_another_order_are_warned_of_before_the_attack(capsys):
    order = ["contradiction", "entailment", "neutral"]
    labels = ["entailment", "neutral", "contradiction"] * 10
    pairs = [("a film", f"good {label}") for label in labels]

    def perfect(batch):
        if any("fine" in text for _, text in batch):
            print("attacking", file=sys.stderr)
        return [[float(name in text) for name in order] for _, text in batch]

    flags = {"attack": "pwws", "synonyms": TABLE}
    assert bench.evaluate(perfect, pairs, labels, classes=order, **flags).counts.held == 30
    capsys.readouterr()
    record = bench.evaluate(perfect, pairs, labels, classes=[*order[1::-1], order[2]], **flags)
    said = capsys.readouterr().err
    assert said.index(f"--labels {','.join(order)}") < said.index("attacking")
    assert "looks wrong" in record.warnings[0]


def test_a_protected_word_is_never_swapped_and_makes_another_cell(tmp_path):
    (tmp_path / "words.txt").write_text("GOOD\nAcme Pro\n")
    model = flips_when(lambda text: "fine" in text.lower())
    free, _ = attack_texts(model, ["a Good film", "great"], TABLE, "auto")
    kept, outcomes = attack_texts(
        model, ["a Good film", "great"], TABLE, "auto", protect="words.txt"
    )
    assert [outcome.status for outcome in outcomes] == ["held", "fooled"]
    assert (kept.threat.protected, free.counts.held) == (["acme", "good", "pro"], 0)
    assert kept.cell != free.cell


@pytest.mark.parametrize(
    ("kind", "defense"), [("bert", "adv"), ("roberta", "dne"), ("roberta", "ran")]
)
@pytest.mark.slow
def test_hardening_starts_from_the_model_s_head_and_leaves_the_harness(
    kind, defense, small, tmp_path, cli
):
    folder = save_classifier(tmp_path / "mine", kind, labels=("POS", "NEG"))
    flags = small | {"model": "hf:mine", "set": {"train.epochs": 1, "train.learning_rate": 1e-9}}
    before, after = bench.run(
        **flags, defense=["orig", defense], split="test", attack="pwws", examples=5
    )
    assert (after.model.name, after.dataset.checksum) == ("hf:mine", before.dataset.checksum)
    result = cli("export", after.id, "out")
    assert ("lacks what" in result.err) == (defense != "adv")
    expected = bench.load(after.id).predict(TEXTS[:4])

    def hub_scores(place):
        network = transformers.AutoModelForSequenceClassification.from_pretrained(place).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(place)
        with torch.no_grad():
            return network(
                **tokenizer(TEXTS[:4], padding=True, return_tensors="pt")
            ).logits.softmax(1)

    original = hub_scores(folder)
    shutil.rmtree(folder)
    shutil.rmtree(cache.root())
    shutil.move("out", "elsewhere")
    np.testing.assert_allclose(bench.load("elsewhere").predict(TEXTS[:4]), expected, atol=1e-6)
    np.testing.assert_allclose(hub_scores("elsewhere/huggingface"), original, atol=1e-4)
    if defense == "adv":  # The data's labels are neg and pos, so the columns change places.
        np.testing.assert_allclose(expected, original.flip(1), atol=1e-4)


def test_an_export_overwrites_nothing_and_a_damaged_one_is_kept(small, cli, tmp_path):
    (record,) = bench.run(**small, defense="dne")
    assert "is not empty" in cli("export", record.id, ".").err
    cli("export", record.id, "out")
    weights = tmp_path / "out/bench.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(bench.InputError, match="damaged"):
        bench.load("out")
    assert weights.exists()


def test_a_model_s_own_code_runs_only_when_asked(small, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "hf"))
    folder = save_classifier(tmp_path / "mine")
    (folder / "own.py").write_text(
        "import pathlib, transformers\npathlib.Path('ran').touch()\n"
        "class Config(transformers.BertConfig):\n    model_type = 'own'\n"
        "class Model(transformers.BertForSequenceClassification):\n    config_class = Config\n"
    )
    classes = '"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"'
    config = (folder / "config.json").read_text()
    own = config.replace('"model_type": "bert"', f'"model_type": "own", "auto_map": {{{classes}}}')
    (folder / "config.json").write_text(own)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    flags = {"dataset": small["dataset"], "model": "mine", "examples": 3}
    with pytest.raises(bench.InputError, match="--remote-code"):
        bench.run(**flags)
    assert not (tmp_path / "ran").exists()
    assert bench.run(**flags, remote_code=True)[0].examples == 3
    assert (tmp_path / "ran").exists()


def test_an_estimator_s_labels_may_be_floats_and_may_be_renamed():
    floats = [1.0 + (label == "pos") for label in LABELS]
    pipeline = make_pipeline(CountVectorizer(), LinearSVC()).fit(TEXTS, floats)
    for labels, classes in ((floats, None), (LABELS, ["neg", "pos"])):
        record = bench.evaluate(pipeline, TEXTS, labels, classes=classes)
        assert record.metrics["clean_accuracy"].value == 1


def test_numbers_that_are_not_the_labels_are_refused_before_the_attack():
    with pytest.raises(bench.InputError, match="gave '0', which is none of its labels: 1, 2"):
        bench.evaluate(lambda texts: chance(texts).argmax(1), TEXTS, [1, 2] * 20)
    truths = bench.evaluate(lambda texts: chance(texts)[:, 1] > 0.5, TEXTS, [0, 1] * 20)
    assert truths.metrics["clean_accuracy"].value == 1


@pytest.mark.parametrize("split", [None, "test"])
@pytest.mark.parametrize(("mark", "lines"), [("Test", [4]), ("dev", [3, 4])])
def test_rows_that_a_column_marks_for_training_are_not_measured(cli, split, mark, lines):
    rows = ["good one,pos,TRAIN", "good two,pos,dev", f"bad one,neg,{mark}", "bad two,neg,train"]
    Path("d.csv").write_text("\n".join(["text,label,set", *rows]))
    Path("m.py").write_text("def f(texts):\n    return [[0.3, 0.7] for _ in texts]\n")
    (record,) = bench.run(dataset="d.csv", model="py:m.py:f", split=split, attack="auto")
    assert sorted(record.where(o.row) for o in record.outcomes) == [f"line {n}" for n in lines]
    assert cli("verify", record.id, "--rerun", "--model=py:m.py:f").status == 0
    assert cli("show", record.id).status == 0
