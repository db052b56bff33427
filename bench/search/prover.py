"""Deciding an example outright. Only the harness does this, so no attack can forge a proof."""

from contextlib import suppress

from bench.core.arrays import Ints
from bench.proofs.enumeration import level_sizes
from bench.records.outcome import Proof
from bench.search.certifiers import CERTIFIERS
from bench.search.requests import Asking, Decide
from bench.search.state import SearchState
from bench.search.trials import Found, Trials


class Prover:
    def __init__(self, state: SearchState) -> None:
        self.trials, self.was_asked = Trials(state), False
        self.proof: Proof | None = None

    def decide(self, request: Decide) -> Asking[Ints]:
        """The strongest candidate that it saw. Sets `proof` if there is none that fools."""
        state = self.trials.state
        room = request.budget
        if state.max_queries is not None:
            room = min(room, state.max_queries - state.queries)
        if request.whole and sum(level_sizes(state.target, room)) > room:
            return state.target.original
        self.was_asked = True
        with suppress(Found):
            for certifier in (kind(self.trials, request) for kind in CERTIFIERS):
                if not self.proof and certifier.applies():
                    self.proof = yield from certifier.certify()
        return self.trials.strongest
