import pytest

import bench
from bench.contracts.toy import CPU
from bench.reports.groups import chosen_cells
from bench.runner.inputs import Inputs
from bench.runner.plan import Planner, plan
from bench.runner.training import Training
from bench.spec.flags import Flags


def cells(*settings, **flags):
    planned = plan(Flags(dataset="toy-nli", model="bow", set=settings, **flags))
    defenses = [Training(cell).blueprint.defense for (cell,) in planned]
    return [(defense.name, *defense.settings.to_dict().values())[:3] for defense in defenses]


@pytest.mark.slow
def test_values_are_crossed_only_for_the_cells_that_have_the_setting():
    swept = cells("advdat.lambda_rand=0.1,0.4", "advdat.lambda_enc=1,2", defense="orig,advdat")
    assert swept == [("orig",), *(("advdat", r, e) for r in (0.1, 0.4) for e in (1, 2))]


def test_names_joined_by_commas_move_in_step_and_equal_values_count_once():
    swept = cells("advcls.lambda_loss,advcls.lambda_enc=0.1,1,1.0", defense="advcls")
    assert swept == [("advcls", 0.1, 0.1), ("advcls", 1, 1)]


def test_a_sweep_of_an_attack_shares_its_model():
    planned = plan(Flags(attack="pwws,ga", set={"ga.population": [2, 3]}))
    (attacks,) = ([cell.attack for cell in cells] for cells in planned)
    assert [getattr(a.settings, "population", None) for a in attacks] == [None, 2, 3]


def test_a_bad_value_anywhere_in_a_sweep_is_refused_before_any_work():
    with pytest.raises(bench.InputError, match=r"lambda_rand=1\.5 is not allowed"):
        cells("advdat.lambda_rand=0.1,1.5", defense="advdat")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"defense": "all"}, ("mr", "lstm")),
        ({"dataset": "toy-nli", "defense": "advcls"}, ("toy-nli", "bow")),
        ({"defense": "orig,advcls"}, ("snli", "bow")),
        ({"attack": "hypothesis-only", "model": "infersent"}, ("snli", "infersent")),
    ],
)
def test_what_was_left_out_fits_what_was_named(flags, expected):
    drafts = Planner(Flags(**flags), Inputs(CPU)).drafts
    assert {(one.data.name, one.system.source.name) for one, _ in drafts} == {expected}


def test_the_choice_is_made_on_validation_whatever_the_test_says(small):
    records = bench.run(**small | {"set": small["set"] | {"bow.hidden": [3, 4, 5]}})
    for record, validation, test in zip(records, (0.5, 0.7, 0.6), (1, 0, 1), strict=True):
        for name, value in {"validation": validation, "test": test, "clean": test}.items():
            figure = record.metrics["clean_accuracy"].model_copy(update={"value": value})
            record.metrics[f"{name}_accuracy"] = figure
    assert chosen_cells(records) == {records[1].spec.cell_key}
    assert chosen_cells(records[:1]) == set()
    assert bench.leaderboard()["chosen"].sum() == 1
