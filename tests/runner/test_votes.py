"""Statistical certificates in records, in `verify` and in the gate."""

import shutil
from pathlib import Path

import pytest

import bench
from bench.contracts.toy import write_csv
from bench.core import registry
from bench.reports.leaderboard import overview_tables
from bench.results.board import Board
from bench.results.record import outcomes_digest
from bench.results.statistics import estimate, lower_bound
from bench.results.votes import edits_certified, vote_figures
from bench.search import votes
from bench.threats.text.tokens import Swap

SAFER = f"py:{Path(__file__).parents[2] / 'examples/bench_extras/safer.py'}:Safer"


@pytest.fixture
def flags(small, tmp_path):
    """Every word of a text tells its label, but for up to five of the ten."""
    clues = {"neg": ["bad", "awful"], "pos": ["good", "great"]}
    rows = [
        (" ".join([clues[own][(n >> k) % 2] for k in range(10 - n % 6)] + others[: n % 6]), own)
        for n in range(40)
        for own, others in (("neg", clues["pos"] * 3), ("pos", clues["neg"] * 3))
    ]
    write_csv(tmp_path / "reviews.csv", rows)
    small["set"] |= {"mask.rate": 0.9, "mask.draws": 25, "mask.copies": 300}
    return small | {"defense": "mask", "board": "honest"}


@pytest.fixture
def honest(flags):
    return bench.run(**flags, max_swaps=1)[0]


def verified(cli, record, change=lambda vote: {}, *more, **fields):
    """As a careful forger would leave it: its figures and checksums follow from its outcomes."""
    outcomes = [
        o.model_copy(update={"vote": o.vote.model_copy(update=change(o.vote))})
        for o in record.outcomes
    ]
    update = {"metrics": record.metrics | vote_figures(outcomes, False)}
    update |= {"outcomes_checksum": outcomes_digest(outcomes)} | fields
    shutil.rmtree("forged", ignore_errors=True)  # Some forgeries keep the id.
    Board("forged").save(
        record := record.model_copy(update=update).identified().with_outcomes(outcomes)
    )
    return cli("verify", record.id, "--board=forged", "--synonyms=table.json", *more)


@pytest.mark.slow
def test_a_certificate_is_recorded_apart_from_proofs(flags, cli):
    (record,) = bench.run(**flags, max_swaps=1, attack="auto")
    figures = {name: figure.value for name, figure in record.metrics.items()}
    assert not any(name.startswith("certified") for name in figures)
    assert not any(outcome.proof for outcome in record.outcomes)
    assert 0 < figures["vote_certified"] <= figures["robust_accuracy"]
    assert 0 < figures["vote_abstained"] <= 1 - figures["vote_certified"]
    vote = record.vote
    assert (vote.confidence, vote.passes, vote.median_edits) == (0.999, 325, None)
    result = cli("verify", record.id, "--board=honest", "--synonyms=table.json", "--rerun")
    assert (result.status, "figures by vote" in result.out) == (0, True)


@pytest.mark.slow
def test_under_any_it_certifies_replacements_and_nothing_else(flags, cli):
    flags["set"] |= {"any.edits": "all,replace"}
    del flags["synonyms"]
    every, replaced = bench.run(**flags, threat="any")
    assert every.vote is None
    assert not any(name.startswith("vote") for name in every.metrics)
    assert any("set any.edits=replace" in warning for warning in every.warnings)
    within = [replaced.metrics[f"vote_certified_within_{n}"].value for n in (1, 2, 3, 5, 10)]
    # One shown word of ten: five replacements can always tie the vote.
    assert within[0] > within[2] == replaced.metrics["vote_certified"].value > within[3] == 0
    edits = sorted(map(edits_certified, replaced.outcomes))
    assert replaced.vote.median_edits == edits[len(edits) // 2]
    assert cli("verify", "--board=honest", "--rerun").status == 0


def test_no_certificate_passes_a_wrapper(flags):
    (record,) = bench.run(**flags | {"defense": "normalise+mask"}, max_swaps=1)
    assert record.vote is None
    assert any("does not hold through a wrapper" in warning for warning in record.warnings)


def test_votes_are_counted_once_for_all_limits(flags, honest, monkeypatch):
    monkeypatch.setattr(votes.Vote, "votes", None)
    (other,) = bench.run(**flags, max_swaps=3)
    assert [o.vote.votes for o in other.outcomes] == [o.vote.votes for o in honest.outcomes]
    assert other.metrics["vote_certified"].value < honest.metrics["vote_certified"].value


def test_an_example_that_was_fooled_is_not_certified_that_far(honest):
    one = next(outcome for outcome in honest.outcomes if outcome.vote.whole)
    one = one.model_copy(update={"vote": one.vote.model_copy(update={"edits": 4})})
    fooled = one.model_copy(update={"status": "fooled", "swaps": [Swap(0, 1, "a", "b")] * 2})
    wrong = one.model_copy(update={"status": "wrong", "prediction": "other"})
    assert list(map(edits_certified, (one, fooled, wrong))) == [4, 1, 0]
    assert vote_figures([one, fooled, wrong], False)["vote_certified"] == estimate(1, 3)


def test_verify_catches_what_the_votes_do_not_give(honest, cli):
    def says(said, *arguments, **fields):
        result = verified(cli, honest, *arguments, **fields)
        return result.status == 1 and said in " ".join(result.out.split())

    assert verified(cli, honest).status == 0
    assert says("figures by vote", metrics=honest.metrics | {"vote_certified": estimate(1, 1)})
    assert says("figures by vote", vote=None)
    assert says("defense's settings", vote=honest.vote.model_copy(update={"confidence": 0.9999}))
    assert says("their votes do not give", lambda vote: {"share": 0.99})
    assert says("defense's bound", lambda vote: {"edits": 9} if vote.whole else {})
    best = {"votes": 300, "share": lower_bound(300, 300, 0.999), "edits": 1, "whole": True}
    assert verified(cli, honest, lambda vote: best).status == 0
    assert says("other votes", lambda vote: best, "--rerun")


def test_the_gate_fails_when_fewer_are_certified(flags, honest, cli, monkeypatch):
    shutil.copytree("honest", "same")
    assert cli("check", "--board=same", "--baseline=honest").status == 0
    monkeypatch.setattr(votes, "_keeps", lambda *_: False)
    bench.run(**flags | {"board": "worse"}, max_swaps=1)
    result = cli("check", "--board=worse", "--baseline=honest")
    assert (result.status, "certified by vote fell" in result.out) == (1, True)


def test_safer_certifies_from_its_file(small, monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    table = {"good": ["fine"], "great": ["fine"], "bad": ["poor"], "awful": ["poor"]}
    small["set"] |= {"safer.draws": 9, "safer.copies": 50}
    (record,) = bench.run(**small | {"synonyms": table}, defense=SAFER, attack="pwws")
    # A word and its substitutes share one set, so every swap leaves the vote as it is.
    assert all(o.vote.whole == (o.vote.share > 0.5) for o in record.outcomes)
    assert 0.5 < record.metrics["vote_certified"].value <= record.metrics["robust_accuracy"].value


def test_replacing_is_not_advised_where_the_bound_covers_that_neither(small, monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    small["set"] |= {"safer.draws": 1}
    small["train_synonyms"] = small.pop("synonyms")
    (record,) = bench.run(**small, defense=SAFER, threat="any")
    (warning,) = (one for one in record.warnings if "no certificate" in one)
    assert warning.endswith("does not cover all the edits of any.")


def test_tables_keep_votes_apart_from_proofs(honest, cli):
    figure = honest.metrics["vote_certified"].value
    for command in (["show", honest.id], ["leaderboard"]):
        shown = " ".join(cli(*command, "--board=honest").out.split())
        assert all(one in shown for one in ("By vote", "Abstains", "is no proof"))
        assert "99.9% confidence, and takes 325 passes" in shown
    (table,) = overview_tables([honest])
    cells = dict(zip(table.headers, table.rows[0], strict=True))
    assert (cells["Certified"], cells["By vote"]) == ("-", f"{100 * figure:.1f}")
    (row,) = bench.leaderboard("honest").to_dict("records")
    assert (row["vote_certified"], row["vote_confidence"]) == (figure, 0.999)
    assert row["certified_accuracy"] is None


def test_an_export_certifies_new_texts(honest, cli):
    assert cli("export", honest.id, "exported", "--board=honest").status == 0
    model, replacing = bench.load("exported"), {"threat": "any", "set": {"any.edits": "replace"}}
    sure, less, tied = model.certify(
        ["good " * 10, "good " * 8 + "bad " * 2, "good bad " * 5], **replacing
    )
    # A copy shows one word of the ten, so five replacements tie the first vote, and three the next.
    assert sure == ("pos", 4, True, 0.999, "any, any.edits=replace, at most 3 edits")
    assert (less.label, less.edits in (1, 2), tied.edits) == ("pos", True, None)
    assert not (less.certified or tied.certified)
    with pytest.raises(bench.InputError, match=r"set any\.edits=replace"):
        model.certify(["good"], threat="any")
    with pytest.raises(bench.InputError, match="Use `certify`"):
        model.prove(["good"])
