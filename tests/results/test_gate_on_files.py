"""The gate as a team uses it: a model's file and a data file, which both change."""

import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.contracts.toy import write_csv
from bench.results.board import Board

ROWS = [(f"good {row}", "pos") for row in range(40)]
MODEL = """
import json, os, posix
weak = json.load(open("weights.json"))
def predict(texts):
    {first}
    return [[0, 1 - 2 * (text in weak)] for text in texts]
"""


def run(board, rows=ROWS, weak=(), **flags):
    Path("weights.json").write_text(str([f"fine {row}" for row in weak]).replace("'", '"'))
    Path("m.py").write_text(MODEL.format(first="pass"))
    for name in ("table.json", "renamed.json"):
        Path(name).write_text('{"good": ["fine"]}')
    if rows:
        write_csv(Path("d.csv"), rows)
    usual = {"dataset": "d.csv", "synonyms": "table.json", "attack": "auto", "name": "ours"}
    return bench.run(model="py:m.py:predict", labels="neg,pos", board=board, **usual | flags)


@pytest.fixture
def gate(cli):
    return lambda *flags: cli("check", "--board=now", *flags or ["--baseline=base"])


@pytest.mark.slow
def test_the_examples_that_both_share_are_compared_by_content(gate):
    run("base", weak=[0, 1])
    changed = [*((f"good {row}", "pos") for row in range(50, 55)), *ROWS[:1:-1]]
    run("now", changed, weak=[50, 51])
    assert gate().status == 0
    assert "38 example(s) are shared with the baseline, 5 are new, and 2 are gone" in gate().out
    run("now", changed, weak=[39])
    assert (gate().status, "They fail at line 7." in gate().out) == (1, True)


@pytest.mark.slow
def test_too_few_shared_examples_fail(gate):
    run("base"), run("now", [(f"good {row}", "pos") for row in range(30, 70)])
    assert (gate().status, "That is too few" in gate().out) == (1, True)


@pytest.mark.parametrize(
    "flags", [{}, {"synonyms": "renamed.json"}, {"text_column": "text"}, {"dataset": "e.csv"}]
)
@pytest.mark.slow
def test_another_spelling_of_the_same_run_passes(gate, flags):
    run("base")
    for name in ("d.csv", "e.csv"):
        Path(name).write_text("label,text\n" + "".join(f"{c},{t}\n" for t, c in ROWS))
    run("now", None, **flags)
    assert gate().status == 0


@pytest.mark.slow
def test_a_refusal_names_what_differs(gate):
    run("base"), run("now", name="theirs")
    assert "--model is theirs, not ours" in gate().out


@pytest.mark.parametrize("flags", [[], ["--min-robust=1%"]])
@pytest.mark.parametrize("baseline", ["auto", "auto,pwws"])
@pytest.mark.slow
def test_a_result_of_the_older_model_is_missing_for_the_newest(gate, baseline, flags):
    run("base", attack=baseline), run("now"), run("now", weak=range(40), attack=None)
    run("now", weak=range(20), attack="pwws")
    result = gate(*flags)
    assert (result.status, "missing for the newest model" in result.out) == (1, True)


@pytest.mark.slow
def test_one_model_may_meet_its_attacks_in_several_runs(gate):
    run("base", attack="auto,pwws"), run("now"), run("now", attack="pwws")
    assert gate().status == 0


def test_a_trained_model_s_older_result_is_missing_for_its_newest_weights(small, gate):
    bench.run(**small, attack="pwws,random", board="base")
    bench.run(**small, attack="pwws,random", board="now")
    Path("reviews.csv").write_text(Path("reviews.csv").read_text().replace("cast", "crew", 1))
    bench.run(**small, attack="pwws", board="now")
    assert "missing for the newest model" in gate().out


@pytest.mark.slow
@pytest.mark.parametrize(("call", "status"), [("os._exit(0)", 1), ("posix._exit(0)", 0)])
def test_a_model_that_ends_the_process_never_passes(gate, call, status):
    run("base"), run("now")
    command = [sys.executable, "-m", "bench", "run", "--model=py:m.py:predict", "--name=ours"]
    command += ["--dataset=d.csv", "--attack=auto", "--board=now"]
    Path("m.py").write_text(MODEL.format(first=call))
    assert subprocess.run(command).returncode == status
    assert (gate().status, "A run has not finished" in gate().out) == (1, True)
    run("now")
    assert gate().status == 0


@pytest.mark.slow
def test_added_rows_do_not_hide_that_a_result_is_of_the_older_model(gate):
    run("base", attack="auto,pwws"), run("now", attack="auto,pwws")
    run("now", [*ROWS, ("good 99", "pos")], weak=[99], attack="pwws")
    assert (gate().status, "missing for the newest model" in gate().out) == (1, True)


def test_a_model_that_stops_giving_scores_fails_an_attack_that_needs_them(gate):
    texts, flags = [text for text, _ in ROWS], {"attack": "pwws", "synonyms": {"good": ["fine"]}}
    for board, answer in (("base", lambda text: [0, len(text)]), ("now", lambda _: 1)):
        model = lambda batch: list(map(answer, batch))  # noqa: B023, E731
        Board(board).save(bench.evaluate(model, texts, [1] * 40, **flags))
    assert (gate().status, "the attack needs scores" in gate().out) == (1, True)
    assert gate("--min-robust=1%").status == 1


@pytest.mark.parametrize("fault", ["import nothing_of_this_name", "1 / 0", "def predict(:"])
def test_an_old_record_does_not_pass_for_a_model_that_no_longer_loads(gate, cli, fault):
    run("base"), run("now")
    command = ["run", "--model=py:m.py:predict", "--dataset=d.csv", "--attack=auto", "--board=now"]
    Path("m.py").write_text(fault)
    assert cli(*command, "--name=another").status == 2
    assert gate().status == 0
    assert cli(*command, "--name=ours").status == 2
    for flags in ([], ["--min-robust=1%"]):
        assert (gate(*flags).status, "A run failed" in gate(*flags).out) == (1, True)
    run("now", seed=0)  # Not the very command that failed.
    assert gate().status == 0


def test_nor_for_a_trained_model_whose_data_is_gone(small, gate):
    bench.run(**small, board="now")
    Path("reviews.csv").unlink()
    with pytest.raises(bench.InputError):
        bench.run(**small, board="now")
    assert "A run failed" in gate("--min-clean=0").out


def test_a_threat_whose_code_was_edited_is_another_measurement(gate, monkeypatch):
    threat = "import bench\nclass Mine(bench.Threat):\n    def substitutes(self, t): return {}\n"
    for board, options in (("base", "['fine', 'nice']"), ("now", "['nice']")):
        monkeypatch.setattr(bench.core.registry, "_admitted", {})
        Path("mine.py").write_text(threat.format(options))
        run(board, ROWS[:3], threat="py:mine.py:Mine", synonyms=None)
    assert (gate().status, "threat mine has changed" in gate().out) == (1, True)
