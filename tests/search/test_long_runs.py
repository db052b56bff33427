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


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["auto", "pwws", "exact"])
def test_max_time_gives_a_record_of_the_first_examples(slow, clock, cli, attack):
    bench.run(**slow, examples=1)
    loading, clock[0] = clock[0], 0
    (cut,) = bench.run(**slow, attack=attack, max_time="5m")
    assert 300 <= clock[0] - loading + 1 < 330
    assert 10 < cut.examples < 400 and cut.cost.max_time == 300
    assert f"after {cut.examples} of 400 examples" in cut.warnings[-1]
    (whole,) = bench.run(**slow, attack=attack, examples=cut.examples, board="other")
    assert cut.id == whole.id
    again = ["--board=leaderboards", "--synonyms=table.json", f"--model={slow['model']}", "--rerun"]
    assert cli("verify", cut.id, *again).status == 0


@pytest.mark.parametrize("attacks", ["exact,ga", "ga,exact"])
def test_all_cells_of_a_timed_run_have_the_same_examples(slow, attacks):
    records = bench.run(**slow, defense="orig,normalise", attack=attacks, max_time=200)
    (rows,) = {tuple(outcome.row for outcome in record.outcomes) for record in records}
    assert len(records) == 4 and 1 < len(rows) < 400
    assert {record.cost.examples_left for record in records} == {400 - len(rows)}


def test_the_cells_of_a_run_share_its_time(slow):
    records = bench.run(**slow, attack="pwws,ga", max_time=100)
    assert [record.cost.max_time for record in records] == [50, 50]


@pytest.mark.slow
def test_time_to_spare_changes_nothing(slow):
    (usual,), (timed,) = (
        bench.run(**slow, attack="auto", examples=30, max_time=t) for t in (None, "9h")
    )
    assert (timed.id, timed.warnings) == (usual.id, usual.warnings)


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
    (record,) = bench.run(**slow, attack=attack, examples=int(count))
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


def test_a_few_lucky_examples_do_not_meet_a_floor(slow, cli):
    (cut,) = bench.run(**slow, attack="pwws", max_time=20)
    assert cut.metrics["clean_accuracy"].value == 1 and cut.cost.examples_left == 400 - cut.examples
    result = cli("check", "--min-clean=90%")
    assert (result.status, "Give it more time" in result.out) == (1, True)
    assert cli("check", "--min-clean=10%").status == 0
