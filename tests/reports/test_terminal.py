import io

import pytest
from rich.console import Console

from bench.reports import rows
from bench.reports.leaderboard import leaderboard_tables
from bench.reports.terminal import fitted, print_tables
from harness import everything


@pytest.fixture(scope="module")
def both_kinds():
    """The tables that have an exact proof in one row, and a certificate by vote in another."""
    records = [filed.record for filed in everything() if filed.record.threat.name == "any"]
    every = [*rows.tables(records), *leaderboard_tables(records)]
    found = [table for table in every if {"Certified at 3", "By vote at 3"} <= {*table.headers}]
    assert len(found) >= 2
    return found


@pytest.mark.parametrize("width", [60, 80, 100, 200])
def test_a_wide_table_keeps_each_figure_whole_and_on_a_named_row(both_kinds, width):
    for table in both_kinds:
        print_tables(console := Console(file=io.StringIO(), width=width), [table])
        lines = console.file.getvalue().partition("Note:")[0].splitlines()
        assert max(map(len, lines)) <= width
        for row in table.by_header():
            named = " ".join(line for line in lines if line.startswith(row["Model"])).split()
            figures = [cell for cell in row.values() if getattr(cell, "value", None) is not None]
            assert len(figures) > 8
            assert {cell.split()[0] for cell in figures} <= {*named}


def test_no_column_repeats_the_one_for_the_limit_on_edits(both_kinds):
    for table in both_kinds:
        assert "2 edits" in table.headers
        assert not {"3 edits", "Certified", "By vote"} & {*table.headers}


def test_the_table_of_a_usual_run_is_one_part_on_eighty_columns():
    headers = ["Model", "Defense", "Attack", "Clean", "Robust", "Certified", "N", "Seed", "Id"]
    row = ["linear", "minimax", "auto", *["74.5 (68.0-80.0)"] * 3, "200", "0", "05b35e"]
    (part,) = fitted(headers, [row], 80)
    (console := Console(file=io.StringIO(), width=80)).print(part)
    assert sorted(console.file.getvalue().split("─")[-1].split()) == sorted(" ".join(row).split())
