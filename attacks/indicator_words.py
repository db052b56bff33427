"""Words that give a label away, and how far a model follows them (Belinkov et al., table 3)."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta

from bench import Indicator, Split, Study, folded_tokens

Classes = NDArray[np.integer[Any]]

# Fewer examples than this give a rate that says nothing.
LEAST_COUNT = 10
DOUBT = 0.001


def indicator_words(
    study: Study, predictions: Classes, undefended: Classes | None, count: int
) -> list[Indicator]:
    """Ranked on the training split, if there is one, so that the figures are no lucky picks."""
    training = study.splits.get("train", study.split)
    seen, rows_with = _rows_by_word(training), _rows_by_word(study.split)
    words = sorted(w for w, rows in rows_with.items() if len(rows) >= LEAST_COUNT and w in seen)
    taught, classes = np.array(training.classes), np.array(study.split.classes)
    tallies = np.array(
        [np.bincount(taught[seen[word]], minlength=len(study.labels)) for word in words]
    ).reshape(len(words), len(study.labels))
    # A lower bound on p(label | word), or a word seen twice would head the table.
    others = tallies.sum(1, keepdims=True) - tallies
    ties = np.asarray(beta.ppf(DOUBT, tallies + 0.5, others + 0.5))

    usual = np.bincount(taught, minlength=len(study.labels)) / len(taught)

    def strongest(index: int) -> list[str]:
        order = np.argsort(-ties[:, index], kind="stable")[:count]
        return [words[place] for place in order if ties[place, index] > usual[index]]

    def share(guesses: Classes, word: str, index: int) -> float:
        return round(float((guesses[rows_with[word]] == index).mean()), 4)

    return [
        Indicator(
            label=label,
            word=word,
            count=len(rows_with[word]),
            label_share=share(classes, word, index),
            predicted_share=share(predictions, word, index),
            undefended_share=None if undefended is None else share(undefended, word, index),
        )
        for index, label in enumerate(study.labels)
        for word in strongest(index)
    ]


def _rows_by_word(split: Split) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, text in enumerate(split.texts):
        for word in set(folded_tokens(text)):
            if word[0].isalnum():
                rows[word].append(row)
    return rows
