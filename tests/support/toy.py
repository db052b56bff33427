"""Small tables, data and models whose right answers can be worked out by hand."""

import csv
import random

import numpy as np
import torch

import bench
from bench import registry
from bench.data.dataset import Split
from bench.evaluation.protocol import ProtocolSettings
from bench.evaluation.trial import Trial
from bench.text.synonyms import load_synonyms
from bench.text.threat import Threat
from bench.text.vocabulary import Vocabulary, pad

ATTACKS = registry.names("attack")
MODELS = registry.names("model")
DEFENSES = registry.names("defense")

TABLE = {
    "good": ["fine", "decent"],
    "great": ["fine", "grand"],
    "bad": ["poor", "lousy"],
    "awful": ["poor", "dire"],
    "fine": ["okay", "good"],
    "poor": ["okay"],
    "film": ["movie", "picture"],
    "plot": ["story"],
}
NEUTRAL = ["the", "a", "film", "plot", "cast", "was", "is", "quite", "so", ","]


def reviews(count=120):
    rng = random.Random(0)
    rows = []
    for index in range(count):
        label = ("neg", "pos")[index % 2]
        words = rng.choices(NEUTRAL, k=rng.randint(2, 6))
        clue = rng.choice(["good", "great"] if label == "pos" else ["bad", "awful"])
        words.insert(rng.randint(0, len(words)), clue)
        rows.append((" ".join([*words, "!" * (index % 3)]).strip(), label))
    return rows


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def flips_when(condition):
    """A model that says class 1, unless `condition(text)`."""
    return lambda texts: [[0.9, 0.1] if condition(text) else [0.1, 0.9] for text in texts]


def weighted(weights, bias=0.0, scale=1.0):
    """A model whose logit for class 1 is `bias` plus the weights of the text's words."""

    def predict(texts):
        sums = [bias + sum(weights.get(word, 0.0) for word in text.split()) for text in texts]
        return [[-7.0, scale * total - 7.0] for total in sums]

    return predict


def attack_texts(predict, texts, table, attack="pwws", **flags):
    """Attack texts that all have the label 1. Gives the record, and its outcomes by row."""
    record = bench.evaluate(
        predict, texts, [1] * len(texts), attack=attack, synonyms=table, **flags
    )
    return record, sorted(record.outcomes, key=lambda outcome: outcome.row)


def trial_of(victim, texts, table, protocol=None, fingerprint=None, **limits):
    threat = Threat(load_synonyms(table), **limits)
    split = Split(texts, [1] * len(texts))
    settings = ProtocolSettings(**(protocol or {}))
    return Trial(victim, fingerprint, split, ["no", "yes"], threat, settings, seed=0)


def run_attack(trial, attack, **settings):
    plugin = registry.load("attack", attack, bench.Attack) if isinstance(attack, str) else attack
    rows = range(len(trial.split))
    return trial.attack_outcomes(rows, plugin(plugin.Settings(**settings)), "attack", "1")[0]


def vocabulary():
    return Vocabulary.of_training([text for text, _ in reviews()], load_synonyms(TABLE), 0)


def defended(defense="orig", model="bow", classes=2, dropout=0.0, **settings):
    """An untrained model under a defense, on random vectors."""
    torch.manual_seed(0)
    words = vocabulary()
    vectors = torch.randn(len(words), 12, device="cpu")
    vectors[:2] = 0
    network = registry.load("model", model, bench.Model)
    wrapper = registry.load("defense", defense, bench.Defense)
    built = network(network.Settings(hidden=16, dropout=dropout), vectors, classes)
    return wrapper(wrapper.Settings(**settings), built, words).eval()


def batch_of(defense, texts, labels):
    words = pad([defense.vocabulary.encode(text, 300) for text in texts])
    return bench.Batch(texts, torch.from_numpy(words), torch.from_numpy(np.array(labels)))
