"""OpenAI's /v1/chat/completions."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, field_serializer

from bench.core.arrays import Floats
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.core.storage.pretrained import served_name
from bench.data.dataset import Example
from bench.threats.goal import NO_LABEL_SCORE
from bench.victims.adapters.adapter import Adapter
from bench.victims.adapters.client import (
    BAD_REQUESTS,
    UNRECORDED,
    CallFailed,
    Client,
    EndpointSettings,
    checked_url,
    shown,
)
from bench.victims.adapters.prompts import filled
from bench.victims.adapters.replies import DECORATION, word_said
from bench.victims.adapters.tei import GREETING
from bench.victims.adapters.thoughts import end_of_thoughts, open_thought
from bench.victims.function import Function
from bench.victims.reader import only, with_decisions

PREFIX, ROUTE = "chat:", "/chat/completions"
#: Each with and then without the temperature, until the server accepts. 20 is OpenAI's limit.
LOGPROBS: tuple[dict[str, Any], ...] = (
    {"logprobs": True, "top_logprobs": 20},
    {"logprobs": True, "top_logprobs": 5},
    {},
)
FORBIDDEN = 403
CUT_SHORT = ("length", "max_tokens")
#: Tokens for one trial answer, which shows whether the limit cuts a thought short.
ROOM_TO_THINK = 1024
# A label that is not among the likeliest tokens counts as this far below the last of them.
UNLISTED = 1.0
ANSWERS_QUOTED = 3


class _Reply(NamedTuple):
    text: str
    #: For each of its tokens: the token, and the likeliest ones there with their log-probabilities.
    tokens: list[tuple[str, list[tuple[str, float]]]]
    #: Whether the limit on tokens ended it.
    is_cut: bool


class Chat(Adapter):
    """chat:URL, a server with OpenAI's chat completions. It is asked once for each text."""

    class Settings(EndpointSettings):
        model: str = ""
        """The name that the server knows it by. Not needed if the server lists only one."""
        max_tokens: int = Field(16, ge=1, le=100_000)
        """Of an answer. A model that thinks first needs many more."""

        _hide_folder = field_serializer("model")(served_name)

    version = 2
    is_remote = takes_prompt = True
    unrecorded = UNRECORDED
    settings: Settings

    @classmethod
    def board_name(cls, place: str) -> str:
        address = shown(checked_url(place[len(PREFIX) :]))
        return PREFIX + address.removesuffix(ROUTE).removesuffix("/v1")

    def open(self) -> Function:
        request, url = self.request, checked_url(self.request.place[len(PREFIX) :])
        base = url.path.rstrip("/").removesuffix(ROUTE) if url.path.strip("/") else "/v1"
        self._client = Client(url.copy_with(path=base + ROUTE), self.settings, request.pace)
        self._strays: set[str] = set()
        request.pace.batch_size, self.calls_at_once = 1, self.settings.concurrency
        #: Whether an answer has had a thought in it.
        self._thinks = False
        model = self._model(f"{base}/models")
        self.revision = model and served_name(self._client.secrets.hidden_in_name(model))
        self._first = self._negotiate({"model": model} if model else {})
        self._require_room(self._first)
        self._gave_a_label = word_said(self._first.text, request.answer_words) is not None
        return Function(
            self._replies,
            request.labels,
            "answers",
            name=self.board_name(request.place),
            is_paced=True,
            trouble=self._client.trouble,
            reuse=self.settings.reuse,
            # How a reply is read depends on whether an earlier one had a thought.
            finish=lambda replies: np.stack(list(map(self._row, replies))),
            may_sample="temperature" not in self._options,
        )

    def require_usable(self) -> None:
        if self._gave_a_label:
            return
        advice = (
            f"Have the prompt ask for just one of {', '.join(self.request.answer_words)}, or name "
            "the model's own words with --labels LABEL=WORD."
        )
        if self._first.is_cut or not self._first.text.strip():
            advice += " If it thinks first, allow more tokens with --set chat.max_tokens=4096."
        sample = self._client.secrets.quoted(self._first.text)
        raise InputError(f"No trial answer of the model has a label. One is {sample!r}. {advice}")

    def _model(self, path: str) -> str | None:
        """A server that lists none may well need no name."""
        names: list[str] = []
        with suppress(CallFailed):
            names = self._client.once(None, lambda got: [str(m["id"]) for m in got["data"]], path)
        if given := self.settings.model:
            # A record has the name without its folder.
            meant = [name for name in names if given in (name, served_name(name))]
            return meant[0] if len(meant) == 1 else given
        if len(names) > 1:
            some = ", ".join(map(self._client.secrets.hidden_in_name, names[:8]))
            raise InputError(
                f"The server has {len(names):,} models, such as {some}. Name one "
                "with --set chat.model=NAME."
            )
        return names[0] if names else None

    def _negotiate(self, fixed: dict[str, Any]) -> _Reply:
        """Finds the parameters that the server accepts, and gives its answer to the greeting."""
        self._limit = "max_tokens"
        waiting = [cold | one for cold in ({"temperature": 0}, {}) for one in LOGPROBS]
        while True:
            self._options = fixed | {self._limit: self.settings.max_tokens} | waiting[0]
            try:
                reply = self._client.greet(self._greeting, _reply)
                break
            except CallFailed as failure:
                # OpenAI's newer models know the limit only by this name.
                if self._limit == "max_tokens" and failure.mentions("max_completion_tokens"):
                    self._limit = "max_completion_tokens"
                elif failure.mentions("output limit was reached"):
                    raise InputError(self._too_few_tokens) from None
                elif not (waiting := _left_to_try(waiting, failure)):
                    raise self._client.refusal(failure, "OpenAI's chat completions") from None
        if "temperature" not in self._options:
            notice("The server refuses a temperature of 0, so it is asked at its own.")
        return reply

    def _require_room(self, reply: _Reply) -> None:
        """An answer that is cut short may be the start of a thought that nothing marks."""
        if self._is_unfinished(reply):
            raise InputError(self._too_few_tokens)
        words = self.request.answer_words
        said = word_said(reply.text, words)
        is_plain = said is not None and (self._thinks or len(reply.text.split()) == 1)
        if not reply.is_cut or is_plain or self.settings.max_tokens >= ROOM_TO_THINK:
            return
        try:
            whole = self._client.once(self._greeting | {self._limit: ROOM_TO_THINK}, _reply)
        except CallFailed:
            whole = reply
        gains_a_label = whole.is_cut or word_said(whole.text, words) is not None
        if end_of_thoughts(whole.text) or (said is None and gains_a_label):
            raise InputError(self._too_few_tokens)

    def _is_unfinished(self, reply: _Reply) -> bool:
        """Whether the limit came before the answer began."""
        start = end_of_thoughts(reply.text)
        self._thinks |= start > 0
        is_thinking = open_thought(reply.text) or (self._thinks and not start)
        return reply.is_cut and bool(is_thinking or not reply.text[start:].strip())

    @property
    def _too_few_tokens(self) -> str:
        limit = self.settings.max_tokens
        more = min(max(4096, 4 * limit), 100_000)
        return (
            f"The model used up its {limit:,} tokens before it gave a label, as one that thinks "
            f"first does. Allow more with --set chat.max_tokens={more}, or turn thinking off on "
            "the server."
        )

    @property
    def _greeting(self) -> dict[str, Any]:
        return self._body(*self.request.as_examples([GREETING]))

    def _body(self, example: Example) -> dict[str, Any]:
        message = {"role": "user", "content": filled(str(self.request.prompt), example)}
        return {"messages": [message], **self._options}

    def _replies(self, examples: Sequence[Example]) -> list[_Reply]:
        return [self._client.post(self._body(one), _reply) for one in examples]

    def _row(self, reply: _Reply) -> Floats:
        """The text decides. The likeliest tokens, where there are any, only guide the search."""
        if self._is_unfinished(reply):
            raise CallFailed(self._too_few_tokens.removesuffix("."))
        words = self.request.answer_words
        if (said := word_said(reply.text, words)) is None:
            if len(self._strays) < ANSWERS_QUOTED and reply.text not in self._strays:
                self._strays.add(reply.text)
                cut = ", and chat.max_tokens cut it short" if reply.is_cut else ""
                notice(f"This answer is no label{cut}: {self._client.secrets.quoted(reply.text)!r}")
            return np.full(len(words), NO_LABEL_SCORE)
        self._gave_a_label = True
        return np.asarray(with_decisions(_guide(reply, words, said), np.array([said]))[0])


def _left_to_try(waiting: list[dict[str, Any]], failure: CallFailed) -> list[dict[str, Any]]:
    """After the first of them failed."""
    tried, *rest = waiting
    if not (failure.status in (*BAD_REQUESTS, FORBIDDEN) or failure.mentions("logprobs")):
        return []
    # A server that quotes the whole request names both.
    if "logprobs" in tried and failure.mentions("temperature") and not failure.mentions("logprobs"):
        return [one for one in rest if "temperature" not in one]
    return rest


def _reply(answer: Any) -> _Reply:
    choice = answer["choices"][0]
    content = choice["message"].get("content") or ""
    text = content if isinstance(content, str) else "".join(map(_text_of, content))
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
    return _Reply(text, tokens, str(choice.get("finish_reason")).lower() in CUT_SHORT)


def _text_of(part: dict[str, Any]) -> str:
    return "" if part.get("type") in ("thinking", "reasoning") else str(part.get("text", ""))


def _guide(reply: _Reply, words: Sequence[str], said: int) -> Floats:
    """One row, from the first token after any thought that starts the said word and no other."""

    def word_of(token: str) -> int | None:
        start = token.strip(DECORATION + ".").casefold()
        found = [n for n, word in enumerate(words) if start and word.casefold().startswith(start)]
        return found[0] if len(found) == 1 else None

    start = end_of_thoughts("".join(token for token, _ in reply.tokens))
    ends = accumulate(len(token) for token, _ in reply.tokens)
    for (token, likeliest), end in zip(reply.tokens, ends, strict=True):
        if end > start and word_of(token) == said and likeliest:
            scores = np.full(len(words), -np.inf)
            for other, score in likeliest:
                if (word := word_of(other)) is not None:
                    scores[word] = np.logaddexp(scores[word], score)
            scores = np.maximum(scores, min(score for _, score in likeliest) - UNLISTED)
            return np.array([scores - np.logaddexp.reduce(scores)])
    return only(np.array([said]), len(words))
