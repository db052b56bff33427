"""Importing TextAttack without its downloads, and handing it a model."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.core.arrays import Floats
from bench.core.errors import BenchError, InputError, describe
from bench.core.files import write_atomically
from bench.core.storage import cache as store
from bench.data.dataset import Example
from bench.victims.batching import Batcher
from bench.victims.victim import Victim


@cache
def import_textattack() -> Any:
    """On its first import it fetches NLTK's and Stanza's data, unless a marker says that it has."""
    if "TA_CACHE_DIR" not in os.environ:
        folder = store.root() / "textattack"
        write_atomically(folder / "post_install_check_3", b"")
        os.environ["TA_CACHE_DIR"] = str(folder)
    try:
        with _stop_words_for_the_import():
            return import_module("textattack")
    except Exception as error:
        raise InputError(
            f"TextAttack cannot be imported ({describe(error).splitlines()[0]}). Install bench's "
            "extra in an environment of its own: pip install '.[textattack]' in its checkout."
        ) from None


def _stop_words_for_the_import() -> AbstractContextManager[object]:
    """Its text augmenters read NLTK's list as they are imported, and bench uses none of them.

    Attack recipes read the list later, and so get the real one or fail.
    """
    corpus = import_module("nltk.corpus")
    try:
        corpus.stopwords.words("english")
    except LookupError:
        return patch.dict(vars(corpus), stopwords=SimpleNamespace(words=lambda language: []))
    return nullcontext()


def model_wrapper(victim: Victim, seed: int | None = None) -> Any:
    """A TextAttack `ModelWrapper`. A randomised model draws afresh for each text."""
    batcher, rng = Batcher(victim), np.random.default_rng(seed)

    class Wrapper(import_textattack().models.wrappers.ModelWrapper):  # type: ignore[misc]
        model = victim

        def __call__(self, texts: Sequence[Example], **_: object) -> Floats:
            scores, failures = batcher.predict(texts, rng.integers(2**63, size=len(texts)))
            for failure in failures.values():
                raise BenchError(f"The model failed: {failure}")
            return np.exp(scores)

    return Wrapper()
