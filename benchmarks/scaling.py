"""How time and memory grow with the examples, their length and the classes."""

from dataclasses import replace

import numpy as np

from bench.data.dataset import Split
from bench.threats.text.tokens import Tokens
from bench.victims.word_victim import WordVictim
from benchmarks.cases import evaluator_for, training_for
from benchmarks.measuring import Figures
from benchmarks.ours import attacked

LONG_EXAMPLES = 200
EXTREME_EXAMPLES = 20


def by_examples(model: str, attack: str, examples: int) -> Figures:
    return {"seconds": attacked(evaluator_for("imdb", model, examples), attack, examples)[1]}


def by_length(model: str, tokens: int) -> Figures:
    """The same reviews at each length, labelled as the model sees them, so all are attacked."""
    evaluator = evaluator_for("imdb", model, 10 * LONG_EXAMPLES)
    texts = [text for text in evaluator.split.texts if len(Tokens(text)) == 300][:LONG_EXAMPLES]
    texts = [text[: Tokens(text)[tokens - 1].end] for text in texts]
    classes = replace(evaluator, split=Split(texts, [0] * len(texts))).predictions()[0]
    evaluator = replace(evaluator, split=Split(texts, classes.tolist()))
    return {"seconds": attacked(evaluator, "pwws", len(texts))[1]}


def at_the_extreme(model: str, attack: str, tokens: int, classes: int) -> Figures:
    """An untrained model that no swap fools, so that each search runs to its end."""
    trained = training_for("imdb", model, set={f"{model}.max_tokens": tokens})
    labels = [str(index) for index in range(classes)]
    spec = trained.cell.spec.but(system=trained.cell.spec.system.but(labels=tuple(labels)))
    trained = replace(trained, cell=replace(trained.cell, spec=spec))
    victim = trained.untrained(trained.initial_vectors()[0]).eval().victim()
    assert isinstance(victim, WordVictim)
    *_, last_bias = victim.model.classifier.parameters()  # type: ignore[union-attr]
    last_bias.data[0] = 10
    evaluator = evaluator_for("imdb", "bow", 1000)
    joined = np.array_split(np.array(evaluator.split.texts), EXTREME_EXAMPLES)
    texts = [text[: Tokens(text)[tokens - 1].end] for text in map(" ".join, joined)]
    evaluator = replace(
        evaluator, victim=victim, labels=labels, split=Split(texts, [0] * len(texts))
    )
    return {"seconds": attacked(evaluator, attack, len(texts))[1]}
