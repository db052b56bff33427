"""What a branch of the hub names, after a new commit to it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import bench
from bench.contracts.toy_transformers import save_gpt2
from bench.core.storage import portable
from bench.core.storage.hub_branches import steady_branches
from bench.core.storage.pretrained import folder_digest, model_folder
from bench.data.imdb import Imdb
from bench.models.bert import Bert
from checkpoints import save_classifier

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def main(mock_hub):
    return mock_hub.folder / "me/model/resolve/main"


def push(hub, folder):
    """A commit that negates every weight."""
    file = folder / "model.safetensors"
    save_file({name: -tensor for name, tensor in load_file(file).items()}, file, {"format": "pt"})
    hub.commits.append(NEW)


def prepare(monkeypatch, read):
    with portable.noting_needs() as needs:
        read()
    portable.gather(needs, Path("portable").absolute())
    monkeypatch.setenv("BENCH_CACHE", str(Path("portable").absolute()))


@pytest.mark.parametrize(
    ("flags", "save"),
    [
        ({"model": "hf:me/model"}, save_classifier),
        ({"model": "prompt:me/model", "prompt": "prompt.txt"}, save_gpt2),
    ],
)
def test_each_run_measures_the_latest_commit(mock_hub, main, data, flags, save):
    save(main)
    (old,) = bench.run(**data, **flags)
    push(mock_hub, main)
    (new,) = bench.run(**data, **flags)
    (local,) = bench.run(**data, **flags | {"model": flags["model"].replace("me/model", str(main))})
    assert (old.model.revision, new.model.revision) == (OLD, NEW)
    assert old.model.weights != new.model.weights == local.model.weights


def test_an_encoder_follows_its_branch_and_a_commit_stays(mock_hub, main):
    settings, old = Bert.Settings(encoder="me/model"), folder_digest(save_classifier(main))
    assert Bert.resources(settings)["weights"] == old
    push(mock_hub, main)
    assert Bert.resources(settings)["weights"] == folder_digest(main) != old
    mock_hub.requests.clear()
    assert (folder_digest(model_folder(f"me/model@{OLD}")), mock_hub.requests) == (old, [])


def test_a_push_during_a_run_mixes_no_two_models(mock_hub, main):
    save_classifier(main)
    with steady_branches():
        first = model_folder("me/model")
        push(mock_hub, main)
        with steady_branches():  # Another run on the same cache.
            assert model_folder("me/model").name == NEW
        assert model_folder("me/model") == first


@pytest.mark.parametrize("fault", ["offline", "down"])
def test_without_the_hub_a_notice_gives_the_commit(mock_hub, main, capsys, monkeypatch, fault):
    save_classifier(main)
    model_folder("me/model")
    push(mock_hub, main)
    model_folder("me/model")
    assert "cached commit" not in capsys.readouterr().err
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", fault == "offline")
    mock_hub.refusal += [503, "Down"]
    assert model_folder("me/model").name == NEW
    assert f"the cached commit {NEW}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "refusal", [(401, "GatedRepo"), (404, "RevisionNotFound"), (401, ""), (403, ""), (404, "")]
)
def test_a_branch_that_the_hub_refuses_is_not_taken_from_the_cache(mock_hub, main, refusal):
    save_classifier(main)
    model_folder("me/model")
    mock_hub.refusal += refusal
    with pytest.raises(bench.InputError, match=f"{OLD}, set HF_HUB_OFFLINE=1"):
        model_folder("me/model")


def test_a_new_commit_that_cannot_be_loaded_does_not_leave_the_old_one(mock_hub, main):
    save_classifier(main)
    model_folder("me/model")
    push(mock_hub, main)
    (main / "model.safetensors").unlink()
    with pytest.raises(bench.InputError, match=r"has no model\.safetensors"):
        model_folder("me/model")


def test_a_file_that_is_only_out_of_reach_is_not_said_to_be_missing(mock_hub, main):
    save_classifier(main)
    (model_folder("me/model") / "model.safetensors").unlink()
    shutil.rmtree("hub/models--me--model/trees", ignore_errors=True)  # Older clients keep none.
    mock_hub.refusal += [503, "Down"]
    with pytest.raises(bench.InputError, match="Could not download me/model"):
        model_folder("me/model")


def test_a_prepared_copy_gives_way_to_a_new_commit(mock_hub, main, monkeypatch, capsys):
    old = folder_digest(save_classifier(main))
    prepare(monkeypatch, lambda: model_folder("me/model"))
    shutil.rmtree("hub")
    assert model_folder("me/model").is_relative_to(Path("portable").absolute())
    push(mock_hub, main)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert folder_digest(model_folder("me/model")) == old
    assert OLD in capsys.readouterr().err
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert folder_digest(model_folder("me/model")) == folder_digest(main)


def test_a_copy_that_names_no_commit_still_serves_offline(mock_hub, main, monkeypatch, capsys):
    files = list(save_classifier(main).iterdir())
    prepare(monkeypatch, lambda: [portable.needed(f, "me/model at main", f.name) for f in files])
    mock_hub.refusal += [503, "Down"]
    assert folder_digest(model_folder("me/model")) == folder_digest(main)
    assert "unknown commit" in capsys.readouterr().err


@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_data_set_follows_its_branch(mock_hub, monkeypatch, is_prepared):
    folder = mock_hub.folder / "datasets/stanfordnlp/imdb/resolve/main/plain_text"
    folder.mkdir(parents=True)
    monkeypatch.setattr(Imdb, "revision", "main")

    def texts_after(word):
        for split in ("train", "test"):
            rows = pd.DataFrame({"text": [word, split], "label": [0, 1]})
            rows.to_parquet(folder / f"{split}-00000-of-00001.parquet")
        data = Imdb(Imdb.Settings()).load()
        return [*data.train.texts, *data.test.texts]

    assert texts_after("old") == ["old", "train", "old", "test"]
    if is_prepared:
        prepare(monkeypatch, lambda: texts_after("old"))
    mock_hub.commits.append(NEW)
    assert texts_after("new") == ["new", "train", "new", "test"]
