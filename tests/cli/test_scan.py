"""`bench scan` and `bench.scan`, on functions whose weak spots are known beforehand."""

import html
import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.contracts.toy import TABLE, reviews, write_csv
from bench.core.errors import InputError
from bench.reports.advice import advice_for, as_command
from bench.runner.scanning import THREATS, Scanner
from bench.spec.flags import Flags
from bench.threats.strict import Strict
from bench.threats.text import synonyms
from checkpoints import save_classifier
from harness import with_flags

#: Any edit of its key words gets past it, and no added text does. "bad" is too short for a typo.
KEY_WORDS = """
with open("openings", "a") as file:
    file.write("x")
def predict(texts):
    return [[0.9, 0.1] if {"bad", "awful"} & {*t.split()} else [0.1, 0.9] for t in texts]
"""
#: No edit of a word gets past it, and added text does.
QUESTIONS = """
def predict(texts):
    return [[0.9, 0.1] if text.endswith("?") else [0.1, 0.9] for text in texts]
"""
ASKED = [(f"{text} ?" if label == "neg" else text, label) for text, label in reviews(400)]
SMALL = ["--examples=20", "--max-queries=40", "--source-label=neg", "--set=padding.words=12"]
OWN = ["--dataset=reviews.csv", "--model=py:model.py:predict", "--labels=neg,pos", *SMALL]


@pytest.fixture(autouse=True)
def files(isolated, monkeypatch):
    """With neither the second table nor the models of `strict`, which lets every swap pass."""

    def refuse(*_):
        raise InputError("There is no network.")

    write_csv(Path("reviews.csv"), reviews())
    Path("model.py").write_text(KEY_WORDS)
    Path("table.json").write_text(json.dumps(TABLE))
    monkeypatch.setattr(synonyms, "pinned_file", refuse)
    monkeypatch.setattr(Strict, "resources", classmethod(lambda *_: {}))
    monkeypatch.setattr(Strict, "fitting", lambda self, tokens, offered: offered)


def rows_of(out):
    rows = (re.split(r"\s{2,}", line.strip()) for line in out.splitlines())
    return {row[0]: row[1:] for row in rows if row[0].startswith(THREATS) and row[1:]}


def said(run):
    return " ".join(run.out.split())


def advised(run):
    assert run.status == 0, run.err
    program, *arguments = shlex.split(run.out.splitlines()[-1])
    assert program == "bench"
    return arguments


def saved(board="leaderboards/local"):
    return [json.loads(file.read_text()) for file in Path(board).glob("*.json")]


@pytest.mark.slow
def test_a_scan_gives_one_table_one_report_and_a_command(cli):
    run = cli("scan", *OWN)
    assert run.status == 0, run.err
    rows = rows_of(run.out)
    assert [*rows] == ["strict (wordnet)", "strict (counter-fitted)", *THREATS[1:]]
    assert rows["padding"][:2] == ["100.0", "≤100.0 (83.9-100.0)"] and "are open" not in run.out
    assert rows["lookalikes"][1] == rows["disguise"][1] == "0.0 (0.0-16.1)"
    assert (rows["padding"][-1], rows["disguise"][-1]) == ("cut off", "whole")
    worst = "synonyms that fit the sentence, look-alike letters and disguised spellings"
    assert f"is easy to fool: {worst} each changed 20 of its 20 right answers." in said(run)
    assert advised(run)[0] == "scan" and max(map(len, run.out.splitlines()[:-1])) <= 100
    assert Path("openings").read_text() == "x"
    assert sum(record["cost"]["max_time"] for record in saved()) == 600

    # What could not be tested has no figure and no record, and is named wherever figures are.
    assert set(rows["strict (counter-fitted)"]) == {"-", "not tested"} and len(saved()) == 5
    assert "Not tested: synonyms that fit the sentence (counter-fitted table), " in said(run)
    page = " ".join(html.unescape(re.sub("<[^>]*>", " ", Path("scan.html").read_text())).split())
    ending = said(run).partition("A page to send: scan.html ")[2].partition(" To try it:")[0]
    assert [sentence for sentence in ending.split(". ") if sentence not in page] == []
    gap = "No result for strict (counter-fitted). There is no network."
    assert gap in said(run) and gap in Path("scan.html").read_text()


@pytest.mark.slow
def test_its_records_are_those_of_bench_run_on_the_same_examples(cli, monkeypatch):
    monkeypatch.setattr(synonyms, "pinned_file", lambda *_: Path("table.json"))
    scanned = json.loads(cli("scan", *OWN, "--json").out)
    assert Path("openings").read_text() == "x"
    flags, alone = [*OWN, "--attack=auto", "--json", "--board=alone"], []
    monkeypatch.setenv("BENCH_CACHE", "another-cache")
    for table in ("wordnet", "counter-fitted"):
        own = [flag for flag in flags if "padding" not in flag]
        alone += json.loads(cli("run", *own, "--threat=strict", f"--synonyms={table}").out)
    alone += json.loads(cli("run", *flags, f"--threat={','.join(THREATS[1:])}").out)
    assert len(scanned) == 6 and sum(one["cost"]["max_time"] for one in scanned) == 600
    for name in ("id", "counts", "metrics"):
        assert [one[name] for one in scanned] == [one[name] for one in alone]


@pytest.mark.slow
def test_its_records_feed_the_gate(cli):
    flags = ["scan", *OWN, "--name=production"]
    cli(*flags, "--board=baseline")
    cli(*flags, "--board=same")
    assert cli("check", "--board=same", "--baseline=baseline").status == 0
    Path("model.py").write_text(KEY_WORDS.replace("t.split()}", "t.split()} and len(t) < 60"))
    cli(*flags, "--board=worse")
    check = cli("check", "--board=worse", "--baseline=baseline")
    assert check.status == 1 and "padding" in check.out
    assert {file.name for file in Path().glob("*.html")} == {f"scan{n}.html" for n in ("", -2, -3)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "flags", "defense"),
    [
        (KEY_WORDS, OWN, "--model monotone"),
        (KEY_WORDS, [flag for flag in OWN if "source" not in flag], "--defense normalise"),
        (QUESTIONS, with_flags(OWN, "--dataset=it's asked.csv"), "windows"),
    ],
    ids=["filter", "classifier", "padded"],
)
def test_the_command_that_it_ends_with_runs_as_printed(cli, model, flags, defense):
    Path("model.py").write_text(model)
    write_csv(Path("it's asked.csv"), ASKED)
    write_csv(Path("reviews.csv"), reviews(400))
    command = advised(cli("scan", *flags, "--synonyms=table.json"))
    assert defense in " ".join(command)
    again = cli(*command)
    assert again.status == 0, again.err
    assert len(rows_of(again.out)) == len(THREATS) and "not tested" not in again.out


@pytest.mark.slow
def test_a_model_is_trained_once_for_all_threats(cli, trainings, monkeypatch):
    monkeypatch.setattr(synonyms, "pinned_file", lambda *_: Path("table.json"))
    write_csv(Path("reviews.csv"), reviews(400))
    model = ["--model=linear", "--defense=adv", "--set=train.epochs=2"]
    run = cli("scan", "--dataset=reviews.csv", *model, *SMALL, "--json")
    assert run.status == 0, run.err
    assert len(json.loads(run.out)) == 6 and len(trainings) == 1


def test_a_threat_that_fails_is_not_shown_as_safe(cli, monkeypatch):
    def fail(*_):
        raise InputError("No judge.")

    monkeypatch.setattr(Strict, "resources", classmethod(fail))
    Path("model.py").write_text("def predict(texts):\n    return [[0.9, 0.1] for _ in texts]")
    run = cli("scan", *with_flags(OWN, "--max-queries=2"), "--synonyms=table.json")
    assert set(rows_of(run.out)["strict (table.json)"]) == {"-", "not tested"}
    assert "No judge." in said(run) and "To try it" not in run.out


@pytest.mark.parametrize(
    ("flag", "why"),
    [
        ("--attack=pwws", "takes no --attack"),
        ("--threat=synonyms", "For synonyms, use `bench run`"),
        ("--workers=2", "takes no --workers"),
        ("--seed=0,1", "A scan is of one model"),
        ("--output=reviews.csv", "must name an HTML file"),
        ("--output=mine.html", "not an earlier report"),
        ("--max-time=soon", "--max-time"),
        ("--synonyms=absent.json", "absent.json"),
        ("--source-label=spam", "spam"),
    ],
)
def test_bad_input_is_refused_before_any_attack(cli, flag, why):
    Path("mine.html").write_text("mine")
    run = cli("scan", *with_flags(OWN, flag))
    assert run.status == 2 and why in run.err
    assert not saved() and Path("mine.html").read_text() == "mine"


def test_it_asks_for_the_model_and_the_data(cli):
    assert "Name the model" in cli("scan", "--dataset=reviews.csv").err
    assert "Name the labelled texts" in cli("scan", "--model=linear").err


FRAME = pd.DataFrame(reviews(), columns=["text", "label"])
KEYWORDS = {"examples": 20, "max_queries": 40, "synonyms": TABLE, "set": {"padding.words": 12}}


def test_threats_that_are_left_out_are_shown_as_not_tested():
    results = bench.scan(dislikes, FRAME, **KEYWORDS, threat="typos", output="page.html")
    assert [record.threat.name for record in results] == ["typos"] and len(results.untested) == 4
    assert "--threat</span> leaves it out" in Path("page.html").read_text()
    with pytest.raises(InputError, match="Counter is a class"):
        bench.scan(Counter, FRAME)


def dislikes(texts):
    return [[0.9, 0.1] if {"bad", "awful"} & {*text.split()} else [0.1, 0.9] for text in texts]


@pytest.mark.slow
def test_in_python_it_shows_the_table_and_a_call_that_runs_as_printed():
    results = bench.scan(dislikes, FRAME, **KEYWORDS)
    assert [record.threat.name for record in results] == [*THREATS] and not results.untested
    assert {record.id for record in results} == {*bench.leaderboard().id}
    negative = sum(outcome.label == "neg" for outcome in results[0].outcomes)
    assert results.to_frame().robust_accuracy[2] == (20 - negative) / 20
    for shown in (results._repr_html_(), str(results)):
        assert "lookalikes" in shown and f"changed {negative} of its 20 right answers" in shown
    assert "lookalikes" in results.report("page.html").read_text()

    call = str(results).rpartition("To try it: ")[2]
    again = eval(call, {"bench": bench, "model": dislikes, "frame": FRAME, "synonyms": TABLE})
    assert again[2].defense.name == "normalise"
    assert again[2].metrics["robust_accuracy"].value > (20 - negative) / 20


def test_in_python_a_threat_that_breaks_raises_with_the_table_of_the_others(monkeypatch):
    monkeypatch.setattr(Strict, "fitting", lambda *_: 1 / 0)
    with pytest.raises(bench.BenchError, match="1 of 5") as raised:
        bench.scan(dislikes, FRAME, **KEYWORDS | {"examples": 4, "max_queries": 2})
    results = raised.value.records
    ((title, why),) = results.untested.items()
    assert title.startswith("strict") and "ZeroDivisionError" in why and len(results) == 4
    assert "not tested" in results._repr_html_()


@pytest.mark.slow
def test_a_scan_that_runs_out_of_time_says_where_and_still_feeds_the_gate(cli, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def scanned(board, seconds_a_text):
        def model(texts):
            now[0] += seconds_a_text * len(texts)
            return [
                [0.9 - len(t) / 1e4, 0.1 + len(t) / 1e4] if "?" in t else [0.1, 0.9] for t in texts
            ]

        started, keywords = (
            now[0],
            KEYWORDS | {"examples": 8, "max_queries": None, "source_label": "neg"},
        )
        results = bench.scan(model, frame, board=board, max_time=100, **keywords)
        assert now[0] - started <= 110
        return results

    frame = pd.DataFrame(ASKED, columns=["text", "label"])
    hurried = scanned("hurried", 0.002)
    assert {record.examples for record in hurried} == {8}  # Without quick rounds, 6.
    rows = rows_of(str(hurried))
    assert any(record.open_examples for record in hurried)
    for record, row in zip(hurried, rows.values(), strict=True):
        effort = record.attack.settings.get("effort")
        assert row[-1] == (f"round {effort}" if effort else "whole")
        assert row[1].startswith("≤") == bool(record.open_examples)

    scanned("again", 0.002)
    assert cli("check", "--board=again", "--baseline=hurried").status == 0
    assert not any(record.open_examples for record in scanned("whole", 0))
    assert cli("check", "--board=whole", "--baseline=hurried").status == 0
    check = cli("check", "--board=hurried", "--baseline=whole")
    assert check.status == 1 and "sooner than the baseline's" in said(check)


@pytest.mark.slow
def test_a_transformer_is_advised_the_quick_hardening_under_the_user_s_own_settings(cli, tmp_path):
    save_classifier(tmp_path / "mine")
    given = {"dataset": "reviews.csv", "model": "hf:mine", "synonyms": "table.json", "examples": 2}
    records = bench.run(**given, threat="strict", attack="pwws")
    own = {"train.rows": 32, "auto.effort": 1, "padding.words": 12}
    advice = advice_for(records, Scanner(Flags(**given, set=own)))
    again = cli(*shlex.split(as_command(advice.flags))[1:], "--json")
    assert again.status == 0, again.err
    assert again.err.count("Training will take about") == 1
    record = json.loads(again.out)[0]
    assert (record["defense"]["name"], record["defense"]["settings"]["predict"]) == ("dne", "mean")
    training = record["model"]["training"]
    assert (training["rows"], training["settings"]["tokens"]) == (32, 64)
