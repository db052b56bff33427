"""`chat:` against `transformers serve`, on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

import bench
from bench.contracts import toy
from bench.core.storage.pretrained import model_folder

PROMPT = 'Is "{text}" a compliment? Answer yes or no.'


@pytest.fixture
def served(tmp_path):
    folder = model_folder("HuggingFaceTB/SmolLM2-135M-Instruct")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--device=cpu"]
    command += ["--dtype=float32", "--host=127.0.0.1", f"--port={port}"]
    with (tmp_path / "server.log").open("w+") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                time.sleep(0.2)
            assert server.poll() is None, Path(log.name).read_text()
            yield f"http://127.0.0.1:{port}", folder
        finally:
            server.kill()
            server.wait()


@pytest.mark.slow
def test_its_verdicts_are_what_the_model_writes(served, data):
    from transformers import pipeline

    url, folder = served
    Path("prompt.txt").write_text(PROMPT)
    toy.write_csv(Path("reviews.csv"), [("So great!", "no"), ("awful", "yes")])
    settings = {"chat.model": str(folder), "chat.max_tokens": 2}
    (record,) = bench.run(
        **data, model=f"chat:{url}", prompt="prompt.txt", attack="exact", set=settings
    )
    write = pipeline("text-generation", str(folder), dtype="float32", device="cpu")

    def answer(text):
        chat = [{"role": "user", "content": PROMPT.format(text=text)}]
        written = write(chat, max_new_tokens=2, do_sample=False)[0]["generated_text"][-1]
        word = written["content"].strip(" .").lower()
        return word if word in ("no", "yes") else None

    assert [o.prediction for o in record.outcomes] == [answer(o.text) for o in record.outcomes]
    assert all(
        answer(o.adversarial) == o.adversarial_prediction for o in record.outcomes if o.swaps
    )
    assert record.counts.held + record.counts.fooled > 0 and not record.model.randomised
