import re
import shlex

import pytest
from scipy.stats import binomtest

import bench
from bench.contracts.toy import flips_when
from bench.reports.command import command_for
from bench.reports.leaderboard import leaderboard_tables
from bench.reports.plots.gallery import pictures
from bench.results.board import Board
from bench.results.statistics import estimate, paired_p_value
from harness import everything, reissued

TEXTS = [f"good film {row}" for row in range(40)]
TABLE = {"good": ["fine"], "film": ["movie"]}


def measured(name, weak_rows, attack="auto", **flags):
    """A model that any swap fools on these rows."""
    model = flips_when(lambda text: text not in TEXTS and int(text.split()[-1]) in weak_rows)
    return bench.evaluate(model, TEXTS, [1] * 40, attack=attack, synonyms=TABLE, name=name, **flags)


def rows_of(*records, **options):
    (table,) = leaderboard_tables(records, **options)
    return [dict(zip(table.headers, row, strict=True)) for row in table.rows]


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (6, 0), (3, 9), (40, 61)])
def test_the_statistics_equal_scipy_s(wins, losses):
    expected = binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert paired_p_value([1] * wins + [-1] * losses + [0] * 5) == pytest.approx(expected)
    ours, theirs = estimate(wins, 101), binomtest(wins, 101).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-6)


@pytest.mark.slow
def test_experiments_are_in_the_order_of_their_figures_and_have_no_ranks():
    weak = {"c": range(10), "a": (), "d": range(30), "b": range(5)}
    rows = rows_of(
        measured("e", (), "pwws"), *(measured(name, rows) for name, rows in weak.items())
    )
    assert [(row["Model"], row["auto"]) for row in rows] == [
        *(("a", "100.0"), ("b", "87.5"), ("c", "75.0"), ("d", "25.0"), ("e", "-"))
    ]
    assert "Rank" not in rows[0]


@pytest.mark.slow
def test_attack_columns_keep_one_order_whatever_the_figures():
    weak = {"auto": (), "random": range(9), "ga": range(3), "pwws": range(30)}
    (row,) = rows_of(*as_one_run(*(measured("m", rows, attack) for attack, rows in weak.items())))
    assert [header for header in row if header in weak] == ["pwws", "ga", "random", "auto"]


@pytest.mark.slow
def test_an_attack_at_its_defaults_shares_the_paper_s_column_beside_a_variant():
    own = (one.record for one in everything() if one.record.dataset.name == "agnews")
    records = [record for record in own if record.attack and record.attack.name == "ga-lm"]
    wider = records[0].model_copy(deep=True)
    wider.attack.settings["population"] = 300
    rows = rows_of(*records, reissued(wider), papers=True)
    assert [h for h in rows[0] if h.startswith("ga-lm")] == ["ga-lm", "ga-lm population=300"]
    assert all(float(row["ga-lm"]) > 0 for row in rows)


def as_one_run(*records):
    for record in records:
        record.model.loading = "same"
    return records


def test_the_worst_case_is_by_example_and_never_across_versions_of_a_model():
    pwws, ga = measured("m", range(20), "pwws"), measured("m", range(10, 30), "ga")
    assert [row["Worst"] for row in rows_of(pwws, ga)] == ["50.0", "50.0"]
    (row,) = rows_of(*as_one_run(pwws, ga))
    assert (row["pwws"], row["ga"], row["Worst"], row["Certified"]) == ("50.0", "50.0", "25.0", "-")


@pytest.mark.slow
def test_seeds_give_a_mean_and_a_spread_and_a_cell_s_newest_record_counts():
    records = [measured("m", range(40)), measured("m", range(4)), measured("m", range(8), seed=1)]
    assert len(rows_of(*records)) == 2  # Nothing says that the two functions are one.
    as_one_run(*records[1:])
    (row,) = rows_of(*records, latest=records[-1])
    assert (row["Model"], row["auto"], row["Seeds"]) == ("> m", "85.0 ± 7.1", "2")
    assert row["Certified"] == row["Worst"] == row["auto"]


@pytest.mark.slow
def test_results_that_are_not_comparable_never_share_a_table():
    variants = [
        {},
        {"max_swaps": 1},
        {"max_queries": 9},
        {"protect": ["film"]},
        {"set": {"protocol.checks": 3}},
    ]
    assert len(leaderboard_tables([measured("m", (), **flags) for flags in variants])) == 5


def test_a_user_s_text_stays_text_in_latex(cli):
    Board().save(measured(r"[a]&\input{x}%_#$~^", ()))
    out = cli("leaderboard", "--format=latex").out
    assert r"[a]\&\textbackslash{}input\{x\}\%\_\#\$\textasciitilde{}\textasciicircum{}" in out
    assert all(rule in out for rule in (r"\toprule", r"\midrule", r"\bottomrule"))


@pytest.mark.slow
def test_filters_say_when_they_hide_the_latest_run(cli):
    for name in ("old", "new"):
        record = measured(name, ())
        Board().save(record)
    result = cli("leaderboard", "--model=OLD")
    assert (record.id in result.out, record.id in result.err) == (False, True)
    assert "Did you mean 'new'" in cli("leaderboard", "--model=neww").err


@pytest.mark.slow
def test_the_published_board_needs_no_checkout_and_has_the_papers_figures_beside_it(cli):
    out = cli("leaderboard", "--board=@published", "--dataset=agnews", "--papers").out
    assert re.search(r"bow +orig +89\.4 .*17\.2 .*published", out)
    assert "read-only" in cli("run", "--board=@published").err


def test_a_record_s_command_gives_that_record(small, cli):
    (record,) = bench.run(
        **small, defense="dne", attack="pwws", max_swaps="50%", seed=3, examples=7
    )
    assert record.id in cli(*shlex.split(command_for(record))[1:]).out


def test_accuracy_against_swaps_follows_the_outcomes():
    (picture,) = pictures([measured("m", range(10))], "swaps")
    assert list(picture.figure.axes[0].lines[0].get_ydata()) == [100, 75]


def test_a_warning_on_some_of_a_row_s_attacks_names_them():
    pwws, ga = as_one_run(measured("m", (), "pwws"), measured("m", (), "ga"))
    pwws.warnings, ga.warnings = ["Of the model.", "Of the search."], ["Of the model."]
    (table,) = leaderboard_tables([pwws, ga])
    assert table.notes == ["Of the model.", "(pwws) Of the search."]


@pytest.mark.slow
def test_rows_of_one_model_and_defense_say_how_they_differ():
    short, long, other = measured("m", ()), measured("m", range(9)), measured("n", range(20))
    for record, tokens in ((short, 300), (long, 512), (other, 300)):
        record.model.settings, record.model.opened_by = {"max_tokens": tokens}, "hf"
    names = [row["Model"] for row in rows_of(*map(reissued, (short, long, other)))]
    assert names == ["m hf.max_tokens=300", "m hf.max_tokens=512", "n"]
