"""A record's statistical certificates: against its outcomes, its defense's bound and new votes."""

from collections.abc import Iterator

from numpy.random import default_rng

from bench.results.outcome import Outcome
from bench.results.record import Record, RecordedVote
from bench.results.statistics import lower_bound
from bench.results.verdicts import failing_rows
from bench.results.votes import VOTE_SHARES, median_edits_certified, vote_figures
from bench.search.evaluator import Evaluator
from bench.search.votes import certificate, counted_votes
from bench.threats.text.named import ANY_THREAT
from bench.victims.vote import Vote

# The share of copies on which another device may round a near tie the other way.
NEAR_TIES = 2e-3
# Another release of scipy may round a bound's last stored digit the other way.
ROUNDING = 2e-6


def has_certificates(record: Record) -> bool:
    is_stated = record.vote or record.metrics.keys() & VOTE_SHARES.keys()
    return bool(is_stated or any(outcome.vote for outcome in record.outcomes))


def against_its_outcomes(record: Record) -> Iterator[str]:
    vote, outcomes, under_any = record.vote, record.outcomes, record.threat.name == ANY_THREAT
    figures = vote_figures(outcomes, under_any)
    stated = {name: one for name, one in record.metrics.items() if name in VOTE_SHARES}
    if not (vote and figures == stated and stated) or (
        vote.median_edits != median_edits_certified(outcomes, under_any)
    ):
        yield "Its figures by vote do not follow from its outcomes."
        return
    told = vote.model_dump(include={"confidence", "draws", "copies"})
    if not record.model.randomised or not told.items() <= record.defense.settings.items():
        yield "Its vote is not that of its defense's settings."
    unfounded = [outcome for outcome in outcomes if not _follows(outcome, vote, record)]
    yield from failing_rows(record, "have a certificate that their votes do not give", unfounded)


def _follows(outcome: Outcome, vote: RecordedVote, record: Record) -> bool:
    if (own := outcome.vote) is None:
        return outcome.prediction is None
    if outcome.prediction not in record.dataset.labels or own.votes > vote.copies:
        return False
    has_threshold = bool(record.goal and record.goal.threshold)
    return (
        abs(own.share - lower_bound(own.votes, vote.copies, vote.confidence)) < ROUNDING
        and (has_threshold or (own.share > 0.5) == (own.edits is not None))
        and (own.covered or not (own.edits or own.whole))
        and not (own.whole and own.edits is None)
    )


def against_the_model(record: Record, evaluator: Evaluator, again: int) -> Iterator[str]:
    """Each certificate's edits, by the defense's bound. So many examples also vote again."""
    vote, labels = evaluator.victim, evaluator.labels
    if not isinstance(vote, Vote):
        yield "It has certificates by vote, and its model gives none."
        return
    each = [(o, o.vote, labels.index(o.prediction or "")) for o in record.outcomes if o.vote]
    targets = evaluator.referee().targets([outcome.row for outcome, _, _ in each])
    beyond = [
        outcome
        for (outcome, own, said), target in zip(each, targets, strict=True)
        if certificate(vote, target, said, own.votes).model_copy(update={"share": own.share}) != own
    ]
    yield from failing_rows(record, "are not certified as the defense's bound says", beyond)
    # Drawn afresh, so that no forger can know which will be tried.
    sample = [each[index] for index in default_rng().permutation(len(each))[:again]]
    votes = counted_votes(evaluator, vote, [outcome.row for outcome, _, _ in sample])
    slack = NEAR_TIES * vote.settings.copies
    other = [o for o, own, said in sample if abs(votes[o.row][said] - own.votes) > slack]
    yield from failing_rows(record, "get other votes from the same copies", other)
