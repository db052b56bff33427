import json

import pandas as pd
import pytest

import bench
from bench import InputError, Settings
from bench.data import snli


@pytest.fixture
def supplied(tmp_path, monkeypatch, random_vectors):
    monkeypatch.setenv("BENCH_DATA", str(tmp_path))
    (tmp_path / "snli").mkdir()
    for split in ("train", "validation", "test", "test_hard"):
        rows = [(f"{split} {n}", f"good {n}", label) for n, label in enumerate([0, -1, 1, 2, -1])]
        frame = pd.DataFrame(rows, columns=["premise", "hypothesis", "label"])
        frame.to_parquet(tmp_path / f"snli/{split}.parquet")
    return {"synonyms": {"good": ["fine"]}, "set": {"train.epochs": 1}}


@pytest.mark.parametrize(
    ("split", "file"), [("test", "test"), ("validation", "validation"), ("hard", "test_hard")]
)
def test_rows_without_a_gold_label_are_left_out_and_counted(supplied, split, file, cli):
    (record,) = bench.run(dataset="snli", split=split, attack="pwws", **supplied)
    assert (record.examples, record.dataset.left_out) == (3, 2)
    assert f"2 {split} row(s) have no gold label, and are left out." in record.warnings
    shown = sorted(json.loads(cli("show", record.id, "--json").out), key=lambda o: o["row"])
    assert [(o["row"], o["premise"], o["text"], o["label"]) for o in shown] == [
        (0, f"{file} 0", "good 0", "entailment"),
        (1, f"{file} 2", "good 2", "neutral"),
        (2, f"{file} 3", "good 3", "contradiction"),
    ]


def test_the_data_and_the_model_that_were_left_out_are_ones_that_fit(supplied, capsys):
    assert bench.run(dataset="snli", **supplied)[0].model.name == "bow"
    (record,) = bench.run(model="decomatt", **supplied)
    assert record.dataset.name == "snli"
    assert "Using --dataset snli, because mr does not fit." in capsys.readouterr().err
    with pytest.raises(InputError, match=r"takes \(premise, hypothesis\) pairs"):
        bench.load(record.id).predict(["good"])


def test_the_hard_split_is_downloaded_and_checked(server, monkeypatch):
    monkeypatch.setattr(snli, "HARD_URL", f"{server.url}/hard.jsonl")
    monkeypatch.setattr(snli, "HARD_ROWS", 2)
    lines = [
        json.dumps({"sentence1": "p", "sentence2": "h", "gold_label": g}) for g in ("neutral", "-")
    ]
    (server.folder / "hard.jsonl").write_text(lines[0])
    with pytest.raises(InputError, match="another file came"):
        snli.Snli(Settings()).load_hard()
    (server.folder / "hard.jsonl").write_text("\n".join(lines))
    hard = snli.Snli(Settings()).load_hard()
    assert (hard.examples, hard.classes, hard.left_out) == ([("p", "h")], [1], 1)


def test_when_it_cannot_be_reached_the_error_says_how_to_supply_it_and_offers_the_toy(
    cli, mock_hub
):
    mock_hub.refusal += [503, "Down"]
    result = cli("run", "--defense", "advcls")
    assert result.status == 2
    assert "BENCH_DATA to a folder that holds snli/{train,validation,test}.parquet" in result.err
    assert "--dataset toy-nli" in result.err
