"""What TF-IDF filters gain from `bench augment`, on the validation split of `sms`."""

from typing import Any

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bench
from bench.data.source import Source

THREATS = ["disguise", "padding"]
#: Each with the numbers of copies to try.
FEATURES: dict[str, tuple[dict[str, Any], list[int]]] = {
    "words": ({"ngram_range": (1, 2)}, [0, 1, 2, 4]),
    "characters": ({"analyzer": "char_wb", "ngram_range": (2, 4), "sublinear_tf": True}, [0, 2]),
}


def figures(features: dict[str, Any], copies: int, edited: pd.DataFrame) -> dict[str, float]:
    rows = bench.augment("sms", threat=THREATS, source_label="spam", copies=max(1, copies))
    rows = rows if copies else rows[rows.edit == "original"]
    last = LogisticRegression(C=10, class_weight="balanced", solver="liblinear")
    model = make_pipeline(TfidfVectorizer(**features), last).fit(rows.text, rows.label)
    flagged = edited.assign(flagged=model.predict(edited.text) == "spam")
    shares = flagged.groupby(["label", "edit"]).flagged.mean()
    found = {"false alarms": shares["ham", "original"], **shares["spam"]}
    plain = edited[edited.edit == "original"]
    for threat in THREATS:
        flags: dict[str, Any] = {"threat": threat, "source_label": "spam", "attack": "tricks"}
        record = bench.evaluate(model.predict_proba, plain.text, plain.label, **flags)
        found[f"{threat}, searched"] = record.metrics["robust_accuracy"].value
    return found


def main() -> None:
    split = (source := Source.open("sms", {})).split("validation")
    labels = [source.data.labels[one] for one in split.classes]
    rows = pd.DataFrame({"text": split.texts, "label": labels})
    edited = bench.augment(rows, threat=THREATS, source_label="spam", copies=10, seed=1)
    edited = edited[(edited.label == "spam") | (edited.edit == "original")]
    table = {
        (name, copies): figures(features, copies, edited)
        for name, (features, counts) in FEATURES.items()
        for copies in counts
    }
    print((100 * pd.DataFrame(table).T).round(1).to_string())


if __name__ == "__main__":
    main()
