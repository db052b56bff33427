import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from bench.contracts.toy import write_csv

NAME = "<script>alert(1)</script>"
MODEL = "f = lambda texts: [int('good' in t) for t in texts]\ng = lambda texts: [1] * len(texts)"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture
def site(tmp_path, cli):
    write_csv(
        tmp_path / "d.csv", [("a good <img src=x onerror=alert(1)>", 1), ("bad", 0), ("good", 1)]
    )
    (tmp_path / "m.py").write_text(MODEL)
    (tmp_path / "t.json").write_text('{"good": ["fine"]}')
    flags = ["run", "--dataset=d.csv", "--synonyms=t.json", "--attack=auto"]
    cli(*flags, "--model=py:m.py:f", f"--name={NAME}")
    cli(*flags, "--model=py:m.py:g", "--name=constant")
    assert cli("leaderboard", "--html", "site").status == 0
    return tmp_path / "site"


@pytest.mark.slow
def test_it_works_in_a_browser_from_a_file(site):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium on the path")
    requests, faults = [], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.on("request", lambda request: requests.append(request.url))
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto((site / "index.html").as_uri())
        table = page.locator("table").first
        models = table.locator("td:nth-child(2)")
        assert models.all_inner_texts() == ["constant", NAME]
        table.get_by_role("button", name="Clean").click()
        assert models.all_inner_texts() == [NAME, "constant"]
        assert table.locator("small").first.inner_text() == "43.9-100.0"
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
        )
        table.locator("a").first.click()
        assert page.locator("ins").all_inner_texts() == ["fine"] * 2
        assert "<img src=x onerror=alert(1)>" in "".join(page.locator("article").all_inner_texts())
        assert page.locator("pre").inner_text().startswith("bench run --dataset=d.csv")
    assert faults == []
    assert all(url.startswith(site.as_uri()) for url in requests)


def test_a_rebuild_removes_its_own_stale_pages_and_nothing_else(site, cli, tmp_path):
    (site / "records/mine.html").write_text("mine")
    cli("leaderboard", "--html", "site", "--model=constant")
    assert len(list(site.glob("records/*"))) == 2
    (tmp_path / "index.html").write_text("mine")
    assert cli("leaderboard", "--html", ".").status == 2
    assert (
        (tmp_path / "index.html").read_text() == (site / "records/mine.html").read_text() == "mine"
    )
