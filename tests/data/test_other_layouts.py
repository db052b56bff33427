"""Data that is no single table with a header: it is read whole, or the advice works."""

import json
from pathlib import Path

import pandas as pd
import pytest

from bench import InputError
from bench.data.source import Source

ROWS = [
    ("Sales at the mill rose by a tenth , it said .", "positive"),
    ("Mail ir@mill.example for the report , or call .", "neutral"),
    ("The mill in Åbo lost money in 2009 , it said .", "negative"),
    ("Profit was up at 10:30 on Monday , to 5 % .", "positive"),
]
OTHERS = [("One more fine year for all", "positive"), ("One more poor year", "negative")]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def rows_of(name, split="all", **columns):
    part = (source := Source.open(name, columns)).split(split)
    return [(t, source.data.labels[c]) for t, c in zip(part.texts, part.classes, strict=True)]


@pytest.mark.parametrize(
    "name", ["{0}_{1}.txt", "{0}.{1}", "{1}-{0}.txt", "{0}/{1}.txt", "task/{0}_{1}.txt"]
)
def test_texts_and_labels_may_be_in_two_files(name):
    # Neither separators, quotes nor other kinds of line break part a text.
    test = [*ROWS, ('"so\tso\u2028on\rand on', "neutral")]
    for split, rows in (("test", test), ("train", OTHERS)):
        write("set/" + name.format(split, "text"), "".join(f"{t}\n" for t, _ in rows))
        write("set/" + name.format(split, "labels"), "\r\n".join(c for _, c in rows) + "\r\n\r\n")
    assert rows_of("./set", "test") == rows_of("set/" + name.format("test", "text")) == test
    assert Source.open("./set", {}).data.train.texts == [text for text, _ in OTHERS]


def test_two_files_of_different_lengths_are_refused():
    write("set/test_text.txt", "one\ntwo\nlines\n")
    write("set/test_labels.txt", "0\n1\n")
    with pytest.raises(InputError, match=r"has 3 lines, and test_labels\.txt has 2"):
        Source.open("./set", {})


@pytest.mark.parametrize("names", [("X_test.csv", "y_test.csv"), ("test.csv", "test_labels.csv")])
def test_two_tables_of_one_split_are_to_be_joined(names):
    for name in names:
        write(f"set/{name}", "id,value\n1,a\n")
    with pytest.raises(InputError, match="join them into one table"):
        Source.open("./set", {})


SHAPES = {
    "pairs": lambda rows: rows,
    "label first": lambda rows: [row[::-1] for row in rows],
    "header": lambda rows: [("text", "label"), *rows],
    "objects": lambda rows: [{"text": t, "label": c} for t, c in rows],
    "columns": lambda rows: {"text": [t for t, _ in rows], "label": [c for _, c in rows]},
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_json_may_hold_its_splits(shape):
    write("d.json", json.dumps({"version": 2, "train": shape(OTHERS), "test": shape(ROWS)}))
    source = Source.open("d.json", {})
    assert (rows_of("d.json", "test"), len(source.data.train), source.whole) == (ROWS, 2, None)
    assert source.split("test").where(0).endswith(" of 'test'")
    write("one.json", json.dumps(shape(ROWS)))
    assert rows_of("one.json") == ROWS


def test_a_class_that_is_kept_apart_joins_its_split_and_a_rival_split_is_refused():
    apart = [("What is the time", "oos"), ("Who are you", "oos")]
    write("d.json", json.dumps({"val": OTHERS, "test": ROWS, "oos_test": apart, "more": ROWS}))
    assert rows_of("d.json", "test") == ROWS + apart
    assert "what 'more' holds is not read" in Source.open("d.json", {}).warnings[0]
    write("d.json", json.dumps({"val": OTHERS, "test": ROWS, "test_hard": ROWS[:2]}))
    with pytest.raises(InputError, match="'test' and 'test_hard' could each be"):
        Source.open("d.json", {})


def test_a_workbook_may_have_a_sheet_for_each_split():
    with pd.ExcelWriter("d.xlsx") as book:
        for name, rows in (("Train", OTHERS), ("Test", ROWS)):
            pd.DataFrame(rows, columns=["text", "label"]).to_excel(book, sheet_name=name)
    assert rows_of("d.xlsx", "test") == ROWS


@pytest.mark.parametrize("count", [3, 4, 400])
@pytest.mark.parametrize("form", ["{0}@{1}\r\n", "{0} :: {1}\n", "{1}###{0}\n", "{0} => {1}\n"])
def test_a_label_may_be_marked_off_at_an_end_of_its_line(form, count):
    rows = sorted((ROWS * 100)[:count], key=lambda row: row[1])
    write("d.txt", "".join(form.format(*row) for row in rows).encode("latin-1"))
    assert rows_of("d.txt") == rows


def test_a_line_that_lacks_its_mark_is_named():
    write("d.txt", "".join(f"{t}@{c}\n" for t, c in ROWS * 5) + "No label here\n")
    with pytest.raises(InputError, match="line 21, does not read like the others"):
        Source.open("d.txt", {})


def test_a_number_may_start_each_line_unless_a_column_is_the_label():
    write("d.txt", "".join(f"{n % 2} {text}\n" for n, (text, _) in enumerate(ROWS)))
    assert rows_of("d.txt") == [(text, str(n % 2)) for n, (text, _) in enumerate(ROWS)]
    rows = [(f"{n % 2} stars from me, reader {n}", "ab"[n < 3]) for n in range(8)]
    write("d.txt", "".join(f"{text};{label}\n" for text, label in rows))
    assert rows_of("d.txt") == rows


def test_bare_texts_get_advice_that_works():
    texts = [
        f"Thanks for all of it, number {n} @user" if n % 2 else f"So it goes {n} @user"
        for n in range(8)
    ]
    write("d.txt", "\n".join(texts))
    with pytest.raises(InputError, match=r"has no columns.*test_labels\.txt"):
        Source.open("d.txt", {})
    Path("d.txt").rename("test_text.txt")
    write("test_labels.txt", "0\n1\n" * 4)
    assert rows_of("test_text.txt") == list(zip(texts, "01" * 4, strict=True))


@pytest.mark.parametrize(
    "date",
    [
        *("Mon Apr 06 22:19:4{} PDT 2009", "Monday the {}th of May 2021", "2020-01-0{} 10:00 UTC"),
        *(
            "lunes {} de abril de 2009",
            "about {} hours ago",
            "01/02/2020",
            "May 1 2020 at 5:0{} pm",
        ),
    ],
)
def test_a_column_of_dates_is_neither_text_nor_label(date):
    write("d.tsv", "".join(f"{c}\t{date.format(n)}\t{t}\n" for n, (t, c) in enumerate(ROWS * 2)))
    for columns in ({}, {"text_column": "3", "label_column": "1"}):
        assert rows_of("d.tsv", **columns) == ROWS * 2
        assert Source.open("d.tsv", columns).warnings == []


def test_splits_may_be_wrapped_and_start_with_a_short_text():
    rows = [("Good", "positive"), *ROWS[:3]]
    write("d.json", json.dumps({"version": 1, "data": {"train": OTHERS, "test": rows}}))
    assert rows_of("d.json", "test") == rows


@pytest.mark.parametrize("content", [{"pos": ["so good"], "neg": ["so bad"]}, dict(ROWS)])
def test_keys_that_are_labels_or_texts_get_the_shape_that_works(content):
    write("d.json", json.dumps(content))
    with pytest.raises(InputError, match="If those are no columns: It must hold objects such as"):
        Source.open("d.json", {})
