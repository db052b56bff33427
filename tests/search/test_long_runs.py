"""--max-time, the figure so far and Ctrl-C, on a clock that only the model moves."""

import random
import re
from pathlib import Path

import pytest

import bench
from bench.contracts import toy
from bench.spec.flags import parse_time

MODEL = """
import time
from servers import chance
def predict(texts):
    time.pass_by(len(texts))
    return [chance(text) for text in texts]
"""


@pytest.fixture
def clock(monkeypatch):
    """A second for each text. Past its second item, Ctrl-C is pressed."""
    now = [0.0, float("inf")]

    def pass_by(seconds):
        now[0] += seconds
        if now[0] > now[1]:
            raise KeyboardInterrupt

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr("time.pass_by", pass_by, raising=False)
    return now


@pytest.fixture
def slow(small, clock):
    Path("model.py").write_text(MODEL)
    rng = random.Random(0)
    rows = [(f"{text} {rng.random()}", label) for text, label in toy.reviews(400)]
    toy.write_csv(Path("reviews.csv"), rows)
    return small | {"model": "py:model.py:predict", "set": {}}


@pytest.fixture
def loading(slow, clock):
    """The seconds of the trials that open the model."""
    bench.run(**slow, examples=1, board="loading")
    seconds, clock[0] = clock[0] - 1, 0
    return seconds


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["auto", "pwws", "exact"])
def test_max_time_gives_a_record_of_the_first_examples(slow, clock, loading, cli, attack):
    (cut,) = bench.run(**slow, attack=attack, max_time="10m")
    assert 540 < clock[0] < 660 and loading > 60
    assert 10 < cut.examples < 400 and cut.cost.max_time == 600
    assert f"after {cut.examples} of 400 examples" in cut.warnings[-1]
    flags = slow | {"set": {"auto.effort": 1} if attack == "auto" else {}}
    (whole,) = bench.run(**flags, attack=attack, examples=cut.examples, board="other")
    assert cut.id == whole.id
    again = ["--board=leaderboards", "--synonyms=table.json", f"--model={slow['model']}", "--rerun"]
    assert cli("verify", cut.id, *again).status == 0


@pytest.mark.parametrize("attacks", ["exact,ga", "ga,exact"])
@pytest.mark.slow
def test_all_cells_of_a_timed_run_have_the_same_examples(slow, loading, attacks):
    seconds = 2 * loading + 200
    records = bench.run(**slow, defense="orig,normalise", attack=attacks, max_time=seconds)
    (rows,) = {tuple(outcome.row for outcome in record.outcomes) for record in records}
    assert len(records) == 4 and 1 < len(rows) < 400
    assert {record.cost.examples_left for record in records} == {400 - len(rows)}


@pytest.mark.slow
def test_the_cells_of_a_run_share_its_time(slow):
    records = bench.run(**slow, attack="pwws,ga", max_time=1000)
    assert [record.cost.max_time for record in records] == [500, 500]


@pytest.mark.slow
def test_time_to_spare_changes_nothing(slow):
    (usual,), (timed,) = (
        bench.run(**slow, attack="auto", examples=30, max_time=t) for t in (None, "9h")
    )
    assert (timed.id, timed.warnings) == (usual.id, usual.warnings)


@pytest.fixture
def costly(slow):
    return slow | {"set": {"py.costly": True}, "attack": "auto", "examples": 60}


def at_effort(flags, effort):
    return flags | {"set": flags["set"] | {"auto.effort": effort}}


@pytest.mark.slow
def test_max_time_keeps_the_last_round_that_all_examples_are_through(costly, clock, loading, cli):
    needs = []
    for effort in (1, 2, 3, 4):
        clock[0] = 0
        Path("model.py").write_text(f"{MODEL}# Nothing is cached of this one: {effort}")
        bench.run(**at_effort(costly, effort), board="trials")
        needs.append(clock[0])
    Path("model.py").write_text(MODEL)
    clock[0], seconds = 0, (needs[2] + needs[3]) / 2 / 0.98
    (cut,) = bench.run(**costly, max_time=seconds)
    assert 0.9 * seconds < clock[0] < 1.1 * seconds
    assert (cut.examples, cut.attack.settings["effort"]) == (60, 3)
    (asked,) = bench.run(**at_effort(costly, 3), board="other")
    assert (cut.id, cut.outcomes) == (asked.id, asked.outcomes)
    again = ["--synonyms=table.json", f"--model={costly['model']}", "--rerun"]
    assert cli("verify", cut.id, "--board=leaderboards", *again).status == 0


@pytest.mark.slow
def test_the_gate_refuses_fewer_rounds_than_the_baselines(costly, loading, cli):
    """Also where all that can be seen of the function is as it was: its weights are not."""
    (less,) = bench.run(**costly, max_time=loading + 206, board="less")
    assert (less.examples, less.attack.settings["effort"]) == (60, 1)
    bench.run(**costly, board="all")
    weaker = cli("check", "--board=less", "--baseline=all")
    assert weaker.status == 1 and "sooner than the baseline's" in weaker.out


def test_too_little_time_for_one_example_gives_no_record(slow):
    with pytest.raises(bench.BenchError, match="No example was finished"):
        bench.run(**slow, attack="auto", max_time=0.5)
    assert not list(Path().rglob("*.gz"))


@pytest.mark.parametrize("attack", ["auto", "pwws"])
@pytest.mark.slow
def test_ctrl_c_prints_the_figure_of_the_first_examples(slow, clock, cli, attack):
    flags = [f"--{name}={value}" for name, value in slow.items() if name != "set"]
    clock[1] = 2500
    result = cli("run", *flags, f"--attack={attack}")
    assert result.status == 130
    assert re.search(r"about .* left; robust accuracy so far", result.err)
    figure, count = re.search(r"Interrupted.* so far (\S+) .* first (\d+)", result.err).groups()
    clock[1] = float("inf")
    flags = slow | {"set": {"auto.effort": 1} if attack == "auto" else {}}
    (record,) = bench.run(**flags, attack=attack, examples=int(count))
    assert f"{100 * record.metrics['robust_accuracy'].value:.1f}" == figure


def test_times_are_read_as_people_type_them():
    typed = ["90", 90, "90s", "1.5m", "1m30s", "1 MIN 30 sec", "0.025h", "90 seconds"]
    assert set(map(parse_time, typed)) == {90}
    for wrong in ("0", "-5s", "ten", "5ms", "", "1:30", "inf", "1m30"):
        with pytest.raises(bench.InputError, match="90s or 10m"):
            parse_time(wrong)


@pytest.mark.parametrize("flags", [{}, {"attack": "pwws", "workers": 2}])
def test_max_time_is_refused_where_it_would_not_bind(small, flags):
    with pytest.raises(bench.InputError, match="--max-time"):
        bench.run(**small, max_time="1m", **flags)


def test_a_few_lucky_examples_do_not_meet_a_floor(slow, loading, cli):
    (cut,) = bench.run(**slow, attack="pwws", max_time=loading + 25)
    assert cut.metrics["clean_accuracy"].value == 1 and cut.cost.examples_left == 400 - cut.examples
    result = cli("check", "--min-clean=90%")
    assert (result.status, "Give it more time" in result.out) == (1, True)
    assert cli("check", "--min-clean=10%").status == 0
