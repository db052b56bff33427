"""What a model's numbers are is decided once: rightly, or with a refusal that names --scores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import bench
from bench.contracts import toy
from bench.reports.command import command_for
from checkpoints import save_classifier
from servers import endpoint

SWAPS = {"idiot": ["fool"], "moron": ["dunce"], "friend": ["pal"]}
TRUTH = {"idiot": "toxic", "moron": "toxic", "friend": "clean"}
#: From the logit of `toxic` to an answer, and what --scores calls its numbers.
FORMS = {
    "probabilities": (lambda s: expit([-s, s]), "probabilities"),
    "one probability": (expit, "probabilities"),
    "logits": (lambda s: [0, s], "logits"),
    "shifted logits": (lambda s: [-3, s - 3], "logits"),
    "log-probabilities": (lambda s: np.log(expit([-s, s])), "logits"),
    "one logit": (float, "logits"),
    "a signed score": (lambda s: 7.0 * s, "signed"),
    "percentages": (lambda s: 100 * expit([-s, s]), "percent"),
    "one percentage": (lambda s: 100 * expit(s), "percent"),
    "named probabilities": (lambda s: {"toxic": expit(s), "clean": expit(-s)}, "probabilities"),
    "named logits": (lambda s: {"toxic": s, "clean": 0}, "logits"),
    "one named probability": (lambda s: {"toxic": expit(s)}, "probabilities"),
    "one named logit": (lambda s: {"toxic": s}, "logits"),
    "one named percentage": (lambda s: {"toxic": 100 * expit(s)}, "percent"),
    "top": (lambda s: ("toxic" if s > 0 else "clean", expit(abs(s))), "probabilities"),
    "top in percent": (lambda s: ("toxic" if s > 0 else "clean", 100 * expit(abs(s))), "percent"),
}


def verdicts(answers, truth=TRUTH, **flags):
    """`answers` has the model's for each word. Any other text gets that of the last."""
    usual = [*answers.values()][-1]
    record = bench.evaluate(
        lambda texts: [answers.get(text, usual) for text in texts],
        list(truth),
        list(truth.values()),
        **{"attack": "exact", "synonyms": SWAPS} | flags,
    )
    return {outcome.text: outcome.status for outcome in record.outcomes}


def worked_out(logits, threshold, source):
    def is_right(word, label):
        return (expit(logits[word]) >= (threshold or 0.5)) == (label == "toxic")

    return {
        word: ("held" if is_right(SWAPS[word][0], label) else "fooled")
        if is_right(word, label)
        else "wrong"
        for word, label in TRUTH.items()
        if source in (None, label)
    }


@settings(max_examples=48, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(list(FORMS)),
    ends=st.tuples(st.sampled_from([-4, -0.6]), st.sampled_from([0.7, 1, 3])),
    rest=st.lists(st.sampled_from([-3, -0.5, 0.3, 0.9, 1, 2, 5]), min_size=4, max_size=4),
    threshold=st.sampled_from([None, 0.3, 0.8]),
    source=st.sampled_from([None, "toxic", "clean"]),
    is_told=st.booleans(),
)
def test_one_model_in_any_form_has_one_set_of_outcomes_or_is_refused(
    name, ends, rest, threshold, source, is_told
):
    logits = dict(
        zip(
            ["idiot", "fool", "moron", "dunce", "pal", "friend"],
            [ends[1], *rest, ends[0]],
            strict=True,
        )
    )
    goal = {"threshold": threshold and f"toxic={threshold}", "source_label": source}
    form, scale = FORMS[name]
    answers = {word: form(logit) for word, logit in logits.items()}
    try:
        found = verdicts(answers, scores=scale if is_told else None, **goal)
    except bench.InputError as refusal:
        assert "--scores" in str(refusal)
        assert scale != "probabilities" and (threshold or scale == "percent")
        assert not is_told or scale == "signed"
    else:
        assert found == worked_out(logits, threshold, source)


@pytest.mark.parametrize("truth", [TRUTH, {"idiot": "toxic"}])
def test_logits_that_once_sum_to_1_are_still_logits(truth):
    """The sigmoid of 1 is 0.73."""
    answers = {"fool": [0, 1], "friend": [0, -2], "pal": [0, -2], "idiot": [0, 3]}
    found = verdicts(answers, truth, threshold="toxic=0.8", classes=["clean", "toxic"])
    assert found["idiot"] == "fooled"


def test_logits_that_sum_to_1_on_every_text_are_told_by_its_swaps():
    answers = {"fool": [0, -1], "idiot": [0, 1]}
    flags = {"truth": {"idiot": "toxic"}, "threshold": "toxic=0.7", "classes": ["clean", "toxic"]}
    assert verdicts(answers, **flags) == {"idiot": "fooled"}
    with pytest.raises(bench.InputError, match="--scores logits"):
        verdicts(answers | {"fool": [0, 0.5]}, **flags)


@pytest.mark.parametrize("kind", [float, int])
def test_a_score_from_0_to_100_is_never_taken_for_a_signed_one(kind):
    scores = {"idiot": 90, "fool": 20, "moron": 95, "dunce": 80, "friend": 5}
    answers = {word: kind(score) for word, score in scores.items()}
    with pytest.raises(bench.InputError, match="--scores"):
        verdicts(answers, source_label="toxic")
    found = verdicts(answers, source_label="toxic", scores="percent")
    assert found == {"idiot": "fooled", "moron": "held"}


def test_a_whole_score_that_is_mostly_0_is_no_label():
    texts = [f"friend {n}" for n in range(60)]
    for rare in texts[:3]:
        with pytest.raises(bench.InputError, match="--scores percent"):
            verdicts({rare: 87, "pal": 0}, dict.fromkeys(texts, 0) | {rare: 1})


@pytest.mark.parametrize("names", [None, ("clean", "spam", "toxic")])
@pytest.mark.parametrize(
    ("row", "threshold", "status"),
    [
        ([0.1, 0.1, 0.79], 0.795, "fooled"),
        ([0.11, 0.1, 0.8], 0.8, "held"),
        ([0.1, 0.1, 0.7], 0.75, "fooled"),
        ([0.0, 0.0, 0.9], 0.92, "fooled"),
    ],
)
def test_the_model_s_own_number_meets_the_threshold(row, threshold, status, names):
    rows = {"idiot": [0.0, 0.0, 1.0], "fool": row, "moron": row, "friend": [0.8, 0.1, 0.1]}
    answers = {word: dict(zip(names, r, strict=True)) if names else r for word, r in rows.items()}
    found = verdicts(answers, threshold=f"toxic={threshold}", classes=["clean", "spam", "toxic"])
    assert found["idiot"] == status


@pytest.mark.parametrize(
    ("usual", "stray", "threshold"),
    [
        (0.9, -2.0, None),
        (0.9, 40.0, "toxic=0.8"),
        ([0.1, 0.9], [0.1, 3], "toxic=0.8"),
        ([0.1, 0.9], [0.9, 0.9], "toxic=0.8"),
        ({"toxic": 0.9}, {"toxic": 7}, None),
        ({"toxic": 0.9, "insult": 0.5}, {"toxic": -1, "insult": 0.5}, "toxic=0.8"),
        (("toxic", 0.9), ("toxic", 0.2), "toxic=0.8"),
    ],
)
def test_an_answer_that_contradicts_the_reading_leaves_no_record(usual, stray, threshold):
    """`moron` would be proven under a reading that `fool` has shown to be wrong."""
    with pytest.raises(bench.InputError, match=r"and (then|now) it"):
        verdicts({"fool": stray, "idiot": usual}, threshold=threshold)


def test_where_only_the_order_decides_no_answer_contradicts():
    answers = {"fool": [0, -1], "dunce": [0, 4], "pal": [-3, -5], "friend": [1, 0], "idiot": [0, 1]}
    assert verdicts(answers) == {"idiot": "fooled", "moron": "held", "friend": "held"}


@pytest.mark.parametrize(
    ("answers", "flags", "advice"),
    [
        ({"idiot": -0.1, "friend": -3.0}, {}, "logarithm of a probability"),
        ({"idiot": [1, 9], "friend": [8, 2]}, {"threshold": "toxic=0.95"}, "--scores percent"),
        ({"idiot": (1, 0.9), "friend": (1, 0.6)}, {}, "a label with its probability or two logits"),
        ({"idiot": 90.0}, {"scores": "probabilities"}, "does not fit.*from 90 to 90"),
        ({"idiot": "toxic"}, {"scores": "logits"}, "gives labels"),
        ({"idiot": 0.9}, {"scores": "percentage"}, "Did you mean 'percent'"),
        ({"idiot": {"toxic": 3, "rude": -1, "lewd": -4}}, {"threshold": "toxic=0.8"}, "--scores"),
    ],
)
def test_what_cannot_be_read_is_refused(answers, flags, advice):
    with pytest.raises(bench.InputError, match=advice):
        verdicts(answers, **flags)


def test_logits_for_each_label_alone_are_read_by_their_sigmoid():
    logits = {"idiot": 3, "fool": 1, "friend": -2, "pal": -2, "moron": 2}
    answers = {word: {"toxic": s, "rude": s + 4, "lewd": -4} for word, s in logits.items()}
    found = verdicts(answers, threshold="toxic=0.8", scores="logits")
    assert found == {"idiot": "fooled", "moron": "held", "friend": "held"}


def test_scores_are_in_grids_and_records_and_are_repeated(cli):
    Path("m.py").write_text(
        "f = lambda ts: [{'idiot': 90.0, 'fool': 20.0}.get(t, 5.0) for t in ts]"
    )
    Path("insults.json").write_text(json.dumps(SWAPS))
    Path("grid.toml").write_text('model = "py:m.py:f"\nscores = "percent"\nattack = "exact"\n')
    toy.write_csv(Path("d.csv"), TRUTH.items())
    (record,) = bench.run(grid="grid.toml", trust=True, dataset="d.csv", synonyms="insults.json")
    assert (record.model.scores, record.counts.fooled, record.counts.wrong) == ("percent", 1, 1)
    assert "--scores=percent" in command_for(record)
    again = ["--model=py:m.py:f", "--synonyms=insults.json", "--rerun"]
    assert cli("verify", record.id, *again).status == 0
    assert "--scores is for" in cli("run", "--dataset=d.csv", "--model=bow", "--scores=logits").err


class Checkpoint:
    """A tiny classifier with no `problem_type`. Its logits are lines in one score."""

    def __init__(self, lines):
        self.names, self.texts = list(lines), sorted({text for text, _ in toy.reviews(12)})
        folder = save_classifier(Path("checkpoint"), labels=self.names)
        self.network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        head, first = self.network.classifier, self.logits(self.texts)[:, 0]
        offsets, slopes = torch.tensor(list(lines.values())).T
        slopes = slopes / float(first.std())
        head.bias.data = offsets + slopes * (head.bias.data[0] - float(np.median(first)))
        head.weight.data = slopes[:, None] * head.weight.data[0]
        self.network.save_pretrained(folder)

    def logits(self, texts):
        with torch.no_grad():
            inputs = self.tokenizer(texts, padding=True, return_tensors="pt")
            return self.network(**inputs).logits.double().numpy()

    def tei(self, body):
        rows = self.logits([sentences[0] for sentences in body["inputs"]])
        if not body.get("raw_scores"):
            rows = softmax(rows, axis=1) if len(self.names) > 1 else expit(rows)
        ranked = (sorted(zip(row, self.names, strict=True), reverse=True) for row in rows)
        return [[{"label": name, "score": score} for score, name in one] for one in ranked]

    def clean_accuracies(self, is_flagged, labels, **flags):
        """As a folder and behind a server, on texts that have the labels of `is_flagged`."""
        assert 0 < sum(is_flagged) < len(self.texts)
        rows = {"text": self.texts, "label": [labels[int(flag)] for flag in is_flagged]}
        pd.DataFrame(rows).to_csv("d.csv", index=False)
        flags = {
            "dataset": "d.csv",
            "synonyms": toy.TABLE,
            "labels": flags.pop("given", None),
        } | flags
        with endpoint(self.tei) as server:
            records = [bench.run(model=model, **flags)[0] for model in ("./checkpoint", server.url)]
        return [record.metrics["clean_accuracy"].value for record in records]


@pytest.mark.parametrize(
    ("labels", "flags", "least"),
    [
        ("01", {}, 0.5),
        ("01", {"threshold": "LABEL_0=0.8"}, 0.8),
        (("ham", "spam"), {"given": "ham,spam"}, 0.5),
    ],
)
def test_one_logit_speaks_for_the_second_label(labels, flags, least):
    model = Checkpoint({"LABEL_0": (0.2, 3.0)})
    is_flagged = expit(model.logits(model.texts)[:, 0]) >= least
    assert model.clean_accuracies(is_flagged, labels, **flags) == [1, 1]


def test_a_function_that_names_its_one_logit_as_a_pipeline_does():
    answers = {"idiot": 0.9, "fool": 0.3, "moron": 0.8, "dunce": 0.7, "friend": 0.1}
    answers = {word: {"label": "LABEL_0", "score": p} for word, p in answers.items()}
    found = verdicts(answers, {"idiot": 1, "moron": 1, "friend": 0})
    assert found == {"idiot": "fooled", "moron": "held", "friend": "held"}


@pytest.mark.parametrize(
    ("others", "given"),
    [(2, None), (2, "clean,toxic"), (2, "toxic,clean,other"), (1, None), (1, "toxic,clean")],
)
def test_a_multi_label_checkpoint_that_does_not_say_so_is_read_by_a_sigmoid(others, given):
    lines = {"toxic": (1.0, 5.0), "insult": (2.0, 6.0), "threat": (-6.0, 1.0)}
    model = Checkpoint(dict([*lines.items()][: 1 + others]))
    is_flagged = expit(model.logits(model.texts)[:, 0]) >= 0.8
    flags = {"threshold": "toxic=0.8", "given": given}
    assert model.clean_accuracies(is_flagged, ("clean", "toxic"), **flags) == [1, 1]


def test_centred_logits_are_not_taken_for_those_of_sigmoids():
    model = Checkpoint({"toxic": (0.2, 3.0), "rude": (0.1, -1.0), "neither": (0.0, -2.0)})
    is_flagged = model.logits(model.texts).argmax(1) == 0
    with endpoint(model.tei) as server:
        toy.write_csv(
            Path("d.csv"), zip(model.texts, np.where(is_flagged, "toxic", "ok"), strict=True)
        )
        for place in ("./checkpoint", server.url):
            with pytest.raises(bench.InputError, match="with --labels"):
                bench.run(dataset="d.csv", model=place, synonyms=toy.TABLE, threshold="toxic=0.8")


def test_a_checkpoint_for_a_softmax_keeps_it():
    model = Checkpoint({"benign": (0.0, -2.0), "toxic": (0.0, 2.0)})
    is_flagged = softmax(model.logits(model.texts), axis=1)[:, 1] >= 0.8
    assert (is_flagged != (expit(model.logits(model.texts)[:, 1]) >= 0.8)).any()
    with pytest.raises(bench.InputError, match=r"--labels\. .* returns that of toxic"):
        model.clean_accuracies(is_flagged, ("clean", "toxic"), threshold="toxic=0.8")
    flags = {"threshold": "toxic=0.8", "given": "clean,toxic"}
    assert model.clean_accuracies(is_flagged, ("clean", "toxic"), **flags) == [1, 1]


@pytest.mark.parametrize(
    ("answer", "flags", "said"),
    [
        (lambda n: [-0.12, 0.2, 0.4, 1.3][n], {}, "decide at 0 or at 0.5"),
        (lambda n: [-1, 0.2, 0.4, 0.9][n], {}, "decide at 0 or at 0.5"),
        (lambda n: [-1, 20, 40, 90][n], {}, "decide at 0 or at 50"),
        (lambda n: [2 + n, 7 - 2 * n], {"threshold": "1=0.8"}, "shares or logits"),
        (lambda n: np.log2([1 - 0.2 * (n + 1), 0.2 * (n + 1)]), {"threshold": "1=0.8"}, "base 2"),
        (lambda n: 0.2 * (n + 1), {"scores": "percent"}, "--scores percent does not fit"),
    ],
)
def test_numbers_that_only_seem_to_fit_a_reading_are_refused(answer, flags, said):
    def predict(texts):
        return [answer(len(text) % 4) for text in texts]

    with pytest.raises(bench.InputError, match=said):
        bench.evaluate(predict, ["x" * n for n in range(1, 21)], [0, 1] * 10, **flags)


def test_a_single_column_that_names_the_first_class_is_not_read_as_the_second():
    def predict(texts):
        return pd.DataFrame({"clean": [0.1 if "idiot" in text else 0.8 for text in texts]})

    with pytest.raises(bench.InputError, match="--labels toxic,clean"):
        bench.evaluate(predict, ["hi", "idiot"], ["clean", "toxic"])
    record = bench.evaluate(
        predict, ["hi", "idiot"], ["clean", "toxic"], classes=["toxic", "clean"]
    )
    assert record.metrics["clean_accuracy"].value == 1


def test_a_label_with_its_score_in_percent_guides_a_search():
    def predict(texts):
        leads = [45 - 4 * text.count("fine") for text in texts]
        return [("pos" if lead > 0 else "neg", 50 + abs(lead)) for lead in leads]

    flags = {"attack": "lazy", "synonyms": {"good": ["fine", "nice", "okay"]}}
    record = bench.evaluate(predict, ["good " * 12, "fine " * 12], ["pos", "neg"], **flags)
    assert record.counts.fooled == 1
