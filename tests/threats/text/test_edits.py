import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError, Target
from bench.contracts.toy import BLACK_BOX, attack_texts, flips_when
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.tokens import Swap, Tokens, apply_swaps, folded_tokens
from bench.threats.threat_model import OutsideThreatModel, ThreatModel, parse_max_swaps


def all_swapped(text, table):
    target = Target.under(ThreatModel(load_synonyms(table)), 0, text, 0)
    return target.render(target.original + 1)


def test_contractions_and_compounds_are_not_split():
    table = {"won": ["earned"], "baked": ["cooked"], "film": ["movie"]}
    text = "I won't see this half-baked film."
    assert all_swapped(text, table) == "I won't see this half-baked movie."
    assert all_swapped("I won’t", table) == "I won’t"


def test_a_swap_keeps_case_and_punctuation():
    text = "A 'great' cast, (GREAT) fun. Great!"
    assert all_swapped(text, {"great": ["fine"]}) == "A 'fine' cast, (FINE) fun. Fine!"


def test_an_accent_as_a_combining_mark_is_part_of_its_word():
    assert all_swapped("cafe\u0301 cafe", {"cafe": ["bar"]}) == "cafe\u0301 bar"


def test_a_substitute_that_upper_case_would_change_is_not_offered():
    assert all_swapped("SIZE size", {"size": ["maße"]}) == "SIZE maße"


@pytest.mark.parametrize("attack", BLACK_BOX)
def test_no_string_has_a_special_meaning(attack):
    text = ">>>> dull\tplot<br /><br />weak  cast 🎬 [UNK] <pad>"
    model = flips_when(lambda text: "feeble" in text)
    _, (outcome,) = attack_texts(model, [text], {"weak": ["feeble"]}, attack)
    assert outcome.text == text
    assert outcome.adversarial == ">>>> dull\tplot<br /><br />feeble  cast 🎬 [UNK] <pad>"
    assert outcome.to_dict()["swaps"] == [{"start": 26, "end": 30, "old": "weak", "new": "feeble"}]


@given(st.text())
def test_tokens_cover_all_but_the_white_space(text):
    tokens = Tokens(text)
    assert all(text[token.start : token.end] == token.text for token in tokens)
    assert apply_swaps(text, [Swap(*token, "") for token in tokens]).strip() == ""


@given(st.lists(st.sampled_from(["good", "Good", "GOOD", "'", "-", " ", "é", "\u0301", ".", "\n"])))
def test_every_candidate_is_found_again_from_its_text(pieces):
    text, threat = "".join(pieces), ThreatModel(load_synonyms({"good": ["so-so", "o'k"]}))
    target = Target.under(threat, 0, text, 0)
    for candidate in (target.original + 1, *target.single_swaps(target.original)):
        assert threat.swaps_between(text, target.render(candidate)) == target.swaps(candidate)


@pytest.mark.parametrize(
    ("edited", "reason"),
    [
        ("a reasonable trick", "does not allow"),
        ("a Affordable trick", "does not allow"),
        ("a affordable  trick", "spacing"),
        ("a affordable trick!", "adds or removes"),
        ("a affordable ruse", "more swaps"),
    ],
)
def test_edits_outside_the_threat_model_are_named(edited, reason):
    table = {"cheap": ["affordable"], "affordable": ["reasonable"], "trick": ["ruse"]}
    with pytest.raises(OutsideThreatModel, match=reason):
        ThreatModel(load_synonyms(table), max_swaps=1).swaps_between("a cheap trick", edited)


@pytest.mark.parametrize(
    ("limit", "words", "expected"),
    [("20%", 10, 2), ("29%", 10, 2), ("29%", 100, 29), ("1%", 10, 1), ("100%", 7, 7), ("3", 9, 3)],
)
def test_a_share_of_the_words_rounds_down_to_at_least_one(limit, words, expected):
    threat = ThreatModel(load_synonyms({"a": ["b"]}), parse_max_swaps(limit))
    assert threat.swap_limit(Tokens("word, " * words)) == expected


@pytest.mark.parametrize("limit", ["0", "-1", "0%", "101%", "0.15", "many", ""])
def test_a_senseless_swap_limit_is_refused(limit):
    with pytest.raises(InputError, match="--max-swaps"):
        parse_max_swaps(limit)


def test_composed_and_decomposed_accents_are_one_word():
    assert all_swapped("a cafe\u0301", {"café": ["bistro"]}) == "a bistro"


@given(st.text(st.characters(max_codepoint=127)) | st.text("a1_'- \x1c\x0b."))
def test_the_shortcut_for_ascii_finds_the_same_tokens(text):
    # A letter from beyond ASCII sends the text down the general path.
    assert Tokens(text)[:] == Tokens(f"{text} é")[:-1]
    assert folded_tokens(text) == folded_tokens(f"{text} é")[:-1]
