import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError
from bench.contracts.toy import write_csv
from bench.data.source import Source

CLEAN = 'text,label\n"fine, ""really""\nfine",1\nNA,0\n   ,1\n'


def read_csv(path, **columns):
    source = Source.open(str(path), columns)
    return source.data.labels, source.whole, source.warnings


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b'Reviews of May\n\n Text ;LABEL;\n"fine, ""really""\nfine";1.0;\n;;\nNA; 0;\n   ;1;\n',
        b'id\tlabel\ttext\r\n7\t1\t"fine, ""really""\nfine"\r\n8\t0\tNA\r\n9\t1\t   ',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "d.csv").write_bytes(content)
    labels, split, _ = read_csv(tmp_path / "d.csv")
    assert labels == ["0", "1"]
    assert split.texts == ['fine, "really"\nfine', "NA", "   "]
    assert split.classes == [1, 0, 1]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_any_text_survives_the_file(tmp_path, texts):
    path = write_csv(tmp_path / "d.csv", [(text, "x") for text in [*texts, "a"]])
    assert read_csv(path)[1].texts[:-1] == texts


def test_labels_sort_as_numbers_and_ignore_case(tmp_path):
    numbers = write_csv(tmp_path / "n.csv", [("a", 10), ("b", -1), ("c", 2)])
    assert read_csv(numbers)[0] == ["-1", "2", "10"]
    words = write_csv(tmp_path / "w.csv", [("a", "pos"), ("b", "POS "), ("c", "Neg"), ("d", "pos")])
    labels, split, _ = read_csv(words)
    assert (labels, split.classes) == (["Neg", "pos"], [1, 1, 0, 1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"text,label\n", "no examples"),
        (b"Words;Stars\ngood;5\n", "no column 'text'. Its columns are 'Words', 'Stars'"),
        (b"review,comment,label\na,b,1\n", "'review' or 'comment' could be the text"),
        (b"text,label\n" + b"a" * 100_001 + b",1\n", "line 2, has over 100,000 characters"),
        (b"text,label\n" + b"".join(b"a,%d\n" % n for n in range(10_001)), "over 10,000 different"),
        (b"text,label\ngood,1\nwell, no,0\n", "line 3, has 3 cells"),
        (b"text,label\ngood,1\nbad\n", "line 3, has 1 cells"),
        (b"text,label\ngood,\n", "line 2, has no label"),
        (b'text,label\ngood,1\n"bad,0\nfine,1\n', "line 3, is not valid CSV"),
        (b"text,label\ngood,1\ntext,label\n", "line 3, repeats the header"),
        (b"text,label,Label\ngood,1,0\n", "two columns named 'label'"),
        ("text,label\nпривет,1\n".encode("cp1251"), "line 2, is not UTF-8"),
        (b"text,label\ncaf\xc3\xa9,1\ncaf\xe9,0\n", "line 3, is not UTF-8"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_doubtful_file_is_refused_with_the_line(tmp_path, content, cause):
    (tmp_path / "d.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_csv(tmp_path / "d.csv")


def test_labels_that_look_like_slips_are_pointed_out(tmp_path):
    rows = [("a", "négatif"), ("b", "ne\u0301gatif"), ("c", "pos")] * 20 + [
        ("d", "NA"),
        ("e", "pos."),
    ]
    labels, _, (warning,) = read_csv(write_csv(tmp_path / "d.csv", rows))
    assert labels == ["NA", "négatif", "pos", "pos."]
    assert "'NA' (1), 'pos.' (1)" in warning


def test_a_stray_quote_that_swallows_rows_is_pointed_out(tmp_path):
    (tmp_path / "d.csv").write_text('text,label\n"good,1\nbad,0\nso 5",1\ndull,0\n')
    assert "line 2" in read_csv(tmp_path / "d.csv")[2][0]


def test_pairs_without_a_gold_label_are_left_out_with_a_notice(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("Hypothesis,label,Premise\nh1,0,p1\nh2,-1,p2\nh3,1,p3\nh4,-,p4\nh5,1,p5\n")
    labels, split, warnings = read_csv(path)
    assert (labels, split.examples) == (["0", "1"], [("p1", "h1"), ("p3", "h3"), ("p5", "h5")])
    assert warnings[0].startswith("2 pair(s)")


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_stray_quote_that_swallows_many_rows_is_an_error(tmp_path, separator):
    texts = ["a", '"b', "c", "d", "e", 'f"', "g"]
    rows = ["id,text,label,user", *(f"r{n},{text},{n % 2},u" for n, text in enumerate(texts))]
    (tmp_path / "d.csv").write_text("\n".join(rows).replace(",", separator))
    with pytest.raises(InputError, match=r"line 3, has a text with 4 lines that look like rows"):
        read_csv(tmp_path / "d.csv")


@pytest.mark.parametrize(
    ("content", "rows", "warnings"),
    [
        ("text,label\na,0\n ,1\n", 2, ["1 text(s) in d.csv are empty, the first at line 3"]),
        ("utt,kind\na,0\nquestion,intent\nb,1\n", 1, ["above the header at line 3 is not read"]),
        ("premise,text,label\na,b,-1\nc,d,1\n", 2, []),
    ],
)
def test_nothing_doubtful_passes_in_silence(tmp_path, content, rows, warnings):
    (tmp_path / "d.csv").write_text(content)
    _, split, said = read_csv(tmp_path / "d.csv")
    assert len(split) == rows
    assert all(part in one for part, one in zip(warnings, said, strict=True))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,label\n" + "a,1\nb,0\n" * 3 + ",3\n", "line 8, looks like a row of totals"),
        ("text,label\n" + "a,1\nb,0\n" * 3 + "Total,3\n", "line 8, looks like a row of totals"),
        ("text,label\n,-\n" + "a,1\nb,0\n" * 3, "line 2, looks like a row of totals or units"),
        ("text,label\na,1\nb,#REF!\n", "line 3, has a spreadsheet's error"),
        ("```csv\ntext,label\na,1\n```\n", "inside a code fence"),
        ('[{"text": "a", "label": 1},\n]', "line 2, is not valid JSON: a comma after the last"),
        ('[{"text": "a", // hm\n"label": 1}]', "line 1, is not valid JSON: a comment"),
        ('[{"text": “a”, "label": 1}]', "the quote “"),
    ],
)
def test_what_a_person_left_in_a_file_is_named(tmp_path, content, cause):
    (tmp_path / "d.txt").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        Source.open("d.txt", {})


def test_spaces_before_quotes_and_exponents_in_labels_change_nothing(tmp_path):
    (tmp_path / "d.csv").write_text('label, text\n1.00e+00, "fine, warm"\n0E+00, dull\n')
    source = Source.open("d.csv", {})
    assert (source.whole.texts, source.data.labels) == (["fine, warm", "dull"], ["0", "1"])
