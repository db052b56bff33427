"""Write the files that are derived from the code: `python scripts/generate.py`."""

import json
from importlib.metadata import distribution
from pathlib import Path

from bench import registry
from bench.records.record import json_schema

ROOT = Path(__file__).parents[1]


def generated() -> dict[Path, str]:
    points = distribution("robust-text-bench").entry_points
    plugins = {
        point.value: registry.manual(point.load())
        for point in points
        if point.group in registry.GROUPS.values()
    }
    contents = {"bench/plugins.json": plugins, "docs/record.schema.json": json_schema()}
    return {ROOT / name: json.dumps(value, indent=2) + "\n" for name, value in contents.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
