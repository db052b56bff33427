import numpy as np
import pandas as pd
import pytest
import torch

import bench
from bench import InputError
from bench.contracts.toy import BLACK_BOX, attack_texts, flips_when, weighted

TABLE = {"good": ["fine", "nice"], "film": ["movie"]}


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: rows,
        lambda rows: rows.tolist(),
        lambda rows: np.log(rows) * 3 + 40,
        lambda rows: rows.round(),
        lambda rows: torch.tensor(rows, requires_grad=True).log(),
    ],
)
def test_probabilities_and_logits_in_any_container_give_the_same_verdicts(shape):
    plain = flips_when(lambda text: "nice" in text)
    texts = ["a good film", "a film", "nice"]
    _, outcomes = attack_texts(lambda texts: shape(np.array(plain(texts))), texts, TABLE)
    assert [outcome.status for outcome in outcomes] == ["fooled", "held", "wrong"]


@pytest.mark.parametrize("attack", BLACK_BOX)
@pytest.mark.parametrize("fault", ["raise", "exit", "nan"])
@pytest.mark.slow
def test_a_text_that_breaks_the_model_spoils_only_its_example(attack, fault):
    def predict(texts):
        if fault != "nan" and any("odd movie" in text for text in texts):
            raise KeyError("secret") if fault == "raise" else SystemExit(0)
        return [[np.nan, 1] if "odd movie" in text else [0.2, 0.8] for text in texts]

    texts = ["good film", "odd film", "odd movie", "good"]
    record, outcomes = attack_texts(predict, texts, TABLE, attack)
    assert [outcome.status for outcome in outcomes] == ["held", "error", "error", "held"]
    assert record.metrics["robust_accuracy"].value == 0.5
    assert record.metrics["clean_accuracy"].value == 0.75
    assert "secret" not in str([record.to_dict(), *(outcome.stored() for outcome in outcomes)])


@pytest.mark.parametrize("attack", BLACK_BOX)
@pytest.mark.slow
def test_a_model_that_runs_out_of_memory_gets_smaller_batches(attack):
    model, refused = weighted({"fine": -1, "nice": -0.5, "movie": -0.7}, bias=1.2), []

    def limited(texts):
        if len(texts) > 8:
            refused.append(len(texts))
            raise torch.OutOfMemoryError("CUDA out of memory")
        return model(texts)

    texts = [f"{'good film ' * (n % 4)}good {n}{' ,' * 9}" for n in range(60)]
    _, expected = attack_texts(model, texts, TABLE, attack)
    assert attack_texts(limited, texts, TABLE, attack)[1] == expected
    assert refused
    assert {outcome.status for outcome in expected} == {"held", "fooled"}


def test_columns_follow_the_classes_given():
    def predict(texts):
        return [[1, 0, 0] if "good" in text else [0, 0, 1] for text in texts]

    record = bench.evaluate(predict, ["good", "bad"], ["pos", "neg"], classes=["POS", "meh", "neg"])
    assert record.metrics["clean_accuracy"].value == 1
    assert record.dataset.labels == ["pos", "meh", "neg"]


@pytest.mark.parametrize(
    ("predict", "classes", "cause"),
    [
        (lambda texts: [[1, 0, 0]] * len(texts), None, "3 columns, but the data has 2"),
        (lambda texts: [[1, 0]] * len(texts), ["neg"], "needs 2 different labels"),
        (lambda texts: [[1, 0]] * len(texts), ["neg", "up"], "label 'pos' is not among"),
        (lambda texts: [[1, 0]], None, r"shape \(1, 2\) for 3 text"),
        (lambda texts: 1 / 0, None, "ZeroDivisionError"),
    ],
)
@pytest.mark.slow
def test_a_model_that_does_not_fit_the_data_is_bad_input(predict, classes, cause):
    with pytest.raises(InputError, match=cause):
        bench.evaluate(predict, ["good", "bad"], ["pos", "neg"], classes=classes)


def test_evaluate_writes_nothing(tmp_path):
    attack_texts(flips_when(lambda text: "fine" in text), ["good"], TABLE)
    assert not list(tmp_path.iterdir())


def test_randomness_that_the_first_calls_miss_is_caught_later():
    seen = set()

    def flips(text):
        # Once, by luck, on the first substitute; always on the second.
        lucky = text == "fine film" and text not in seen
        seen.add(text)
        return lucky or "nice" in text

    record, (outcome,) = attack_texts(flips_when(flips), ["good film"], TABLE)
    assert record.model.randomised
    assert outcome.adversarial == "nice film"


def test_the_order_of_the_columns_does_not_make_it_other_data():
    records = [
        bench.evaluate(flips_when(bool), ["good", "bad"], ["pos", "neg"], classes=classes)
        for classes in (["pos", "neg"], ["neg", "pos"])
    ]
    assert records[0].dataset.checksum == records[1].dataset.checksum


@pytest.mark.parametrize(
    ("texts", "labels", "cause"),
    [
        (pd.DataFrame({"text": ["a", "b"], "label": [0, 1]}), [0, 1], "not a DataFrame"),
        ("ab", [0, 1], "not a str"),
        (["a", None], [0, 1], "see text 1"),
        (["a", ("b", "c")], [0, 1], "see text 1"),
        (["a", "b"], np.eye(2), "not a word or a number"),
        (["a", "b"], [0, np.nan], "text 1 is nan"),
    ],
)
def test_inputs_that_would_be_misread_are_refused(texts, labels, cause):
    with pytest.raises(InputError, match=cause):
        bench.evaluate(flips_when(bool), texts, labels)
