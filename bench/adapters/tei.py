"""Text Embeddings Inference's /predict."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from bench.adapters.adapter import Adapter
from bench.adapters.client import (
    TOO_LARGE,
    CallFailed,
    Client,
    EndpointSettings,
    checked_url,
    shown,
)
from bench.data.dataset import Example, sentences_of
from bench.victims.function import Function

#: The server's own default limit.
BATCH_SIZE = 32
GREETING = "A good film."


class Tei(Adapter):
    """http://HOST or https://HOST, a server with the /predict of Text Embeddings Inference."""

    Settings = EndpointSettings
    version = 1
    is_remote = True
    unrecorded = ("timeout", "retries")

    @classmethod
    def board_name(cls, place: str) -> str:
        return shown(checked_url(place)).removesuffix("/predict")

    def open(self) -> Function:
        url, pace = checked_url(self.request.place), self.request.pace
        path = url.path.rstrip("/").removesuffix("/predict") + "/predict"
        self._client = Client(url.copy_with(path=path), self.settings, pace)
        pace.batch_size = pace.batch_size or BATCH_SIZE
        try:
            self._client.greet(*_call([(GREETING, GREETING) if self.request.pairs else GREETING]))
        except CallFailed as failure:
            raise self._client.refusal(failure, "Text Embeddings Inference's /predict") from None
        return Function(
            self._predict,
            name=self.board_name(self.request.place),
            is_paced=True,
            trouble=self._client.trouble,
        )

    def _predict(self, examples: Sequence[Example]) -> list[dict[str, float]]:
        try:
            return list(self._client.post(*_call(examples)))
        except CallFailed as failure:
            if failure.status != TOO_LARGE or len(examples) == 1:
                raise
        half, pace = (len(examples) + 1) // 2, self.request.pace
        answers = self._predict(examples[:half]) + self._predict(examples[half:])
        # Only now, since one text that is too long gets the same status.
        pace.batch_size = min(half, pace.batch_size or half)
        return answers


def _call(examples: Sequence[Example]) -> tuple[Any, Any]:
    # Always nested, since a flat list of two texts would be read as one pair.
    return {"inputs": list(map(sentences_of, examples))}, partial(_scores, len(examples))


def _scores(count: int, answer: Any) -> list[dict[str, float]]:
    """By name, since they come in no fixed order."""
    if count == 1 and isinstance(answer[0], dict):
        answer = [answer]
    scores = [dict(sorted((str(s["label"]), float(s["score"])) for s in one)) for one in answer]
    if len(scores) != count or not all(scores):
        raise ValueError("not one answer for each text")
    return scores
