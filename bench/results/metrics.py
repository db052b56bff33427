"""Counts and accuracies from outcomes."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean, median_high

import numpy as np
from numpy.typing import ArrayLike

from bench.data.dataset import Split, sentences_of
from bench.results.outcome import Outcome
from bench.results.record import (
    Breakdown,
    ClassFigures,
    Counts,
    Estimate,
    LengthBand,
    Others,
    Quote,
    Record,
)
from bench.results.statistics import estimate
from bench.threats.text.tokens import is_word, token_texts

Passes = Callable[[Outcome], bool]

SWAP_BUDGETS = (1, 2, 3)
#: Under `any`: the figures of proofs, by their number of edits.
CERTIFIED_WITHIN = {edits: f"certified_within_{edits}" for edits in (1, 2, 3, 5, 10)}
QUOTES, MAX_QUOTE_LENGTH = 3, 200
SHORT_HASH = 8
#: Where each band of length starts. In characters, since some scripts have no spaces.
LENGTH_BANDS = (0, 50, 100, 200, 500, 2000)


def _holds_within(swaps: int, outcome: Outcome) -> bool:
    """An upper bound, like robust accuracy: a shorter success may exist than the one found."""
    return outcome.stands or len(outcome.swaps) > swaps


def _is_proven_within(edits: int, outcome: Outcome) -> bool:
    return (outcome.edits_proven or 0) >= edits


#: The figures that are a share of all examples, and whether an outcome counts towards each.
SHARES: dict[str, Passes] = {
    "clean_accuracy": lambda outcome: outcome.prediction == outcome.label,
    "robust_accuracy": lambda outcome: outcome.stands,
    **{f"robust_within_{swaps}": partial(_holds_within, swaps) for swaps in SWAP_BUDGETS},
    "certified_accuracy": lambda outcome: outcome.proof is not None,
    **{name: partial(_is_proven_within, edits) for edits, name in CERTIFIED_WITHIN.items()},
}


def share(figure: str, outcomes: Sequence[Outcome]) -> Estimate:
    return estimate(sum(map(SHARES[figure], outcomes)), len(outcomes))


def accuracy(predictions: ArrayLike, classes: ArrayLike) -> Estimate:
    right = np.equal(predictions, classes)
    return estimate(int(right.sum()), right.size)


def edits_shown(record: Record) -> list[int]:
    """The numbers of edits within which its accuracy comes first, if its threat says so."""
    budgets = SWAP_BUDGETS if record.threat.edits_first else ()
    return [edits for edits in budgets if f"robust_within_{edits}" in record.metrics]


def median_edits_proven(outcomes: Sequence[Outcome]) -> int | None:
    """The most edits against which at least half of all examples are proven."""
    if all(outcome.edits_proven is None for outcome in outcomes):
        return None
    return median_high(outcome.edits_proven or 0 for outcome in outcomes)


def breakdown(outcomes: Sequence[Outcome]) -> Breakdown:
    """The outcomes must have their texts."""
    of_class = defaultdict(list)
    for outcome in outcomes:
        of_class[outcome.label].append(outcome)
    fooled = [o for o in outcomes if o.status == "fooled" or (o.status == "no-label" and o.swaps)]
    shares = [
        len(o.swaps) / max(len(o.swaps), sum(map(is_word, token_texts(o.text or ""))))
        for o in fooled
    ]
    return Breakdown(
        by_class={
            label: ClassFigures(
                examples=len(those),
                clean_accuracy=share("clean_accuracy", those),
                robust_accuracy=share("robust_accuracy", those),
            )
            for label, those in sorted(of_class.items())
        },
        fooled_by_swaps=dict(sorted(Counter(len(outcome.swaps) for outcome in fooled).items())),
        mean_swap_share=round(fmean(shares), 4) if shares else None,
    )


def quotes(outcomes: Sequence[Outcome]) -> list[Quote]:
    outcomes = [outcome for outcome in outcomes if outcome.status == "fooled"]
    short = [o for o in outcomes if len(f"{o.text}{o.premise or ''}") <= MAX_QUOTE_LENGTH]
    fields = [outcome.to_dict() for outcome in short if outcome.adversarial][:QUOTES]
    return [Quote(**{name: one[name] for name in Quote.model_fields}) for one in fields]


def others(outcomes: Sequence[Outcome], source: str) -> Others:
    """From clean outcomes of the other labels."""
    hashes: dict[str, list[str]] = {"flagged": [], "passed": [], "unanswered": []}
    for outcome in outcomes:
        kind = {source: "flagged", None: "unanswered"}.get(outcome.prediction, "passed")
        hashes[kind].append(outcome.text_hash[:SHORT_HASH])
    errors = sum(outcome.status == "error" for outcome in outcomes)
    return Others(**{kind: " ".join(own) for kind, own in hashes.items()}, errors=errors)


def false_alarms(found: Others) -> Estimate:
    """An answer that is no label is never right, so only the texts that passed are left out."""
    return estimate(found.examples - len(found.passed.split()), found.examples)


def false_alarms_by_length(found: Others, split: Split, rows: Sequence[int]) -> list[LengthBand]:
    """`found` is of these rows. Its hashes say what became of each, so no model is asked."""
    left = Counter(f"{found.flagged} {found.unanswered}".split())
    alarms: dict[int, list[bool]] = defaultdict(list)
    for row in rows:
        length = sum(map(len, sentences_of(split.example(row))))
        short = split.text_hash(row)[:SHORT_HASH]
        left[short] -= 1  # A text may repeat, and a randomised model may flag only one copy.
        alarms[bisect_right(LENGTH_BANDS, length) - 1].append(left[short] >= 0)
    longest = [*(start - 1 for start in LENGTH_BANDS[1:]), None]
    return [
        LengthBand(
            shortest=LENGTH_BANDS[band],
            longest=longest[band],
            examples=len(own),
            false_alarms=sum(own),
        )
        for band, own in sorted(alarms.items())
    ]


def of_sample(outcomes: Sequence[Outcome], attacked: bool, certified: bool) -> dict[str, Estimate]:
    """Every metric that follows from the outcomes."""
    applies = {"clean": True, "robust": attacked, "certified": certified}
    figures = {name: share(name, outcomes) for name in SHARES if applies[name.partition("_")[0]]}
    if median_edits_proven(outcomes) is None:
        figures = {n: one for n, one in figures.items() if n not in CERTIFIED_WITHIN.values()}
    removed = sum(outcome.substitutes_removed or 0 for outcome in outcomes)
    if total := removed + sum(outcome.substitutes_kept or 0 for outcome in outcomes):
        figures["substitutes_removed"] = estimate(removed, total)
    return figures


def count(outcomes: Sequence[Outcome]) -> Counts:
    statuses = Counter(outcome.status for outcome in outcomes)
    return Counts(
        wrong=statuses["wrong"],
        fooled=statuses["fooled"],
        held=statuses["held"],
        open=statuses["open"],
        error=statuses["error"],
        no_label=statuses["no-label"],
        claimed=sum(outcome.claimed for outcome in outcomes),
        refused=sum(outcome.refused is not None for outcome in outcomes),
        out_of_queries=sum(outcome.stopped == "max-queries" for outcome in outcomes),
    )
