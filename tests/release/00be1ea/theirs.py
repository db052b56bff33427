"""A user's own functions."""

import math

WEIGHTS = {"good": 2.1, "great": 3.2, "fine": 0.7, "decent": 0.4, "grand": 2.5, "story": 0.6}
WEIGHTS |= {"bad": -2.3, "awful": -3.1, "poor": -0.9, "lousy": -2.5, "dire": -4, "movie": -0.7}


def chance(text):
    return 1 / (1 + math.exp(-0.1 - sum(WEIGHTS.get(word, 0) for word in text.split())))


def predict(texts):
    return [[1 - chance(text), chance(text)] for text in texts]


def by_label(texts):
    return [{"neg": 1 - chance(text), "rude": 0.3} for text in texts]
