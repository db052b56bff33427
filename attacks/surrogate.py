"""A guess at the model's odds as a sum over the changed words, which every answer improves."""

import numpy as np
from numpy.random import Generator
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array, vstack

from bench import Candidates, Target

from .climb import Array

# The cost of a fit grows as the cube of its answers, so older ones are folded into the prior.
MOST_ANSWERS = 192
# Against 1 for an effect: the variances of what no sum explains, and of the odds' level.
NOISE, LEVEL = 0.1, 100.0


class Surrogate:
    """Bayesian linear regression. An option's effect is that of changing its word, plus its own.

    A word has the same effects wherever it stands, so a long text has fewer to learn.
    """

    def __init__(self, target: Target, rng: Generator) -> None:
        self.target, self.rng = target, rng
        words: dict[tuple[str, ...], int] = {}
        self._word = np.array([words.setdefault(own, len(words)) for own in target.options])
        #: (words, choices). The first choice is the original, so its place holds the word's effect.
        self._prior = np.zeros((len(words), target.is_option.shape[1]))
        self._is_option = np.arange(self._prior.shape[1]) < np.array([*map(len, words)])[:, None]
        self._features, self._odds = csr_array((0, self._prior.size)), np.empty(0)

    def learn(self, candidates: Candidates, odds: Array) -> None:
        if len(self._odds) >= MOST_ANSWERS:
            (self._prior,) = self._fitted(np.zeros(1))
            best = self._odds.argsort(kind="stable")[: MOST_ANSWERS // 4]
            self._features, self._odds = self._features[best], self._odds[best]
        rows, positions = candidates.nonzero()
        changed = self._word[positions] * self._prior.shape[1]
        places = np.tile(rows, 2), np.concatenate([changed, changed + candidates[rows, positions]])
        new = csr_array((np.ones(2 * len(rows)), places), (len(candidates), self._prior.size))
        self._features = vstack([self._features, new], format="csr")
        self._odds = np.concatenate([self._odds, odds])

    def effects(self, boldness: Array) -> Array:
        """On the odds, (count, positions, choices). Boldness 0 gives the best guess, and 1 a draw
        from all that the answers allow."""
        fitted = self._fitted(np.append(boldness, 0))
        weights, luck = fitted[:-1], fitted[:-1] - fitted[-1]
        # One of many options always draws a lucky effect, so a word would never be left as it is.
        # In every other draw that luck only picks the option.
        best = np.where(self._is_option, weights, np.inf)[..., 1:].argmin(-1)[..., None] + 1
        weights[1::2, :, :1] -= np.take_along_axis(luck, best, -1)[1::2]
        weights[..., 1:] += weights[..., :1]
        weights[..., 0] = 0
        return weights[:, self._word]

    def _fitted(self, boldness: Array) -> Array:
        """Draws from the prior, each moved to agree with the answers."""
        features, count = self._features, len(self._odds)
        kernel = cho_factor((features @ features.T).toarray() + LEVEL + NOISE * np.eye(count))
        unexplained = self._odds - features @ self._prior.ravel()
        unexplained -= unexplained.mean()
        scale = np.sqrt(unexplained @ cho_solve(kernel, unexplained) / count) or 1.0
        noise = self.rng.standard_normal((len(boldness), self._prior.size), dtype=np.float32)
        drawn = scale * boldness[:, None] * noise
        drawn += (features.T @ cho_solve(kernel, unexplained[:, None] - features @ drawn.T)).T
        return np.asarray(self._prior + drawn.reshape(-1, *self._prior.shape))
