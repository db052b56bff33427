"""A record against its baseline, on the examples that both have."""

from collections import Counter
from collections.abc import Callable, Sequence

from bench.audit.verdicts import Verdict, first_rows
from bench.data.labelled import label_key
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.records.statistics import SIGNIFICANCE, paired_p_value

ROWS_NAMED = 20
#: Of the baseline's examples, when the data has changed.
LEAST_SHARED = 0.5
PASSES: dict[str, Callable[[Outcome], bool]] = {
    "clean": lambda outcome: outcome.prediction == outcome.label,
    "robust": lambda outcome: outcome.status == "held",
}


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
    for kind in ("clean", "robust") if before.counts else ("clean",):
        was, now = ([PASSES[kind](o) for o in side] for side in zip(*pairs, strict=True))
        changes = [b - a for a, b in zip(was, now, strict=True)]
        figures = " to ".join(f"{100 * sum(marks) / len(pairs):.1f}" for marks in (was, now))
        if -100 * sum(changes) / len(pairs) <= tolerance + 1e-9:
            verdict.notes.append(f"{kind.capitalize()} accuracy went from {figures}.")
            continue
        lost = sorted(o.row for (_, o), change in zip(pairs, changes, strict=True) if change < 0)
        chance = paired_p_value(changes)
        verdict.failures.append(
            f"{kind.capitalize()} accuracy fell from {figures}, which is "
            f"{'beyond' if chance < SIGNIFICANCE else 'within'} chance (p = {chance:.2g}). "
            f"{len(lost):,} example(s) newly fail, and {changes.count(1):,} newly pass. The rows "
            f"that fail: {first_rows(lost, ROWS_NAMED)}."
        )
        verdict.rows += [row for row in lost if row not in verdict.rows]


def _by_content(outcomes: Sequence[Outcome]) -> dict[tuple[str, str, int], Outcome]:
    """A repeated example counts each time."""
    seen: Counter[tuple[str, str]] = Counter()
    keyed = {}
    for outcome in outcomes:
        seen[content := (outcome.text_hash, label_key(outcome.label))] += 1
        keyed[*content, seen[content]] = outcome
    return keyed
