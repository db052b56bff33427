"""Write the files that are derived from code and records: `python scripts/generate.py`."""

import json
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from bench import Defense, registry
from bench.core.plugin import Plugin
from bench.models.bow import BagOfWords
from bench.records.board import PUBLISHED, Board
from bench.records.record import json_schema
from bench.reports.formats import as_markdown
from bench.reports.leaderboard import LEGEND, leaderboard_tables
from results.entries import read_entries
from results.page import headline_table, proof_tables, results_page

ROOT = Path(__file__).parents[1]
TABLE_MARK = "<!-- generated table -->"
BOARD_HEADING = """# Leaderboard

Rendered from the records in this folder by `python scripts/generate.py`. `bench show ID` gives a
row's settings and examples, and [Submitting a result](../docs/submitting.md) says how to add one.

"""


def with_tables(page: str, tables: list[str]) -> str:
    """Each goes between a pair of marks."""
    parts = (ROOT / page).read_text(encoding="utf-8").split(TABLE_MARK)
    parts[1::2] = [f"\n\n{table}\n\n" for table in tables]
    return TABLE_MARK.join(parts)


def described(plugin: type[Plugin]) -> dict[str, Any]:
    """With what a defense changes of the defaults, by which an entry is told from an ablation."""
    found = registry.manual(plugin)
    if issubclass(plugin, Defense):
        of_model = {f"model.{name}": value for name, value in plugin.model_defaults.items()}
        on_pairs = plugin.defaults_on_pairs(BagOfWords)
        found |= {"other_defaults": of_model, "other_defaults_on_pairs": on_pairs}
    return found


def of_the_code() -> dict[str, str]:
    points = distribution("robust-text-bench").entry_points
    plugins = {
        point.value: described(point.load())
        for point in points
        if point.group in registry.GROUPS.values()
    }
    contents = {"bench/plugins.json": plugins, "docs/record.schema.json": json_schema()}
    return {name: json.dumps(value, indent=2) + "\n" for name, value in contents.items()}


def of_the_records() -> dict[str, str]:
    texts, records = {}, Board(PUBLISHED).whole_records()
    entries = read_entries(sorted(ROOT.glob("leaderboards/*.toml")), records)
    texts["docs/results.md"] = results_page(entries)
    texts["README.md"] = with_tables("README.md", [headline_table(entries)])
    proven = read_entries(sorted(ROOT.glob("leaderboards/proofs/*.toml")), records)
    texts["docs/proofs.md"] = with_tables("docs/proofs.md", proof_tables(proven))
    board = leaderboard_tables(records, papers=True)
    texts["leaderboards/README.md"] = BOARD_HEADING + as_markdown(board, LEGEND)
    return texts


def generated() -> Iterator[tuple[Path, str]]:
    """Records are read by way of `plugins.json`, so that comes first."""
    for part in (of_the_code, of_the_records):
        yield from ((ROOT / name, text) for name, text in part().items())


if __name__ == "__main__":
    for path, text in generated():
        path.write_text(text, encoding="utf-8")
