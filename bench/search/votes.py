"""Statistical certificates: what a vote of many copies says of the vote of all of them.

The prediction picks the class, and other copies bound its share, so picking costs no confidence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bench.core.errors import BenchError, describe
from bench.core.progress import track
from bench.core.storage.journal import open_journal
from bench.core.streams import derive_seed
from bench.results.metrics import CERTIFIED_WITHIN
from bench.results.outcome import Certificate, Outcome
from bench.results.record import Record
from bench.results.statistics import lower_bound
from bench.search.evaluator import Evaluator
from bench.threats.goal import Goal
from bench.threats.target import Target
from bench.victims.victim import layers
from bench.victims.vote import Vote


def certificate(vote: Vote, target: Target, said: int, votes: int) -> Certificate:
    """Of the class `said`, which so many of the certificate's copies voted for."""
    share = lower_bound(votes, vote.settings.copies, vote.settings.confidence)
    found = Certificate(votes=votes, share=share, covered=covers(vote, target))
    if not _keeps(target.goal, said, share, vote.classes):
        return found
    limit = most = target.max_swaps
    if target.any_edits:  # Its figures go past its limit.
        limit = target.any_edits.most
        most = max(limit, len(target.tokens), *CERTIFIED_WITHIN)
    edits = 0
    while found.covered and edits < most:
        left = vote.noise.least_share(target, share, edits + 1)
        if not _keeps(target.goal, said, left, vote.classes):
            break
        edits += 1
    return found.model_copy(update={"edits": edits, "whole": found.covered and edits >= limit})


def covers(vote: Vote, target: Target) -> bool:
    return not target.is_open_ended and bool(vote.noise.covers(target))


def with_certificates(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """As they are, unless the model is a vote whose certificate covers some of the examples."""
    vote = evaluator.victim
    if not isinstance(vote, Vote) or not vote.settings.copies:
        return list(outcomes)
    said = {
        o.row: evaluator.labels.index(o.prediction) for o in outcomes if o.prediction is not None
    }
    targets = evaluator.referee().targets(list(said))
    if not any(covers(vote, target) for target in targets):
        return list(outcomes)
    votes = counted_votes(evaluator, vote, list(said))
    found = {t.row: certificate(vote, t, said[t.row], votes[t.row][said[t.row]]) for t in targets}
    return [outcome.model_copy(update={"vote": found.get(outcome.row)}) for outcome in outcomes]


def counted_votes(evaluator: Evaluator, vote: Vote, rows: Sequence[int]) -> dict[int, list[int]]:
    """By row and class. They depend on neither the threat nor the attack."""
    with open_journal(evaluator.key("votes")) as journal:
        known: dict[int, list[int]] = dict(journal.entries)
        left = [row for row in rows if row not in known]
        with track("Voting for certificates", len(rows), len(rows) - len(left)) as advance:
            for row in left:
                seed = derive_seed(evaluator.seed, "certificate", row)
                try:
                    known[row] = vote.votes(evaluator.split.example(row), seed).tolist()
                except Exception as error:
                    where = evaluator.split.where(row)
                    raise BenchError(f"The vote at {where} failed: {describe(error)}") from error
                journal.add([[row, known[row]]])
                advance(1)
    return known


def on_the_certificates(record: Record, evaluator: Evaluator) -> Iterator[str]:
    """Warnings for the record."""
    vote = next((one for one in layers(evaluator.victim) if isinstance(one, Vote)), None)
    if vote is None or not vote.settings.copies or (record.attack and record.attack.own_threat):
        return
    if vote is not evaluator.victim:
        yield "A vote's certificate does not hold through a wrapper, so none is given."
        return
    found = [(outcome.vote, len(outcome.swaps)) for outcome in record.outcomes if outcome.vote]
    if uncovered := sum(not one.covered for one, _ in found) if found else record.examples:
        target = evaluator.referee().target(record.outcomes[0].row)
        said = not_covered(record.defense.name, record.threat.name, vote, target)
        yield f"{uncovered:,} example(s) have no certificate. {said}"
    if fooled := sum(0 < swaps <= (one.edits or 0) for one, swaps in found):
        yield (
            f"{fooled:,} example(s) were fooled within their certificate, and do not count as "
            "certified that far. A certificate is about the vote of all possible copies, and a "
            f"prediction takes {vote.settings.draws:,}. If more draws do not help, the defense's "
            "bound is wrong."
        )


def not_covered(defense: str, name: str, vote: Vote, target: Target) -> str:
    said = f"The bound of {defense} does not cover all the edits of {name}."
    if (edits := target.any_edits) and not edits.only_replaces:
        replacing = replace(target, any_edits=edits._replace(only_replaces=True))
        if covers(vote, replacing):
            return f"{said} For replaced words alone, set any.edits=replace."
    return said


def _keeps(goal: Goal, said: int, share: float, classes: int) -> bool:
    """Whether the model says that class at this share, whichever other gets all the rest."""
    share = float(np.clip(share, 0, 1))
    shares = np.delete(np.eye(classes), said, axis=0) * (1 - share)
    shares[:, said] = share
    scores = np.log(shares.clip(np.finfo(float).tiny))
    return bool((replace(goal, target=None).margin(scores, scores, said) > 0).all())
