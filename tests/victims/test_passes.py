"""Passes through a transformer: its memory, its shortcuts, and its batches on a GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.contracts.toy import CPU, TABLE
from bench.contracts.toy_transformers import ENCODER
from bench.core.devices import search_precision
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims import recall
from bench.victims.adapters.hub import HubVictim
from bench.victims.recall import recalling
from bench.victims.shortcuts import WithShortcuts, batch_tokens_on
from bench.victims.transformer import TRIAL_TEXTS
from bench.victims.victim import Mixture
from checkpoints import save_classifier, save_roberta
from harness import evaluator_of

TEXTS = ["a good film", "so bad", "the plot was bad , quite so bad", "a fine cast", "good " * 30]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("m"))


@pytest.fixture
def victim(folder):
    """`passed` has the number of texts in each of its passes."""
    victim = HubVictim(folder, CPU)
    victim.passed = passed = []
    victim.network.register_forward_hook(lambda _, __, output: passed.append(len(output.logits)))
    return victim


def scores(victim, examples=TEXTS):
    return victim.predict(examples, np.zeros(len(examples), int))


def test_texts_that_it_reads_alike_take_one_pass_for_all_cells(victim):
    texts = ["so " * 70 + "good", "so " * 80 + "bad", "a 字", "A 文", "a film"]
    first = evaluator_of(victim, texts, TABLE).referee().clean_outcomes(range(5))
    assert evaluator_of(victim, texts, {"a": ["b"]}).referee().clean_outcomes(range(5)) == first
    with recalling():
        recalled = scores(victim, texts)
    assert sum(victim.passed) == 3
    assert recalled == pytest.approx(scores(victim, texts), abs=1e-6)
    assert sum(victim.passed) == 3 + 5


def test_the_same_pieces_in_other_sentences_are_another_input(victim):
    pairs = [("a [SEP] good", "film"), ("a", "good [SEP] film")]
    with recalling():
        recalled = scores(victim, pairs)
    assert (recalled == scores(victim, pairs)).all() and (recalled[0] != recalled[1]).all()


def test_a_search_may_use_a_plain_answer_and_nothing_else_uses_a_search_s(victim, monkeypatch):
    quick = WithShortcuts(victim, TRIAL_TEXTS[1])
    monkeypatch.setenv("BENCH_PRECISION", "bfloat16")
    rough, passes = WithShortcuts(victim, TRIAL_TEXTS[1]), []
    asked = [(rough, "a"), (rough, "a"), (quick, "a"), (victim, "a"), (victim, "b"), (rough, "b")]
    for model, text in asked:
        victim.passed.clear()
        with recalling():
            scores(model, [text])
        passes.append(sum(victim.passed))
    assert passes == [1, 0, 1, 1, 1, 0]


def test_new_weights_or_a_model_that_draws_get_new_answers(victim):
    with recalling():
        before = scores(victim)
        victim.network.classifier.bias[1] += 2
        assert np.diff(scores(victim)) == pytest.approx(np.diff(before) + 2, abs=1e-5)
        victim.network.train()
        victim.deterministic = False
        assert (scores(victim) != scores(victim)).any()


def test_the_memory_is_bounded_and_keeps_the_latest(victim, monkeypatch):
    monkeypatch.setattr(recall, "MOST_BYTES", 4 * (recall.BYTES_A_KEY + 16))
    with recalling():
        whole = scores(victim)
        assert (scores(victim, TEXTS[3:]) == whole[3:]).all() and sum(victim.passed) == 5
        scores(victim, TEXTS[:1])
        assert sum(victim.passed) == 6


@pytest.mark.slow
def test_a_long_text_is_encoded_as_if_all_of_it_had_been_read(folder):
    victim = HubVictim(folder, CPU)
    parts = st.sampled_from(["good ", "lousy ", " ", "\x1c", "\u200b ", "\n", "a", ", ", "[SEP] "])

    @given(st.lists(st.lists(parts, max_size=30).map("".join), min_size=1, max_size=2))
    def check(texts):
        ours, whole = (
            victim.encode(texts, 6),
            victim.tokenizer(texts, truncation=True, max_length=6),
        )
        assert dict(ours) == dict(whole)
        assert [one.offsets for one in ours.encodings] == [one.offsets for one in whole.encodings]
        plain = victim.tokenizer(texts[0], add_special_tokens=False)["input_ids"]
        victim.encode(texts, 6)  # It leaves the tokenizer set to cut.
        assert victim.reading(texts[0]) == tuple(plain)

    check()


@pytest.mark.parametrize(
    ("family", "attention"),
    [("bert", "eager"), ("roberta", "sdpa"), ("distilbert", "sdpa"), ("electra", "sdpa")],
)
def test_a_search_skips_padding_and_gets_the_same_scores_and_gradients(family, attention, tmp_path):
    folder = save_roberta(tmp_path / "m")
    sizes = ENCODER | {"num_hidden_layers": 3, "hidden_dim": 16, "vocab_size": 400}
    config = transformers.AutoConfig.for_model(family, pad_token_id=1, **sizes)
    torch.manual_seed(0)
    network = transformers.AutoModelForSequenceClassification.from_config(config)
    for name, weights in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weights, std=0.2)
    network.save_pretrained(folder)
    victim, rows = HubVictim(folder, CPU), []
    victim.network.set_attn_implementation(attention)
    quick, threat = WithShortcuts(victim, TRIAL_TEXTS[1]), ThreatModel(load_synonyms(TABLE))
    first = next(m for n, m in victim.network.named_modules() if n.endswith(("query", "q_lin")))
    with first.register_forward_hook(lambda _, __, output: rows.append(output.shape[:-1].numel())):
        assert scores(quick).shape == (5, 2)
    assert rows == [sum(map(len, victim.encode(TEXTS)["input_ids"]))]
    assert scores(quick) == pytest.approx(scores(victim), abs=1e-5)
    targets = [bench.Target.under(threat, 0, text, 1) for text in TEXTS]
    mixtures = [Mixture(target, 1.0 * target.is_option[None]) for target in targets]
    for ours, plain in zip(quick.gradients(mixtures), victim.gradients(mixtures), strict=True):
        assert plain.any() and ours == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize("change", ["hook", "class", "head"])
def test_a_model_that_is_not_known_exactly_keeps_its_own_layers(change, victim):
    class Clipped(torch.nn.Linear):
        def forward(self, states):  # As Linear, on texts as short as the trial's.
            return super().forward(states) * (1 if states.shape[-2] < 30 else 3)

    value = victim.network.bert.encoder.layer[-1].attention.self.value
    if change == "hook":
        value.register_forward_hook(lambda _, __, out: out * (1 if out.shape[-2] < 30 else 3))
    elif change == "class":
        value.__class__ = Clipped
    else:
        victim.network.bert.pooler.forward = lambda states: states[:, 1:2].sum(1)
    quick = WithShortcuts(victim, TRIAL_TEXTS[1])
    assert scores(quick) == pytest.approx(scores(victim), abs=1e-5)


def test_searches_are_in_float32_unless_the_user_asks(monkeypatch):
    assert search_precision() == "float32"
    monkeypatch.setenv("BENCH_PRECISION", " BFloat16")
    assert search_precision() == "bfloat16"
    monkeypatch.setenv("BENCH_PRECISION", "half")
    with pytest.raises(bench.InputError, match="BENCH_PRECISION"):
        search_precision()


@pytest.mark.parametrize(
    ("width", "depth", "gigabytes", "tokens"),
    [
        # BERT-base keeps 12 * 18 * 768 * 4 bytes for a piece: half of 15.6 GB holds 11,700.
        (768, 12, 16, 2**14),
        (768, 12, 80, 2**16),
        (1024, 24, 16, 2**12),
        (128, 2, 80, 2**17),
        (1024, 24, 1, 2**9),
    ],
)
def test_a_gpu_s_batches_fit_its_memory_and_the_model(width, depth, gigabytes, tokens, monkeypatch):
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": depth}
    with torch.device("meta"):
        network = transformers.BertModel(transformers.BertConfig(num_attention_heads=4, **sizes))
    properties = SimpleNamespace(total_memory=gigabytes * 10**9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    assert batch_tokens_on(torch.device("cuda"), network) == tokens
    assert batch_tokens_on(CPU, network) == bench.Victim.batch_tokens
