"""`--defense A+B+C`, from the flags to the gate."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import bench
from bench.core import registry
from bench.reports.command import command_for
from checkpoints import save_classifier

STACK = "normalise+spelling+minimax"
THEIRS = """
import bench

class Mark(bench.Purifier):
    uses_table = False

    class Settings(bench.Settings):
        mark: str = "a"

    def learn(self, texts):
        return [self.settings.mark]

    def purify(self, text, rng):
        return f"{text} {min(self.words)}"

class Again(Mark):
    pass

asked = lambda texts: [[.2, .8] if text.endswith(" x y") else [.8, .2] for text in texts]
"""


@pytest.fixture
def linear(small):
    return small | {"model": "linear", "examples": 6}


def test_a_stack_is_exported_loaded_proven_verified_gated_and_repeated(linear, cli, trainings):
    (bare,) = bench.run(**linear, defense="minimax", board="bare")
    (record,) = bench.run(**linear, defense=STACK, attack="auto", threat="lookalikes")
    assert (record.defense.name, record.defense.settings["minimax.drop"]) == (STACK, 0)
    assert [wrapper.name for wrapper in record.spec.system.wrappers] == ["normalise", "spelling"]
    (plain,) = bench.run(**linear, defense=STACK, attack="auto", board="plain")
    assert (plain.model.weights, len(trainings)) == (bare.model.weights, 2)
    assert plain.metrics["certified_accuracy"] == plain.metrics["robust_accuracy"]

    assert cli("export", plain.id, "guard", "--board=plain").status == 0
    loaded, inner = bench.load("guard"), bench.load(bare.id, board="bare")
    assert loaded.purify(["a gооd fiml"]) == ["a good film"]
    assert (loaded.predict(["a gооd fiml"]) == inner.predict(["a good film"])).all()
    (answer,) = loaded.prove(["a good film"])
    assert answer.proven != bool(answer.counterexample)

    assert cli("verify", record.id, "--rerun", "--require=texts,swaps,predictions").status == 0
    assert STACK in cli("leaderboard", "--format=markdown").out
    shutil.copytree("leaderboards", "baseline")
    again = cli(*shlex.split(command_for(record))[1:], "--json")
    assert [one["id"] for one in json.loads(again.out)] == [record.id]
    assert cli("check", "--baseline=baseline", "--tolerance=0").status == 0
    bench.run(**linear, defense="spelling+minimax", attack="auto", threat="lookalikes", board="b")
    gate = cli("check", "--baseline=baseline", "--board=b")
    assert (gate.status, f"--defense is spelling+minimax, not {STACK}" in gate.out) == (1, True)


def test_a_stored_model_takes_wrappers_and_keeps_its_own(linear, trainings):
    (bare,) = bench.run(**linear, defense="minimax")
    (whole,) = bench.run(**linear, defense=STACK)
    for stored, defense in ((bare, STACK), (bare, "normalise+spelling"), (whole, None)):
        (record,) = bench.run(model=f"bench:{stored.id}", defense=defense, examples=6)
        assert record.id == whole.id
    assert bench.run(model=f"bench:{whole.id}", defense="minimax", examples=6)[0].id == bare.id
    with pytest.raises(bench.InputError, match="as it is, with its defense minimax"):
        bench.run(model=f"bench:{bare.id}", defense="normalise+adv")
    assert len(trainings) == 1


def test_members_of_a_grid_have_their_order_their_settings_and_their_words(small, cli, monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    Path("own").mkdir()
    Path("own/theirs.py").write_text(THEIRS)
    Path("own/grid.toml").write_text(
        'dataset = "../reviews.csv"\nmodel = "py:theirs.py:asked"\nsource-label = "pos"\n'
        'defense = ["py:theirs.py:Mark+py:theirs.py:Again",\n'
        '"py:theirs.py:Again+py:theirs.py:Mark"]\n'
        'set = { mark.mark = "x", again.mark = "y" }\n'
    )
    with pytest.raises(bench.InputError, match="--trust"):
        bench.run(grid="own/grid.toml", model="py:own/theirs.py:asked", defense="orig")
    records = bench.run(grid="own/grid.toml", trust=True)
    found = {one.defense.name: one.metrics["clean_accuracy"].value for one in records}
    assert found == {"mark+again": 1, "again+mark": 0}
    cli("export", records[0].id, "guard")
    assert bench.load("guard").purify(["fine"]) == ["fine x y"]


@pytest.mark.parametrize(
    ("defense", "said"),
    [
        ("minimax+normalise", "must come last"),
        ("adv+minimax", "at most one defense that trains"),
        ("normalise+normalise", "only once"),
        ("normalise+all", "name each of its members"),
        ("normalise+speling", "Did you mean 'spelling'"),
        ("normalise+", "Unknown defense"),
    ],
)
def test_a_stack_that_cannot_be_is_refused(linear, defense, said):
    with pytest.raises(bench.InputError, match=said):
        bench.run(**linear, defense=defense)


def test_a_wrapper_has_the_versions_of_its_bases(linear, monkeypatch, capsys):
    monkeypatch.setattr(registry, "_admitted", {})
    base = registry.load("defense", "normalise", bench.Purifier)
    Path("mine.py").write_text(
        f"from {base.__module__} import {base.__name__} as Base\nclass Mine(Base):\n    version = 1"
    )
    (record,) = bench.run(**linear, defense="py:mine.py:Mine+minimax")
    bench.load(record.id)
    assert "may not predict" not in capsys.readouterr().err
    monkeypatch.setattr(base, "version", 9)
    bench.load(record.id)
    assert f"{base.__name__} is at version 9" in capsys.readouterr().err


FIRST_SUBSTITUTE = """
import bench
class First(bench.Purifier):
    def purify(self, text, rng):
        return " ".join((self.synonyms.entries.get(word) or [word])[0] for word in text.split())
"""


def test_a_wrapper_with_another_table_is_not_served_the_first_one_s_outcomes(small, capsys):
    save_classifier(Path("classifier"))
    Path("p.py").write_text(FIRST_SUBSTITUTE)
    Path("other.json").write_text('{"good": ["awful"]}')
    flags = small | {"model": "./classifier", "defense": "py:p.py:First", "set": {}, "examples": 2}
    for table, is_cached in (("table.json", False), ("other.json", False), ("table.json", True)):
        bench.run(**flags, attack="random", train_synonyms=table)
        assert ("outcomes of random are cached" in capsys.readouterr().err) == is_cached


def test_a_wrapper_around_an_export_takes_settings_and_its_command_repeats_them(linear, cli):
    (stored,) = bench.run(**linear | {"defense": "spelling", "attack": None})
    assert cli("export", stored.id, "guard").status == 0
    Path("other.csv").write_text("text,label\na goood film,pos\nan awfull plot,neg\n")
    flags = {"dataset": "other.csv", "model": "bench:guard", "defense": "spelling"}
    (record,) = bench.run(**flags, set={"spelling.distance": 2}, board="one")
    assert record.defense.settings["distance"] == 2 != stored.defense.settings["distance"]
    assert cli(*shlex.split(command_for(record))[1:], "--board=again").status == 0
    assert next(Path("again").glob("*.json")).name.endswith(f"{record.id}.json")
