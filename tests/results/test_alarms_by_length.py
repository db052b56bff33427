import json
from pathlib import Path

import pytest

import bench
from bench.contracts import toy
from bench.data.dataset import Split
from bench.results import metrics
from bench.results.board import Board
from bench.results.record import Others

LENGTHS = (10, 49, 50, 99, 149, 150, 199, 2000, 5000)
FILTER = """
def predict(texts):
    return ["spam" if "prize" in text or len(text) >= 150 else "ham" for text in texts]
"""


@pytest.fixture
def record():
    rows = [("é" * length, "ham") for length in LENGTHS] + [("a prize" * 40, "spam")] * 2
    Path("long_ones.py").write_text(FILTER)
    flags = {"dataset": toy.write_csv(Path("inbox.csv"), rows), "model": "py:long_ones.py:predict"}
    return bench.run(**flags, source_label="spam", synonyms=toy.TABLE, board="board")[0]


def bands(found):
    return [tuple(band.model_dump().values()) for band in found]


def test_each_harmless_text_counts_in_the_band_of_its_length(record):
    expected = [(0, 49, 2, 0), (50, 99, 2, 0), (100, 199, 3, 2), (2000, None, 2, 2)]
    assert bands(Board("board").find(record.id).others.by_length) == expected


def test_repeats_premises_and_missing_answers_count_as_in_the_whole_figure():
    split = Split(["same", "same", "other"], [0, 0, 0], ["p", "p", "p" * 45])
    same, _, other = (split.text_hash(row)[:8] for row in range(3))
    found = Others(flagged=same, passed=same, unanswered=other, errors=0)
    counted = metrics.false_alarms_by_length(found, split, range(3))
    assert bands(counted) == [(0, 49, 2, 1), (50, 99, 1, 1)]


@pytest.mark.parametrize(
    ("alarms", "fault"),
    [
        ((0, 0, 2, 2), None),
        ((), None),  # As an older record.
        ((0, 0, 2, 0), "do not add up"),
        ((2, 0, 2, 0), "do not follow from the data"),
    ],
)
def test_verify_counts_them_again(record, cli, alarms, fault):
    (path,) = Path("board").glob("*.json")
    content = json.loads(path.read_text())
    each = zip(content["others"].pop("by_length"), alarms, strict=False)
    if alarms:
        content["others"]["by_length"] = [band | {"false_alarms": n} for band, n in each]
    path.write_text(json.dumps(content))
    result = cli("verify", record.id, "--board=board")
    assert result.status == bool(fault)
    assert fault is None or fault in result.out
