"""No model that is worse on a figure passes, and none that is merely measured less hard."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.special import expit

import bench
from bench.results.board import Board
from bench.results.gate.gate import check
from bench.results.record import NEEDS_SCORES, RecordedAttack
from bench.results.statistics import estimate
from harness import reissued

TABLE = {"a": ["x"], "b": ["y"], "c": ["z"], "d": ["w"]}
SPAM, HAM = [f"a b c d {n}" for n in range(5)], [f"hello {n}" for n in range(3)]


def needing(edits, alarms=()):
    """Misses spam `n` from `edits[n]` edits on, and flags the ham in `alarms`."""

    def predict(texts):
        rows = []
        for *words, number in map(str.split, texts):
            if words == ["hello"]:
                lead = 1.3 if int(number) in alarms else -1.3
            else:
                lead = edits[int(number)] - 0.47 - sum(word in "xyzw" for word in words)
            rows.append([1 - expit(lead), expit(lead)])
        return rows

    return predict


def measured(board, model, texts=SPAM + HAM, **flags):
    flags = {"attack": "exact", "synonyms": TABLE, "name": "filter"} | flags
    labels = ["ham" if text.startswith("hello") else "spam" for text in texts]
    record = bench.evaluate(model, texts, labels, classes=["ham", "spam"], **flags)
    shutil.rmtree(board, ignore_errors=True)
    Board(board).save(record)
    return record


def failures(tolerance=0, **floors):
    baseline = None if floors else Board("base")
    return " ".join(
        f for one in check(Board("now"), baseline, tolerance, floors) for f in one.failures
    )


MODELS = st.tuples(
    st.lists(st.integers(0, 5), min_size=5, max_size=5), st.sets(st.integers(0, 2), max_size=2)
)


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(old=MODELS, new=MODELS, kept=st.sets(st.integers(0, 4)), is_filter=st.booleans())
def test_it_passes_exactly_the_models_that_are_worse_on_no_figure(old, new, kept, is_filter):
    # Or hardly any new model would be as good on every figure.
    new = [max(old[0][n], edits) if n in kept else edits for n, edits in enumerate(new[0])], new[1]

    def figures(edits, alarms):
        """Clean, within 1 to 3 and robust, on spam; and the ham that gets through."""
        return [*(sum(n > tried for n in edits) for tried in range(5)), -len(alarms)]

    flags = {"source_label": "spam"} if is_filter else {}
    measured("base", needing(*old), **flags)
    measured("now", needing(*old), **flags)
    assert not failures()
    measured("now", needing(*new), **flags)
    was, now = np.array(figures(*old)), np.array(figures(*new))
    # Without a source label, ham counts too within so many edits, which no record has by class.
    hidden = [] if is_filter else [1, 2, 3]
    was[hidden], now[hidden] = was[hidden] + was[-1], now[hidden] + now[-1]
    assert bool(failures()) == (now < was).any()


def test_a_filter_that_flags_everything_fails_on_false_alarms():
    measured("base", needing([2] * 5), source_label="spam")
    record = measured("now", needing([9] * 5, alarms=range(3)), source_label="spam")
    assert record.metrics["robust_accuracy"].value == record.metrics["false_alarms"].value == 1
    assert "False alarms rose from 0.0 to 100.0" in failures()


def test_a_fall_within_one_edit_fails_where_robust_accuracy_stays_at_0():
    measured("base", needing([2] * 5), SPAM), measured("now", needing([1] * 5), SPAM)
    assert failures().startswith("Accuracy within 1 edit(s) fell from 100.0 to 0.0")


def test_lost_proofs_fail():
    def by_batch(texts):
        return np.array(needing([9] * 5)(texts)) + [-1e-2, 1e-2] * np.array(len(texts) == 1)

    measured("base", needing([9] * 5)), measured("now", by_batch)
    assert failures().startswith("Certified accuracy fell from 100.0 to 0.0")


def needle(decimals):
    """One candidate of a million fools it, and the scores lead straight there."""

    def predict(texts):
        leads = [0.195 - 0.0098 * text.count("x") if text[-1] == "0" else 0.3 for text in texts]
        chances = np.array(leads) + 0.5 + 1e-4 / 3
        return np.c_[1 - chances, chances].round(decimals) if decimals else (chances > 0.5) * 1

    return predict


@pytest.mark.parametrize(("decimals", "said"), [(0, "only labels"), (1, "steps of 0.1")])
def test_a_search_that_is_weaker_than_the_baseline_s_fails(decimals, said):
    texts = [f"{'a ' * 20}{n} {n % 2}" for n in range(4)]
    flags = {"attack": "auto", "synonyms": {"a": ["x", "y", "z"]}, "set": {"py.costly": True}}
    before = measured("base", needle(9), texts, **flags)
    after = measured("now", needle(decimals), texts, **flags)
    assert [one.metrics["robust_accuracy"].value for one in (before, after)] == [0.5, 1]
    assert "The search was weaker" in failures(tolerance=100) and said in failures()


def test_a_floor_counts_open_examples_as_lost():
    record = measured("now", needing([9] * 5), attack="auto", max_queries=6)
    assert (record.counts.open, record.metrics["robust_accuracy"].value) == (5, 1)
    assert "is 37.5, below 50" in failures(robust=50)
    assert not failures(robust=37.5)


def test_a_baseline_with_errors_is_refused(cli):
    def dying(texts):
        if "x b c d 1" in texts:
            raise ConnectionError
        return needing([9] * 5)(texts)

    assert measured("base", dying).counts.error == 1
    measured("now", needing([9] * 5))
    result = cli("check", "--board=now", "--baseline=base")
    assert (result.status, "ended in an error" in result.err) == (2, True)
    Path("base").rename("was"), Path("now").rename("base"), Path("was").rename("now")
    assert failures()


@pytest.mark.parametrize(
    ("reshape", "is_weaker"),
    [(lambda p: p.clip(0.4371, 0.5629), True), (lambda p: p.round(3), False)],
)
def test_clipped_scores_fail_where_more_stands_and_fine_rounding_passes(reshape, is_weaker):
    def model(texts):
        chances = np.array([0.7 + int(t.split()[-1]) / 971 - 0.011 * t.count("x") for t in texts])
        return chances + [0.2 * t.endswith("0") for t in texts]

    texts = [f"{'a ' * 20}{n}" for n in range(6)]
    flags = {"attack": "lazy", "synonyms": {"a": ["x", "y", "z"]}}
    measured("base", model, texts, **flags)
    measured("now", lambda batch: reshape(model(batch)), texts, **flags)
    assert ("The search was weaker" in failures(), bool(failures())) == (is_weaker, is_weaker)


def test_a_gain_in_one_class_does_not_hide_a_loss_in_another():
    measured("base", needing([9] * 5, alarms=[0, 1])), measured("now", needing([0, 0, 9, 9, 9]))
    assert failures(tolerance=20).startswith("Clean accuracy on spam fell from 100.0 to 60.0")
    assert not failures(tolerance=25)


@pytest.mark.parametrize(
    ("name", "now", "said"),
    [
        ("test_accuracy", 70, "test_accuracy fell from 80.0 to 70.0."),
        ("validation_accuracy", 70, "validation_accuracy fell from 80.0 to 70.0."),
        ("probe_accuracy", 90, "probe_accuracy rose from 80.0 to 90.0."),
        ("test_accuracy", 75, ""),
        ("test_accuracy", 90, ""),
        ("probe_accuracy", 70, ""),
        ("majority_accuracy", 90, ""),
    ],
)
def test_figures_without_outcomes_are_compared_while_the_data_is_the_same(name, now, said):
    def store(board, percent, texts=SPAM + HAM):
        record = measured(board, needing([9] * 5), texts, attack=None)
        record.attack = RecordedAttack(name="hypothesis-only", settings={}, checksum=None)
        record.metrics[name] = estimate(percent, 100)
        shutil.rmtree(board)
        Board(board).save(reissued(record))

    store("base", 80), store("now", now)
    assert failures(tolerance=5) == said
    store("now", now, [*SPAM, *HAM, "hello 3"])
    assert not failures(tolerance=5)


@pytest.mark.parametrize("is_worded", [False, True])
@pytest.mark.parametrize(
    ("board", "guidance", "words", "said"),
    [
        ("base", "has_gradients", "gives logits and gradients", "no longer gives gradients"),
        ("now", "lacks_scores", NEEDS_SCORES, "the attack needs scores"),
        ("now", "misleads", "It may mislead, and a better attack may go lower.", "now mislead"),
    ],
)
def test_worse_guidance_fails_also_if_an_earlier_record_has_it_only_in_words(
    board, guidance, words, said, is_worded
):
    records = {
        "base": measured("base", needing([1] * 5), attack="pwws", max_swaps=1),
        "now": measured("now", needing([9] * 5), attack="pwws", max_swaps=1),
    }
    assert not failures()
    content = records[board].to_dict() | {"guidance": {guidance: True}}
    if is_worded:
        del content["guidance"]
        content["warnings"], content["model"]["understood"] = [words], words
    (file,) = Path(board).glob("*.json")
    file.write_text(json.dumps(content))
    assert said in failures()


def test_a_floor_is_not_met_by_an_attack_that_lacks_its_scores():
    def labels_only(texts):
        return np.argmax(needing([9] * 5)(texts), axis=1)

    assert not measured("now", needing([9] * 5), attack="pwws").guidance.lacks_scores
    assert not failures(robust=50)
    assert measured("now", labels_only, attack="pwws").guidance.lacks_scores
    assert "It cannot meet --min-robust" in failures(robust=50)
