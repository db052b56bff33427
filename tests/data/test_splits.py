import sys
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from bench import Data, Settings, Split
from bench.data.mr import MovieReviews
from bench.data.splits import evaluation_sample, stratified_shuffle, train_and_validation


@given(st.lists(st.integers(0, 1), min_size=1, max_size=200))
def test_every_prefix_of_the_stratified_shuffle_is_in_proportion(classes):
    order = stratified_shuffle(classes)
    assert sorted(order) == list(range(len(classes)))
    for size in range(len(classes)):
        ones = sum(classes[row] for row in order[:size])
        assert abs(ones - size * sum(classes) / len(classes)) <= 1


def test_a_small_sample_is_the_start_of_a_large_one():
    split = Split([""] * 100, [0] * 100)
    assert evaluation_sample(split, 10) == evaluation_sample(split, 60)[:10]


def test_mr_has_its_fixed_splits_and_its_package_is_not_imported():
    data = MovieReviews(Settings()).load()
    train, validation = train_and_validation(data)
    assert [len(split) for split in (train, validation, data.test)] == [6777, 753, 1000]
    assert len({*train.texts, *validation.texts, *data.test.texts}) == 8530
    assert Counter(data.test.classes) == {0: 500, 1: 500}
    # Records of different releases are comparable only while this holds.
    assert data.test.checksum[:16] == "41639b80b16e54fa"
    assert "movie_reviews" not in sys.modules


def test_related_rows_go_to_validation_together():
    films = Split([f"film {row // 10}" for row in range(2000)], [0] * 1000 + [1] * 1000)
    train, validation = train_and_validation(Data(["a", "b"], films, films, related_rows=10))
    assert not set(train.texts) & set(validation.texts)
    assert Counter(validation.classes) == {0: 100, 1: 100}
