"""What must hold of the committed board, and so of a pull request that adds a record to it."""

from itertools import product

import pytest

import generate
import pack_board
from bench.reports.entries import is_entry
from bench.reports.formats import as_markdown
from bench.reports.leaderboard import entry_tables, leaderboard_tables
from harness import OUR_BOARD, everything


@pytest.mark.slow
def test_generated_files_are_current():
    """If not, run `python scripts/generate.py`."""
    for path, text in generate.generated():
        assert path.read_text(encoding="utf-8") == text
    assert [filed.path.name for filed, _ in pack_board.misplaced(OUR_BOARD.parent)] == []


def test_the_board_stays_small():
    files = [path for path in OUR_BOARD.rglob("*") if "local" not in path.parts]
    assert 0 < sum(path.stat().st_size for path in files) < 15e6


def test_no_entry_has_collapsed_to_one_answer():
    entries = [filed.record for filed in everything() if is_entry(filed.record)]
    assert len(entries) > 50
    assert [one.id for one in entries if "the same label" in " ".join(one.warnings)] == []


def test_the_package_gives_the_same_entry_tables_as_a_checkout():
    shipped = [filed.record for filed in everything() if "experiments" not in filed.path.parts]
    assert len(shipped) < len(everything()) / 2
    records = [filed.record for filed in everything()]
    assert as_markdown(entry_tables(shipped)) == as_markdown(entry_tables(records))


def test_each_model_and_defense_has_one_row_and_no_rank_contradicts_a_figure():
    for table in entry_tables([filed.record for filed in everything()]):
        rows = table.by_header()
        assert len({(row["Model"], row["Defense"]) for row in rows}) == len(rows)
        ranked = [(row[table.ranked_by].value or 0, row["Rank"].value) for row in rows]
        ranked = [(figure, rank) for figure, rank in ranked if rank]
        assert ranked[0][1] == 1
        assert all(a <= b for (ours, a), (theirs, b) in product(ranked, ranked) if ours >= theirs)


def test_a_row_is_not_named_after_a_setting_that_it_leaves_unset():
    records = [filed.record for filed in everything()]
    snli = [one for one in records if (one.dataset.name, one.model.name) == ("snli", "bow")]
    names = {row["Model"] for table in leaderboard_tables(snli) for row in table.by_header()}
    assert any("train.rows=" in name for name in names)
    assert [name for name in names if "None" in name] == []
