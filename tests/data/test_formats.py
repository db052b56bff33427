import csv
import gzip
import io
import json

import pandas as pd
import pytest

import bench
from bench.data.source import Source

TEXTS, LABELS = ['café, "so-so"\nfine', "NA", "null", "=1+1 x"], [1, 0, -1, 1]
FRAME = pd.DataFrame({"id": range(4), "Review Text": TEXTS, " Sentiment": LABELS})


def opened(path):
    return Source.open(str(path), {})


def excel():
    content = io.BytesIO()
    with pd.ExcelWriter(content) as book:
        pd.DataFrame({"note": ["May"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, startrow=2, index=False)
        book.sheets["Sheet1"]["A1"] = "Reviews"
        book.sheets["Sheet1"]["B7"].data_type = "s"
    return content.getvalue()


SAVED = {
    "a.csv": lambda: FRAME.to_csv(sep=";").encode("utf-8-sig"),
    "b.csv": lambda: FRAME.to_csv().encode("cp1252"),
    "c.tsv": lambda: FRAME.to_csv(sep="\t").encode("utf-16-le"),
    "d.json": lambda: FRAME.to_json(orient="records").encode(),
    "e.json": lambda: FRAME.to_json().encode(),
    "f.json": lambda: FRAME.to_json(orient="split").encode(),
    "g.json": lambda: json.dumps({"version": 1, "data": FRAME.to_dict("records")}).encode(),
    "h.jsonl": lambda: (
        FRAME.astype({" Sentiment": float}).to_json(orient="records", lines=True).encode()
    ),
    "i.parquet": FRAME.to_parquet,
    "j.xlsx": excel,
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_examples(name, zipped, tmp_path):
    path = tmp_path / (name + ".gz" * zipped)
    path.write_bytes(gzip.compress(SAVED[name]()) if zipped else SAVED[name]())
    source = opened(path)
    data, whole = source.data, source.whole
    # On single texts, -1 is a class like any other.
    assert (data.labels, whole.texts, whole.classes) == (["-1", "0", "1"], TEXTS, [2, 1, 0, 2])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("d.jsonl", b'{"text": "a", "label": 1}\n\n{"text": "b"}', "line 3, has no label"),
        (
            "d.jsonl",
            b'{"text": "a", "label": 1}\n{"text": null, "label": 1}',
            "line 2, has no text",
        ),
        ("d.jsonl", b'{"text": "a", "label": 1}\n{"text": "b", ', "line 2, is not valid JSON"),
        ("d.json", b'[{"text": "a", "label": [1, 2]}]', "item 1, has several labels"),
        ("d.json", b"[1, 2]", "item 1, is no object"),
        ("d.parquet", FRAME.to_parquet()[:-9], "not a whole Parquet file"),
        ("d.xlsx", b"PK\x03\x04", "no whole Excel workbook"),
        ("d.csv.gz", gzip.compress(b"text,label\na,1", mtime=0)[:-9], "Cannot read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_with_its_place(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(bench.InputError, match=cause):
        opened(tmp_path / name)


@pytest.mark.parametrize("kind", ["str", "category"])
@pytest.mark.parametrize("name", ["csv", "json", "parquet"])
def test_a_column_of_splits_is_read_to_its_end_and_may_have_gaps(name, kind, tmp_path):
    frame = pd.DataFrame({"text": [f"film {n}" for n in range(1500)], "label": [0, 1, 1] * 500})
    frame["split"] = pd.Series([None] + ["train"] * 1199 + ["test"] * 300, dtype=kind)
    getattr(frame, f"to_{name}")(tmp_path / f"d.{name}")
    assert opened(tmp_path / f"d.{name}").held_out.texts == frame.text[1200:].tolist()


def test_columns_may_be_named_and_a_wrong_name_lists_the_real_ones(tmp_path, cli):
    (tmp_path / "d.csv").write_text("Q;A;Verdict;label\nwhy;good;1;x\nhow;bad;0;x\n")
    (tmp_path / "m.py").write_text("f = lambda pairs: [int(a == 'good') for _, a in pairs]")
    flags = ["run", "--dataset=d.csv", "--model=py:m.py:f", "--premise-column=q", "--text-column=A"]
    assert "Its columns are 'Q', 'A', 'Verdict'" in cli(*flags, "--label-column=Verdikt").err
    (record,) = json.loads(cli(*flags, "--label-column=verdict", "--json").out)
    assert record["metrics"]["clean_accuracy"]["value"] == 1
    shown = json.loads(cli("show", record["id"], "--json").out)
    assert {(o["premise"], o["text"]) for o in shown} == {("why", "good"), ("how", "bad")}


def test_a_folder_s_splits_share_their_labels_and_overlap_is_counted(tmp_path, small):
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "train.csv").write_text("text,label\n" + "good,POS\nbad,neg\n" * 6)
    (folder / "my_dev.jsonl").write_text('{"text": "fine", "label": "pos"}')
    (folder / "test.tsv").write_text('label\ttext\npos\t"great" film\npos\tgood\n')
    data = opened(folder).data
    assert (data.test.texts, data.test.classes) == (['"great" film', "good"], [1, 1])
    assert data.validation.texts == ["fine"]
    (record,) = bench.run(**small | {"dataset": "set"})
    assert (record.model.training.rows, record.examples) == (12, 2)
    assert "1 test text(s) are also training texts." in record.warnings
    (folder / "test2.csv").write_text("text,label\na,pos")
    with pytest.raises(bench.InputError, match="could each be the test split"):
        opened(folder)


def test_the_first_formats_of_imdb_ag_news_and_snli(tmp_path):
    for place in ("train/pos/0_9", "train/neg/0_1", "train/unsup/0_0", "test/neg/1_2"):
        (path := tmp_path / f"imdb/{place}.txt").parent.mkdir(parents=True)
        path.write_text(f"{place}<br />")
    imdb = opened(tmp_path / "imdb").data
    assert (imdb.labels, len(imdb.train), imdb.test.texts) == (
        ["neg", "pos"],
        2,
        ["test/neg/1_2<br />"],
    )

    (tmp_path / "classes.txt").write_text("World\nSports\n")
    (tmp_path / "news.csv").write_text('"2","Title","Said ""so"""\n"1","A","b"\n')
    news = opened(tmp_path / "news.csv")
    assert (news.data.labels, news.whole.classes) == (["Sports", "World"], [0, 1])
    assert news.whole.texts[0] == 'Title Said "so"'

    header = "gold_label\tsentence1_parse\tsentence1\tsentence2\tlabel1\n"
    (tmp_path / "snli.txt").write_text(header + 'neutral\t( )\t"Hi"\tYes\tx\n-\t( )\ta\tb\tx\n')
    snli = opened(tmp_path / "snli.txt")
    assert (snli.whole.examples, "1 pair(s)" in snli.warnings[0]) == ([('"Hi"', "Yes")], True)


def test_exported_examples_survive_a_round_trip_and_stay_text(tmp_path, cli):
    rows = [('She said "so-so", 3/10\ngood', "1"), ("=1+1 good", "1"), ("bad", "-1")]
    with (tmp_path / "d.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    (tmp_path / "m.py").write_text("f = lambda texts: [1 if 'good' in t else -1 for t in texts]")
    (record,) = bench.run(
        dataset="d.csv", model="py:m.py:f", attack="auto", synonyms={"good": ["fine"]}
    )
    result = cli("show", record.id, "--format", "csv")
    assert "spoils" in result.err
    texts = {row["text"] for row in csv.DictReader(io.StringIO(result.out, newline=""))}
    assert texts == {'She said "so-so", 3/10\nfine', "'=1+1 fine"}
    lines = cli("show", record.id, "--format", "jsonl").out.splitlines()
    assert "=1+1 fine" in {json.loads(line)["text"] for line in lines}
