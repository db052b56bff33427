"""What a reader does with a report, in a real browser and on paper."""

import csv
import html
import io
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.contracts.toy import write_csv
from bench.reports.site.quoting import lines_of, quoted
from bench.reports.swaps import ends_of
from bench.results.board import Board
from bench.results.outcome import Outcome
from bench.threats.text.tokens import Swap
from browser import WIDTHS, opened, program

#: Before, any edit of "prize" gets past it. After, it knows all but three of the texts by number.
FILTER = """
def flag(texts):
    numbers = (int(text.split()[-1]) for text in texts)
    return ["spam" if "prize" in t or n < KNOWN else "ham" for t, n in zip(texts, numbers)]
"""
NAME = "<i>mail</i> --filter"
TAIL = "<img src=x onerror=alert(1)>\n" + "... " * 60
ROWS = [(f"prize {TAIL}{n}", "spam") if n < 12 else (f"hi {n}", "ham") for n in range(32)]


@pytest.fixture
def ids(cli):
    """Of one filter, before and after retraining. The report is on both."""
    write_csv(Path("my mail.csv"), ROWS)
    flags = ["--dataset=my mail.csv", "--model=py:f.py:flag", f"--name={NAME}", "--board=b"]
    flags += ["--labels=ham,spam", "--source-label=spam", "--threat=lookalikes", "--attack=auto"]
    for known in (0, 9):
        Path("f.py").write_text(FILTER.replace("KNOWN", str(known)))
        assert cli("run", *flags, "--max-swaps=1").status == 0
    before, after = sorted(Board("b").records(), key=lambda record: record.created)
    assert cli("report", after.id, before.id, "--board=b").status == 0
    return before.id, after.id


def copied_by(page, button):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button.click()
    page.get_by_role("button", name="Copied").first.wait_for()
    return page.evaluate("navigator.clipboard.readText()")


def ran(cli, command):
    """Through a shell's own reading of it."""
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True)
    done = cli(*words.split("\0")[1:-1])
    assert done.status == 0, done.err
    return done.out


@pytest.mark.slow
def test_a_reader_compares_two_models_copies_an_example_and_repeats_a_record(ids, cli):
    for width in WIDTHS:
        with opened(Path.cwd(), width) as (page, visit):
            visit(Path("report.html").resolve())
            opening = page.locator("#opening")
            box = opening.bounding_box()
            assert box["y"] + box["height"] < page.viewport_size["height"]
            assert (
                page.locator("h1")
                .inner_text()
                .startswith(f"{NAME} (newer) is safer than {NAME} (older) under look-alike letters")
            )
            said = opening.inner_text()
            assert "75.0% of 12 texts under attack, against 0.0%: 75.0 points more" in said
            assert "false alarms on 0.0% of 20 other texts" in said and "Not tested: added" in said
            assert not re.search(r"\b(orig|auto|robust|certified|open|lookalikes)\b|\(s\)", said)
            figures = page.locator(".contest").first.locator("td").all_inner_texts()
            assert [figure.split()[0] for figure in figures] == ["0.0", "75.0"]

            section = page.locator(".finding").first
            assert section.locator("h3").first.inner_text() == "Texts that fooled it: 8 of 12"
            export = copied_by(page, section.get_by_role("button", name="Copy command"))
            every = [row["text"] for row in csv.DictReader(io.StringIO(ran(cli, export)))]
            example = section.locator(".example").first
            text = copied_by(page, example.get_by_role("button"))
            assert len(every) == 12 and text in every and TAIL in text
            (odd,) = {letter for letter in text if not letter.isascii()}
            assert f"(U+{ord(odd):04X})" in example.locator(".characters").inner_text()
            assert "<U+" not in section.inner_text() and section.locator(".swaps bdi").count()
            shown = example.locator(".edited").text_content()
            assert text.startswith(shown.removesuffix(" […] ") + " ") and "<img src=x" in shown
            assert example.locator("details p").text_content() == text

            heading = page.locator("#commands h3", has_text="(newer), under look-alike letters")
            block = heading.locator("xpath=following-sibling::div[1]")
            command = copied_by(page, block.get_by_role("button"))
            lines = "all => all.map(one => Math.round(one.offsetHeight / all[0].offsetHeight))"
            assert {*block.locator("span").evaluate_all(lines)} == {1}
    assert ids[1] in ran(cli, f"{command} --board=again")


@pytest.mark.slow
def test_on_paper_no_row_is_sliced_and_a_command_still_runs(ids, cli):
    reader = program("pdftotext")
    with opened(Path.cwd(), max(WIDTHS)) as (page, visit):
        visit(Path("report.html").resolve())
        # Numbered at its top and its bottom, each block shows on which pages it starts and ends.
        blocks = page.locator("tr, .example, .command").evaluate_all(
            """all => all.map((one, n) => {
                const inner = one.cells?.[0] ?? one;
                inner.insertAdjacentHTML("afterbegin", `<div>top${n}x</div>`);
                inner.insertAdjacentHTML("beforeend", `<div>end${n}x</div>`);
            }).length"""
        )
        page.pdf(path="report.pdf", format="A4")
    printed = subprocess.check_output([reader, "-layout", "report.pdf", "-"], text=True)
    pages = printed.split("\f")
    assert "is safer than" in pages[0] and "Copy" not in printed and len(pages) > 4
    for n in range(blocks):
        top, end = ([f"{edge}{n}x" in one for one in pages] for edge in ("top", "end"))
        assert top == end and any(top), n
    command = re.search(rf"Record {ids[1]}.*?(bench run.*?[^\\])\n", printed, re.S)[1]
    assert ids[1] in ran(cli, f"{command} --board=again")


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("abé.", min_size=1, max_size=12), min_size=90, max_size=120))
def test_a_long_text_is_cut_between_words(words):
    start, end = ends_of(" ".join(words), 40, 30)
    assert start.split() == words[: len(start.split())]
    assert end.split() == words[-len(end.split()) :]
    assert 40 - 13 <= len(start) <= 40 and 30 - 13 <= len(end) <= 30


def test_a_text_without_spaces_is_still_cut():
    assert ends_of("字" * 500, 100, 50) == ["字" * 100, "字" * 50]


def test_the_key_names_what_a_reader_would_miss_and_nothing_else():
    text, new = "win the café\n👩\u200d💻 <b> \u202e", "w\u0456\u200bn"
    swaps = [Swap(0, 3, "win", new)]
    shown = quoted(
        Outcome(row=0, label="a", status="fooled", text_hash="0", text=text, swaps=swaps)
    )
    assert [meaning for _, meaning in shown.key] == [
        "Cyrillic small letter byelorussian-ukrainian i (U+0456)",
        "Zero width space (U+200B), invisible",
        "Right-to-left override (U+202E), invisible",
    ]
    assert html.unescape(re.sub("<[^>]*>", "", shown.edited)) == new + text[3:]


def test_a_command_breaks_only_between_flags():
    words = ["bench", "scan", "--name", "it's --mine", *["--set", "a=" + "b" * 30] * 4, "--x=a b"]
    lines = [" ".join(line) for line in lines_of(shlex.join(words))]
    assert [word for line in lines for word in shlex.split(line)] == words
    assert len(lines) == 3 and all(line.lstrip("'").startswith("--") for line in lines[1:])
