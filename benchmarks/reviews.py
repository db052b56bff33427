"""Whole reviews on a transformer: auto against TextAttack, and how its time grows."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from bench.core.registry import Choice
from bench.data.dataset import Split
from bench.data.splits import evaluation_sample
from bench.search.attack import Attack
from bench.search.attack_run import attack_outcomes
from bench.search.evaluator import Evaluator
from bench.spec.plugins import facts_of
from bench.threats.text.tokens import Tokens
from benchmarks.cases import DISTILBERT, on_the_whole_split
from benchmarks.measuring import Figures, isolated

MODELS = {"distilbert": DISTILBERT, "flan-t5": "prompt:google/flan-t5-small"}
PROMPT = "{text}\nPositive or negative?"
# TextAttack's time grows with the square of the length, so longer ones would only favour us.
COMPARED, MOST_TOKENS = 6, 200
SAMPLE = 200


def _evaluator(model: str) -> Evaluator:
    """On the sample of 200, with one thread and no cache."""
    with TemporaryDirectory() as folder:
        (prompt := Path(folder, "prompt.txt")).write_text(PROMPT)
        flags = {"prompt": str(prompt)} if MODELS[model].startswith("prompt:") else {}
        evaluator = on_the_whole_split("imdb", MODELS[model], **flags)
    torch.set_num_threads(1)
    sample = evaluator.split.take(evaluation_sample(evaluator.split, SAMPLE))
    return replace(evaluator, split=sample, fingerprint=None)


def _on_short_ones(model: str) -> Evaluator:
    split = (evaluator := _evaluator(model)).split
    rows = [row for row, text in enumerate(split.texts) if len(Tokens(text)) <= MOST_TOKENS]
    return replace(evaluator, split=split.take(rows[:COMPARED]))


def _under_auto(evaluator: Evaluator, effort: int) -> Figures:
    auto = Choice.of("attack", Attack, "auto", {"version": 3, "effort": effort})
    rows, started = range(len(evaluator.split)), time.process_time()
    outcomes, _ = attack_outcomes(evaluator, rows, auto.plugin(auto.settings), facts_of(auto))
    return {"seconds": time.process_time() - started, "held": [one.stands for one in outcomes]}


def ours(model: str, effort: int) -> Figures:
    return _under_auto(_on_short_ones(model), effort)


def theirs(model: str) -> Figures:
    from benchmarks.theirs import outcomes, wrapper_of

    evaluator, started = _on_short_ones(model), time.process_time()
    # Larger batches of texts this long are no faster on a CPU.
    held, _ = outcomes(evaluator, "pwws", wrapper_of(evaluator.victim), batch_size=8, share=1)
    return {"seconds": time.process_time() - started, "held": held}


def of_size(reviews: int, tokens: int) -> Figures:
    """The starts of long reviews, labelled as the model sees them, so that all are attacked."""
    evaluator = _evaluator("distilbert")
    texts = [text for text in evaluator.split.texts if len(Tokens(text)) >= 300][:reviews]
    texts = [text[: Tokens(text)[tokens - 1].end] for text in texts]
    classes = replace(evaluator, split=Split(texts, [0] * reviews)).predictions()[0].tolist()
    # Another victim, which remembers none of those passes.
    return _under_auto(replace(_evaluator("distilbert"), split=Split(texts, classes)), effort=4)


def compared() -> Iterator[Sequence[object]]:
    yield f"{COMPARED} reviews", "Search", "Held", "CPU seconds", "Ratio"
    for model in MODELS:
        sides = {"TextAttack's PWWS": (pwws := isolated("reviews.theirs", model))}
        sides |= {f"auto, effort {n}": isolated("reviews.ours", model, n) for n in (1, 4)}
        for name, side in sides.items():
            ratio = pwws["seconds"] / side["seconds"]
            yield model, name, sum(side["held"]), f"{side['seconds']:.1f}", f"{ratio:.0f}"


def growth() -> Iterator[Sequence[object]]:
    yield "DistilBERT, effort 4: reviews", "Tokens", "CPU seconds", "MB"
    for size in ((6, 30), (60, 30), (6, 300)):
        found = isolated("reviews.of_size", *size)
        yield *size, f"{found['seconds']:.1f}", f"{found['megabytes']:,.0f}"
