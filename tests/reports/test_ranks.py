"""Ranks, the choice of rows, and what a table gives to a paper or a spreadsheet."""

import csv
import io
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

import bench
from bench.reports import rows
from bench.reports.entries import MAY_HAVE_SEEN
from bench.reports.filters import filter_tables
from bench.reports.formats import as_csv, as_latex, table_as_csv
from bench.reports.leaderboard import entry_tables, leaderboard_tables, overview_tables
from bench.reports.results import facts_of, print_run
from bench.reports.site.sheets import Sheet
from bench.reports.standings import ranks
from bench.reports.table import Table
from bench.results.board import Board
from bench.results.statistics import estimate
from harness import reissued


@cache
def published():
    return {record.id: record for record in Board("@published").records()}


def entry(defense, held, seed=0, validation=0.5, trained_on=6777):
    """`bow` on `mr`, of whose right answers `held` stand. The seed decides which."""
    record = published()["9ec5bbe87cd4"].model_copy(deep=True)
    each, training = record.each.copy(), record.model.training
    each["stands"] = each["proven"] = False
    right = np.random.default_rng(seed).permutation(np.flatnonzero(each["right"]))
    each["stands"][right[:held]] = True
    record._each, record.seed, record.attack_seed = each, seed, seed
    record.defense.name, record.defense.settings = defense, {}
    record.model.weights = f"{defense} {seed} {validation}".encode().hex()
    training.validation_scores, training.rows = [validation], trained_on
    training.settings["epochs"] = round(10 * validation)
    return reissued(record)


def ranks_of(models):
    """`models` has how many examples each seed of each holds."""
    records = [
        entry(f"d{n}", held, seed) for n, own in enumerate(models) for seed, held in enumerate(own)
    ]
    (table,) = entry_tables(records)
    return {row["Defense"]: (row["Robust"].value, int(row["Rank"])) for row in table.by_header()}


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.integers(1, 30_000))
def test_a_higher_figure_never_has_a_worse_rank(figures, examples):
    ranked = list(zip(figures, ranks(figures, examples), strict=True))
    assert max(ranked)[1] == 1
    assert all(a <= b for (ours, a), (theirs, b) in product(ranked, ranked) if ours >= theirs)


@settings(max_examples=12)
@given(st.lists(st.lists(st.integers(50, 60), min_size=1, max_size=3), min_size=2, max_size=4))
def test_in_a_table_ranks_follow_the_figures_and_fewer_seeds_never_help(tens):
    # A mean of up to three of these is whole, so one seed can have the same figure as all.
    models = [[12 * n for n in own] for own in tens]
    found = ranks_of(models)
    assert [rank for _, rank in found.values()] == sorted(rank for _, rank in found.values())
    assert [*found.values()] == sorted(found.values(), key=lambda pair: -pair[0])
    assert ranks_of([[sum(models[0]) // len(models[0])], *models[1:]]) == found


def test_rows_within_an_interval_share_a_rank():
    # On 1,000 examples, the interval of 60.0 reaches 63.0.
    assert ranks([0.631, 0.63, 0.6, 0.5], 1000) == [1, 1, 2, 4]


def test_validation_chooses_the_one_row_of_a_model_and_defense_and_no_test_figure():
    lucky, chosen = entry("d", 700, validation=0.6), entry("d", 500, validation=0.7)
    for records in ([lucky, chosen], [chosen, lucky]):
        (table,) = entry_tables(records)
        assert [(row["Id"], row["Robust"]) for row in table.by_header()] == [(chosen.id, "50.0")]


def test_a_row_knows_all_its_seeds_and_says_if_it_had_fewer_training_rows():
    seeds = [entry("whole", 600 + 10 * seed, seed) for seed in range(3)]
    (table,) = entry_tables([*seeds, entry("part", 300, trained_on=2000)])
    assert [row["Train"] for row in table.by_header()] == ["6,777 x 5", "2,000 of 6,777 x 5"]
    assert [record.id for record in table.row_records[0]] == [record.id for record in seeds]
    first, second = csv.DictReader(io.StringIO(table_as_csv(table)))
    assert (first["Robust"], first["Robust sd"], second["Robust sd"]) == ("61.0", "1.0", "")


def test_under_any_a_proof_outranks_a_figure_that_an_attack_left():
    proven, attacked = entry("proven", 300), entry("attacked", 700)
    proven.each["proven"] = proven.each["stands"]
    proven.median_edits_proven = 0
    proven.metrics["certified_within_3"] = estimate(300, 1000)
    del attacked.metrics["certified_accuracy"]
    for record in (proven, attacked):
        record.threat.name, record.threat.max_swaps, record.threat.edits_first = "any", 3, True
    (table,) = entry_tables([reissued(attacked), reissued(proven)])
    shown = [(row["Rank"], row["Robust"], row[table.ranked_by]) for row in table.by_header()]
    assert shown == [("1", "30.0", "30.0"), ("2", "70.0", "-")]
    assert table.ranked_by == "Certified at 3" and not {"Few edits", "Certified"} & {*table.headers}
    sheet = Sheet(table, "entries")
    assert [said.partition(":")[0] for said in sheet.dashes(sheet.rows)] == [
        "Under Certified, Median"
    ]


def every_table(records):
    views = (entry_tables, overview_tables, leaderboard_tables, filter_tables, rows.tables)
    return [table for view in views for table in view(records)]


@pytest.mark.slow
def test_a_download_has_every_figure_and_caveat_and_no_id():
    wanted = [r for r in published().values() if r.dataset.name in ("imdb", "sms")]
    for table in every_table(wanted):
        latex, flat = as_latex([table]), table_as_csv(table)
        assert f"\\label{{tab:{table.label}}}" in latex
        for text in (latex, flat):
            assert "bench:ID" not in text and not any(record.id in text for record in wanted)
        for row, line in zip(table.by_header(), csv.DictReader(io.StringIO(flat)), strict=True):
            for header in (h for h in row if getattr(row[h], "interval", None)):
                assert float(line[header]) == pytest.approx(100 * row[header].value, abs=0.0501)
            assert ("also training" in line.get("Notes", "")) == (
                table.records[0].dataset.name == "imdb"
            )


def test_a_paper_s_row_stays_marked_without_its_id():
    (table,) = leaderboard_tables([published()["86a8cb9d3976"]], papers=True)
    assert "bow (published)" in as_latex([table]) and "bow (published)" in table_as_csv(table)


def test_a_model_that_may_have_seen_the_test_texts_says_so_in_every_table_and_download():
    seen, own = published()["eba03f821903"], published()["9ec5bbe87cd4"]
    for record in (seen, own):
        texts = [as_csv([record])]
        for table in every_table([record]):
            texts += [" ".join(table.notes), as_latex([table]), table_as_csv(table)]
        assert {MAY_HAVE_SEEN in text for text in texts} == {record is seen}


def test_titles_that_differ_have_labels_that_differ_and_a_header_is_no_formula():
    titles = ["a.csv (test), typos", "A.csv (test), typos", "长", "短", "x" * 80, "x" * 81]
    assert len({Table(title, [], []).label for title in titles}) == len(titles)
    assert table_as_csv(Table("", ["=A1"], [["@x"]])) == "'=A1\n'@x\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attack", "effort", "is_known"),
    [("auto", 1, False), ("auto", None, True), ("random", None, False), ("fewest", None, True)],
)
def test_no_table_gives_an_accuracy_within_edits_that_were_not_searched(attack, effort, is_known):
    texts = [f"quite good film number {word}" for word in ["one", "two", "three"] * 4]

    def score(text):  # It takes three typos.
        typos = sum(word not in " ".join(texts).split() for word in text.split())
        return max(0.1, 0.75 - typos / 10 + len(text) / 9999)

    def model(batch):
        return [[1 - score(text), score(text)] for text in batch]

    chosen = {"py.costly": True} | ({"auto.effort": effort} if effort else {})
    record = bench.evaluate(model, texts, [1] * 12, threat="typos", attack=attack, set=chosen)
    assert record.metrics["robust_accuracy"].value == 0
    cells = [table.by_header()[0]["1 edit"] for table in every_table([record])]
    assert [cell.partition(" ")[0] for cell in cells] == ["100.0" if is_known else "?"] * 3
    print_run(console := Console(record=True, width=200), [record])
    assert (" ? " in console.export_text().partition("1 edit, 2 edits")[0]) != is_known
    (flat,) = csv.DictReader(io.StringIO(as_csv([record])))
    assert flat["robust_within_1"] == flat["robust_within_1_high"] == ("1.0" if is_known else "")
    assert ("unknown" in dict(facts_of(record))["Robust within 1 swap(s)"]) != is_known
