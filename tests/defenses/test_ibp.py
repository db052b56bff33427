import itertools
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from bench.defenses.ibp import Certified
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

import bench
from bench import Box, Interval, Progress, Target, Words
from bench.contracts.toy import CELLS, CPU, NEUTRAL, TABLE, batch_of, defended, fit, vocabulary
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs
from bench.runner.plan import Planner
from bench.runner.training import Training
from bench.spec.flags import Flags
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from harness import backpropagated

ARCHITECTURES = [(model, pairs) for model, defense, pairs in CELLS if defense == "ibp"]
VARIANTS = {
    "bow": {"word_layer": False, "pair_layers": 3, "pair_dropout": 0.1},
    "decomatt": {"attention": "scalar", "pair_dropout": 0.1},
    "cnn": {"pooling": "max", "hidden_layer": False},
    "lstm": {"pooling": "last"},
}
SENTENCES = st.lists(st.sampled_from([*TABLE, *NEUTRAL, "unheard"]), max_size=5)


@cache
def ibp(model, pairs, trained):
    name, _, varied = model.partition(" ")
    defense = defended("ibp", name, pairs, classes=3, own=varied and VARIANTS[name], width=8)
    if trained:
        with tempfile.TemporaryDirectory() as folder:
            fit(defense, Path(folder) / "state", pairs, epochs=6)
    return defense


def logits_of(victim, examples):
    words = Words.of([victim.vocabulary.encode_example(one, 300) for one in examples], CPU)
    return victim.model.classify(victim.vectors[words.ids], words).detach().numpy()


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(
    ("model", "pairs"),
    [
        *ARCHITECTURES,
        *((f"{name} varied", "pair_dropout" in own) for name, own in VARIANTS.items()),
    ],
)
@settings(max_examples=25)
@given(words=SENTENCES, premise=SENTENCES)
@pytest.mark.slow
def test_every_substitution_has_its_logits_inside_the_bounds(model, pairs, trained, words, premise):
    victim, threat = ibp(model, pairs, trained).victim(), ThreatModel(load_synonyms(TABLE))
    premise = " ".join(premise) if pairs else None
    # Beside a longer example, so that padding is part of the test.
    targets = [
        Target.under(threat, 0, " ".join(words), 0, premise=premise),
        Target.under(threat, 1, "a good film " * 3, 0, premise="so " * 8 if pairs else None),
    ]
    low, high = victim.bounds(list(map(Box.whole, targets)))[0]
    texts = itertools.product(*([word, *TABLE.get(word, [])] for word in words))
    logits = logits_of(victim, [targets[0].example(" ".join(text)) for text in texts])
    assert (low - 1e-4 <= logits).all()
    assert (logits <= high + 1e-4).all()
    if len(logits) == 1:  # With nothing to swap, the bounds are the plain forward pass.
        np.testing.assert_allclose([low, high], [logits[0]] * 2, atol=1e-4)


@pytest.mark.parametrize(("model", "pairs"), ARCHITECTURES)
def test_the_loss_follows_its_ramp_to_the_bounds_that_certify(model, pairs):
    defense = defended("ibp", model, pairs, width=8)
    target = Target.under(
        ThreatModel(load_synonyms(TABLE)),
        0,
        "a good film",
        1,
        premise="bad plot" if pairs else None,
    )
    examples, label = [target.example(target.text)], torch.tensor([1])
    low, high = defense.victim().bounds([Box.whole(target)])[0]
    worst = cross_entropy(torch.tensor([[high[0], low[1]]]), label).item()
    clean = cross_entropy(torch.tensor(logits_of(defense.victim(), examples)), label).item()
    start, end = (backpropagated(defense, examples, [1], Progress(0, 1, done)) for done in (0, 0.7))
    assert worst > clean
    assert start == pytest.approx([clean], abs=1e-5)
    assert end == pytest.approx([0.2 * clean + 0.8 * worst], abs=1e-5)
    assert defense.model.embedding.weight.grad is None


@given(st.integers(0, 2**32))
def test_each_interval_rule_holds_points_of_its_box(seed):
    draw = torch.Generator().manual_seed(seed)
    lows, widths, shares = (torch.rand(2, 3, 3, generator=draw) for _ in range(3))
    lows, widths = 8 * lows - 5, 4 * widths
    a, b = (Interval(low, low + width) for low, width in zip(lows, widths, strict=True))
    x, y = lows + widths * (shares * 2 - 0.5).clamp(0, 1)  # Half of them at a corner.
    for rule in (lambda p, q: p * q, lambda p, q: p @ q, lambda p, q: (p + q).softmax(1)):
        for box, point in ((rule(a, b), rule(x, y)), (rule(a, y), rule(x, y))):
            assert (box.low - 1e-4 <= point).all()
            assert (point <= box.high + 1e-4).all()


def test_softmax_bounds_are_reached():
    box = Interval(torch.tensor([0.0, 0.0, 1.0]), torch.tensor([2.0, 1.0, 1.0])).softmax(0)
    assert box.low[0] == pytest.approx(torch.tensor([0.0, 1, 1]).softmax(0)[0])
    assert box.high[0] == pytest.approx(torch.tensor([2.0, 0, 1]).softmax(0)[0])


def test_validation_scores_certified_accuracy():
    defense, threat = ibp("bow", False, True), ThreatModel(load_synonyms(TABLE))
    texts = ["good", "bad film", "fine", "poor"]
    bounds = defense.victim().bounds(
        [Box.whole(Target.under(threat, 0, text, 0)) for text in texts]
    )
    expected = bounds[:, 0, 0] > bounds[:, 1, 1:].max(1)
    scores = defense.validate(batch_of(defense, texts, [0] * 4), None)
    assert scores.tolist() == expected.tolist()
    assert 0 < expected.sum() < 4


@pytest.mark.parametrize("min_count", [0, 20])
@pytest.mark.slow
def test_the_record_brackets_robust_accuracy(small, min_count):
    flags = small | {"set": small["set"] | {"threat.min_count": min_count}}
    (record,) = bench.run(**flags, defense="ibp", attack="ga")
    proven = [outcome for outcome in record.outcomes if outcome.proof == "bounds"]
    assert record.metrics["certified_accuracy"].value == len(proven) / 24 > 0
    assert all(o.status == "held" for o in proven)
    assert any(o.queries for o in proven) or min_count


def test_a_certified_example_that_is_fooled_fails_the_run(small, monkeypatch, tmp_path):
    def boastful(self, targets):
        return np.array([[np.eye(2)[box.target.label]] * 2 for box in targets])

    monkeypatch.setattr(Certified, "bounds", boastful)
    (tmp_path / "table.json").write_text('{"good": ["bad"], "bad": ["good"]}')
    with pytest.raises(bench.BenchError, match="is certified, yet ended as"):
        bench.run(**small, defense="ibp", attack="ga")
    assert not (tmp_path / "leaderboards").exists()


def test_bounds_that_are_not_numbers_are_errors(small, monkeypatch):
    monkeypatch.setattr(
        Certified, "bounds", lambda _, targets: np.full((len(targets), 2, 2), np.nan)
    )
    (record,) = bench.run(**small, defense="ibp", attack="pwws")
    assert record.counts.held == 0 < record.counts.error


def test_scalar_attention_is_a_product_of_two_numbers_beside_a_null_word():
    model = defended("orig", "decomatt", True, own=VARIANTS["decomatt"]).model
    torch.nn.init.normal_(model.null)
    ids = [[2, 3, 4], [5, 6]]
    first, second = (torch.vstack([model.null, model.embed(torch.tensor(one))]) for one in ids)

    def compared(own, other):
        ours, theirs = (model.score(model.attend(one).relu())[:, 0] for one in (own, other))
        attended = torch.outer(ours, theirs).softmax(1) @ other
        return model.compare(torch.hstack([own, attended])).relu().sum(0)

    expected = model.classifier(torch.hstack([compared(first, second), compared(second, first)]))
    words = Words(torch.tensor([[*ids[0], 0, *ids[1], 0]]), text_start=4)
    torch.testing.assert_close(model.classify(model.embed(words.ids), words)[0], expected)


@pytest.mark.parametrize(
    ("dataset", "shapes"),
    [
        ("toy-nli", [(300, 384), (600, 600), (600, 600), (600, 600), (3, 600)]),
        ("mr", [(300, 384), (100, 300), (100, 100), (2, 100)]),
    ],
)
def test_on_pairs_bow_has_jia_et_al_s_layers(dataset, shapes):
    planner = Planner(Flags(dataset=dataset, model="bow", defense="ibp"), inputs := Inputs(CPU))
    ((cell,),) = planner.specs()
    words = vocabulary()
    blueprint = Training(Cell(cell, inputs)).blueprint
    built = blueprint.build(torch.zeros(len(words), 384), words, dataset == "toy-nli", 0)
    layers = [*built.project.modules(), *built.model.modules()]
    assert [one.weight.shape for one in layers if isinstance(one, torch.nn.Linear)] == shapes


@pytest.mark.parametrize("train_vectors", [False, True])
def test_the_vectors_move_only_if_they_are_to_be_trained(train_vectors, tmp_path):
    defense = defended("ibp", width=8, train_vectors=train_vectors)
    before = defense.model.embedding.weight.clone()
    fit(defense, tmp_path / "state", epochs=1)
    assert torch.equal(defense.model.embedding.weight, before) != train_vectors
