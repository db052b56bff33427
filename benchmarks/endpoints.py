"""A whole run of `auto` on a mock chat server that takes 200 ms an answer."""

import json
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bench
from bench.data.source import Source
from benchmarks.measuring import Figures, timed

SECONDS_AN_ANSWER, EXAMPLES = 0.2, 20


class _Server(ThreadingHTTPServer):
    """Naive Bayes on the training texts of `mr`. It works on any number of requests at once."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        train = Source.open("mr", {}).train_and_validation[0]
        self.counts: list[Counter[str]] = [Counter(), Counter()]
        for text, label in zip(train.texts, train.classes, strict=True):
            self.counts[label].update(_words(text))
        self.requests: list[str] = []

    def answer(self, text: str) -> dict[str, Any]:
        self.requests.append(text)
        against, towards = self.counts
        odds = sum(math.log((towards[word] + 1) / (against[word] + 1)) for word in _words(text))
        likeliest = [
            {"token": word, "logprob": -math.log1p(math.exp(-own))}
            for own, word in sorted([(odds, "positive"), (-odds, "negative")], reverse=True)
        ]
        tokens = {"content": [{**likeliest[0], "top_logprobs": likeliest}]}
        return {"choices": [{"message": {"content": likeliest[0]["token"]}, "logprobs": tokens}]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = json.dumps(self.server.answer(body["messages"][0]["content"])).encode()
        time.sleep(SECONDS_AN_ANSWER)
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments: Any) -> None:
        pass


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


@contextmanager
def _served() -> Iterator[_Server]:
    with _Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def attacked(settings: dict[str, int]) -> Figures:
    """From the first check of the server to the record."""
    with _served() as server, TemporaryDirectory() as folder:
        (prompt := Path(folder, "prompt.txt")).write_text("{text}")
        flags: dict[str, Any] = {"dataset": "mr", "examples": EXAMPLES, "attack": "auto"}
        flags |= {"model": f"chat:http://127.0.0.1:{server.server_port}", "prompt": str(prompt)}
        (record,), seconds = timed(lambda: bench.run(**flags, set=settings, board=folder))
    standing = sum(outcome.stands for outcome in record.outcomes)
    return {"seconds": seconds, "requests": len(server.requests), "standing": standing}


def rows() -> Iterator[Sequence[object]]:
    yield f"auto on {EXAMPLES} sentences, by chat", "Standing", "Requests", "Seconds", "Speed-up"
    serial = attacked({"chat.concurrency": 1})
    for name, found in (("One at a time", serial), ("The default", attacked({}))):
        seconds, ratio = found["seconds"], serial["seconds"] / found["seconds"]
        yield name, found["standing"], found["requests"], f"{seconds:.1f}", f"{ratio:.1f}"
