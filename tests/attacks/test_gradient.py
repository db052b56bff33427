import numpy as np
import pytest
import torch
from bench.attacks.gradient import within_limit

import bench
from bench.contracts.toy import CPU, LEARNING, TABLE, attack_texts, defended, flips_when
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.adapters.hub import HubVictim
from bench.victims.victim import Mixture
from checkpoints import save_classifier
from harness import evaluator_of, run_attack

TEXT = "a good film , bad plot , great"


def target_of(premise=None, max_swaps=None):
    return bench.Target.under(
        ThreatModel(load_synonyms(TABLE), max_swaps), 0, TEXT, 1, premise=premise
    )


@pytest.mark.parametrize(
    ("model", "pairs"),
    [(m, p) for m, d, p in LEARNING if d == "orig" and m != "bert"],
)
def test_the_gradient_is_that_of_the_log_odds_at_the_mixture(model, pairs):
    victim = defended("orig", model, pairs, classes=3).victim()
    target = target_of("so poor" if pairs else None)
    weights = np.random.default_rng(0).random((2, *target.is_option.shape)) * target.is_option
    found = victim.gradients([Mixture(target, weights[:1]), Mixture(target, weights)])[1][1]

    leaf = torch.tensor(weights[1], dtype=torch.float32, requires_grad=True)
    # A model that also reads ids, as local does, gets those of the heaviest options.
    tokens = TEXT.split()
    for row, index, options in zip(weights[1], target.positions, target.options, strict=True):
        tokens[index] = options[row.argmax()]
    heaviest = target.example(" ".join(tokens))
    words = bench.Words.of([victim.vocabulary.encode_example(heaviest, 99)], CPU)
    vectors = list(victim.embed(words.ids)[0].detach())
    for row, index, options in zip(leaf, target.positions, target.options, strict=True):
        corners = victim.embed(torch.tensor([victim.vocabulary.id_of(w) for w in options]))
        vectors[words.text_start + index] = row[: len(options)] @ corners.detach()
    (logits,) = victim.model.classify(torch.stack(vectors)[None], words)
    (logits[1] - logits[[0, 2]].logsumexp(0)).backward()
    np.testing.assert_allclose(found, leaf.grad, atol=1e-5)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_hub_classifier_s_gradient_is_the_slope_towards_each_option(kind, tmp_path):
    victim, target = HubVictim(save_classifier(tmp_path / "m", kind), CPU), target_of()
    one_hot = np.arange(3) == target.original[None, :, None]
    ((slopes,),) = victim.gradients([Mixture(target, one_hot.astype(float))])
    table = victim.network.get_input_embeddings().weight
    (good,), (fine,) = victim.tokenizer([" good", " fine"], add_special_tokens=False)["input_ids"]
    before = target.log_odds(victim.predict([TEXT], None))
    table[good] += 1e-3 * (table[fine] - table[good])
    after = target.log_odds(victim.predict([TEXT], None))
    assert slopes[0, 1] - slopes[0, 0] == pytest.approx(
        (after - before)[0] / 1e-3, rel=0.1, abs=1e-3
    )


@pytest.mark.parametrize("model", ["bow", "cnn", "lstm", "bert"])
@pytest.mark.parametrize("max_swaps", [None, 1, 2])
def test_it_finds_the_one_candidate_that_fools_within_the_limit(model, max_swaps):
    victim, target = defended(model=model).victim(), target_of(max_swaps=max_swaps)
    every = np.indices(target.sizes).reshape(len(target.sizes), -1).T
    texts = [target.render(row) for row in every if np.count_nonzero(row) <= target.max_swaps]
    margins = target.margin(victim.predict(texts, np.zeros(len(texts), int)))
    *_, weight, bias = victim.model.classifier.parameters()
    if margins.argmin() == 0:  # The original is the weakest, so turn the model round.
        weight.data, bias.data, margins = -weight.data, -bias.data, -margins
    bias.data[1] -= np.sort(margins)[:2].mean()
    (outcome,) = run_attack(evaluator_of(victim, [TEXT], TABLE, max_swaps=max_swaps), "gradient")
    assert (outcome.status, outcome.refused) == ("fooled", None)
    assert outcome.model_copy(update={"text": TEXT}).adversarial == texts[margins.argmin()]


def test_mixtures_keep_to_the_limit_on_swaps():
    target = target_of(max_swaps=2)
    logits = np.where(target.is_option, [0, 30, 5], -np.inf)
    assert (1 - within_limit(target, logits)[:, 0]).sum() == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("limit", [1, 10, 30])
def test_gradients_count_as_queries(limit):
    victim = defended().victim()
    *_, bias = victim.model.classifier.parameters()
    bias.data[1] = 99
    (outcome,) = run_attack(evaluator_of(victim, [TEXT], TABLE, max_queries=limit), "gradient")
    assert (outcome.queries, outcome.stopped) == (limit, "max-queries")


def test_a_function_has_no_gradients():
    with pytest.raises(bench.InputError, match="needs a model that can give gradients"):
        attack_texts(flips_when(bool), ["good"], TABLE, "gradient")
