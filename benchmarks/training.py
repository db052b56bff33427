"""One epoch, with its validation, by bench's loop and by the plain one."""

import tempfile
from pathlib import Path

import torch

from bench.runner.training import Training
from bench.training.loop import train
from benchmarks import plain_loop
from benchmarks.cases import TOKENS, training_for
from benchmarks.measuring import Figures, timed


def ours(dataset: str, model: str, defense: str, rows: int | None = None) -> Figures:
    """The time includes saving the state, from which a stopped run would go on."""
    trained = _trained(dataset, model, defense)
    learner = trained.untrained(trained.initial_vectors()[0])
    # A cut here, and not by train.rows, keeps one vocabulary and scales validation too.
    share = 1 if rows is None else rows / len(trained.splits[0])
    splits = [split.take(range(round(share * len(split)))) for split in trained.splits]
    training, validation = (learner.batches(s, trained.settings.batch_size) for s in splits)
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder) / "state"
        history, seconds = timed(
            lambda: train(learner, training, validation, trained.settings, 0, state)
        )
    data = sum(part.ids.nbytes for feed in (training, validation) for part in feed.on_host)
    return {"seconds": seconds, "accuracy": history.scores[-1], "data_megabytes": data / 1e6}


def plain(dataset: str, model: str) -> Figures:
    trained = _trained(dataset, model, "orig")
    encode = trained.cell.corpus.vocabulary.encode
    training, validation = (
        [(torch.from_numpy(encode(t, TOKENS)), c) for t, c in zip(s.texts, s.classes, strict=True)]
        for s in trained.splits
    )
    torch.manual_seed(0)
    vectors, classes = trained.initial_vectors()[0], len(trained.blueprint.labels)
    network = plain_loop.Classifier(vectors, classes, recurrent=model == "lstm")
    accuracy, seconds = timed(
        lambda: plain_loop.train(network, training, validation, trained.settings)
    )
    return {"seconds": seconds, "accuracy": accuracy}


def _trained(dataset: str, model: str, defense: str) -> Training:
    return training_for(dataset, model, defense=defense, set={"train.epochs": 1})
