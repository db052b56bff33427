import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import torch

from bench.contracts.toy import reviews, tiny, write_csv
from bench.core import progress
from bench.core.storage import cache
from bench.runner import training
from harness import with_flags

BENCH = [sys.executable, "-m", "bench"]
MODEL = """
print("loading")
def predict(texts):
    if any("boom" in text for text in texts):
        raise RuntimeError("no")
    return [[0.1, 0.9] if "good" in text else [0.9, 0.1] for text in texts]
"""


@pytest.fixture
def own(tmp_path):
    """The flags that attack a user's function on a user's file."""
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "table.json").write_text('{"good": ["fine"]}')
    rows = [("a good film [red]🎬\x1b[2J", "pos"), ("a bad film", "neg")]
    data, model = write_csv(tmp_path / "own.csv", rows), tmp_path / "model.py"
    flags = [f"--dataset={data}", f"--model=py:{model}:predict", "--synonyms=table.json"]
    return ["run", *flags, "--labels=neg,pos", "--attack=pwws"]


def test_a_run_ends_in_a_table_and_marked_swaps(cli, own):
    run = cli(*own)
    assert run.status == 0
    assert "100.0 (34.2-100.0)  50.0 (9.5-90.5)" in run.out
    assert "a [good -> fine] film [red]🎬\\x1b[2J" in run.out
    assert "loading" not in run.out


def test_json_is_all_that_is_printed_and_matches_the_board(cli, own, tmp_path):
    run = cli(*own, "--json")
    assert json.loads(run.out) == json.loads(cli("leaderboard", "--json").out)
    assert json.loads(run.out)[0]["model"]["name"] == "py:model.py:predict"
    assert str(tmp_path) not in run.out
    assert len(list((tmp_path / "leaderboards/local").glob("*.json"))) == 1


def test_show_restores_the_texts_and_notices_changed_data(cli, own, tmp_path):
    name = json.loads(cli(*own, "--json", "--board=b").out)[0]["id"]
    (tmp_path / "own.csv").rename(tmp_path / "moved.csv")
    assert "--dataset" in cli("show", name, "--board=b").err
    show = ["show", name, "--board=b", "--dataset=moved.csv"]
    fooled, held = sorted(json.loads(cli(*show, "--json").out), key=lambda o: o["row"])
    assert fooled["adversarial"] == "a fine film [red]🎬\x1b[2J"
    assert fooled["swaps"] == [{"start": 2, "end": 6, "old": "good", "new": "fine"}]
    assert (held["text"], held["label"], held["adversarial"]) == ("a bad film", "neg", None)
    assert "good -> fine (1)" in cli(*show).out
    write_csv(tmp_path / "moved.csv", reviews())
    changed = cli(*show)
    assert changed.status == 2
    assert "the data has changed" in changed.err


def test_an_edited_function_is_measured_again(cli, own, tmp_path):
    cli(*own)
    (tmp_path / "model.py").write_text(MODEL.replace('"good"', '"bad" not'))
    assert json.loads(cli(*own, "--json").out)[0]["counts"]["held"] == 2
    assert len(json.loads(cli("leaderboard", "--json").out)) == 2


def test_an_example_that_fails_gives_exit_status_1(cli, own, tmp_path):
    write_csv(tmp_path / "own.csv", [("good", "pos"), ("boom", "neg")])
    run = cli(*own, "--json")
    assert run.status == 1
    assert json.loads(run.out)[0]["counts"]["error"] == 1
    assert "The example at line 3 failed: RuntimeError: no" in run.err


def test_the_board_in_every_format_keeps_a_user_s_text_as_text(cli, own):
    cli(*own, "--name", "=a|[b]<i>")
    cli(*own, "--name", "capped", "--max-swaps", "1")
    table = cli("leaderboard").out
    assert "=a|[b]<i>" in table
    assert table.count("Seeds") == 2  # Two threat models, so two tables.
    markdown = cli("leaderboard", "--format", "markdown", "--records").out
    assert (
        r"| =a\|\[b\]\<i\> | orig | pwws | 100.0 (34.2-100.0) | 50.0 (9.5-90.5) | 2 |" in markdown
    )
    rows = list(csv.DictReader(io.StringIO(cli("leaderboard", "--format", "csv").out)))
    assert [(row["model"], row["robust_accuracy"], row["max_swaps"]) for row in rows] == [
        ("'=a|[b]<i>", "0.5", ""),
        ("capped", "0.5", "1"),
    ]


def test_rows_that_differ_only_in_a_setting_say_so(cli, own):
    cli(*own)
    cli(*own, "--set", "pwws.max_share=0.5")
    table = cli("leaderboard").out
    assert "pwws max_share=0.5" in table
    assert "pwws max_share=0.15" in table


def test_list_shows_settings_and_a_broken_plugin_stops_nothing(cli, install):
    install("brittle", "import not_there", "[bench.attacks]\nbrittle = brittle:Attack\n")
    listing = cli("list")
    assert listing.status == 0
    for expected in (
        "dne.alpha=0.1 (1.0 on agnews, 1.0 on snli)",
        "ga.population=60",
        "train.epochs=20",
    ):
        assert expected in listing.out
    attacks = {
        plugin["name"]: plugin for plugin in json.loads(cli("list", "--json").out)["attacks"]
    }
    assert "not_there" in attacks["brittle"]["broken"]
    assert attacks["ga"]["broken"] is None


def test_two_plugins_with_one_name_are_an_error_that_names_both(cli, own, install):
    install("rival", "", "[bench.attacks]\npwws = rival:Attack\n")
    assert "rival and robust-text-bench" in cli(*own).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--defense", "orig,dnee"], "Did you mean 'dne'?"),
        (["--attack", "pws"], "Did you mean 'pwws'?"),
        (["--model", "lsmt"], "Did you mean 'lstm'?"),
        (["--dataset", "imbd"], "Did you mean 'imdb'?"),
        (["--synonyms", "wordnett"], "Did you mean 'wordnet'?"),
        (["--vectors", "mini"], "Did you mean 'minilm'?"),
        (["--dataset", "reviews.csv,missing.csv"], "missing.csv: No such file"),
        (["--synonyms", "missing.json"], "missing.json: No such file"),
        (["--model", "py:missing.py:predict"], "no Python file missing.py"),
        (["--model", "py:model.py:predikt"], "Did you mean 'predict'?"),
        (["--model", "py:model.py:predict", "--defense", "dne"], "be trained by bench"),
        (["--defense", "orig,dne", "--set", "dne.alpha=-1"], "dne.alpha=-1 is not allowed"),
        (["--defense", "dne", "--set", "dne.alpha=nan"], "dne.alpha=nan is not allowed"),
        (["--defense", "dne", "--set", "dne.alfa=1"], "Did you mean 'dne.alpha'"),
        (["--set", "dne.alpha=1"], "applies to nothing in this run"),
        (["--set", "epochs"], "SECTION.NAME=VALUE"),
        (["--set", "train.epochs=9"], "given twice"),
        (["--model", "bert", "--defense", "ibp"], "interval bounds through its layers, and bert"),
        (["--model", "decomatt"], "needs a model that can classify single texts"),
        (["--model", "bow,bert", "--set", "bert.encoder=./none"], "no folder ./none"),
        (["--attack", "ga-lm", "--set", "ga-lm.model=."], "has no config.json"),
        (["--model=bert,bow", "--set=bert.encoder=bert", "--vectors=model.py"], "model.py, line"),
        (["--split", "hard"], "has no hard split"),
        (["--vectors", "missing.txt"], "missing.txt: No such file"),
        (["--dataset", "~nobody9/x.csv"], "No such file"),
        (["--set", "train.clip=1e300"], "train.clip=1e300 is not allowed"),
        (["--model", "py:model.py:predict,py:./model.py:predict"], "one name on the board"),
        (["--labels", "a,b"], "--labels is for a model of your own"),
        (["--examples", "0"], "--examples 0"),
        (["--max-queries", "0"], "--max-queries 0"),
        (["--seed", "one"], "--seed one"),
        (["--attack", ""], "--attack is empty"),
        (["--device", "gpu"], "Unknown device 'gpu'"),
        (["--device", "cuda"], "needs a CUDA GPU"),
        (["--board", "reviews.csv/board"], "Cannot write the board"),
    ],
)
def test_bad_input_exits_2_with_its_cause_before_any_training(
    cli, small_flags, flags, cause, monkeypatch, tmp_path
):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "bert").symlink_to(tiny("bert"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("training began"))
    run = cli("run", *with_flags(small_flags, *flags))
    assert (run.status, run.out) == (2, "")
    assert cause in run.err
    assert not (tmp_path / "leaderboards").exists()


@pytest.mark.slow
def test_no_network_and_no_cache_exits_2(tmp_path):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    run = subprocess.run([*BENCH, "run"], env=env, capture_output=True, text=True)
    assert run.returncode == 2
    assert "all-MiniLM-L6-v2" in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize("command", ["--help", "run --help", "list", "leaderboard", "cache"])
def test_the_quick_commands_import_nothing_heavy(command):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *BENCH[1:], *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "scipy"}
    assert command == "leaderboard" or "pandas" not in imported


@pytest.mark.slow
def test_the_record_is_saved_before_printing_fails(own, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*BENCH, *own], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert "Traceback" not in run.stderr
    assert len(list(tmp_path.glob("leaderboards/local/*.json"))) == 1


@pytest.mark.slow
def test_a_terminal_without_utf_8_gets_bars_and_the_result(own):
    master, terminal = pty.openpty()
    env = os.environ | {"PYTHONIOENCODING": "ascii", "TERM": "xterm", "COLUMNS": "100"}
    run = subprocess.Popen([*BENCH, *own], env=env, stdout=terminal, stderr=terminal)
    os.close(terminal)
    screen = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while chunk := os.read(master, 4096):
            screen += chunk
    os.close(master)
    assert run.wait() == 0
    assert b"Attacking with pwws" in screen
    assert b"\\U0001f3ac" in screen


def test_off_a_terminal_progress_is_plain_lines_with_the_time_left(monkeypatch, capsys):
    clock = iter([0, 5, 20])
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", lambda: next(clock))
        with progress.track("Training", 100, done=50) as advance:
            advance(5)
            advance(5)
    assert capsys.readouterr().err == "Training: 60 of 100, about 1 min 20 s left\n"


def test_the_worst_case_is_not_taken_across_files_of_one_name(cli, own, tmp_path):
    (tmp_path / "b").mkdir()
    write_csv(tmp_path / "b/own.csv", [("bad", "neg"), ("good", "pos")])
    assert (
        "Held against every attack" not in cli(*with_flags(own, "--dataset=own.csv,b/own.csv")).out
    )
    assert "own.csv, seed 0: 50.0" in cli(*with_flags(own, "--attack=pwws,ga")).out


@pytest.mark.slow
def test_what_a_model_writes_to_the_descriptor_stays_out_of_the_json(own, tmp_path):
    (tmp_path / "model.py").write_text(MODEL + "import os; os.write(1, b'native')")
    assert json.loads(subprocess.run([*BENCH, *own, "--json"], capture_output=True).stdout)


def test_a_dry_run_lists_the_cells_and_what_is_cached_and_runs_nothing(cli, small_flags):
    cli("run", *small_flags, "--attack=pwws", "--examples=5")
    flags = with_flags(
        small_flags, "--model=bow,decomatt", "--defense=orig,ran", "--attack=pwws,ga"
    )
    run = cli("run", *flags, "--examples=9", "--dry-run", "--json")
    keys = ("defense", "attack", "weights_cached", "outcomes_cached")
    assert [tuple(cell[key] for key in keys) for cell in json.loads(run.out)] == [
        ("orig", "pwws", "yes", 5),
        ("orig", "ga", "yes", 0),
        ("ran", "pwws", "no", 0),
        ("ran", "ga", "no", 0),
    ]
    assert "Left out: decomatt with reviews.csv" in run.err
    assert "Weights cached" in cli("run", *flags, "--dry-run").out
    assert len(json.loads(cli("leaderboard", "--json").out)) == 1


def test_list_shows_which_models_a_defense_fits(cli):
    defenses = {d["name"]: d["models"] for d in json.loads(cli("list", "--json").out)["defenses"]}
    assert defenses["ibp"] == ["bow", "cnn", "decomatt", "infersent", "local", "lstm"]
    assert "bert" in defenses["dne"]


def test_a_dry_run_neither_waits_for_a_run_nor_rebuilds_damaged_weights(cli, small_flags):
    cli("run", *small_flags, "--attack=pwws")
    files = {entry.kind: entry.path for entry in cache.entries()}
    command = ["run", *small_flags, "--attack=pwws", "--dry-run", "--json"]
    with cache.locked(files["outcomes"]), cache.locked(files["models"]):
        assert json.loads(cli(*command).out)[0]["outcomes_cached"] == 24
    files["models"].write_text("damaged")
    assert json.loads(cli(*command).out)[0]["weights_cached"] == "no"
