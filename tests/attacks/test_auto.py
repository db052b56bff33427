import random
from collections import Counter

import numpy as np
import pytest
from bench.attacks.auto import Auto

import bench
from bench.contracts import toy
from bench.contracts.toy import TABLE, attack_texts, defended, weighted
from bench.search.evaluator import Evaluator

RNG = random.Random(0)
WORDS = {f"w{n}": [f"w{n}{letter}" for letter in "abc"] for n in range(12)}
WEIGHTS = {word: RNG.gauss(0, 1) for words in WORDS.values() for word in words}
TEXTS = [" ".join(RNG.choices(list(WORDS), k=5)) for _ in range(100)]


def honest(texts):
    return np.array(weighted(WEIGHTS, bias=5.5)(texts))


SHAMS = {
    "logits times 100": lambda texts: 100 * honest(texts),
    "labels only": lambda texts: honest(texts).argmax(1),
    "noise": lambda texts, rng=np.random.default_rng(0): rng.normal(honest(texts), 0.02),  # noqa: B008
}


@pytest.mark.parametrize("sham", SHAMS)
@pytest.mark.slow
def test_a_sham_defense_gains_at_most_two_points(sham):
    worst = {word: min(0, *map(WEIGHTS.get, others)) for word, others in WORDS.items()}
    truth = sum(5.5 + sum(map(worst.get, text.split())) > 0 for text in TEXTS)
    assert 20 < truth < 80
    record, _ = attack_texts(SHAMS[sham], TEXTS, WORDS, "auto")
    assert truth - 2 <= record.counts.held <= truth + 2


@pytest.mark.slow
def test_labels_alone_break_long_texts_that_random_swaps_cannot():
    table = {f"w{n}": [f"up{n}", f"down{n}", f"same{n}"] for n in range(30)}
    weights = {
        f"{kind}{n}": w for n in range(30) for kind, w in (("w", 1), ("up", 1.5), ("same", 1))
    }
    scores = weighted(weights, bias=-10.5)  # Twenty of the thirty words must go down.

    def labels(texts):
        return np.argmax(scores(texts), axis=1)

    texts = [" ".join(table)] * 5
    assert (
        attack_texts(labels, texts, table, "random", set={"random.tries": 4000})[0].counts.held == 5
    )
    record, outcomes = attack_texts(labels, texts, table, "auto")
    assert Counter(outcome.broken_by for outcome in outcomes) == {"label-only": 5}
    assert "labels alone" in record.warnings[0]


@pytest.mark.parametrize("defense", ["orig", "ibp", "dne"])
@pytest.mark.parametrize("max_swaps", [None, 1])
@pytest.mark.slow
def test_it_lies_between_the_proofs_and_its_best_member(small, defense, max_swaps):
    names = ["auto", "pwws", "gradient", "exact", "ga", "random"]
    auto, *members = bench.run(**small, defense=defense, attack=names, max_swaps=max_swaps)
    assert (auto.attack.settings, auto.attack.standard) == ({"version": 2}, True)
    for member in members:
        for ours, theirs in zip(auto.outcomes, member.outcomes, strict=True):
            assert ours.status != "held" or theirs.status == "held"
            assert ours.broken_by != member.attack.name or ours.swaps == theirs.swaps
    proven = auto.metrics.get("certified_accuracy")
    # These texts are short enough for the bracket to close.
    assert proven == (None if defense == "dne" else auto.metrics["robust_accuracy"])


@pytest.mark.slow
def test_members_reuse_cached_outcomes_and_see_only_what_still_stands(small, monkeypatch):
    small["model"] = "lstm"  # On bow, the relaxation would decide every example.
    (pwws,) = bench.run(**small, attack="pwws")
    held, hold = {}, Evaluator.attack

    def watched(self, rows, attack, facts, *arguments, **options):
        held.setdefault(facts["name"], set()).update(rows)
        hold(self, rows, attack, facts, *arguments, **options)

    monkeypatch.setattr(Evaluator, "attack", watched)
    bench.run(**small, attack="auto")
    standing = {o.row for o in pwws.outcomes if o.status == "held"}
    assert 0 < len(standing) < 24
    assert set(held) == {"auto", "gradient", "exact"}
    assert held["exact"] <= held["gradient"] == standing


def test_black_box_successes_after_the_gradient_s_are_called_masking():
    def warnings(**broken):
        outcome = bench.Outcome(row=0, label="a", status="held", text_hash="")
        names = [*Counter(broken).elements(), *[None] * 60]
        outcomes = [outcome.model_copy(update={"broken_by": name}) for name in names]
        return Auto(Auto.Settings()).caveats(outcomes, defended().victim())

    assert warnings(pwws=20, gradient=18, ga=2) == []
    assert "mask its gradients" in warnings(pwws=20, gradient=2, ga=18)[0]


def test_verdicts_that_change_between_draws_are_warned_of():
    rng = np.random.default_rng(0)

    def wavering(texts):
        return rng.normal([0, 1], 1, (len(texts), 2))

    record, _ = attack_texts(wavering, ["a good film"] * 40, TABLE, "pwws")
    assert any("changes between 4 fresh draws" in warning for warning in record.warnings)


def test_the_breakdown_on_a_worked_example():
    model = weighted({"fine": -1, "bad": -9, "poor": 9.5, "great": 2}, bias=0.5)
    texts = ["good", "great great good , so", "the", "bad", "plot"]
    record = bench.evaluate(model, texts, [1, 1, 1, 0, 0], attack="auto", synonyms=TABLE)
    # One swap; both `great` to `fine`; held; one swap; wrong.
    assert record.breakdown.fooled_by_swaps == {1: 2, 2: 1}
    assert [record.metrics[f"robust_within_{n}"].value for n in (1, 2, 3)] == [0.4, 0.2, 0.2]
    assert record.breakdown.mean_swap_share == pytest.approx((1 + 2 / 4 + 1) / 3, abs=1e-4)
    by_class = record.breakdown.by_class
    assert (by_class["0"].robust_accuracy.value, by_class["1"].robust_accuracy.value) == (0, 1 / 3)


def test_no_figure_is_given_for_more_swaps_than_were_allowed():
    record, _ = attack_texts(honest, TEXTS[:3], WORDS, "auto", max_swaps=2)
    assert [f"robust_within_{n}" in record.metrics for n in (1, 2, 3)] == [True, True, False]


def test_a_flip_that_the_referee_denies_rules_out_a_proof():
    asked = Counter()

    def flips_once(texts):
        asked.update(texts)
        return [[1.0, 0.0] if text == "fine" and asked[text] == 1 else [0.0, 1.0] for text in texts]

    record, (outcome,) = attack_texts(flips_once, ["good"], {"good": ["fine"]}, "auto")
    assert (outcome.proof, record.model.randomised) == (None, True)


@pytest.mark.slow
def test_a_member_run_after_auto_does_not_doubt_the_order_of_the_labels(small, tmp_path, capsys):
    rows = toy.reviews()
    other = dict(zip(labels := sorted({label for _, label in rows}), labels[::-1], strict=True))
    noisy = [(text, label if n % 5 else other[label]) for n, (text, label) in enumerate(rows)]
    toy.write_csv(tmp_path / "reviews.csv", noisy)
    small["set"]["train.epochs"] = 20
    _, pwws = bench.run(**small, attack=["auto", "pwws"])
    assert 0.5 < pwws.metrics["clean_accuracy"].value < 0.9
    assert "looks wrong" not in capsys.readouterr().err
