"""A pipeline's shared features, against its own methods."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from bench.contracts.toy import reviews
from bench.victims.function import as_function

TEXTS, LABELS = map(list, zip(*reviews(40), strict=True))
IN_PLACE = make_pipeline(StandardScaler(copy=False), LogisticRegression())


@pytest.mark.parametrize("last", [LogisticRegression(), LinearSVC(), IN_PLACE])
def test_features_are_made_once_and_give_the_pipeline_s_answers(last):
    made = []
    dense = FunctionTransformer(lambda rows: made.append(1) or rows.toarray() + 5)
    pipeline = make_pipeline(TfidfVectorizer(), "passthrough", dense, last).fit(TEXTS, LABELS)
    scores = getattr(pipeline, "predict_proba", pipeline.decision_function)(TEXTS)
    function = as_function(pipeline, "it")
    made.clear()
    assert np.array_equal(function.call(TEXTS), scores)
    assert function.decide(TEXTS).tolist() == LABELS and len(made) == 1
    function.call(TEXTS)
    assert function.decide(TEXTS[::-1]).tolist() == LABELS[::-1] and len(made) == 3


def test_a_pipeline_with_a_predict_of_its_own_keeps_it():
    class Strict(Pipeline):
        def predict(self, texts):
            return ["neg"] * len(texts)

    patched = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, LABELS)
    derived = Strict(patched.steps)
    patched.predict = derived.predict
    for pipeline in (patched, derived):
        assert set(as_function(pipeline, "it").decide(TEXTS)) == {"neg"}
