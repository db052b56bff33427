"""Boards of several seeds, label orders and folders, and records that are hostile."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import bench
from bench.contracts.toy import flips_when, write_csv
from bench.reports.standings import Figure, beating, standings
from bench.results.board import Board
from bench.results.statistics import is_beyond_seeds, paired_p_value
from harness import OUR_BOARD, reissued

TEXTS = [f"good {row}" for row in range(40)]
#: The pages that name no experiment.
UNNAMED = ("entries", "filters", "pictures")


def measured(weak, attack="auto", name="m", **flags):
    """As if they were of one set of weights."""
    model = flips_when(lambda text: text not in TEXTS and int(text.split()[1]) in weak)
    flags |= {"attack": attack, "synonyms": {"good": ["fine"]}, "name": name}
    record = bench.evaluate(model, TEXTS, [1] * 40, **flags)
    record.model.weights = "0"
    return reissued(record)


def test_another_order_of_labels_is_another_row():
    records = [measured((), classes=order) for order in ([0, 1], [1, 0])]
    figures = [(row.standard, row.worst_case, row.certified) for row in standings(records)]
    assert sorted([one.estimate.value for one in row] for row in figures) == [[0] * 3, [1] * 3]


@pytest.mark.parametrize(("weak", "worst"), [((range(20), ()), 0.5), (((), range(20)), 0.75)])
@pytest.mark.slow
def test_the_worst_case_over_seeds_is_never_above_a_member(weak, worst):
    records = [measured(weak[0]), measured(weak[0], "pwws"), measured(weak[1], "pwws", seed=1)]
    (row,) = standings(records)
    assert row.worst_case.estimate.value == worst
    assert row.certified.estimate.value <= worst <= row.standard.estimate.value


def test_both_tests_of_a_comparison_equal_their_plain_forms():
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 9, 200):
        ours, theirs = rng.normal(1, 1, size), rng.normal(0, 1, 3)
        test = ttest_ind(ours, theirs)
        assert is_beyond_seeds([*ours], [*theirs]) == (test.pvalue < 0.05 < test.statistic)
    marks = (rng.random((40, 60)) < rng.random((40, 1))).astype(int)
    found = list(beating([Figure(pd.Series(row, dtype=float)) for row in marks]))
    for index, own in enumerate(marks):
        better = [one for one, other in found if other == index]
        ahead = [
            sum(row - own) > 0 and paired_p_value((row - own).tolist()) < 0.05 for row in marks
        ]
        assert better == np.flatnonzero(ahead).tolist()


def test_commands_that_read_take_several_boards(cli):
    records = [measured((), name=name) for name in "ab"]
    for record in records:
        Board(record.model.name).save(record)
    boards = ["--board=a", "--board=b"]
    assert len(json.loads(cli("leaderboard", *boards, "--json").out)) == 2
    assert len(json.loads(cli("check", *boards, "--min-clean=1%", "--json").out)) == 2
    assert len(json.loads(cli("verify", *boards, "--json").out)) == 2
    assert len(bench.leaderboard(["a", "b", "a"])) == 2


@pytest.mark.parametrize(
    "command",
    ["run --board a --board b", "run --attack=ga --attack pwws", "check --baseline a --baseline b"],
)
def test_any_other_repeated_flag_is_an_error(cli, command):
    result = cli(*command.split())
    assert (result.status, "is given 2 times" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("created", "rows"),
    [("0001-01-01T00:00:00", 1), ("9999-12-31T23:59:59-12:00", 1), ("2026-01-01T00:00:00", 2)],
)
@pytest.mark.slow
def test_one_bad_date_never_stops_a_board(cli, created, rows):
    _, path = (Board("b").save(measured((), name=name)) for name in "ab")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"created": created}))
    assert len(json.loads(cli("leaderboard", "--board=b", "--json").out)) == rows
    assert cli("check", "--board=b", "--min-clean=1%").status == 2 - rows


@pytest.mark.slow
def test_hostile_characters_are_visible_in_every_format(cli, tmp_path):
    hostile = "\x1b[2J\u202e\u2066\x9b\u2028"
    write_csv(tmp_path / "d.csv", [(f"good {hostile} film", f"p{hostile}s"), ("bad", "neg")])
    Path("m.py").write_text("f = lambda texts: [[0, 2 * ('good' in t) - 1] for t in texts]")
    flags = {"synonyms": {"good": ["fine"]}, "attack": "auto", "name": f"m{hostile}"}
    (record,) = bench.run(dataset="d.csv", model="py:m.py:f", **flags)
    shown = [
        cli("show", record.id, *form)
        for form in ([], ["--json"], ["--format=csv"], ["--format=jsonl"])
    ]
    shown += [
        cli("leaderboard", f"--format={form}") for form in ("table", "markdown", "latex", "csv")
    ]
    cli("leaderboard", "--html=site")
    cli("report", record.id, "--output=site/report.html")
    shown.append(cli("leaderboard", "--view=summary"))
    pages = [p.read_text() for p in Path("site").rglob("*.html") if p.stem not in UNNAMED]
    assert len(pages) == 8
    for text in [*(result.out for result in shown), *pages]:
        assert "u202e" in text
        assert not set("\x1b\u202e\u2066\x9b\u2028") & set(text)


@pytest.mark.slow
def test_the_site_needs_only_the_records(cli, mock_hub):
    filters = ["--dataset=agnews", "--model=lstm", "--defense=orig", "--attack=ga"]
    assert cli("leaderboard", f"--board={OUR_BOARD}", *filters, "--html=site").status == 0
    assert not mock_hub.requests
    assert any("<ins>" in page.read_text() for page in Path("site/records").iterdir())
