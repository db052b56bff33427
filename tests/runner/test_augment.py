import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.contracts import toy
from bench.data.source import Source
from bench.threats.padding import FILLER, Padding
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat import Scene
from bench.threats.threat_model import Member, ThreatModel

HAM = [f"see you at the good film, friend h{n}." for n in range(12)]
SPAM = [f"Claim a great prize today s{n}!" for n in range(4)]
INBOX = pd.DataFrame({"text": HAM + SPAM, "label": ["ham"] * 12 + ["spam"] * 4})
TEST = pd.DataFrame({"text": ["hidden words", "secret offer"], "label": ["ham", "spam"]})
AWKWARD = [
    *('=HYPERLINK("x") now', "+44 call me", " spaces around ", '"quoted" start, and; more|'),
    *("two\nlines", "old\rMac", "new\r\nWindows", "a\ttab", "NA", "", "007", "back\\slash"),
    *("\ufeffmark", "line\u2028break\x85", "Привет мир", "免费 奖品 🎁", "at the start"),
]


def copies_in(table):
    return table[table.edit != "original"]


@pytest.mark.parametrize("max_swaps", [None, 1, "30%"])
@pytest.mark.parametrize(
    "threat", ["synonyms", "typos", "lookalikes", "disguise", "padding", "disguise+padding+typos"]
)
def test_the_referee_allows_every_copy(threat, max_swaps):
    flags = {"synonyms": toy.TABLE, "max_swaps": max_swaps, "protect": ["prize", "film"]}
    table = bench.augment(INBOX[10:14], threat=threat, source_label="spam", copies=6, **flags)
    plain = toy.threat_model(threat.replace("+padding", "").replace("padding", "typos"))
    members = [] if threat == "padding" else [*plain.members]
    if "padding" in threat:
        padding = Padding(Padding.Settings(), Synonyms("", {}), "cpu").within(Scene(HAM[10:]))
        members.append(Member(padding, {"name": "padding"}))
    referee = ThreatModel(plain.synonyms, max_swaps, None, {"prize", "film"}, members=members)
    assert set(copies_in(table).source_row) == {0, 1, 2, 3}
    for text, label, row, _ in copies_in(table).itertuples(index=False):
        assert referee.swaps_between(INBOX.text[10 + row], text)
        assert label == INBOX.label[10 + row]


def test_each_row_of_any_label_is_followed_by_distinct_copies_under_each_threat():
    table = bench.augment(INBOX, threat="disguise,padding", source_label="SPAM", copies=2)
    assert list(table.edit) == ["original", "disguise", "disguise", "padding", "padding"] * 16
    assert list(table.source_row) == [row for row in range(16) for _ in range(5)]
    assert list(table.text[::5]) == HAM + SPAM
    assert not table.duplicated(["source_row", "text", "edit"]).any()


def test_padding_is_harmless_and_its_length_tells_nothing_of_the_label():
    table = copies_in(bench.augment(INBOX, threat="padding", source_label="spam", copies=50))
    added = table.text.str.count(" ") - INBOX.text[table.source_row].str.count(" ").to_numpy()
    assert (table.text.str.count("Claim") == (table.label == "spam")).all()
    assert added.between(8, 200).all()
    assert added[table.label == "spam"].mean() == pytest.approx(added.mean(), rel=0.15)
    assert all(table.text.str.contains(text, regex=False).sum() > 50 for text in HAM)


def test_a_harmless_row_is_padded_with_its_own_label():
    rows = [("sale", "promo"), ("hello", "chat"), ("prize", "spam")]
    frame = pd.DataFrame(rows, columns=["text", "label"])
    table = bench.augment(frame, threat="padding", source_label="spam", copies=9)
    words = {label: {*" ".join(own.text).split()} for label, own in table.groupby("label")}
    assert words == {"promo": {"sale"}, "chat": {"hello"}, "spam": {"sale", "hello", "prize"}}


def folder_of_splits():
    Path("data").mkdir()
    INBOX.to_csv("data/train.csv", index=False)
    TEST.to_csv("data/test.csv", index=False)
    return "data"


@pytest.mark.parametrize(
    "data",
    [
        folder_of_splits,
        lambda: {"train": INBOX, "validation": TEST},
        lambda: pd.concat([INBOX.assign(split="train"), TEST.assign(split=["dev", "test"])]),
    ],
)
def test_only_training_rows_are_written_or_added(data):
    table = bench.augment(data(), threat="padding", source_label="spam")
    assert list(table.text[table.edit == "original"]) == HAM + SPAM
    assert not table.text.str.contains("hidden|secret").any()


def test_a_test_text_that_is_elsewhere_too_is_neither_copied_nor_added(capsys):
    data = {"train": pd.concat([INBOX, TEST.assign(text=TEST.text.str.title())]), "test": TEST}
    Path("lines.txt").write_text("hidden  words\nkind regards\n")
    for settings in ({}, {"padding.file": "lines.txt"}):
        table = bench.augment(data, threat="padding", source_label="spam", set=settings)
        assert not copies_in(table).text.str.contains("hidden|secret", case=False).any()
        assert "2 training row(s) repeat a test" in capsys.readouterr().err
    assert copies_in(table).text.str.contains("kind regards").all()


def test_of_a_named_set_only_training_pairs_are_written_and_they_keep_their_premise():
    train = Source.open("toy-nli", {}).train_and_validation[0]
    table = bench.augment("toy-nli", threat="padding", copies=1, max_swaps=1)
    assert list(zip(table.premise[::2], table.text[::2], strict=True)) == train.examples
    assert list(table.premise[1::2]) == list(train.premises)
    assert any(line in table.text[1] for line in FILLER)


@pytest.mark.parametrize("labels", [[1, 0], [True, False], ["+1", "-1"], ["Spam", "spam "]])
def test_columns_and_labels_keep_their_spelling(labels, capsys):
    frame = pd.DataFrame({"Is Bad": labels, "Message": SPAM[:2]}, index=[7, 7])
    table = bench.augment(frame, threat="typos", label_column="is_bad", copies=1)
    assert list(table.columns) == ["Message", "Is Bad", "source_row", "edit"]
    assert repr(table["Is Bad"].tolist()) == repr([one for one in labels for _ in range(2)])
    assert ("spells 1 label(s) in 2 ways" in capsys.readouterr().err) == ("Spam" in labels)


def test_source_row_counts_across_shards_and_pairs_without_a_gold_label():
    pairs = pd.DataFrame({"premise": "p", "hypothesis": HAM[:3], "label": ["yes", "no", "-"]})
    Path("data").mkdir()
    for name in ("train-00000-of-00002", "train-00001-of-00002"):
        pairs.to_csv(f"data/{name}.csv", index=False)
    pairs.assign(premise="q").to_csv("data/test.csv", index=False)
    assert list(bench.augment("data", threat="typos").source_row.unique()) == [0, 1, 3, 4]


READERS = {
    "csv": lambda path: pd.read_csv(path, keep_default_na=False),
    "tsv": lambda path: pd.read_csv(path, sep="\t", keep_default_na=False),
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("suffix", READERS)
def test_the_file_reads_back_to_the_very_texts_and_repeats_with_its_seed(suffix, cli):
    rows = [{"text": text, "label": ["a", "b"][n % 2]} for n, text in enumerate(AWKWARD)]
    Path("in.json").write_text(json.dumps(rows))
    flags = "augment", "--dataset=in.json", "--threat=disguise+padding,lookalikes", "--json"
    first, again, other = (Path(f"{name}.{suffix}") for name in ("first", "again", "other"))
    result = cli(*flags, "--output", first)
    cli(*flags, "--output", again)
    cli(*flags, "--output", other, "--seed=1")
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()
    table = bench.augment("in.json", threat="disguise+padding,lookalikes")
    assert json.loads(result.out) == {"path": str(first), "rows": 17, "copies": len(table) - 17}
    assert READERS[suffix](first).to_dict("list") == table.to_dict("list")
    source = Source.open(str(first), {})
    assert source.whole.texts == list(table.text)
    assert any("Test on rows that were never augmented" in said for said in source.warnings)
    assert ("run them as formulas" in result.err) == suffix.endswith("sv")


def test_no_edit_makes_a_formula_of_a_text():
    frame = pd.DataFrame({"text": ["at a", "all"], "label": [0, 1]})
    table = bench.augment(frame, threat="disguise", set={"disguise.only": "digits"}, copies=50)
    assert {text[0] for text in table.text} == {"a", "4"}


@pytest.mark.parametrize(("text", "suffix"), [("nul\0byte", "csv"), ("half \ud83d", "parquet")])
def test_a_text_that_a_format_would_change_is_refused(text, suffix):
    rows = [{"text": text, "label": "a"}]
    with pytest.raises(bench.InputError, match=r"write a \.jsonl file"):
        bench.augment(rows, threat="typos", output=f"out.{suffix}")
    assert not list(Path().glob("out*"))
    assert bench.augment(rows, threat="typos", output="out.jsonl").text[0] == text
    assert Source.open("out.jsonl", {}).whole.texts[0] == text


def test_edits_of_one_label_alone_are_warned_of(capsys):
    pd.DataFrame({"text": SPAM, "variant": "You have won"}).to_csv("variants.csv", index=False)
    table = bench.augment(INBOX, threat="rewordings", set={"rewordings.file": "variants.csv"})
    assert list(copies_in(table).text) == ["You have won"] * 4
    assert "may take the edits for a sign of 'spam'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"output": "old.csv"}, "replace it with --force"),
        ({"output": "data/../data/train.csv", "force": None}, "is an input"),
        ({"output": "old.csv", "force": None, "set": "padding.file=old.csv"}, "is an input"),
        ({"dataset": "data", "output": "data/train.parquet"}, "would be a split of data"),
        ({"output": "new.xlsx"}, "must end in one of .csv"),
        ({"dataset": "old.csv"}, "has no training rows"),
        ({"dataset": "copies.csv"}, "Augment the original data"),
        ({"dataset": "data,old.csv"}, "one file, folder or data set"),
        ({"dataset": "toy-nli", "text-column": "a"}, "for a file of your own"),
        ({"copies": 0}, "from 1 up"),
        ({"copies": 101}, "from 1 to 100"),
        ({"threat": "pading"}, "Did you mean 'padding'"),
        ({"threat": "synonyms", "synonyms": "table.json"}, "has no edit of any training text"),
        ({"source-label": "junk"}, "Choose from: ham, spam"),
        ({"source-label": "spam", "set": "padding.words=2"}, "The shortest has 8"),
        ({"set": "padding.words=20,30"}, "augment takes one"),
        ({"set": "train.epochs=2"}, "applies to nothing"),
    ],
)
def test_bad_input_is_refused_and_no_file_changes(cli, flags, said):
    folder_of_splits()
    TEST.assign(split="test").to_csv("old.csv", index=False)
    TEST.assign(source_row=0, edit="original").to_csv("copies.csv", index=False)
    Path("table.json").write_text('{"rare": ["scarce"]}')
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    flags = {"dataset": "data/train.csv", "threat": "padding", "output": "new.csv"} | flags
    result = cli("augment", *(f"--{k}" if v is None else f"--{k}={v}" for k, v in flags.items()))
    assert (result.status, result.out) == (2, "")
    assert said in result.err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.slow
def test_force_replaces_a_file_and_no_model_is_imported():
    INBOX.to_csv("in.csv", index=False)
    Path("out.csv").write_text("old")
    call = "bench.augment('in.csv', threat='disguise', copies=1, output='out.csv', force=True)"
    code = f"import sys, bench; {call}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(pd.read_csv("out.csv")) == 32
