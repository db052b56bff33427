import hashlib
import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from bench.cli.app import main
from bench.contracts.conftest import isolated, random_vectors, small  # noqa: F401
from bench.runner import training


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
    """Serves a folder on loopback, with the headers that the hub's client looks for.

    Put a status and an error code in `refusal`, and it answers every request with them. The last
    of `commits` is that of every branch.
    """
    folder, requests, refusal, commits = tmp_path / "served", [], [], ["a" * 40]
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            is_there = (folder / self.path.lstrip("/")).is_file()
            if is_there and not refusal:
                return super().send_head()
            status, code = refusal or (404, "EntryNotFound")
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        def end_headers(self):
            requests.append(self.path)
            commit = re.search("[0-9a-f]{40}", self.path)
            if (file := folder / self.path.lstrip("/")).is_file():
                self.send_header("ETag", f'"{hashlib.sha256(file.read_bytes()).hexdigest()}"')
                self.send_header("X-Repo-Commit", commit[0] if commit else commits[-1])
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
    import huggingface_hub
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    return server
