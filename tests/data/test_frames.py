from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import bench
from bench.data.frames import referred_to
from bench.data.source import Source

TEXTS, LABELS = [f"a {w} film {n}" for n in range(5) for w in ("good", "bad")], [1, 0] * 5
FRAME = pd.DataFrame({"Review": TEXTS, "label": LABELS}, index=range(90, 80, -1))


def opened(table, **columns):
    with referred_to(table) as name:
        return Source.open(name, columns)


@pytest.mark.parametrize(
    "table",
    [
        *(FRAME, FRAME.convert_dtypes(), FRAME.astype("category"), pa.Table.from_pandas(FRAME)),
        *(FRAME.set_axis([0, 1], axis=1), FRAME.to_dict("records"), dict(FRAME.items())),
        list(zip(TEXTS, LABELS, strict=True)),
    ],
)
def test_a_table_in_memory_is_read_as_its_file_would_be(table):
    whole = (source := opened(table)).whole
    assert (whole.texts, whole.classes, source.data.labels) == (TEXTS, LABELS, ["0", "1"])
    assert whole.where(3) == "position 3"


def test_a_missing_value_is_named_by_its_position():
    with pytest.raises(bench.InputError, match="frame, position 2, has no label"):
        opened(FRAME.convert_dtypes().assign(label=pd.array([1, 0, None, *LABELS[3:]])))


def test_a_dict_may_give_the_splits():
    data = opened({"train": FRAME[:6], "test": FRAME[6:]}).data
    assert (data.train.texts, data.test.texts) == (TEXTS[:6], TEXTS[6:])


def test_a_run_on_a_frame_gives_what_its_file_gives(small, cli):
    Path("m.py").write_text("f = lambda texts: [int('good' in text) for text in texts]")
    frame = pd.read_csv(small["dataset"]).rename(columns={"text": "Words"})
    for flags in (small, {"model": "py:m.py:f", "synonyms": small["synonyms"], "attack": "auto"}):
        (of_file,) = bench.run(**flags | {"dataset": small["dataset"]})
        (record,) = bench.run(**flags | {"dataset": frame}, text_column="Words")
        assert record.outcomes_checksum == of_file.outcomes_checksum
        assert (record.dataset.name, record.dataset.source) == ("frame", "memory")
    assert cli("report", record.id).status == cli("leaderboard").status == 0
