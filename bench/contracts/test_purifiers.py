"""The contract of every registered purifier."""

import numpy as np
import pytest

import bench
from bench.contracts.toy import PURIFIERS

pytestmark = pytest.mark.parametrize("defense", PURIFIERS)


def test_it_wraps_the_undefended_weights_and_loads_again(defense, small):
    plain, wrapped = bench.run(**small, defense=["orig", defense], attack="auto", examples=8)
    assert (wrapped.model.weights, wrapped.counts.error) == (plain.model.weights, 0)
    model, texts = bench.load(wrapped.id), [outcome.text for outcome in wrapped.outcomes]
    np.testing.assert_allclose(model.predict(texts)[:1], model.predict(texts[:1]), atol=1e-5)
    if not wrapped.model.randomised:
        predictions = [model.labels[best] for best in model.predict(texts).argmax(1)]
        assert predictions == [outcome.prediction for outcome in wrapped.outcomes]
        np.testing.assert_allclose(model.predict(texts, seed=1), model.predict(texts), atol=1e-5)
