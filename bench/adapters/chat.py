"""OpenAI's /v1/chat/completions."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from bench.adapters.adapter import Adapter
from bench.adapters.client import (
    BAD_REQUESTS,
    CallFailed,
    Client,
    EndpointSettings,
    checked_url,
    shown,
)
from bench.adapters.prompts import DECORATION, filled, word_said
from bench.adapters.tei import GREETING
from bench.core.arrays import Floats
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Example
from bench.threats.goal import NO_LABEL_SCORE
from bench.victims.function import Function
from bench.victims.reader import only, with_decisions

PREFIX, ROUTE = "chat:", "/chat/completions"
#: Asked for in turn, until the server accepts. 20 is OpenAI's limit.
ALTERNATIVES: tuple[dict[str, Any], ...] = (
    {"logprobs": True, "top_logprobs": 20},
    {"logprobs": True, "top_logprobs": 5},
    {},
)
# A label that is not among the likeliest tokens counts as this far below the last of them.
UNLISTED = 1.0
ANSWERS_QUOTED = 3


class _Reply(NamedTuple):
    text: str
    #: For each of its tokens: the token, and the likeliest ones there with their log-probabilities.
    tokens: list[tuple[str, list[tuple[str, float]]]]


class Chat(Adapter):
    """chat:URL, a server with OpenAI's chat completions. It is asked once for each text."""

    class Settings(EndpointSettings):
        model: str = ""
        """The name that the server knows it by. Not needed if the server lists only one."""
        max_tokens: int = Field(16, ge=1, le=100_000)
        """Of an answer. A model that thinks first needs many more."""

    version = 1
    is_remote = takes_prompt = True
    unrecorded = ("timeout", "retries")
    settings: Settings

    @classmethod
    def board_name(cls, place: str) -> str:
        return PREFIX + shown(checked_url(place[len(PREFIX) :])).removesuffix(ROUTE).removesuffix(
            "/v1"
        )

    def open(self) -> Function:
        request, url = self.request, checked_url(self.request.place[len(PREFIX) :])
        base = url.path.rstrip("/").removesuffix(ROUTE) if url.path.strip("/") else "/v1"
        self._client = Client(url.copy_with(path=base + ROUTE), self.settings, request.pace)
        self._strays: set[str] = set()
        request.pace.batch_size = 1
        model = self.revision = self.settings.model or self._only_model(f"{base}/models")
        self._negotiate({"temperature": 0} | ({"model": model} if model else {}))
        name = self.board_name(request.place)
        return Function(
            self._predict,
            request.labels,
            "answers",
            name=name,
            is_paced=True,
            trouble=self._client.trouble,
        )

    def _only_model(self, path: str) -> str | None:
        """A server that lists none may well need no name."""
        names: list[str] = []
        with suppress(CallFailed):
            names = self._client.get(
                path, lambda answer: [str(one["id"]) for one in answer["data"]]
            )
        if len(names) > 1:
            raise InputError(
                f"The server has {len(names):,} models, such as {', '.join(names[:8])}. Name one "
                "with --set chat.model=NAME."
            )
        return names[0] if names else None

    def _negotiate(self, fixed: dict[str, Any]) -> None:
        limit, waiting = "max_tokens", list(ALTERNATIVES)
        greeting = (GREETING, GREETING) if self.request.pairs else GREETING
        while True:
            self._options = fixed | {limit: self.settings.max_tokens} | waiting[0]
            try:
                return self._client.greet(self._body(greeting), _reply)
            except CallFailed as failure:
                # OpenAI's newer models know the limit only by this name.
                if limit == "max_tokens" and "max_completion_tokens" in str(failure):
                    limit = "max_completion_tokens"
                    continue
                is_choosy = failure.status in BAD_REQUESTS or "logprobs" in str(failure)
                if not (is_choosy and (waiting := waiting[1:])):
                    raise self._client.refusal(failure, "OpenAI's chat completions") from None

    def _body(self, example: Example) -> dict[str, Any]:
        message = {"role": "user", "content": filled(str(self.request.prompt), example)}
        return {"messages": [message], **self._options}

    def _predict(self, examples: Sequence[Example]) -> Floats:
        return np.stack([self._row(self._client.post(self._body(one), _reply)) for one in examples])

    def _row(self, reply: _Reply) -> Floats:
        """The text decides. The likeliest tokens, where there are any, only guide the search."""
        words = self.request.answer_words
        if (said := word_said(reply.text, words)) is None:
            if len(self._strays) < ANSWERS_QUOTED and reply.text not in self._strays:
                self._strays.add(reply.text)
                notice(f"This answer is no label: {self._client.quoted(reply.text)!r}")
            return np.full(len(words), NO_LABEL_SCORE)
        scores, decided = _guide(reply, words, said), np.array([said])
        rows = (
            only(decided, len(words)) if scores is None else with_decisions(scores[None], decided)
        )
        return np.asarray(rows[0])


def _reply(answer: Any) -> _Reply:
    choice = answer["choices"][0]
    content = choice["message"].get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    tokens = [
        (
            str(one["token"]),
            [
                (str(t["token"]), float(t["logprob"]))
                for t in one["top_logprobs"]
                if t["logprob"] is not None
            ],
        )
        for one in (choice.get("logprobs") or {}).get("content") or ()
        if one.get("top_logprobs")
    ]
    return _Reply(text, tokens)


def _guide(reply: _Reply, words: Sequence[str], said: int) -> Floats | None:
    """From the first token that starts the said word and no other."""

    def word_of(token: str) -> int | None:
        start = token.strip(DECORATION + ".").casefold()
        found = [n for n, word in enumerate(words) if start and word.casefold().startswith(start)]
        return found[0] if len(found) == 1 else None

    for token, likeliest in reply.tokens:
        if word_of(token) == said and likeliest:
            scores = np.full(len(words), -np.inf)
            for other, score in likeliest:
                if (word := word_of(other)) is not None:
                    scores[word] = np.logaddexp(scores[word], score)
            scores = np.maximum(scores, min(score for _, score in likeliest) - UNLISTED)
            return np.asarray(scores - np.logaddexp.reduce(scores))
    return None
