import io
import sys
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.core import progress

FRAME = pd.DataFrame(
    {"text": ["a good <b>film</b>", "a bad plot", "a dull cast", "so fine"], "label": [1, 0, 0, 1]}
)
NAME = "<script>$x$</script>\x1b"


def likes_good(texts):
    return [[0.2, 0.8] if "good" in text else [0.7, 0.3] for text in texts]


@pytest.fixture
def results():
    flags = {"attack": "pwws,exact", "synonyms": {"good": ["fine"]}, "name": NAME}
    return bench.run(model=likes_good, dataset=FRAME, **flags)


def test_results_are_a_list_that_shows_its_figures_as_text(results, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # As a kernel does.
    assert isinstance(results, list) and results == [*results] and len(results) == 2
    for shown in (results, results[0]):
        page = shown._repr_html_()
        assert "<script" not in page and "color" not in page and "&lt;script&gt;" in page
        for text in (page, str(shown)):
            assert "75.0 (30.1-95.4)" in text and "50.0 (15.0-85.0)" in text and "\x1b" not in text
    line = repr(results[0])
    assert line.startswith(f"<Record {results[0].id}: ") and len(line) < 200
    assert "4 examples, clean 75.0%, robust 50.0%" in line and "\x1b" not in line
    assert repr(results) == f"[{line},\n {results[1]!r}]"


def test_frames_have_the_figures_and_the_examples(results):
    frame = results.to_frame()
    assert list(frame.attack) == ["pwws", "exact"] and list(frame.robust_accuracy) == [0.5, 0.5]
    assert frame.false_alarms.dtype == float
    examples = results[1].examples_frame().sort_values("row")
    assert list(examples.text) == list(FRAME.text)
    assert list(examples.status) == ["fooled", "held", "held", "wrong"]
    assert list(examples.adversarial) == ["a fine <b>film</b>", None, None, None]
    assert results.examples_frame().edits.sum() == 2


def test_a_report_has_texts_that_no_board_has(results):
    for shown in (results, results[0]):
        assert "&lt;b&gt;film" in shown.report("page.html").read_text()
    assert results.save("kept") == Path("kept")
    assert {*bench.leaderboard("kept").id} == {record.id for record in results}
    assert not any(b"film" in file.read_bytes() for file in Path("kept").glob("*.json"))


def test_no_records_show_as_none():
    empty = bench.Results()
    assert str(empty) == "There are no records." and repr(empty) == "[]"
    assert empty.to_frame().empty and empty.examples_frame().empty
    with pytest.raises(bench.InputError, match="no records"):
        empty.report()


def test_progress_in_a_notebook_leaves_no_line_behind(monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})(newline="")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_UPDATES", 0)

    def seen():
        lines = [""]
        for part in stream.getvalue().replace("\n", "\r\n\r").split("\r"):
            lines += [""] if part == "\n" else [part + lines.pop()[len(part) :]]
        return [line.rstrip() for line in lines]

    with progress.track("pwws", 3) as advance:
        advance(1)
        progress.notice("A note.")
        advance(1)
        advance(1)
        assert seen() == ["A note.", "pwws: 3 of 3, about 0 s left"]
    assert seen() == ["A note.", ""]
