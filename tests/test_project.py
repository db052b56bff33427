import runpy
from pathlib import Path

import bench

ROOT = Path(__file__).parents[1]


def test_generated_files_are_current():
    """If not, run `python scripts/generate.py`."""
    for path, text in runpy.run_path(str(ROOT / "scripts/generate.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text


def test_every_public_name_loads():
    assert all(getattr(bench, name) is not None for name in bench.__all__)
