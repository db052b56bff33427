from pathlib import Path

import pytest

import bench
from bench.core import registry

EXAMPLES = Path(__file__).parents[2] / "examples/bench_extras"
PURIFIER = """
import bench
class Undo(bench.Purifier):
    def purify(self, text, rng):
        return text.replace("bad", "{}")
"""


@pytest.fixture(autouse=True)
def nothing_admitted(monkeypatch):
    monkeypatch.setattr(registry, "_admitted", {})


def test_the_examples_run_from_their_files(small):
    defenses = [f"py:{EXAMPLES}/centred.py:Centred", f"py:{EXAMPLES}/canonical.py:Canonical"]
    small["set"] |= {"centred.weight": 0.2}
    centred, canonical = bench.run(**small, defense=defenses, attack=f"py:{EXAMPLES}/beam.py:Beam")
    assert (centred.defense.name, centred.defense.settings) == ("centred", {"weight": 0.2})
    assert centred.counts.error == canonical.counts.error == 0 < canonical.cost.queries
    assert all(len(file.read_text().splitlines()) < 60 for file in EXAMPLES.glob("*.py"))


@pytest.mark.slow
def test_every_query_passes_a_purifier_and_an_edit_is_not_served_from_the_cache(small, tmp_path):
    flags = small | {"synonyms": {"good": ["bad"]}, "attack": "auto", "defense": "py:p.py:Undo"}
    fooled = []
    for replacement in ("good", "bad"):
        (tmp_path / "p.py").write_text(PURIFIER.format(replacement))
        fooled.append(bench.run(**flags)[0].counts.fooled)
    assert fooled[0] == 0 < fooled[1]


def test_a_record_never_has_its_file_imported(small, tmp_path, monkeypatch):
    (tmp_path / "p.py").write_text(PURIFIER.format("good"))
    (record,) = bench.run(**small, defense="py:p.py:Undo")
    monkeypatch.setattr(registry, "_admitted", {})
    with pytest.raises(bench.InputError, match="Unknown defense 'undo'"):
        bench.load(record.id)


def test_a_broken_plugin_does_not_stop_a_run_of_all(install, cli, small_flags):
    install("broken", "raise ImportError('no')", "[bench.defenses]\nbust = broken:Bust\n")
    result = cli("run", *small_flags, "--defense=all", "--dry-run")
    assert (result.status, "'bust' of broken cannot be imported" in result.err) == (0, True)


def test_a_purifier_that_draws_must_say_so(small, tmp_path):
    source = PURIFIER.replace('text.replace("bad", "{}")', 'text + " good" * rng.integers(9)')
    (tmp_path / "p.py").write_text(source)
    with pytest.raises(bench.BenchError, match="deterministic = False"):
        bench.run(**small, defense="py:p.py:Undo", attack="exact")


FAULTY = {
    "an import": ("attack", "import json\n\n\n\njson.loads('no')"),
    "a model": ("model", "import json\ndef Own(texts):\n    return read()\ndef read():\n    FAIL"),
    "a purifier": ("defense", "import json, bench\nclass Own(bench.Purifier):\n\n"
                   "    def purify(self, text, rng):\n        FAIL"),
    "a search": ("attack", "import json, bench\nclass Own(bench.Search):\n"
                 "    def search(self, *_):\n        yield from ()\n        FAIL"),
    "resources": ("defense", "import json, bench\nclass Own(bench.Purifier):\n    @classmethod\n"
                  "    def resources(cls, settings):\n        FAIL\n    purify = None"),
    "training": ("defense", "import json, bench\nclass Own(bench.Defense):\n\n"
                 "    def losses(self, *_):\n        FAIL"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTY)
def test_an_error_gives_the_user_s_line_and_not_the_library_s(fault, cli, small_flags):
    kind, source = FAULTY[fault]
    Path("mine").mkdir()
    Path("mine/own.py").write_text(source.replace("FAIL", "json.loads('no')"))
    flags = [flag for flag in small_flags if kind != "model" or flag.startswith("--dataset")]
    result = cli("run", *flags, f"--{kind}=py:mine/own.py:Own")
    assert result.status != 0
    assert "JSONDecodeError: Expecting value" in result.err
    assert "(in mine/own.py, line 5)" in result.err
    assert "decoder.py" not in result.err


def test_an_error_in_an_installed_plugin_gives_its_line(install, cli):
    source = "import bench\nclass Rows(bench.Dataset):\n    def load(self):\n        open('gone')\n"
    install("packages", source, "[bench.datasets]\nrows = packages:Rows\n")  # In site-packages.
    result = cli("run", "--dataset=rows", "--model=bow")
    assert (result.status, "packages.py, line 4)" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--model=v1.joblib", "joblib.load('v1.joblib')` in model.py, and give py:model.py:model"),
        ("--model=py:models/v1.pkl", "joblib.load('models/v1.pkl')"),
        ("--model=py:v1.joblib:predict", "joblib.load('v1.joblib')"),
        ("--model=net.onnx", "give py:model.py:model"),
        ("--model=models/M.py:f", "give py:models/M.py:f"),
        ("--defense=mine.py", "give py:mine.py:NAME"),
        ("--model=owner/name", "give hf:OWNER/NAME"),
    ],
)
def test_a_file_in_the_place_of_a_name_gets_its_prefix(flag, advice, cli):
    result = cli("run", flag)
    assert (result.status, advice in result.err) == (2, True)


IMPOSSIBLE = """
import bench
from bench.defenses.ran import RandomSubstitution
from bench.results.statistics import estimate

class Bounded(RandomSubstitution):
    def victim(self):
        victim = super().victim()
        victim.has_bounds = True
        return victim

class Boasting(bench.Probe):
    def measure(self, study):
        return bench.Report(metrics={"certified_accuracy": estimate(1, 1)})
"""


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"defense": "py:p.py:Bounded"}, "randomised and says that it has bounds"),
        ({"attack": "py:p.py:Boasting"}, "certified_accuracy of 100.0, above the clean accuracy"),
    ],
)
def test_a_plugin_that_claims_the_impossible_gives_no_record(small, flags, said):
    Path("p.py").write_text(IMPOSSIBLE)
    small["set"] |= {"train.epochs": 1, "train.learning_rate": 1e-9}
    with pytest.raises(bench.BenchError, match=said) as failed:
        bench.run(**small | flags)
    assert failed.value.records == []
