"""Each example can be found again in the user's file."""

import json
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import Workbook

import bench
from bench.data.source import Source
from bench.results.board import Board
from bench.results.texts import Texts

FRAME = pd.DataFrame({"text": [f"film number {n}" for n in range(30)], "label": ["a", "b"] * 15})


def places(name, split="all"):
    part = Source.open(name, {}).split(split)
    return {text: part.where(row) for row, text in enumerate(part.texts)}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_past_titles_empty_rows_and_quoted_line_breaks(end):
    lines = ["My reviews", "", "text,label", "one,a", ",", '"two', 'more",b', "", "three,a"]
    Path("d.csv").write_bytes(end.join(lines).encode())
    assert places("d.csv") == {"one": "line 4", f"two{end}more": "line 6", "three": "line 9"}


def test_pairs_without_a_gold_label_move_no_place():
    Path("d.csv").write_text("premise,hypothesis,label\np,one,yes\np,two,-\np,three,no\n")
    assert places("d.csv") == {"one": "line 2", "three": "line 4"}


def test_a_workbook_gives_its_own_rows_and_names_the_sheet():
    book = Workbook()
    book.active["A1"] = "Notes"
    page = book.create_sheet("Data")
    page["B3"], page["C3"], page["B7"], page["C7"] = "text", "label", "one", "a"
    book.save("d.xlsx")
    assert places("d.xlsx") == {"one": "row 7 of the sheet 'Data'"}


def test_json_and_parquet_give_the_index_that_a_program_needs():
    FRAME.to_parquet("d.parquet")
    FRAME.to_json("d.json", orient="records")
    Path("d.jsonl").write_text("\n" + FRAME.to_json(orient="records", lines=True))
    found = [places(f"d.{kind}", "all")["film number 7"] for kind in ("parquet", "json", "jsonl")]
    assert found == ["row 8 (index 7)", "item 8 (index 7)", "line 9"]


def test_a_folder_names_the_file():
    Path("shards/data").mkdir(parents=True)
    FRAME[:20].to_csv("shards/data/test-0-of-2.csv")
    FRAME[20:].to_csv("shards/data/test-1-of-2.csv")
    assert places("shards", "test")["film number 21"] == "line 3 of data/test-1-of-2.csv"
    Path("reviews/test/pos").mkdir(parents=True)
    Path("reviews/test/pos/3_9.txt").write_text("fine")
    assert places("reviews", "test") == {"fine": "test/pos/3_9.txt"}


def test_lists_that_were_split_give_the_caller_s_index():
    test = Source.in_memory(FRAME.text, FRAME.label).split("test")
    assert [test.where(row) for row in range(6)] == [f"index {t.split()[-1]}" for t in test.texts]


def test_a_record_of_a_file_that_was_split_gives_the_file_s_lines():
    FRAME.to_csv("d.csv", index=False)
    Path("m.py").write_text("f = lambda texts: [[0.1, 0.9]] * len(texts)")
    flags = {"dataset": "d.csv", "model": "py:m.py:f", "split": "test", "examples": 4}
    (record,) = bench.run(**flags)
    stored, lines = Board().find(record.id), Path("d.csv").read_text().splitlines()
    assert len(stored.dataset.places) == 4
    for outcome in record.outcomes:
        line = lines.index(f"{outcome.text},{outcome.label}") + 1
        assert stored.where(outcome.row) == f"line {line}"

    # A record from before there were places gets them with its texts, and is the same result.
    (path,) = Path("leaderboards/local").glob("*.json")
    earlier = json.loads(path.read_text())
    del earlier["dataset"]["places"]
    path.write_text(json.dumps(earlier))
    assert Texts().restore(Board().find(record.id)).dataset.places == stored.dataset.places
    bench.run(**flags)
    assert list(path.parent.glob("*.json")) == [path]
