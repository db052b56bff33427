import pytest

from bench.contracts.toy import write_csv
from browser import WIDTHS, opened

NAME = "<script>alert(1)</script>" + "W" * 60
MODEL = "f = lambda texts: [int('good' in t) for t in texts]\ng = lambda texts: [1] * len(texts)"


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
@pytest.mark.parametrize("width", WIDTHS)
def test_every_page_and_a_report_fit_the_screen_and_show_text_as_text(site, cli, width):
    ids = [page.stem for page in site.glob("records/*")]
    assert cli("report", *ids, "--output=site/report.html").status == 0
    with opened(site, width) as (page, visit):
        for file in site.rglob("*.html"):
            visit(file)
            if file.stem in ("index", "experiments", "records", "report"):
                assert NAME in page.locator("main").inner_text()
        visit(site / "report.html")
        assert page.locator("ins").all_inner_texts() == ["fine"] * 2
        assert "<img src=x onerror=alert(1)>" in "".join(page.locator("article").all_inner_texts())
        assert page.locator("script, img, link[rel=stylesheet]").count() == 0


@pytest.mark.slow
def test_it_can_be_used_by_keyboard_alone(site):
    with opened(site, 1280) as (page, visit):

        def tab_to(selector):
            for _ in range(60):
                page.keyboard.press("Tab")
                if page.locator(selector).first.evaluate("one => one === document.activeElement"):
                    return
            pytest.fail(f"Tab does not reach {selector}")

        visit(site / "index.html")
        assert page.evaluate("[...document.images].map(one => one.naturalWidth > 0)") == [True]
        tab_to("nav a:text('Experiments')")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        models = page.locator("tr:visible td:nth-child(2)")
        assert models.all_inner_texts() == ["constant", NAME]
        tab_to("button:text('Clean')")
        page.keyboard.press("Enter")
        assert models.all_inner_texts() == [NAME, "constant"]
        assert page.locator("small").first.inner_text() == "43.9-100.0"
        tab_to("select[name=model]")
        page.keyboard.press("ArrowDown")
        assert models.all_inner_texts() == [NAME]
        assert page.locator("output").inner_text() == "1 of 2 rows"
        tab_to("tr:visible a")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.locator("ins").all_inner_texts() == ["fine"] * 2
        assert "<img src=x onerror=alert(1)>" in "".join(page.locator("article").all_inner_texts())
        assert page.locator("pre").inner_text().startswith("bench run --dataset=d.csv")


@pytest.mark.slow
def test_the_front_page_draws_an_entry_s_bracket_to_scale(cli, tmp_path):
    filters = ["--dataset=mr", "--model=bow", "--defense=adv", "--attack=auto"]
    assert cli("leaderboard", "--board=@published", *filters, "--html=site").status == 0
    for width in WIDTHS:
        with opened(tmp_path / "site", width) as (page, visit):
            visit(tmp_path / "site/entries.html")
            visit(tmp_path / "site/index.html")
            top = page.locator("li.top").first
            stated = [float(one) for one in top.locator("> *").all_inner_texts()[2:5]]
            whole = top.locator(".bracket").bounding_box()["width"]
            bars = (top.locator(f"i.{name}") for name in ("certified", "robust", "clean"))
            drawn = [100 * bar.bounding_box()["width"] / whole for bar in bars]
            assert drawn == pytest.approx(stated, abs=0.1)


@pytest.mark.slow
def test_a_rebuild_removes_its_own_stale_pages_and_nothing_else(site, cli, tmp_path):
    (site / "records/mine.html").write_text("mine")
    cli("leaderboard", "--html", "site", "--model=constant")
    assert len(list(site.glob("records/*"))) == 2
    (tmp_path / "index.html").write_text("mine")
    assert cli("leaderboard", "--html", ".").status == 2
    assert (
        (tmp_path / "index.html").read_text() == (site / "records/mine.html").read_text() == "mine"
    )


@pytest.mark.slow
def test_a_second_process_draws_the_same_pictures(site, cli, monkeypatch):
    monkeypatch.setattr("bench.reports.site.pages.MANY_RECORDS", 1)
    assert cli("leaderboard", "--html", "again").status == 0
    here, there = (
        {one.name: one.read_bytes() for one in site.with_name(name).glob("pictures/*")}
        for name in ("site", "again")
    )
    assert here == there != {}
