import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import bench
from bench.contracts.toy import TABLE, paired, reviews
from bench.reports.leaderboard import entry_tables
from bench.reports.plots.gallery import pictures, site_pictures
from bench.results.board import Board


@pytest.fixture
def swept(tmp_path, random_vectors, monkeypatch):
    monkeypatch.setattr("bench.training.head.LEAST_STEPS", 1)
    texts, labels = zip(*reviews(), strict=True)
    rows = [f'"{p}","{h}",{label}' for (p, h), label in zip(paired(texts), labels, strict=True)]
    (tmp_path / "$x^$.csv").write_text("\n".join(["premise,hypothesis,label", *rows]))
    settings = {"advcls.lambda_loss": [10, 2], "advcls.lambda_enc": [2, 0, 10], "train.epochs": 2}
    return bench.run(
        dataset="$x^$.csv", defense="advcls", attack="hypothesis-only", synonyms=TABLE, set=settings
    )


@pytest.mark.slow
def test_each_figure_stands_at_its_own_settings(swept):
    for record in swept:
        loss, enc = record.defense.settings.values()
        record.metrics["probe_accuracy"].value = loss / 100 + enc / 1000
    (picture,) = pictures(swept[:-1], "heatmap", metric="probe", x="advcls.lambda_enc")
    axes = picture.figure.axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0.0", "2.0", "10.0"]
    np.testing.assert_allclose(
        axes.images[0].get_array().filled(np.nan), [[2, 2.2, np.nan], [10, 10.2, 11]]
    )
    (picture,) = pictures(swept, "bias")
    lines = {line.get_label().split()[0]: line for line in reversed(picture.figure.axes[0].lines)}
    assert list(lines["probe,"].get_ydata()) == pytest.approx([2.2, 11])
    assert list(lines["majority"].get_ydata()) == [50, 50]


@pytest.mark.slow
def test_the_command_writes_png_and_svg_and_says_what_is_missing(swept, cli):
    paths = [Path(path) for path in json.loads(cli("plot", "--json").out)]
    assert [path.name.split("-")[0] + path.suffix for path in paths] == [
        *("heatmap.png", "heatmap.svg", "bias.png", "bias.svg")
    ]
    assert paths[0].read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(paths[1]).getroot().tag.endswith("svg")
    assert "Did you mean 'advcls.lambda_enc'" in cli("plot", "--x", "advcls.lambda_en").err
    result = cli("plot", "heatmap", "--x", "train.epochs")
    assert (result.status, "two swept settings" in result.err) == (2, True)


@pytest.mark.slow
def test_the_site_has_few_pictures_and_a_defense_has_one_colour_in_all():
    drawn = site_pictures(entry_tables(Board("@published").records()))
    assert [len(own) for own in drawn.values()] == [4, 4]
    lines = [line for own in drawn.values() for one in own for line in one.axes.lines]
    # A legend's line ends with its defense, or names only a model, in the grey of no defense.
    named = [line for line in lines if line.get_label()[0] == " " and line.get_color() != "0.4"]
    pairs = {(line.get_label().split()[-1], line.get_color()) for line in named}
    defenses, colours = map(set, zip(*pairs, strict=True))
    assert len(pairs) == len(defenses) == len(colours) > 8
