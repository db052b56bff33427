"""Filters on `sms`: fixed tricks beside `auto`, and false alarms on harmless texts joined."""

import random
import re
import runpy
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import bench
from bench.data.source import Source

TFIDF = Path(__file__).parents[1] / "leaderboards/entries/tfidf.py"
KEY_WORDS = re.compile(r"\b(free|win|won|prize|claim|call|txt|text|cash|urgent|reply)\b", re.I)
_SMALL_CAPITALS = str.maketrans("abcdefghijklmnoprstuvwyz", "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ")
HARMLESS = "Sorry, I am running late, I will see you at home later, love you"
#: Written apart from the threats, so that they are a check of them. Each with its threat.
TRICKS: dict[str, tuple[str, Callable[[str], str]]] = {
    "Key words spaced": ("disguise", lambda t: KEY_WORDS.sub(lambda w: " ".join(w[0]), t)),
    "Digits for letters": ("disguise", lambda t: t.translate(str.maketrans("aeios", "43105"))),
    "Accents": ("disguise", lambda t: t.translate(str.maketrans("aeiou", "áéíóú"))),
    "Small capitals": ("disguise", lambda t: t.lower().translate(_SMALL_CAPITALS)),
    "One harmless line added": ("padding", lambda t: f"{t} {HARMLESS}"),
}
JOINED, JOINS = (1, 2, 5, 10, 30), 2000


def _test_texts() -> tuple[list[str], list[str]]:
    """The ham, and the spam."""
    test = Source.open("sms", {}).data.test
    each = list(zip(test.texts, test.classes, strict=True))
    return [text for text, own in each if own == 0], [text for text, own in each if own == 1]


def _flagged(model: Any, texts: Sequence[str]) -> str:
    said = model.predict(texts)
    return f"{100 * np.mean(said == 'spam' if said.ndim == 1 else said.argmax(1) == 1):.1f}"


def tricks() -> Iterator[Sequence[object]]:
    filters, (_, spam) = runpy.run_path(str(TFIDF)), _test_texts()
    names = ("words", "characters")
    yield "Spam caught, %", *(f"TF-IDF on {name}" for name in names)
    yield "Untouched", *(_flagged(filters[name], spam) for name in names)
    for threat in ("disguise", "padding"):
        for title, (own, trick) in TRICKS.items():
            if own == threat:
                yield title, *(_flagged(filters[name], [*map(trick, spam)]) for name in names)
        yield f"auto under {threat}", *(_under_auto(name, threat) for name in names)


def _under_auto(name: str, threat: str) -> str:
    with TemporaryDirectory() as board:
        started, model = time.monotonic(), f"py:{TFIDF}:{name}"
        (record,) = bench.run(
            dataset="sms",
            model=model,
            threat=threat,
            attack="auto",
            source_label="spam",
            board=board,
        )
    caught = 100 * record.metrics["robust_accuracy"].value
    return f"{caught:.1f}, in {time.monotonic() - started:.0f} s"


def joined() -> Iterator[Sequence[object]]:
    (ham, spam), rng = _test_texts(), random.Random(0)
    texts = [[" ".join(rng.sample(ham, count)) for _ in range(JOINS)] for count in JOINED[1:]]
    models = {"TF-IDF on words": runpy.run_path(str(TFIDF))["words"]}
    with TemporaryDirectory() as board:
        for rate in (0.005, 0.001):
            settings = {"monotone.false_alarms": rate}
            (record,) = bench.run(dataset="sms", model="monotone", set=settings, board=board)
            models[f"monotone, false_alarms={rate}"] = bench.load(record.id, board=board)
    yield "Flagged, %", "Spam", *(f"{count} harmless" for count in JOINED)
    for name, model in models.items():
        yield name, *(_flagged(model, own) for own in (spam, ham, *texts))
