import gzip
import json
import random
import socket
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise
from pathlib import Path

import pytest

import bench
import servers
from bench.contracts import toy
from bench.core import deadline
from bench.victims.adapters import client
from servers import endpoint

KEY = "sk-test/0123456789"
FUNCTION = """
from servers import chance
def predict(texts):
    return [[1 - chance(text), chance(text)] for text in texts]
"""


def run(server, data, **flags):
    (record,) = bench.run(**data | {"model": server.url, "attack": "pwws"} | flags)
    return record


def texts_sent(server):
    return [sentences[-1] for call in server.calls for sentences in call.body["inputs"]]


@pytest.fixture
def server():
    with endpoint() as state:
        yield state


@pytest.fixture
def waits(monkeypatch):
    """The client's waits, over which the clock jumps."""
    asked, clock = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(asked))
    monkeypatch.setattr(deadline, "sleep", lambda seconds: seconds > 0 and asked.append(seconds))
    return asked


@pytest.mark.parametrize("attack", ["auto", "pwws", "ga", "lazy", "exact"])
@pytest.mark.slow
def test_the_same_model_gives_the_same_outcomes_as_a_function(server, data, attack):
    Path("model.py").write_text(FUNCTION)
    alike = {"max_queries": 300, "set": {"py.costly": True}}
    (local,) = bench.run(**data, model="py:model.py:predict", attack=attack, **alike)
    served = run(server, data, attack=attack)
    assert served.outcomes == local.outcomes
    assert served.counts.fooled and served.counts.held
    assert {call.path for call in server.calls} == {"/predict"}


def test_pairs_travel_as_pairs(server, data):
    Path("pairs.csv").write_text("premise,hypothesis,label\nso it is,a good film,pos\nno,bad,neg\n")
    record = run(server, data, dataset="pairs.csv")
    assert ["so it is", "a decent film"] in [x for c in server.calls for x in c.body["inputs"]]
    assert record.counts.fooled == 2


@pytest.mark.slow
def test_the_budget_is_stated_before_the_first_call_and_kept(server, data, capsys):
    table = {f"w{n}": [f"w{n}{letter}" for letter in "abcdefgh"] for n in range(60)}
    Path("table.json").write_text(json.dumps(table))
    toy.write_csv(Path("reviews.csv"), [(f"{' '.join(table)} {end}", "pos") for end in "vwxyz"])
    before = []
    server.fault = lambda number, _: before.append(capsys.readouterr().err) if number == 1 else None
    record = run(server, data, attack="auto")
    assert "up to about 1,635 texts" in before[0]
    assert record.threat.max_queries == 300
    assert 1000 < len(texts_sent(server)) <= 1635


def test_a_dry_run_calls_nothing(server, data, cli):
    flags = [f"--{name}={value}" for name, value in data.items()]
    result = cli("run", *flags, f"--model={server.url}", "--attack=auto", "--dry-run")
    assert (result.status, server.calls, "Budget" in result.err) == (0, [], True)


def test_batch_size_and_rate_bind_every_call(server, data, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr("time.sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    server.fault = lambda number, _: (500, {}) if number == 9 else None
    record = run(server, data, batch_size=2, rate=4, set={"http.concurrency": 1})
    assert max(len(call.body["inputs"]) for call in server.calls) == 2
    assert min(b.time - a.time for a, b in pairwise(server.calls)) == pytest.approx(0.25)
    assert (record.cost.batch_size, record.cost.rate) == (2, 4)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_batch_size_binds_a_function(size):
    seen = []
    model = toy.weighted({"fine": -2}, bias=1)
    watched = lambda texts: seen.append(len(texts)) or model(texts)  # noqa: E731
    record, _ = toy.attack_texts(watched, ["a good film"] * 9, toy.TABLE, batch_size=size)
    assert (max(seen), record.counts.fooled) == (size, 9)


@pytest.mark.parametrize(
    "fault", [(429, {}), (500, {}), (503, {}), "cut", "hang", "drip", b"{not json", b"[]", b"{}"]
)
@pytest.mark.slow
def test_a_fault_that_passes_changes_no_outcome(server, data, fault):
    usual = run(server, data)
    last, server.calls[:] = len(server.calls), []
    server.fault = lambda number, _: fault if number in (1, last) else None
    timeout = {"http.timeout": 0.3} if fault in ("hang", "drip") else {}
    assert run(server, data, set=timeout).id == usual.id
    assert len(server.calls) == last + 2


@pytest.mark.parametrize("status", [413, 422])
def test_a_batch_that_is_too_large_is_split_and_stays_small(server, data, status):
    usual = run(server, data)
    server.calls.clear()
    server.fault = lambda _, body: (status, {}) if len(body["inputs"]) > 3 else None
    assert run(server, data).outcomes == usual.outcomes
    assert 0 < sum(len(call.body["inputs"]) > 3 for call in server.calls) <= 3


def test_a_stated_batch_size_is_learnt_from_one_refusal(server, data):
    usual, said = run(server, data), "batch size {} > maximum allowed batch size 5"
    server.calls.clear()
    server.fault = lambda _, body: (422, said.format(n)) if (n := len(body["inputs"])) > 5 else None
    assert run(server, data).outcomes == usual.outcomes
    sizes = [len(call.body["inputs"]) for call in server.calls]
    assert (sum(size > 5 for size in sizes), 5 in sizes) == (1, True)


def test_nothing_is_proven_of_a_chat_server_that_keeps_its_own_temperature(data):
    toy.write_csv(Path("reviews.csv"), [("great", "pos"), ("bad", "neg")])
    with endpoint(servers.chat) as server:
        flags = {"model": f"chat:{server.url}", "prompt": "prompt.txt", "attack": "exact"}
        assert any(outcome.proof for outcome in run(server, data, **flags).outcomes)
        server.fault = lambda _, body: (400, "no temperature") if "temperature" in body else None
        record = run(server, data, **flags)
    assert not any(outcome.proof for outcome in record.outcomes)
    assert "certified_accuracy" not in record.metrics and "may sample" in record.model.understood


def test_retry_after_is_honoured_in_both_forms_and_back_off_doubles(server, data, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    faults = {2: (429, {"Retry-After": "7"}), 3: (503, {"Retry-After": date})}
    server.fault = lambda number, _: (faults | dict.fromkeys((5, 6, 7), (500, {}))).get(number)
    run(server, data)
    assert waits[:2] == [7, pytest.approx(90, abs=10)]
    assert waits[2:] == [client.FIRST_WAIT * factor for factor in (1, 2, 4)]


def test_a_wait_of_hours_is_not_sat_out(server, data, waits):
    server.fault = lambda number, _: (429, {"Retry-After": "86400"})
    with pytest.raises(bench.InputError, match="asks to wait 24 h"):
        run(server, data)
    assert not waits


@pytest.mark.parametrize("fault", [(500, {}), (422, {}), (413, {}), "cut", b"<html>"])
@pytest.mark.slow
def test_a_text_that_breaks_the_server_is_an_error_and_never_robust(server, data, fault, waits):
    usual = run(server, data).outcomes
    server.fault = lambda _, body: fault if "lousy" in json.dumps(body) else None
    outcomes = run(server, data).outcomes
    failed = [outcome.status == "error" for outcome in outcomes]
    assert failed == ["bad" in outcome.text.split() for outcome in usual] and any(failed)
    assert all(is_error or a == b for is_error, a, b in zip(failed, outcomes, usual, strict=True))


@pytest.mark.parametrize(("attack", "fault"), [("auto", "cut"), ("exact", (400, {}))])
@pytest.mark.slow
def test_after_a_server_died_no_success_is_searched_for_again(server, data, attack, fault):
    toy.write_csv(Path("reviews.csv"), toy.reviews(40))
    usual = run(server, data, attack=attack)
    whole, sent, server.calls[:] = len(server.calls), len(texts_sent(server)), []
    server.fault = lambda number, _: fault if number > 0.8 * whole else None
    broken = run(server, data, attack=attack, set={"http.concurrency": 1})
    assert len(server.calls) < whole + 10
    finished = [outcome for outcome in broken.outcomes if outcome.status != "error"]
    assert 0 < len(finished) < 40 and all(outcome in usual.outcomes for outcome in finished)
    assert broken.metrics["robust_accuracy"].value <= usual.metrics["robust_accuracy"].value

    server.fault, server.calls[:] = lambda *_: None, []
    assert run(server, data, attack=attack).id == usual.id
    spared = sum(outcome.queries for outcome in finished if not outcome.stands)
    assert spared and len(texts_sent(server)) == sent - spared
    server.calls.clear()
    run(server, data, attack=attack)  # A finished run leaves nothing to stand for a later model.
    assert len(texts_sent(server)) == sent


@pytest.mark.slow
def test_another_model_at_the_address_does_not_resume(server, data, monkeypatch):
    run(server, data, attack="auto")
    whole, server.calls[:] = len(server.calls), []
    server.fault = lambda number, _: "cut" if number > whole - 2 else None
    assert run(server, data, attack="auto").counts.fooled
    server.fault = lambda *_: None
    monkeypatch.setattr(
        servers, "WEIGHTS", {"bad": -1, "awful": -1, "poor": -1, "lousy": -1, "dire": -1}
    )
    assert run(server, data, attack="auto").counts.held == 12


def test_the_key_is_sent_and_reaches_no_record_log_or_cache(server, data, cli, monkeypatch):
    monkeypatch.setenv("BENCH_API_KEY", f" {KEY}\n")
    toy.write_csv(Path("reviews.csv"), toy.reviews(40))
    flags = [*(f"--{name}={value}" for name, value in data.items()), "--attack=auto"]
    server.fault = lambda n, body: (500, {}) if n > 40 or "lousy" in json.dumps(body) else None
    result = cli("run", *flags, f"--model={server.url}/predict?token=querysecret")
    assert (result.status, {call.key for call in server.calls}) == (1, {f"Bearer {KEY}"})
    assert server.calls[0].path == "/predict?token=querysecret" and "Bearer ***" in result.err
    files = [path for path in Path().rglob("*") if path.is_file()]
    stored = [
        gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files
    ]
    assert any(path.suffix == ".gz" for path in files)
    for secret in ("0123456789", "querysecret"):
        assert secret not in result.out + result.err + b"".join(stored).decode(errors="replace")


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ((401, {}), "BENCH_API_KEY"),
        ((404, {}), "speaks Text Embeddings Inference"),
        ((307, {"Location": "/elsewhere"}), "redirects"),
        (b"<html>", "not of the expected form"),
        ("hang", "no answer in 0.1 s"),
    ],
)
def test_a_server_that_never_works_is_bad_input(server, data, fault, advice):
    server.fault = lambda *_: fault
    with pytest.raises(bench.InputError, match=advice):
        run(server, data, set={"http.timeout": 0.1} if fault == "hang" else {})
    assert {call.path for call in server.calls} == {"/predict"}


def test_bad_addresses_and_keys_are_refused_without_quoting_secrets(data, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        cases = {f"http://{address}": "connection failed", "http://": "not valid"}
        for model, advice in (cases | {f"http://me:secret@{address}": "password"}).items():
            with pytest.raises(bench.InputError, match=advice) as refusal:
                bench.run(**data, model=model)
            assert "secret" not in str(refusal.value)
        monkeypatch.setenv("BENCH_API_KEY", "two\nlines")
        with pytest.raises(bench.InputError, match="characters that no key has"):
            bench.run(**data, model=f"http://{address}")


def test_a_grid_calls_a_server_only_when_trusted(server, data):
    Path("grid.toml").write_text(f'model = "{server.url}"\nbatch-size = 4\nrate = 1000\n')
    with pytest.raises(bench.InputError, match="--trust"):
        bench.run(**data, grid="grid.toml")
    assert not server.calls
    assert bench.run(**data, grid="grid.toml", trust=True)[0].cost.batch_size == 4


@pytest.mark.slow
def test_its_record_verifies_and_passes_the_gate(server, data, cli):
    run(server, data, attack="auto", board="baseline")
    record = run(server, data, attack="auto", board="new", set={"http.retries": 1})
    flags = ["--board=new", "--synonyms=table.json", f"--model={server.url}", "--rerun"]
    assert cli("verify", record.id, *flags).status == 0
    assert cli("check", "--board=new", "--baseline=baseline", "--tolerance=0").status == 0


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"model": "bow", "rate": 2}, "for a function or an endpoint"),
        ({"rate": 0}, "--rate 0"),
        ({"batch_size": 0}, "--batch-size 0"),
        ({"prompt": "prompt.txt"}, "--prompt is for"),
    ],
)
def test_flags_that_cannot_apply_are_refused(server, data, flags, advice):
    with pytest.raises(bench.InputError, match=advice):
        run(server, data, **flags)
    assert not server.calls


def test_an_adapter_s_victim_may_name_its_attributes_as_it_likes(install, data):
    source = """
import numpy as np
import bench
class Own(bench.Victim):
    output = gives = "a layer"
    def predict(self, examples, seeds):
        return np.log([[0.4, 0.6]] * len(examples))
class Rack(bench.Adapter):
    def open(self):
        return Own(2)
"""
    install("rack", source, "[bench.adapters]\nrack = rack:Rack\n")
    (record,) = bench.run(**data, model="rack:one")
    assert "gives a score for each class" in record.model.understood
    assert record.model.settings == {}


def test_an_adapter_of_another_package_gets_batching_and_a_cache(install, data):
    source = """
import bench
from servers import chance
calls = []
class Shelf(bench.Adapter):
    class Settings(bench.Settings):
        shift: float = 0
    def fingerprint(self):
        return self.request.place
    def open(self):
        shift = self.settings.shift
        return lambda texts: calls.append(len(texts)) or [chance(t) + shift for t in texts]
"""
    install("shelf", source, "[bench.adapters]\nshelf = shelf:Shelf\n")
    from shelf import calls

    flags = data | {
        "model": "shelf:one",
        "attack": "ga",
        "batch_size": 3,
        "set": {"shelf.shift": 0},
    }
    (record,), first = bench.run(**flags), sum(calls)
    assert (record.model.settings, record.model.opened_by, max(calls)) == ({"shift": 0}, "shelf", 3)
    assert bench.run(**flags)[0].id == record.id
    assert sum(calls) - first <= first - record.cost.queries


@pytest.mark.slow
def test_a_server_that_fails_as_time_runs_out_is_reported_and_resumed(server, data, monkeypatch):
    usual, whole = run(server, data, attack="auto", max_time="1h"), len(server.calls)
    now, server.calls[:] = [0.0], []
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr("time.sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    server.fault = lambda number, _: (503, {"Retry-After": "500"}) if number > whole - 4 else None
    with pytest.raises(bench.BenchError, match=r"was failing when --max-time ran out.*503"):
        run(server, data, attack="auto", max_time=100)
    server.fault, server.calls[:] = lambda *_: None, []
    assert run(server, data, attack="auto", max_time="1h").id == usual.id
    assert len(server.calls) < whole


@pytest.mark.slow
def test_a_noisy_server_with_another_model_does_not_resume(server, data, monkeypatch):
    rng, steady = random.Random(0), servers.chance
    monkeypatch.setattr(servers, "chance", lambda text: steady(text) * rng.uniform(0.99, 1))
    assert run(server, data, attack="auto").model.randomised
    whole, server.calls[:] = len(server.calls), []
    server.fault = lambda number, _: "cut" if number > whole - 5 else None
    assert run(server, data, attack="auto").counts.fooled
    server.fault = lambda *_: None
    monkeypatch.setattr(servers, "chance", lambda text: 1 - steady(text) * rng.uniform(0.99, 1))
    assert run(server, data, attack="auto").counts.wrong == 12


def test_a_secret_in_the_address_is_never_shown_or_stored(server, data):
    marks = []
    Path("model.py").write_text(FUNCTION)
    server.fault = lambda *_: (
        marks.extend(map(Path.read_text, Path().rglob("*.unfinished")))
        or server.calls[-1].path.encode()
    )
    for model in (f"{server.url}?key=SEC%2BRET+%3D", f"{server.url[7:]}?key=SECRET"):
        with pytest.raises(bench.InputError) as refusal:
            bench.run(**data, model=["py:model.py:predict", model])
        assert "SEC" not in str(refusal.value) + "".join(marks)
    assert marks and "must start with http://" in str(refusal.value)


@pytest.mark.parametrize("status", [413, 422])
def test_texts_that_the_server_cuts_are_counted_and_do_not_shrink_its_batches(server, data, status):
    rows = [*toy.reviews(6), ("good " + "so " * 20, "pos"), ("bad " + "so " * 20, "neg")]
    toy.write_csv(Path("reviews.csv"), rows)
    usual, largest = run(server, data), max(len(call.body["inputs"]) for call in server.calls)
    server.calls.clear()

    def fault(_, body):
        is_long = any(len(sentences[0].split()) > 15 for sentences in body["inputs"])
        return (status, {}) if is_long and body.get("truncate") is False else None

    server.fault = fault
    record = run(server, data)
    assert (usual.model.texts_cut, record.model.texts_cut, record.outcomes) == (
        0,
        2,
        usual.outcomes,
    )
    assert max(len(call.body["inputs"]) for call in server.calls) == largest


def test_a_stated_limit_spares_a_call_for_each_window(server, data):
    toy.write_csv(Path("reviews.csv"), [("good " + "so a " * 30, "pos"), ("bad", "neg")])

    def fault(_, body):
        is_long = any(len(sentences[0]) >= 64 for sentences in body["inputs"])
        refusal = 413, "`inputs` must have less than 64 tokens. Given: 155"
        return refusal if is_long and body.get("truncate") is False else None

    server.fault = fault
    record = run(server, data, defense="windows", attack=None, set={"windows.characters": 20})
    asked = [(c.body.get("truncate"), one[0]) for c in server.calls for one in c.body["inputs"]]
    assert {cut for cut, text in asked if text.startswith("so a")} == {None}
    assert (record.model.texts_cut, record.metrics["clean_accuracy"].value) == (0, 1)
