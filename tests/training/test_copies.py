"""Training on edited copies of the texts, where no table holds the threat."""

import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import bench
from bench.contracts.toy import defended, review_splits
from bench.core.registry import Choice
from bench.reports.command import command_for
from bench.runner.plan import plan
from bench.runner.training import Training
from bench.spec.flags import Flags
from bench.threats.threat_model import Member, ThreatModel
from bench.training.copies import Editor
from bench.training.loop import train
from bench.training.settings import TrainSettings

ROWS = bench.Split(["win cash now", "see you", "on my way", "the invoice"], [1, 0, 0, 2])


def threat_of(*names, **settings):
    table = bench.Synonyms("", {})
    choices = (Choice.of("threat", bench.Threat, name, settings) for name in names)
    members = [Member(c.plugin(c.settings, table, "cpu"), {"name": c.name}) for c in choices]
    return ThreatModel(table, members=members)


def copies_of(editor, text, own, max_tokens=300, share=1):
    each = editor.copies(text, own, 60, share, max_tokens, np.random.default_rng(0))
    return ["".join(parts) for parts in each]


def added(copies, text):
    assert all(text in copy for copy in copies)
    return {word for copy in copies for word in copy.replace(text, " ").split()}


def training_of(small, **flags):
    flags = small | flags | {"set": small["set"] | flags.get("set", {})}
    return Training(plan(Flags(**flags))[0][0])


@pytest.mark.parametrize("name", ["disguise", "lookalikes"])
def test_a_copy_is_within_the_threat_and_a_harmless_text_gets_one_edit(name):
    threat, text = threat_of(name), "win cash now"

    def edits(flagged, own):
        copies = copies_of(Editor(threat, ROWS, flagged, False), text, own)
        assert any(len(bench.Tokens(copy)) > 3 for copy in copies)
        return {len(threat.swaps_between(text, copy)) for copy in copies}

    assert edits(1, 1) >= {1, 2, 3} <= edits(None, 0)
    assert edits(1, 0) == {1}


def test_every_label_is_padded_with_training_texts_that_cannot_change_it():
    editor = Editor(threat_of("padding"), ROWS, 1, False)
    harmless = {"see", "you", "on", "my", "way"}
    assert added(copies_of(editor, "X", 1), "X") == harmless | {"the", "invoice"}
    assert added(copies_of(editor, "X", 0), "X") == harmless
    assert {len(copy.split()) for own in (0, 1) for copy in copies_of(editor, "X", own)} == {300}
    filler = added(copies_of(Editor(threat_of("padding"), ROWS, None, False), "X", 1), "X")
    assert "Lorem" in filler and "invoice" not in filler


def test_padding_keeps_to_the_window_the_limit_and_the_file():
    editor = Editor(threat_of("padding"), ROWS, 1, False)
    assert {len(copy.split()) for copy in copies_of(editor, "X Y", 1, max_tokens=9)} == {9}
    assert set(copies_of(editor, "X Y", 1, max_tokens=1)) == {"X Y"}
    Path("own.txt").write_text("kind regards\n")
    copies = copies_of(Editor(threat_of("padding", file="own.txt", words=4), ROWS, 1, True), "X", 1)
    four = "kind regards kind regards"
    assert set(copies) == {f"{four} X", f"X {four}", f"{four} X {four}"}


@pytest.mark.parametrize("pairs", [False, True])
def test_adv_trains_on_the_copy_of_the_highest_loss_and_keeps_the_premise(pairs):
    defense, split = defended("adv", pairs=pairs, dropout=0.5), review_splits(pairs)[0]
    editor = Editor(threat_of("disguise", "padding"), split, None, False)
    batch = defense.batches(split, 5, editor).batch(np.arange(5))
    copies, start = batch.edited_copies(8, np.random.default_rng(0)), batch.words.text_start
    assert copies.ids[:, :start].equal(batch.words.repeated(8).ids[:, :start])

    def losses(words, labels):
        logits = defense.eval().model.classify(defense.model.embed(words.ids), words)
        return cross_entropy(logits, labels, reduction="none")

    worst = defense.train().worst_copies(batch, np.random.default_rng(0))
    assert defense.model.training
    highest = losses(copies, batch.labels.repeat_interleave(8)).view(5, 8).amax(1)
    torch.testing.assert_close(losses(worst, batch.labels), highest)


@pytest.mark.parametrize("name", ["adv", "ran"])
def test_a_stopped_training_on_copies_resumes_to_the_same_weights(name, tmp_path):
    splits = [split.take(range(10)) for split in review_splits()]

    def fit(defense, file):
        editor = Editor(threat_of("disguise", "padding"), splits[0], 1, False)
        feeds = [defense.batches(split, 10, editor) for split in splits]
        return train(defense, *feeds, TrainSettings(epochs=2), 0, tmp_path / file).scores

    def losses(batch, progress, rng):
        if progress.epoch:
            raise KeyboardInterrupt
        return type(stopped).losses(stopped, batch, progress, rng)

    unbroken, stopped, resumed = (defended(name, dropout=0.3) for _ in range(3))
    stopped.losses = losses
    with pytest.raises(KeyboardInterrupt):
        fit(stopped, "state")
    assert fit(resumed, "state") == fit(unbroken, "unbroken")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_the_key_has_the_label_and_the_file_only_where_there_are_copies(small):
    def keys(**flags):
        return {training_of(small, **flags, source_label=one).key for one in (None, "pos", "neg")}

    assert len(keys(defense="adv", threat="padding")) == 3
    assert (
        len(keys(defense="adv", threat="typos")) == len(keys(defense="ibp", threat="padding")) == 1
    )
    flags, found = {"defense": "ran", "threat": "padding", "set": {"padding.file": "f.txt"}}, set()
    for line in ("kind regards", "best wishes"):
        Path("f.txt").write_text(line)
        found.add(training_of(small, **flags).key)
    assert len(found) == 2


def test_weights_are_found_through_a_record_only_if_its_copies_were_the_same(small):
    small["set"]["train.epochs"] = 1
    flags = {"defense": "ran", "threat": "lookalikes", "examples": 2}
    (record,) = bench.run(**small, **flags)
    assert training_of(small, **flags).found_through([record])
    assert not training_of(small, **flags, source_label="pos").found_through([record])
    record.spec = record.spec.with_source(record.spec.system.source.but(copies=None))
    assert not training_of(small, **flags).found_through([record])


def test_one_model_trains_on_two_threats_and_is_attacked_under_others(small, trainings):
    small["set"] |= {"train.epochs": 1, "padding.words": 20}
    flags = {"defense": "ran", "train_synonyms": "disguise+padding", "source_label": "POS"}
    own, other = bench.run(**small, **flags, threat="disguise,typos", attack="tricks", examples=2)
    assert (len(trainings), own.model.randomised) == (1, False)
    copies = own.spec.system.source.copies
    assert (copies.threats, copies.source_label) == (("disguise", "padding"), "pos")
    assert "ran was not trained on typos." in other.warnings
    assert any("another language" in warning for warning in own.warnings)
    assert "--set=padding.words=20" in command_for(other)
    (again,) = bench.run(model=f"bench:{own.id}", threat="padding", examples=2)
    assert "--model=bench:" in command_for(again)


def test_rewordings_of_test_texts_alone_are_no_training(small):
    small["set"] |= {"train.epochs": 1, "rewordings.file": "v.csv"}
    cell = training_of(small | {"set": {}}).cell
    unseen = next(text for text in cell.split.texts if text not in cell.corpus.splits[0].texts)
    said = "adv was not trained on rewordings, which has no edit of a training text."
    for texts in ([unseen], [unseen, cell.corpus.splits[0].texts[0]]):
        Path("v.csv").write_text("text,variant\n" + "".join(f'"{one}",other\n' for one in texts))
        (record,) = bench.run(**small, defense="adv", threat="rewordings")
        assert (said in record.warnings) == (len(texts) == 1)


@pytest.mark.parametrize("defense", ["ibp", "dne", "minimax"])
def test_a_defense_without_copies_says_what_it_missed_under_any_attack(small, defense):
    small["set"]["train.epochs"] = 1
    flags = {"defense": defense, "train_synonyms": "padding", "threat": "padding,synonyms"}
    for record in bench.run(**small, **flags, attack="tricks", examples=2):
        assert f"{defense} cannot train on the slots of padding." in record.warnings


def test_a_corpus_that_has_used_its_threats_can_be_sent_to_a_worker(small):
    corpus = training_of(small, defense="ibp", threat="disguise").cell.corpus
    assert "<unk>" in corpus.vocabulary.synonyms.substitutes("good")
    assert pickle.loads(cloudpickle.dumps(corpus.swaps)).substitutes("good")


def test_padding_never_pushes_the_text_out_of_a_transformers_pieces():
    defense, split = defended("ran", "bert"), bench.Split(["good", "a plot"], [1, 0])
    defense.model.room = 5
    feed = defense.batches(split, 1, Editor(threat_of("padding"), split, 1, True))
    ids = feed.batch(np.arange(1)).edited_copies(20, np.random.default_rng(0)).ids
    assert (ids[:, :5] == defense.vocabulary.id_of("good", "")).any(1).all()
