import json
import os
import signal
import subprocess
import sys
import time

import pytest

import bench
from bench.contracts.toy import TABLE, reviews, write_csv
from bench.core.storage import cache
from bench.core.versions import code_key
from bench.search.referee import Referee


@pytest.fixture
def judged(monkeypatch):
    rows, clean_outcomes = [], Referee.clean_outcomes

    def watched(self, chosen):
        rows.extend(chosen)
        return clean_outcomes(self, chosen)

    monkeypatch.setattr(Referee, "clean_outcomes", watched)
    return rows


def with_settings(flags, **settings):
    return flags | {"set": flags["set"] | {k.replace("_", ".", 1): v for k, v in settings.items()}}


def test_a_second_attack_or_another_ensemble_size_does_not_train_again(small, trainings):
    (first,) = bench.run(**small, defense="dne", attack="pwws")
    (second,) = bench.run(**with_settings(small, dne_draws=1), defense="dne", attack="ga")
    assert len(trainings) == 1
    assert first.model.weights == second.model.weights


@pytest.mark.slow
def test_whatever_determines_the_weights_trains_again(small, trainings, tmp_path):
    bench.run(**small)
    bench.run(**small, seed=1)
    bench.run(**with_settings(small, bow_hidden=7))
    bench.run(**with_settings(small, train_rows=40))
    bench.run(**with_settings(small, threat_min_count=3))
    (tmp_path / "table.json").write_text('{"good": ["fine"]}')
    bench.run(**small)
    write_csv(tmp_path / "reviews.csv", reviews(122))
    bench.run(**small)
    assert len(trainings) == 7


@pytest.mark.slow
def test_whatever_determines_the_outcomes_attacks_again(small, judged):
    base = small | {"defense": "dne", "attack": "pwws"}
    variants = [
        base,
        base | {"max_swaps": 1},
        base | {"max_queries": 3},
        with_settings(base, pwws_max_share=0.5),
        with_settings(base, dne_draws=2),
        with_settings(base, protocol_randomised="published"),
    ]
    cells = {bench.run(**flags)[0].cell for flags in variants * 2}
    assert len(cells) == len(variants)
    # The validation split is predicted again only for another ensemble.
    assert len(judged) == 24 * len(variants) + 10 * 2


@pytest.mark.parametrize("defense", ["orig", "dne"])
@pytest.mark.slow
def test_the_same_command_gives_the_same_outcomes_from_an_empty_cache(small, defense):
    flags = small | {"model": "lstm", "defense": defense, "attack": "ga"}
    (first,) = bench.run(**flags)
    (cached,) = bench.run(**flags)
    assert cache.prune(0, cache.KINDS)
    (again,) = bench.run(**flags)
    assert first.outcomes == cached.outcomes == again.outcomes
    assert first.id == cached.id == again.id
    assert len(bench.leaderboard()) == 1


@pytest.mark.parametrize("kind", ["models", "vectors", "outcomes"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"<html>502 Bad Gateway</html>",
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    ],
)
@pytest.mark.slow
def test_a_damaged_entry_is_rebuilt_with_a_notice(small, kind, spoil, capsys):
    (expected,) = bench.run(**small, attack="ga")
    for entry in cache.entries():
        if entry.kind == kind:
            entry.path.write_bytes(spoil(entry.path.read_bytes()))
        elif (kind, entry.kind) == ("vectors", "models"):
            entry.path.unlink()
    assert bench.run(**small, attack="ga")[0].id == expected.id
    assert "damaged" in capsys.readouterr().err


def test_a_journal_with_a_gap_and_half_a_line_resumes(small, judged):
    (expected,) = bench.run(**small, attack="ga")
    journal = max((e for e in cache.entries() if e.kind == "outcomes"), key=lambda e: e.size).path
    lines = sorted(journal.read_text().splitlines(True), key=lambda s: json.loads(s)[1][0]["row"])
    journal.write_text(lines[0] + lines[1] + lines[3] + lines[4][:40])
    judged.clear()
    assert bench.run(**small, attack="ga")[0].outcomes == expected.outcomes
    assert sorted(judged) == [2, *range(4, 24)]
    judged.clear()
    bench.run(**small, attack="ga")
    assert not judged


KILLER = """
import os, signal
from bench.attacks.ga import Genetic
from bench.defenses.dne import Dne

class Training(Dne):
    def losses(self, batch, progress, rng):
        if progress.share > 0.6 and os.environ.get("KILL") == "training":
            os.kill(os.getpid(), signal.SIGKILL)
        return super().losses(batch, progress, rng)

class Attacking(Genetic):
    started = 0
    def search(self, target, rng):
        self.started += 1
        if self.started == 9 and os.environ.get("KILL") == "attack":
            os.kill(os.getpid(), signal.SIGKILL)
        return super().search(target, rng)
    def run(self, evaluation):
        from bench.search import engine
        engine.MAX_SEARCHES, usual = 1, engine.MAX_SEARCHES
        super().run(evaluation)
        engine.MAX_SEARCHES = usual
"""


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_record(small_flags, install, cli):
    points = "[bench.defenses]\nkd = killer:Training\n[bench.attacks]\nka = killer:Attacking\n"
    site = install("killer", KILLER, points)
    command = ["run", *small_flags, "--defense=kd", "--attack=ka", "--json"]
    expected = json.loads(cli(*command).out)[0]
    for entry in cache.entries():
        if entry.kind != "vectors":
            entry.path.unlink()

    def killed(when):
        env = os.environ | {"KILL": when, "PYTHONPATH": str(site)}
        run = subprocess.run(
            [sys.executable, "-m", "bench", *command], env=env, capture_output=True
        )
        assert run.returncode == -signal.SIGKILL
        return run.stderr.decode()

    killed("training")
    assert "Resuming after epoch 2." in killed("attack")
    resumed = cli(*command)
    assert "of 24 outcomes of ka are cached" in resumed.err
    assert json.loads(resumed.out)[0]["id"] == expected["id"]
    assert not [entry for entry in cache.entries() if entry.kind == "training"]


def test_errors_are_not_cached(small, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bench.WordVictim, "score", lambda *_: 1 / 0)
        assert bench.run(**small, attack="pwws")[0].counts.error
    assert not bench.run(**small, attack="pwws")[0].counts.error


def test_a_plugin_s_version_follows_its_code_but_not_its_comments(install):
    versions = []
    for number, source in enumerate(["X = 1", "X = 1  # one", "X = 2"]):
        install(f"plugin{number}", f"class Plugin:\n    {source}\n", "")
        versions.append(code_key(__import__(f"plugin{number}").Plugin))
    assert versions[0] == versions[1] != versions[2]


def test_pruning_spares_recent_entries_busy_ones_and_strangers_files(small, cli):
    bench.run(**small, attack="pwws")
    by_kind = {entry.kind: entry.path for entry in cache.entries()}
    stranger = cache.root() / "models" / "thesis.tex"
    stranger.write_text("mine")
    size = json.loads(cli("cache", "--json").out)["bytes"]
    assert size == sum(entry.path.stat().st_size for entry in cache.entries()) > 0

    os.utime(by_kind["vectors"], (0, time.time() - 40 * 86_400))
    cli("cache", "--prune", "--older-than", "30")
    assert {entry.kind for entry in cache.entries()} == set(by_kind) - {"vectors"}
    with cache.locked(by_kind["models"]):
        cli("cache", "--prune")
        cli("cache", "--prune", "--weights")
    assert [entry.kind for entry in cache.entries()] == ["models"]
    assert stranger.exists()


def test_a_plugin_s_version_covers_the_helpers_in_its_package(tmp_path, monkeypatch):
    versions = []
    for number in (1, 2):
        package = tmp_path / str(number) / "kit"
        package.mkdir(parents=True)
        (package / "__init__.py").write_text("from kit.helper import X\nclass Plugin: ...")
        (package / "helper.py").write_text(f"X = {number}")
        monkeypatch.syspath_prepend(package.parent)
        versions.append(code_key(__import__("kit").Plugin))
        del sys.modules["kit"], sys.modules["kit.helper"]
    assert versions[0] != versions[1]


def test_cached_weights_do_not_bring_back_another_run_s_table_name(small, trainings, tmp_path):
    bench.run(**small)
    (tmp_path / "other.json").write_text(json.dumps(TABLE | {"so": ["very much"]}))
    (record,) = bench.run(**small | {"synonyms": "other.json"})
    assert len(trainings) == 1
    assert record.threat.synonyms == "other.json"
    assert "very much" in " ".join(record.warnings)
