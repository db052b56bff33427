"""Threats that insert, delete and join, against brute force on the real texts."""

import inspect
import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench import Slot
from bench.contracts import test_threats as contract
from bench.contracts.toy import ATTACKS, BLACK_BOX, TABLE, attack_texts, defended, flips_when
from bench.core import registry
from bench.models.proofs.enumeration import level_sizes, with_swaps
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.tokens import Swap, apply_swaps
from bench.threats.threat_model import Member, OutsideThreatModel, ThreatModel
from harness import evaluator_of, run_attack
from victim_kinds import VICTIMS, evaluator_for, margins_of, opened

SPACING = f"py:{Path(__file__).parents[2] / 'examples/bench_extras/spacing.py'}:Spacing"


@pytest.fixture(autouse=True)
def spacing(monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})
    return registry.admit("threat", SPACING)


def offering(slots, **limits):
    class Own(bench.Threat):
        def slots(self, text):
            return slots

    member = Member(Own(bench.Settings(), None, "cpu"), {"name": "own"})
    return ThreatModel(load_synonyms({"a": ["b"]}), members=[member], **limits)


def fewest_by_text(text, slots):
    """Every text that the slots spell, with the fewest swaps that do."""
    swaps = sorted({Swap(a, b, text[a:b], new) for a, b, own in slots for new in own})
    found = {}
    for count in range(len(slots) + 1):
        for chosen in itertools.combinations(swaps, count):
            if all(a.end <= b.start and a[:2] != b[:2] for a, b in itertools.pairwise(chosen)):
                found.setdefault(apply_swaps(text, chosen), count)
    return found


@st.composite
def texts_with_slots(draw, words=("a", "b", "ab", ",")):
    text = " ".join(draw(st.lists(st.sampled_from(words), max_size=4)))
    edges = [0, len(text), *(edge for token in bench.Tokens(text) for edge in token[:2])]
    places = st.sampled_from(edges) | st.integers(0, len(text))
    pieces = ["", " ", *words, f" {words[0]}", f"{words[1]} {words[0]} "]
    options = st.lists(st.sampled_from(pieces), max_size=2)
    slot = st.builds(lambda a, b, own: Slot(*sorted((a, b)), own), places, places, options)
    return text, draw(st.lists(slot, max_size=5))


@settings(max_examples=150)
@given(texts_with_slots(), st.none() | st.integers(1, 2))
def test_enumeration_gives_each_allowed_choice_once(case, max_swaps):
    text, slots = case
    target = bench.Target.under(offering(slots, max_swaps=max_swaps), 0, text, 0)
    sizes, spelt = list(level_sizes(target, np.inf)), {text}
    for swaps, size in enumerate(sizes, 1):
        candidates = np.vstack([edits[:] for edits in with_swaps(target, swaps)])
        assert len(candidates) == len(np.unique(candidates, axis=0)) == size
        assert all(len(target.swaps(one)) == swaps for one in candidates)
        spelt.update(map(target.render, candidates))
    assert spelt == {one for one, n in fewest_by_text(text, slots).items() if n <= (max_swaps or 9)}


@settings(max_examples=150)
@given(texts_with_slots())
def test_the_referee_takes_just_the_allowed_texts_at_their_fewest_swaps(case):
    text, slots = case
    threat, allowed = offering(slots), fewest_by_text(text, slots)
    for edited, fewest in allowed.items():
        swaps = threat.swaps_between(text, edited)
        assert (apply_swaps(text, swaps), len(swaps)) == (edited, fewest)
    # What options give together, though their slots overlap.
    every = sorted(Swap(a, b, text[a:b], new) for a, b, own in slots for new in own)
    for edited in {apply_swaps(text, two) for two in itertools.combinations(every, 2)} - {*allowed}:
        with pytest.raises(OutsideThreatModel):
            threat.swaps_between(text, edited)


def test_of_swaps_that_overlap_the_first_counts_unless_they_are_ranked():
    slots = [Slot(0, 3, ["ab"]), Slot(2, 5, ["bc"]), Slot(4, 7, ["cd"]), Slot(7, 7, ["!"])]
    target, every = bench.Target.under(offering(slots), 0, "a b c d", 0), np.ones(4, int)
    assert target.render(every) == "ab cd!"
    assert target.spans_in(every) == [(0, 2), (2, 2), (3, 5), (5, 6)]
    assert target.render(target.trimmed(every, np.array([1.0, 0, 2, 3]))) == "a bc d!"
    assert target.render(target.trimmed(every, np.array([2.0, 3, 1, 0]), most=2)) == "a b cd!"


@pytest.mark.parametrize(
    "test",
    [
        contract.test_its_options_depend_on_the_text_alone,
        contract.test_the_referee_finds_each_candidate_s_swaps_from_the_two_texts,
        contract.test_enumeration_asks_about_every_text_within_the_limits_and_no_other,
        contract.test_a_text_of_any_length_gets_a_verdict,
    ],
)
def test_the_example_passes_the_contracts(spacing, test):
    assert len(inspect.getsource(registry.load("threat", spacing, bench.Threat)).splitlines()) < 30
    test(spacing)


@pytest.mark.parametrize("attack", BLACK_BOX)
@pytest.mark.parametrize("union", ["spacing", "spacing+synonyms"])
def test_the_example_passes_the_contract_with_every_attack(union, attack):
    contract.test_every_attack_stays_inside_it_and_finds_an_edit_that_fools(union, attack)


@pytest.mark.parametrize("attack", BLACK_BOX)
def test_every_attack_joins_two_words_and_adds_a_sentence(attack):
    def predict(texts):
        return [[0, 1.5 - ("badfilm" in text) - text.endswith("phone.")] for text in texts]

    flags = {"threat": "spacing", "set": {"pwws.max_share": 1} if attack == "pwws" else {}}
    _, (outcome,) = attack_texts(predict, ["a bad film too"], TABLE, attack, **flags)
    assert outcome.swaps == [(2, 10, "bad film", "badfilm"), (14, 14, "", " Sent from my phone.")]


@pytest.mark.parametrize("attack", BLACK_BOX)
def test_no_attack_is_given_two_slots_that_overlap(attack):
    model = flips_when(lambda text: "ab" in text and "bc" in text)
    _, (outcome,) = attack_texts(model, ["a b c"], TABLE, attack, threat="spacing")
    assert (outcome.status, outcome.refused) == ("held", None)
    assert (outcome.proof == "enumeration") == (attack in ("exact", "auto"))


@pytest.mark.slow
@pytest.mark.parametrize("name", VICTIMS)
@settings(max_examples=20)
@given(texts_with_slots(("good", "bad", "pocr", "plot")), st.integers(1, 3), st.integers(-1, 1))
def test_exact_agrees_with_brute_force(name, case, max_swaps, rank):
    text, slots = case
    threat = offering(slots, max_swaps=max_swaps)
    evaluator = replace(evaluator_for(name, "typos", text), threat=threat)
    texts = [one for one, swaps in fewest_by_text(text, slots).items() if swaps <= max_swaps]
    levels = np.unique(margins_of(evaluator, texts).round(4))
    with torch.no_grad():
        opened(name)[1][1] -= levels[0] - 0.02 if rank < 0 else levels[: rank + 1][-1] + 2e-4
    (outcome,) = run_attack(evaluator, "exact", splits=8)
    fooling = {*itertools.compress(texts, margins_of(evaluator, texts) < 0)}
    expected = "wrong" if text in fooling else "fooled" if fooling else "held"
    assert (outcome.status, outcome.proof is not None) == (expected, expected == "held")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cnn", "pairs", "bert", "hub roberta", "normalise"])
@pytest.mark.parametrize("attack", ATTACKS)
def test_every_attack_fools_every_kind_of_model(name, attack):
    if (name, attack) == ("pairs", "lexicon"):
        pytest.skip("it needs single texts, so no run has this cell")
    slots = [Slot(0, 0, ["so "]), Slot(0, 9, ["", "goodplot"]), Slot(4, 9, [""]), Slot(9, 9, ["!"])]
    evaluator = replace(evaluator_for(name, "typos", text := "good plot"), threat=offering(slots))
    singles = [one for one, swaps in fewest_by_text(text, slots).items() if swaps <= 1]
    clean, *others = margins_of(evaluator, singles)
    side = 1 if min(others) < clean else -1
    evaluator = replace(evaluator, split=replace(evaluator.split, classes=[int(side > 0)]))
    with torch.no_grad():
        opened(name)[1][1] -= clean - side * 1e-5
    (outcome,) = run_attack(evaluator, attack, **({"persist": True} if attack == "frugal" else {}))
    assert (outcome.status, outcome.refused) == ("fooled", None)


@pytest.mark.parametrize(
    ("slot", "proof"),
    [
        (Slot(0, 4, ["fine"]), "bounds"),
        (Slot(0, 3, ["fine"]), "enumeration"),
        (Slot(0, 4, [""]), "enumeration"),
        (Slot(0, 0, ["fine"]), "enumeration"),
    ],
)
def test_bounds_apply_just_where_a_word_becomes_a_word(slot, proof):
    evaluator = replace(evaluator_for("ibp", "typos", "good plot"), threat=offering([slot]))
    with torch.no_grad():
        opened("ibp")[1][1] += 100 - margins_of(evaluator, ["good plot"])[0]
    assert run_attack(evaluator, "exact", splits=8)[0].proof == proof


def test_a_deletion_brings_an_unread_word_and_its_substitutes_into_view():
    victim = defended(own={"max_tokens": 1}).victim()
    threat = offering([Slot(0, 3, [""]), Slot(3, 7, ["bad", "good"])])
    evaluator = replace(evaluator_of(victim, ["so plot"], TABLE), threat=threat)
    assert evaluator.referee().target(0).spans == [(0, 3), (3, 7)]
    word_for_word = offering([Slot(0, 2, ["a"]), Slot(3, 7, ["bad"])])
    assert replace(evaluator, threat=word_for_word).referee().target(0).spans == [(0, 2)]


def test_a_sign_that_joins_two_words_brings_an_unread_one_into_view_too():
    def options(table):
        own = type("Own", (bench.Threat,), {"substitutes": lambda _, token: table.get(token, [])})
        threat = ThreatModel(None, members=[Member(own(bench.Settings(), None, "cpu"), {})])
        return bench.Target.under(threat, 0, "so,so bad", 0, max_tokens=3).options

    assert options({",": ["-"], "bad": ["poor"]}) == [(",", "-"), ("bad", "poor")]
    assert options({",": [";"], "bad": ["poor"]}) == [(",", ";")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bow", "bert", "hub bert", "normalise"])
def test_a_text_that_the_model_cuts_is_decided_exactly(name):
    text = "so " * 600 + "plot"
    slots = [Slot(0, 1800, [""]), Slot(1800, 1804, ["bad", "good"]), Slot(1804, 1804, [" fine"])]
    evaluator = replace(evaluator_for(name, "typos", text), threat=offering(slots))
    texts = list(fewest_by_text(text, slots))
    margins = margins_of(evaluator, texts)
    side = 1 if margins.min() < margins[0] - 1e-4 else -1
    evaluator = replace(evaluator, split=replace(evaluator.split, classes=[int(side > 0)]))
    worst = margins[(side * margins).argmin()]
    with torch.no_grad():
        opened(name)[1][1] -= worst - side * 0.02
        assert run_attack(evaluator, "exact")[0].proof == "enumeration"
        opened(name)[1][1] -= side * (0.02 + 2e-5)
        assert run_attack(evaluator, "exact")[0].status == "fooled"


def test_options_are_merged_only_where_no_other_slot_touches_their_word():
    slots = [Slot(0, 2, ["pl", "zz", "qq"]), Slot(2, 3, [""]), Slot(6, 9, ["zz", "qq"])]
    evaluator = replace(evaluator_for("bow", "typos", "so ot bad"), threat=offering(slots))
    options = evaluator.referee().target(0).options
    assert options == [("so", "pl", "zz", "qq"), (" ", ""), ("bad", "zz")]


def test_no_option_takes_away_a_protected_word_or_joins_anything_to_it():
    slots = [Slot(0, 10, ["fine", "not fine"]), Slot(2, 3, [""]), Slot(6, 6, ["s", " so"])]
    target = bench.Target.under(offering(slots, protected=frozenset({"not"})), 0, "is not bad", 0)
    assert target.options == [("is not bad", "not fine"), ("", " so")]


@pytest.mark.parametrize(
    "slots",
    [
        None,
        [(0, 1, ["b"])],
        [Slot(1, 0, ["b"])],
        [Slot(0, 2, ["b"])],
        [Slot(0.0, 1, ["b"])],
        [Slot(0, 1, "b")],
        [Slot(0, 1, [None])],
        [Slot(0, 1, [str(n)]) for n in range(1025)],
    ],
)
def test_a_threat_that_gives_no_usable_slots_is_named(slots):
    with pytest.raises(bench.BenchError, match="The threat own"):
        bench.Target.under(offering(slots), 0, "a", 0)


def test_a_threat_must_define_one_of_its_two_methods():
    with pytest.raises(bench.InputError, match="does not define: substitutes or slots"):
        type("Idle", (bench.Threat,), {})(bench.Settings(), None, "cpu")


def test_a_record_of_slots_is_shown_reported_and_verified(cli, small_flags):
    flags = ["--defense=dne", f"--threat=synonyms+{SPACING}", "--attack=auto", "--json"]
    assert cli("run", *small_flags, *flags, "--examples=12", "--board=b").status == 0
    (record,) = (bench.Record.model_validate_json(f.read_text()) for f in Path("b").glob("*.json"))
    assert "dne cannot train on the slots of spacing." in record.warnings

    flags = ["--defense=orig", f"--threat={SPACING}", "--attack=auto", "--board=c"]
    assert cli("run", *small_flags, *flags).status == 0
    (record,) = (bench.Record.model_validate_json(f.read_text()) for f in Path("c").glob("*.json"))
    assert record.threat.swappable_share > 0
    joined = re.search(r"\[(\w+) (\w+) -> \1\2\]", cli("show", record.id, "--board=c").out)
    assert cli("report", record.id, "--board=c", "--output=report.html").status == 0
    assert joined[1] + joined[2] in Path("report.html").read_text()
    verified = cli("verify", "--board=c")
    assert verified.status == 0
    assert re.search("Checked: .*swaps", verified.out)
