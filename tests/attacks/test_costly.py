"""The searches for costly models, their shortcuts, and the versions of auto."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import bench
from bench.contracts import toy
from bench.contracts.toy import CPU, attack_texts, weighted
from bench.results.board import Board
from bench.victims import shortcuts
from bench.victims.adapters.hub import HubVictim
from bench.victims.shortcuts import WithShortcuts
from checkpoints import save_classifier
from harness import evaluator_of, reissued, run_attack

RNG = random.Random(0)
WORDS = {f"w{n}": [f"w{n}{letter}" for letter in "abcde"] for n in range(12)}
WEIGHTS = {word: RNG.gauss(0, 1) for words in WORDS.values() for word in words}
TEXTS = [" ".join(RNG.choices(list(WORDS), k=8)) for _ in range(30)]
COSTLY = {"py.costly": True}


@pytest.mark.parametrize("most", [None, 2])
@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.slow
def test_lazy_finds_the_worst_case_of_an_additive_model(most, scale):
    bias = 3 if most else 9
    worst = {word: min(0, *map(WEIGHTS.get, others)) for word, others in WORDS.items()}
    truth = [bias + sum(sorted(map(worst.get, text.split()))[:most]) > 0 for text in TEXTS]
    model = weighted(WEIGHTS, bias, scale)
    _, outcomes = attack_texts(model, TEXTS, WORDS, "lazy", max_swaps=most, set=COSTLY)
    assert [outcome.status == "held" for outcome in outcomes] == truth and 3 < sum(truth) < 27


def test_an_example_far_from_the_boundary_gets_fewer_passes_than_a_near_one():
    worst = -sum(min(0, *map(WEIGHTS.get, WORDS[word])) for word in TEXTS[0].split())
    far, near = (
        attack_texts(weighted(WEIGHTS, worst * times), TEXTS[:1], WORDS, "lazy", set=COSTLY)[1][0]
        for times in (10, 1.05)
    )
    assert (far.status, near.status) == ("held", "held")
    assert 5 * far.queries < near.queries


@pytest.mark.slow
def test_auto_spares_a_function_only_if_it_is_declared_costly():
    model = weighted(WEIGHTS, bias=9)
    usual, costly = (
        attack_texts(model, TEXTS[:10], WORDS, "auto", set=settings)[0] for settings in ({}, COSTLY)
    )
    assert (usual.attack.settings, usual.model.settings) == ({"version": 2}, {})
    assert [o.status for o in costly.outcomes] == [o.status for o in usual.outcomes]
    assert 10 * costly.cost.queries < usual.cost.queries


def test_exact_scores_little_of_a_transformer_unless_it_is_asked(small):
    flags = small | {
        "model": str(save_classifier(Path("m").absolute())),
        "attack": "exact",
        "set": {},
    }
    network = transformers.AutoModelForSequenceClassification.from_pretrained("m")
    network.classifier.bias.data[1] += 50
    network.save_pretrained("m")
    toy.write_csv(Path("reviews.csv"), [("good film " * 3, label) for label in ("neg", "pos")])
    (usual,), (asked,) = bench.run(**flags), bench.run(**flags | {"set": {"exact.budget": 800}})
    assert (usual.attack.settings["budget"], usual.counts.held, asked.counts.held) == (200, 1, 1)
    assert usual.cost.queries <= 200 and asked.cost.queries == 3**6 - 1
    assert [r.metrics["certified_accuracy"].value for r in (usual, asked)] == [0, 0.5]


@pytest.mark.slow
def test_the_gate_and_the_board_compare_across_versions_and_say_so(small, cli):
    def as_of_version_1(record):
        record.attack.settings = {"version": 1}
        return reissued(record)

    (record,) = bench.run(**small, attack="auto", board="new")
    Board("baseline").save(as_of_version_1(record))
    result = cli("check", "--board=new", "--baseline=baseline", "--tolerance=0")
    assert (result.status, "auto.version is 2, not 1" in result.out) == (0, True)
    Board("new").save(as_of_version_1(*bench.run(**small, defense="adv", attack="auto")))
    table = cli("leaderboard", "--board=new", "--format=markdown").out
    assert "have met versions 1 and 2" in table and "(?)" not in table


def classifier(kind):
    folder = save_classifier(Path(kind), "roberta" if kind == "roberta" else "bert")
    sizes = {"vocab_size": transformers.AutoConfig.from_pretrained(folder).vocab_size}
    if kind == "distilbert":
        config = transformers.DistilBertConfig(
            dim=16, hidden_dim=16, n_layers=2, n_heads=2, initializer_range=0.2, **sizes
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
        tokenizer.save_pretrained(folder)
        transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return HubVictim(folder, CPU)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert"])
def test_the_last_layer_runs_for_one_position_and_changes_no_score(kind):
    victim, texts, widths = classifier(kind), [text for text, _ in toy.reviews(8)], []
    quick, seeds = WithShortcuts(victim, "a good film"), np.zeros(8, int)
    last = [
        m for name, m in victim.network.named_modules() if name.endswith(("intermediate", "ffn"))
    ][-1]
    last.register_forward_hook(lambda _, inputs, output: widths.append(output.shape[1]))
    scores = quick.predict(texts, seeds)
    assert set(widths) == {1}
    assert scores == pytest.approx(victim.predict(texts, seeds), abs=1e-5) and widths[-1] > 1


def test_a_head_that_reads_every_position_gets_them_all():
    victim, seeds = classifier("bert"), np.zeros(1, int)
    pooler = victim.network.bert.pooler
    pooler.register_forward_pre_hook(lambda _, inputs: inputs[0].mean(1, keepdim=True))
    expected = victim.predict(["so bad a plot"], seeds)
    assert (
        WithShortcuts(victim, "a good film").predict(["so bad a plot"], seeds) == expected
    ).all()


def test_bfloat16_guides_the_search_and_never_a_verdict(monkeypatch):
    monkeypatch.setenv("BENCH_PRECISION", "bfloat16")
    victim, texts, seeds = (
        classifier("bert"),
        [text for text, _ in toy.reviews(40)],
        np.zeros(40, int),
    )
    exact = victim.predict(texts, seeds)
    assert 1e-5 < np.abs(WithShortcuts(victim, "a").predict(texts, seeds) - exact).max() < 0.05
    assert (victim.predict(texts, seeds) == exact).all()

    # A threshold in the midst of its scores, and rounding so coarse that it often flips them.
    with torch.no_grad():
        victim.network.classifier.bias[1] -= float(np.median(exact[:, 1] - exact[:, 0]))
    product = shortcuts._rounded_product
    monkeypatch.setattr(shortcuts, "_rounded_product", lambda *given: 1.05 * product(*given))
    evaluator = evaluator_of(victim, texts, toy.TABLE)
    rough, truth = run_attack(evaluator, "auto"), run_attack(evaluator, "exact", budget=10**5)
    assert [o.status for o in rough] == [o.status for o in truth]
    assert {o.status for o in truth} == {"wrong", "fooled", "held"}
    assert not any(outcome.refused for outcome in rough)


def test_a_search_in_lower_precision_proves_nothing(monkeypatch):
    class Hasty(bench.Search):
        takes_shortcuts = proves = True

        def search(self, target, rng):
            return (yield bench.Decide(100))

    victim = classifier("bert")
    victim.network.classifier.bias[1] += 50
    evaluator = evaluator_of(victim, ["a good film"], toy.TABLE)
    assert run_attack(evaluator, Hasty)[0].proof == "enumeration"
    monkeypatch.setenv("BENCH_PRECISION", "bfloat16")
    assert run_attack(evaluator, Hasty)[0].proof is None
