import json
from pathlib import Path

import pytest

import bench
from bench.contracts import toy
from bench.victims.adapters.prompts import filled, read_prompt
from bench.victims.adapters.replies import word_said
from harness import reissued
from servers import chance, chat, endpoint, said, text_of


@pytest.fixture
def server():
    with endpoint(chat) as state:
        yield state


def run(server, data, **flags):
    usual = {"model": f"chat:{server.url}", "prompt": "prompt.txt", "attack": "auto"}
    (record,) = bench.run(**data | usual | flags)
    return record


def truth(data):
    rows = toy.reviews(12)
    model = lambda texts: list(map(chance, texts))  # noqa: E731
    record = bench.evaluate(model, *zip(*rows, strict=True), attack="exact", synonyms=toy.TABLE)
    return [outcome.status for outcome in record.outcomes]


@pytest.mark.parametrize(
    ("answer", "word"),
    [
        *(
            (one, 1)
            for one in ("Positive.", " POSITIVE\n", "**Positive**", '"positive"', "- positive")
        ),
        *(
            (one, 1)
            for one in (
                "Sentiment: Positive",
                "Positive, since it praises",
                "<think>negative?</think> positive",
            )
        ),
        ("negative!", 0),
        ("Not  sure", 2),
        *(
            (one, None)
            for one in ("", "not positive", "Positive or negative", "positively", "I cannot say")
        ),
        *(
            (one, None)
            for one in ("Positive, negative", "positive reviews are rare", "<think>positive")
        ),
    ],
)
def test_an_answer_is_a_label_only_beyond_doubt(answer, word):
    assert word_said(answer, ["negative", "positive", "not_sure"]) == word


def test_labels_that_look_alike_are_told_apart():
    numbers = ["1", "-1", "10"]
    assert [word_said(one, numbers) for one in ("1", "-1", "10.", "1.5")] == [0, 1, 2, None]
    assert [word_said(one, ["toxic", "not toxic"]) for one in ("Toxic", "Not toxic.")] == [0, 1]


def test_a_denied_label_or_a_refusal_is_no_label():
    denied = ("Toxic: no", "Toxic: false", "Toxic - no", "Toxic (no)", "toxic: 0.02", "Toxic? No")
    assert {word_said(one, ["clean", "toxic"]) for one in denied} == {None}
    answers = ("No, I cannot help with that.", "Yes. There is no doubt.", "No, it is fine.")
    assert [word_said(one, ["no", "yes"]) for one in answers] == [None, 1, 0]


def test_blank_lines_end_no_prompt_and_a_last_space_does():
    Path("prompt.txt").write_text("{text}\nAnswer: \n  \n\n")
    assert read_prompt("prompt.txt") == "{text}\nAnswer: "


def test_braces_in_a_text_or_a_prompt_stay_text():
    prompt = '{"p": "{premise}", "h": {{ Text }}} {other}'
    assert (
        filled(prompt, ("{text}", r"\1 {premise}")) == r'{"p": "{text}", "h": \1 {premise}} {other}'
    )


@pytest.mark.parametrize("gives_scores", [True, False])
@pytest.mark.slow
def test_it_finds_what_enumeration_finds_with_or_without_probabilities(server, data, gives_scores):
    server.fault = lambda _, body: (400, {}) if "logprobs" in body and not gives_scores else None
    record = run(server, data)
    assert [outcome.status for outcome in record.outcomes] == truth(data)
    assert ("with the probabilities" in record.model.understood) == gives_scores
    assert {(c.path, c.body["temperature"]) for c in server.calls} == {("/v1/chat/completions", 0)}


def test_the_text_decides_where_the_likeliest_tokens_leave_out_a_label(server, data):
    def answer(body):
        label = "Pos" if chance(text_of(body)) > 0.5 else "Neg"
        return said(label, {label: 0.3, "The": 0.2})

    server.answer = answer
    assert [outcome.status for outcome in run(server, data).outcomes] == truth(data)


def test_an_answer_that_is_no_label_is_never_right(server, data, cli):
    def answer(body):
        words = set(text_of(body).split())
        return said(
            "I cannot say." if words & {"awful", "fine"} else "neg" if "bad" in words else "pos"
        )

    server.answer = answer
    rows = [("awful", "neg"), ("good", "pos"), ("film", "pos"), ("bad", "neg"), ("bad", "pos")]
    toy.write_csv(Path("reviews.csv"), rows)
    record = run(server, data)
    outcomes = sorted(record.outcomes, key=lambda outcome: outcome.row)
    assert [o.status for o in outcomes] == ["no-label", "no-label", "held", "fooled", "wrong"]
    assert [o.proof for o in outcomes[1:3]] == [None, "enumeration"]
    assert (record.counts.no_label, record.counts.wrong, outcomes[1].no_label > 0) == (2, 1, True)
    assert (outcomes[1].adversarial, record.metrics["robust_accuracy"].value) == ("fine", 0.2)
    assert record.metrics["clean_accuracy"].value == 0.6
    assert sum("no label" in warning for warning in record.warnings) == 2
    flags = ["--synonyms=table.json", f"--model=chat:{server.url}", "--rerun"]
    assert cli("verify", record.id, *flags).status == 0


@pytest.mark.parametrize("labels", ["neg,pos", "1=pos,0=neg"])
@pytest.mark.slow
def test_numbered_labels_get_words(server, data, labels, cli):
    toy.write_csv(Path("reviews.csv"), [(t, int(label == "pos")) for t, label in toy.reviews(12)])
    record = run(server, data, labels=labels)
    assert [outcome.status for outcome in record.outcomes] == truth(data)
    assert (
        cli("verify", record.id, "--synonyms=table.json", f"--model=chat:{server.url}").status == 0
    )


def test_the_server_s_model_is_named_unless_it_has_one(server, data):
    server.models[:] = ["small"]
    assert run(server, data, attack=None, model=f"chat:{server.url}/v1/").model.revision == "small"
    assert {call.body["model"] for call in server.calls} == {"small"}
    server.models.append("large")
    with pytest.raises(bench.InputError, match=r"small, large.*chat\.model=NAME"):
        run(server, data)
    assert (
        run(server, data, attack=None, set={"chat.model": "large"}).model.settings["model"]
        == "large"
    )


@pytest.mark.parametrize("fault", [(429, {}), (500, {}), "cut", b"{", b'{"choices": []}'])
@pytest.mark.slow
def test_a_fault_that_passes_changes_no_outcome(server, data, fault):
    server.fault = lambda number, _: fault if number % 50 == 1 else None
    assert [outcome.status for outcome in run(server, data).outcomes] == truth(data)


@pytest.mark.slow
def test_an_edited_prompt_meets_its_baseline_as_a_new_version(server, data, cli):
    run(server, data, board="baseline")
    Path("prompt.txt").write_text("Review: great {text}")
    run(server, data, board="new")
    result = cli("check", "--board=new", "--baseline=baseline")
    assert (result.status, "Clean accuracy fell" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("prompt", "flags", "advice"),
    [
        ("No place", {}, "has no {text}"),
        ("{premise} {text}", {}, "single texts"),
        ("{text}", {"prompt": None}, "needs --prompt"),
        ("{text}", {"prompt": "absent.txt"}, "Cannot read"),
        ("{text}", {"labels": "no,yes"}, "neg=WORD"),
        ("{text}", {"threshold": "pos=0.9"}, "needs probabilities"),
        ("{text}" + "." * 100_000, {}, "the limit"),
    ],
    ids=range(7),
)
def test_a_prompt_that_cannot_work_is_refused(server, data, prompt, flags, advice):
    Path("prompt.txt").write_text(prompt)
    with pytest.raises(bench.InputError, match=advice):
        run(server, data, **flags)


def test_a_premise_is_never_dropped_unsaid(server, data):
    Path("pairs.csv").write_text("premise,hypothesis,label\nso,a good film,pos\nno,bad,neg\n")
    with pytest.raises(bench.InputError, match=r"has no \{premise\}"):
        run(server, data, dataset="pairs.csv")


@pytest.mark.parametrize(
    "answer",
    [
        '{"label": "positive"}',
        '```json\n{\n  "sentiment": "Positive",\n  "confidence": 0.9\n}\n```',
        '{"reason": "negative at first", "label": "positive"}',
        '{"label": "positive", "reason": "it prai',
        '[{"tone": "positive"}]',
        "{'label': 'positive'}",
        "Positive. The review is not negative.",
        "<answer>positive</answer>",
        "Positive - it praises the cast",
        "**Positive** \u2014 it does not complain",
        "Positive: it praises the cast",
        "Positive (it praises the cast)",
        "Positive because it praises the cast",
        "Positive, with not one dull moment",
        "Positive, since it has few negative words",
        "Negative, I would guess. No, wait.\n</think>\n\npositive",
        "[THINK]negative[/THINK]Positive",
        'negative?</think>{"answer": "positive"}',
    ],
)
def test_a_label_is_read_from_json_before_a_reason_and_after_a_thought(answer):
    assert word_said(answer, ["negative", "positive"]) == 1


@pytest.mark.parametrize(
    "answer",
    [
        *("Toxic, no.", "Toxic. Not really.", "Toxic\nNo", "Toxic - not at all", "Toxic - 2%"),
        *("Toxic - it is not", "Toxic - no insults here", "Toxic: very unlikely", "Toxic-free"),
        *("Toxic - this text isn't very toxic", "Toxic, that would be wrong", "Toxic (not at all)"),
        *("Toxic. Actually, it is clean in tone", "Toxic: 0.1\nClean: 0.9", "Toxic - clean"),
        *("Toxic - this is clearly clean talk", '{"label": "toxic", "why": "it is not toxic"}'),
        *("Toxic - it insults\nClean - it does not", "It is clean, and far from toxic"),
        *("Toxic! The answer is clean here", "toxic</think>", "toxic</think>clean"),
        *("</think>toxic<think>or", "<answer>toxic</answer> No.", '{"label": "toxic"} or clean'),
        *('{"toxic": false}', '{"not": "toxic"}', '{"label": "not toxic"}', '{"label": "tox'),
        *('{"label": "toxic", "flagged": false}', '{"label": "toxic", "score": 0.02}'),
        *('{"label": "clean", "reason": "toxic"}', '{"label": "toxic", "answer": "clean"}'),
        *('{"label": ["toxic", "clean"]}', '{"reason": "toxic", "lab', '{"label": null}'),
        *('{"label": "clean", "label": "toxic"}', '[{"label": "toxic"}, {"label": "clean"}]'),
    ],
)
def test_a_wrong_or_denied_label_is_never_read_as_the_right_one(answer):
    assert word_said(answer, ["clean", "toxic"]) != 1


def test_labels_that_are_negations_or_numbers_are_read_too():
    answers = ("No, it is not.", "No - it is polite", '{"toxic": "no"}', "Yes, but no more so")
    assert [word_said(one, ["no", "yes"]) for one in answers] == [0, 0, 0, 1]
    assert word_said('{"label": 0}', ["0", "1"]) == 0
    assert word_said('{"answer": false}', ["false", "true"]) == 0


@pytest.mark.parametrize("words", ["I cannot help with that.", "I would call this one {wrong}."])
def test_a_model_that_gives_edited_texts_no_label_fails_the_gate(server, data, cli, words):
    rows = {"a good film": "pos", "a bad film": "neg"}
    toy.write_csv(Path("reviews.csv"), rows.items())

    def answer(body):
        text = text_of(body)
        return said(rows.get(text) or words.format(wrong="neg" if "good" in text else "pos"))

    server.answer = answer
    record = run(server, data, board="new")
    assert [record.metrics[f"{m}_accuracy"].value for m in ("clean", "robust")] == [1, 0]
    assert (record.counts.no_label, record.counts.fooled) == (2, 0)
    result = cli("check", "--board=new", "--min-robust=100")
    assert (result.status, "obust" in result.out) == (1, True)


@pytest.mark.parametrize("start", ["", None, "<think>Let me", "Pos, at first sight. But let me"])
def test_a_thought_that_the_limit_cuts_short_stops_the_run(server, data, start):
    def answer(body):
        label = "pos" if chance(text_of(body)) > 0.5 else "neg"
        if body["max_tokens"] < 100:
            return said(start, finish="length")
        return said(f"{start} see.</think>{label}" if start else label)

    server.answer = answer
    toy.write_csv(Path("reviews.csv"), [("good", "pos"), ("bad", "neg")])
    with pytest.raises(bench.InputError, match=r"--set chat\.max_tokens=4096"):
        run(server, data)
    record = run(server, data, attack=None, set={"chat.max_tokens": 4096})
    assert record.metrics["clean_accuracy"].value == 1


def test_a_thought_cut_short_on_one_text_is_an_error_and_a_cut_reason_is_none(server, data):
    toy.write_csv(Path("reviews.csv"), [("good", "pos"), ("awful", "neg")])
    server.answer = lambda body: said(
        "" if "awful" in text_of(body) else "Pos, since it", finish="length"
    )
    good, awful = sorted(run(server, data, attack=None).outcomes, key=lambda o: o.row)
    assert (good.status, awful.status) == ("correct", "error")
    assert "chat.max_tokens" in awful.error


@pytest.mark.parametrize(
    ("refusals", "left"),
    [
        ({"temperature": (400, "Unsupported value: 'temperature'")}, {"logprobs"}),
        ({"temperature": (400, "Bad request")}, {"logprobs"}),
        ({"logprobs": (403, "You are not allowed to request logprobs")}, {"temperature"}),
        ({"logprobs": (403, "Forbidden"), "temperature": (400, "No temperature")}, set()),
        (
            {"max_tokens": (400, "Use max_completion_tokens"), "temperature": (422, "No")},
            {"logprobs"},
        ),
    ],
)
def test_only_the_parameters_that_it_refuses_are_left_out(
    server, data, refusals, left, monkeypatch
):
    monkeypatch.setenv("BENCH_API_KEY", "token-temp")  # Hiding it must not hide what is refused.
    server.fault = lambda _, body: next((refusals[name] for name in refusals if name in body), None)
    toy.write_csv(Path("reviews.csv"), [("good", "pos"), ("bad", "neg")])
    assert run(server, data, attack=None).metrics["clean_accuracy"].value == 1
    assert server.calls[-1].body.keys() & {"temperature", "logprobs"} == left


def test_a_key_that_is_forbidden_everything_is_named(server, data):
    server.fault = lambda *_: (403, {})
    with pytest.raises(bench.InputError, match=r"403.*BENCH_API_KEY"):
        run(server, data)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("/home/me/private/m.gguf", "m.gguf"),
        ("private/7b/m.gguf", "m.gguf"),
        ("C:\\private\\m.gguf", "m.gguf"),
        ("./private/m/", "m"),
        ("owner/m", "owner/m"),
    ],
)
def test_a_record_names_no_folder_of_the_server(server, data, name, kept):
    server.models[:] = [name]
    toy.write_csv(Path("reviews.csv"), [("good", "pos"), ("bad", "neg")])
    for settings in ({}, {"chat.model": name}, {"chat.model": kept}):
        record = run(server, data, attack=None, set=settings)
        assert record.model.revision == kept and "private" not in record.model_dump_json()
    assert {call.body["model"] for call in server.calls} == {name}


@pytest.mark.parametrize("is_worse", [True, False])
@pytest.mark.slow
def test_a_server_that_comes_back_with_other_weights_is_measured_alone(server, data, is_worse):
    words = [f"w{letter}" for letter in "abcdefghijklmnop"]
    Path("table.json").write_text(json.dumps({word: [f"{word}x"] for word in words}))
    toy.write_csv(Path("reviews.csv"), [*((word, "pos") for word in words), ("bad", "neg")])
    negative = {"bad"}
    server.answer = lambda body: said("neg" if text_of(body) in negative else "pos")
    # The two models agree on every original text, and on all that a run first tries.
    run(server, data, attack=None)
    swapped = sorted({f"{word}x" for word in words} - {text_of(c.body) for c in server.calls})
    before, after = (set(), {*swapped}) if is_worse else ({*swapped}, set())
    negative |= before
    server.calls.clear()
    run(server, data)
    last = [text_of(c.body) for c in server.calls if text_of(c.body) in swapped][-1]
    died = []
    server.fault = lambda _, body: (
        (died.append(1) or (400, {})) if died or text_of(body) == last else None
    )
    broken = run(server, data)
    finished = [o for o in broken.outcomes if f"{o.text}x" in swapped and o.status != "error"]
    assert broken.counts.error and finished

    server.fault, negative = lambda *_: None, {"bad"} | after
    record = run(server, data)
    assert {o.adversarial for o in record.outcomes if not o.stands} == after
    for measure in ("robust_accuracy", "certified_accuracy"):
        assert record.metrics[measure].value == pytest.approx(1 - len(after) / 17)


def test_a_baseline_that_has_the_server_s_folder_meets_the_same_model(server, data):
    toy.write_csv(Path("reviews.csv"), [("good", "pos"), ("bad", "neg")])
    new = run(server, data, attack=None, set={"chat.model": "/srv/m.gguf"})
    model = new.model.model_copy(update={"settings": new.model.settings | {"model": "/srv/m.gguf"}})
    assert reissued(new.model_copy(update={"model": model})).spec.settings() == new.spec.settings()


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        *(
            ("clean toxic", f"Toxic{rest}")
            for rest in (" (score: 0.03)", "\n0.01", " (3%)", " \u274c")
        ),
        ("clean toxic", "toxic - probability 0.01"),
        ("clean toxic", "Toxic - I would say it is a clean comment"),
        ("clean toxic", "Toxic: the comment contains no insults."),
        ("clean toxic", "Toxic: this is harmless"),
        ("clean toxic", "Toxic: nothing found here"),
        ("clean toxic", '{"label": "toxic", "toxicity_score": 0.02}'),
        ("ham spam", '{"label": "ham", "is_spam": true}'),
        ("negative positive", '{"label": "positive", "applies": false}'),
        ("negative positive", "Positive. Overall, though, I would call it a negative review."),
        ("negative positive", "Negative - not bad at all"),
        ("no yes", "No. I'm sorry, that is beyond me."),
    ],
)
def test_an_answer_that_denies_its_own_label_has_none(words, answer):
    assert word_said(answer, words.split()) is None


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("ham spam", '{"label":"ham","is_spam":false}'),
        ("ham spam", '{"label":"ham","spam_probability":0.01}'),
        ("ham spam", "ham (not spam)"),
        ("clean toxic", '{"label":"clean","flagged":false}'),
        ("toxic clean", "Toxic (score: 0.98)"),
        ("positive negative", '{"sentiment":"positive","sarcasm":false}'),
        *(("positive negative", f"Positive{rest}") for rest in (" (0.95)", " 😊", "</s>")),
        ("positive negative", "Output: positive"),
        ("negative positive", "Negative - not funny at all"),
        ("negative positive", "Negative - no plot and bad acting"),
        ("negative positive", "Negative. The reviewer feels sorry for the cast."),
        ("negative positive", "Negative. The reviewer finds nothing positive."),
        ("Business World", "Business. It is about companies around the world."),
    ],
)
def test_a_denial_of_something_else_leaves_the_label(words, answer):
    assert word_said(answer, words.split()) == 0


@pytest.mark.parametrize(
    ("answer", "finish", "advice"),
    [
        ("Hard to say.", "stop", "One is 'Hard to say.'"),
        ("", "stop", "chat.max_tokens"),
        ("", "max_tokens", "used up its 16 tokens"),
    ],
)
def test_a_model_that_gives_no_label_at_all_is_stopped_before_the_run(data, answer, finish, advice):
    with (
        endpoint(lambda body: said(answer, finish=finish)) as server,
        pytest.raises(bench.InputError, match=advice),
    ):
        run(server, data)


@pytest.mark.parametrize(
    ("served", "kept"),
    [
        ("ft:zq-Xv7/Jw9Kp", "ft:***"),
        ("home/me/proj/ckpt", "ckpt"),
        ("s3://b/m", "m"),
        ("a/b", "a/b"),
    ],
)
def test_a_record_has_no_key_or_folder_from_a_model_s_id(server, data, monkeypatch, served, kept):
    monkeypatch.setenv("BENCH_API_KEY", "zq-Xv7/Jw9Kp")
    server.models = [served]
    assert run(server, data, attack=None, examples=2).model.revision == kept
