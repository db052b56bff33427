import json
import shutil

import pandas as pd
import pytest

import bench
from bench.contracts.toy import TABLE, reviews, tiny
from bench.data.imdb import Imdb
from bench.threats.text import vectors


@pytest.fixture
def prepared(tmp_path, monkeypatch, random_vectors, cli, mock_hub):
    """A cache that was filled where all could be reached, and moved to where nothing can."""
    texts, labels = zip(*reviews(), strict=True)
    data = mock_hub.folder / f"datasets/{Imdb.repo}/resolve/{Imdb.revision}/plain_text"
    data.mkdir(parents=True)
    frame = pd.DataFrame({"text": texts, "label": [int(x == "pos") for x in labels]})
    for split in ("train", "test"):
        frame.to_parquet(data / f"{split}-00000-of-00001.parquet")
    (tmp_path / "table.json").write_text(json.dumps(TABLE))
    shutil.copytree(tiny("gpt2"), mock_hub.folder / "distilbert/distilgpt2/resolve/main")
    flags = {"dataset": "imdb", "model": "bow", "attack": "ga-lm", "synonyms": "table.json"}
    result = cli("prepare", *(f"--{k}={v}" for k, v in flags.items()), "--out", "made", "--json")
    assert json.loads(result.out)["files"] > 3
    shutil.move("made", "moved")
    mock_hub.refusal += [503, "Down"]
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "moved"))
    shutil.rmtree(tmp_path / "hub")
    monkeypatch.setattr(vectors, "_embed_alone", lambda *_: pytest.fail("it embedded again"))
    return flags | {"examples": 3, "set": {"train.epochs": 1}}


def test_a_prepared_cache_is_all_that_the_run_needs(prepared, tmp_path):
    assert not (tmp_path / "moved/models").exists()
    assert bench.run(**prepared)[0].counts.error == 0


def test_a_copy_that_was_cut_short_is_refused(prepared, tmp_path):
    (weights,) = (tmp_path / "moved").rglob("model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(bench.InputError, match="run `bench prepare` again"):
        bench.run(**prepared)
