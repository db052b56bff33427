"""The figures of statistical certificates. They hold with a confidence, and so join no proof's."""

from collections.abc import Sequence
from functools import partial
from statistics import median_high

from bench.results.metrics import CERTIFIED_WITHIN, Passes
from bench.results.outcome import Outcome
from bench.results.record import Estimate
from bench.results.statistics import estimate

VOTE_CERTIFIED, VOTE_ABSTAINED = "vote_certified", "vote_abstained"
#: Under `any`: by their number of edits.
VOTE_CERTIFIED_WITHIN = {edits: f"vote_certified_within_{edits}" for edits in CERTIFIED_WITHIN}


def edits_certified(outcome: Outcome) -> int:
    """0 where the model is wrong, and fewer than any that did fool its vote of a few copies."""
    if not outcome.vote or outcome.error or outcome.prediction != outcome.label:
        return 0
    edits = outcome.vote.edits or 0
    return min(edits, len(outcome.swaps) - 1) if outcome.swaps else edits


def _is_certified(outcome: Outcome) -> bool:
    is_right = outcome.stands or outcome.status == "correct"
    return is_right and outcome.vote is not None and outcome.vote.whole


def _is_certified_within(edits: int, outcome: Outcome) -> bool:
    return edits_certified(outcome) >= edits


VOTE_SHARES: dict[str, Passes] = {
    VOTE_CERTIFIED: _is_certified,
    **{name: partial(_is_certified_within, n) for n, name in VOTE_CERTIFIED_WITHIN.items()},
    VOTE_ABSTAINED: lambda outcome: outcome.vote is not None and outcome.vote.edits is None,
}


def vote_figures(outcomes: Sequence[Outcome], under_any: bool) -> dict[str, Estimate]:
    """None without certificates."""
    if not any(outcome.vote for outcome in outcomes):
        return {}
    names = VOTE_SHARES if under_any else (VOTE_CERTIFIED, VOTE_ABSTAINED)
    return {name: estimate(sum(map(VOTE_SHARES[name], outcomes)), len(outcomes)) for name in names}


def median_edits_certified(outcomes: Sequence[Outcome], under_any: bool) -> int | None:
    return median_high(map(edits_certified, outcomes)) if under_any else None
