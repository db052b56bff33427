import json

import pytest

import bench
from bench.core.storage import cache
from bench.data.mr import MovieReviews
from bench.results import metrics
from bench.results.board import Board
from bench.results.record import outcomes_digest
from bench.results.statistics import estimate
from bench.threats.text.tokens import Swap
from harness import reissued


@pytest.fixture
def honest(small):
    return bench.run(**small, attack="ga", board="honest")[0]


def verify(cli, record, *flags, board="forged"):
    return cli("verify", record.id, f"--board={board}", "--synonyms=table.json", *flags)


def forged(record, change, recount=True):
    """As a careful forger would leave it: every checksum is right."""
    outcomes = [o.model_copy(update=change(o) or {}) for o in record.outcomes]
    update = {"outcomes_checksum": outcomes_digest(outcomes)}
    if recount:
        update |= {
            "metrics": metrics.of_sample(outcomes, True, False),
            "counts": metrics.count(outcomes),
        }
        update |= {"breakdown": metrics.breakdown(outcomes)}
    record = reissued(record.model_copy(update=update)).with_outcomes(outcomes)
    Board("forged").save(record)
    return record


def proven(outcome):
    return outcome.status == "held" and {"proof": "enumeration", "stopped": "proven"}


def held(outcome):
    if outcome.status == "fooled":
        return {"status": "held", "swaps": [], "adversarial_prediction": None}


@pytest.mark.parametrize(("defense", "attack"), [("dne", "auto"), ("ibp", "exact"), ("orig", None)])
@pytest.mark.slow
def test_an_honest_record_passes(small, cli, defense, attack):
    (record,) = bench.run(**small, defense=defense, attack=attack, board="b")
    result = verify(cli, record, "--rerun", board="b")
    assert (result.status, "predictions" in result.out.split("Checked:")[1].split(".")[0]) == (
        0,
        True,
    )


def test_it_says_what_it_could_not_check(honest, cli, tmp_path):
    cache.prune(0, cache.KINDS)
    (tmp_path / "reviews.csv").unlink()
    result = cli("verify", "--board=honest", "--json")
    notes = " ".join(json.loads(result.out)[0]["notes"])
    assert result.status == 0
    assert all(
        f"Not checked: {what}" in notes for what in ("texts", "swaps", "predictions", "held")
    )
    assert cli("verify", "--board=honest", "--rerun").status == 1


def test_metrics_that_do_not_follow_from_the_outcomes_are_caught(honest, cli):
    result = verify(cli, forged(honest, held, recount=False))
    assert (result.status, "robust_accuracy does not follow" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda o: o.swaps and {"swaps": [o.swaps[0]._replace(new="zzz")]}, "does not allow"),
        (lambda o: {"row": 23 - o.row}, "not the evaluation sample"),
        (lambda o: {"text_hash": "0"}, "another text"),
        (
            lambda o: (
                o.swaps
                and "plot" in o.text
                and {
                    "swaps": [Swap(o.text.index("plot"), o.text.index("plot") + 4, "plot", "story")]
                }
            ),
            "does not fool the model",
        ),
    ],
)
@pytest.mark.slow
def test_forged_outcomes_are_caught(honest, cli, change, said):
    result = verify(cli, forged(honest, change))
    assert (result.status, said in result.out) == (1, True)


def test_only_a_rerun_exposes_successes_that_were_left_out(honest, cli):
    record = forged(honest, held)
    assert verify(cli, record).status == 0
    result = verify(cli, record, "--rerun")
    assert (result.status, "recorded as held, but are fooled" in result.out) == (1, True)


@pytest.mark.parametrize("flag", ["standard", "own_threat"])
def test_an_attack_cannot_be_passed_off_as_another_kind(honest, cli, flag):
    attack = honest.attack.model_copy(update={flag: True})
    result = verify(cli, forged(honest.model_copy(update={"attack": attack}), lambda _: None))
    assert (result.status, "is wrong about whether ga" in result.out) == (1, True)


@pytest.mark.parametrize("attack", ["random", "exact"])
def test_a_rerun_exposes_proofs_that_were_never_made(small, cli, attack):
    small["set"] |= {"exact.budget": 0} if attack == "exact" else {"random.tries": 1}
    (record,) = bench.run(**small, attack=attack, board="honest")
    record.attack.checksum = "of other code"
    result = verify(cli, forged(record, proven), "--rerun", "--sample=1")
    assert (result.status, "recorded as proven, but are not" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda r: r.warnings.clear(), "It lacks this warning"),
        (lambda r: setattr(r.guidance, "misleads", True), "Its guidance is"),
        (lambda r: setattr(r.model, "texts_cut", 3), "model.texts_cut is 3"),
        (lambda r: setattr(r.threat, "swappable_share", 1.0), "threat.swappable_share is 1.0"),
        (lambda r: setattr(r.model.training, "rows", 1), "of the training"),
        (lambda r: r.metrics.update(validation_accuracy=estimate(1, 7)), "validation_accuracy"),
    ],
)
@pytest.mark.slow
def test_a_rerun_compares_all_that_a_reader_relies_on(small, cli, edit, said):
    (record,) = bench.run(**small, attack="ga", max_queries=1, board="honest")
    assert verify(cli, record, "--rerun", board="honest").status == 0
    edit(record)
    Board("forged").save(record := reissued(record))
    result = verify(cli, record, "--rerun")
    assert (result.status, said in result.out) == (1, True)


def test_it_says_how_to_check_a_record_whose_plugin_is_missing(honest, cli):
    attack = honest.attack.model_copy(update={"name": "mine"})
    result = verify(cli, forged(honest.model_copy(update={"attack": attack}), lambda _: None))
    assert "The attack mine cannot be loaded" in result.out


@pytest.mark.slow
def test_a_record_is_proven_again_where_only_the_training_rows_differ(cli, monkeypatch):
    flags = {"model": "linear", "defense": "minimax", "set": {"train.epochs": 2}}
    (record,) = bench.run(**flags, attack="auto", examples=10)
    assert "training rows here" not in cli("verify", record.id, "--rerun").out
    whole = MovieReviews.load

    def fewer(self):
        data = whole(self)
        return bench.Data(data.labels, data.train.take(range(0, len(data.train), 2)), data.test)

    monkeypatch.setattr(MovieReviews, "load", fewer)
    result = cli("verify", record.id, "--rerun")
    assert (result.status, "training rows here" in result.out) == (0, True)


@pytest.mark.slow
def test_it_counts_what_it_checked_and_can_be_held_to_that(honest, small, cli):
    bench.run(**small, board="honest")
    counted = "Checked, of 2 record(s): texts 2, swaps {}, predictions {}."

    def required(steps):
        result = cli("verify", "--board=honest", f"--require={steps}")
        return result.status, result.out.splitlines()[-1:]

    # Without --synonyms, it has no table to check the swaps of the attacked record by.
    assert required("texts,predictions") == (0, [counted.format(0, 2)])
    assert [required(steps)[0] for steps in ("swaps", "texts=2", "texts=3")] == [1, 0, 1]
    assert [required(steps)[0] for steps in ("proofs", "texts=0", "")] == [2, 2, 2]
    assert verify(cli, honest, "--require=swaps", board="honest").status == 0
    cache.prune(0, cache.WEIGHTS)
    assert required("predictions") == (1, [counted.format(0, 0)])
    verdicts = json.loads(cli("verify", "--board=honest", "--json").out)
    assert [("texts" in v["checked"], "predictions" in v["unchecked"]) for v in verdicts] == [
        (True, True)
    ] * 2


def test_a_spec_or_an_array_that_contradicts_the_record_fails(honest, cli):
    spec = honest.spec.but(threat=honest.spec.threat.but(max_queries=10**6))
    Board("forged").save(honest.model_copy(update={"spec": spec}))
    assert "Its spec contradicts its other fields: threat.max_queries" in verify(cli, honest).out
    path = Board("forged").save(honest)
    flattering = honest.with_outcomes([o.model_copy(update=held(o) or {}) for o in honest.outcomes])
    path.write_text(json.dumps(flattering.to_dict()))
    assert "Its per_example does not follow" in verify(cli, honest).out
