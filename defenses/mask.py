"""RanMASK (Zeng et al., 2023, arXiv:2105.03743)."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import comb
from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from bench import Smoothing, Target, VoteSettings

# One token to every model, whatever word it hides, and one piece to a transformer.
MASK = "_"


class RandomMasking(Smoothing):
    """Votes over copies with most words masked. It certifies replaced words, with a confidence."""

    class Settings(VoteSettings):
        rate: float = Field(0.8, gt=0, lt=1)
        """Share of a text's tokens that a copy masks. Up to a half, no edit can be certified."""
        masks: Literal["run", "token"] = "run"
        """One mask for each run of hidden tokens, or for each token as in the paper. That makes a
        copy several times as long, and drowns the shown words in a model that takes their mean."""

    version = 1
    trains_on = None
    # Of 0.8, 0.85, 0.9 and 0.95, it certified most at three edits on validation, with `bow`.
    dataset_defaults = {"agnews": {"rate": 0.9}}
    settings: Settings

    def copies(self, tokens: Sequence[str], count: int, rng: Generator) -> Iterable[Iterable[str]]:
        places = rng.permuted(np.tile(np.arange(len(tokens)), (count, 1)), axis=1)
        most = 1 if self.settings.masks == "run" else len(tokens)
        for shown in np.sort(places[:, : self.shown(len(tokens))]).tolist():
            copy, done = list[str](), 0
            for place in shown:
                copy += [MASK] * min(most, place - done)
                copy.append(tokens[place])
                done = place + 1
            yield copy + [MASK] * min(most, len(tokens) - done)

    def covers(self, target: Target) -> bool:
        """An edit that changes the number of tokens changes how every copy is drawn."""
        return target.any_edits.only_replaces if target.any_edits else target.is_word_for_word

    def least_share(self, target: Target, share: float, edits: int) -> float:
        """Each copy that shows a replaced token counts as lost."""
        tokens = min(len(target.tokens), self.model.settings.max_tokens)
        shown = self.shown(tokens)
        return share - (1 - comb(max(0, tokens - edits), shown) / comb(tokens, shown))

    def shown(self, tokens: int) -> int:
        """Rounded down, but at least one."""
        return min(tokens, max(1, int(tokens * (1 - Fraction(str(self.settings.rate))))))
