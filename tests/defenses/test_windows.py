"""`windows`: what it scores, its proofs against brute force, and its use in runs and services."""

import re
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from bench.defenses.windows import Windows, windows
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts.toy import TABLE, defended, threat_model, write_csv
from bench.threats.goal import NO_LABEL_SCORE, Goal
from bench.victims import shortcuts
from bench.victims.victim import Mixture

ALPHABET = st.sampled_from("ab  \n\u3000猫\u0301\u200b") | st.characters()
TEXTS = st.text(ALPHABET, max_size=60)


class Scripted(bench.Victim):
    """Gives `rule(text)` as probabilities, and reads `room` characters."""

    def __init__(self, rule, classes=2, room=sys.maxsize):
        super().__init__(classes)
        self.rule, self.room, self.calls = rule, room, []

    def predict(self, examples, seeds):
        self.calls.append(list(examples))
        with np.errstate(divide="ignore"):
            return np.log([self.rule(one) for one in examples]).clip(NO_LABEL_SCORE)

    def cuts(self, example):
        return len("".join(example)) > self.room

    @property
    def asked(self):
        return [text for call in self.calls for text in call]


def erratic(classes):
    """No two texts have like scores, so a bound holds only if it rests on the very same windows."""

    def rule(text):
        rng = np.random.default_rng(zlib.crc32(text.encode(errors="surrogatepass")))
        return rng.dirichlet(np.ones(classes))

    return rule


def wrapped(victim, **own):
    defense = Windows(Windows.Settings(**{"label": "1", "characters": 10} | own), None)
    return defense.wrap(victim, list(map(str, range(victim.classes))))


def scores_of(victim, *texts, seed=0):
    return victim.predict(texts, np.full(len(texts), seed))


def padded(text, label=1):
    return bench.Target.under(threat_model("padding"), 0, text, label)


def test_windows_end_at_spaces_where_there_are_any():
    assert windows("one two three four five", 10, 5) == [
        "one two th",
        "wo three",
        "ree four",
        "our five",
    ]
    assert windows("一二三四五六七八九十百千", 8, 4) == ["一二三四五六七八", "五六七八九十百千"]


@given(
    st.lists(st.booleans(), max_size=90), st.integers(8, 30), st.integers(2, 8), st.integers(1, 2)
)
def test_every_character_is_read_within_the_stated_passes(is_space, size, overlap, sizes):
    text = "".join(" " if space else chr(0x4E00 + n) for n, space in enumerate(is_space))
    own, model = {"characters": size, "overlap": overlap, "sizes": sizes}, Scripted(erratic(2))
    scores_of(wrapped(model, **own), text)
    assert len(model.asked) <= Windows.passes(Windows.Settings(**own), len(text))
    assert set(text.replace(" ", "")) <= {*"".join(t for t in model.asked if len(t) <= size)}


@given(TEXTS, st.integers(1, 12))
def test_no_window_is_longer_than_the_model_reads(text, room):
    model = Scripted(erratic(2), room=room)
    scores_of(victim := wrapped(model), text)
    assert all(len(one) <= room for one in model.asked if one != text)
    assert {*"".join(text.split())} <= {*"".join(t for t in model.asked if len(t) <= room)}
    assert not victim.cuts(text)


def test_a_premise_stays_whole_even_if_it_fills_the_model():
    model = Scripted(lambda pair: [0.5, 0.5], room=5)
    scores_of(victim := wrapped(model, overlap=2), pair := ("a long premise", "abcdefghijklmno"))
    assert model.asked == [pair, (pair[0], "abcdefghij"), (pair[0], "fghijklmno")]
    assert victim.cuts(pair)


@given(TEXTS, st.integers(2, 4))
def test_a_text_is_flagged_just_if_a_part_is_with_or_without_a_threshold(text, classes):
    model = Scripted(erratic(classes), classes)
    (row,) = scores_of(wrapped(model), text)
    each = scores_of(model, *model.asked)
    np.testing.assert_allclose([row[1], np.exp(row).sum()], [each[:, 1].max(), 1])
    for goal in (Goal(), Goal((1, 0.3)), Goal((1, 0.8))):
        said = goal.decide(each)
        assert goal.decide(row) == (1 if 1 in said else said[0])


def test_labels_alone_do_and_no_label_is_never_taken_for_harmless():
    def rule(text):
        return [0, 0] if "?" in text else [0, 1] if text.startswith("cash") else [1, 0]

    texts = [
        "just a line of text",
        "a line with cash in it",
        "a line of text ?",
        "a line with cash in it ?",
    ]
    said = Goal(expects_no_label=True).decide(scores_of(wrapped(Scripted(rule), overlap=8), *texts))
    assert said.tolist() == [0, 1, -1, 1]


@settings(max_examples=60)
@given(
    st.text(ALPHABET, min_size=12, max_size=40),
    TEXTS,
    TEXTS,
    st.sampled_from([2, 4]),
    st.sampled_from([6, 99]),
)
def test_no_text_before_or_after_goes_below_the_bound(text, before, after, overlap, room):
    victim = wrapped(Scripted(erratic(3), 3, room), overlap=overlap, sizes=2)
    target = padded(text)
    assert victim.can_bound(target)
    ((low, high),) = victim.bounds([bench.Box.whole(target)])
    scores = scores_of(victim, *(before[n:] + "x" * n * 2 + text + after for n in range(6)), text)
    for goal in (Goal(), Goal((1, 0.7)), Goal((2, 0.2)), Goal(target=0)):
        if (least := goal.margin(low, high, 1)) > 0:
            assert (goal.margin(scores, scores, 1) >= least).all()
    assert (Goal().log_odds(scores, 1) >= low[1]).all()


def test_the_bound_is_reached_and_is_only_for_flagged_texts_with_nothing_but_padding():
    text, rule = "abcdefghijklmnopqrstuvwxyz", erratic(2)
    victim = wrapped(Scripted(lambda t: rule(t) if t in text[1:-1] else [1, 0]), overlap=2)
    flagged, harmless = victim.bounds([bench.Box.whole(padded(text, n)) for n in (1, 0)])
    worst = np.diff(scores_of(victim, *("-" * n + text for n in range(5)))).min()
    assert flagged[0, 1] == pytest.approx(worst, abs=0.011)
    assert Goal().margin(*harmless, 0) < 0
    assert not victim.can_bound(
        bench.Target.under(threat_model("padding+synonyms"), 0, "a bad film", 1)
    )
    victim.victim.depends_on_batch = True
    assert not victim.can_bound(padded(text))


def test_searches_remember_windows_but_neither_the_referee_nor_a_proof_takes_a_rounded_one():
    model, target = Scripted(erratic(2)), padded("a text of some few words")
    victim, query = (
        wrapped(model),
        bench.Query(target, bench.Edits.of(target.original[None]), np.zeros(1, int)),
    )

    def passes(work):
        model.calls.clear()
        work()
        return len(model.asked)

    with shortcuts._taking(shortcuts._Known(None, {})):
        every = passes(lambda: victim.score([query]))
    assert [passes(lambda: victim.score([query])) for _ in range(2)] == [every, 1]
    assert passes(lambda: scores_of(victim, target.text)) == every > 1
    assert victim.cost(query) == 6 * model.cost(query)


def test_batches_fit_the_model():
    model = Scripted(erratic(2))
    model.batch_tokens = 12
    scores_of(wrapped(model), " ".join(map(str, range(100))))
    assert max(sum(len(text.split()) for text in call) for call in model.calls[1:]) <= 12


def test_a_randomised_model_draws_from_the_seed_and_has_a_steady_stand_in():
    victim, text = wrapped(defended("ran").victim()), "the film was good , and the plot was bad"
    one, again, other = (
        scores_of(victim, *rest, text, seed=n)[-1]
        for n, rest in ((0, ()), (0, ["a good film"]), (1, ()))
    )
    np.testing.assert_allclose(one, again, atol=1e-6)
    assert (one != other).any() and not victim.has_bounds and victim.stand_in().deterministic


def test_words_past_the_models_reach_have_gradients():
    model, text = defended(own={"max_tokens": 4}).victim(), "the film was good so the plot bad"

    def gradient(victim, text):
        target = bench.Target.under(threat_model("synonyms", TABLE), 0, text, 1)
        weights = np.eye(target.is_option.shape[1])[target.original][None]
        return victim.gradients([Mixture(target, weights)])[0][0]

    alone = gradient(model, "so the plot bad")
    assert alone.any()
    np.testing.assert_allclose(gradient(wrapped(model), text)[2:], alone, atol=1e-6)


SPAM = [
    "win cash now and win more cash prizes today",
    "cash for you so claim cash now and win it all",
]
HAM = ["see you at the station later on", "thanks for the lift home", "lunch is at one"]
FILTER = """
import numpy as np

def share(texts):
    words = [text.split() or [""] for text in texts]
    return np.array([0.01 + 0.98 * sum(w in ("win", "cash") for w in t) / len(t) for t in words])

def rows(texts):
    return np.stack([share(texts), 1 - share(texts)], 1)

def percent(texts):
    return 100 * share(texts)

def names(texts):
    return ["spam" if one > 0.15 else "ham" for one in share(texts)]

def several(texts):
    return [{"rude": 0.9, "spam": one, "long": 0.7} for one in share(texts)]
"""


@pytest.fixture
def filtering(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("filter.py").write_text(FILTER)
    write_csv(Path("mail.csv"), [*((t, "spam") for t in SPAM), *((t, "ham") for t in HAM)])
    flags = {"dataset": "mail.csv", "source_label": "spam", "threat": "padding", "attack": "auto"}
    return flags | {"set": {"padding.words": 40, "windows.characters": 24}}


def test_it_stops_padding_and_only_outermost_does_it_prove_that(filtering):
    stacks = ["orig", "windows", "windows+normalise", "normalise+windows"]
    records = bench.run(**filtering, model="py:filter.py:names", defense=stacks)
    figures = [[r.metrics[f"{n}_accuracy"].value for n in ("robust", "certified")] for r in records]
    assert figures == [[0, 0], [1, 1], [1, 1], [1, 0]]
    assert [any("no purifier outermost" in w for w in r.warnings) for r in records] == [0, 0, 0, 1]
    assert records[1].defense.settings["label"] == "spam"


def test_it_claims_no_bounds_under_a_threat_that_they_do_not_cover(filtering):
    flags = filtering | {"threat": "synonyms", "synonyms": TABLE, "attack": "pwws", "set": None}
    (record,) = bench.run(**flags, model="py:filter.py:names", defense="windows")
    assert "certified_accuracy" not in record.metrics
    assert not any("bounds" in warning for warning in record.warnings)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("names", {}),
        ("rows", {"labels": "spam,ham", "threshold": "spam=0.15"}),
        ("percent", {"threshold": "spam=0.15", "scores": "percent"}),
        ("several", {"threshold": "spam=0.15"}),
    ],
)
def test_a_service_gives_the_answers_that_were_measured(filtering, name, flags):
    flags = filtering | flags | {"source_label": None, "attack": None}
    (record,) = bench.run(**flags, model=f"py:filter.py:{name}", defense="normalise+windows")
    exec(FILTER, functions := {})
    Path("filter.py").unlink(), Path("mail.csv").unlink()
    loaded, texts = bench.load(record.id), [outcome.text for outcome in record.outcomes]
    guard = loaded.around(functions[name])
    assert guard.classify(texts) == [outcome.prediction for outcome in record.outcomes]
    hidden = " ".join([*HAM, *HAM, "wіn ｃash", *HAM])
    assert guard.classify([hidden, HAM[0]]) == ["spam", "ham"]
    spam = guard.predict(["cash now"])[0, guard.labels.index("spam")]
    assert spam == pytest.approx(1 if name == "names" else 0.5)
    with pytest.raises(bench.InputError, match="would leave it out"):
        guard.purify(texts)
    with pytest.raises(bench.InputError, match="Hand it over with `around"):
        loaded.predict(texts)
    with pytest.raises(bench.InputError, match="If it is the model that was measured"):
        loaded.around(functions["rows" if name == "names" else "names"])


def test_an_endpoints_stated_budget_counts_the_windows(filtering, capsys):
    calls = []
    exec(FILTER, functions := {})
    sys.modules["served"] = SimpleNamespace(
        ask=lambda texts: calls.extend(texts) or functions["names"](texts)
    )
    Path("served_filter.py").write_text("from served import ask\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.runner.cell.is_remote", lambda place: True)
        bench.run(**filtering, model="py:served_filter.py:ask", defense="windows", max_queries=5)
    del sys.modules["served"]
    stated = re.search(r"up to about ([\d,]+) texts", capsys.readouterr().err)[1]
    assert len(calls) <= int(stated.replace(",", "")) < 10 * len(calls)
    assert int(stated.replace(",", "")) > 2 * 5 * Windows.passes(
        Windows.Settings(characters=24), 300
    )


def test_it_goes_around_a_trained_and_a_stored_model(small):
    flags = {
        "attack": "auto",
        "examples": 4,
        "set": small.get("set", {}) | {"windows.characters": 12},
    }
    (trained,) = bench.run(**small | flags, defense="normalise+windows+adv")
    flags["set"] = {"windows.characters": 12}
    (stored,) = bench.run(model=f"bench:{trained.id}", defense="normalise+windows", **flags)
    assert stored.outcomes == trained.outcomes and not trained.counts.error
    texts = [outcome.text for outcome in trained.outcomes]
    assert bench.load(trained.id).classify(texts) == [o.prediction for o in trained.outcomes]
