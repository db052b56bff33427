"""A record against its baseline, on the examples that both have."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from bench.audit.verdicts import Verdict, first_rows
from bench.data.labelled import label_key
from bench.records.metrics import edits_shown, holds_within
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.records.statistics import SIGNIFICANCE, paired_p_value

ROWS_NAMED = 20
#: Of the baseline's examples, when the data has changed.
LEAST_SHARED = 0.5


def compare(before: Record, after: Record, tolerance: float, verdict: Verdict) -> None:
    """Both have their outcomes."""
    old, new = _by_content(before.outcomes), _by_content(after.outcomes)
    pairs = [(old[example], new[example]) for example in old if example in new]
    if len(new) < min(len(old), after.dataset.rows_for_the_goal or after.dataset.rows):
        said = f"It has {len(new):,} examples, and the baseline {len(old):,}. Run it with as many."
        verdict.failures.append(said)
        return
    if before.dataset.checksum != after.dataset.checksum:
        said = (
            f"The data has changed: {len(pairs):,} example(s) are shared with the baseline, "
            f"{len(new) - len(pairs):,} are new, and {len(old) - len(pairs):,} are gone."
        )
        if len(pairs) < LEAST_SHARED * len(old):
            verdict.failures.append(
                f"{said} That is too few: it takes {LEAST_SHARED:.0%} of the baseline's. Store a "
                "new baseline. With --examples at the number of rows, added rows keep all others."
            )
            return
        verdict.notes.append(f"{said} The shared ones are compared.")
    for kind, passes in _figures(before, after).items():
        was, now = ([passes(o) for o in side] for side in zip(*pairs, strict=True))
        changes = [b - a for a, b in zip(was, now, strict=True)]
        figures = " to ".join(f"{100 * sum(marks) / len(pairs):.1f}" for marks in (was, now))
        if -100 * sum(changes) / len(pairs) <= tolerance + 1e-9:
            verdict.notes.append(f"{kind} went from {figures}.")
            continue
        lost = sorted(o.row for (_, o), change in zip(pairs, changes, strict=True) if change < 0)
        chance = paired_p_value(changes)
        verdict.failures.append(
            f"{kind} fell from {figures}, which is "
            f"{'beyond' if chance < SIGNIFICANCE else 'within'} chance (p = {chance:.2g}). "
            f"{len(lost):,} example(s) newly fail, and {changes.count(1):,} newly pass. The rows "
            f"that fail: {first_rows(lost, ROWS_NAMED)}."
        )
        verdict.rows += [row for row in lost if row not in verdict.rows]


def _figures(before: Record, after: Record) -> dict[str, Callable[[Outcome], bool]]:
    """By name, whether an outcome counts towards each."""
    figures: dict[str, Callable[[Outcome], bool]] = {
        "Clean accuracy": lambda outcome: outcome.prediction == outcome.label
    }
    # Where robust accuracy is near 0 for every model, only these can show a fall.
    for edits in sorted({*edits_shown(before)} & {*edits_shown(after)}):
        figures[f"Accuracy within {edits} edit(s)"] = partial(holds_within, swaps=edits)
    if before.counts:
        figures["Robust accuracy"] = lambda outcome: outcome.status == "held"
    return figures


def _by_content(outcomes: Sequence[Outcome]) -> dict[tuple[str, str, int], Outcome]:
    """A repeated example counts each time."""
    seen: Counter[tuple[str, str]] = Counter()
    keyed = {}
    for outcome in outcomes:
        seen[content := (outcome.text_hash, label_key(outcome.label))] += 1
        keyed[*content, seen[content]] = outcome
    return keyed
