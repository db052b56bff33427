"""The board for filters, and how the threats on filters are shown."""

import csv
import io
import shlex
from pathlib import Path

import pytest
from rich.console import Console

import bench
from bench.data.mr import MovieReviews
from bench.reports import filters
from bench.reports.formats import adversarial_examples
from bench.reports.results import print_record
from bench.reports.site.caveats import next_command
from bench.reports.site.findings import subjects_of
from bench.reports.site.pages import write_site
from bench.reports.site.rendering import is_withheld
from bench.reports.swaps import in_a_line, weak_words
from bench.results import names
from bench.results.board import Board, Catalogue
from bench.results.outcome import Outcome
from bench.results.record import outcomes_digest
from bench.threats.text.tokens import Swap
from pack_board import pack

#: Of the twelve spam texts, three have `cash` as well as `prize`.
TEXTS = [f"prize number {n}" + " cash" * (n < 3) for n in range(12)]
TEXTS += [f"see you at {n}" for n in range(19)] + ["no prize for me"]
FILTERS = """
def plain(texts):
    return ["spam" if "prize" in text else "ham" for text in texts]

def short(texts):
    return ["spam" if "prize" in text and len(text) < 40 else "ham" for text in texts]

def wide(texts):
    return ["spam" if "prize" in text or "cash" in text else "ham" for text in texts]
"""


@pytest.fixture
def run(cli):
    rows = (f"{text},{'spam' if n < 12 else 'ham'}\n" for n, text in enumerate(TEXTS))
    Path("d.csv").write_text("text,label\n" + "".join(rows))
    Path("f.py").write_text(FILTERS)
    Path("t.json").write_text('{"prize": ["award"]}')

    def call(name, *flags):
        usual = ["--dataset=d.csv", "--source-label=spam", "--synonyms=t.json", "--labels=ham,spam"]
        attack = [] if any("--attack" in flag for flag in flags) else ["--attack=auto"]
        done = cli("run", f"--model=py:f.py:{name}", *usual, *attack, *flags)
        assert done.status == 0, done.err
        return done

    return call


def table():
    (found,) = filters.filter_tables(Board().records())
    return found, {row["Model"].rpartition(":")[2]: row for row in found.by_header()}


def test_rows_go_by_the_worst_shared_threat_and_a_gap_is_never_safe(run, cli):
    assert "says nothing on added text or disguised spellings" in run("plain").out
    run("wide")
    run("plain", "--threat=padding", "--set=padding.words=30")
    found, rows = table()
    assert [*rows] == ["wide", "plain"]
    wanted = ["Untouched", "False alarms", "Worst shared", "t.json synonyms", "padding.words=30"]
    assert [rows["wide"][one] for one in wanted] == [
        "100.0",
        "5.0",
        "25.0",
        "25.0 / 25.0",
        "not run",
    ]
    assert rows["plain"]["padding.words=30"] == "100.0 / 0.0"
    assert "not all rows have met added text or disguised spellings" in " ".join(found.notes)

    lines = csv.DictReader(io.StringIO(cli("leaderboard", "--view=filters", "--format=csv").out))
    assert [(line["threat"], line["caught"], line["certified"]) for line in lines] == [
        *(("padding.words=30", "", ""), ("t.json synonyms", "0.25", "0.25")),
        *(("padding.words=30", "1.0", "0.0"), ("t.json synonyms", "0.0", "0.0")),
    ]
    for layout in ("table", "markdown", "latex"):
        assert "25.0 / 25.0" in cli("leaderboard", "--view=filters", f"--format={layout}").out
    assert "--view filters" in cli("leaderboard", "--view=summary").out
    assert "padding.words=30" in cli("leaderboard", "--view=summary").out
    assert cli("leaderboard").out.count("False alarms: ") == 1
    assert {*bench.leaderboard().certified_against} == {"t.json synonyms", "padding.words=30"}

    parts = list(filters.in_parts(found, 50))
    assert len(parts) > 1 and all(part.headers[:2] == ["Model", "Defense"] for part in parts)
    assert [header for part in parts for header in part.headers[2:]] == found.headers[2:]


def test_open_examples_are_lost_and_another_attack_sets_no_order(run):
    run("plain", "--threat=disguise", "--set=disguise.only=joins", "--max-queries=1")
    run("short", "--threat=padding", "--attack=random")
    _, rows = table()
    assert [(name, row["Worst shared"]) for name, row in rows.items()] == [
        ("plain", f"{100 - 100 * Board().records()[0].open_examples / 12:.1f}"),
        ("short", "?"),
    ]
    assert " open)" in rows["plain"]["disguise.only=joins, max queries 1"]
    assert "by random, not auto" in rows["short"]["padding"]


def test_a_report_on_synonyms_does_not_read_as_safe(run, cli):
    Path("t.json").write_text('{"number": ["figure"]}')
    run("plain")
    cli("report")
    page = Path("report.html").read_text("utf-8")
    assert "no right answer was changed by synonym swaps." in page
    assert "12 ordinary texts labelled spam" in page and "false alarms on 5.0% of 20 other" in page
    assert "Only substitutes from the table t.json" in page
    assert "Not tested: added text, disguised spellings, typos," in page
    assert "--threat=padding,disguise" in page and "False alarms by length" in page
    shown = " ".join(cli("show", Board().records()[0].id).out.split())
    assert "by length: 0 to 49 characters 5.0 (0.9-23.6) of 20" in shown


def test_the_command_for_more_threats_tests_the_same_weights(cli, small_flags):
    flags = ["--defense=adv", "--attack=auto", "--source-label=pos"]
    assert cli("run", *small_flags, *flags).status == 0
    (first,) = Board().whole_records()
    command = shlex.split(next_command(subjects_of([first], Catalogue(Board("leaderboards")))[0]))
    done = cli(*command[1:], "--max-queries=2")
    assert done.status == 0, done.err
    records = Board().records()
    assert {record.threat.name for record in records} == {"synonyms", "padding", "disguise"}
    assert {record.model.weights for record in records} == {first.model.weights}
    (row,) = table()[0].by_header()
    assert row["Trained on"] == first.threat.synonyms
    assert [header for header, cell in row.items() if "*" in cell] == [names.threat_title(first)]


def test_a_label_that_repeats_the_source_label_is_not_unusual(run):
    run("plain")
    record = Board().records()[0]
    for label, shown in (("spam", []), ("ham", ["monotone.label"])):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(names, "changed_settings", lambda _: ["monotone.label"])
            patch.setattr(type(record.spec), "settings", lambda _, v=label: {"monotone.label": v})
            assert names.unusual(record) == shown


def fooled(*swaps, text="win a prize"):
    return Outcome(row=0, label="spam", status="fooled", text_hash="0", text=text, swaps=swaps)


@pytest.mark.parametrize(
    ("new", "shown"),
    [
        ("w\U000e0020i\ufe0fn", "w<U+E0020>i<U+FE0F>n"),
        ("w\u0456n", "w<U+0456>n"),
        ("w\uff49n", "w<U+FF49>n"),
        *(
            (same, same)
            for same in ("𝐰𝐢𝐧", "w𝐢n", "ｗｉｎ", "ⓦⓘⓝ", "ᴡɪɴ", "wïn", "w\u0336in", "w i n")
        ),
    ],
)
def test_only_what_a_reader_cannot_see_is_spelt_out(new, shown):
    assert in_a_line(fooled(Swap(0, 3, "win", new))) == f"win -> {shown}"


def test_passages_are_cut_short_and_counted_by_kind(run):
    padded, mark = fooled(Swap(11, 11, "", " see you" * 1500)), "<text 0123456789abcdef>"
    assert "(3,000 word(s), 12,000 characters in all)" in in_a_line(padded)
    assert len(in_a_line(padded)) < 250
    unknown = fooled(Swap(0, 0, "", f"{mark} " * 200))
    reworded = fooled(Swap(0, 20, "you have won a prize", "a prize is yours…"))
    assert in_a_line(reworded) == "you have won a prize -> a prize is yours…"
    assert weak_words([padded, padded, unknown, reworded]) == [
        *(("(Text added after)", 2, 2), ("(Reworded)", 1, 1), ("(Text added before)", 1, 1))
    ]
    run("plain")
    record = Board().records()[0]
    (line,) = csv.DictReader(
        io.StringIO(adversarial_examples(record.with_outcomes([padded]), "csv"))
    )
    assert (line["text"], line["edits"]) == (padded.adversarial, in_a_line(padded))
    print_record(
        console := Console(file=io.StringIO(), width=300), record.with_outcomes([unknown]), 1
    )
    assert "(200 such texts)" in (shown := console.file.getvalue()) and "only the hash" in shown


def test_the_site_quotes_no_text_of_data_that_is_not_public(cli, monkeypatch):
    monkeypatch.setattr(MovieReviews, "public", False)
    monkeypatch.setattr("bench.reports.plots.gallery.MOST_TABLES", 0)
    Path("g.py").write_text("def model(texts):\n    return [int('the ' in text) for text in texts]")
    Path("t.json").write_text('{"the": ["that"]}')
    flags = ["--model=py:g.py:model", "--synonyms=t.json", "--attack=auto", "--examples=20"]
    assert cli("run", "--dataset=mr", *flags).status == 0
    (record,) = Board().whole_records()
    assert is_withheld(record) and any(outcome.swaps for outcome in record.outcomes)
    write_site(Board().readable(), Path("site"), papers=False)
    page = Path(f"site/records/{record.id}.html").read_text("utf-8")
    assert "quotes none" in page and "<article>" not in page
    assert 'href="filters.html"' in Path("site/index.html").read_text("utf-8")


def test_a_packed_board_has_the_same_outcomes(run):
    run("plain")
    (before,) = Board().whole_records()
    odd = [o.model_copy(update={"swaps": [Swap(0, 1, "\udcff", "é")]}) for o in before.outcomes]
    other = before.model_copy(update={"outcomes_checksum": outcomes_digest(odd)})
    Board().save(other.with_outcomes(odd).identified())
    for path in Path("leaderboards/local").iterdir():
        path.rename(Path("leaderboards", path.name))
    pack(Path.cwd())
    assert {path.parts[1] for path in Board().files("*.json")} == {"experiments"}
    assert not Board().files("*.gz") and len(Board().files("*.bz2")) == 2
    found = {outcomes_digest(record.outcomes) for record in Board().whole_records()}
    assert found == {before.outcomes_checksum, outcomes_digest(odd)}
    one, two = Board().files("*.bz2")
    one.write_bytes(two.read_bytes())
    assert len(Board().whole_records()) == 1
