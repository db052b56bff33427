"""`auto` under a limit on queries, against each of its members with the whole limit to itself."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bench
from bench.data.splits import evaluation_sample
from bench.runner.api import plan
from bench.runner.flags import Flags
from benchmarks.measuring import Figures

LIMITS = (50, 300, 1000, 5000)
THREATS = ("synonyms", "typos", "typos+lookalikes")
#: The data, the model, and the number of examples.
MODELS = (("mr", "tf-idf", 50), ("imdb", "tf-idf", 30), ("mr", "cnn", 50), ("imdb", "cnn", 30))
_MEMBERS = ("fewest", "lazy", "pwws", "ga", "random", "label-only", "exact")
_ROWS = 8000
_USUAL: dict[str, Any] = {"synonyms": "counter-fitted", "device": "cpu"}


def standing(dataset: str, model: str, examples: int, threat: str) -> Figures:
    """For each limit, the share that `auto` leaves; and if there is any, its best member's."""
    found = {}
    with tempfile.TemporaryDirectory() as board:
        run = (_cnn if model == "cnn" else _tf_idf)(dataset, examples, board)
        members = [*_MEMBERS, *(("gradient", "frugal") if model == "cnn" else ())]
        for limit in LIMITS:
            left = partial(_left, run, threat=threat, max_queries=limit)
            auto = left(attack="auto")
            best = min((left(attack=name), name) for name in members) if auto else None
            found[str(limit)] = auto, best
    return {"by_limit": found}


def _left(run: Callable[..., bench.Record], **flags: Any) -> float:
    return run(**flags).metrics["robust_accuracy"].value


def _cnn(dataset: str, examples: int, board: str) -> Callable[..., bench.Record]:
    settings = {"train.epochs": 2, "train.rows": _ROWS}
    own: dict[str, Any] = {"dataset": dataset, "examples": examples, "set": settings}
    return lambda **flags: bench.run(model="cnn", board=board, **_USUAL, **own, **flags)[0]


def _tf_idf(dataset: str, examples: int, board: str) -> Callable[..., bench.Record]:
    planned = plan(Flags(dataset=dataset, model="bow", board=board, **_USUAL))
    source = planned.inputs.data(planned.models[0][0].dataset)
    train, test = source.train_and_validation[0], source.split("test")
    train = train.take(evaluation_sample(train, _ROWS))
    test = test.take(evaluation_sample(test, examples))
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=300))
    model.fit(train.texts, train.classes)
    return lambda **flags: bench.evaluate(
        model.predict_proba, test.texts, test.classes, **_USUAL, **flags
    )
