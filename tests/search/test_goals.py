"""Every attack and proof under every goal, against brute force."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import bench
from bench.contracts import toy
from bench.search.evaluator import Evaluator
from bench.threats.goal import Goal
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from checkpoints import save_classifier
from harness import reissued, run_attack

GOALS = st.builds(
    Goal,
    threshold=st.none()
    | st.tuples(st.integers(0, 2), st.sampled_from([0.05, 0.3, 0.34, 0.6, 0.9])),
    target=st.none() | st.integers(0, 2),
)
SHORT = st.lists(st.sampled_from([*toy.TABLE, "the"]), min_size=1, max_size=3).map(" ".join)


def says(chances, goal):
    if goal.threshold is None:
        return int(np.argmax(chances))
    own, least = goal.threshold
    others = [index for index in range(len(chances)) if index != own]
    return own if chances[own] >= least else max(others, key=lambda index: chances[index])


def succeeds(chances, goal, label):
    return (
        says(chances, goal) != label if goal.target is None else says(chances, goal) == goal.target
    )


@settings(max_examples=300)
@given(goal=GOALS, label=st.integers(0, 2), seed=st.integers(0, 9999), classes=st.integers(3, 5))
def test_the_margin_s_sign_is_success_and_its_bound_is_sound(goal, label, seed, classes):
    rng = np.random.default_rng(seed)
    low = rng.normal(size=classes)
    high = low + rng.exponential(0.5, classes)
    corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
    points = np.vstack([corners, rng.uniform(low, high, (20, classes))])
    margins = goal.margin(points, points, label)
    truth = [succeeds(softmax(point), goal, label) for point in points]
    assert (margins < 0).tolist() == goal.is_met(goal.decide(points), label).tolist() == truth
    assert goal.margin(low, high, label) <= margins.min() + 1e-12


def victim_of(kind):
    """With its logits centred and spread, so that every class is said and swaps change it."""
    defense = toy.defended(**{"model" if kind == "bert" else "defense": kind}, classes=3)
    head = [one for one in defense.model.classifier.modules() if hasattr(one, "bias")][-1]
    texts = [" ".join(words) for words in itertools.product(toy.TABLE, repeat=2)]
    scores = torch.tensor(defense.victim().predict(texts, np.zeros(len(texts), int))).float()
    with torch.no_grad():
        head.bias -= scores.mean(0)
        for weights in head.parameters():
            weights /= scores.std(0).mean()
    return defense.victim()


CASES = [(attack, "ibp") for attack in toy.ATTACKS] + [
    ("auto", "orig"),
    ("auto", "bert"),
    ("frugal", "bert"),
]


@pytest.mark.parametrize(
    ("attack", "kind"),
    [pytest.param(*c, marks=[pytest.mark.slow] * (c[0] != "exact")) for c in CASES],
)
def test_every_attack_and_proof_agrees_with_brute_force(attack, kind):
    victim, seen = victim_of(kind), set()
    # These two give up early by design, so with their defaults they may miss a success.
    own = {"frugal": {"persist": True}, "random": {"tries": 512}}.get(attack, {})

    @settings(max_examples=40)
    @given(
        goal=GOALS, texts=st.lists(SHORT, min_size=3, max_size=3), most=st.sampled_from([None, 1])
    )
    def check(goal, texts, most):
        def chances(some):
            return np.exp(victim.predict(some, np.zeros(len(some), int)))

        labels = [says(row, goal) for row in chances(texts)]
        split = bench.Split(texts, labels).take(n for n in range(3) if labels[n] != goal.target)
        threat = ThreatModel(load_synonyms(toy.TABLE), most, goal=goal)
        evaluator = Evaluator(
            victim, None, split, list("abc"), threat, ProtocolSettings(), 0, toy.CPU
        )
        outcomes = run_attack(evaluator, attack, **own)
        outcomes = evaluator.with_proofs(outcomes) if victim.has_bounds else outcomes
        for outcome, text, label in zip(outcomes, split.texts, split.classes, strict=True):
            words = text.split()
            every = itertools.product(*([word, *toy.TABLE.get(word, [])] for word in words))
            allowed = [" ".join(c) for c in every if sum(map(str.__ne__, c, words)) <= (most or 9)]
            fooling = {
                t
                for t, row in zip(allowed, chances(allowed), strict=True)
                if succeeds(row, goal, label)
            }
            adversarial = outcome.with_text_from(split).adversarial
            assert not outcome.refused and not (outcome.proof and fooling)
            assert adversarial in fooling if adversarial else outcome.status == "held"
            if attack not in ("pwws", "gradient", "lexicon"):  # They are greedy.
                assert bool(adversarial) == bool(fooling)
            assert attack not in ("auto", "exact") or bool(outcome.proof) != bool(fooling)
            seen.add((outcome.status, goal.threshold is None, goal.target is None))

    check()
    assert len(seen) >= 7


TABLE = {"vile": ["foul", "mean"], "rude": ["curt"]}
TOXICITY = {"vile": 0.95, "foul": 0.8, "mean": 0.9, "rude": 0.85, "curt": 0.6, "kind": 0.1}
TEXTS, LABELS = ["vile", "rude", "kind", "curt"], ["toxic", "toxic", "clean", "toxic"]


class Estimator:
    classes_ = ["clean", "toxic"]

    def predict_proba(self, texts):
        return np.array([[1 - TOXICITY[text], TOXICITY[text]] for text in texts], np.float32)

    def predict(self, texts):
        return [self.classes_[TOXICITY[text] > 0.99] for text in texts]


FORMS = {
    "estimator": Estimator(),
    "probability": lambda texts: [TOXICITY[text] for text in texts],
    "logits": lambda texts: [[3.0, 3 + np.log(TOXICITY[t] / (1 - TOXICITY[t]))] for t in texts],
    "several labels": lambda texts: [{"insult": 0.7, "Toxic": TOXICITY[text]} for text in texts],
    "a frame of several": lambda texts: pd.DataFrame(
        [{"threat": 0.4, "toxic": TOXICITY[t]} for t in texts]
    ),
    "top": lambda texts: [
        max(("clean", 1 - TOXICITY[t]), ("toxic", TOXICITY[t]), key=lambda p: p[1]) for t in texts
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_does_toxic_text_get_past_my_threshold(form):
    """`foul` has just 0.8, which reaches it, and `curt` is missed with no attack."""
    goal = {"threshold": "Toxic=80%", "source_label": "TOXIC"}
    record = bench.evaluate(FORMS[form], TEXTS, LABELS, attack="exact", synonyms=TABLE, **goal)
    assert {o.text: o.status for o in record.outcomes} == {
        "vile": "held",
        "rude": "fooled",
        "curt": "wrong",
    }
    assert record.goal.flags() == {"threshold": "toxic=0.8", "source-label": "toxic"}
    assert "probability of toxic reaches 0.8" in record.model.understood


@pytest.mark.parametrize(
    ("model", "goal", "advice"),
    [
        (lambda texts: ["toxic"] * len(texts), {"threshold": "toxic=0.8"}, "needs probabilities"),
        (lambda texts: [-2.5] * len(texts), {"threshold": "toxic=0.8"}, "needs probabilities"),
        (lambda texts: [[0.7, 0.9]] * len(texts), {"threshold": "toxic=0.8"}, "do not sum to 1"),
        (lambda texts: [[30, 90.0]] * len(texts), {"threshold": "toxic=0.8"}, "--scores percent"),
        (lambda texts: [[0.0, 1.0]] * len(texts), {"threshold": "toxic=0.8"}, "--scores logits"),
        (
            SimpleNamespace(decision_function=FORMS["logits"]),
            {"threshold": "toxic=0.8"},
            "gives none",
        ),
        (
            FORMS["probability"],
            {"threshold": "clean=0.8"},
            "that of clean, give --labels toxic,clean",
        ),
        (Estimator(), {"threshold": "toxic=0.5,toxic=0.8"}, "Give one label"),
        (FORMS["several labels"], {"threshold": "spam=0.8"}, "They are Toxic, insult"),
        *(
            (Estimator(), {"threshold": one}, "between 0 and 1")
            for one in ("0.8", "toxic", "toxic=80", "toxic=1", "toxic=nan")
        ),
        (Estimator(), {"source_label": "toxik"}, "Choose from: clean, toxic"),
        (Estimator(), {"source_label": "toxic", "target_label": "Toxic"}, "both toxic"),
    ],
)
def test_a_goal_that_cannot_be_met_is_refused(model, goal, advice):
    with pytest.raises(bench.InputError, match=advice):
        bench.evaluate(model, TEXTS, LABELS, attack="exact", synonyms=TABLE, **goal)


def test_a_sample_without_the_source_label_is_refused():
    with pytest.raises(bench.InputError, match="no example to attack under --source-label toxic"):
        bench.evaluate(Estimator(), ["kind"], ["clean"], synonyms=TABLE, source_label="toxic")


@pytest.mark.slow
def test_goals_share_no_table_or_outcome_and_their_records_verify(small, cli, trainings):
    goals = [{}, {"threshold": "pos=0.99"}, {"source_label": "pos"}, {"target_label": "pos"}]
    usual, strict, source, target = (
        bench.run(**small, defense="ibp", attack="auto", examples=10, **goal)[0] for goal in goals
    )
    assert len(trainings) == 1
    assert strict.metrics["test_accuracy"].value < usual.metrics["test_accuracy"].value
    assert [{o.label for o in r.outcomes} for r in (source, target)] == [{"pos"}, {"neg"}]
    assert (source.examples, source.dataset.rows_for_the_goal) == (10, 12)
    assert cli("leaderboard").out.count("table.json synonyms") == 4
    assert cli("verify", "--rerun").status == 0
    assert cli("verify", source.id, "--synonyms=table.json").status == 0

    other = reissued(source.model_copy(update={"goal": None}))
    (file,) = Path("leaderboards/local").glob(f"*{source.id}.json")
    file.write_text(json.dumps(other.to_dict()))
    assert "not the evaluation sample" in cli("verify", other.id).out


def test_the_gate_compares_only_the_same_goal(small, cli):
    flags = small | {"attack": "pwws", "source_label": "pos"}
    bench.run(**flags, board="baseline", threshold="pos=0.6")
    bench.run(**flags, board="same", threshold="POS = 60%")
    bench.run(**flags, board="other", threshold="pos=0.5")
    assert cli("check", "--board=same", "--baseline=baseline").status == 0
    result = cli("check", "--board=other", "--baseline=baseline")
    assert (result.status, "--threshold is pos=0.5, not pos=0.6" in result.out) == (1, True)


@pytest.mark.parametrize("names", [("0", "1"), ("clean", "insult"), ("fine", "flagged")])
@pytest.mark.slow
def test_a_multi_label_model_is_measured_on_one_label(small, cli, names):
    folder = save_classifier(Path("moderator"), labels=("toxic", "insult", "threat"))
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    network.config.problem_type = "multi_label_classification"
    network.save_pretrained(folder)
    texts = sorted({text for text, _ in toy.reviews(30)})
    classify = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")

    def insult(some):
        return np.array([{s["label"]: s["score"] for s in one}["insult"] for one in classify(some)])

    least = round(float(np.median(insult(texts))) - 1e-4, 5)
    toy.write_csv(
        Path("comments.csv"),
        [(t, names[int(p >= least)]) for t, p in zip(texts, insult(texts), strict=True)],
    )
    flags = small | {"dataset": "comments.csv", "model": "./moderator", "attack": "auto", "set": {}}
    with pytest.raises(bench.InputError, match=r"--threshold toxic=0\.5"):
        bench.run(**flags)
    flags |= {"labels": names} if "flagged" in names else {}
    (record,) = bench.run(**flags, threshold=f"insult={least}", source_label="insult")
    assert (record.metrics["clean_accuracy"].value, record.model.settings) == (
        1,
        {"output": "insult"},
    )
    assert {outcome.label for outcome in record.outcomes} == {names[1]}
    assert insult([o.adversarial for o in record.outcomes if o.adversarial]).max() < least
    assert f"threshold insult={least}, source label insult" in " ".join(
        cli("leaderboard").out.split()
    )
    again = ["--synonyms=table.json", "--model=./moderator", "--rerun"]
    assert cli("verify", record.id, *again).status == 0
