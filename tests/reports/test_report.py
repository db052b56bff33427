"""`bench report`, on models whose weaknesses are known."""

import html
import re
import shlex
from pathlib import Path

import pytest

import bench
from bench.contracts.toy import write_csv

# Of 20 praises, 4 fall to one swap and 6 to two. Of 20 complaints, 5 are wrong from the start.
MODELS = """
def weak(texts):
    def says(text):
        row, swaps = int(text.split()[-1]), ("fine" in text) + ("movie" in text)
        return row >= 35 or (row < 20 and swaps < (1 if row < 4 else 2 if row < 10 else 3))
    return [[1 - says(text), int(says(text))] for text in texts]

def sound(texts):
    return [[int(int(t.split()[-1]) >= 20), int(int(t.split()[-1]) < 20)] for t in texts]

def constant(texts):
    return [[0, 1] for _ in texts]

def fragile(texts):
    return sound([None if text.startswith("fine movie") else text for text in texts])

def brittle(texts):
    return sound([None if text == "fine movie 0" else text for text in texts])

def retrained(texts):
    wrong = open("weights.txt").read()
    return [[1, 0] if text == wrong else row for text, row in zip(texts, weak(texts))]

def near(texts):
    return [[1, 0] if text == "fine film 0" else row for text, row in zip(texts, sound(texts))]
"""
OPENING = r"<section id=.opening.*?</section>"


@pytest.fixture
def measure(tmp_path, cli):
    rows = [(f"good film {row}", "pos" if row < 20 else "neg") for row in range(40)]
    write_csv(tmp_path / "d.csv", rows)
    (tmp_path / "m.py").write_text(MODELS)

    def run(model, attack="auto", **flags):
        table = {"good": ["fine"], "film": ["movie"]}
        flags |= {"attack": attack, "synonyms": table, "name": model}
        return bench.run(dataset="d.csv", model=f"py:m.py:{model}", **flags)[0].id

    return run


def text_of(part=r"<main.*"):
    found = re.search(part, Path("report.html").read_text("utf-8"), re.S)[0]
    found = re.sub(r"<small>.*?</small>", "", found)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", found)).split())


def test_its_figures_are_those_of_a_worked_example(measure, cli):
    measure("weak")
    assert cli("report").out.strip() == "report.html"
    assert "weak can be fooled: synonym swaps changed 10 of its 35 right answers." in text_of()
    assert "right on 87.5% of 40 ordinary texts, and on 62.5% under attack" in text_of()
    assert "A single edit was enough for 4." in text_of()
    assert text_of(r"<table class=.figures classes.*?</table>").endswith(
        "neg 20 75.0 75.0 75.0 pos 20 100.0 50.0 50.0"
    )
    assert "Up to 1 77.5 Up to 2 62.5" in text_of(r"<table class=.edits.*?</table>")
    swaps = re.findall(r"-> \w+ (\d+) (\d+)", text_of(r"<table class=.swaps.*?</table>"))
    assert [sum(map(int, column)) for column in zip(*swaps, strict=True)] == [4, 4 + 2 * 6]
    assert text_of().count("Not tested") == text_of().count("look-alike letters") == 1
    assert (
        "Not tested: added text, disguised spellings, typos, look-alike letters, rew" in text_of()
    )


@pytest.mark.slow
def test_it_cannot_hide_a_stronger_attack_on_the_same_model(measure, cli):
    mild = measure("weak", "pwws")
    cli("report", mild)
    assert "not every text met the strongest attack" in text_of(OPENING)
    assert "auto, has not run on 40 of 40 texts" in text_of()
    assert "changed 10 of" not in text_of()
    measure("weak", max_swaps=2)
    cli("report", mild)
    assert "synonym swaps (at most 2 edits a text) changed 10 of" in text_of()
    assert "(at most 2 edits a text): An attacker need not keep to the limits" in text_of()


@pytest.mark.slow
def test_a_smaller_run_lends_its_proofs_and_covers_only_its_own_examples(small, cli):
    flags = small | {"model": "linear", "defense": "minimax"}
    (few,) = bench.run(**flags | {"attack": "auto", "examples": 4})
    (more,) = bench.run(**flags | {"attack": "pwws", "examples": 10})
    cli("report", more.id)
    proven = sum(bool(outcome.proof) for outcome in few.outcomes)
    assert f"{10 * proven}.0% of the texts are proven" in text_of()
    assert "auto, has not run on 6 of 10 texts" in text_of()


def test_attacks_from_several_runs_of_one_function_count_together(measure, cli):
    measure("weak")
    cli("report", measure("weak", "pwws"))
    assert "on 62.5% under attack" in text_of()
    assert "62.5% of the texts are proven" in text_of()
    assert "come from several runs" in text_of()


@pytest.mark.parametrize("row", [10, 19])
def test_a_function_whose_weights_changed_is_another_model(measure, cli, row):
    Path("weights.txt").write_text("")
    old = measure("retrained", max_swaps=1)
    Path("weights.txt").write_text(f"good film {row}")
    new = measure("retrained")
    assert f"Leaving out record {old}" in cli("report").err
    assert "right on 85.0%" in text_of() and "87.5" not in text_of(OPENING)
    cli("report", new, old)
    assert re.findall(r"\((\w+)\), under [^R]* Record (\w+)", text_of("To repeat it.*")) == [
        ("older", old),
        ("newer", new),
    ]


def test_the_commands_that_a_run_suggests_work_on_its_board(small_flags, cli):
    out = cli("run", *small_flags, "--attack=pwws", "--examples=4", "--board=my results").out
    commands = re.findall(r": bench (.*)", out)
    assert [cli(*shlex.split(command)).status for command in commands] == [0, 0]


def test_a_model_with_one_answer_is_not_told_as_robust(measure, cli):
    measure("constant")
    cli("report")
    assert "no verdict, because constant gives every example the same label." in text_of()
    assert "withstood" not in text_of()


def test_an_error_is_not_told_as_a_changed_answer(measure, cli):
    measure("fragile", source_label="pos")
    cli("report")
    assert "no verdict, because fragile ended in an error on 20 of 20 examples." in text_of()
    assert "No text labelled neg was attacked" in text_of()
    assert "On 20 the attack ended in an error" in text_of()
    measure("brittle")
    cli("report")
    assert "The test of brittle is unfinished" in text_of(OPENING)
    assert "some attacks ended in an error" in text_of(OPENING)


@pytest.mark.slow
def test_two_models_differ_only_beyond_chance_and_under_one_attack(measure, cli):
    weak, sound, near = map(measure, ("weak", "sound", "near"))
    cli("report", weak, sound)
    assert (
        "sound is safer than weak under synonym swaps. It stays right on 100.0% of 40 texts under "
        "attack, against 62.5%: 37.5 points more, which is beyond chance."
    ) in text_of(OPENING)
    cli("report", f"{sound},{near}")
    assert "Neither model is clearly safer." in text_of(OPENING)
    assert "against 97.5% for near: 2.5 points more, which could be chance." in text_of(OPENING)
    cli("report", measure("weak", "pwws", max_swaps=1), measure("sound", "random", max_swaps=1))
    assert "1 edit a text), because they have met no attack in common" in text_of(OPENING)


@pytest.mark.slow
def test_it_replaces_no_file_but_a_report(measure, cli):
    assert "no records" in cli("report").err
    measure("sound", attack=None)
    Path("mine.html").write_text("mine")
    data = Path("d.csv").read_text()
    assert [cli("report", f"--output={name}").status for name in ("mine.html", "d.csv")] == [2, 2]
    assert (Path("mine.html").read_text(), Path("d.csv").read_text()) == ("mine", data)
    assert [cli("report").status for _ in "ab"] == [0, 0]
    assert "has not been attacked" in text_of()
