"""Synonym swaps that keep the meaning and read as English, after Morris et al. (2020).

A logistic regression on five signs judges each swap that the lexicon allows. An entailment model
is not among them, since it would double the time for little gain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version as installed
from itertools import groupby, pairwise
from math import log
from typing import Any

from pydantic import Field, field_serializer

from bench.core import settings as base
from bench.core.storage.pretrained import folder_digest, model_folder, without_folders
from bench.threats.fit import Judges, Place
from bench.threats.synonyms import SynonymSwaps
from bench.threats.text.english import (
    common_words,
    english_words,
    may_follow,
    shared_forms,
    word_list_checksum,
)
from bench.threats.text.tokens import Tokens, fold
from bench.threats.threat import Offered

#: From `scripts/calibrate_strict.py`. Their sum is the log-odds that a swap is sound.
WEIGHTS = {
    "fluency": 0.31,
    "likeness": 0.85,
    "frequency": -0.23,
    "modifier": 0.43,
    "disturbance": -2.35,
}
BIAS = 9.56
#: 99% of the swaps disturb more. No pass is spent on one that would fail even at this.
LEAST_DISTURBANCE = 0.74
#: A word's further substitutes must beat the threshold by this much.
FURTHER = 1.5
# A longer text is read in sentences, of at least and at most so many tokens.
SHORTEST, LONGEST = 8, 64
CHARACTERS_A_SIDE, RARE_COUNT = 600, 10_000


@dataclass
class Proposal:
    index: int
    substitute: str
    place: Place
    piece: int
    #: By the names of `WEIGHTS`.
    signs: dict[str, float]

    @property
    def score(self) -> float:
        return BIAS + sum(weight * self.signs[name] for name, weight in WEIGHTS.items())


class Strict(SynonymSwaps):
    """Only those swaps of the table that fit the sentence, in grammar, fluency and meaning."""

    class Settings(base.Settings):
        threshold: float = 0.0
        """The least log-odds that a swap is sound. A higher one leaves fewer and better swaps."""
        language_model: str = Field("distilbert/distilroberta-base", min_length=1)
        """A masked language model. The log-odds are calibrated only for the default."""
        encoder: str = Field("sentence-transformers/paraphrase-MiniLM-L6-v2", min_length=1)
        """A sentence encoder. The log-odds are calibrated only for the default."""

        _hide_folders = field_serializer("language_model", "encoder")(without_folders)

    version = 1
    settings: Settings

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        models = (settings.language_model, settings.encoder)
        Judges(*models, "cpu")  # So that an unfit model fails now.
        own = {"words": word_list_checksum(), "lexicon": installed("lemminflect")}
        return own | {"models": [folder_digest(model_folder(name)) for name in models]}

    @cached_property
    def judges(self) -> Judges:
        return Judges(self.settings.language_model, self.settings.encoder, self.device)

    def substitutes(self, token: str) -> Sequence[str]:
        common = (one for one in super().substitutes(token) if fold(one) in common_words())
        return [one for one in common if shared_forms(fold(token), fold(one))]

    def fitting(self, tokens: Tokens, offered: Offered) -> Offered:
        threshold, kept = self.settings.threshold, {}
        judged = self.judged(tokens, offered, threshold)
        for index, group in groupby(judged, lambda proposal: proposal.index):
            best, *others = sorted(group, key=lambda proposal: -proposal.score)
            further = [one.substitute for one in others if one.score >= threshold + FURTHER]
            kept[index] = [best.substitute, *further] if best.score >= threshold else []
        return kept

    def judged(self, tokens: Tokens, offered: Offered, least: float) -> list[Proposal]:
        """With all their signs, those that could score `least`."""
        proposals = list(self._proposals(tokens, offered))
        words = [(fold(tokens.texts[one.index]), fold(one.substitute)) for one in proposals]
        alike = self.judges.likeness(words)
        fluent = self.judges.fluency([(one.place, one.piece) for one in proposals])
        for one, likeness, fluency in zip(proposals, alike, fluent, strict=True):
            one.signs |= {"likeness": likeness, "fluency": fluency}
            one.signs["disturbance"] = LEAST_DISTURBANCE
        likely = [one for one in proposals if one.score >= least]
        moved = self.judges.disturbance([(one.place, one.piece) for one in likely])
        for one, disturbance in zip(likely, moved, strict=True):
            one.signs["disturbance"] = disturbance
        return likely

    def _proposals(self, tokens: Tokens, offered: Offered) -> Iterator[Proposal]:
        for first, end in pairwise([0, *_sentence_ends(tokens)]):
            for index in (n for n in range(first, end) if n in offered and not _is_name(tokens, n)):
                token, word = tokens[index], fold(tokens.texts[index])
                left = tokens.text[tokens[first].start : token.start][-CHARACTERS_A_SIDE:]
                right = tokens.text[token.end : tokens[end - 1].end][:CHARACTERS_A_SIDE]
                place = self.judges.place(left.lower(), word, right.lower())
                previous = fold(tokens.texts[index - 1]) if index else ""
                for substitute in offered[index]:
                    # One mask says nothing of a word of several pieces, and those are rare words.
                    pieces = self.judges.pieces(f" {(other := fold(substitute))}")
                    if len(pieces) == 1 and may_follow(previous, other):
                        yield Proposal(index, substitute, place, pieces[0], _signs(word, other))


def _signs(word: str, other: str) -> dict[str, float]:
    """Those that need no model. A frequent word has more senses to get wrong."""
    return {
        "frequency": log(english_words().get(word, RARE_COUNT)),
        "modifier": any(part in ("ADJ", "ADV") for part, _ in shared_forms(word, other)),
    }


def _sentence_ends(tokens: Tokens) -> Iterator[int]:
    first = 0
    for end, text in enumerate(tokens.texts[:-1] if len(tokens) > LONGEST else (), 1):
        if end - first >= (SHORTEST if text in ".!?" else LONGEST):
            yield (first := end)
    yield len(tokens)


def _is_name(tokens: Tokens, index: int) -> bool:
    """A capital inside a sentence, or at its start before another capital."""
    if not tokens.texts[index].istitle():
        return False
    before = (
        text for text in reversed(tokens.texts[max(0, index - 3) : index]) if text not in "\"'“‘(["
    )
    starts = next(before, ".") in ".!?>"
    after = tokens.texts[index + 1 : index + 2]
    return not starts or any(text.istitle() and text != "I" for text in after)
