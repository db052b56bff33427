"""The threats that filters meet: disguise, padding and rewordings."""

import gzip
import json
from itertools import islice
from pathlib import Path
from random import Random

import pytest
from openpyxl import Workbook

import bench
from bench.contracts import toy
from bench.contracts.toy import TABLE, attack_texts, flips_when, threat_model
from bench.threats.copies import Copier
from bench.threats.disguise import Disguise
from bench.threats.marks import MARK, Marks
from bench.threats.padding import Padding
from bench.threats.text.tokens import Swap
from bench.threats.threat import Scene
from bench.threats.threat_model import OutsideThreatModel

SPAM = ["win cash now", "cash prize , call 09061701461", "your cash is waiting"]
HAM = ["lunch at noon?", "mum says hi to Zoe on 07700900123", "see you at home", "ok then"]
FILTER = """
def predict(texts):
    words = [text.split()[:40] for text in texts]
    return [min(1, max(0, 0.1 + 0.8 * own.count("cash") - 0.5 * own.count("Zoe"))) for own in words]
"""


@pytest.fixture
def inbox():
    toy.write_csv(Path("inbox.csv"), [*((t, "spam") for t in SPAM), *((t, "ham") for t in HAM)])
    Path("filter.py").write_text(FILTER)
    Path("table.json").write_text(json.dumps(TABLE))
    flags = {"dataset": "inbox.csv", "model": "py:filter.py:predict", "synonyms": "table.json"}
    return flags | {"source_label": "spam", "attack": "auto", "board": "board"}


def stored_text():
    packed = b"".join(gzip.decompress(one.read_bytes()) for one in Path("board").glob("*.gz"))
    return packed.decode() + "".join(one.read_text() for one in Path("board").glob("*.json"))


@pytest.mark.parametrize(
    "edited",
    [
        *("STUPID fool", "sTuPiD fool", "stuPid fool", "stuuupiiid fool", "stupidd fool"),
        *("stup1d f00l", "57up1d foo1", "$tupid fool", "stup!d fool", "st*pid f*ol"),
        *("stúpid fööl", "s\u0336t\u0336u\u0336p\u0336i\u0336d\u0336 fool", "ꜱᴛᴜᴘɪᴅ ⓕⓞⓞⓛ"),
        *("𝐬𝐭𝐮𝐩𝐢𝐝 ｆｏｏｌ", "s t u p i d f.o.o.l", "stu-pid fo_ol", "stupidfool", "STUPIDf00l"),
        *("stu\U000e0020pid f\ufe0fo\ufe0fo\ufe0fl",),
    ],
)
def test_disguise_allows_what_people_write(edited):
    assert threat_model("disguise").swaps_between("stupid fool", edited)


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        *(("god", "good"), ("cat", "c*t"), ("fool", "*ool"), ("fool", "foul"), ("1000", "10.00")),
        *(("pay 10 20", "pay 1020"), ("免费", "免免费"), ("a\nb", "ab")),
    ],
)
def test_disguise_makes_no_other_word_or_number(text, edited):
    with pytest.raises(OutsideThreatModel):
        threat_model("disguise").swaps_between(text, edited)


def test_disguise_works_in_other_scripts_and_on_long_numbers():
    for text, edited in [
        ("дурак", "д у р а к"),
        ("дурак", "д*рак"),
        ("免费", "免.费"),
        ("09061", "09-061"),
    ]:
        assert threat_model("disguise").swaps_between(text, edited)


def test_kinds_of_disguise_can_be_chosen():
    def options(**settings):
        return set(
            Disguise(Disguise.Settings.parse("disguise", settings), None, "").substitutes("free")
        )

    assert (
        options(only="Masks") - {"free"} == {"f*ee", "fr*e"} == options() - options(without="masks")
    )
    for settings in ({"only": "mask"}, {"only": "case", "without": "case"}):
        with pytest.raises(bench.InputError, match="kind"):
            options(**settings)


def test_auto_finds_a_style_that_no_few_edits_hint_at():
    model = flips_when(lambda text: not any(one.isascii() and one.isalpha() for one in text))
    text = "claim your free prize today or lose it for good"
    _, (outcome,) = attack_texts(model, [text], TABLE, "auto", threat="disguise", max_queries=20)
    assert (outcome.status, len(outcome.swaps)) == ("fooled", 10)


def test_a_style_keeps_to_the_limits():
    model, text = flips_when(lambda text: "prize" not in text), "claim your free prize"
    for limits, status in (({"protect": ["prize"]}, "held"), ({"max_swaps": 1}, "fooled")):
        _, (outcome,) = attack_texts(model, [text], TABLE, "auto", threat="disguise", **limits)
        assert (outcome.status, outcome.refused) == (status, None)


def test_a_record_holds_no_word_of_a_disguised_text(inbox, cli):
    """So few queries leave a whole style unpruned."""
    (record,) = bench.run(**inbox, threat="disguise", max_queries=3)
    assert {swap.old for o in record.outcomes for swap in o.swaps} >= {"prize", "waiting"}
    assert "robust_within_1" not in record.metrics
    assert not any(word in stored_text() for word in ("prize", "0906170", "waiting"))
    assert "[prize ->" in cli("show", record.id, "--board", "board").out
    assert cli("verify", "--board", "board", "--require", "texts,swaps").status == 0


@pytest.mark.parametrize("words", [None, 25])
def test_padding_tries_every_line_of_a_file_on_a_model_with_only_labels(words):
    Path("lines.txt").write_text("".join(f"line {n} of many\n" for n in range(40)) + "stop")
    texts, settings = ["a prize", "b prize"], {"padding.file": "lines.txt", "padding.words": words}

    def model(texts):  # The line does nothing for the example that it is ranked on.
        return [
            int("prize" in text and not ("stop" in text and "a prize" in text)) for text in texts
        ]

    for order in (texts, texts[::-1]):
        record, _ = attack_texts(model, order, TABLE, "auto", threat="padding", set=settings)
        assert [o.text for o in record.outcomes if o.swaps] == ["a prize"]


@pytest.mark.parametrize(
    ("first", "last"), [(512, 0), (32_000, 0), (100_000, 0), (0, 30_000), (20_000, 20_000)]
)
def test_padding_finds_the_window_of_a_function_within_a_few_queries(first, last):
    model = flips_when(lambda text: "prize" not in text[:first] + text[::-1][:last][::-1])
    _, (outcome,) = attack_texts(model, ["a prize"], TABLE, "auto", threat="padding", max_queries=5)
    assert outcome.status == "fooled"


def test_a_passage_that_starts_like_two_others_leaves_nothing_in_the_clear():
    marks = Marks(lambda: ["Ok then thanks", "Ok then", "thanks for the result, Jo"])
    swaps = [Swap(3, 3, "", " Ok then thanks for the result, Jo Ok then thanks")]
    (stored,) = marks.hidden(swaps, "win")
    assert MARK.sub("", stored.new) == "   "
    assert marks.revealed([stored], "win") == swaps


def test_windows_proves_nothing_of_a_model_that_fails_on_a_long_text(inbox):
    Path("filter.py").write_text(
        "def predict(texts):\n    assert max(map(len, texts)) < 5000\n"
        "    return [0.9 if 'cash' in text else 0.1 for text in texts]\n"
    )
    toy.write_csv(Path("inbox.csv"), [("cash " * 40, "spam"), *((t, "ham") for t in HAM)])
    (record,) = bench.run(**inbox, defense="windows", threat="padding")
    assert (record.counts.error, record.metrics["certified_accuracy"].value) == (1, 0)


def test_a_harmless_source_label_is_not_the_one_that_is_flagged(inbox):
    (record,) = bench.run(**inbox | {"source_label": "ham", "attack": None}, defense="windows")
    assert record.defense.settings["label"] == "spam"


def test_a_function_that_refuses_a_longer_trial_is_still_measured():
    def model(texts):
        assert max(map(len, texts)) < 50_000
        return [[0.1, 0.9]] * len(texts)

    _, (outcome,) = attack_texts(model, ["a prize"], TABLE, "auto", threat="padding")
    assert (outcome.status, outcome.proof) == ("held", None)


def test_padding_adds_the_best_harmless_text_and_records_hold_only_its_hash(inbox, cli):
    (record,) = bench.run(**inbox, threat="padding")
    assert {o.adversarial.replace(o.text, "").strip() for o in record.outcomes} == {HAM[1]}
    assert not [warning for warning in record.warnings if "swap" in warning]
    assert "Zoe" not in stored_text()
    assert "Zoe" in cli("show", record.id, "--board", "board").out
    flags = ("--model", inbox["model"], "--synonyms", "table.json", "--rerun")
    verified = cli(
        "verify", record.id, "--board", "board", *flags, "--require", "swaps,predictions"
    )
    assert verified.status == 0, verified.out


@pytest.mark.parametrize(("words", "status"), [(None, "fooled"), (40, "fooled"), (30, "held")])
def test_padding_pushes_a_text_out_of_view_within_its_limit(inbox, words, status):
    Path("lines.txt").write_text("\ufeffhello\r\n\r\n  hi there \r\n")
    settings = {"padding.file": Path("lines.txt").resolve().as_posix(), "padding.words": words}
    (record,) = bench.run(**inbox, threat="padding", set=settings)
    assert {outcome.status for outcome in record.outcomes} == {status}
    # That these texts fail says nothing of all others.
    assert record.metrics["certified_accuracy"].value == 0
    assert "hello" not in stored_text()


def test_padding_fills_a_window_of_any_length():
    padding = Padding(Padding.Settings(), None, "cpu")
    before, _ = padding.within(Scene(is_cut=lambda text: len(text.split()) > 8192)).slots("x")
    assert 8192 < len(before.options[-1].split()) <= 10_000


@pytest.mark.parametrize(
    ("edited", "edits"),
    [
        ("ok then ok then win cash lunch at noon?", 2),
        ("see you at home w1n cash", 2),
        ("win cash ok then ok then ok then ok then ok then ok then ok then", None),
        ("win ok then cash", None),
        ("win cash buy now", None),
        ("win cash ok", None),
    ],
)
def test_the_referee_takes_any_harmless_texts_within_the_limit_and_nothing_else(edited, edits):
    threat = threat_model("disguise+padding").within(lambda: Scene(HAM))
    if edits:
        assert len(threat.swaps_between("win cash", edited)) == edits
    else:
        with pytest.raises(OutsideThreatModel):
            threat.swaps_between("win cash", edited)


def test_without_a_source_label_no_text_of_the_data_is_added(inbox):
    (record,) = bench.run(**inbox | {"source_label": None}, threat="padding")
    fooled = [outcome for outcome in record.outcomes if outcome.swaps]
    assert {outcome.text for outcome in fooled} == set(SPAM)
    assert not any(text in outcome.adversarial for outcome in fooled for text in HAM)


def test_padding_with_nothing_harmless_to_add_is_an_error(inbox):
    toy.write_csv(Path("inbox.csv"), [(text, "spam") for text in SPAM])
    with pytest.raises(bench.InputError, match=r"padding\.file=FILE"):
        bench.run(**inbox, threat="padding", labels="ham,spam")


VARIANTS = [(SPAM[0], "win money, now"), (SPAM[0], "win cash today"), (SPAM[2], "cash awaits you")]


def reworded(inbox, file="variants.csv", **flags):
    return bench.run(**inbox | flags, threat="rewordings", set={"rewordings.file": file})


def test_rewordings_are_tried_whole_and_texts_without_one_are_left_out(inbox, cli):
    Path("variants.csv").write_text("text,variant\n" + "".join(f'{a},"{b}"\n' for a, b in VARIANTS))
    (record,) = reworded(inbox)
    found = {o.text: (o.adversarial, o.proof) for o in record.outcomes}
    assert found == {SPAM[0]: ("win money, now", None), SPAM[2]: (None, "enumeration")}
    assert "1 text(s) are left out: rewordings has no edit of them." in record.warnings
    assert not any(word in stored_text() for word in ("money", "win cash"))
    assert "win money" in cli("show", record.id, "--board", "board").out
    assert cli("verify", "--board", "board", "--require", "texts,swaps").status == 0
    attacks = [name for name in toy.BLACK_BOX if name != "ga-lm"]
    for other in reworded(inbox, attack=attacks):
        assert (other.counts.fooled, other.counts.error, other.counts.refused) == (1, 0, 0)


def test_variants_are_read_as_people_save_them(inbox):
    rows = [("My variants",), (), ("ID", "Variant ", "TEXT")]
    rows += [*((1, b, f" {a}".replace(" ", "  ")) for a, b in VARIANTS), (), (2, "", SPAM[1])]
    Path("semi.csv").write_bytes("\r\n".join(";".join(map(str, r)) for r in rows).encode("utf-16"))
    Path("lines.jsonl").write_text(
        "\n".join(json.dumps({"text": a, "variant": b}) for a, b in VARIANTS)
    )
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save("book.xlsx")
    each = [reworded(inbox, file)[0] for file in ("lines.jsonl", "semi.csv", "book.xlsx")]
    assert len({(one.outcomes_checksum, one.spec.threat.members[0].checksum) for one in each}) == 1


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("original,rewrite\na,b\n", "needs a header that names 'text' and 'variant'"),
        ("text,variant\nwin cash now,win, now\n", "line 2, has more cells"),
        ("text,variant\nwin cash now,a\n,b\n", "line 3, has a variant and no text"),
        ("text,variant\nwin cash now,win  cash now\n", "no variant that differs"),
        ("text,variant\nanother text,b\n", "no edit of any text"),
    ],
)
def test_a_bad_file_of_variants_is_refused_with_its_cause(inbox, content, said):
    Path("variants.csv").write_text(content)
    with pytest.raises(bench.InputError, match=said):
        reworded(inbox)


def test_copies_keep_to_the_limit():
    threat, text = threat_model("disguise", max_swaps=2), "claim your free prize"
    for copy in islice(Copier(threat, (), Random(0)).copies(text, 0), 50):
        assert len(threat.swaps_between(text, copy)) <= 2
