from pathlib import Path

import pytest

import bench
from bench.adapters.prompts import filled, word_said
from bench.contracts import toy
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
