"""Other families of hub models against transformers' own predictions, and how they are fetched."""

import shutil
import string
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

import bench
from bench.contracts.toy import CPU, TABLE, reviews, write_csv
from bench.contracts.toy_transformers import ENCODER
from bench.core.storage import pretrained
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims import transformer
from bench.victims.adapters.hub import HubVictim
from bench.victims.victim import Mixture
from checkpoints import save_classifier, save_roberta

TEXTS = ["A good film", "so", "the plot was bad , quite so bad", "the cast is poor " * 9]
TOKENS = {"vocab_size": 400, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
DECODER = {**ENCODER, "num_key_value_heads": 2, "head_dim": 8}
HALVES = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
VISION = {**ENCODER, "image_size": 8, "patch_size": 4}
FAMILIES = {
    "xlnet": {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16, "initializer_range": 0.2},
    "bart": {"d_model": 16, "init_std": 0.2}
    | {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in HALVES.items()},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "decoder_start_token_id": 1},
    "gemma3": {"text_config": DECODER | TOKENS, "vision_config": VISION, "mm_tokens_per_image": 4},
    "llama": DECODER,
    "qwen3": DECODER | {"pad_token_id": None},
    "fnet": ENCODER,
    "convbert": ENCODER | {"embedding_size": 16},
    "deberta-v2": ENCODER | {"pooler_hidden_size": 16},
    "modernbert": ENCODER | {"cls_token_id": 0, "sep_token_id": 2},
    "longformer": ENCODER | {"attention_window": 8},
    "albert": ENCODER | {"embedding_size": 8},
}
COMMIT = "a" * 40


def own_scores(network, tokenizer, texts=TEXTS):
    with torch.no_grad():
        logits = [network.eval()(**tokenizer(text, return_tensors="pt")).logits for text in texts]
    return torch.cat(logits).log_softmax(-1)


def assert_predicts_as_transformers(folder, network=None):
    network = network or transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    victim = HubVictim(folder, CPU)
    expected = own_scores(network, victim.tokenizer)
    np.testing.assert_allclose(victim.predict(TEXTS, np.zeros(4, int)), expected, atol=2e-5)
    return victim


def attacked(tmp_path, model, **flags):
    write_csv(tmp_path / "d.csv", [("a good film", "neg"), ("a good film", "pos")])
    flags = {"attack": "auto", "labels": "neg,pos"} | flags
    return bench.run(dataset="d.csv", model=str(model), synonyms=TABLE, **flags)[0]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_predicts_as_in_transformers_and_gives_gradients(family, tmp_path):
    folder = save_roberta(tmp_path / "m")
    torch.manual_seed(0)
    tokens = {} if family == "gemma3" else TOKENS
    config = transformers.AutoConfig.for_model(family, **tokens | FAMILIES[family])
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    assert assert_predicts_as_transformers(folder).gradients_at == "candidates"
    labels = ["neg", "pos", "other"][: config.num_labels]
    assert attacked(tmp_path, folder, attack="gradient", labels=labels).counts.error == 0


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_gradients_in_one_pass_equal_those_of_each_text_alone(tmp_path, kind):
    victim, threat = (
        HubVictim(save_classifier(tmp_path / "m", kind), CPU),
        ThreatModel(load_synonyms(TABLE)),
    )
    targets = [bench.Target.under(threat, 0, text, n % 2) for n, (text, _) in enumerate(reviews(6))]
    mixtures = [
        Mixture(t, np.random.default_rng(0).random((2, *t.is_option.shape)) * t.is_option)
        for t in targets
    ]
    for together, mixture in zip(victim.gradients(mixtures), mixtures, strict=True):
        assert together == pytest.approx(victim.gradients([mixture])[0], abs=1e-5)
        assert together.any()


def test_a_zero_gradient_is_noticed_and_auto_goes_on_without_it(tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "log_odds_gradient", lambda *given: 0 * given[-1])
    record = attacked(tmp_path, save_classifier(tmp_path / "m"))
    assert "its gradient is zero" in record.model.understood
    assert record.metrics["certified_accuracy"] == record.metrics["robust_accuracy"]


def without_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    return folder


def test_a_tokenizer_that_is_not_fast_works(tmp_path):
    folder = without_tokenizer(save_classifier(tmp_path / "m", "roberta"))
    pieces = [*string.ascii_letters, *(f"{letter}@@" for letter in string.ascii_letters)]
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (folder / "bpe.codes").write_text("s o</w> 1\n")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    victim = HubVictim(folder, CPU)
    expected = own_scores(victim.network, victim.tokenizer, TEXTS[:3])
    np.testing.assert_allclose(victim.predict(TEXTS[:3], np.zeros(3, int)), expected, atol=2e-5)
    assert attacked(tmp_path, folder).counts.error == 0


def lacking(monkeypatch, package):
    monkeypatch.setattr(pretrained, "find_spec", lambda n: None if n == package else find_spec(n))


@pytest.mark.slow
def test_a_sentencepiece_tokenizer_works_or_names_the_extra(tmp_path, monkeypatch):
    import sentencepiece

    folder = without_tokenizer(save_classifier(tmp_path / "m", "roberta"))
    texts, prefix = (text for text, _ in reviews()), str(folder / "sentencepiece.bpe")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_prefix=prefix, vocab_size=40, minloglevel=2
    )
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "XLMRobertaTokenizer"}')
    victim = HubVictim(folder, CPU)
    pieces = sentencepiece.SentencePieceProcessor(f"{prefix}.model").encode("a film", out_type=str)
    assert victim.tokenizer.tokenize("a film") == pieces
    lacking(monkeypatch, "sentencepiece")
    with pytest.raises(bench.InputError, match=r"SentencePiece.*\[hub\]"):
        HubVictim(folder, CPU)


@pytest.mark.slow
def test_a_lora_folder_works_or_names_the_extra(tmp_path, monkeypatch):
    import peft

    base = save_roberta(tmp_path / "base")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    tuned = peft.get_peft_model(
        network, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    )
    tuned.save_pretrained(folder := tmp_path / "lora")
    assert assert_predicts_as_transformers(folder, tuned).classes == 3
    before = pretrained.folder_digest(folder)
    (base / "added_tokens.json").write_text("{}")
    assert pretrained.folder_digest(folder) != before
    lacking(monkeypatch, "peft")
    with pytest.raises(bench.InputError, match=r"needs peft.*\[hub\]"):
        attacked(tmp_path, folder)


@pytest.mark.parametrize("name", ["added_tokens.json", "bpe.codes", "tokenizer_config.json"])
def test_another_tokenizer_file_is_another_model(name, tmp_path):
    folder = save_classifier(tmp_path / "m")
    (folder / name).write_text("{}")
    before = pretrained.folder_digest(folder)
    (folder / "README.md").write_text("No loading reads this.")
    assert pretrained.folder_digest(folder) == before
    (folder / name).write_text('{"good": 99}')
    assert pretrained.folder_digest(folder) != before


def test_a_model_s_own_code_may_read_any_file(tmp_path):
    folder = save_classifier(tmp_path / "m")
    (folder / "model.py").write_text("")
    before = pretrained.folder_digest(folder, with_code=True)
    (folder / "words.csv").write_text("")
    assert pretrained.folder_digest(folder, with_code=True) != before


@pytest.fixture
def hub(mock_hub, server, tmp_path):
    """It serves `me/model` in shards."""
    folder = save_classifier(server.folder / "me/model/resolve/main")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    (folder / "model.safetensors").unlink()
    network.save_pretrained(folder, max_shard_size="8KB")
    return SimpleNamespace(folder=folder, server=server, cache=tmp_path / "hub")


def test_a_model_in_shards_is_fetched_and_its_revision_recorded(hub, tmp_path):
    record = attacked(tmp_path, "hf:me/model", attack=None)
    assert record.model.revision == COMMIT
    assert record.model.weights == pretrained.folder_digest(hub.folder)
    shutil.rmtree(hub.cache)
    hub.folder.rename(hub.folder.with_name("v1"))
    assert attacked(tmp_path, "hf:me/model@v1", attack=None).model.weights == record.model.weights


def test_a_download_that_was_stopped_is_completed(hub):
    last = sorted(hub.folder.glob("model-*"))[-1]
    shard = pretrained.model_folder("me/model") / last.name
    shard.resolve().unlink(), shard.unlink()
    hub.server.requests.clear()
    assert_predicts_as_transformers(pretrained.model_folder("me/model"))
    assert any(last.name in request for request in hub.server.requests)


def test_a_model_with_only_pickled_weights_gets_true_advice(hub):
    for file in hub.folder.glob("model*"):
        file.unlink()
    (hub.folder / "pytorch_model.bin").write_bytes(b"pickle")
    for name in ("me/model", str(hub.folder)):
        with pytest.raises(bench.InputError, match=r"pickled weights.*save_pretrained"):
            pretrained.model_folder(name)
    assert not list(hub.cache.rglob("*.bin"))


def test_a_repository_without_a_config_is_no_model_and_its_weights_stay_there(hub):
    (hub.folder / "config.json").unlink()
    with pytest.raises(bench.InputError, match=r"me/model has no config\.json"):
        pretrained.model_folder("me/model")
    assert not list(hub.cache.rglob("*.safetensors"))


def test_code_comes_only_when_asked_for_and_other_folders_never(hub):
    (hub.folder / "onnx").mkdir()
    for name in ("own.py", "onnx/spiece.model", "onnx/more.py"):
        (hub.folder / name).write_text(f"# {name}")
    assert not list(pretrained.model_folder("me/model").glob("*.py"))
    folder = pretrained.model_folder("me/model", with_code=True)
    assert (folder / "own.py").is_file() and not (folder / "onnx").exists()


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (401, "GatedRepo", "is gated. Ask for access"),
        (404, "RevisionNotFound", "has no revision 'main'"),
        (401, "RepoNotFound", "does not know me/model"),
        (403, "", "does not know me/model"),
        (503, "Down", "Could not download me/model"),
    ],
)
def test_the_hub_s_refusals_get_true_advice(hub, status, code, advice):
    hub.server.refusal += [status, code]
    with pytest.raises(bench.InputError, match=advice):
        pretrained.model_folder("me/model")
