import gc
import hashlib
import io
import json
import re
import signal
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.cli.app import main
from bench.contracts.conftest import isolated, random_vectors, small  # noqa: F401
from bench.runner import training

# With torch and transformers imported, collecting at the usual rate is a twentieth of the time.
gc.set_threshold(20_000, 20, 20)
# A shell's background job ignores Ctrl-C, and the tests that press it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Each `py:` file adds its folder, which every later look for a plugin would visit too."""
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture
def small_flags(small):  # noqa: F811
    flags = [f"--{flag}={value}" for flag, value in small.items() if flag != "set"]
    return flags + [f"--set={name}={value}" for name, value in small["set"].items()]


@pytest.fixture
def trainings(monkeypatch):
    """Gets an item for each training that begins."""
    calls, train = [], training.train
    monkeypatch.setattr(training, "train", lambda *args: calls.append(1) or train(*args))
    return calls


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return call


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a stranger's package: one module, and its entry points."""
    installed = []

    def add(package, source, entry_points):
        site = tmp_path / f"site-{package}"
        info = site / f"{package}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(entry_points)
        (site / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(site)
        installed.append(package)
        return site

    yield add
    for package in installed:
        sys.modules.pop(package, None)


@pytest.fixture
def server(tmp_path):
    """Serves a folder on loopback, with the headers and the listings that the hub's client needs.

    Put a status and an error code in `refusal`, and it answers every request with them. The last
    of `commits` is that of every branch.
    """
    folder, requests, refusal, commits = tmp_path / "served", [], [], ["a" * 40]
    folder.mkdir()

    def branch_of(repo, revision):
        """A commit has the files of the repository's one branch."""
        return next(folder.glob(f"{repo}/resolve/{'*' if len(revision) == 40 else revision}"), None)

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            requests.append(self.path)
            asked = re.match(r"/api/(?:models/)?(.+)/tree/([^?]+)", self.path)
            if not refusal and asked and (root := branch_of(asked[1], asked[2])):
                files = [str(one.relative_to(root)) for one in root.rglob("*") if one.is_file()]
                tree = [{"type": "file", "path": name, "size": 0, "oid": "0"} for name in files]
                self.send_response(200)
                self.end_headers()
                return io.BytesIO(json.dumps(tree).encode())
            if not refusal and Path(self.translate_path(self.path)).is_file():
                return super().send_head()
            status, code = refusal or (404, "EntryNotFound")
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        def translate_path(self, path):
            asked = re.fullmatch("/(.+)/resolve/([^/]+)/(.+)", path)
            root = asked and branch_of(asked[1], asked[2])
            return str(root / asked[3] if root else folder / path.lstrip("/"))

        def commit(self):
            return [*commits, *re.findall("[0-9a-f]{40}", self.path)][-1]

        def end_headers(self):
            if (file := Path(self.translate_path(self.path))).is_file():
                self.send_header("ETag", f'"{hashlib.sha256(file.read_bytes()).hexdigest()}"')
                self.send_header("X-Repo-Commit", self.commit())
            super().end_headers()

        def log_message(self, *arguments):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(folder)))
    threading.Thread(target=partial(httpd.serve_forever, 0.01), daemon=True).start()
    yield SimpleNamespace(
        url=f"http://127.0.0.1:{httpd.server_port}",
        folder=folder,
        requests=requests,
        refusal=refusal,
        commits=commits,
    )
    httpd.shutdown()
    httpd.server_close()


@pytest.fixture
def mock_hub(server, tmp_path, monkeypatch):
    """`server`, as the only hub that its client knows, with an empty cache."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client backs off for 23 s.
    return server
