"""Entries: who is one, how they are ranked and shown, and the weights that ship."""

import subprocess
from functools import cache
from pathlib import Path

import pytest
from rich.console import Console
from scipy.stats import binomtest

import bench
import ship_entries
from bench.contracts.toy import flips_when
from bench.core.storage import shipped
from bench.reports.entries import departures, experiments, is_entry, is_filter_entry
from bench.reports.leaderboard import entry_tables
from bench.reports.plots.gallery import pictures
from bench.reports.summary import print_summary
from bench.results.board import Board, with_outcomes
from bench.results.names import defense_title
from bench.runner.inputs import weights_file
from bench.spec.parts import Wrapper
from bench.threats.text.synonyms import Synonyms
from bench.training.checkpoint import Checkpoint
from browser import program
from harness import OUR_BOARD, everything, reissued

#: bow with adv on mr.
ENTRY = "9ec5bbe87cd4"


@cache
def published():
    return {filed.record.id: filed for filed in Board("@published").readable()}


@pytest.mark.parametrize(
    ("field", "value", "why"),
    [
        ("examples", 200, "N is not 1,000"),
        ("dataset.split", "validation", "test split"),
        ("dataset.source", "file", "test split"),
        ("threat.synonyms", "wordnet", "the table"),
        ("threat.train_synonyms", "wordnet", "the table"),
        ("threat.synonyms_checksum", "0" * 64, "the table"),
        ("threat.train_threats", ["lookalikes"], "trained on another threat"),
        ("cost.max_time", 3600, None),
        ("threat.name", "synonyms+typos", "one built-in threat"),
        ("threat.max_swaps", 3, "a limit"),
        ("threat.max_queries", 50, "a limit"),
        ("threat.protected", ["not"], "a limit"),
        ("threat.settings", {"min_count": 3}, "threat.min_count"),
        ("attack.name", "pwws", "not auto"),
        ("attack.settings", {"version": 1}, "auto.version"),
        ("protocol", {"randomised": "published"}, "protocol.randomised"),
        ("defense.settings", {"share": 0.01}, "adv.share"),
        ("model.settings", {"hidden": 7}, "bow.hidden"),
        ("model.settings", {"max_tokens": 7}, None),
        ("model.training.settings", {"epochs": 99}, None),
    ],
)
def test_each_rule_of_the_protocol_is_checked(field, value, why):
    record = owner = published()[ENTRY].record.model_copy(deep=True)
    *path, name = field.split(".")
    for part in path:
        owner = getattr(owner, part)
    setattr(owner, name, value)
    assert [why in departure for departure in departures(reissued(record))] == [True] * bool(why)


@pytest.mark.parametrize(("model", "usual", "other"), [("cnn", 0.2, 0.0), ("bow", 0.0, 0.2)])
def test_a_defense_s_defaults_are_those_for_its_model(model, usual, other):
    record = published()[ENTRY].record.model_copy(deep=True)
    record.model.name, record.model.settings, record.defense.name = model, {}, "minimax"
    record.defense.settings = {"ramp": usual}
    assert is_entry(reissued(record))
    record.defense.settings = {"ramp": other}
    assert ["minimax.ramp" in departure for departure in departures(reissued(record))] == [True]


@pytest.mark.parametrize("count", [3, 40])
def test_long_names_keep_the_legend_inside_the_picture(count):
    records = [published()[ENTRY].whole().model_copy(deep=True) for _ in range(count)]
    for number, record in enumerate(records):
        record.model.name = f"hf:distilbert/distilbert-base-uncased-finetuned-sst-{number}-english"
    (picture,) = pictures(list(map(reissued, records)), "trade-off")
    picture.figure.draw_without_rendering()
    legend = picture.figure.legends[0].get_window_extent()
    assert 0 <= legend.x0 < legend.x1 <= picture.figure.bbox.x1
    axes = picture.figure.axes[0].get_window_extent()
    assert legend.y1 < axes.y0 and axes.height > 3 * picture.figure.dpi


def test_with_a_strangers_defense_a_changed_model_is_named_in_a_note():
    record = published()[ENTRY].whole().model_copy(deep=True)
    record.defense.name, record.model.settings["hidden"] = "theirs", 7
    (table,) = entry_tables([reissued(record)])
    assert table.notes == ["Its model's settings are not the defaults: bow.hidden=7."]


def test_a_stack_is_an_entry_and_shows_whole():
    record = published()[ENTRY].whole().model_copy(deep=True)
    system, wrappers = record.spec.system, (Wrapper(name="normalise"), Wrapper(name="spelling"))
    record.spec = record.spec.but(system=system.but(wrappers=wrappers))
    record.defense.name = "normalise+spelling+adv"
    (table,) = entry_tables([published()[ENTRY].record, record])
    assert sorted(row["Defense"] for row in table.by_header()) == ["adv", record.defense.name]
    print_summary(console := Console(record=True, width=100), [record], None)
    assert record.defense.name in console.export_text()
    changed = system.source.but(defense=system.source.defense.but(settings={"share": 0.01}))
    record.spec = record.spec.with_source(changed)
    assert list(departures(record)) == ["adv.share is not at its default"]
    assert defense_title(record) == "normalise+spelling+adv adv.share=0.01"


def test_a_figure_that_another_attack_lowers_is_marked_wherever_it_is_shown():
    entry = published()[ENTRY].whole()
    held = next(outcome for outcome in entry.outcomes if outcome.status == "held")
    lost = held.model_copy(update={"status": "error", "proof": None})
    attack = entry.attack.model_copy(update={"name": "theirs", "standard": False})
    other = entry.model_copy(update={"attack": attack})
    other = reissued(other.with_outcomes([lost if o is held else o for o in entry.outcomes]))
    (table,) = entry_tables([entry, other])
    assert table.notes == ["‡ Further attacks bring it down to 55.3."]
    print_summary(console := Console(record=True, width=100), [entry, other], None)
    assert "55.4‡" in console.export_text()


@pytest.mark.slow
def test_filtered_ranks_and_models_from_elsewhere_say_so(cli):
    flags = ["--board=@published", "--view=entries", "--format=markdown"]
    assert "pass the filters" in cli("leaderboard", *flags, "--defense=ibp").out
    strict = cli("leaderboard", *flags, "--threat=strict").out
    assert "may have seen" in strict and "pass the filters" not in strict
    cli("report", "eba03f821903")
    assert "may have seen" in Path("report.html").read_text("utf-8")


@pytest.mark.slow
def test_every_record_is_an_entry_or_an_experiment_and_an_ablation_is_no_entry():
    records = [filed.record for filed in everything()]
    entries = [record for record in records if is_entry(record) or is_filter_entry(record)]
    assert {r.id for r in (*entries, *experiments(records))} == {r.id for r in records}
    assert {r.id for r in entries} <= set(published()) < {r.id for r in records}
    minilm = [r for r in records if "MiniLM" in str(r.model.settings) and r.attack]
    minilm = [record for record in minilm if record.defense.name == "dne"]
    assert {(r.model.settings.get("whole_words"), is_entry(r)) for r in minilm} == {
        (True, True),
        (None, False),
    }


@pytest.mark.slow
def test_ranks_and_figures_follow_from_the_outcomes():
    wanted = (f for f in published().values() if f.record.dataset.name == "agnews")
    wanted = (f for f in wanted if f.record.threat.is_usual)
    records = with_outcomes(f for f in wanted if is_entry(f.record) and f.record.seed == 0)
    held = {r.id: {o.row for o in r.outcomes if o.status == "held"} for r in records}

    def beats(one, other):
        return len(one) > round(
            1000 * binomtest(len(other), 1000).proportion_ci(0.95, "wilson").high
        )

    (table,) = entry_tables(records)
    assert len(records) >= len(table.rows) > 8
    for row in table.by_header():
        own = held[row["Id"]]
        assert row["Rank"] == str(1 + sum(beats(held[r[0].id], own) for r in table.row_records))
        assert (row["Robust"], row["N"]) == (f"{len(own) / 10:.1f}", "1000")
    assert not any(name in note for name in held for note in table.notes)


@pytest.mark.slow
def test_a_long_board_opens_with_one_screen(cli):
    for number in range(20):
        flags = {"synonyms": {"good": ["fine"]}, "name": "长" * 90, "max_queries": 9 + number}
        model = flips_when(lambda text: "fine" in text)
        Board().save(latest := bench.evaluate(model, ["good"], [1], attack="auto", **flags))
    own, ours = (cli("leaderboard", *board).out for board in ([], ["--board=@published"]))
    for out in (own, ours):
        assert len(out.splitlines()) <= 23
        assert max(len(line) + line.count("长") for line in out.splitlines()) <= 100
        assert "--view entries" in out
    assert latest.id in own
    assert "minimax" in ours


@pytest.mark.slow
def test_the_latex_compiles_by_itself_and_inside_a_document(cli):
    name = "[é]&\\input{x}%_#$~^<中>|😀 þ--"
    Board("own").save(bench.evaluate(flips_when(bool), ["good"], [1], attack="pwws", name=name))
    boards = [f"--board={OUR_BOARD}", "--board=own", "--format=latex"]
    dataset = Board("own").records()[0].dataset.name
    out = cli("leaderboard", *boards, f"--dataset={dataset},agnews", "--papers").out
    assert "U+4E2D" in out
    Path("all.tex").write_text(out, "utf-8")
    Path("entries.tex").write_text(cli("leaderboard", *boards, "--view=entries").out, "utf-8")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{entries}\input{all}\typeout{THE END}"
        r"\ref{tab:mr-test-counter-fitted-synonyms}\end{document}"
    )
    for file in ("all", "entries", "paper"):
        command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", file]
        log = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
        assert "Output written" in log, log[-2000:]
        assert "Float too large" not in log
    assert "THE END" in log
    assert r"\newlabel{tab:mr-test-counter-fitted-synonyms}" in Path("paper.aux").read_text()


def test_the_best_exact_entries_of_each_data_set_ship_in_a_few_megabytes():
    best = list(ship_entries.best_exact([filed.record for filed in published().values()]))
    assert sorted((r.threat.name, r.model.name, r.dataset.name) for r in best) == [
        *(("any", "linear", name) for name in ("agnews", "imdb", "mr")),
        *(("synonyms", "linear", name) for name in ("agnews", "imdb", "mr", "snli")),
        ("synonyms", "local", "snli"),
    ]
    assert all(shipped.shipped_weights(record.model.checkpoint) for record in best)
    sizes = [path.stat().st_size for path in shipped.FOLDER.iterdir()]
    assert len(sizes) == len(best)
    assert max(sizes) < 5e6
    assert sum(sizes) < 18e6


@pytest.mark.slow
def test_shipped_weights_serve_without_a_cache_and_only_with_their_own_table(
    cli, monkeypatch, tmp_path
):
    flags = {"attack": "auto", "examples": 20}
    (record,) = bench.run(model="linear", defense="minimax", set={"train.rows": 300}, **flags)
    checkpoint = Checkpoint.read(stored := weights_file(record.model.checkpoint))
    stored.unlink()
    monkeypatch.setattr(shipped, "FOLDER", tmp_path)
    checkpoint.with_table(Synonyms("none", {})).write(tmp_path / stored.name)
    assert bench.run(model=f"bench:{record.id}", **flags)[0].id == record.id
    checkpoint.weights["model.bias"] += 1
    checkpoint.write(tmp_path / stored.name)
    assert cli("run", f"--model=bench:{record.id}").status == 2


def test_an_id_is_found_on_the_published_board_unless_another_was_named(cli):
    assert Board().find(ENTRY[:8]).id == ENTRY
    Path("empty").mkdir()
    assert cli("show", ENTRY, "--board=empty").status == 2
