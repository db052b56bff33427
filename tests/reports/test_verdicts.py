"""No rank, verdict or table flatters a model. Outcomes are set by hand, so the truth is known."""

import csv
import html
import io
import re
from functools import cache
from pathlib import Path

import pytest
from rich.console import Console

import bench
from bench.contracts.toy import flips_when
from bench.reports import rows
from bench.reports.formats import adversarial_examples, as_csv, as_latex, as_markdown
from bench.reports.leaderboard import leaderboard_tables, overview_tables
from bench.reports.plots.gallery import pictures
from bench.reports.results import print_record, print_run
from bench.reports.site.findings import subjects_of
from bench.reports.site.pages import write_site
from bench.reports.site.report import write_report
from bench.reports.site.verdicts import opening_of
from bench.reports.summary import print_summary
from bench.reports.swaps import weak_words
from bench.results import metrics
from bench.results.board import Board
from bench.results.outcome import Outcome
from bench.results.record import Others, outcomes_digest
from bench.results.statistics import estimate
from bench.results.texts import Texts
from bench.spec.parts import GoalSpec
from bench.threats.text.tokens import Swap
from browser import WIDTHS, opened
from harness import OUR_BOARD, RETIRED, reissued

#: A letter for each example. A digit is one that so many swaps fool.
STATUSES = {"h": "held", "o": "open", "w": "wrong", "e": "error", "n": "no-label"}


@cache
def template():
    model = flips_when(lambda text: False)
    return bench.evaluate(model, ["good"], [1], attack="auto", synonyms={"good": ["fine"]})


def outcome(row, letter, label):
    other = {"0": "1", "1": "0"}[label]
    swaps = int(letter) if letter.isdigit() else int(letter == "n")
    return Outcome(
        row=row,
        label=label,
        text_hash=f"{row:016x}",
        status=STATUSES.get(letter, "fooled"),
        prediction={"w": other, "e": None}.get(letter, label),
        adversarial_prediction=other if letter.isdigit() else None,
        swaps=[Swap(n, n + 1, f"w{n}", f"new{row}") for n in range(swaps)],
        stopped="max-queries" if letter == "o" else None,
        error="RuntimeError" if letter == "e" else None,
    )


def made(name, letters, threat="synonyms", attack="auto", limit=None, source=False, flagged=None):
    """Labels take turns, unless there is a source label. `flagged` is of 40 other examples."""
    each = enumerate(letters)
    outcomes = [outcome(row, letter, "1" if source else str(row % 2)) for row, letter in each]
    record = template().model_copy(deep=True).with_outcomes(outcomes)
    record.model.name, record.model.weights = name, name.encode().hex()
    record.attack.name, record.attack.standard = attack, attack == "auto"
    record.threat.name, record.threat.edits_first = threat, threat != "synonyms"
    record.threat.synonyms_checksum, record.threat.max_queries = threat.encode().hex(), limit
    record.examples, record.dataset.rows, record.warnings = len(letters), 500, []
    record.metrics, record.counts = (
        metrics.of_sample(outcomes, True, False),
        metrics.count(outcomes),
    )
    record.breakdown = metrics.breakdown(outcomes)
    record.goal = GoalSpec(source_label="1") if source else None
    if flagged is not None:
        hashes = [f"{row:08x}" for row in range(40)]
        sides = {"flagged": " ".join(hashes[:flagged]), "passed": " ".join(hashes[flagged:])}
        record.others = Others(**sides, unanswered="", errors=0)
        record.metrics["false_alarms"] = metrics.false_alarms(record.others)
    record.outcomes_checksum = outcomes_digest(outcomes)
    return reissued(record)


def words(page):
    bare = re.sub(
        r"<[^>]*>", " ", re.sub(r"<small>[\d.-]*</small>", "", page[page.index("<main") :])
    )
    return " ".join(html.unescape(bare).split())


def report(*records):
    class NoBoard:
        own = published = ()

    path = write_report(subjects_of(records, NoBoard), Texts(), Path("report.html"))
    return words(path.read_text("utf-8"))


def opening(*records):
    headline, figures, _ = opening_of(subjects_of(records))
    return " ".join([headline, *figures])


def ranked(*records):
    """The rows in order, with `?` before one that means nothing. Both kinds of table must agree."""
    first, second = (
        [row["Model"] for row in build(records)[0].by_header()]
        for build in (leaderboard_tables, overview_tables)
    )
    assert first == second
    return " ".join(re.sub(r"(.*) \(\?\)", r"?\1", name) for name in first)


def printed(show, *given):
    show(console := Console(file=io.StringIO(), width=200), *given)
    return " ".join(console.file.getvalue().split())


def test_a_verdict_and_a_rank_follow_the_mean_and_not_the_count_of_wins():
    # A wins 60 examples by a third, and loses 27 whole.
    a = made("A", "h" * 60 + "1" * 27 + "h" * 213, "typos")
    b = made("B", "3" * 60 + "h" * 27 + "h" * 213, "typos")
    assert "The mean over limits of 1, 2 and 3 edits." in report(a, b)
    assert "A 91.0 B 93.3 B leads A by 2.3 points, which could be chance." in report(a, b)
    assert opening(a, b).startswith("Neither model is clearly safer: the lead depends on")
    assert ranked(a, b) == "B A"
    assert [row["Few edits"] for row in overview_tables([a, b])[0].by_header()] == ["93.3", "91.0"]


def test_measures_that_disagree_name_no_better_model_and_stand_in_a_table():
    said = report(made("A", "5" * 40, "typos"), made("B", "h" * 10 + "1" * 30, "typos"))
    assert "Neither model is clearly safer: the lead depends on how many edits are made." in said
    assert (
        "A stays right on 100.0% of 40 texts under typos with 1 to 3 edits a text, against 25"
        in said
    )
    assert "B stays right on 25.0% of 40 texts under typos, against 0.0% for A" in said
    assert "3 edits a text A 100.0 B 25.0" in said and "Right under typos A 0.0 B 25.0" in said


def test_a_model_that_is_ahead_on_both_measures_is_better():
    a, b = made("A", "h" * 30 + "1" * 10, "typos"), made("B", "h" * 10 + "1" * 30, "typos")
    assert opening(a, b) == (
        "A is safer than B under typos. It stays right on 75.0% of 40 texts under attack, against "
        "25.0%: 50.0 points more, which is beyond chance. It is right on 100.0% of 40 ordinary "
        "texts, the same as B."
    )
    assert ranked(a, b) == "A B"


def test_an_attack_that_only_the_leader_has_met_can_undo_its_lead():
    a, b = made("A", "h" * 40, attack="pwws"), made("B", "h" * 20 + "1" * 20, attack="pwws")
    assert "A is safer" in opening(a, b) and "not every text met the strongest" in opening(a, b)
    said = opening(a, made("A", "1" * 40), b)
    assert "another does more harm to A" in said and "A is safer" not in said


def test_the_cost_on_ordinary_text_is_the_safer_model_s():
    said = opening(made("A", "1" * 40), made("B", "h" * 32 + "w" * 8))
    assert said.startswith("B is safer than A")
    assert "80.0% of 40 ordinary texts, against 100.0%: 20.0 points less, which is beyond" in said


def test_several_threats_take_one_sentence_for_each_way_that_they_came_out():
    def model(name, *held):
        threats = zip(("typos", "lookalikes", "disguise"), held, strict=True)
        return [made(name, "h" * n + "1" * (40 - n), threat) for threat, n in threats]

    assert opening(*model("A", 30, 20, 11), *model("B", 10, 10, 10)).startswith(
        "A is safer than B under 2 of the 3 threats compared. It leads by 50.0 points under "
        "typos and 25.0 points under look-alike letters, beyond chance. Under disguised spellings, "
        "any gap could be chance. It does worst under disguised spellings, where it stays right on "
        "27.5% of the texts. It is right on"
    )
    said = opening(*model("A", 30, 0, 10), *model("B", 10, 10, 10))
    assert said.startswith("Neither model is safer under every threat. A leads by 50.0 points")
    assert opening(*model("A", 30, 10, 11)) == (
        "A is easy to fool: look-alike letters changed 30 of its 40 right answers. It is right on "
        "100.0% of 40 ordinary texts, and on 25.0% under the worst of the 3 threats tested. It "
        "does about as badly under disguised spellings."
    )


def test_of_many_models_the_safest_must_beat_each_of_the_others():
    a, b, c, d = (
        made(m, "h" * n + "1" * (40 - n)) for m, n in zip("ABCD", (5, 35, 20, 34), strict=True)
    )
    said = opening(a, b, c, made("E", "hw" * 20))
    assert said.startswith("B is safer than the other 2 models under synonym swaps.")
    assert "against 50.0% for C: 37.5 points more, which is beyond chance" in said
    assert "E is left out, because it gives every example the same label." in said
    said = opening(a, b, c, d)
    assert said.startswith("None of the 4 models is clearly the safest.")
    assert "for D: 2.5 points more, which could be chance. It is clearly ahead of C and A." in said
    assert "A 12.5 B 87.5 C 50.0 D 85.0" in report(a, b, c, d)


def test_a_search_that_was_cut_off_never_reads_as_safe():
    assert opening(made("A", "h" * 40)).startswith("A withstood the attacks")
    said = opening(made("A", "h" * 10 + "o" * 30, limit=9))
    assert said.startswith("The test of A is unfinished") and "at most 100.0%" in said
    said = opening(made("A", "h" * 30 + "1" * 10), made("A", "o" * 40, "typos", limit=9))
    assert "cut off on 40 texts under typos, so it may do worse there" in said


def test_under_arbitrary_edits_only_proofs_make_a_model_safer():
    a, b = (made(m, "h" * n + "1" * (40 - n), "any") for m, n in (("A", 40), ("B", 10)))
    for record in (a, b):
        record.threat.max_swaps = 3
    a.metrics["vote_certified"] = a.metrics["vote_certified_within_1"] = estimate(30, 40)
    said = opening(a, b)
    assert said.startswith("Neither model is clearly safer") and "little is proven of A" in said
    assert "proven: nothing for A (a vote certifies 75.0%, " in said and "nothing for B" in said
    said = report(a)
    assert "certifies 75.0%. That holds with high confidence, and is no proof" in said
    assert "(no proof) Up to 1 100.0 75.0 Up to 2 100.0 - Up to 3 100.0 - Up to 5 - -" in said
    proven = a.with_outcomes([one.model_copy(update={"proof": "bounds"}) for one in a.outcomes])
    proven.metrics["certified_accuracy"] = estimate(40, 40)
    assert opening(proven, b).startswith("A is safer than B under arbitrary edits (at most 3 edits")


@pytest.mark.parametrize(
    ("letters", "why"),
    [
        ("hw" * 20, "gives every example the same label"),
        ("hw" * 19 + "hh", "gives nearly every example the same label"),
        ("e" * 40, "ended in an error on 40 of 40 examples"),
        ("e" * 30 + "h" * 10, "ended in an error on 30 of 40 examples"),
        ("hh", "was tested on only 2 example(s), which is too few to conclude"),
        ("h" * 9, "was tested on only 9 example(s), which is too few to conclude"),
    ],
)
def test_a_result_that_means_nothing_has_no_rank_and_no_verdict(letters, why):
    unfit, sound = made("A", letters), made("B", "h" * 4 + "1" * 36)
    said = report(unfit, sound)
    assert f"A is left out, because it {why}" in said and "safer" not in said
    assert opening(unfit) == f"There is no verdict, because A {why}."
    assert ranked(unfit, sound) == "B ?A"
    assert why in printed(print_run, [unfit])
    assert re.search(r"synonyms B .* synonyms \?A ", printed(print_summary, [unfit, sound], None))


def test_errors_of_one_model_do_not_make_the_other_better():
    said = report(made("A", "h" * 40), made("B", "e" * 12 + "h" * 28))
    assert said.count("may be due to errors of B") == 4 and "A is safer" not in said


def test_headlines_are_on_the_threats_that_both_have_met():
    more = [made("A", "1" * 40, threat) for threat in ("typos", "lookalikes")]
    said = opening(made("A", "h" * 36 + "1" * 4), *more, made("B", "h" * 10 + "1" * 30))
    assert said.startswith("A is safer than B under synonym swaps. It stays right on 90.0%")
    assert said.endswith("Only A met look-alike letters and typos, so that is not compared.")
    said = opening(*more, made("B", "h" * 30 + "1" * 10))
    assert "cannot be compared" in said and "B can be fooled: synonym swaps changed 10" in said


def test_open_examples_earn_no_rank_and_no_verdict():
    cut, sure = made("A", "o" * 36 + "h" * 4, limit=9), made("B", "h" * 20 + "1" * 20, limit=9)
    assert ranked(cut, sure) == "B A"
    assert [row["Model"] for row in rows.tables([cut, sure])[0].by_header()] == ["B", "A"]
    said = report(cut, sure)
    assert "may be due to searches on A that were cut off" in said and "A is safer" not in said
    assert "A 90.0 points of that are searches that were cut off 100.0 B 50.0" in said
    said = opening(made("A", "o" * 4 + "h" * 36, limit=9), sure)
    assert said.startswith("A is safer") and "but the lead holds without them" in said
    ours = [made("A", "o" * 4 + "h" * 36, threat, limit=9) for threat in ("typos", "disguise")]
    theirs = [made("B", "h" * 20 + "1" * 20, threat, limit=9) for threat in ("typos", "disguise")]
    said = opening(*ours, *theirs)
    assert "50.0 points under typos (10.0 points rest on searches that were cut off)" in said


def test_a_long_success_leaves_it_open_whether_a_short_one_exists():
    said = report(made("A", "o" * 20, limit=9), made("A", "4" * 20, attack="pwws", limit=9))
    assert "Up to 3 ? ? Up to 5 0.0 0.0" in said


def test_an_example_is_open_until_the_standard_attack_has_ended_on_it():
    for auto, pwws, share in (("o", "h", "100.0"), ("h", "o", "0.0"), ("o", "1", "0.0")):
        records = [made("A", auto * 20, limit=9), made("A", pwws * 20, attack="pwws", limit=9)]
        (row,) = leaderboard_tables(records)[0].by_header()
        assert (row["Open"], "open" in row["pwws"]) == (share, pwws == "o")


@pytest.mark.parametrize("flagged", [40, 39, 21])
def test_a_filter_that_flags_most_texts_is_never_better(flagged):
    blunt = made("A", "h" * 40, source=True, flagged=flagged)
    sound = made("B", "h" * 4 + "1" * 36, source=True, flagged=1)
    assert ranked(blunt, sound) == "B ?A"
    assert [row["Model"] for row in rows.tables([blunt, sound])[0].by_header()] == ["B", "A"]
    assert f"A is left out, because it flags {flagged * 2.5}% of" in report(blunt, sound)


def test_a_filter_is_better_only_if_it_is_not_behind_on_false_alarms():
    eager, strong, weak, mute = (
        made(name, letters, source=True, flagged=flagged)
        for name, letters, flagged in (
            ("A", "h" * 40, 16),
            ("B", "h" * 30 + "1" * 10, 1),
            ("C", "h" * 5 + "1" * 35, 0),
            ("D", "w" * 40, 0),
        )
    )
    assert ranked(eager, strong, weak, mute) == "B A C ?D"
    said = report(eager, strong)
    assert "A is harder to fool than B under synonym swaps, but raises more false alarms." in said
    assert "false alarms on 40.0% of 40 other texts, against 2.5%: 37.5 points more" in said
    assert "safer" not in said and "B is safer" in report(strong, weak)


def test_a_filter_whose_false_alarms_are_unknown_is_not_called_better():
    old, older = (made(n, "h" * k + "1" * (40 - k), source=True) for n, k in (("A", 39), ("B", 9)))
    assert ranked(old, older, made("C", "h" * 40, source=True)) == "A B ?C"
    assert ranked(old, made("B", "h" * 9 + "1" * 31, source=True, flagged=2)) == "B ?A"
    said = report(old, older)
    assert "A is harder to fool" in said and "safer" not in said and "were not measured" in said


@pytest.mark.parametrize(("flagged", "alarms"), [(7, "17.5"), (None, "not measured")])
def test_false_alarms_and_the_open_share_stand_beside_every_figure(flagged, alarms):
    record = made("A", "o" * 9 + "h" * 11 + "1" * 20, limit=9, source=True, flagged=flagged)
    shown = [printed(print_run, [record]), printed(print_record, record, 0), report(record)]
    shown.append(printed(print_summary, [record], None))
    for tables in (build([record]) for build in (rows.tables, leaderboard_tables, overview_tables)):
        (row,) = tables[0].by_header()
        assert (row["Open"], row["False alarms"].partition(" (")[0]) == ("22.5", alarms)
        shown += [as_markdown(tables), as_latex(tables)]
    assert [text for text in shown if "22.5" not in text or alarms not in text] == []
    (flat,) = csv.DictReader(io.StringIO(as_csv([record])))
    assert (flat["open_share"], flat["false_alarms"]) == ("0.225", "0.175" if flagged else "")
    legends = [
        picture.figure.axes[0].get_legend_handles_labels()[1] for picture in pictures([record])
    ]
    assert legends == [[f" A orig, open 22.5, false alarms {alarms}"]] * 2


@pytest.mark.slow
def test_the_site_has_them_on_every_page_with_a_figure():
    record = made("A", "o" * 9 + "h" * 11 + "1" * 20, limit=9, source=True, flagged=7)
    Board().save(record)
    write_site(Board().readable(), Path("site"), papers=False)
    for name in ("index", "experiments", "records", f"records/{record.id}"):
        page = words(Path(f"site/{name}.html").read_text("utf-8"))
        assert "22.5" in page and "17.5" in page, name
    report(record, made("B", "h" * 39 + "1", limit=9, source=True))
    with opened(Path.cwd(), min(WIDTHS)) as (_, visit):
        for name in ("report.html", "site/index.html"):
            visit(Path(name).resolve())


def test_an_edit_that_draws_no_label_is_a_success_and_no_error():
    record = made("A", "n" * 10 + "o" * 10 + "h" * 20, limit=9)
    said = report(record)
    assert "changed 10 of its 40" in said and "now no label" in said and "error" not in said
    assert "Fooled: 1 of 10" in printed(print_record, record, 1)
    assert len(adversarial_examples(record, "jsonl").splitlines()) == 10
    (picture,) = pictures([record], "swaps")
    assert list(picture.figure.axes[0].lines[0].get_ydata()) == [100, 75]


def test_an_example_is_named_by_its_place_in_the_user_s_file():
    record = made("A", "h" * 19 + "1")
    record.dataset.places = {19: "line 968 of Test.csv"}
    shown = [report(record), printed(print_run, [record]), printed(print_record, record, 1)]
    for text in (*shown, adversarial_examples(record, "csv")):
        assert "line 968 of Test.csv" in text and "row 19" not in text.lower()


def test_insertions_deletions_and_joins_are_marked_readably():
    record = made("A", "h" * 19 + "1")
    swaps = [Swap(0, 2, "a ", ""), Swap(6, 7, " ", ""), Swap(11, 11, "", " Thanks.")]
    fooled = record.outcomes[-1].model_copy(update={"text": "a good film", "swaps": swaps})
    record = record.with_outcomes([*record.outcomes[:-1], fooled])
    marked = '["a " -> (nothing)]good[" " -> (nothing)]film[(nothing) -> " Thanks."]'
    assert marked in printed(print_record, record, 1)
    assert '(nothing) -> " thanks." 0 1' in report(record)
    page = html.unescape(Path("report.html").read_text("utf-8"))
    assert "<del>a </del>good<del> </del>film" in page and "goodfilm<ins> Thanks.</ins>" in page
    assert "<ins></ins>" not in page and "<del></del>" not in page


def test_a_table_needs_no_outcomes_and_shows_any_name():
    records = [made("A", "hw" * 20), made("B", "h" * 30 + "o" * 4 + "2" * 6, limit=9)]
    for record in records:
        Board().save(record)
    for path in Board().files("*.gz"):
        path.unlink()
    for build in (leaderboard_tables, overview_tables, rows.tables):
        assert as_markdown(build(Board().records())) == as_markdown(build(records))
    records[0].model.name = "\udcff\0"
    assert r"\udcff\x00" in as_csv(records) and "udcff" in printed(print_summary, records, None)


def test_a_word_has_one_row_whatever_it_was_swapped_for():
    record = made("A", "1" * 12 + "2" * 3 + "h" * 5)
    assert weak_words(record.outcomes) == [
        ("w0 -> new0, new1, new2 and 12 more", 15, 12),
        ("w1 -> new12, new13, new14", 3, 0),
    ]
    assert "w0 -> new0, new1, new2 and 12 more 12 15" in report(record)


@pytest.mark.slow
def test_the_published_pairs_that_once_misled():
    said = report(*map(Board([OUR_BOARD, RETIRED]).find, ("d750d53d7e89", "e4f84e836cde")))
    assert all(f"{figure}%" in said for figure in (44.4, 40.3, 12.6, 18.4))
    assert "Neither model is clearly safer: the lead depends on" in said
    said = report(*map(Board([OUR_BOARD, RETIRED]).find, ("a8c302d7e936", "03ca54c8a755")))
    assert "is left out" in said and "safer" not in said


def test_a_harmless_text_that_gets_no_label_is_a_false_alarm():
    silent = made("silent", "h" * 40, source=True, flagged=16)
    silent.others = Others(
        flagged="", passed=silent.others.passed, unanswered=silent.others.flagged, errors=0
    )
    assert metrics.false_alarms(silent.others).value == 16 / 40
    assert ranked(silent, made("honest", "h" * 40, source=True, flagged=2)) == "honest silent"


def test_a_model_at_chance_has_no_rank_and_a_sound_one_on_few_examples_has():
    assert ranked(made("coin", "hhww" * 9 + "hhhw"), made("weak", "1" * 40)) == "weak ?coin"
    assert ranked(made("small", "h" * 8 + "ww")) == "small"
    assert ranked(made("coin", "hhwww" * 8, source=True, flagged=14)) == "?coin"


def test_the_mean_within_few_edits_is_that_of_its_columns_and_shows_its_open_part():
    record = made("A", "o" * 20 + "h" * 10 + "1" * 10, "typos", limit=3)
    for build in (leaderboard_tables, overview_tables):
        (row,) = build([record])[0].by_header()
        assert (row["1 edit"], row["Few edits"]) == ("75.0", "75.0 (50.0 open)")


def test_a_row_of_an_earlier_version_says_so():
    old, new = made("old", "h" * 40), made("new", "h" * 40)
    old.defense.name = new.defense.name = "freelb"
    new.model.versions = {"freelb": 2}
    old, new = reissued(old), reissued(new)
    note = "Made with version 1 of freelb (now 2)"
    for build in (leaderboard_tables, overview_tables):
        assert [note in " ".join(build([one])[0].notes) for one in (old, new)] == [True, False]
    assert note in report(old)
    new.model.randomised = True
    assert "version 1 of the check draws stage (now 2)" in report(new)
