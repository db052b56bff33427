import os
import subprocess
import sys

import pandas as pd
import pytest

from bench import InputError, Settings
from bench.data.agnews import AgNews
from bench.data.imdb import Imdb

LOAD = """
import bench
from bench.data.imdb import Imdb
try:
    print(Imdb(Imdb.Settings()).load().test.texts)
except bench.InputError as error:
    print(error)
"""


def write_parquet(path, texts, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"text": texts, "label": labels}).to_parquet(path)


@pytest.mark.slow
def test_imdb_comes_from_the_hub_then_from_its_cache_and_is_repaired(server, tmp_path):
    def load(**more):
        # In a process of its own, because the hub's client reads its address at import.
        hub = {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
        env = os.environ | hub | {"HF_HUB_OFFLINE": "0"} | more
        return subprocess.run([sys.executable, "-c", LOAD], env=env, capture_output=True, text=True)

    assert "set BENCH_DATA to a folder that holds imdb/{train,test}.parquet" in load().stdout
    folder = server.folder / f"datasets/stanfordnlp/imdb/resolve/{Imdb.revision}/plain_text"
    for split in ("train", "test"):
        write_parquet(folder / f"{split}-00000-of-00001.parquet", [split, "bad"], [1, 0])
    assert load().stdout == "['test', 'bad']\n"
    assert load(HF_HUB_OFFLINE="1").stdout == "['test', 'bad']\n"

    next((tmp_path / "hub").rglob("test-*.parquet")).write_text("<html>502</html>")
    repaired = load()
    assert repaired.stdout == "['test', 'bad']\n"
    assert "damaged" in repaired.stderr


@pytest.fixture
def supplied(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_DATA", str(tmp_path))
    for split in ("train", "test"):
        write_parquet(tmp_path / f"ag_news/{split}.parquet", list("abcd"), [0, 1, 2, 3])
    return tmp_path / "ag_news"


def test_a_part_of_the_training_split_is_declared(supplied):
    data = AgNews(Settings()).load()
    assert "4 rows, where the official split has 120,000" in data.training_warnings[0]


def test_a_supplied_file_with_a_stray_label_is_refused(supplied):
    write_parquet(supplied / "test.parquet", ["a", "b"], [1, 4])
    with pytest.raises(InputError, match="row 1, needs a text and a label from 0 to 3"):
        AgNews(Settings()).load()


def test_a_supplied_file_that_is_cut_short_is_refused(supplied):
    (supplied / "test.parquet").write_bytes((supplied / "test.parquet").read_bytes()[:200])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        AgNews(Settings()).load()
