import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import bench
from bench.contracts import toy
from bench.runner.opening import open_system
from bench.runner.plan import plan
from bench.spec.flags import Flags
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.victim import Mixture

PROMPT = "Is this film review positive or negative?\nReview: {text}\nAnswer:"
TEXTS = ["a good film", "the plot was so awful , so poor , so bad !", "é{text}", "", "quite a cast"]
TEMPLATE = "{% for m in messages %}<|end|>{{ m.content }}<|end|>{% endfor %}so\n"


def opened(data, model, **flags):
    Path("prompt.txt").write_text(PROMPT)
    planned = plan(Flags(**data, model=f"prompt:{model}", prompt="prompt.txt", **flags))
    return open_system(planned[0][0]).victim


def tiny(kind):
    """A language model with random weights, on the tokenizer of the tiny gpt2."""
    shutil.copytree(toy.tiny("gpt2"), kind)
    tokenizer = transformers.AutoTokenizer.from_pretrained(kind)
    sizes = {"vocab_size": len(tokenizer), "pad_token_id": 0}
    torch.manual_seed(0)
    if kind == "t5":
        sizes |= {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(decoder_start_token_id=0, **sizes)
        transformers.T5ForConditionalGeneration(config).save_pretrained(kind)
    elif kind != "gpt2":
        sizes |= {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
        sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
        sizes |= {"sliding_window": 8} if kind == "gemma2" else {}
        config = transformers.AutoConfig.for_model(kind, head_dim=8, **sizes)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(kind)
        tokenizer.chat_template = TEMPLATE
        tokenizer.save_pretrained(kind)
    return f"./{kind}"


@torch.no_grad()
def plain_passes(name, texts, words, end=""):
    """One unpadded pass for each text and answer, as the library's own examples do it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    network, rows = kind.from_pretrained(name, dtype="float32").eval(), []
    for text, word in ((text, word) for text in texts for word in words):
        prompt, space = PROMPT.replace("{text}", text), " "
        if tokenizer.chat_template:
            chat, space = [{"role": "user", "content": prompt}], ""
            prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        asked = tokenizer(prompt, add_special_tokens=not tokenizer.chat_template)["input_ids"]
        if is_seq2seq:
            labels = answer = tokenizer(text_target=word)["input_ids"]
        else:
            answer = tokenizer(space + word + end, add_special_tokens=False)["input_ids"]
            asked, labels = asked + answer, [-100] * len(asked) + answer
        loss = network(input_ids=torch.tensor([asked]), labels=torch.tensor([labels])).loss
        rows.append(-loss * len(answer))
    return torch.stack(rows).view(len(texts), -1).log_softmax(-1).numpy()


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gemma2", "t5"])
@pytest.mark.parametrize("words", [("bad", "good"), ("lousy", "decent", "dire", "so")])
@pytest.mark.slow
def test_its_scores_are_those_of_plain_passes(data, kind, words):
    labels = [
        f"{label}={word}" for label, word in zip(["neg", "pos", "a", "b"], words, strict=False)
    ]
    victim = opened(data, folder := tiny(kind), labels=labels)
    expected = plain_passes(folder, TEXTS, words)
    assert victim.predict(TEXTS, np.zeros(5, int)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_an_answer_that_starts_another_can_lose_to_it(data):
    victim = opened(data, folder := tiny("gpt2"), labels="neg=good film,pos=good")
    expected = plain_passes(folder, TEXTS, ["good film", "good"], end="\n")
    assert victim.predict(TEXTS, np.zeros(5, int)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_the_prefix_is_computed_once(data):
    victim, widths = opened(data, tiny("llama"), labels="neg=a,pos=b"), []
    victim.network.get_input_embeddings().register_forward_hook(
        lambda _, x, y: widths.append(y.shape[1])
    )
    victim.predict(["a good film"], np.zeros(1, int))
    # All but its last piece, which a text may join.
    before = len(victim.tokenizer("<|end|>" + PROMPT.partition(" {")[0])["input_ids"]) - 1
    assert widths == [len(victim.encode(["a good film"])["input_ids"][0]) - before]


@pytest.mark.parametrize("kind", ["gpt2", "llama", "t5"])
def test_its_gradient_is_the_slope_of_its_scores(data, kind):
    victim = opened(data, tiny(kind), labels="neg=lousy,pos=decent")
    target = bench.Target.under(ThreatModel(load_synonyms({"good": ["fine"]})), 0, "a good film", 1)
    (slopes,) = victim.gradients([Mixture(target, np.array([[[1.0, 0.0]]]))])[0][0]
    (old,), (new,) = (victim.tokenizer(word)["input_ids"] for word in (" good", " fine"))
    table, odds = victim.network.double().get_input_embeddings(), []
    direction = table.weight[new] - table.weight[old]
    victim._prefix = ()  # It was stored in float32.
    for step in (1e-3, -1e-3):
        modules = [m for m in victim.network.modules() if isinstance(m, torch.nn.Embedding)]
        hooks = [
            module.register_forward_hook(
                lambda _, x, y, step=step: y + step * direction * (x[0] == old)[..., None]
            )
            for module in modules
            if module.weight is table.weight
        ]
        odds.append(target.log_odds(victim.predict([target.text], np.zeros(1, int)))[0])
        for hook in hooks:
            hook.remove()
    assert slopes[1] - slopes[0] == pytest.approx((odds[0] - odds[1]) / 2e-3, rel=0.02, abs=2e-3)


def test_a_text_too_long_for_the_model_is_an_error_and_is_not_cut(data):
    toy.write_csv(
        Path("reviews.csv"), [("good " * 2000, "pos"), ("a good film", "pos"), ("bad", "neg")]
    )
    (record,) = bench.run(**data, model=f"prompt:{tiny('gpt2')}", prompt="prompt.txt")
    assert [o.row for o in record.outcomes if o.status == "error"] == [0]


@pytest.mark.slow
def test_its_record_verifies_and_its_cache_knows_the_prompt(data, cli):
    flags = data | {"model": f"prompt:{tiny('llama')}", "prompt": "prompt.txt", "attack": "auto"}
    (record,) = bench.run(**flags, labels="neg=bad,pos=good", threshold="pos=0.4")
    again = ["--synonyms=table.json", f"--model={flags['model']}", "--rerun"]
    assert cli("verify", record.id, *again).status == 0
    assert record.model.prompt == "Answer pos or neg.\nReview: {text}"
    Path("prompt.txt").write_text("{text}")
    (other,) = bench.run(**flags, labels="neg=bad,pos=good", threshold="pos=0.4")
    assert other.model.weights != record.model.weights


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"])
def test_a_real_model_scores_as_in_plain_passes(data, name):
    victim = opened(data, name, labels="neg=negative,pos=positive")
    expected = plain_passes(name, TEXTS[:3], ["negative", "positive"])
    assert victim.predict(TEXTS[:3], np.zeros(3, int)) == pytest.approx(expected, abs=1e-3)
    assert victim.gradients_at == "candidates"


def with_template(template):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := tiny("gpt2"))
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return folder


PARTS = "{% for part in messages[0].content %}PART{% endfor %}so\n"
TYPED = "{% if part.type == 'text' %}{{ part.text }}{% endif %}"
PLAIN = "{{ messages[0].content }}so\n"


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (PARTS.replace("PART", TYPED), ""),
        (PARTS.replace("PART", "{{ part['text'] + '' }}"), ""),
        (PLAIN + "<think>\n\n", "<think>\n\n</think>\n\n"),
        (PLAIN + "[THINK]", "[THINK][/THINK]"),
        (PLAIN + "<think></think>", "<think></think>"),
    ],
)
def test_the_answer_is_scored_after_the_text_and_any_thought(data, template, ending):
    # Jinja drops one line break at a template's end.
    victim = opened(data, folder := with_template(template), labels="neg=bad,pos=good")
    meant = "{{ messages[0].content }}" + ("so\n" + ending + "\n" if ending else "so")
    Path(folder, "chat_template.jinja").write_text(meant)
    expected = plain_passes(folder, TEXTS, ["bad", "good"])
    assert victim.predict(TEXTS, np.zeros(5, int)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("template", "advice"),
    [
        ("so", "leaves out the text"),
        ("{{ messages[0].content[:20] if messages[0].content is string }}", "leaves out the text"),
        ("{{ raise_exception('needs a system message') }}", "needs a system message"),
        (PLAIN + "<|start_reasoning|>", "seems to open a thought"),
    ],
)
def test_a_template_that_cannot_be_scored_is_refused(data, template, advice):
    with pytest.raises(bench.InputError, match=advice):
        opened(data, with_template(template))


def test_a_thought_that_the_model_itself_opens_is_closed(data):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := with_template(PLAIN))
    tokenizer.add_tokens(["<think>"])
    tokenizer.save_pretrained(folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        network.transformer.ln_f.bias[0] = network.lm_head.weight[-1, 0] = 50
    network.save_pretrained(folder)
    assert opened(data, folder).rendered("good").endswith("so<think>\n\n</think>\n\n")
