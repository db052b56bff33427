import random
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bench
from bench import Slot, Target
from bench.contracts import toy
from bench.models.monotone.fitting import threshold_for
from bench.models.monotone.runs import LONGEST, SHORTEST, Runs
from bench.models.monotone.weights import Weights
from bench.threats.disguise import Disguise
from bench.threats.text.skeleton import skeleton, skeleton_codes
from bench.threats.text.tokens import Swap, apply_swaps

LETTERS = "abi"
# Three letters, in several disguises, and what a skeleton drops.
SPELT = st.text("abi4A1lⓑ ,\u0301\u200b", max_size=16)
ANY = st.text(st.characters(exclude_categories=()), max_size=6) | SPELT


@cache
def weights_by_run():
    rng, sizes = random.Random(0), range(SHORTEST, LONGEST + 1)
    runs = ("".join(one) for size in sizes for one in product(LETTERS, repeat=size))
    return {run: rng.randrange(100) for run in runs if skeleton(run) == run and rng.random() < 0.7}


@cache
def model(width):
    def key_of(run):
        runs = Runs.of([skeleton_codes(run)])
        return runs.keys[runs.ends - runs.places == len(run)][0]

    keys, values = np.array(sorted((key_of(run), w) for run, w in weights_by_run().items())).T
    return Weights(keys, values, width)


def by_the_definition(text, width):
    own = skeleton(text)
    windows = (own[start : start + width] for start in range(len(own) + 1))
    return max(sum(w for run, w in weights_by_run().items() if run in one) for one in windows)


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "Free Prize",
            "fr33 pr1z€",
            "f.r.e.e p r i z e",
            "FRÉÉ prïze",
            "ꜰʀᴇᴇ ᴘʀɪᴢᴇ",
            "freeeprize",
        ),
        *(
            "𝐟𝐫𝐞𝐞 ⓟⓡⓘⓩⓔ",
            "🅕🅡🅔🅔 🇵🇷🇮🇿🇪",
            "frее рrіzе",
            "fr\u200bee pr\U000e0061i\ufe0fze",
            "fr\u3164ee pr!ze",
        ),
    ],
)
def test_disguises_have_the_skeleton_of_the_plain_words(spelling):
    assert skeleton(spelling) == "freprize"


def test_other_scripts_keep_their_letters_and_lose_their_case():
    assert skeleton("БЕСПЛАТНО") == skeleton("б е с п л а т н о") != skeleton("платно")
    assert skeleton("免 费，领 奖") == "免费领奖"


@given(st.lists(SPELT, max_size=4), st.integers(LONGEST, 9))
def test_a_score_is_the_highest_window_with_each_run_once(texts, width):
    assert model(width).scores(texts).tolist() == [by_the_definition(t, width) for t in texts]


@settings(max_examples=300)
@given(ANY, SPELT | ANY, ANY)
@example("a", "\u0301ab", "")
@example("\u1100", "\u1161ab", "\ud800")
def test_no_text_before_or_after_lowers_a_score(before, text, after):
    assert skeleton(text) in skeleton(before + text + after)
    plain, padded = model(7).scores([text, before + text + after])
    assert padded >= plain == model(7).least_score(text, [], 0)


@settings(max_examples=300)
@given(SPELT, st.data(), st.integers(LONGEST, 9), st.integers(1, 3), ANY, ANY)
def test_the_bound_holds_for_every_candidate_and_any_padding(
    text, data, width, most, before, after
):
    edges = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
    options = st.lists(st.text("abi4 ", max_size=3), min_size=1, max_size=2)
    slots = [Slot(a, b, data.draw(options)) for a, b in zip(edges[::2], edges[1::2], strict=False)]
    each = ([None, *(Swap(a, b, "", new) for new in own)] for a, b, own in slots)
    chosen = ([*filter(None, swaps)] for swaps in product(*each))
    texts = [apply_swaps(text, swaps) for swaps in chosen if len(swaps) <= most]
    scores = model(width).scores([*texts, *(before + one + after for one in texts)])
    assert model(width).least_score(text, slots, most) <= scores.min()


def test_the_bound_loses_only_the_runs_that_an_edit_can_touch():
    own, slot = model(20), Slot(4, 5, ["b"])
    assert own.least_score("abi ai", [slot], 1) == by_the_definition("abi", 20) > 0
    assert own.least_score("abi ai", [slot._replace(options=["4"])], 1) == own.scores(["abi ai"])


@settings(max_examples=60)
@given(st.text(st.sampled_from("abeilost ABIL019-'éßКб"), max_size=14))
def test_every_disguise_but_a_mask_keeps_the_skeleton(text):
    threat = Disguise(Disguise.Settings(without="masks"), None, "cpu")
    slots = [Slot(a, b, threat.substitutes(token)) for a, b, token in bench.Tokens(text)]
    for start, end, options in [*slots, *threat.slots(text)]:
        assert {*map(skeleton, options)} <= {skeleton(text[start:end])}


def test_a_new_harmless_text_is_flagged_at_the_rate_that_was_asked_for():
    rng, none = np.random.default_rng(0), np.empty(0, int)
    # Scores are uniform, so the chance of being above a threshold is known.
    found = [threshold_for(0.05, none, rng.integers(10**6, size=99)) for _ in range(2000)]
    assert 1 - np.mean(found) / 10**6 == pytest.approx(0.05, abs=0.002)
    assert threshold_for(0.001, np.array([3, 21]), np.array([1, 10])) == 15.5


@pytest.fixture
def inbox():
    rng = random.Random(0)
    plain = [
        "see",
        "you",
        "later",
        "at",
        "home",
        "shall",
        "we",
        "have",
        "dinner",
        "tonight",
        "mum",
        "called",
        "about",
        "sunday",
    ]
    loud = [
        "claim",
        "your",
        "cash",
        "prize",
        "winner",
        "urgent",
        "reply",
        "today",
        "voucher",
        "offer",
    ]
    rows = [(" ".join(rng.sample(plain, 5)), "fine") for _ in range(150)]
    rows += [(" ".join(rng.sample(loud, 4)), "junk") for _ in range(50)]
    return {"dataset": str(toy.write_csv(Path("inbox.csv"), rows)), "model": "monotone"}


def test_it_is_trained_proven_exported_and_verified(inbox, cli):
    flags = inbox | {"source_label": "JUNK", "attack": "auto", "synonyms": toy.TABLE}
    (record,) = bench.run(**flags, threat="disguise+padding", set={"disguise.without": "masks"})
    assert record.model.settings["label"] == "junk"
    assert record.metrics["certified_accuracy"].value == 1
    assert record.metrics["false_alarms"].value == 0
    assert not [warning for warning in record.warnings if "swap" in warning]
    assert cli("export", record.id, "filter").status == 0
    junk, fine = bench.load("filter").prove(["CL41M your c a s h prize, winner", "see you later"])
    assert (junk.label, junk.proven) == ("junk", True)
    assert (fine.label, fine.proven) == ("fine", False)


@pytest.mark.parametrize("threat", ["disguise", "disguise+padding", "typos"])
def test_what_is_certified_holds_against_brute_force(inbox, threat):
    flags = {"threat": threat, "max_swaps": 2, "source_label": "junk", "synonyms": toy.TABLE}
    flags["set"] = {"monotone.false_alarms": 0.01} | toy.offline(*threat.split("+"))
    (record,) = bench.run(**inbox, **flags, attack="auto", examples=1)
    texts = ["cash prize", "your offer", "urgent reply", "urgent winner claim voucher prize"]
    loaded, allowed = bench.load(record.id), toy.threat_model(threat)
    answers = [(t, a) for t, a in zip(texts, loaded.prove(texts), strict=True) if a.label == "junk"]
    for text, answer in answers:
        target = Target.under(allowed, 0, text, 1)
        # One option of each skeleton keeps the brute force small.
        own = [[skeleton(one) for one in options] for options in target.options]
        slots = target.keeping([[o.index(one) == n for n, one in enumerate(o)][1:] for o in own])
        singles = slots.single_swaps(slots.original)[:]
        every = [*singles, *(two for one in singles for two in slots.single_swaps(one)[:])]
        edited = list({*map(slots.render, every)})
        assert answer.proven == (loaded.predict(edited).argmax(1) == 1).all()
    assert {answer.proven for _, answer in answers} == {True, False}


def test_one_export_answers_for_any_threat_and_names_it(inbox):
    flags = {"synonyms": {"prize": ["home"]}, "max_swaps": 1, "protect": ["cash"]}
    model = bench.load(bench.run(**inbox, **flags)[0].id)
    texts = ["claim your cash prize", "see you later"]
    (answer,) = model.prove(texts[:1])
    label, _, proven, _ = answer
    assert (label, proven) == ("junk", True)
    assert answer.threat == "synonyms, table custom, at most 1 edit, 1 protected word"
    assert answer.threat in repr(answer)

    settings = {"disguise.without": "masks", "padding.words": 9}
    junk, fine = model.prove(texts, threat="padding+disguise", set=settings)
    assert (junk.proven, fine.proven) == (True, False)
    assert junk.threat == "disguise+padding, disguise.without=masks, padding.words=9"
    (masked,) = model.prove(["cash prize"], threat="disguise", max_swaps="100%")
    assert masked.threat == "disguise, at most 100% of the words"
    every = [*toy.every_text(toy.threat_model("disguise"), "cash prize", 2)]
    missed = [
        text for text, said in zip(every, model.classify(every), strict=True) if said != "junk"
    ]
    assert (masked.label, masked.proven) == ("junk", False) and masked.counterexample in missed

    Path("spam.txt").write_text(texts[0])
    _, fine = model.prove(texts, threat="padding", set={"padding.file": "spam.txt"})
    assert texts[0] in fine.counterexample and not fine.proven
    Path("variants.csv").write_text("text,variant\nclaim your cash prize,claim your prize")
    answers = model.prove(texts, threat="rewordings", set={"rewordings.file": "variants.csv"})
    assert [one.proven for one in answers] == [True, False]

    for fault, asked in {
        "padding": {"threat": "paddin"},
        "one threat": {"threat": "padding,typos"},
        "applies to nothing": {"set": {"padding.words": 3}},
        "no sweep": {"threat": "padding", "set": {"padding.words": [3, 4]}},
        "not allowed": {"threat": "padding", "set": {"padding.words": 0}},
    }.items():
        with pytest.raises(bench.InputError, match=fault):
            model.prove(texts, **asked)


def test_an_export_from_a_threat_without_a_table_still_has_its_table(inbox):
    (record,) = bench.run(**inbox, synonyms={"urgent": ["at"], "winner": ["home"]}, threat="typos")
    (answer,) = bench.load(record.id).prove(["urgent winner"], threat="synonyms")
    assert (answer.label, answer.proven) == ("junk", False)
    assert answer.counterexample in ("at winner", "urgent home", "at home")


def test_without_a_goal_it_flags_the_rarest_label_and_says_so(inbox, capsys):
    (record,) = bench.run(**inbox, synonyms=toy.TABLE)
    assert record.model.settings["label"] == "junk"
    assert "monotone flags 'junk', the rarest label" in capsys.readouterr().err
    with pytest.raises(bench.InputError, match="label 'spam'"):
        bench.run(**inbox, synonyms=toy.TABLE, set={"monotone.label": "spam"})
    with pytest.raises(bench.InputError, match="monotone with adv"):
        bench.run(**inbox, synonyms=toy.TABLE, defense="adv")
