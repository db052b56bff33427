"""The names and layouts in which public data sets come."""

import pandas as pd
import pytest

import bench
from bench import InputError
from bench.contracts.toy import TABLE, flips_when
from bench.data.source import Source
from bench.results.texts import Texts

ROWS = [("See you at six", "ham"), ("Win a prize, now", "spam"), ("Call me later", "ham")]


def opened(tmp_path, content, name="d.txt", **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Source.open(name, columns)


def rows_of(source, split="all"):
    part = source.split(split)
    return [(part.example(n), source.data.labels[part.classes[n]]) for n in range(len(part))]


@pytest.mark.parametrize(
    "names",
    [
        *("context hypothesis", "question sentence", "sentence_A sentence_B", "text1 text2"),
        *("question1 question2", "evidence claim", "text hypothesis", "passage question"),
    ],
)
def test_both_texts_of_a_pair_are_read(tmp_path, names):
    first, second = names.split()
    content = f"{second},label,{first}\nIt is red,yes,A red car stops\n"
    for columns in ({}, {"text_column": second}, {"premise_column": first}):
        source = opened(tmp_path, content, **columns)
        assert rows_of(source) == [(("A red car stops", "It is red"), "yes")]
        assert (source.warnings, source.settings) == ([], {})
    alone = opened(tmp_path, content, premise_column="none")
    assert rows_of(alone) == [("It is red", "yes")]


@pytest.mark.parametrize("name", ["d.csv", "d.parquet", "d.json", "d.xlsx"])
def test_any_other_column_of_running_text_is_named_with_its_flag(tmp_path, name):
    frame = pd.DataFrame(ROWS, columns=["text", "label"])
    frame["Lead"], frame["city"] = frame.text + " my old friend", "New York City"
    frame["day"] = ["2020-01-02 10:00 +0100", "Mon Apr 06 22:19:45 PDT 2009", "1 May"]
    getattr(frame, f"to_{name[2:]}".replace("xlsx", "excel"))(name)
    (said,) = Source.open(name, {}).warnings
    assert "'Lead' holds running text" in said
    assert "--premise-column" in said


def test_a_record_of_a_pair_file_that_was_read_as_single_texts_still_opens(tmp_path):
    (tmp_path / "m.py").write_text("f = lambda texts: [[0, 1]] * len(texts)")
    opened(tmp_path, "context,hypothesis,label\nOne,A good film,1\nTwo,Bad,0\n")
    (record,) = bench.run(dataset="d.txt", model="py:m.py:f", premise_column="none")
    record.dataset.settings.clear()
    assert {o.text for o in Texts().restore(record).outcomes} == {"A good film", "Bad"}


@pytest.mark.parametrize(
    "layout",
    [
        *("{label}\t{text}\n", "{text}\t{label}\r\n", '"{text}",{label}\n', "{text};{label}\n"),
        *("__label__{label} {text}\n", "{text} __label__{label}\n", "{n}\t{label}\t{text}\n"),
    ],
)
def test_a_file_without_a_header_is_read_whole(tmp_path, layout):
    rows = [*ROWS[1:], *ROWS] * 2
    content = "".join(layout.format(n=n, text=t, label=c) for n, (t, c) in enumerate(rows))
    assert rows_of(opened(tmp_path, content)) == rows


def test_quotes_in_a_headerless_file_join_no_rows(tmp_path):
    rows = [('"Come to me', "ham"), ("Win a prize", "spam"), ('he said to her"', "ham")]
    assert rows_of(opened(tmp_path, "".join(f"{c}\t{t}\n" for t, c in rows))) == rows


def test_columns_without_a_header_can_be_named_by_number(tmp_path):
    content = "gj04\t1\t\tThey drank it dry.\ngj04\t0\t*\tThey drank the pub.\n"
    with pytest.raises(InputError, match="has no column"):
        opened(tmp_path, content)
    source = opened(tmp_path, content, text_column="4", label_column="2")
    assert rows_of(source) == [("They drank it dry.", "1"), ("They drank the pub.", "0")]


def test_an_unknown_header_is_never_read_as_an_example(tmp_path):
    with pytest.raises(InputError, match="Its columns are 'Was gesagt', 'Art'"):
        opened(tmp_path, "Was gesagt;Art\n" + "".join(f"{t};{c}\n" for t, c in ROWS))


def test_stray_text_in_unnamed_columns_is_pointed_out(tmp_path):
    content = "v1,v2,,,\nham,See you at six,,,\nspam,Win £5 today, or never,,\nham,Call me,,,\n"
    source = opened(tmp_path, content.encode("latin-1"))
    assert [text for text, _ in rows_of(source)] == ["See you at six", "Win £5 today", "Call me"]
    assert source.warnings[-1].endswith("unnamed columns, which is not read: line 3.")
    with pytest.raises(InputError, match="line 2, has 3 cells"):
        opened(tmp_path, "text,label,\ngood, film,pos\nbad,neg,\n")


@pytest.mark.parametrize(
    ("one", "several"),
    [
        ('{"text": "a", "label": ["spam"]}', '{"text": "a", "label": ["spam", "ham"]}'),
        ("text,label\na,['spam']", "text,label\na,['spam' 'ham']"),
        ("__label__spam a\n", "__label__spam __label__ham a\n"),
    ],
)
def test_a_list_of_one_label_is_that_label(tmp_path, one, several):
    assert rows_of(opened(tmp_path, one)) == [("a", "spam")]
    with pytest.raises(InputError, match=r"has several labels, \['spam', 'ham'\]"):
        opened(tmp_path, several)


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=["text", "label"][: len(rows[0])]).to_parquet(path)


@pytest.mark.parametrize(
    "name",
    ["{}-0000{}-of-00003.parquet", "data/{}-0000{}-of-00003-9af.parquet", "{}/000{}.parquet"],
)
def test_all_shards_are_read(tmp_path, name):
    for split in ("train", "test"):
        for number, row in enumerate(ROWS):
            save(tmp_path / "set" / name.format(split, number), [row])
    source = Source.open("./set", {})
    assert (rows_of(source, "test"), len(source.data.train)) == (ROWS, 3)


def test_a_missing_shard_is_an_error(tmp_path):
    for number in (0, 2):
        save(tmp_path / f"set/test-0000{number}-of-00003.parquet", ROWS)
    with pytest.raises(InputError, match="one of 3 shards, and its folder has 2"):
        Source.open("./set", {})


@pytest.mark.parametrize("test", [[("a",)], [("a", -1)], [("a", None)], None])
@pytest.mark.slow
def test_a_test_split_without_labels_points_to_the_labelled_one(tmp_path, test):
    save(tmp_path / "set/dev.parquet", [("good", 1), ("bad", 0)])
    if test:
        save(tmp_path / "set/test.parquet", test)
    (tmp_path / "m.py").write_text("f = lambda texts: [int(t == 'good') for t in texts]")
    flags = {"dataset": "./set", "model": "py:m.py:f"}
    with pytest.raises(InputError, match="--split validation"):
        bench.run(**flags)
    (record,) = bench.run(**flags, split="validation")
    assert (record.dataset.labels, record.metrics["clean_accuracy"].value) == (["0", "1"], 1)


def test_repeated_rows_are_counted_also_for_a_user_s_own_model(tmp_path):
    save(tmp_path / "set/train.parquet", [("good film", 1), ("bad", 0)])
    texts = ["good film", "GOOD  film", "Bad", "so so", "So so", "new"]
    save(tmp_path / "set/test.parquet", [(text, int(text != "new")) for text in texts])
    (tmp_path / "m.py").write_text("f = lambda texts: [int(t != 'new') for t in texts]")
    (record,) = bench.run(dataset="./set", model="py:m.py:f", synonyms=TABLE)
    assert [warning.partition(" text")[0] for warning in record.warnings] == [
        "1 test",
        "2 test",
        "2 of the 6",
    ]
    assert bench.evaluate(flips_when(bool), texts[3:], [0] * 3).warnings[0].startswith("1 of the 3")


def test_json_lines_may_end_in_a_carriage_return(tmp_path):
    content = '{"text": "a", "label": "x"}\r{"text": "b", "label": "y"}\r'
    assert rows_of(opened(tmp_path, content)) == [("a", "x"), ("b", "y")]


def test_a_label_with_a_stray_period_is_pointed_out(tmp_path):
    (said,) = opened(tmp_path, "text,label\na,pos\nb,pos.\nc,neg\n").warnings
    assert "may be slips: 'pos.' (1)" in said


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("motion,text,label\n" + "We should ban cars,a,x\n" * 4, "'motion' holds running text"),
        ("text,label,SemEval_set\na,x,TEST\nb,y,TRAIN\n", "'SemEval_set' marks splits"),
        ("text,label\na,neg\nb,pos\nc,neg#pos\n", "looks like several: 'neg#pos'"),
    ],
)
def test_what_may_change_the_figure_is_pointed_out(tmp_path, content, said):
    (warning,) = opened(tmp_path, content).warnings
    assert said in warning


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{text}\t{label * bool(n)}\tweb\n" for n, (text, label) in enumerate(ROWS * 2)),
        "What did you think?,Mood\n" + "".join(f'"{text}",{label}\n' for text, label in ROWS),
    ],
)
def test_a_label_column_is_not_guessed(tmp_path, content):
    with pytest.raises(InputError, match="has no column"):
        opened(tmp_path, content)


def test_a_test_file_of_bare_texts_does_not_hide_the_labelled_one(tmp_path):
    save(tmp_path / "set/dev.parquet", ROWS)
    (tmp_path / "set/test.csv").write_text("So it goes\nAnd on\n")
    assert rows_of(Source.open("./set", {}), "validation") == ROWS
