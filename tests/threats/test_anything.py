"""The threat `any`: what counts as an edit, its attack, and who may claim a proof under it."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts import toy
from bench.contracts.toy import TABLE, attack_texts, flips_when, threat_model, weighted
from bench.models.proofs.word_sums import WordSum
from bench.results.board import Board
from bench.results.metrics import CERTIFIED_WITHIN, of_sample
from bench.results.record import outcomes_digest
from bench.runner.verifying.consistency import against_its_outcomes
from bench.spec.defaults import changed_settings
from bench.threats.text.tokens import apply_swaps, token_texts
from bench.threats.threat_model import OutsideThreatModel

TOKENS = st.lists(st.sampled_from(["a", "b", "A", ",", "won't"]), max_size=7).map(tuple)


@cache
def distance(one, other):
    if not (one and other):
        return len(one) + len(other)
    replaced = distance(one[1:], other[1:]) + (one[0] != other[0])
    return min(replaced, distance(one[1:], other) + 1, distance(one, other[1:]) + 1)


@settings(max_examples=200)
@given(TOKENS, TOKENS)
def test_the_referee_counts_the_edit_distance_of_the_tokens(old, new):
    original, edited, edits = " ".join(old), " ".join(new), distance(old, new)
    swaps = threat_model("any", max_swaps=edits).swaps_between(original, edited)
    assert (len(swaps), apply_swaps(original, swaps)) == (edits, edited)
    if edits:
        with pytest.raises(OutsideThreatModel):
            threat_model("any", max_swaps=edits - 1).swaps_between(original, edited)


@settings(max_examples=200)
@given(st.text("a ,'-\u0301", max_size=9), st.data())
def test_no_option_joins_or_splits_the_tokens_beside_it(text, data):
    target = bench.Target.under(threat := threat_model("any"), 0, text, 0)
    candidate = target.original
    for place in data.draw(st.lists(st.integers(0, len(candidate) - 1), max_size=3)):
        candidate[place] = data.draw(st.integers(1, target.sizes[place] - 1))
    edited, made = target.render(candidate), (candidate > 0).sum()
    assert distance(tuple(token_texts(text)), tuple(token_texts(edited))) <= made
    assert len(threat.swaps_between(text, edited)) <= made


@pytest.mark.parametrize(
    ("edited", "edits"),
    [("a f r e e gift", 4), ("a fr€e gift", 3), ("afree gift", 2), ("a FREE gift", 1)],
)
def test_an_edit_is_of_one_token(edited, edits):
    assert len(threat_model("any").swaps_between("a free gift", edited)) == edits


def test_joining_two_words_costs_an_edit_for_each_token_that_goes():
    threat = threat_model("any", max_swaps=3)
    assert len(threat.swaps_between("good,film", "good-film")) == 3


def test_a_protected_word_may_move_but_not_go():
    threat = threat_model("any", max_swaps=2, protected=frozenset(["film"]))
    assert [swap.old.strip() for swap in threat.swaps_between("Film x", "y Film")] == ["", "x"]
    with pytest.raises(OutsideThreatModel):
        threat.swaps_between("Film x", "y x")


def test_the_attack_finds_the_fewest_edits_with_a_word_that_no_text_has():
    model = weighted({"fine": 1, "war": -1.5, "home": -0.2}, bias=0.1)
    texts = [f"so {'fine ' * count}it is" for count in (0, 2, 4, 7, 8)]
    record, outcomes = attack_texts(model, texts, TABLE, "auto", threat="any")
    assert [len(outcome.swaps) for outcome in outcomes] == [1, 1, 2, 3, 0]
    assert (record.threat.max_swaps, outcomes[-1].status, outcomes[-1].proof) == (3, "held", None)
    assert record.metrics.keys().isdisjoint(CERTIFIED_WITHIN.values())
    assert record.median_edits_proven is None


def test_under_replace_every_query_has_as_many_tokens():
    seen, text = set(), "a fine,fine film"
    flags = {"threat": "any", "set": {"any.edits": "replace"}, "max_queries": 200}
    attack_texts(flips_when(seen.add), [text], TABLE, "auto", **flags)
    assert {len(token_texts(one)) for one in seen} == {1, 5}  # Words alone are ranked first.


@pytest.mark.parametrize("attack", ["exact", "auto"])
def test_trying_every_option_proves_nothing(attack):
    flags = {"threat": "any", "max_swaps": 1, "max_queries": 10**4}
    record, outcomes = attack_texts(flips_when("zebra!".__eq__), ["a", ""], TABLE, attack, **flags)
    assert [(outcome.status, outcome.proof) for outcome in outcomes] == [("held", None)] * 2
    assert record.metrics["certified_accuracy"].value == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "defense"),
    [("bow", "ibp"), ("monotone", "orig"), ("linear", "normalise+minimax"), ("linear", "windows")],
)
def test_no_bound_over_options_and_no_wrapper_passes_for_a_proof(small, model, defense):
    flags = small | {"model": model, "defense": defense, "threat": "any", "examples": 6}
    flags["set"] = {"exact.splits": 4} | ({} if model == "monotone" else small["set"])
    flags |= {"train_synonyms": TABLE} if defense == "ibp" else {}
    # With every word protected, a replacement has no option, and each such bound would hold.
    words = [*toy.NEUTRAL, *TABLE, "great", "awful"]
    flags["set"] |= {"any.edits": "replace", "exact.budget": 300}
    (record,) = bench.run(**flags, attack="exact", max_swaps=1, protect=words)
    assert any(outcome.stands for outcome in record.outcomes)
    assert not any(outcome.proof or outcome.edits_proven for outcome in record.outcomes)
    assert any("An exact proof needs linear" in warning for warning in record.warnings)


@pytest.fixture
def bounded(small, tmp_path):
    """Flags for reviews with from one to eight telling words."""
    rows = [
        (" ".join([text] * (1 + n % 8)), label) for n, (text, label) in enumerate(toy.reviews())
    ]
    toy.write_csv(tmp_path / "reviews.csv", rows)
    flags = {"model": "linear", "defense": "minimax", "threat": "any", "attack": "auto"}
    return small | flags | {"set": {"train.epochs": 8, "train.batch_size": 16}}


def test_linear_is_decided_exactly_and_its_record_says_for_how_many_edits(bounded, cli):
    (record,) = bench.run(**bounded)
    assert record.model.settings["bounded"] and record.defense.settings["anything"]
    assert changed_settings(record.spec) == ["train.epochs", "train.batch_size"]
    assert not any("slots" in warning or "exact proof" in warning for warning in record.warnings)
    assert {"fooled", "held"} <= {outcome.status for outcome in record.outcomes}
    for one in record.outcomes:
        assert bool(one.proof) == one.stands == (one.edits_proven >= 3)
        assert one.status != "fooled" or len(one.swaps) == one.edits_proven + 1
    figures = {name: figure.value for name, figure in record.metrics.items()}
    proven = [outcome.edits_proven for outcome in record.outcomes]
    for edits, name in CERTIFIED_WITHIN.items():
        assert figures[name] == sum(n >= edits for n in proven) / len(proven)
        assert edits > 3 or figures[name] == figures[f"robust_within_{edits}"]
    half = max(edits for edits in range(99) if 2 * sum(n >= edits for n in proven) >= len(proven))
    assert record.median_edits_proven == half > 0
    assert cli("verify", record.id, "--rerun", "--dataset=reviews.csv").status == 0

    assert cli("export", record.id, "proven").status == 0
    answers = bench.load("proven").prove(["good", "good " * 20])
    assert [(one.proven, one.counterexample is None) for one in answers] == [(0, 0), (1, 1)]
    least, most = (answer.edits_proven for answer in answers)
    assert least < 3 < most
    (beyond,) = bench.load(record.id).prove(["good " * 20], threat="any", max_swaps=most + 1)
    assert (beyond.proven, beyond.edits_proven) == (False, most)
    assert bench.load(record.id).classify([beyond.counterexample]) != [beyond.label]


def test_verify_refutes_more_edits_than_the_weights_prove(bounded, cli):
    (record,) = bench.run(**bounded)
    assert [*against_its_outcomes(record.model_copy(update={"median_edits_proven": 50}))]
    most = max(record.outcomes, key=lambda outcome: outcome.edits_proven)
    more = most.model_copy(update={"edits_proven": most.edits_proven + 1})
    outcomes = [more if outcome is most else outcome for outcome in record.outcomes]
    forged = record.model_copy(update={"outcomes_checksum": outcomes_digest(outcomes)})
    forged.metrics |= of_sample(outcomes, True, True)
    Board("forged").save(forged := forged.with_outcomes(outcomes).identified())
    result = cli("verify", forged.id, "--rerun", "--dataset=reviews.csv", "--board=forged")
    assert result.status == 1 and "recorded as proven, but are not" in result.out


def test_a_defense_that_needs_a_table_does_not_train_without_one(bounded):
    flags = bounded | {"defense": "dne", "attack": None, "set": {"train.epochs": 1}}
    with pytest.raises(bench.BenchError, match=r"dne cannot train on any\. Give it a table"):
        bench.run(**flags)
    (record,) = bench.run(**flags, train_synonyms=TABLE)
    assert record.threat.train_threats == ["synonyms"]


def test_a_false_proof_stops_the_run(bounded, monkeypatch):
    monkeypatch.setattr(WordSum, "edits_proven", lambda *_: 3)
    with pytest.raises(bench.BenchError, match="contradicts its weights"):
        bench.run(**bounded)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"threat": "any+padding"}, "cannot be joined"),
        ({"threat": "typos", "train_synonyms": "any+typos"}, "cannot be joined"),
        ({"model": "bow"}, "needs --model linear"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(bounded, flags, said):
    with pytest.raises(bench.BenchError, match=said):
        bench.run(**bounded | flags)
