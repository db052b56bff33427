"""A record's command runs in the folder of its run, and the record names no other folder."""

import json
import shlex
from pathlib import Path

import pytest

import bench
from bench.core import registry
from bench.core.files import from_here
from bench.reports.command import command_for
from bench.results.board import Board
from checkpoints import save_classifier

FILES = {
    "my data/reviews.csv": "text,label\na good film,pos\na bad film,neg\ngood fun,pos\n",
    "models/m.py": "f = lambda texts: [[.2, .8] if 'good' in t else [.8, .2] for t in texts]",
    "lists/table.json": '{"good": ["fine"], "film": ["movie"]}',
    "lists/keep.txt": "film\n",
    "plugins/same.py": "import bench\nclass Same(bench.Purifier):\n"
    "    def purify(self, text, rng):\n        return text\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    for name, content in FILES.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def run_under(root, **flags):
    (record,) = bench.run(
        dataset=f"{root}my data/reviews.csv",
        model=f"py:{root}models/m.py:f",
        defense=f"py:{root}plugins/same.py:Same",
        synonyms=f"{root}lists/table.json",
        protect=f"{root}lists/keep.txt",
        attack="exact",
        **flags,
    )
    return record


@pytest.mark.parametrize(
    ("root", "name"), [("", None), ("{}/", "mine"), ("~/project/", "v2:f"), ("../project/", None)]
)
def test_the_command_gives_the_same_record(project, cli, monkeypatch, root, name):
    monkeypatch.setenv("HOME", str(project.parent))
    record = run_under(root.format(project), name=name)
    assert project.parent.name not in record.model_dump_json()
    assert "~" not in record.model_dump_json()
    registry._admitted.clear()
    again = cli(*shlex.split(command_for(record))[1:], "--json")
    assert [one["id"] for one in json.loads(again.out)] == [record.id]
    assert len(list(Path("leaderboards/local").glob("*.json"))) == 1


def test_a_full_path_outside_the_folder_is_left_for_the_reader(project, monkeypatch):
    monkeypatch.chdir(project / "models")
    record = run_under(f"{project}/")
    words = shlex.split(command_for(record))
    assert {"--dataset=YOUR_FOLDER/reviews.csv", "--model=py:m.py:f"} <= {*words}
    assert "my data" not in record.model_dump_json()


def test_a_relative_path_never_spells_the_home_folder(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project / "models"))
    assert from_here("models/m.py") == from_here("../project/models/m.py") == "YOUR_FOLDER/m.py"
    assert from_here(project / "lists") == "./lists"


def test_a_trained_model_s_tables_and_vectors_are_found(small, cli):
    Path("lists").mkdir()
    Path("lists/table.json").write_text(FILES["lists/table.json"])
    Path("lists/other.json").write_text('{"bad": ["poor"]}')
    Path("lists/v.txt").write_text("good 1 0\nbad 0 1\n")
    own = {"synonyms": "lists/table.json", "vectors": "lists/v.txt", "defense": "adv"}
    (record,) = bench.run(**small | own, train_synonyms="lists/other.json")
    again = cli(*shlex.split(command_for(record))[1:], "--json")
    assert [one["id"] for one in json.loads(again.out)] == [record.id]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"model": "models/c", "defense": "adv", "labels": "pos,neg"},
        {"model": "bert", "set": {"bert.encoder": "models/c"}},
    ],
)
def test_a_transformer_that_was_trained_from_a_folder_is_trained_again(small, cli, flags):
    Path("models").mkdir()
    save_classifier(Path("models/c"), labels=("LABEL_0", "LABEL_1"))
    settings = {"train.epochs": 1, **flags.get("set", {})}
    (record,) = bench.run(**small | flags | {"set": settings, "examples": 4})
    again = cli(*shlex.split(command_for(record))[1:], "--json")
    assert [one["id"] for one in json.loads(again.out)] == [record.id]


def test_a_stored_model_s_command_finds_the_files_that_it_was_trained_from(small, cli):
    Path("lists").mkdir()
    Path("lists/table.json").write_text(FILES["lists/table.json"])
    Path("lists/v.txt").write_text("good 1 0\nbad 0 1\n")
    (first,) = bench.run(**small | {"synonyms": "lists/table.json", "vectors": "lists/v.txt"})
    (record,) = bench.run(model=f"bench:{first.id}", attack="pwws", examples=4)
    words = shlex.split(command_for(record))
    assert {"--synonyms=lists/table.json", "--vectors=lists/v.txt"} <= {*words}
    assert [one["id"] for one in json.loads(cli(*words[1:], "--json").out)] == [record.id]


def test_a_label_with_a_comma_is_quoted(project, cli):
    Path("own.csv").write_text('text,label\na good film,"good, very"\na bad film,poor\n')
    flags = ["--dataset=own.csv", "--model=py:models/m.py:f", "--synonyms=lists/table.json"]
    (first,) = json.loads(cli("run", *flags, '--labels=poor, "good, very"', "--json").out)
    assert first["dataset"]["labels"] == ["poor", "good, very"]
    assert first["metrics"]["clean_accuracy"]["value"] == 1
    again = cli(*shlex.split(command_for(Board().find(first["id"])))[1:], "--json")
    assert [one["id"] for one in json.loads(again.out)] == [first["id"]]
