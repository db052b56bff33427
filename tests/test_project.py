import re
import runpy
from importlib.metadata import version
from pathlib import Path

import bench

ROOT = Path(__file__).parents[1]


def test_generated_files_are_current():
    """If not, run `python scripts/generate.py`."""
    for path, text in runpy.run_path(str(ROOT / "scripts/generate.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text


def test_every_public_name_loads():
    assert all(getattr(bench, name) is not None for name in bench.__all__)


def test_every_link_in_the_manual_leads_somewhere():
    links = 0
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("leaderboards/*.md")]:
        for file, anchor in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target, links = page.parent / file if file else page, links + 1
            assert target.exists(), f"{page.name}: {file}"
            titles = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, f"{page.name}: {file}#{anchor}"
    assert links > 50


def test_the_board_stays_small():
    files = [path for path in ROOT.glob("leaderboards/**/*") if "local" not in path.parts]
    assert 0 < sum(path.stat().st_size for path in files) < 15e6


def test_the_citation_has_the_package_s_version():
    assert f"\nversion: {version('robust-text-bench')}\n" in (ROOT / "CITATION.cff").read_text()
