"""An attempt to prove one example, and the candidates that it scores on the way."""

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.results.outcome import Proof
from bench.search.requests import Asking, Work
from bench.search.state import SearchState
from bench.threats.text.edits import Edits

# Within this of a tie, the plain path decides, and not a fast scorer: they agree to 1e-4.
NEAR_TIE = 1e-2
# Two answers to one text may differ by this much in a log-probability, through rounding.
ROUNDING = 1e-3


class Found(Exception):
    """A candidate fools the model."""


class ProofAttempt:
    def __init__(self, state: SearchState) -> None:
        self.state, self.target = state, state.target
        self.has_begun = False
        self.proof: Proof | None = None
        #: A candidate that fools the plain path, though not the fast scorer.
        self.near_tie: Ints | None = None
        self.strongest, self._its_scores = self.target.original, np.empty(0)
        self._least_margin = np.inf

    def margins(self, candidates: Edits) -> Asking[Floats]:
        """Raises `Found` if one of them fools the model."""
        state, deterministic = self.state, self.state.victim.deterministic
        scores = yield from state.spend(candidates)
        margins = self.target.margin(scores)
        if len(margins) and margins[best := margins.argmin()] < self._least_margin:
            self.strongest, self._its_scores = candidates[best], scores[best].copy()
            self._least_margin = margins[best]
            state.memory.add([state.memory.key(self.strongest)], scores[best, None])
            is_clear = margins[best] <= (-NEAR_TIE if deterministic else 0)
            if is_clear and (yield from state.fools(self.strongest)):
                raise Found
        if deterministic and (close := margins < NEAR_TIE).any():
            doubtful = candidates[close.nonzero()[0]]
            if (wrong := self.target.is_wrong((yield from self.plain(doubtful)))).any():
                self.strongest = self.near_tie = doubtful[wrong.argmax()]
                raise Found
        return margins

    def plain(self, candidates: Ints) -> Asking[Floats]:
        """Their scores by the referee's path, which count as no queries."""
        texts = [self.target.example(self.target.render(candidate)) for candidate in candidates]
        return (yield Work("plain", self.target, texts))

    def is_sound(self) -> Asking[bool]:
        """Whether a proof may rest on the scores that it saw."""
        state = self.state
        if not (state.victim.deterministic and state.is_exact):
            return False
        if not len(self._its_scores):
            return True
        # A model that answers the closest call differently when asked again is never proven.
        (again,) = yield from self.plain(self.strongest[None])
        return bool(np.allclose(again, self._its_scores, atol=ROUNDING, rtol=ROUNDING))
