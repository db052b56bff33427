import csv
import re
import shlex
import subprocess
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from bench.contracts.toy import write_csv
from bench.reports import submitting
from bench.results.board import Board
from browser import WIDTHS, opened, program

pytestmark = pytest.mark.slow

DISTILBERT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REPOSITORY = "https://example.org/team/bench"
SEEN = "may have seen the test texts"
#: A4 within its margins, in pixels.
PAPER_WIDTH = 718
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


@pytest.fixture
def published(cli, tmp_path_factory):
    """Some of our own entries. No test changes it, so it is built once."""
    if not (folder := tmp_path_factory.getbasetemp() / "published-site").exists():
        flags = ["--dataset=mr", f"--model=bow,linear,{DISTILBERT}", "--defense=minimax,orig,dne"]
        flags += ["--attack=auto", f"--repository={REPOSITORY}", f"--html={folder}"]
        assert cli("leaderboard", "--board=@published", *flags).status == 0
    return folder


def tick(page, kind, *values):
    page.locator(f"[data-facet={kind}] summary").click()
    for value in values:
        page.get_by_label(value, exact=True).check()
    page.locator("h1").click()


def names(page):
    """Of the rows in view, without their tags."""
    texts = page.locator("tbody th:visible").all_inner_texts()
    return [" ".join(text.split()[:3]) for text in texts]


def figures(row):
    """By header, without their intervals."""
    headers = row.locator("xpath=ancestor::table").locator("thead th").all_inner_texts()
    cells = (text.partition("\n")[0] for text in row.locator("> *").all_inner_texts())
    return dict(zip(headers, cells, strict=True))


def shell_words(command):
    return shlex.split(command.replace("\\\n", ""))


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_text("utf-8")


@pytest.mark.parametrize("width", WIDTHS)
def test_a_reader_compares_two_models_opens_one_and_goes_back(published, width):
    two = ["linear with minimax", "bow with minimax"]
    with opened(published, width) as (page, visit):
        visit(published / "entries.html")
        page.locator("h1").click()
        everything = names(page)
        tick(page, "model", "bow", "linear")
        tick(page, "defense", "minimax")
        tick(page, "threat", "synonyms")
        assert names(page) == two
        assert page.url.endswith("?threat=synonyms&model=bow&model=linear&defense=minimax")
        page.locator("button:visible:text-is('Clean')").click()
        assert names(page) == two[::-1]

        row = page.locator("tbody tr:visible").first
        clicked, link = figures(row), row.get_by_role("link", name="bow")
        page.locator(".scroll:visible").evaluate("box => box.scrollLeft = box.scrollWidth")
        assert 0 <= (box := link.bounding_box())["x"] < width - box["width"]
        link.click()
        for header in ("Rank", "Clean", "Robust", "Certified", "Seeds", "Train"):
            assert page.locator(f"dt:text-is('{header}') + dd b").inner_text() == clicked[header]
        seeds = [figures(one) for one in page.locator("tbody tr").all()]
        assert sorted(one["Seed"] for one in seeds) == ["0", "1", "2"]
        mean = fmean(float(one["Robust"].split()[0]) for one in seeds)
        assert clicked["Robust"].startswith(f"{mean:.1f} ±")
        assert page.locator("pre").count() == 3

        page.go_back()
        assert sorted(names(page)) == sorted(two)
        page.reload()
        assert names(page) == two
        page.get_by_role("button", name="Show all").click()
        assert (names(page), "?" in page.url) == (everything, False)
        page.goto(f"{page.url}?model=gone")
        assert names(page) == [] and "Model: gone" in page.locator(".filters").inner_text()


@pytest.mark.parametrize("width", WIDTHS)
def test_a_reader_downloads_a_table_and_cites_the_board(published, server, width):
    # From file://, a browser shows a text file and does not save it.
    (server.folder / "site").symlink_to(published)
    with opened(published, width, served=server.url) as (page, _):
        page.goto(f"{server.url}/site/entries.html")
        table = page.locator("section").first
        shown = [figures(row)["Robust"].split()[0] for row in table.locator("tbody tr").all()]
        lines = csv.DictReader(downloaded(page, table.get_by_text("CSV")).splitlines())
        assert [line["Robust"] for line in lines] == shown
        latex = downloaded(page, table.get_by_text("LaTeX"))
        assert r"\label{tab:mr-" in latex and all(one in latex for one in shown)

        page.get_by_role("link", name="Cite", exact=True).click()
        entry = downloaded(page, page.get_by_text("Download as BibTeX"))
        assert entry == page.locator("#cite ~ div pre").text_content()
        cited = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_text())
        fields = dict(re.findall(r"(\w+) = \{+(.*?)\}", entry))
        assert (fields["title"], fields["author"]) == (cited["title"], cited["authors"][0]["name"])
        assert fields["url"] == REPOSITORY and cited["version"] in fields["note"]
        assert entry.count("{") == entry.count("}")
        assert cited["version"] in page.locator("footer").inner_text()
        manual, source = (a.get_attribute("href") for a in page.locator("footer a").all())
        assert (manual, source) == (f"{REPOSITORY}/blob/HEAD/docs/leaderboard.md", REPOSITORY)
        steps = [line for step in submitting.STEPS for line in step.commands]
        shown = page.locator("#submit ~ ol pre").all_text_contents()
        assert list(map(shell_words, shown)) == list(map(shell_words, steps)) != []


@pytest.mark.parametrize("width", WIDTHS)
def test_a_reader_repeats_a_record_from_its_command(site, cli, width):
    with opened(site, width) as (page, visit):
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        visit(site / "index.html")
        page.get_by_role("link", name=NAME).click()
        page.get_by_role("link", name="with its examples").click()
        assert "Under this record's attack" in page.locator(".figures").inner_text()
        page.get_by_role("button", name="Copy command").click()
        page.get_by_text("Copied").wait_for()
        _, *command = shell_words(page.evaluate("navigator.clipboard.readText()"))
        assert cli(*command, "--board=again").status == 0
        assert [record.id for record in Board("again").records()] == [Path(page.url).stem]


def test_a_printed_page_has_every_column_and_note_and_says_how_it_is_narrowed(published):
    with opened(published, PAPER_WIDTH) as (page, _):
        page.goto(f"{(published / 'entries.html').as_uri()}?threat=typos")
        assert "No defense" not in page.locator("main").inner_text()
        page.emulate_media(media="print")
        page.pdf()
        last = page.locator("thead th:visible").last.bounding_box()
        assert last["x"] + last["width"] <= PAPER_WIDTH
        paper = page.locator("body").inner_text()
    assert "Threat: typos" in paper and "No defense: cross-entropy" in paper and SEEN in paper
    assert not re.search("Download|Show all|Experiments|counter-fitted synonyms", paper)


def test_a_table_that_goes_on_over_a_page_has_its_headers_again(published, tmp_path):
    with opened(published, PAPER_WIDTH) as (page, _):
        page.goto((published / "entries.html").as_uri())
        page.add_style_tag(content="tbody th { height: 30mm; }")
        page.pdf(path=tmp_path / "entries.pdf", format="A4")
    command = [program("pdftotext"), "-layout", tmp_path / "entries.pdf", "-"]
    pages = subprocess.check_output(command, text=True).split("\f")
    with_rows = [one for one in pages if re.search(r"^ *\d+ +(bow|linear) with", one, re.M)]
    assert len(with_rows) > 1
    assert all(re.search("Clean +Robust +Certified", one) for one in with_rows)


def test_the_widest_table_fits_on_paper(cli, tmp_path):
    assert cli("leaderboard", "--board=@published", "--dataset=sms", "--html=site").status == 0
    with opened(tmp_path / "site", PAPER_WIDTH) as (page, visit):
        page.emulate_media(media="print")
        visit(tmp_path / "site/filters.html")
        assert page.locator("thead th").count() > 10
        box = page.locator("table").bounding_box()
        assert box["x"] + box["width"] <= PAPER_WIDTH


def test_names_are_explained_where_they_stand(published):
    with opened(published, max(WIDTHS)) as (page, visit):
        visit(published / "entries.html")
        table = page.locator("section").first
        for words in ("Pang and Lee", "Jia et al.", "Neighborhood Ensemble", "Under Certified: no"):
            assert words in table.inner_text()
        about = table.get_by_role("link", name="bow with orig").get_attribute("title")
        assert "bow: The mean of the word vectors" in about and "orig: No defense" in about
        paper = table.get_by_role("link", name="Zhou et al.")
        assert paper.get_attribute("href") == "https://arxiv.org/abs/2006.11627"
        ours = table.locator("tbody th:has-text('our own')").all_inner_texts()
        assert [name.split()[2] for name in ours] == ["minimax"] * 2
        table.get_by_role("link", name="linear with minimax").click()
        shipped = page.get_by_text("Its weights ship").inner_text()
        assert shipped.endswith(f"--model bench:{Path(page.url).stem.partition('-')[2]}.")


def test_a_card_leads_with_the_figure_that_ranks_it_and_draws_it_to_scale(published):
    with opened(published, min(WIDTHS)) as (page, visit):
        visit(published / "index.html")
        for threat, header in (("synonyms", "Robust"), ("typos", "Few edits")):
            head, top = page.locator(f".card:has(h3:has-text('{threat}')) .top").all()[:2]
            assert head.locator("> b").inner_text() == f"{header}, %"
            ranked = float(top.locator("> b").inner_text().split()[0])
            said = dict(re.findall(r"(Certified|Clean|\d edits?): ([\d.]+)", top.inner_text()))
            stated = [float(said.pop("Certified")), ranked, float(said.pop("Clean"))]
            whole = top.locator(".bracket").bounding_box()["width"]
            bars = (top.locator(f"i.{name}") for name in ("certified", "robust", "clean"))
            drawn = [100 * bar.bounding_box()["width"] / whole for bar in bars]
            assert drawn == pytest.approx(stated, abs=0.1)
        assert ranked == pytest.approx(fmean(map(float, said.values())), abs=0.05)


def test_every_link_leads_somewhere_and_a_model_from_elsewhere_is_always_marked(published):
    marked = set()
    for file in published.rglob("*.html"):
        page = file.read_text("utf-8")
        for path, anchor in re.findall(r'(?:href|src)="([^":#]+)#?([^":]*)"', page):
            content = (file.parent / path).read_text("utf-8")
            assert not anchor or f'id="{anchor}"' in content
        assert (DISTILBERT in page) == (SEEN in page), file
        marked |= {file.relative_to(published).parts[0]} if SEEN in page else set()
    assert marked >= {"index.html", "entries.html", "records.html", "rows", "records"}


def test_a_stranger_s_plugin_is_explained_in_its_own_words(site, cli, install):
    source = """'''Our own: hushing (a test, 2031, arXiv:3101.00001).'''
from bench.defenses.normalise import Normalise
class Hush(Normalise):
    '''Undoes <b>loud</b> typing.'''
"""
    install("loud", source, "[bench.defenses]\nhush = loud:Hush")
    flags = ["--dataset=d.csv", "--model=py:m.py:f", "--defense=hush", "--synonyms=t.json"]
    assert cli("run", *flags, "--attack=auto").status == 0
    assert cli("leaderboard", "--html=site").status == 0
    page = (site / "experiments.html").read_text("utf-8")
    assert "Undoes &lt;b&gt;loud" in page and 'href="https://arxiv.org/abs/3101.00001"' in page
    assert 'class="tag"' not in page


def test_a_repository_is_a_web_address(cli):
    for flags in (["--html=site", "--repository=javascript:x"], [f"--repository={REPOSITORY}"]):
        result = cli("leaderboard", *flags)
        assert (result.status, "--repository goes with --html" in result.err) == (2, True)


@pytest.mark.parametrize("width", WIDTHS)
def test_every_page_fits_the_screen_and_shows_text_as_text(site, width):
    with opened(site, width) as (page, visit):
        for file in site.rglob("*.html"):
            visit(file)
            if file.stem in ("index", "experiments", "records"):
                assert NAME in page.locator("main").inner_text()
        visit(site / "pictures.html")
        assert page.evaluate("[...document.images].map(one => one.naturalWidth > 0)") == [True] * 2


def test_it_can_be_used_by_keyboard_alone(site):
    with opened(site, 1280) as (page, visit):

        def tab_to(selector):
            for _ in range(60):
                page.keyboard.press("Tab")
                if page.locator(selector).first.evaluate("one => one === document.activeElement"):
                    return
            pytest.fail(f"Tab does not reach {selector}")

        visit(site / "index.html")
        tab_to("nav a:text('Experiments')")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        models = page.locator("tbody th:visible a")
        assert models.all_inner_texts() == [f"{one} (?) with orig" for one in ("constant", NAME)]
        tab_to("button:text('Clean')")
        page.keyboard.press("Enter")
        assert models.all_inner_texts() == [f"{one} (?) with orig" for one in (NAME, "constant")]
        assert page.locator("td small").first.inner_text() == "43.9-100.0"
        tab_to("[data-facet=model] summary")
        for key in ("Enter", "Tab", "Space"):
            page.keyboard.press(key)
        assert models.all_inner_texts() == [f"{NAME} (?) with orig"]
        assert page.locator("output").inner_text() == "1 of 2 rows"
        for link in ("tr:visible a", "a:has-text('with its examples')"):
            tab_to(link)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        assert page.locator("ins").all_inner_texts() == ["fine"] * 2
        assert "<img src=x onerror=alert(1)>" in "".join(page.locator("article").all_inner_texts())
        assert page.locator("pre").inner_text().startswith("bench run --dataset=d.csv")


def test_a_rebuild_removes_its_own_stale_pages_and_nothing_else(site, cli, tmp_path):
    (site / "records/mine.html").write_text("mine")
    cli("leaderboard", "--html", "site", "--model=constant")
    assert len(list(site.glob("records/*"))) == 2
    (tmp_path / "index.html").write_text("mine")
    assert cli("leaderboard", "--html", ".").status == 2
    assert (
        (tmp_path / "index.html").read_text() == (site / "records/mine.html").read_text() == "mine"
    )
