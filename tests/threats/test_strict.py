"""`strict`: its lexical rules, its passes against plain ones, and its cache."""

import numpy as np
import pytest
import torch

import bench
from bench.contracts.toy import TABLE, offline, threat_model, tiny
from bench.threats.fit import LAYER, Judges
from bench.threats.strict import Strict
from bench.threats.text.english import may_follow, shared_forms
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.tokens import Tokens
from bench.threats.threat_model import OutsideThreatModel


@pytest.mark.parametrize(
    ("word", "other", "fits"),
    [
        ("boring", "tedious", True),
        ("films", "movies", True),
        ("film", "movies", False),
        ("characters", "character", False),
        ("quickly", "rapid", False),
        ("clooney", "clone", False),
        ("too", "so", False),
        ("would", "should", False),
    ],
)
def test_a_substitute_has_the_word_s_part_of_speech_and_inflection(word, other, fits):
    assert bool(shared_forms(word, other)) == fits


def test_the_article_must_still_fit():
    assert (may_follow("a", "unanimous"), may_follow("an", "unanimous")) == (True, False)
    after_an = [
        word
        for word in ("awful", "honest", "useful", "poor", "unimportant")
        if may_follow("an", word)
    ]
    after_a = [
        word for word in ("awful", "honest", "useful", "poor", "unique") if may_follow("a", word)
    ]
    assert (after_an, after_a) == (["awful", "honest", "unimportant"], ["useful", "poor", "unique"])


def swappable(text):
    return [own[0] for own in threat_model("strict").options_in(Tokens(text)) if len(own) > 1]


def test_names_are_left_alone():
    assert swappable("Good acting in Bad Boys, so bad. Good Will Hunting is a FILM") == [
        "Good",
        "bad",
        "FILM",
    ]


def test_a_long_text_is_read_by_sentences_and_only_as_far_as_needed(monkeypatch):
    text, asked, fitting = "the film was so good and the cast was fine . " * 40, [], Strict.fitting
    monkeypatch.setattr(Strict, "fitting", lambda *a: asked.append(max(a[2])) or fitting(*a))
    options = threat_model("strict").options_in(Tokens(text), 150)
    assert options[:11] == options[132:143] and ("film", "movie") in options
    assert len(asked) == 2 and max(asked) < 200


def test_its_passes_equal_plain_ones():
    judges = Judges(tiny("masked"), tiny("bert"), "cpu")
    places = [
        judges.place("the film was", "lousy", " !"),
        judges.place("", "good", " plot , so bad"),
    ]
    piece = judges.pieces(" fine")[0]

    @torch.no_grad()
    def plain(text):
        inputs = judges.tokenizer(text, return_tensors="pt")
        return judges.network(**inputs, output_hidden_states=True)

    masked = [
        plain("the film was [MASK] !").logits[0, 4],
        plain("[MASK] plot , so bad").logits[0, 1],
    ]
    for found, logits in zip(judges.fluency(places), masked, strict=True):
        np.testing.assert_allclose(found, logits.log_softmax(-1), atol=1e-5)
    old, new = (plain(f"the film was {w} !").hidden_states[LAYER][0] for w in ("lousy", "fine"))
    moved = (torch.cat([old[:4], old[-2:]]) - torch.cat([new[:4], new[-2:]])).norm().log()
    assert judges.disturbance([(places[0], piece)]) == [pytest.approx(float(moved), abs=1e-4)]


def test_the_referee_refuses_a_swap_of_the_table_that_does_not_fit():
    model = threat_model("strict")
    assert model.swaps_between("so awful", "so poor")
    with pytest.raises(OutsideThreatModel, match="does not fit"):
        model.swaps_between("an awful film", "an poor film")


def test_what_fits_is_worked_out_once_for_all_victims(small, monkeypatch):
    texts, fitting = [], Strict.fitting
    monkeypatch.setattr(Strict, "fitting", lambda *a: texts.append(a[1].text) or fitting(*a))
    flags = small | {"threat": "strict", "examples": 6, "set": small["set"] | offline("strict")}
    (record,) = bench.run(**flags, attack="pwws")
    bench.run(**flags | {"model": "cnn"}, attack="auto")
    assert sorted(texts) == sorted({outcome.text for outcome in record.outcomes})
    assert all(s.new in TABLE[s.old] for outcome in record.outcomes for s in outcome.swaps)


def test_a_model_that_takes_no_mask_is_refused(small):
    settings = offline("strict") | {"strict.language_model": tiny("gpt2")}
    with pytest.raises(bench.InputError, match="no masked language model"):
        bench.run(**small | {"set": settings}, threat="strict", attack="pwws")


@pytest.mark.slow
def test_with_its_own_models_it_keeps_sense_and_drops_nonsense():
    table = {"boring": ["tedious", "drilling"], "film": ["movie", "membrane"], "bad": ["corky"]}
    threat = Strict(Strict.Settings(), load_synonyms(table), "cpu")
    tokens = Tokens("The film is boring, and the acting is bad.")
    offered = dict(enumerate(map(threat.substitutes, tokens.texts)))
    assert {n: own for n, own in threat.fitting(tokens, offered).items() if own} == {
        1: ["movie"],
        3: ["tedious"],
    }
