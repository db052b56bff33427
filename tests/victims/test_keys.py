"""Which server gets the key, and that no message holds a part of it."""

import html
import json
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote_plus

import httpx
import pytest

import bench
from bench.spec.lists import listed
from bench.victims.adapters.keys import Secrets, is_on_this_machine, key_for
from servers import endpoint

KEY = "zq-Xv7/Jw+9Kp&Qy=Zr4Wm8"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("BENCH_API_KEY", KEY)
    monkeypatch.delenv("BENCH_API_KEY_HOST", raising=False)


def test_one_key_goes_to_two_servers_only_as_told(data, monkeypatch):
    with endpoint() as one, endpoint() as other:
        models = f"{one.url},{other.url}"
        with pytest.raises(bench.InputError, match="BENCH_API_KEY_HOST="):
            bench.run(**data, model=models)
        runs = (f'[[run]]\nmodel = "{server.url}"\n' for server in (one, other))
        Path("grid.toml").write_text("".join(runs))
        with pytest.raises(bench.InputError, match="BENCH_API_KEY_HOST="):
            bench.run(**data, grid="grid.toml", trust=True)
        assert one.calls == other.calls == []
        monkeypatch.setenv("BENCH_API_KEY_HOST", other.url.removeprefix("http://"))
        bench.run(**data, model=models)
    assert [{call.key for call in s.calls} for s in (one, other)] == [{None}, {f"Bearer {KEY}"}]


def test_two_models_of_one_server_share_the_key(data):
    with endpoint() as server:
        assert len(bench.run(**data, model=f"{server.url}/a,{server.url}/b")) == 2
    assert {call.key for call in server.calls} == {f"Bearer {KEY}"}


def test_a_host_is_matched_whole_with_its_port_and_scheme(monkeypatch):
    monkeypatch.setenv("BENCH_API_KEY_HOST", "A.test, https://b.test:8443")
    given = ("https://a.test/v1", "https://a.test:443", "http://a.test", "https://b.test:8443")
    denied = ("https://a.test:81", "https://a.test.c.test", "http://b.test:8443", "https://b.test")
    assert [url for url in (*given, *denied) if key_for(httpx.URL(url))] == list(given)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_no_proxy_stands_before_a_server_on_this_machine(data, monkeypatch, variable):
    with endpoint() as server, endpoint() as proxy:
        for name in ("NO_PROXY", "no_proxy", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(variable, proxy.url)
        bench.run(**data, model=server.url)
    assert server.calls and not proxy.calls


def test_every_spelling_of_this_machine_is_known():
    own = ["localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "127.1", "[::1]", "0.0.0.0"]
    own += ["[::ffff:127.0.0.1]"]
    others = ["localhost.test", "127.0.0.1.test", "192.0.2.1", "notlocalhost"]
    assert [h for h in own + others if is_on_this_machine(httpx.URL(f"http://{h}:80"))] == own


@pytest.mark.parametrize(
    "echo",
    [
        quote(KEY, safe=""),
        quote(quote_plus(KEY)),
        unquote_plus(KEY),
        "".join(f"%{ord(letter):02x}" for letter in KEY),
        "".join(f"\\u{ord(letter):04x}" for letter in KEY),
        json.dumps(KEY).replace("/", "\\/"),
        html.escape(KEY),
        KEY.upper(),
        KEY[:12],
        quote(KEY, safe="")[:15],
        f"{KEY[:5]}...{KEY[-4:]}",
    ],
)
def test_an_echo_shows_no_part_of_the_key(echo):
    shown = Secrets(httpx.URL("http://localhost")).hidden_in(f"bad token {echo} here")
    assert set(shown[10:-5]) <= set('*."')
    assert (shown[:10], shown[-5:]) == ("bad token ", " here")


def test_a_comma_in_a_query_is_sent_and_never_shown(data, cli):
    flags = [f"--{name}={value}" for name, value in data.items()]
    with endpoint() as server:
        server.fault = lambda *_: (400, f"no {quote(server.calls[-1].path)} {quote(KEY)[:14]}")
        result = cli("run", *flags, f"--model={server.url}?key=Hj5Tn,Vb6Lc")
    assert (result.status, server.calls[0].path) == (2, "/predict?key=Hj5Tn,Vb6Lc")
    assert "answered 400" in result.err
    assert not any(part in result.out + result.err for part in ("Hj5", "Vb6", "Xv7"))


def test_models_after_an_address_with_a_query_stay_models():
    models = ["http://a.test?k=1,bow,2", "chat:http://b.test?k=3,4", "cnn", "hf:me/model"]
    assert listed("--model", ",".join(models)) == models


def test_a_label_that_echoes_the_key_is_hidden(data):
    scores = [{"label": f"err {KEY}", "score": 0.4}, {"label": "x", "score": 0.6}]
    with (
        endpoint(lambda body: [scores] * len(body["inputs"])) as server,
        pytest.raises(bench.InputError, match=r"err \*\*\*"),
    ):
        bench.run(**data, model=server.url)
    assert (
        Secrets(httpx.URL("http://localhost?v=2024-preview")).hidden_in_name("review") == "review"
    )
