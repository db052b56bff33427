"""One small victim of each kind, whose boundary a test may move."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from bench.defenses.normalise import Normalise
from bench.defenses.spelling import Spelling

import bench
from bench.contracts.toy import CPU, defended, threat_model
from bench.victims.adapters.hub import HubVictim
from bench.victims.purifier import Purified
from checkpoints import save_classifier
from harness import evaluator_of

# `fone` is also a typo of `fine`. No model has seen it, or `yarn`.
TABLE = {"good": ["fine", "decent"], "bad": ["poor"], "fine": ["fone"], "plot": ["story", "yarn"]}
VICTIMS = ["bow", "cnn", "lstm", "ibp", "pairs", "bert", "hub bert", "hub roberta"]
VICTIMS += ["normalise", "spelling"]


@cache
def opened(name):
    """The victim, and the bias of its second class."""
    if name.startswith("hub"):
        with TemporaryDirectory() as folder:
            victim = HubVictim(save_classifier(Path(folder), name[4:]), CPU)
        return victim, [*victim.network.parameters()][-1]
    if name in ("normalise", "spelling"):
        plugin, (inner, bias) = Normalise if name == "normalise" else Spelling, opened("cnn")
        return Purified(inner, plugin(plugin.Settings(), None)), bias
    kinds = {"ibp": ("ibp", "cnn"), "pairs": ("orig", "decomatt", True)}
    victim = defended(*kinds.get(name, ("orig", name))).victim()
    return victim, [*victim.model.classifier.parameters()][-1]


def evaluator_for(name, threat, text, **limits):
    split = bench.Split([text], [1], ["so poor"] if name == "pairs" else None)
    usual = evaluator_of(opened(name)[0], [], TABLE)
    return replace(usual, split=split, threat=threat_model(threat, TABLE, **limits))


def margins_of(evaluator, texts):
    examples = [evaluator.split.example(0, text) for text in texts]
    scores = evaluator.victim.predict(examples, np.zeros(len(texts), int))
    return scores[:, 1] - scores[:, 0]
