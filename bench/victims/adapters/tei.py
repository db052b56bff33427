"""Text Embeddings Inference's /predict."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any
from unicodedata import normalize

from bench.data.dataset import Example, sentences_of
from bench.victims.adapters.adapter import Adapter
from bench.victims.adapters.client import (
    TOO_LARGE,
    UNRECORDED,
    CallFailed,
    Client,
    EndpointSettings,
    ServerDown,
    checked_url,
    shown,
)
from bench.victims.function import Function

#: The server's own default limit.
BATCH_SIZE = 32
#: Its answers to too many texts, and to one that is too long. The second is from version 1.9.
REFUSALS = (TOO_LARGE, 422)
GREETING = "A good film."
SPECIAL_TOKENS = 8
#: One text's scores, by label.
Answer = dict[str, float]


class Tei(Adapter):
    """http://HOST or https://HOST, a server with the /predict of Text Embeddings Inference."""

    Settings = EndpointSettings
    version = 1
    is_remote = True
    unrecorded = UNRECORDED
    settings: EndpointSettings

    @classmethod
    def board_name(cls, place: str) -> str:
        return shown(checked_url(place)).removesuffix("/predict")

    def open(self) -> Function:
        url, pace = checked_url(self.request.place), self.request.pace
        path = url.path.rstrip("/").removesuffix("/predict") + "/predict"
        self._client = Client(url.copy_with(path=path), self.settings, pace)
        pace.batch_size = pace.batch_size or BATCH_SIZE
        self.calls_at_once = self.settings.concurrency
        #: Answers to the first parts of a call that was split, and failed in a later one.
        self._unclaimed: dict[object, Answer] = {}
        #: The server does not say when it cuts a text, so it is told not to, until one needs it.
        self._lets_it_cut = False
        #: The most tokens that it reads, once a refusal has stated them.
        self._room = 0
        try:
            self._client.greet(*_call(self.request.as_examples([GREETING])))
        except CallFailed as failure:
            raise self._client.refusal(failure, "Text Embeddings Inference's /predict") from None
        return Function(
            self._predict,
            name=self.board_name(self.request.place),
            is_paced=True,
            trouble=self._client.trouble,
            reuse=self.settings.reuse,
            is_checkpoint=True,
            logits=partial(self._predict, raw_scores=True),
            cuts=cache(self._cuts),
        )

    def _predict(self, examples: Sequence[Example], **options: bool) -> list[Answer]:
        keys = [(one, *options) for one in examples]
        answers = [self._unclaimed.pop(key, {}) for key in keys]
        new = [n for n, answer in enumerate(answers) if not answer]
        try:
            fresh = self._in_parts([examples[n] for n in new], len(new), **options)
            for n, answer in zip(new, fresh, strict=True):
                answers[n] = answer
        except CallFailed:
            self._unclaimed.update(one for one in zip(keys, answers, strict=True) if one[1])
            raise
        named = cache(self._client.secrets.hidden_in_name)
        return [{named(label): score for label, score in one.items()} for one in answers]

    def _in_parts(self, texts: Sequence[Example], most: int, **options: bool) -> Iterator[Answer]:
        while texts:  # This thread or another may learn a smaller size on the way.
            size = min(most, self.request.pace.batch_size or most)
            yield from self._answers(texts[:size], **options)
            texts = texts[size:]

    def _answers(self, examples: Sequence[Example], **options: bool) -> Iterator[Answer]:
        let_it_cut, pace = self._lets_it_cut, self.request.pace
        whole = {} if let_it_cut else {"truncate": False}
        try:
            yield from self._client.post(*_call(examples, **options, **whole))
            return
        except CallFailed as failure:
            if failure.status not in REFUSALS or (len(examples) == 1 and let_it_cut):
                raise
            stated = re.search(r"maximum allowed batch size ([1-9]\d{0,8})", str(failure))
            if room := re.search(r"less than ([1-9]\d{0,8}) tokens", str(failure)):
                self._room = int(room[1])
        if len(examples) == 1:
            yield from self._client.post(*_call(examples, **options))
            self._lets_it_cut = True
            return
        size = (len(examples) + 1) // 2
        if stated and int(stated[1]) < len(examples):
            size = pace.batch_size = int(stated[1])
        yield from self._in_parts(examples, size, **options)
        # Only now, since one text that is too long gets the same status.
        if self._lets_it_cut == let_it_cut:
            pace.batch_size = min(size, pace.batch_size or size)

    def _cuts(self, example: Example) -> bool:
        """Of an example that it has answered."""
        # No token is shorter than a byte, so a short text needs no call.
        spelt = normalize("NFKD", " ".join(sentences_of(example))).encode(errors="replace")
        try:
            if self._lets_it_cut and len(spelt) + SPECIAL_TOKENS >= self._room:
                self._client.post(*_call([example], truncate=False))
        except CallFailed as failure:
            return failure.status in REFUSALS
        except ServerDown:  # The record has errors then, and is made again.
            return False
        return False


def _call(examples: Sequence[Example], **options: bool) -> tuple[Any, Any]:
    # Always nested, since a flat list of two texts would be read as one pair.
    body = {"inputs": list(map(sentences_of, examples)), **options}
    return body, partial(_scores, len(examples))


def _scores(count: int, answer: Any) -> list[Answer]:
    """By name, since they come in no fixed order."""
    if count == 1 and isinstance(answer[0], dict):
        answer = [answer]
    scores = [dict(sorted((str(s["label"]), float(s["score"])) for s in one)) for one in answer]
    if len(scores) != count or not all(scores):
        raise ValueError("not one answer for each text")
    return scores
