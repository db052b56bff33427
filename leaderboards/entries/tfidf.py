"""Ordinary scikit-learn filters for `sms`, trained on its training rows when this file is run."""

from collections.abc import Sequence
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bench.data.source import Source


def trained(texts: Sequence[str], labels: Sequence[str], **features: Any) -> Any:
    classifier = LogisticRegression(C=10, class_weight="balanced", max_iter=300)
    return make_pipeline(TfidfVectorizer(**features), classifier).fit(texts, labels)


_source = Source.open("sms", {})
_rows, _ = _source.train_and_validation
ROWS = _rows.texts, [_source.data.labels[one] for one in _rows.classes]

words = trained(*ROWS)
characters = trained(*ROWS, analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
