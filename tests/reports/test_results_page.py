from datetime import timedelta

import pytest

import bench
from bench.contracts.toy import flips_when
from bench.reports.published import published_figures
from bench.results.statistics import estimate
from bench.search.caveats import ONE_LABEL
from harness import OUR_BOARD, everything, reissued
from results import claims, papers, tables
from results.claims import Finding, Says
from results.entries import Entry, read_entries

TEXTS = [f"good film {row}" for row in range(40)]


def entry(defense, fooled={}, **whole):  # noqa: B006
    """`fooled` has how many of 40 examples each attack breaks; `whole` are right of 10,000."""
    records = []
    for attack, count in (fooled or {"pwws": 0}).items():
        model = flips_when(lambda t, n=count: t not in TEXTS and int(t.split()[-1]) < n)
        record = bench.evaluate(model, TEXTS, [1] * 40, attack="pwws", synonyms={"good": ["fine"]})
        record.attack.name, record.model.loading = attack, "one model"
        record.metrics |= {f"{name}_accuracy": estimate(n, 10_000) for name, n in whole.items()}
        records.append(reissued(record))
    return Entry("imdb", "imdb", "bow", defense, list(fooled), {}, {}, records)


def says(findings):
    return [finding.says for finding in findings]


@pytest.mark.parametrize(
    ("ibp", "expected"), [(16, "for"), (15, "open"), (5, "open"), (4, "against")]
)
@pytest.mark.slow
def test_dne_must_beat_every_rival_beyond_chance(ibp, expected):
    # Five differences give p = 0.06, and six 0.03.
    fooled = {"orig": 40, "adv": 30, "ran": 30, "ibp": ibp, "dne": 10}
    row = [entry(defense, {"ga": count}) for defense, count in fooled.items()]
    assert says(claims.dne_is_best(row)) == [expected]
    assert says(claims.dne_is_best([entry("orig"), *row[1:]])) == []
    assert says(claims.dne_is_best(row[1:])) == []


@pytest.mark.parametrize(
    ("pwws", "dne", "expected"), [(10, 10, "for"), (18, 10, "open"), (10, 30, "against")]
)
def test_ran_must_fall_below_its_own_pwws_and_below_dne(pwws, dne, expected):
    row = [entry("ran", {"pwws": pwws, "ga": 20}), entry("dne", {"ga": dne})]
    assert says(claims.ran_falls_to_ga(row)) == [expected]


@pytest.mark.parametrize(("ibp", "expected"), [(7800, "for"), (7900, "open"), (8200, "against")])
def test_ibp_pays_only_if_the_intervals_are_apart(ibp, expected):
    assert says(claims.ibp_pays([entry("orig", test=8000), entry("ibp", test=ibp)])) == [expected]


def test_ablations_are_compared_with_their_neighbours():
    rows = zip(papers.ABLATIONS, (0, 10, 12, 4, 30), strict=True)
    entries = {name: entry("dne", {"ga": count}) for name, count in rows}
    assert says(claims.ablations_rank(entries)) == ["for", "open", "against", "for"]
    entries["no coordinated update"].records[0].warnings.append(ONE_LABEL)
    assert says(claims.ablations_rank(entries)) == ["for", "open", "open", "for"]


def test_a_bias_is_hidden_only_from_a_beaten_adversary_and_removed_only_from_a_working_model():
    hidden = [(3500, 6400), (6400, 6400), (3500, 5000)]
    rows = [entry("advcls", adversary=a, probe=p, random_encoder=6000) for a, p in hidden]
    assert says(claims.advcls_hides(rows)) == ["for", "against"]
    removed = [(7000, 6000), (7000, 6450), (3700, 4000)]
    rows = [entry("advdat", test=t, probe=p, hypothesis_only=6500) for t, p in removed]
    assert says(claims.advdat_removes([entry("orig", probe=6500), *rows])) == [
        "for",
        "open",
        "open",
    ]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ("", "Not run"),
        ("open", "Undecided: 0 for, 1 open, 0 against"),
        ("for for", "Holds: 2 for, 0 open, 0 against"),
        ("for open", "Not contradicted: 1 for, 1 open, 0 against"),
        ("for for open", "Mostly holds: 2 for, 1 open, 0 against"),
        ("for against", "Holds in part: 1 for, 0 open, 1 against"),
        ("for against against", "Mostly fails: 1 for, 0 open, 2 against"),
        ("open against", "Does not hold: 0 for, 1 open, 1 against"),
    ],
)
def test_a_verdict_sums_up_its_comparisons(found, expected):
    assert claims.verdict([Finding("", "", Says(word)) for word in found.split()]) == expected


def test_a_cell_has_ours_beside_the_paper_s_and_marks_a_far_one():
    one = entry("dne", {"pwws": 10, "ga": 20}, test=8500)
    (row,) = tables.substitutions([one])
    assert (row["Clean"], row["pwws"], row["ga"]) == ("85.0 / 86.6", "75.0 / 82.0", "50.0 / 77.2 †")
    assert (row["ga-lm"], row["auto"]) == ("not run / 80.5", "not run")
    unexplained = tables.gaps([one], {"imdb, bow, dne, pwws": "known"})
    assert unexplained == {"Not investigated: imdb, bow, dne, ga": 1}
    causes = {"*, ga-lm": "other", "imdb, *, dne, ga": "first", "*": "later"}
    assert tables.gaps([one], causes) == {"first": 1}


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ("", True),
        ("seed = 1", False),
        ("max_swaps = 1", False),
        ("split = 'validation'", False),
        ("vectors = 'glove'", False),
        ("set = { train.epochs = 7 }", False),
        ("set = { train.rows = 99 }", False),
        ("set = { dne.draws = 1 }", False),
        ("set = { ga.population = 9 }", False),
        ("set = { protocol.randomised = 'published' }", False),
    ],
)
@pytest.mark.slow
def test_a_record_counts_only_for_the_very_cell_that_a_grid_names(change, counts, tmp_path):
    grid = tmp_path / "demo.toml"
    grid.write_text(
        "dataset = 'agnews'\nmodel = 'lstm'\ndefense = 'dne'\nattack = 'ga'\n"
        f"examples = 200\nset = {{ train.epochs = 4 }}\n[[run]]\n{change}"
    )
    (found,) = read_entries([grid], [filed.record for filed in everything()])
    assert bool(found.records) == counts


def test_a_row_is_the_newest_model_even_if_an_older_record_lacks_a_setting():
    old, new = (entry("dne", {"ga": count}).records[0] for count in (10, 20))
    new.created = old.created + timedelta(days=1)
    new.defense.settings = {"added_later": 1}
    both = Entry("imdb", "imdb", "bow", "dne", ["ga"], {}, {}, [old, reissued(new)])
    assert both.under("ga").estimate.value == 0.5


@pytest.mark.slow
def test_the_full_grids_have_a_cell_for_every_figure_of_the_papers():
    entries = read_entries(OUR_BOARD.glob("full/*.toml"), [])
    cells = {(e.dataset, e.model, e.defense, attack) for e in entries for attack in e.attacks}
    for line in published_figures().to_dict("records"):
        if not line["variant"]:
            attack = line["measure"] if line["paper"] == "zhou2020" else "hypothesis-only"
            assert (
                line["dataset"],
                line["model"],
                line["defense"],
                attack.replace("clean", "ga"),
            ) in cells
    dne = {
        tuple(
            e.settings[f"dne.{name}"]
            for name in ("alpha", "lambda", "hops", "steps", "coordinated", "draws")
        )
        for e in entries
        if (e.dataset, e.defense) == ("imdb", "dne")
    }
    assert len(dne) == 6 + 4
