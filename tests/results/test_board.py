import gzip
import json
from pathlib import Path

import jsonschema
import pytest
from rich.console import Console

from bench import BenchError, InputError
from bench.contracts.toy import attack_texts, flips_when
from bench.reports.results import print_run
from bench.results.board import Board
from bench.results.statistics import estimate
from harness import reissued

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/record.schema.json").read_text())
TEXTS = ["good one", "good two", "good three", "good four"]


def record_breaking(*endings):
    model = flips_when(lambda text: text.startswith("fine") and text.endswith(endings))
    return attack_texts(model, TEXTS, {"good": ["fine"]}, name="mine")[0]


def test_intervals_are_wilson_s():
    # Newcombe (1998), Statistics in Medicine 17, the examples 81/263 and 0/20.
    assert tuple(estimate(81, 263).model_dump().values()) == pytest.approx(
        (0.308, 0.2553, 0.3662), abs=1e-4
    )
    assert (estimate(0, 20).low, estimate(0, 20).high) == pytest.approx((0, 0.1611), abs=1e-4)


def test_the_worst_case_is_taken_example_by_example():
    a, b = record_breaking("one", "two"), record_breaking("two", "three")
    assert a.metrics["robust_accuracy"].value == b.metrics["robust_accuracy"].value == 0.5
    b.attack.name, b.model.loading = "other", a.model.loading  # As if of one run.
    print_run(console := Console(record=True, width=200), [a, reissued(b)])
    assert "seed 0: 25.0 (" in console.export_text()


def test_a_record_fits_the_published_schema_and_reads_back():
    record = record_breaking("one")
    path = Board().save(record)
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
    found = Board().find(record.id[:5])
    assert found.to_dict() == record.to_dict()
    assert [o.stored() for o in found.outcomes] == [o.stored() for o in record.outcomes]


def test_stored_outcomes_hold_swaps_but_no_text():
    path = Board().save(record_breaking("three"))
    stored = gzip.decompress(path.with_suffix(".outcomes.jsonl.gz").read_bytes()).decode()
    assert '"new": "fine"' in stored
    assert "three" not in stored + path.read_text()


def test_a_record_never_overwrites_a_different_one():
    first, second = record_breaking("one"), record_breaking("two")
    assert first.cell == second.cell
    for record in (first, second, first):
        Board().save(record)
    assert sorted(r.id for r in Board().records()) == sorted([first.id, second.id])

    forged = first.model_copy(update={"counts": first.counts.model_copy(update={"claimed": 9})})
    before = Board().save(first)
    assert Board().save(forged) != before
    assert json.loads(before.read_text())["counts"]["claimed"] == 1


def test_a_failed_write_leaves_the_board_as_it_was(monkeypatch, tmp_path):
    record = record_breaking("one")
    Board().save(record)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(BenchError, match="No space left"):
        Board().save(record)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"value":0.75', '"value":0.9'), "does not follow"),
        (lambda text: text.replace('"value":1.0', '"value":0.9'), "does not match its id"),
        (lambda text: text.replace('"high":1.0', '"high":0.6'), "outside its interval"),
        (lambda text: text.replace('"held":3', '"held":4'), "do not add up"),
        (lambda text: text.replace('"schema": 2', '"schema": 99'), "newer bench"),
        (lambda text: text.replace('"max_swaps":null', '"max_swaps":1', 1), "does not match its"),
        (lambda text: text.replace('"per_example": "e', '"per_example": "f'), "does not match its"),
        (
            lambda text: text.replace('"kind":"external"', '"kind":"external","place":"x"'),
            "machine",
        ),
    ],
)
def test_a_damaged_record_is_named_and_passed_over(spoil, said, capsys):
    whole, damaged = record_breaking("two"), Board().save(record_breaking("one"))
    Board().save(whole)
    damaged.write_text(spoil(damaged.read_text()))
    assert [record.id for record in Board().records()] == [whole.id]
    notices = capsys.readouterr().err
    assert damaged.name in notices
    assert said in notices


def test_outcomes_of_another_record_are_noticed():
    record = record_breaking("one")
    mine, other = (
        Board().save(r).with_suffix(".outcomes.jsonl.gz") for r in (record, record_breaking("two"))
    )
    mine.write_bytes(other.read_bytes())
    with pytest.raises(InputError, match="missing or damaged"):
        Board().find(record.id)
