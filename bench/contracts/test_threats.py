"""The contract of every registered threat."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.contracts.toy import TABLE, THREATS, attack_texts, flips_when, offline, threat_model
from bench.text.tokens import Tokens, apply_swaps
from bench.threats.threat_model import OutsideThreatModel

pytestmark = pytest.mark.parametrize("threat", THREATS)

WORDS = st.sampled_from(
    [*TABLE, "GREAT", "Awful,", "(good/bad)", "won't", "café", "плохо", "1990s"]
)
TEXTS = st.lists(WORDS | st.text(max_size=4), max_size=5).map(" ".join)
# A word can have hundreds of options.
WHOLE = {"exact.budget": 10**6}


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
    with pytest.raises(OutsideThreatModel):
        model.swaps_between(text, f"{edited} and so on")


def test_its_options_depend_on_the_text_alone(threat):
    texts = [Tokens(text) for text in ("the film was good", "an awful plot , so bad")]
    one, other = threat_model(threat), threat_model(threat)
    forwards = [one.options_in(text) for text in texts]
    assert forwards == [other.options_in(text) for text in texts[::-1]][::-1]
    assert any(len(options) > 1 for options in forwards[1])


def test_limits_and_protected_words_bind_it(threat):
    text, flags = "awful film", {"threat": threat, "set": offline(threat) | WHOLE}
    both = flips_when(lambda seen: not {"awful", "film"} & {*seen.split()})

    def status(**limits):
        return attack_texts(both, [text], TABLE, "exact", **flags, **limits)[1][0].status

    assert [status(), status(max_swaps=1), status(protect=["film"])] == ["fooled", "held", "held"]


def test_enumeration_asks_about_every_text_and_no_other(threat):
    asked, text = set(), "awful film"
    options = threat_model(threat).options_in(Tokens(text))
    watched = flips_when(asked.add)
    settings = offline(threat) | WHOLE
    record, _ = attack_texts(watched, [text], TABLE, "exact", threat=threat, set=settings)
    assert asked == set(map(" ".join, itertools.product(*options)))
    assert (record.threat.name, record.metrics["certified_accuracy"].value) == (threat, 1)


def test_a_text_of_any_length_gets_a_verdict(threat):
    texts = ["", "   ", "?!", "x" * 5000, "good \ud800 film"]
    flags = {"threat": threat, "set": offline(threat)}
    _, outcomes = attack_texts(flips_when(lambda _: False), texts, TABLE, "random", **flags)
    assert [outcome.status for outcome in outcomes] == ["held"] * len(texts)
