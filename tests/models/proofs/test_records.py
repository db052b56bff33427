"""Proofs by relaxation, from the command to a verified record."""

import pytest

import bench
from bench.models.proofs import relaxation
from bench.results import metrics
from bench.results.board import Board
from bench.results.record import outcomes_digest


def verify(cli, record, *flags):
    return cli("verify", record.id, "--board=b", "--synonyms=table.json", *flags)


def with_forged_proofs(record):
    proven = {"status": "held", "swaps": [], "adversarial_prediction": None, "proof": "relaxation"}
    outcomes = [o.model_copy(update=proven if o.swaps else {}) for o in record.outcomes]
    assert outcomes != record.outcomes
    update = {
        "outcomes_checksum": outcomes_digest(outcomes),
        "metrics": metrics.of_sample(outcomes, True, True),
        "counts": metrics.count(outcomes),
        "breakdown": metrics.breakdown(outcomes),
    }
    forged = record.model_copy(update=update).identified().with_outcomes(outcomes)
    Board("b").save(forged)
    return forged


@pytest.mark.slow
def test_a_rerun_proves_each_example_again(small, cli):
    (record,) = bench.run(**small, attack="auto", board="b")
    assert "Proven by: relaxation" in cli("show", record.id, "--board=b").out
    assert verify(cli, record, "--rerun").status == 0


@pytest.mark.slow
def test_a_forged_proof_fails_a_rerun(small, cli):
    (record,) = bench.run(**small, attack="auto", board="elsewhere")
    forged = with_forged_proofs(record)
    assert verify(cli, forged).status == 0
    said = f"{record.counts.fooled} example(s) are recorded as proven, but are not"
    assert said in verify(cli, forged, "--rerun", "--sample=1").out


@pytest.mark.parametrize("limits", [{}, {"max_swaps": 2, "max_queries": 500}])
@pytest.mark.slow
def test_a_proof_fails_if_another_record_fools_its_example(small, cli, limits):
    (record,) = bench.run(**small, attack="auto", board="elsewhere")
    (other,) = bench.run(**small, **limits, attack="ga", board="b")
    result = verify(cli, with_forged_proofs(record))
    assert (result.status, f"but record {other.id} fools them" in result.out) == (1, True)


@pytest.mark.slow
def test_a_success_past_its_limit_refutes_no_proof(small, cli):
    (other,) = bench.run(**small, attack="auto", board="b")
    (record,) = bench.run(**small, attack="auto", max_swaps=1, board="b")
    assert any(a.proof and b.swaps for a, b in zip(record.outcomes, other.outcomes, strict=True))
    assert verify(cli, record).status == 0


@pytest.mark.slow
def test_stored_weights_may_predict_at_their_means_and_change_nothing_else(small, cli):
    (noisy,) = bench.run(**small, defense="dne", board="b")
    assert cli("export", noisy.id, "out", "--board=b").status == 0
    flags = {"model": "bench:out", "attack": "auto", "board": "b"}
    (stored,) = bench.run(**flags, set={"dne.predict": "mean"})
    small["set"]["dne.predict"] = "mean"
    (direct,) = bench.run(**small, defense="dne", attack="auto")
    assert (stored.outcomes, stored.defense) == (direct.outcomes, direct.defense)
    assert verify(cli, stored, "--rerun").status == 0
    with pytest.raises(bench.InputError, match=r"dne\.alpha among them\. Only these can change"):
        bench.run(**flags, set={"dne.alpha": 2})


@pytest.mark.slow
def test_a_relaxation_that_was_asked_for_in_vain_is_a_warning(small):
    small["set"]["exact.splits"] = 0
    (record,) = bench.run(**small, defense="dne", attack="exact", examples=3)
    assert any("dne.predict=mean" in said for said in record.warnings)


@pytest.mark.slow
def test_dne_at_its_means_reuses_the_weights_and_is_proven_in_a_row_of_its_own(
    small, cli, trainings
):
    (noisy,) = bench.run(**small, defense="dne", attack="pwws", board="b")
    small["set"]["dne.predict"] = "mean"
    (mean,) = bench.run(**small, defense="dne", attack="auto", board="b")
    assert (len(trainings), mean.model.weights) == (1, noisy.model.weights)
    assert (noisy.model.randomised, mean.model.randomised) == (True, False)
    assert "predict" not in noisy.defense.settings
    assert mean.metrics["certified_accuracy"] == mean.metrics["robust_accuracy"]
    lines = cli("leaderboard", "--board=b").out.splitlines()
    rows = [line for line in lines if "bow" in line.split()]
    assert sorted("predict=mean" in row for row in rows) == [False, True]


@pytest.mark.parametrize("is_asked", [False, True])
def test_the_record_says_where_the_relaxation_did_not_apply(small, monkeypatch, is_asked):
    monkeypatch.setattr(relaxation, "MOST_FOR_ONE", 0)
    small["set"] |= {"exact.budget": 0} | ({"exact.splits": 0} if is_asked else {})
    (record,) = bench.run(**small, attack="exact")
    assert any("relaxation does not apply" in said for said in record.warnings) == is_asked
