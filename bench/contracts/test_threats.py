"""The contract of every registered threat."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts import toy
from bench.contracts.toy import TABLE, attack_texts, every_text, flips_when, offline, threat_model
from bench.threats.text.named import ANY_THREAT
from bench.threats.text.tokens import Tokens, apply_swaps
from bench.threats.threat_model import OutsideThreatModel

for_each_threat = pytest.mark.parametrize("threat", toy.THREATS)
#: Under `any`, the options depend on the model, so no list says what may be asked.
LISTED = [threat for threat in toy.THREATS if threat != ANY_THREAT]

WORDS = st.sampled_from(
    [*TABLE, "GREAT", "Awful,", "(good/bad)", "won't", "café", "плохо", "1990s"]
)
TEXTS = st.lists(WORDS | st.text(max_size=4), max_size=5).map(" ".join)


@cache
def allowed_texts(threat, text, max_swaps):
    return set(every_text(threat_model(threat), text, max_swaps))


@for_each_threat
@settings(max_examples=25)
@given(text=TEXTS, data=st.data())
def test_the_referee_finds_each_candidate_s_swaps_from_the_two_texts(threat, text, data):
    model = threat_model(threat)
    target = bench.Target.under(model, 0, text, 0)
    assert all(len({*options}) == len(options) for options in target.options)
    choices = [data.draw(st.integers(0, size - 1)) for size in target.sizes.tolist()]
    candidate = target.original + choices
    swaps = model.swaps_between(text, edited := target.render(candidate.astype(int)))
    assert apply_swaps(text, swaps) == edited
    assert len(swaps) <= sum(map(bool, choices))
    if model.allows_anything:  # Only its limit excludes a text.
        model = threat_model(threat, max_swaps=2)
        edited = text
    with pytest.raises(OutsideThreatModel):
        model.swaps_between(text, f"{edited} and so on")


@for_each_threat
def test_its_options_depend_on_the_text_alone(threat):
    texts = [Tokens(text) for text in ("the film was good", "an awful plot , so bad")]
    one, other = threat_model(threat), threat_model(threat)
    forwards = [one.slots_in(text) for text in texts]
    assert forwards == [other.slots_in(text) for text in texts[::-1]][::-1]
    assert forwards[1]


@pytest.mark.parametrize("threat", LISTED)
def test_enumeration_asks_about_every_text_within_the_limits_and_no_other(threat):
    def asked(**limits):
        seen, flags = set(), {"threat": threat, **limits}
        flags["set"] = offline(threat) | {"exact.budget": 10**6}
        record, _ = attack_texts(flips_when(seen.add), ["awful film"], TABLE, "exact", **flags)
        # Where the options are a few of all that it allows, trying them proves nothing.
        proven = 0 if threat_model(threat).adds_any_text else 1
        assert (record.threat.name, record.metrics["certified_accuracy"].value) == (threat, proven)
        return seen

    every, singles = (allowed_texts(threat, "awful film", swaps) for swaps in (2, 1))
    assert asked(max_swaps=2) == every > singles == asked(max_swaps=1)
    protected = asked(max_swaps=2, protect=["film"])
    assert protected == {text for text in every if "film" in text.split()}


@pytest.mark.slow
@pytest.mark.parametrize("threat", LISTED)
@pytest.mark.parametrize("attack", toy.BLACK_BOX)
def test_every_attack_stays_inside_it_and_finds_an_edit_that_fools(threat, attack):
    text, asked = "an awful film", set()
    allowed = allowed_texts(threat, text, 2)
    flags = {"threat": threat, "set": offline(threat), "max_swaps": 2, "max_queries": 300}
    _, (outcome,) = attack_texts(flips_when(asked.add), [text], TABLE, attack, **flags)
    assert {one for one in asked if "[UNK]" not in one} <= allowed
    assert (outcome.stands, outcome.refused) == (True, None)
    _, (outcome,) = attack_texts(flips_when(text.__ne__), [text], TABLE, attack, **flags)
    assert len(outcome.swaps) == 1
    assert outcome.adversarial in allowed


@for_each_threat
def test_a_text_of_any_length_gets_a_verdict(threat):
    texts = ["", "   ", "?!", "x" * 5000, "good \ud800 film"]
    flags = {"threat": threat, "set": offline(threat)}
    _, outcomes = attack_texts(flips_when(lambda _: False), texts, TABLE, "random", **flags)
    assert [outcome.status for outcome in outcomes] == ["held"] * len(texts)
