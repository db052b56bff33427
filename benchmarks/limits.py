"""`auto` under a limit on queries, against each of its members with the whole limit to itself."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bench
from bench.data.splits import evaluation_sample
from bench.runner.plan import plan
from bench.spec.flags import Flags
from benchmarks.measuring import Figures

LIMITS = (50, 300, 1000, 5000)
THREATS = ("synonyms", "typos", "typos+lookalikes")
#: The data, the model, and the number of examples.
MODELS = (("mr", "tf-idf", 50), ("imdb", "tf-idf", 30), ("mr", "cnn", 50))
_MEMBERS = ("fewest", "lazy", "pwws", "ga", "random", "label-only", "exact")
_ROWS = 8000
_USUAL: dict[str, Any] = {"synonyms": "counter-fitted", "device": "cpu"}
#: Takes the rows that are wanted, or None for all, and flags. Gives those that stand unproven.
Attacking = Callable[..., set[int]]


def standing(dataset: str, model: str, examples: int) -> Figures:
    """By threat and limit: the examples that `auto` leaves unproven, and the most of those that
    one member fools."""
    found: dict[str, list[tuple[int, int]]] = {threat: [] for threat in THREATS}
    members = [*_MEMBERS, *(("gradient", "frugal") if model == "cnn" else ())]
    with tempfile.TemporaryDirectory() as board:
        attacking = (_cnn if model == "cnn" else _tf_idf)(dataset, examples, board)
        for threat, limit in product(THREATS, LIMITS):
            left_by = partial(attacking, threat=threat, max_queries=limit)
            left = left_by(None, attack="auto")
            missed = [len(left - left_by(left, attack=name)) for name in members if left]
            found[threat].append((len(left), max(missed, default=0)))
    return {"by_threat": found}


def _unproven(record: bench.Record) -> set[int]:
    return {outcome.row for outcome in record.outcomes if outcome.stands and not outcome.proof}


def _cnn(dataset: str, examples: int, board: str) -> Attacking:
    own: dict[str, Any] = {"dataset": dataset, "examples": examples, "board": board}
    own["set"] = {"train.epochs": 2, "train.rows": _ROWS}

    def attacking(rows: set[int] | None, **flags: Any) -> set[int]:
        (record,) = bench.run(model="cnn", **_USUAL, **own, **flags)
        return _unproven(record) if rows is None else {o.row for o in record.outcomes if o.stands}

    return attacking


def _tf_idf(dataset: str, examples: int, board: str) -> Attacking:
    planned = plan(Flags(dataset=dataset, model="bow", board=board, **_USUAL))
    source = planned[0][0].data
    train, test = source.train_and_validation[0], source.split("test")
    train = train.take(evaluation_sample(train, _ROWS))
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=300))
    model.fit(train.texts, train.classes)

    def attacking(rows: set[int] | None, **flags: Any) -> set[int]:
        own = evaluation_sample(test, examples) if rows is None else sorted(rows)
        texts = test.take(own)
        record = bench.evaluate(
            model.predict_proba, texts.texts, texts.classes, classes=[0, 1], **_USUAL, **flags
        )
        left = _unproven(record) if rows is None else {o.row for o in record.outcomes if o.stands}
        return {own[row] for row in left}

    return attacking
