"""`--defense A+B+C`, from a run to its export, its proofs, the gate and the board."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.contracts import toy

pytestmark = pytest.mark.slow

WRAPPERS, STACK = "normalise+spelling", "normalise+spelling+minimax"
# The first wrapper must undo the Cyrillic letter before the second can mend the slip.
DISGUISED, PLAIN = "the fіlm was terirblе", "the film was terrible"
MINE = """
def predict(texts):
    return [[0.1, 0.9] if {"good", "great", "fine"} & {*t.split()} else [0.9, 0.1] for t in texts]
"""
SORTING = """
import bench

class Sorting(bench.Purifier):
    def purify(self, text, rng):
        return " ".join(sorted(text.split()))
"""


def every_text(text):
    options = toy.threat_model("synonyms").options_in(bench.Tokens(text))
    return [" ".join(words) for words in itertools.product(*options)]


def assert_gated_and_ranked(cli, flags, defense, weaker):
    """The same run passes against its baseline, and one that lets look-alikes through fails."""
    flags = flags | {"threat": "lookalikes", "attack": "auto", "examples": 10}
    (record,) = bench.run(**flags, defense=defense, board="baseline")
    assert record.defense.name == defense
    assert record.metrics["certified_accuracy"].value == record.metrics["clean_accuracy"].value > 0
    bench.run(**flags, defense=defense, board="same")
    assert cli("check", "--board=same", "--baseline=baseline").status == 0
    (bare,) = bench.run(**flags, defense=weaker, board="same")
    assert bare.metrics["robust_accuracy"].value < record.metrics["robust_accuracy"].value
    assert defense in json.dumps(json.loads(cli("leaderboard", "--board=same", "--json").out))
    return record


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_stack_on_a_model_that_bench_trained(small, cli, trainings, is_stored):
    flags = small | {"model": "linear", "train_synonyms": "table.json"}
    (inner,) = bench.run(**flags, defense="minimax", attack="auto")
    if is_stored:
        flags = {"model": f"bench:{inner.id}"}
    (record,) = bench.run(**flags, defense=STACK, attack="auto")
    assert (record.model.weights, len(trainings)) == (inner.model.weights, 1)
    assert "relaxation" in {outcome.proof for outcome in record.outcomes}
    assert cli("verify", record.id, "--rerun").status == 0

    assert cli("export", record.id, "guard").status == 0
    guard, bare = bench.load("guard"), bench.load(inner.id)
    assert guard.purify([DISGUISED]) == [PLAIN]
    np.testing.assert_allclose(guard.predict([DISGUISED]), bare.predict([PLAIN]), atol=1e-6)
    texts = ["a good fіlm", "the plot was awful", "a fine film with a poor plot", "so poor"]
    for text, answer in zip(texts, guard.prove(texts), strict=True):
        said = set(guard.predict(every_text(text)).argmax(1))
        assert (answer.proven, answer.counterexample is None) == (len(said) == 1,) * 2
    assert_gated_and_ranked(cli, flags, STACK, "minimax")


def test_a_stack_on_a_users_model(small, cli):
    Path("mine.py").write_text(MINE)
    flags = {"model": "py:mine.py:predict", "dataset": "reviews.csv"}
    record = assert_gated_and_ranked(cli, flags, WRAPPERS, "orig")
    assert cli("export", record.id, "guard", "--board=baseline").status == 0
    assert bench.load("guard").purify([DISGUISED]) == [PLAIN]
    (reversed_,) = bench.run(**flags, defense="spelling+normalise", examples=4)
    assert bench.load(reversed_.id).purify([DISGUISED]) == ["the film was terirble"]


def test_a_record_says_where_a_wrapper_hides_the_bounds(small):
    Path("mine.py").write_text(SORTING)
    seen, hidden = bench.run(
        **small, defense=["normalise+ibp", "py:mine.py:Sorting+ibp"], examples=8
    )
    said = [any("bounds do not apply to 8" in one for one in r.warnings) for r in (seen, hidden)]
    assert said == [False, True]
    assert (
        seen.metrics["certified_accuracy"].value > hidden.metrics["certified_accuracy"].value == 0
    )
