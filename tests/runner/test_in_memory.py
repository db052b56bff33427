"""Models and data that a caller hands over. The oracle is the same model, from its folder."""

from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers

import bench
from bench.contracts import toy
from bench.core.storage import cache
from tests.support.checkpoints import save_classifier

TEXTS = sorted({text for text, _ in toy.reviews(8)})[:4]
TABLE = {"good": ["fine", "okay"], "bad": ["poor"], "film": ["movie"], "the": ["a"], "was": ["is"]}
FRAME = pd.DataFrame({"Words": ["a good film", "a g00d plot", "a bad film"], "y": [1, 1, 0]})
COLUMNS = {"text_column": "Words", "label_column": "y"}


def likes_good(texts):
    return [[0.2, 0.8] if "good" in text else [0.7, 0.3] for text in texts]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def model(folder):
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder)


@pytest.fixture
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


def pipeline_of(model, tokenizer, **options):
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer, **options)


def chances(model, tokenizer, squash=torch.sigmoid, **options):
    with torch.no_grad():
        each = [model(**tokenizer(t, return_tensors="pt", **options)).logits[0] for t in TEXTS]
    return squash(torch.stack(each).float())[:, -1]


def softmax(logits):
    return logits.softmax(-1)


def predictions(record):
    return [one.prediction for one in sorted(record.outcomes, key=lambda one: one.row)]


def assert_measures(given, expected, **flags):
    """A threshold between each two of the `expected` probabilities parts the texts as they do."""
    ordered = expected.sort().values
    for least in ((ordered[1:] + ordered[:-1]) / 2).tolist()[::2]:
        labels = ["pos" if chance >= least else "neg" for chance in expected]
        record = bench.evaluate(given, TEXTS, labels, threshold=f"pos={least:.8f}", **flags)
        assert predictions(record) == labels
    return record


def test_each_form_of_a_transformer_is_attacked_as_its_folder_is(folder, model, tokenizer, capsys):
    classify = pipeline_of(model, tokenizer)
    frame = pd.DataFrame({"text": TEXTS, "label": [one["label"] for one in classify(TEXTS)]})
    flags = {"attack": "gradient", "synonyms": TABLE}
    records = [
        bench.evaluate(classify, frame, **flags),
        bench.evaluate(model, frame.text, frame.label, tokenizer=tokenizer, **flags),
        *bench.run(model=(model, tokenizer), dataset=frame, **flags),
    ]
    assert "Using the tokenizer" not in capsys.readouterr().err
    records.append(bench.evaluate(model, frame, **flags))
    assert f"Using the tokenizer of {folder}" in capsys.readouterr().err
    assert not list(cache.root().glob("outcomes/*.jsonl"))
    (expected,) = bench.run(model=f"hf:{folder}", dataset=frame, **flags)
    assert expected.cost.queries and list(cache.root().glob("outcomes/*.jsonl"))
    for record in records:
        assert record.outcomes_checksum == expected.outcomes_checksum
        assert record.guidance.has_gradients and (record.model.name, record.files) == ("tiny", {})


@pytest.mark.parametrize("stop", [None, KeyboardInterrupt])
def test_the_caller_s_model_stays_as_it_was(model, tokenizer, stop):
    calls = []

    def hook(*_):
        calls.append(1)
        if stop and len(calls) > 8:
            raise stop

    def state():
        modules = [(m.training, [*vars(m)], len(m._forward_hooks)) for m in model.modules()]
        weights = [(w.requires_grad, w.dtype, w.grad, w.tolist()) for w in model.parameters()]
        return modules, weights, model.config.to_dict(), tokenizer.backend_tokenizer.to_str()

    model.train().classifier.register_forward_hook(hook)
    model.bert.embeddings.requires_grad_(False).eval()
    before, flags = state(), {"attack": "gradient", "synonyms": TABLE}
    with pytest.raises(stop) if stop else torch.no_grad():
        record = bench.evaluate((model, tokenizer), TEXTS, ["neg", "pos"] * 2, **flags)
        assert record.guidance.has_gradients and not record.model.randomised
    assert calls and state() == before


@pytest.mark.slow
def test_half_precision_is_measured_in_float32_and_left_so(model, tokenizer, capsys):
    model.bfloat16()
    exact = transformers.BertForSequenceClassification(model.config).float().eval()
    exact.load_state_dict(model.state_dict())
    assert_measures((model, tokenizer), chances(exact, tokenizer, softmax))
    assert model.dtype == torch.bfloat16 and "bfloat16 weights" in capsys.readouterr().err


def test_a_record_knows_the_model_by_what_it_is_now(model, tokenizer):
    def weights():
        return bench.evaluate((model, tokenizer), TEXTS[:1], ["pos"]).model.weights

    seen = [weights()]
    tokenizer(TEXTS, padding=True)
    assert weights() == seen[0]
    with torch.no_grad():
        model.get_input_embeddings().weight[4] += 1  # Of a piece that no text has.
    seen.append(weights())
    model.classifier.register_forward_hook(lambda _, __, logits: -logits)
    assert len({*seen, weights()}) == 3


def test_a_change_that_no_checksum_shows_still_gives_a_new_result(model, tokenizer):
    word, flips = tokenizer.convert_tokens_to_ids("movie"), []

    def hook(_, __, inputs, output):
        has_word = (inputs["input_ids"] == word).any(1, keepdim=True) & bool(flips)
        output.logits = torch.where(has_word, -1.0, 1.0) * torch.tensor([-1.0, 1.0])

    def function(texts):
        return [[0.9, 0.1] if flips and "movie" in text else [0.1, 0.9] for text in texts]

    model.register_forward_hook(hook, with_kwargs=True)
    Path("data.csv").write_text("text,label\na good film,pos\na bad plot,neg\n")
    flags = {"dataset": "data.csv", "attack": "exact", "synonyms": {"film": ["movie"]}}
    for given in ((model, tokenizer), function):
        flips.clear()
        (before,) = bench.run(model=given, **flags)
        flips.append(True)
        (after,) = bench.run(model=given, **flags)
        assert before.model.weights == after.model.weights and before.id != after.id
        assert [one.metrics["robust_accuracy"].value for one in (before, after)] == [0.5, 0.0]


def test_a_pipeline_s_own_function_and_length_count(model, tokenizer):
    record = assert_measures(
        pipeline_of(model, tokenizer, function_to_apply="sigmoid"), chances(model, tokenizer)
    )
    assert record.guidance.has_gradients and model.config.problem_type is None
    cut = {"truncation": True, "max_length": 4}
    record = bench.evaluate(pipeline_of(model, tokenizer, **cut), TEXTS, ["neg", "pos"] * 2)
    assert (record.model.max_tokens, record.model.texts_cut) == (4, 4)
    model.config.problem_type = "multi_label_classification"
    assert_measures((model, tokenizer), chances(model, tokenizer))
    classify = pipeline_of(model, tokenizer, function_to_apply="softmax")
    assert_measures(classify, chances(model, tokenizer, softmax))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"function_to_apply": "sigmoid"}, {}),
        ({"add_special_tokens": False}, {}),
        ({}, {"batch_size": 2}),
    ],
)
def test_a_pipeline_that_is_more_than_its_model_is_called(model, tokenizer, options, flags, capsys):
    classify = pipeline_of(model, tokenizer, **options)
    record = bench.evaluate(classify, TEXTS, ["neg", "pos"] * 2, **flags)
    assert predictions(record) == [one["label"] for one in classify(TEXTS)]
    assert record.model.settings == {"costly": True}
    assert "without its gradients" in capsys.readouterr().err


@pytest.mark.slow
def test_an_adapter_counts_while_it_is_on(model, tokenizer):
    peft = pytest.importorskip("peft")
    settings = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    model = peft.get_peft_model(model, settings).eval()
    on = assert_measures((model, tokenizer), chances(model, tokenizer, softmax))
    with model.disable_adapter():
        off = assert_measures((model, tokenizer), chances(model, tokenizer, softmax))
    assert on.guidance.has_gradients and on.model.weights != off.model.weights
    settings = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    with pytest.raises(bench.InputError, match="outside the layers"):
        bench.evaluate((peft.get_peft_model(model.unload(), settings), tokenizer), ["a"], ["pos"])


def test_what_cannot_be_attacked_says_what_to_give(model, tokenizer):
    unnamed = transformers.BertForSequenceClassification(transformers.BertConfig(**small(model)))
    model.config.label2id = {"entailment": 1}
    zero_shot = transformers.pipeline("zero-shot-classification", model, tokenizer=tokenizer)
    for given, flags, said in [
        (unnamed, {}, "needs its tokenizer"),
        ((unnamed, tokenizer), {}, "the model only 9"),
        ((model.bert, tokenizer), {}, "BertModel gives no `logits`"),
        (zero_shot, {}, "candidate_labels"),
        (likes_good, {"tokenizer": tokenizer}, "not a function"),
        (model, {"tokenizer": "tiny"}, "AutoTokenizer"),
        ([likes_good, likes_good], {}, "one model in memory at a time"),
        ("hf:tiny", {}, r"bench\.run"),
        ((model, tokenizer), {"defense": "dne"}, "save_pretrained"),
        (likes_good, {"defense": "normalise+adv"}, r"bench\.augment"),
        (likes_good, {"text_column": "text"}, "is for a DataFrame"),
    ]:
        with pytest.raises(bench.InputError, match=said):
            bench.evaluate(given, TEXTS, ["neg", "pos"] * 2, **flags)
    for data in (["good", "bad"], [("a premise", "a hypothesis")], None):
        with pytest.raises(bench.InputError, match="texts and their labels"):
            bench.evaluate(likes_good, data)
    for data in (TEXTS, FRAME.Words):
        with pytest.raises(bench.InputError, match="have no labels"):
            bench.run(model=likes_good, dataset=data)
    with pytest.raises(bench.InputError, match="label_column="):
        bench.evaluate(likes_good, FRAME, "y")
    with pytest.raises(bench.InputError, match="cluster"):
        bench.run(model=likes_good, dataset=FRAME, workers=1)


def small(model):
    sizes = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    return {name: getattr(model.config, name) for name in sizes} | {"vocab_size": 9}


def test_evaluate_puts_wrappers_around_a_function():
    frame = FRAME.replace("a g00d plot", "a go\u200bod plot")
    for defense, right in ((None, 2), ("normalise", 3), ("normalise+spelling", 3)):
        record = bench.evaluate(likes_good, frame, defense=defense, **COLUMNS)
        assert record.defense.name == (defense or "orig")
        assert sum(outcome.status == "correct" for outcome in record.outcomes) == right


@pytest.mark.slow
def test_a_saved_record_serves_the_commands_and_a_failed_run_outdates_it(cli):
    flags = COLUMNS | {"attack": "exact", "synonyms": TABLE, "name": "mine"}
    bench.evaluate(likes_good, FRAME, board="base", **flags)
    record = bench.evaluate(likes_good, FRAME, board="now", **flags)
    assert list(bench.leaderboard("now").id) == [record.id]
    check = ("check", "--baseline=base", "--board=now")
    assert cli(*check).status == 0
    assert "Save that as a file" in cli("show", record.id, "--board=now").err
    assert "in Python" in cli("report", "--board=now").err
    FRAME.to_csv("data.csv", index=False)
    assert "a [good -> " in cli("show", record.id, "--board=now", "--dataset=data.csv").out
    with pytest.raises(bench.InputError):
        bench.evaluate(lambda texts: 1 / 0, FRAME, board="now", **flags)
    assert cli(*check).status == 1
    bench.evaluate(likes_good, FRAME, board="now", **flags)
    assert cli(*check).status == 0 and not list(Path("now").glob("*.failed"))
