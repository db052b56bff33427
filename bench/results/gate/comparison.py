"""A record against its baseline: every figure, on the examples that both have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bench.data.labelled import label_key
from bench.results.gate import effort
from bench.results.gate.effort import Pairs, Upgrade
from bench.results.metrics import CERTIFIED_WITHIN, SHARES, SWAP_BUDGETS, Passes
from bench.results.record import Others, Record
from bench.results.statistics import SIGNIFICANCE, paired_p_value
from bench.results.verdicts import Verdict, places
from bench.results.votes import VOTE_CERTIFIED, VOTE_CERTIFIED_WITHIN, VOTE_SHARES

T = TypeVar("T")

ROWS_NAMED = 20
#: Of the baseline's examples, when the data has changed.
LEAST_SHARED = 0.5
#: Of a baseline that --max-time cut short.
LEAST_TIMED = 10
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Change:
    """Of one figure: whether each example counted towards it, and whether it does."""

    was: Sequence[bool]
    now: Sequence[bool]

    @classmethod
    def of(cls, passes: Passes, pairs: Pairs) -> "_Change":
        return cls([passes(old) for old, _ in pairs], [passes(new) for _, new in pairs])

    @property
    def steps(self) -> list[int]:
        return [now - was for was, now in zip(self.was, self.now, strict=True)]

    @property
    def fall(self) -> float:
        """In points."""
        return -100 * sum(self.steps) / len(self.was) - _ROUNDING

    @property
    def chance(self) -> float:
        return paired_p_value(self.steps)

    def __str__(self) -> str:
        return " to ".join(f"{100 * sum(marks) / len(marks):.1f}" for marks in (self.was, self.now))

    def weighed(self) -> str:
        side = "beyond" if (chance := self.chance) < SIGNIFICANCE else "within"
        return f"which is {side} chance (p = {chance:.2g})"


def compare(before: Record, after: Record, tolerance: float, verdict: Verdict) -> None:
    """Both have their outcomes."""
    if not (pairs := _shared(before, after, verdict)):
        return
    is_same, upgrade = effort.is_same_model(before, after, pairs), Upgrade.between(before, after)
    # Of unseen weights, an upgrade explains only a fall that a limit hid.
    if is_same and (upgrade.limit if after.model.weights is None else upgrade.anything):
        judged = Verdict(verdict.name, notes=verdict.notes)
    else:
        judged = verdict
        verdict.failures += effort.why_weaker(before, after, pairs, tolerance, is_same)
    failed: list[_Change] = []
    for name, passes, counts in _figures(before, after, upgrade):
        change = _Change.of(passes, pairs)
        if counts and change.fall > tolerance and change not in failed:
            _fail(judged, name, change, pairs, after)
            failed.append(change)
        else:
            judged.notes.append(f"{name} went from {change}.")
    if not failed:  # They would only say it again.
        _by_class(before, after, pairs, tolerance, judged)
    _false_alarms(before, after, tolerance, is_same, judged)
    _on_whole_splits(before, after, tolerance, judged)
    has_other_effort = effort.rounds_of(after) != effort.rounds_of(before)
    if judged is not verdict and judged.failures:
        verdict.notes += judged.failures
        verdict.notes.append(
            "The model answers as the baseline's did. The attack only ran another number of rounds."
            if has_other_effort
            else "The model answers as the baseline's did, so that is what this version of bench "
            "finds and the earlier one missed. Store a new baseline."
        )
    elif judged.failures and effort.rounds_of(after) > effort.rounds_of(before):
        verdict.notes.append(
            "The cause may be the model, or that the attack ran more rounds than the baseline's. "
            f"To tell which, run it with --set auto.effort={effort.rounds_of(before)}."
        )
    elif judged.failures and before.versions != after.versions:
        verdict.notes.append(
            "The cause may be the model, or that this version of bench finds more. To tell which, "
            "store a new baseline of the earlier model."
        )


def _shared(before: Record, after: Record, verdict: Verdict) -> Pairs:
    """Empty, if they are too few."""
    old, new = (
        _numbered(((o.text_hash, label_key(o.label)), o) for o in record.outcomes)
        for record in (before, after)
    )
    pairs = [(old[example], new[example]) for example in old if example in new]
    if len(new) < min(len(old), after.dataset.rows_for_the_goal or after.dataset.rows):
        advice = "Give --max-time more." if after.cost.examples_left else "Run it with as many."
        verdict.failures.append(
            f"It has {len(new):,} examples, and the baseline {len(old):,}. {advice}"
        )
        return []
    if before.cost.examples_left and len(old) < LEAST_TIMED:
        verdict.failures.append(
            f"--max-time left the baseline only {len(old)} example(s). Store it with more time."
        )
        return []
    if len(old) < len(new):
        verdict.notes.append(f"The baseline has only {len(old):,} of its {len(new):,} examples.")
    if before.dataset.checksum != after.dataset.checksum or len(pairs) < len(old):
        said = (
            f"The data has changed: {len(pairs):,} example(s) are shared with the baseline, "
            f"{len(new) - len(pairs):,} are new, and {len(old) - len(pairs):,} are gone."
        )
        if len(pairs) < LEAST_SHARED * len(old):
            verdict.failures.append(
                f"{said} That is too few: it takes {LEAST_SHARED:.0%} of the baseline's. Store a "
                "new baseline. With --examples at the number of rows, added rows keep all others."
            )
            return []
        verdict.notes.append(f"{said} The shared ones are compared.")
    return pairs


def _numbered(keyed: Iterable[tuple[object, T]]) -> dict[tuple[object, int], T]:
    """A repeated example counts each time."""
    seen: Counter[object] = Counter()
    numbered = {}
    for key, value in keyed:
        seen[key] += 1
        numbered[key, seen[key]] = value
    return numbered


def _figures(before: Record, after: Record, upgrade: Upgrade) -> Iterator[tuple[str, Passes, bool]]:
    """Each one's name, whether an outcome counts towards it, and whether its fall fails."""
    yield "Clean accuracy", SHARES["clean_accuracy"], True
    if before.counts:
        yield "Robust accuracy", SHARES["robust_accuracy"], True
    if before.open_examples or after.open_examples:
        counts = not (upgrade.attack or upgrade.limit)
        yield "Robust accuracy without open examples", lambda o: o.stands and not o.is_open, counts
    for edits in SWAP_BUDGETS:
        if (name := f"robust_within_{edits}") in before.metrics:
            yield f"Accuracy within {edits} edit(s)", SHARES[name], True
    if (name := "certified_accuracy") in before.metrics:
        yield "Certified accuracy", SHARES[name], not (upgrade.attack or upgrade.threat)
    for edits, name in CERTIFIED_WITHIN.items():
        if name in before.metrics:
            yield f"Certified accuracy within {edits} edit(s)", SHARES[name], not upgrade.threat
    for edits, name in {0: VOTE_CERTIFIED, **VOTE_CERTIFIED_WITHIN}.items():
        if name in before.metrics:
            title = "Accuracy certified by vote" + (f" within {edits} edit(s)" if edits else "")
            yield title, VOTE_SHARES[name], not (upgrade.attack or upgrade.threat)


def _fail(verdict: Verdict, name: str, change: _Change, pairs: Pairs, after: Record) -> None:
    steps = change.steps
    lost = sorted(o.row for (_, o), step in zip(pairs, steps, strict=True) if step < 0)
    said = (
        f"{name} fell from {change}, {change.weighed()}. {len(lost):,} example(s) newly fail, and "
        f"{steps.count(1):,} newly pass."
    )
    if news := sorted({*lost} - {*verdict.rows}):
        said += f" They fail at {places(after, lost, ROWS_NAMED)}."
    verdict.failures.append(said)
    verdict.rows += news


def _by_class(
    before: Record, after: Record, pairs: Pairs, tolerance: float, verdict: Verdict
) -> None:
    """A gain in one class can hide a loss in another."""
    for label in sorted({new.label for _, new in pairs}):
        own = [(old, new) for old, new in pairs if new.label == label]
        for kind in ("Clean", "Robust") if before.counts else ("Clean",):
            change = _Change.of(SHARES[f"{kind.lower()}_accuracy"], own)
            # In a small class, a single example is many points.
            is_many = change.fall * len(own) / len(pairs) > tolerance
            # Between equally good trainings, classes trade about twice what the whole moves.
            if is_many or (change.fall > 2 * tolerance and change.chance < SIGNIFICANCE):
                _fail(verdict, f"{kind} accuracy on {label}", change, own, after)


def _false_alarms(
    before: Record, after: Record, tolerance: float, is_same: bool, verdict: Verdict
) -> None:
    if before.others is None and after.others is None:
        return
    new = _alarms(after.others)
    if before.others is None:
        share = 100 * sum(new.values()) / len(new)
        said = f"False alarms are at {share:.1f}, and the baseline has none to compare with."
        is_safe = is_same or share <= tolerance
        (verdict.notes if is_safe else verdict.failures).append(
            f"{said} Store a new baseline, of a model that you trust."
        )
        return
    old = _alarms(before.others)
    shared = [example for example in old if example in new]
    if not shared or len(shared) < LEAST_SHARED * len(old):
        verdict.failures.append(
            f"Only {len(shared):,} of the baseline's {len(old):,} examples of the other labels "
            "are left, too few to compare false alarms. Store a new baseline."
        )
        return
    change = _Change(*([side[example] for example in shared] for side in (old, new)))
    name = "False alarms"
    if after.others and after.others.unanswered:
        name += ", with texts that got no label,"
    if 100 * sum(change.steps) / len(shared) > tolerance + _ROUNDING:
        verdict.failures.append(f"{name} rose from {change}, {change.weighed()}.")
    else:
        verdict.notes.append(f"{name} went from {change}.")


def _alarms(others: Others | None) -> dict[tuple[object, int], bool]:
    """A filter that gives a harmless text no answer has not let it through either."""
    groups = (others.passed, f"{others.flagged} {others.unanswered}") if others else ("", "")
    return _numbered((text, bool(n)) for n, group in enumerate(groups) for text in group.split())


def _on_whole_splits(before: Record, after: Record, tolerance: float, verdict: Verdict) -> None:
    """A record holds no outcomes for these, so they can be compared only on the same data."""
    if before.dataset.checksum != after.dataset.checksum:
        return
    better = dict.fromkeys(("test_accuracy", "hard_accuracy", "validation_accuracy"), "higher")
    if after.attack and not after.counts:
        better |= getattr(effort.attack_plugin(after), "better", {})
    if len({one.model.training and one.model.training.checksum for one in (before, after)}) > 1:
        del better["validation_accuracy"]
    for name, side in better.items():
        if name not in before.metrics or name not in after.metrics:
            continue
        was, now = (100 * record.metrics[name].value for record in (before, after))
        is_news = any(one.metrics[name] != one.metrics["clean_accuracy"] for one in (before, after))
        if is_news and (was - now if side == "higher" else now - was) > tolerance + _ROUNDING:
            how = "fell" if side == "higher" else "rose"
            verdict.failures.append(f"{name} {how} from {was:.1f} to {now:.1f}.")
