import pytest

from bench.contracts.toy import attack_texts, weighted

TABLE = {"a": ["a1", "a2"], "b": ["b1"], "c": ["c1"]}
# The probability of the true class. By hand:
#   word   saliency   best substitute   fall   e^saliency * fall
#   a      0.0        a2                0.12   0.120
#   b      0.8        b1                0.10   0.223
#   c      0.3        c1                0.11   0.148
# So the order is b, c, a; by the fall alone it would be a, c, b.
TRUTH = {
    "a b c": 0.9,
    "[UNK] b c": 0.9,
    "a [UNK] c": 0.1,
    "a b [UNK]": 0.6,
    "a1 b c": 0.85,
    "a2 b c": 0.78,
    "a b1 c": 0.8,
    "a b c1": 0.79,
    "a b1 c1": 0.55,
    "a2 b1 c1": 0.4,
    "a2 b c1": 0.7,
    "a2 b1 c": 0.7,
}


def test_a_worked_example():
    asked = []

    def predict(texts):
        asked.extend(texts)
        return [[1 - TRUTH[text], TRUTH[text]] for text in texts]

    _, (outcome,) = attack_texts(predict, ["a b c"], TABLE, set={"pwws.max_share": 1})
    # Then pruning tries two more, and the referee the result.
    assert asked[-5:] == ["a b1 c1", "a2 b1 c1", "a2 b c1", "a2 b1 c", "a2 b1 c1"]
    assert (outcome.adversarial, outcome.queries) == ("a2 b1 c1", 12)


def test_it_stops_at_the_first_changed_prediction():
    model = weighted({"b1": -2, "c1": -1.5, "a1": -1}, bias=3)
    _, (outcome,) = attack_texts(model, ["a b c"], TABLE, set={"pwws.max_share": 1})
    assert outcome.adversarial == "a b1 c1"


@pytest.mark.parametrize(
    ("tokens", "needed", "status"),
    [(20, 3, "fooled"), (19, 3, "held"), (20, 4, "held"), (2, 1, "fooled"), (2, 2, "held")],
)
def test_it_swaps_15_percent_of_the_tokens_rounded_down_but_at_least_one(tokens, needed, status):
    model = weighted({"b1": -1}, bias=needed - 0.5)
    assert attack_texts(model, ["b " * tokens], TABLE)[1][0].status == status
