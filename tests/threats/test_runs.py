"""--threat and --train-synonyms, from the flags to the board."""

import json
import shlex
from pathlib import Path

import pytest

import bench
from bench.contracts.toy import TABLE, attack_texts, flips_when, offline, weighted
from bench.core import registry
from bench.reports.command import command_for
from bench.runner.inputs import weights_file
from bench.training.checkpoint import Checkpoint
from harness import with_flags

OTHER = {"good": ["so", "splendid"], "bad": ["cast", "rotten"], "great": ["quite"], "awful": ["a"]}


@pytest.fixture
def other():
    Path("other.json").write_text(json.dumps(OTHER))
    return "other.json"


def swaps_trained_on(record):
    return Checkpoint.read(weights_file(record.model.checkpoint)).vocabulary.synonyms.entries


@pytest.mark.slow
def test_each_threat_has_its_own_table_with_edits_first(small, cli, trainings):
    threats = "synonyms,typos, Typos + lookalikes,lookalikes+typos"
    records = bench.run(**small, threat=threats, attack="auto", examples=8)
    assert [one.threat.name for one in records] == ["synonyms", "typos", "lookalikes+typos"]
    assert len(trainings) == 1
    tables = cli("leaderboard", "--format", "markdown").out.split("reviews.csv (test), ")[1:]
    assert [table.split()[0].strip("*") for table in tables] == [
        "lookalikes+typos",
        "table.json",
        "typos",
    ]
    assert ["| Clean | 1 edit | 2 edits | 3 edits | Few edits | auto |" in t for t in tables] == [
        True,
        False,
        True,
    ]
    assert "synonyms" not in cli("leaderboard", "--threat", "typos+lookalikes").out
    for record in records:
        checked = cli("verify", record.id, "--synonyms", "table.json", "--rerun")
        assert checked.status == 0, checked.out


def test_the_usual_threat_spelt_out_is_the_same_cell(small):
    usual = {"attack": "pwws", "examples": 8, "defense": "adv"}
    (plain,) = bench.run(**small, **usual)
    (spelt,) = bench.run(**small, **usual, threat="SYNONYMS", train_synonyms="./table.json")
    assert spelt.id == plain.id


@pytest.mark.parametrize("costly", [False, True])
@pytest.mark.slow
def test_the_figures_by_edits_are_those_of_the_shortest_success(costly):
    """Each text falls to a known number of typos, and to many more by a likelier way."""
    words = ["awful", "dreary", "tedious", "clumsy", "shallow", "dismal"]
    rare = ["awfil", "dresry", "tedioys", "clumay"]
    weights = dict.fromkeys(words, 0.1) | dict.fromkeys(rare, -0.9)
    weights |= {f"b{n}": n - 1.1 for n in range(1, 5)}
    texts = [" ".join([f"b{n}", *words]) for n in range(1, 5)]
    flags = {"threat": "typos", "set": {"py.costly": costly}}
    record, outcomes = attack_texts(weighted(weights), texts, None, "auto", **flags)
    assert [len(outcome.swaps) for outcome in outcomes] == [1, 2, 3, 4]
    assert [record.metrics[f"robust_within_{n}"].value for n in (1, 2, 3)] == [0.75, 0.5, 0.25]


@pytest.mark.slow
def test_a_model_trained_with_one_table_is_attacked_with_another(small, other, cli, trainings):
    usual = small | {"defense": "ibp", "attack": "auto", "examples": 20}
    (own,) = bench.run(**usual)
    (crossed,) = bench.run(**usual | {"synonyms": other}, train_synonyms="table.json")
    assert (len(trainings), crossed.model.weights) == (1, own.model.weights)
    assert (crossed.threat.synonyms, crossed.threat.train_synonyms) == (other, "table.json")
    swaps = [swap for outcome in crossed.outcomes for swap in outcome.swaps]
    assert swaps and all(swap.new in OTHER[swap.old] for swap in swaps)
    assert any("as unknown words" in warning for warning in crossed.warnings)

    (again,) = bench.run(model=f"bench:{own.id}", synonyms=other, attack="auto", examples=20)
    assert again.id == crossed.id
    (back,) = bench.run(
        model=f"bench:{again.id}", synonyms="table.json", attack="auto", examples=20
    )
    assert back.id == own.id
    assert cli(*shlex.split(command_for(crossed))[1:], "--json").out.count(crossed.id)
    checked = cli("verify", crossed.id, "--synonyms", other, "--rerun")
    assert checked.status == 0, checked.out

    bench.run(**usual | {"synonyms": other})
    board = cli("leaderboard", "--format", "markdown").out
    assert (board.count("| ibp |"), board.count("| ibp train-synonyms=table.json |")) == (2, 1)
    Path(other).unlink()
    assert bench.load(crossed.id).predict(["a good film"]).shape == (1, 2)


@pytest.mark.parametrize(
    ("threat", "asked", "good", "label"),
    [
        ("typos", None, ["<unk>"], "typos"),
        ("synonyms+typos", None, ["fine", "decent", "<unk>"], "table.json+typos"),
        ("synonyms", "typos", ["<unk>"], "typos"),
        ("typos", "synonyms", ["fine", "decent"], "table.json"),
        ("synonyms", "other.json + typos", ["so", "splendid", "<unk>"], "other.json+typos"),
    ],
)
@pytest.mark.slow
def test_what_a_defense_trains_on(small, other, cli, threat, asked, good, label):
    flags = {"threat": threat, "train_synonyms": asked, "attack": "pwws", "examples": 8}
    (record,) = bench.run(**small, defense="adv", **flags)
    assert (swaps_trained_on(record)["good"], record.threat.trained_on) == (good, label)
    assert ("adv was not trained on typos." in record.warnings) == (asked == "synonyms")
    swaps = [swap for outcome in record.outcomes for swap in outcome.swaps]
    assert threat != "synonyms" or all(swap.new in TABLE[swap.old] for swap in swaps)
    assert record.id in cli(*shlex.split(command_for(record))[1:], "--json").out
    checked = cli("verify", record.id, "--synonyms", record.threat.synonyms, "--rerun")
    assert checked.status == 0, checked.out


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bow", "bert"])
@pytest.mark.parametrize("defense", ["adv", "ran", "dne", "ibp"])
def test_each_defense_trains_on_typos_and_lookalikes_or_says_what_it_cannot(small, model, defense):
    flags = small | {
        "model": model,
        "defense": defense,
        "set": {"train.epochs": 1} | offline(model),
    }
    if (model, defense) == ("bert", "ibp"):
        with pytest.raises(bench.InputError, match="interval bounds"):
            bench.run(**flags, threat="typos")
        return
    (record,) = bench.run(**flags, threat="lookalikes+typos", attack="pwws", examples=4)
    said = " ".join(record.warnings)
    assert record.counts.error == record.counts.refused == 0
    assert bool(record.spec.system.source.copies) == (defense in ("adv", "ran"))
    assert "that are one piece" not in said
    assert ("few typos of each word" in said) == ((model, defense) == ("bert", "dne"))
    assert ("Interval bounds do not apply" in said) == (defense == "ibp")
    assert ("that are several tokens" in said) == (model == "bow" and defense in ("dne", "ibp"))


@pytest.mark.slow
def test_look_alikes_are_visible_in_the_terminal_and_on_the_site(small, cli):
    Path("mine.py").write_text(
        "def predict(texts):\n"
        "    says = lambda t: ('good' in t or 'great' in t) == t.isascii()\n"
        "    return [[0.1, 0.9] if says(t) else [0.9, 0.1] for t in texts]\n"
    )
    flags = {"model": "py:mine.py:predict", "dataset": "reviews.csv", "examples": 6}
    (record,) = bench.run(**flags, threat="lookalikes", attack="auto")
    shown = cli("show", record.id).out
    cli("leaderboard", "--html", "site")
    page = Path(f"site/records/{record.id}.html").read_text("utf-8")
    hidden = {c for o in record.outcomes for s in o.swaps for c in s.new if not c.isascii()}
    assert hidden
    for character in hidden:
        assert f"<U+{ord(character):04X}>" in shown and character not in shown
        assert f"&lt;U+{ord(character):04X}&gt;" in page and character not in page


def test_the_gate_sees_a_fall_in_the_accuracy_within_one_edit(cli):
    Path("rows.csv").write_text(
        "text,label\n" + "".join(f"awful dreary n{n},0\n" for n in range(9))
    )
    for needed, board in ((1, "baseline"), (2, "board")):
        Path(board).mkdir()
        Path(board, "mine.py").write_text(
            "def predict(texts):\n"
            f"    says = lambda t: ('awful' in t.split()) + ('dreary' in t.split()) >= {needed}\n"
            "    return [[0.9, 0.1] if says(t) else [0.1, 0.9] for t in texts]\n"
        )
        flags = {"dataset": "rows.csv", "threat": "typos", "attack": "auto", "labels": "0,1"}
        bench.run(**flags, model=f"py:{board}/mine.py:predict", name="mine", board=board)
    checked = cli("check", "--board", "board", "--baseline", "baseline")
    assert checked.status == 1
    assert "Accuracy within 1 edit(s) fell from 100.0 to 0.0" in checked.out
    assert "Robust accuracy went from 0.0 to 0.0" in checked.out


def test_a_threat_from_a_file_needs_trust_in_a_grid(small_flags, cli, monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    Path("c++").mkdir()
    Path("c++/own.py").write_text(
        "import bench\nclass Shout(bench.Threat):\n"
        "    def substitutes(self, token):\n        return [token + '!!']\n"
    )
    Path("c++/grid.toml").write_text("threat = 'typos+py:own.py:Shout'\nattack = 'pwws'\n")
    command = ["run", *small_flags, "--examples=4", "--grid=c++/grid.toml"]
    assert "--trust" in cli(*command).err
    assert "shout+typos" in cli(*command, "--trust").out


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--threat=typo"], "typos"),
        (["--threat=typos+"], "threat"),
        (["--threat="], "--threat is empty"),
        (["--train-synonyms=typos"], "a defense that this run trains on swaps"),
        (["--defense=adv", "--train-synonyms=strict"], "Name its table"),
        (["--defense=adv", "--train-synonyms=wordnet+counter-fitted"], "one table"),
        (["--defense=adv", "--train-synonyms=missing.json"], "missing.json"),
        (["--set=strict.threshold=1"], "applies to nothing"),
    ],
)
def test_bad_flags_are_refused_before_any_training(small_flags, cli, trainings, flags, said):
    result = cli("run", *with_flags(small_flags, *flags))
    assert (result.status, trainings) == (2, [])
    assert said in result.err


def test_a_threat_with_nothing_to_edit_says_so():
    record, _ = attack_texts(flips_when(lambda _: False), ["a b c"], None, threat="typos")
    assert "substitutes in typos. Nothing to swap" in record.warnings[0]
