"""The contract of every registered wrapper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.contracts.toy import PURIFIERS, TABLE, WRAPPERS
from bench.core.registry import Choice
from bench.threats.text.synonyms import load_synonyms


@pytest.mark.parametrize("defense", WRAPPERS)
def test_it_wraps_the_undefended_weights_and_loads_again(defense, small):
    plain, wrapped = bench.run(**small, defense=["orig", defense], attack="auto", examples=8)
    assert (wrapped.model.weights, wrapped.counts.error) == (plain.model.weights, 0)
    model, texts = bench.load(wrapped.id), [outcome.text for outcome in wrapped.outcomes]
    np.testing.assert_allclose(model.predict(texts)[:1], model.predict(texts[:1]), atol=1e-5)
    if not wrapped.model.randomised:
        predictions = [model.labels[best] for best in model.predict(texts).argmax(1)]
        assert predictions == [outcome.prediction for outcome in wrapped.outcomes]
        np.testing.assert_allclose(model.predict(texts, seed=1), model.predict(texts), atol=1e-5)


STRETCHES = st.sampled_from(
    ["good", "gооd", "go\u200bod,", "ｇood", "god", "Teh", "сор", "а", "плохо", "isn't", "é", "!"]
)


@pytest.mark.parametrize("defense", PURIFIERS)
@given(st.lists(STRETCHES, max_size=3), st.lists(STRETCHES, max_size=3), STRETCHES, STRETCHES)
def test_a_reading_holds_in_every_text(defense, before, after, one, other):
    choice, rng = Choice.of("defense", bench.Purifier, defense), np.random.default_rng(0)
    purifier, rests = choice.plugin(choice.settings, load_synonyms(TABLE)), {}
    for stretch in (one, other):
        if (reading := purifier.reading(stretch)) is not None:
            cleaned = purifier.purify(" ".join([*before, stretch, *after]), rng).split(" ")
            assert cleaned.pop(len(before)) == reading
            assert rests.setdefault(reading, cleaned) == cleaned
