"""Write the files that are derived from code and records: `python scripts/generate.py`.

It also packs new records, and moves each to its folder.
"""

import json
import sys
import tomllib
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from bench.core import registry
from bench.core.plugin import Plugin
from bench.core.versions import declared
from bench.reports.leaderboard import entry_tables
from bench.results.board import READ_FOLDER, WRITE_FOLDER, Board
from bench.results.record import json_schema
from bench.spec.defaults import rules_of
from pack_board import pack
from results.board import headline
from results.page import markdown, pages

ROOT = Path(__file__).parents[1]
TABLE_MARK = "<!-- generated table -->"


def with_tables(page: str, tables: list[str]) -> str:
    """Each goes between a pair of marks."""
    parts = (ROOT / page).read_text(encoding="utf-8").split(TABLE_MARK)
    parts[1::2] = [f"\n\n{table}\n\n" for table in tables]
    return TABLE_MARK.join(parts)


def described(plugin: type[Plugin]) -> dict[str, Any]:
    """With its rules for defaults, by which an entry is told from an ablation."""
    models = {name: registry.load("model", name, Plugin) for name in registry.built_in("model")}
    found = registry.manual(plugin) | {"rules": rules_of(plugin, models)}
    if (version := declared(plugin) or 1) > 1:  # By this, a board marks rows of earlier ones.
        found["version"] = version
    return found


def of_the_code() -> dict[str, str]:
    points = distribution("robust-text-bench").entry_points
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]
    if missing := {one for own in listed.values() for one in own.values()} - {
        point.value for point in points
    }:
        sys.exit(f"The installed bench lacks {min(missing)}. Run `make install` first.")
    plugins = {
        point.value: described(point.load())
        for point in points
        if point.group in registry.GROUPS.values()
    }
    contents = {"bench/plugins.json": plugins, "docs/record.schema.json": json_schema()}
    return {name: json.dumps(value, indent=2) + "\n" for name, value in contents.items()}


def of_the_records() -> dict[str, str]:
    filed, faults = Board(ROOT / READ_FOLDER).scan(without=ROOT / WRITE_FOLDER)
    if faults:
        sys.exit("\n".join(f"{path} is no record: {fault}." for path, fault in faults.items()))
    # Only the table on the published protocol reads outcomes.
    records = [f.whole() if "published" in f.record.protocol.values() else f.record for f in filed]
    ranked = entry_tables(records)
    each = pages(ROOT / READ_FOLDER, records, ranked)
    texts = {str(READ_FOLDER / name): text for name, text in each.items()}
    return texts | {"README.md": with_tables("README.md", [markdown(headline(ranked))])}


def generated() -> Iterator[tuple[Path, str]]:
    """Records are read by way of `plugins.json`, so that comes first."""
    for part in (of_the_code, of_the_records):
        yield from ((ROOT / name, text) for name, text in part().items())


if __name__ == "__main__":
    for path, text in generated():
        path.write_text(text, encoding="utf-8")
    pack(ROOT)
