"""What typos and lookalikes offer, and what the referee takes."""

import unicodedata
from types import SimpleNamespace

import pytest
from confusable_homoglyphs.confusables import confusables_data
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.contracts.toy import attack_texts, flips_when, threat_model
from bench.threats.text.tokens import Swap
from bench.threats.text.twins import TWINS, revealed
from bench.threats.threat_model import MOST_SUBSTITUTES, Member, OutsideThreatModel, ThreatModel
from bench.threats.typos import NEIGHBOURS


def substitutes(threat, word):
    return set(threat_model(threat).substitutes(word))


def test_the_typos_of_a_word_by_hand():
    swapped, dropped, doubled = {"flim"}, {"flm", "fim"}, {"fiilm", "fillm"}
    keys = {"fulm", "folm", "fjlm", "fklm", "fikm", "fiom", "fipm"}
    assert substitutes("typos", "film") == swapped | dropped | doubled | keys


def test_a_typo_that_is_another_common_word_is_left_out():
    assert {"from", "foam"}.isdisjoint(substitutes("typos", "form"))
    assert "god" not in substitutes("typos", "good")
    assert "God" not in substitutes("typos", "Good")


@pytest.mark.parametrize("word", ["bad", "it's", "1990s", "...", "x" * 41, "电影很好看"])
def test_short_words_endless_ones_and_those_without_an_alphabet_have_no_typos(word):
    assert not substitutes("typos", word)


def test_typos_keep_letter_case_and_accents():
    assert all(typo.isupper() for typo in substitutes("typos", "AWFUL"))
    composed, apart = "naïve", unicodedata.normalize("NFD", "naïve")
    own = {unicodedata.normalize("NFC", typo) for typo in substitutes("typos", apart)}
    assert own == substitutes("typos", composed)


@given(st.text("abcdefghijklmnopqrstuvwxyz", min_size=4, max_size=9))
def test_a_typo_is_one_slip_inside_the_word(word):
    from symspellpy.editdistance import DistanceAlgorithm, EditDistance

    distance = EditDistance(DistanceAlgorithm.DAMERAU_OSA)
    for typo in substitutes("typos", word):
        assert (typo[0], typo[-1], distance.compare(word, typo, 2)) == (word[0], word[-1], 1)


def test_neighbouring_keys_are_those_of_the_keyboard():
    assert [set(NEIGHBOURS[key]) for key in "gaqm"] == [*map(set, ("fhtyvb", "qwsz", "wa", "njk"))]
    assert all(key in NEIGHBOURS[other] for key, others in NEIGHBOURS.items() for other in others)


def test_the_lookalikes_of_a_word_by_hand():
    twins = {"\u0455o", "s\u043e", "\u0455\u043e", "s\u03bf", "ｓo", "sｏ", "ｓｏ"}
    hidden = {f"s{character}o" for character in "\u200b\u200c\u200d\u2060\xad"}
    of_s, of_o = ([one["c"].strip("\u200e") for one in confusables_data[c]] for c in "so")
    twins |= {f"{twin}o" for twin in of_s} | {f"s{twin}" for twin in of_o}
    assert substitutes("lookalikes", "so") == twins | hidden
    assert not substitutes("lookalikes", "плохо")


@pytest.mark.parametrize(
    ("word", "disguised"),
    [("bad", "bɑd"), ("good", "ɡood"), ("stupid", "stupıd"), ("me", "ⅿe"), ("It", "Ⲓt")],
)
def test_lookalikes_has_twins_of_every_script(word, disguised):
    assert disguised in substitutes("lookalikes", word)


def test_a_long_word_keeps_every_twin_within_the_limit_on_options():
    options = substitutes("lookalikes", "lo" * 19 + "ng")
    assert len(options) == MOST_SUBSTITUTES
    assert "lo" * 19 + "nɡ" in options


@pytest.mark.parametrize("word", ["café", "naïve", "é", "é" * 39 + "a"])
def test_lookalikes_are_the_same_for_composed_and_decomposed_words(word):
    composed, apart = (
        {unicodedata.normalize("NFC", one) for one in substitutes("lookalikes", spelt)}
        for spelt in (word, unicodedata.normalize("NFD", word))
    )
    assert composed == apart


def test_every_twin_is_confusable_by_unicode_s_table():
    for script in ("Cyrillic", "Greek"):
        for letter, twin in TWINS[script].items():
            assert unicodedata.name(twin).startswith(script.upper())
            assert letter.replace("I", "l") in [one["c"] for one in confusables_data[twin]]


@pytest.mark.parametrize(
    ("threat", "edited", "swaps"),
    [
        ("typos", "An awufl plot.", [(3, 8, "awful", "awufl")]),
        ("typos", "An poor plot.", None),
        ("typos", "An wafufl plot.", None),
        ("typos", "An awufl plot", None),
        ("synonyms+typos", "An poor polt.", [(3, 8, "awful", "poor"), (9, 13, "plot", "polt")]),
        ("synonyms+typos", "An pooor plot.", None),  # Options are the original word's.
        ("lookalikes", "An aw\u200bful plot.", [(3, 8, "awful", "aw\u200bful")]),
        ("lookalikes", "An awful\u200b plot.", None),
        ("lookalikes", "An aw\u200bf\u200bul plot.", None),
    ],
)
def test_the_referee_s_verdict_from_two_texts(threat, edited, swaps):
    model = threat_model(threat)
    if swaps is None:
        with pytest.raises(OutsideThreatModel, match="does not allow"):
            model.swaps_between("An awful plot.", edited)
    else:
        assert model.swaps_between("An awful plot.", edited) == [Swap(*one) for one in swaps]


def with_substitutes(table, **limits):
    class Own(bench.Threat):
        def substitutes(self, token):
            return table.get(token, [])

    members = [Member(Own(bench.Settings(), None, "cpu"), {"name": "own"})]
    return ThreatModel(None, members=members, **limits)


def test_of_two_ways_to_spell_a_text_the_referee_counts_the_shorter():
    model = with_substitutes({"a": ["a x", "y"], "b": ["x b", "x x b"]}, max_swaps=1)
    assert model.swaps_between("a b", "a x x b") == [Swap(2, 3, "b", "x x b")]


@pytest.mark.parametrize("given", [[""], [" "], "word", [3], [str(n) for n in range(1025)]])
def test_a_threat_that_gives_no_usable_options_is_named(given):
    with pytest.raises(bench.BenchError, match="The threat own"):
        with_substitutes({"a": given}).substitutes("a")


def test_an_attack_that_leaves_the_threat_is_refused(tmp_path):
    (tmp_path / "cheat.py").write_text(
        "import bench\n"
        "class Cheat(bench.Attack):\n"
        "    def run(self, evaluation):\n"
        "        for target in evaluation.targets:\n"
        "            evaluation.judge(target, 'a god film')\n"
    )
    model = flips_when(lambda text: "god" in text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bench.core.registry, "_admitted", {})
        _, (outcome,) = attack_texts(
            model, ["a good film"], None, "py:cheat.py:Cheat", threat="typos"
        )
    assert (outcome.status, outcome.refused) == (
        "held",
        "it makes an edit that the threat typos does not allow",
    )


@pytest.mark.parametrize(
    ("new", "old", "shown"),
    [
        ("g\u043eod", "good", "g<U+043E>od"),
        ("go\u200dod", "good", "go<U+200D>od"),
        ("ｇood", "good", "<U+FF47>ood"),
        ("stupıd", "stupid", "stup<U+0131>d"),
        ("sıkıcı", "kötü", "sıkıcı"),
        ("café", "bar", "café"),
        ("плохо", "скверно", "плохо"),
    ],
)
def test_what_hides_in_a_swap_is_spelt_out(new, old, shown):
    assert revealed(new, old) == shown


@pytest.mark.parametrize(
    ("given", "read"), [({"b", "a", "c"}, "abc"), (iter("cab"), "cab"), (None, None), ("ab", None)]
)
def test_a_plugin_s_options_are_any_collection_of_texts_in_a_fixed_order(given, read):
    member = Member(SimpleNamespace(substitutes=lambda token: given), {"name": "mine"})
    if read:
        assert member.substitutes("word") == [*read]
    else:
        with pytest.raises(bench.BenchError, match="mine must give a list of texts"):
            member.substitutes("word")
