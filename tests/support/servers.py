"""Mock endpoints on loopback."""

import json
import math
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

WEIGHTS = {"good": 2, "great": 3, "fine": 0.5, "decent": -1, "bad": -2, "awful": -3, "poor": 1}
WEIGHTS |= {"movie": -0.7, "story": 0.6, "grand": 2.5, "lousy": -2.5, "dire": -4}


def chance(text):
    """That the text is positive."""
    return 1 / (1 + math.exp(-0.1 - sum(WEIGHTS.get(word, 0) for word in text.split())))


def tei(body):
    answers = []
    for sentences in body["inputs"]:
        assert isinstance(sentences, list), "a flat list would be read as one pair"
        scores = {"neg": 1 - chance(sentences[-1]), "pos": chance(sentences[-1])}
        ranked = sorted(scores, key=scores.get, reverse=True)
        answers.append([{"label": label, "score": scores[label]} for label in ranked])
    return answers


def said(text, tokens=None, finish="stop"):
    """A chat completion. `tokens` are the likeliest first ones, with their probabilities."""
    likeliest = [{"token": token, "logprob": math.log(p)} for token, p in (tokens or {}).items()]
    logprobs = tokens and {"content": [{**likeliest[0], "top_logprobs": likeliest}]}
    message = {"role": "assistant", "content": text}
    return {"choices": [{"message": message, "logprobs": logprobs, "finish_reason": finish}]}


def text_of(body):
    return body["messages"][0]["content"].partition("Review: ")[2]


def chat(body):
    positive = chance(text_of(body))
    tokens = sorted({"Pos": positive, "Neg": 1 - positive}.items(), key=lambda one: -one[1])
    return said(f"{tokens[0][0]}.", dict(tokens) if body.get("logprobs") else None)


class _Server(ThreadingHTTPServer):
    # With the usual 5, a connection that does not fit is tried again only after a second.
    request_queue_size = 256


@contextmanager
def endpoint(answer=tei):
    """`fault(number, body)` may give `cut`, `hang`, `drip`, raw bytes, or a status with either
    headers or a message."""
    state = SimpleNamespace(answer=answer, fault=lambda number, body: None, calls=[], models=[])
    ended, counting = threading.Event(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, json.dumps({"data": [{"id": name} for name in state.models]}).encode())

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            call = {"body": body, "time": time.monotonic(), "path": self.path}
            call |= {"key": self.headers["Authorization"], "socket": self.connection}
            with counting:
                state.calls.append(SimpleNamespace(**call))
                number = len(state.calls)
            match state.fault(number, body):
                case None:
                    self.reply(200, json.dumps(state.answer(body)).encode())
                case "hang":
                    ended.wait(30)
                case "cut":
                    self.reply(200, b"[[", {"Content-Length": "99"})
                case "drip":
                    self.reply(200, b"[", {"Content-Length": "9999"})
                    while not ended.wait(0.02):
                        with suppress(OSError):
                            self.wfile.write(b" ")
                case bytes(content):
                    self.reply(200, content)
                case (status, str(message)):
                    self.reply(status, message.encode())
                case (status, headers):
                    self.reply(status, f"no, {self.headers['Authorization']}".encode(), headers)

        def reply(self, status, content, headers=None):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    server = _Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    state.url = f"http://127.0.0.1:{server.server_port}"
    try:
        yield state
    finally:
        ended.set()
        server.shutdown()
        server.server_close()
