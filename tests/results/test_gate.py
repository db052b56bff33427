import json
from xml.etree import ElementTree

import pytest
from bench.defenses.ibp import Ibp
from bench.defenses.orig import Undefended

import bench
from bench.contracts.toy import flips_when
from bench.core.storage import cache
from bench.results.board import Board

TEXTS = [f"good {row}" for row in range(100)]


def save(folder, weak, **flags):
    model = flips_when(lambda text: text.startswith("fine") and int(text.split()[1]) in weak)
    flags = {"attack": "random", "synonyms": {"good": ["fine"]}, "name": "<m>\x1b"} | flags
    return Board(folder).save(bench.evaluate(model, TEXTS, [1] * 100, **flags))


@pytest.mark.parametrize(
    ("weak", "flags", "status", "said"),
    [
        (range(11), [], 0, "from 90.0 to 89.0"),
        (range(12), [], 1, "within chance (p = 0.5). 2 example(s) newly fail"),
        (range(12), ["--tolerance=2"], 0, "passed"),
        (range(2, 22), [], 1, "beyond chance"),
        (range(10), ["--min-robust=90%", "--min-clean=100"], 0, "passed"),
        (range(10), ["--min-robust=0.91"], 1, "is 90.0, below 91"),
    ],
)
@pytest.mark.slow
def test_a_fall_beyond_the_tolerance_or_below_a_floor_fails(cli, weak, flags, status, said):
    save("base", range(10))
    save(None, range(50))  # An older version, which no longer counts.
    save(None, weak)
    result = cli("check", "--baseline=base", *flags)
    assert (result.status, said in result.out) == (status, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"name": "other"}, "no record of this cell"),
        ({"max_swaps": 1}, "--max-swaps is 1, not unset"),
        ({"seed": 1}, "--seed is 1, not 0"),
        ({"protect": ["good"]}, "--protect"),
        ({"examples": 50}, "50 examples, and the baseline 100"),
    ],
)
def test_a_cell_that_is_missing_or_measured_otherwise_never_passes(cli, flags, said):
    save("leaderboards/base", ())  # Inside the board, where it must not count as a new result.
    save(None, (), **flags)
    result = cli("check", "--baseline=leaderboards/base")
    assert (result.status, said in result.out) == (1, True)


def test_it_cannot_pass_for_want_of_evidence(cli, tmp_path):
    save("base", ()), save("now", ()), (tmp_path / "empty").mkdir()
    for board, baseline in (("base", "base"), ("base", "."), ("now", "empty"), ("now", "none")):
        assert cli("check", f"--board={board}", f"--baseline={baseline}").status == 2
    assert cli("check", "--board=empty", "--min-robust=1%").status == 1
    assert cli("check", "--board=now", "--baseline=base").status == 0
    save("base", (), seed=1).write_text("{")
    assert cli("check", "--board=now", "--baseline=base").status == 1


def test_it_writes_junit_and_markdown(cli, tmp_path):
    save("base", ()), save(None, (3, 7))
    result = cli("check", "--baseline=base", "--junit=j.xml", "--markdown=s.md", "--json")
    assert json.loads(result.out)[0]["rows"] == [3, 7]
    suite = ElementTree.parse(tmp_path / "j.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "They fail at index 3, index 7." in suite.find("testcase/failure").text
    assert r"| FAILED | \<m\>" in (tmp_path / "s.md").read_text()


def test_a_sabotaged_defense_fails_the_gate(small, cli, monkeypatch):
    small["set"] |= {"train.epochs": 8}
    bench.run(**small, defense="ibp", attack="auto", board="base")
    bench.run(**small, defense="ibp", attack="auto")
    assert cli("check", "--baseline=base").status == 0

    def careless(self, batch, progress, rng):
        """Trains on the clean text alone."""
        self.clean_logits = lambda batch: self._clean_and_worst(batch, size=0)[0]
        return Undefended.losses(self, batch, progress, rng)

    cache.prune(0, cache.KINDS)
    monkeypatch.setattr(Ibp, "losses", careless)
    bench.run(**small, defense="ibp", attack="auto")
    result = cli("check", "--baseline=base")
    assert (result.status, "Robust accuracy fell" in result.out) == (1, True)


def test_an_old_record_does_not_answer_for_a_model_that_was_replaced(cli):
    save("base", ()), save(None, ())
    save(None, range(100), max_swaps=1)
    result = cli("check", "--baseline=base")
    assert (result.status, "--max-swaps is 1, not unset" in result.out) == (1, True)


def test_a_floor_is_not_met_by_skipping_the_attack(cli):
    save(None, ()), save(None, range(100), attack=None)
    assert "was not attacked" in cli("check", "--min-robust=60").out


def test_a_record_cannot_claim_another_cell(cli):
    cell = json.loads(save("base", ()).read_text())["cell"]
    path = save(None, (), attack="pwws")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"cell": cell}))
    assert cli("check", "--baseline=base").status == 1
