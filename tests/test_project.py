import re
import sys
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path

import grimp

import bench

ROOT = Path(__file__).parents[1]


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


def test_the_citation_has_the_package_s_version():
    assert f"\nversion: {version('robust-text-bench')}\n" in (ROOT / "CITATION.cff").read_text()


def test_no_files_import_each_other(monkeypatch):
    """Not even for a type, or inside a function."""
    monkeypatch.syspath_prepend(ROOT)
    for name in ("attacks", "defenses"):  # pytest knows the folders of tests by these names.
        monkeypatch.delitem(sys.modules, name, raising=False)
    graph = grimp.build_graph("bench", "defenses", "attacks", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 150


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    code = " ".join(re.findall(r"`[^`\n]+`", manual))
    assert [name for name in bench.__all__ if not re.search(rf"\b{name}\b", code)] == []
